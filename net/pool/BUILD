# What the clients of all protocols share, and users do not see.

load("//tools:defs.bzl", "weft_library", "weft_test")

package(default_visibility = ["//net:__subpackages__"])

weft_library(
    name = "pool",
    srcs = [
        "group.cc",
        "place.cc",
        "pool.cc",
        "pool_attempts.cc",
    ],
    hdrs = [
        "connection.h",
        "group.h",
        "place.h",
        "pool.h",
    ],
    deps = [
        "//coro",
        "//coro/support:line_users",
        "//loop",
        "//queue",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

weft_library(
    name = "dial",
    srcs = ["dial.cc"],
    hdrs = ["dial.h"],
    deps = [
        "//coro",
        "//net",
        "//net/tls",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_test(
    name = "pool_test",
    tags = ["simulation"],
    deps = [
        ":pool",
        "//coro",
        "//coro/testing:each_backend",
        "//loop",
        "//net/sim",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/time",
    ],
)
