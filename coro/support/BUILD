# Coordination that the layers above share, and users do not see.

load("//tools:defs.bzl", "weft_library", "weft_test")

package(default_visibility = ["//net:__subpackages__"])

weft_library(
    name = "support",
    srcs = ["home_loop.cc"],
    hdrs = [
        "bound_call.h",
        "condition.h",
        "home_loop.h",
        "shift.h",
        "turn.h",
    ],
    deps = [
        "//coro:fiber",
        "//coro:scheduler",
        "//coro:status",
        "//loop:core",
        "//queue",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/time",
    ],
)

weft_library(
    name = "line_users",
    hdrs = ["line_users.h"],
    visibility = [
        "//coro:__pkg__",
        "//net:__subpackages__",
    ],
    deps = ["//coro:scheduler"],
)

weft_test(
    name = "home_loop_test",
    deps = [
        ":support",
        "//coro:fiber",
        "//coro/testing:each_backend",
        "@abseil-cpp//absl/functional:function_ref",
    ],
)
