load("//net/grpc:own.bzl", "weft_own_proto")
load("//tools:defs.bzl", "weft_binary", "weft_library")
load("//tools:grpc_peer.bzl", "grpc_peer")

package(default_visibility = ["//tools/bench:__pkg__"])

weft_binary(
    name = "bare",
    srcs = ["bare.cc"],
    tags = ["manual"],
    deps = ["@liburing//:uring"],
)

weft_binary(
    name = "hello",
    srcs = ["hello.cc"],
    tags = ["manual"],
    deps = [
        "//coro",
        "//net/http",
        "//net/http:websocket",
        "//tools/common",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/strings",
    ],
)

weft_binary(
    name = "h2o_hello",
    srcs = ["h2o_hello.cc"],
    tags = ["manual"],
    deps = [
        "//third_party:ssl",
        "@peers//:h2o",
    ],
)

weft_binary(
    name = "libuv_echo",
    srcs = ["libuv_echo.cc"],
    tags = ["manual"],
    deps = ["@peers//:libuv"],
)

weft_binary(
    name = "mixed",
    srcs = ["mixed.cc"],
    visibility = [
        "//tools/bench:__pkg__",
        "//tools/soak:__pkg__",
    ],
    deps = [
        "//coro",
        "//loop",
        "//net",
        "//net/http",
        "//net/http:tls_server",
        "//net/http:websocket",
        "//tools/common",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/time",
    ],
)

weft_own_proto(
    name = "echo_weft",
    tags = ["manual"],
)

weft_binary(
    name = "grpc_echo",
    srcs = ["grpc_echo.cc"],
    tags = ["manual"],
    deps = [
        ":echo_weft",
        "//coro",
        "//net/grpc",
        "//net/http:tls_server",
        "//tools/common",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/status",
    ],
)

weft_library(
    name = "uneven_work",
    hdrs = ["uneven_work.h"],
)

weft_binary(
    name = "uneven",
    srcs = ["uneven.cc"],
    tags = ["manual"],
    deps = [
        ":echo_weft",
        ":uneven_work",
        "//coro",
        "//net/grpc",
        "//net/http:tls_server",
        "//tools/common",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

weft_library(
    name = "grpc_work",
    hdrs = ["grpc_work.h"],
    tags = ["manual"],
    deps = [":echo_cc_proto"],
)

weft_binary(
    name = "grpc_caller",
    srcs = ["grpc_caller.cc"],
    tags = ["manual"],
    deps = [
        ":echo_weft",
        ":grpc_work",
        "//coro",
        "//net/grpc",
        "@abseil-cpp//absl/status",
    ],
)

grpc_peer(
    name = "grpc_cpp",
    stem = "echo",
    deps = [":grpc_work"],
)

weft_binary(
    name = "disk_load",
    srcs = ["disk_load.cc"],
    deps = [
        "//coro",
        "//loop",
        "@abseil-cpp//absl/functional:function_ref",
    ],
)
