load("//tools:defs.bzl", "weft_library", "weft_test")

weft_library(
    name = "crowd",
    testonly = True,
    srcs = ["crowd.cc"],
    hdrs = ["crowd.h"],
    deps = [
        "//loop",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@googletest//:gtest",
    ],
)

weft_test(
    name = "soak",
    srcs = ["soak_test.cc"],
    data = [
        "//tools/proxy",
        "//tools/serve",
    ],
    deps = [
        ":crowd",
        "//loop/testing",
        "//tools/testing",
        "@abseil-cpp//absl/base:config",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)
