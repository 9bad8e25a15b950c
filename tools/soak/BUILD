load("//net/grpc:own.bzl", "weft_own_proto")
load("//tools:defs.bzl", "weft_binary", "weft_library", "weft_test")

weft_library(
    name = "crowd",
    testonly = True,
    srcs = ["crowd.cc"],
    hdrs = ["crowd.h"],
    deps = [
        "//loop",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@googletest//:gtest",
    ],
)

weft_test(
    name = "soak",
    timeout = "long",
    srcs = [
        "grpc_soak_test.cc",
        "load_soak_test.cc",
        "main.cc",
        "shortage_test.cc",
        "soak_test.cc",
    ],
    data = [
        ":store_server",
        "//tools/bench/servers:mixed",
        "//tools/echo",
        "//tools/examples:shop",
        "//tools/proxy",
        "//tools/serve",
    ],
    deps = [
        ":crowd",
        ":store_weft",
        ":subject",
        "//coro",
        "//coro/testing:each_backend",
        "//loop",
        "//loop/testing",
        "//net",
        "//net/grpc",
        "//net/http:client",
        "//net/http:websocket_client",
        "//net/postgres",
        "//net/postgres:test_server",
        "//net/tls:certificates",
        "//tools/testing",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

weft_library(
    name = "subject",
    testonly = True,
    hdrs = ["subject.h"],
    deps = [
        "//coro/testing:each_backend",
        "//tools/testing",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@googletest//:gtest",
    ],
)

weft_own_proto(
    name = "store_weft",
    testonly = True,
)

weft_binary(
    name = "store_server",
    testonly = True,
    srcs = ["store_server.cc"],
    deps = [
        ":store_weft",
        "//coro",
        "//loop/testing",
        "//net/grpc",
        "//net/http",
        "//tools/common",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/time",
    ],
)
