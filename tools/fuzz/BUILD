load("//tools:defs.bzl", "weft_library")

package(default_visibility = ["//:__subpackages__"])

config_setting(
    name = "fuzzing",
    define_values = {"weft_fuzzing": "true"},
)

weft_library(
    name = "fuzz",
    testonly = True,
    hdrs = ["fuzz.h"],
)

weft_library(
    name = "replay",
    testonly = True,
    srcs = ["replay.cc"],
    deps = [
        ":fuzz",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
    alwayslink = True,
)

weft_library(
    name = "scripted_stream",
    testonly = True,
    hdrs = ["scripted_stream.h"],
    deps = [
        ":fuzz",
        "//coro",
    ],
)
