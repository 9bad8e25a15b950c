load("@protobuf//bazel:cc_proto_library.bzl", "cc_proto_library")
load("@protobuf//bazel:proto_library.bzl", "proto_library")
load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("@weft//net/grpc:defs.bzl", "weft_grpc_library")

cc_binary(
    name = "uses_queue",
    srcs = ["uses_queue.cc"],
    deps = ["@weft//queue"],
)

cc_binary(
    name = "uses_loop",
    srcs = ["uses_loop.cc"],
    deps = ["@weft//loop"],
)

cc_binary(
    name = "hello",
    srcs = ["hello.cc"],
    deps = [
        "@weft//coro:fiber",
        "@weft//coro:status",
        "@weft//net",
        "@weft//net/http",
    ],
)

cc_test(
    name = "fiber_test",
    srcs = ["fiber_test.cc"],
    deps = [
        "@googletest//:gtest",
        "@googletest//:gtest_main",
        "@weft//coro",
        "@weft//coro/testing",
    ],
)

cc_test(
    name = "sim_test",
    srcs = ["sim_test.cc"],
    deps = [
        "@googletest//:gtest",
        "@googletest//:gtest_main",
        "@weft//coro",
        "@weft//net",
        "@weft//net/sim",
    ],
)

proto_library(
    name = "greeter_proto",
    srcs = ["api/greeter.proto"],
    deps = ["@protobuf//:wrappers_proto"],
)

cc_proto_library(
    name = "greeter_cc_proto",
    deps = [":greeter_proto"],
)

weft_grpc_library(
    name = "greeter_weft",
    srcs = [":greeter_proto"],
    deps = [":greeter_cc_proto"],
)

cc_test(
    name = "grpc_test",
    srcs = ["grpc_test.cc"],
    deps = [
        ":greeter_weft",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
        "@weft//coro/testing",
        "@weft//net/grpc:health",
    ],
)

# Only WORKSPACE defines @libuv.
cc_test(
    name = "libraries_test",
    srcs = ["libraries_test.cc"],
    tags = ["manual"],
    deps = [
        "@abseil-cpp//absl/container:btree",
        "@abseil-cpp//absl/random",
        "@abseil-cpp//absl/status:status_matchers",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
        "@libuv//:uv",
    ],
)
