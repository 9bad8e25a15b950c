load("//tools:defs.bzl", "weft_binary", "weft_library", "weft_test")

weft_library(
    name = "balancer",
    srcs = ["balancer.cc"],
    hdrs = ["balancer.h"],
    deps = [
        "//coro",
        "//loop",
        "//net",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

weft_binary(
    name = "proxy",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":balancer",
        "//coro",
        "//net",
        "//tools/common",
        "//tools/common:metrics",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/strings",
    ],
)

weft_test(
    name = "proxy_test",
    data = [":proxy"],
    deps = [
        "//loop/testing",
        "//tools/testing",
    ],
)

weft_test(
    name = "balancer_test",
    tags = ["simulation"],
    deps = [
        ":balancer",
        "//coro",
        "//coro/testing:each_backend",
        "//net",
        "//net/sim",
        "@abseil-cpp//absl/strings",
    ],
)
