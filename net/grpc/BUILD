load("//tools:defs.bzl", "weft_binary", "weft_fuzzer", "weft_library", "weft_test")
load(":own.bzl", "weft_own_proto")

package(default_visibility = ["//:net_users"])

weft_library(
    name = "grpc",
    srcs = [
        "channel.cc",
        "details.cc",
        "internal/client_stream.cc",
        "internal/fields.cc",
        "internal/framing.cc",
        "internal/target.cc",
        "server.cc",
        "server_call.cc",
    ],
    hdrs = [
        "channel.h",
        "channel_options.h",
        "client_call.h",
        "details.h",
        "metadata.h",
        "server.h",
        "server_call.h",
        "service.h",
        "streams.h",
    ],
    internal_hdrs = [
        "internal/client_stream.h",
        "internal/fields.h",
        "internal/framing.h",
        "internal/target.h",
    ],
    deps = [
        "//coro",
        "//coro/support",
        "//loop",
        "//loop/support",
        "//net",
        "//net/http",
        "//net/http:gzip",
        "//net/http:http2",
        "//net/http:http2_client",
        "//net/http:http_internal",
        "//net/pool",
        "//net/pool:dial",
        "//net/tls",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:cord",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
        "@protobuf",
    ],
)

weft_binary(
    name = "protoc-gen-weft",
    srcs = ["plugin.cc"],
    deps = [
        "@abseil-cpp//absl/strings",
        "@protobuf",
        "@protobuf//:protoc_lib",
    ],
)

weft_own_proto(
    name = "health_weft",
)

weft_library(
    name = "health",
    srcs = ["health.cc"],
    hdrs = ["health.h"],
    deps = [
        ":grpc",
        ":health_weft",
        "//coro",
        "//net",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@protobuf",
    ],
)

weft_own_proto(
    name = "reflection_weft",
)

weft_library(
    name = "reflection",
    srcs = ["reflection.cc"],
    hdrs = ["reflection.h"],
    deps = [
        ":grpc",
        ":reflection_weft",
        "//coro",
        "//net",
        "@abseil-cpp//absl/status",
        "@protobuf",
    ],
)

weft_own_proto(
    name = "notes_weft",
    testonly = True,
    visibility = ["//visibility:private"],
    deps = ["@protobuf//:empty_proto"],
)

weft_test(
    name = "grpc_test",
    timeout = "long",
    srcs = [
        "calls_test.cc",
        "channel_test.cc",
        "faults_test.cc",
        "refusals_test.cc",
    ],
    tags = ["simulation"],
    deps = [
        ":grpc",
        ":grpc_internal",
        ":health",
        ":testing",
        "//coro",
        "//coro/testing:each_backend",
        "//loop",
        "//loop/testing",
        "//net",
        "//net/http",
        "//net/http:client",
        "//net/http:gzip",
        "//net/http:reverse_proxy",
        "//net/http:tls_server",
        "//net/sim",
        "//net/tls:certificates",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:cord",
        "@abseil-cpp//absl/time",
        "@protobuf",
    ],
)

weft_fuzzer(
    name = "framing_fuzzer",
    deps = [
        ":grpc",
        ":grpc_internal",
        "//tools/fuzz:scripted_stream",
        "@protobuf",
    ],
)

weft_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":grpc",
        ":notes_weft",
        "//coro",
        "//coro/testing:each_backend",
        "//net",
        "//net/http",
        "//net/sim",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
    ],
)
