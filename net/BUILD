load("//tools:defs.bzl", "weft_fuzzer", "weft_library", "weft_test")

weft_library(
    name = "net",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "*_fuzzer.cc",
            "*_test.cc",
        ],
    ),
    hdrs = glob([
        "*.h",
        "internal/*.h",
    ]),
    visibility = ["//:net_users"],
    deps = [
        "//coro",
        "//loop",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_test(
    name = "net_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":net",
        "//coro",
        "//coro/testing",
        "//coro/testing:each_backend",
        "//loop",
        "//loop/testing",
        "//net/sim",
        "//net/tls",
        "//net/tls:certificates",
        "//threadpool",
        "@abseil-cpp//absl/time",
    ],
)

weft_fuzzer(
    name = "address_fuzzer",
    deps = [
        ":net",
        "@abseil-cpp//absl/strings",
    ],
)

weft_fuzzer(
    name = "buffered_stream_fuzzer",
    deps = [
        ":net",
        "//tools/fuzz:scripted_stream",
    ],
)
