# Aids for Weft's own tests.

load("//tools:defs.bzl", "weft_library")

package(default_visibility = ["//:__subpackages__"])

weft_library(
    name = "testing",
    testonly = True,
    srcs = [
        "backends.cc",
        "process_state.cc",
        "system_calls.cc",
    ],
    hdrs = [
        "backends.h",
        "process_state.h",
        "system_calls.h",
    ],
    deps = [
        "//loop:core",
        "//loop/sim",
        "@abseil-cpp//absl/base:config",
        "@googletest//:gtest",
    ],
)
