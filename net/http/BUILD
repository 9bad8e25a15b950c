load("//tools:defs.bzl", "weft_library", "weft_test")

weft_library(
    name = "http",
    srcs = glob(
        [
            "*.cc",
            "internal/*.cc",
        ],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob([
        "*.h",
        "internal/*.h",
    ]),
    implementation_deps = ["@boost.beast"],
    visibility = ["//:net_users"],
    deps = [
        "//coro",
        "//loop",
        "//net",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
    ],
)

weft_test(
    name = "http_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":http",
        "//coro",
        "//coro/testing",
        "//coro/testing:each_backend",
        "@abseil-cpp//absl/strings",
    ],
)
