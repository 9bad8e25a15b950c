load("//tools:defs.bzl", "weft_fuzzer", "weft_library", "weft_test")

package(default_visibility = ["//:net_users"])

# The server and its router. The rest are apart, so that a program links only what it uses.
weft_library(
    name = "http",
    srcs = [
        "error.cc",
        "internal/exchange/checks.cc",
        "internal/exchange/field_lines.cc",
        "internal/exchange/grpc_timeout.cc",
        "internal/http1/codec.cc",
        "internal/http1/request_parser.cc",
        "internal/http1/splice.cc",
        "internal/http1/truncation_watch.cc",
        "internal/http1/wire.cc",
        "internal/server/departure.cc",
        "internal/server/http1_reply.cc",
        "internal/server/http1_server.cc",
        "internal/server/http2_exchange.cc",
        "internal/server/http2_server.cc",
        "internal/server/http2_workers.cc",
        "internal/server/path_readings.cc",
        "internal/server/pipeline.cc",
        "internal/server/route_metrics.cc",
        "internal/server/route_tree.cc",
        "internal/server/rules.cc",
        "json.cc",
        "metrics.cc",
        "middleware.cc",
        "request.cc",
        "response.cc",
        "router.cc",
        "server.cc",
        "text.cc",
        "trace.cc",
        "url.cc",
    ],
    hdrs = [
        "content_decoder.h",
        "error.h",
        "handler.h",
        "headers.h",
        "json.h",
        "limits.h",
        "metrics.h",
        "middleware.h",
        "request.h",
        "response.h",
        "router.h",
        "server.h",
        "server_options.h",
        "text.h",
        "trace.h",
        "url.h",
    ],
    friends = ["//net/grpc:__pkg__"],
    implementation_deps = [
        "//third_party:beast",
    ],
    internal_hdrs = [
        "internal/exchange/characters.h",
        "internal/exchange/checks.h",
        "internal/exchange/exchange.h",
        "internal/exchange/field_lines.h",
        "internal/exchange/grpc_timeout.h",
        "internal/exchange/message.h",
        "internal/exchange/reader_stream.h",
        "internal/http1/codec.h",
        "internal/http1/parser.h",
        "internal/http1/request_parser.h",
        "internal/http1/splice.h",
        "internal/http1/truncation_watch.h",
        "internal/http1/wire.h",
        "internal/server/departure.h",
        "internal/server/http1_server.h",
        "internal/server/http2_exchange.h",
        "internal/server/http2_server.h",
        "internal/server/http2_workers.h",
        "internal/server/path_readings.h",
        "internal/server/pipeline.h",
        "internal/server/route_metrics.h",
        "internal/server/route_tree.h",
        "internal/server/rules.h",
    ],
    deps = [
        ":fields",
        ":http2",
        "//coro",
        "//coro/support",
        "//loop",
        "//loop/support",
        "//net",
        "//net:net_internal",
        "//queue",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:cord",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

# The fields of a message, which every version of HTTP has.
weft_library(
    name = "fields",
    srcs = ["headers.cc"],
    hdrs = [
        "headers.h",
        "internal/exchange/characters.h",
        "internal/exchange/message.h",
    ],
    visibility = ["//net/grpc:__pkg__"],
    deps = [
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/strings",
    ],
)

# HTTP/2's connections and streams, at either end. It knows nothing of handlers or calls.
weft_library(
    name = "http2",
    srcs = [
        "internal/http2/byte_queue.cc",
        "internal/http2/connection.cc",
        "internal/http2/connection_frames.cc",
        "internal/http2/engine.cc",
        "internal/http2/error.cc",
        "internal/http2/head_reader.cc",
        "internal/http2/holdings.cc",
        "internal/http2/keep_alive.cc",
        "internal/http2/outbox.cc",
        "internal/http2/stream.cc",
    ],
    hdrs = [
        "internal/http2/abuse_guard.h",
        "internal/http2/block_cache.h",
        "internal/http2/byte_queue.h",
        "internal/http2/connection.h",
        "internal/http2/engine.h",
        "internal/http2/error.h",
        "internal/http2/head_reader.h",
        "internal/http2/holdings.h",
        "internal/http2/keep_alive.h",
        "internal/http2/outbox.h",
        "internal/http2/receive_window.h",
        "internal/http2/settings.h",
        "internal/http2/stream.h",
    ],
    implementation_deps = ["@nghttp2"],
    visibility = ["//net/grpc:__pkg__"],
    deps = [
        ":fields",
        "//coro",
        "//coro/support",
        "//loop",
        "//net",
        "//net:net_internal",
        "//queue",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

# An HTTP/2 connection in a pool, for the HTTP and gRPC clients.
weft_library(
    name = "http2_client",
    srcs = ["internal/http2/client.cc"],
    hdrs = ["internal/http2/client.h"],
    visibility = ["//net/grpc:__pkg__"],
    deps = [
        ":fields",
        ":http2",
        "//coro",
        "//coro/support",
        "//net/pool",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_library(
    name = "tls_server",
    srcs = ["tls_server.cc"],
    hdrs = ["tls_server.h"],
    deps = [
        ":http",
        "//net",
        "//net/tls",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_library(
    name = "client",
    srcs = [
        "call.cc",
        "client.cc",
        "internal/client/http1_client.cc",
        "internal/client/http2_call.cc",
        "internal/client/origins.cc",
        "internal/client/redirect.cc",
        "internal/client/request_body.cc",
        "internal/client/send.cc",
        "internal/http1/reply_parser.cc",
    ],
    hdrs = [
        "call.h",
        "client.h",
        "client_options.h",
    ],
    internal_hdrs = [
        "internal/client/http1_client.h",
        "internal/client/http2_call.h",
        "internal/client/origins.h",
        "internal/client/redirect.h",
        "internal/client/request_body.h",
        "internal/client/send.h",
        "internal/http1/reply_parser.h",
    ],
    deps = [
        ":http",
        ":http2",
        ":http2_client",
        ":http_internal",
        "//coro",
        "//coro/support",
        "//loop",
        "//loop/support",
        "//net",
        "//net/pool",
        "//net/pool:dial",
        "//net/tls",
        "//queue",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:cord",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_library(
    name = "cookies",
    srcs = ["cookies.cc"],
    hdrs = ["cookies.h"],
    deps = [
        ":http",
        ":http_internal",
        "//coro",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

weft_library(
    name = "forms",
    srcs = [
        "form.cc",
        "multipart.cc",
    ],
    hdrs = [
        "form.h",
        "multipart.h",
    ],
    deps = [
        ":http",
        ":http_internal",
        "//coro",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

weft_library(
    name = "events",
    srcs = ["events.cc"],
    hdrs = ["events.h"],
    deps = [
        ":http",
        "//coro",
        "//net",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

weft_library(
    name = "gzip",
    srcs = ["gzip.cc"],
    hdrs = ["gzip.h"],
    implementation_deps = ["@zlib"],
    deps = [
        ":http",
        ":http_internal",
        "//coro",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

weft_library(
    name = "reverse_proxy",
    srcs = [
        "internal/server/proxy_paths.cc",
        "reverse_proxy.cc",
    ],
    hdrs = ["reverse_proxy.h"],
    internal_hdrs = ["internal/server/proxy_paths.h"],
    deps = [
        ":client",
        ":http",
        ":http_internal",
        ":tls_server",
        "//coro",
        "//loop",
        "//net",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

weft_library(
    name = "websocket",
    srcs = [
        "internal/websocket/frames.cc",
        "internal/websocket/session.cc",
        "websocket.cc",
    ],
    hdrs = [
        "websocket.h",
        "websocket_options.h",
    ],
    implementation_deps = ["//third_party:beast"],
    internal_hdrs = [
        "internal/websocket/frames.h",
        "internal/websocket/session.h",
    ],
    deps = [
        ":http",
        ":http_internal",
        "//coro",
        "//coro/support",
        "//loop",
        "//net",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

weft_library(
    name = "websocket_client",
    srcs = ["websocket_client.cc"],
    hdrs = ["websocket_client.h"],
    deps = [
        ":client",
        ":http",
        ":websocket",
        ":websocket_internal",
        "//coro",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
    ],
)

weft_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":client",
        ":http",
        "//coro",
        "//coro/testing",
        "//coro/testing:each_backend",
        "//net",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@googletest//:gtest",
    ],
)

weft_test(
    name = "http_test",
    srcs = [
        "cost_test.cc",
        "departure_test.cc",
        "exchange_test.cc",
        "headers_test.cc",
        "middleware_test.cc",
        "router_test.cc",
        "send_file_test.cc",
        "server_test.cc",
        "url_test.cc",
    ],
    deps = [
        ":http",
        ":http_internal",
        ":testing",
        ":tls_server",
        "//coro",
        "//coro/testing",
        "//coro/testing:each_backend",
        "//loop",
        "//loop/testing",
        "//net/sim",
        "//net/tls:certificates",
        "//queue",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

weft_test(
    name = "client_test",
    srcs = [
        "client_test.cc",
        "proxy_routes_test.cc",
        "reverse_proxy_test.cc",
        "spreading_test.cc",
    ],
    deps = [
        ":client",
        ":http",
        ":reverse_proxy",
        ":testing",
        ":tls_server",
        ":websocket_client",
        "//coro",
        "//coro/testing:each_backend",
        "//net",
        "//net/tls:certificates",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

weft_test(
    name = "parts_test",
    srcs = [
        "cookies_test.cc",
        "events_test.cc",
        "form_test.cc",
        "gzip_test.cc",
        "observing_test.cc",
    ],
    deps = [
        ":cookies",
        ":events",
        ":forms",
        ":gzip",
        ":http",
        ":testing",
        "//coro",
        "//coro/testing:each_backend",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

weft_test(
    name = "websocket_test",
    srcs = [
        "no_memory_test.cc",
        "websocket_test.cc",
    ],
    deps = [
        ":http",
        ":testing",
        ":tls_server",
        ":websocket",
        ":websocket_client",
        "//coro",
        "//coro/testing",
        "//coro/testing:each_backend",
        "//loop/testing",
        "//net",
        "//net/tls:certificates",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

weft_fuzzer(
    name = "framing_fuzzer",
    deps = [
        ":client",
        ":client_internal",
        ":http",
        "//tools/fuzz:scripted_stream",
        "@abseil-cpp//absl/strings",
    ],
)

weft_fuzzer(
    name = "multipart_fuzzer",
    deps = [
        ":forms",
        ":http",
        "//tools/fuzz:scripted_stream",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

weft_fuzzer(
    name = "url_fuzzer",
    deps = [
        ":cookies",
        ":http",
        "//tools/fuzz:scripted_stream",
        "@abseil-cpp//absl/strings",
    ],
)

weft_fuzzer(
    name = "websocket_fuzzer",
    deps = [
        ":websocket",
        ":websocket_internal",
    ],
)

weft_test(
    name = "http2_test",
    srcs = [
        "http2_client_test.cc",
        "http2_faults_test.cc",
        "http2_memory_test.cc",
        "http2_server_test.cc",
        "versions_test.cc",
    ],
    deps = [
        ":http",
        ":http2_testing",
        ":testing",
        ":tls_server",
        "//coro",
        "//coro/testing:each_backend",
        "//loop",
        "//loop/testing",
        "//net",
        "//net/sim",
        "//net/tls:certificates",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

weft_fuzzer(
    name = "http2_fuzzer",
    deps = [
        ":http",
        "//tools/fuzz:scripted_stream",
    ],
)

weft_library(
    name = "http2_testing",
    testonly = True,
    hdrs = ["http2_testing.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":http",
        ":testing",
        "//coro",
        "//net",
        "//net/sim",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/strings",
        "@nghttp2",
    ],
)
