load("//tools:defs.bzl", "weft_fuzzer", "weft_library", "weft_test")

package(default_visibility = ["//:net_users"])

weft_library(
    name = "http",
    srcs = [
        "headers.cc",
        "internal/parser.cc",
        "internal/wire.cc",
        "request.cc",
        "response.cc",
        "router.cc",
        "server.cc",
        "text.cc",
        "url.cc",
    ],
    hdrs = [
        "headers.h",
        "limits.h",
        "request.h",
        "response.h",
        "router.h",
        "server.h",
        "text.h",
        "url.h",
    ],
    implementation_deps = ["//third_party:beast"],
    internal_hdrs = [
        "internal/characters.h",
        "internal/parser.h",
        "internal/wire.h",
    ],
    deps = [
        "//coro",
        "//loop",
        "//loop/support",
        "//net",
        "//queue",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
    ],
)

# This and the client are apart, so that a plain server needs no TLS library.
weft_library(
    name = "tls_server",
    srcs = ["tls_server.cc"],
    hdrs = ["tls_server.h"],
    deps = [
        ":http",
        "//net",
        "//net/tls",
        "@abseil-cpp//absl/status",
    ],
)

weft_library(
    name = "client",
    srcs = [
        "client.cc",
        "internal/client_connection.cc",
        "internal/connection_pool.cc",
    ],
    hdrs = ["client.h"],
    internal_hdrs = [
        "internal/client_connection.h",
        "internal/connection_pool.h",
    ],
    deps = [
        ":http",
        ":http_internal",
        "//coro",
        "//loop",
        "//loop/support",
        "//net",
        "//net/tls",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

weft_test(
    name = "http_test",
    srcs = [
        "client_test.cc",
        "cost_test.cc",
        "server_test.cc",
        "url_test.cc",
    ],
    deps = [
        ":client",
        ":http",
        ":tls_server",
        "//coro",
        "//coro/testing",
        "//coro/testing:each_backend",
        "//loop/testing",
        "//net",
        "//net/tls:certificates",
        "@abseil-cpp//absl/strings",
    ],
)

weft_fuzzer(
    name = "framing_fuzzer",
    deps = [
        ":http",
        ":http_internal",
        "//tools/fuzz:scripted_stream",
        "@abseil-cpp//absl/strings",
    ],
)

weft_fuzzer(
    name = "url_fuzzer",
    deps = [
        ":http",
        "//tools/fuzz:scripted_stream",
        "@abseil-cpp//absl/strings",
    ],
)
