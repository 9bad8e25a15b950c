load("@protobuf//bazel:cc_proto_library.bzl", "cc_proto_library")
load("@protobuf//bazel:proto_library.bzl", "proto_library")
load("//net/grpc:defs.bzl", "weft_grpc_library")
load("//tools:defs.bzl", "weft_binary", "weft_library", "weft_test")

proto_library(
    name = "chain_proto",
    srcs = ["chain.proto"],
    import_prefix = "weft",
)

cc_proto_library(
    name = "chain_cc_proto",
    deps = [":chain_proto"],
)

weft_grpc_library(
    name = "chain_weft",
    srcs = [":chain_proto"],
    deps = [":chain_cc_proto"],
)

weft_library(
    name = "services",
    hdrs = ["services.h"],
    deps = [
        ":chain_weft",
        "//coro",
        "//net/grpc",
        "@abseil-cpp//absl/status",
    ],
)

weft_binary(
    name = "chain",
    srcs = ["main.cc"],
    visibility = ["//tools/interop:__pkg__"],
    deps = [
        ":services",
        "//coro",
        "//net/grpc",
        "//net/grpc:health",
        "//net/grpc:reflection",
        "//net/http",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
    ],
)

weft_test(
    name = "chain_test",
    tags = ["simulation"],
    deps = [
        ":services",
        "//coro",
        "//coro/testing:each_backend",
        "//net/grpc",
        "//net/http",
        "//net/sim",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)
