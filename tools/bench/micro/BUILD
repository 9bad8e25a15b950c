load("//tools:defs.bzl", "weft_library")

weft_library(
    name = "micro",
    testonly = True,
    srcs = glob(["*.cc"]),
    hdrs = [
        "timing.h",
        "weft_timing.h",
    ],
    tags = ["manual"],
    visibility = ["//tools/bench:__pkg__"],
    deps = [
        "//coro",
        "//loop",
        "//threadpool",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@google_benchmark//:benchmark",
        "@peers//:boost",
        "@peers//:libuv",
    ],
    alwayslink = True,
)
