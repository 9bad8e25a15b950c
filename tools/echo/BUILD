load("//tools:defs.bzl", "weft_binary", "weft_test")

weft_binary(
    name = "echo",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        "//coro",
        "//loop",
        "//net",
        "//tools/common",
    ],
)

weft_test(
    name = "echo_test",
    data = [":echo"],
    deps = [
        "//loop/testing",
        "//tools/testing",
    ],
)
