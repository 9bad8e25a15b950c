load("//tools:defs.bzl", "weft_library")

# Aids for users' tests.
weft_library(
    name = "testing",
    testonly = True,
    srcs = ["memory_stream.cc"],
    hdrs = [
        "memory_stream.h",
        "run_in_fiber.h",
    ],
    visibility = ["//:coro_users"],
    deps = [
        "//coro",
        "//coro:fiber",
        "//coro:scheduler",
        "//coro:status",
        "//coro:stream",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
    ],
)

weft_library(
    name = "each_backend",
    testonly = True,
    hdrs = ["each_backend.h"],
    visibility = ["//:__subpackages__"],
    deps = [
        ":testing",
        "//coro:fiber",
        "//coro:scheduler",
        "//coro:status",
        "//coro:stream",
        "//loop/testing",
        "@abseil-cpp//absl/base:config",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@googletest//:gtest",
    ],
)
