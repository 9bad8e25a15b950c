load("//tools:defs.bzl", "weft_fuzzer", "weft_library", "weft_test")

weft_library(
    name = "threadpool",
    srcs = glob(
        [
            "*.cc",
            "internal/*.cc",
        ],
        exclude = [
            "*_fuzzer.cc",
            "*_test.cc",
        ],
    ),
    hdrs = glob([
        "*.h",
        "internal/*.h",
    ]),
    visibility = ["//:threadpool_users"],
    deps = [
        "//loop",
        "//queue",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_test(
    name = "threadpool_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":threadpool",
        "//loop",
        "//loop/testing",
        "@abseil-cpp//absl/time",
    ],
)

weft_fuzzer(
    name = "threadpool_fuzzer",
    deps = [":threadpool"],
)
