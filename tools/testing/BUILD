load("//tools:defs.bzl", "weft_library")

weft_library(
    name = "testing",
    testonly = True,
    srcs = ["program.cc"],
    hdrs = ["program.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//loop",
        "@googletest//:gtest",
    ],
)
