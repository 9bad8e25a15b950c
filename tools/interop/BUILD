load("//net/grpc:own.bzl", "weft_own_proto")
load("//tools:defs.bzl", "weft_library", "weft_test")
load("//tools:grpc_peer.bzl", "grpc_peer")

weft_test(
    name = "interop_test",
    data = ["//tools/examples/chain"],
    deps = [
        "//coro",
        "//coro/testing:each_backend",
        "//loop",
        "//loop/testing",
        "//net/grpc",
        "//net/grpc:health",
        "//net/http",
        "//net/http:client",
        "//net/http:tls_server",
        "//net/tls:certificates",
        "//tools/testing",
        "@abseil-cpp//absl/strings",
        "@peers//:nginx",
    ],
)

weft_test(
    name = "certificates_test",
    data = ["//tools/serve"],
    deps = [
        "//loop/testing",
        "//third_party:ssl",
        "//tools/testing",
        "@abseil-cpp//absl/strings",
    ],
)

weft_own_proto(
    name = "grpc_testing_weft",
    tags = ["manual"],
)

weft_library(
    name = "grpc_cases",
    hdrs = ["grpc_cases.h"],
    tags = ["manual"],
    deps = [":grpc_testing_cc_proto"],
)

grpc_peer(
    name = "grpc_peer",
    stem = "grpc_testing",
    deps = [":grpc_cases"],
)

weft_test(
    name = "grpc_cpp_test",
    data = [":grpc_peer"],
    tags = ["manual"],
    deps = [
        ":grpc_cases",
        ":grpc_testing_weft",
        "//coro",
        "//coro/testing:each_backend",
        "//loop/testing",
        "//net/grpc",
        "//net/http:tls_server",
        "//net/tls:certificates",
        "//tools/testing",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)
