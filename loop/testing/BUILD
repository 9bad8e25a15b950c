load("//tools:defs.bzl", "weft_library")

# Aids for Weft's own tests.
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
    visibility = ["//:__subpackages__"],
    deps = [
        "//loop",
        "//loop/sim",
        "@abseil-cpp//absl/base:config",
        "@googletest//:gtest",
    ],
)
