load("//tools:defs.bzl", "weft_fuzzer", "weft_library", "weft_test")

weft_library(
    name = "loop",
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
    implementation_deps = ["@liburing//:uring"],
    linkopts = ["-pthread"],
    visibility = ["//:loop_users"],
    deps = [
        "//queue",
        "@abseil-cpp//absl/base:config",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_test(
    name = "loop_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":loop",
        "//loop/testing",
        "@abseil-cpp//absl/time",
    ],
)

weft_fuzzer(
    name = "loop_fuzzer",
    deps = [":loop"],
)
