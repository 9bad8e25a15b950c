load("//tools:defs.bzl", "weft_fuzzer", "weft_library", "weft_test")

package(default_visibility = ["//:net_users"])

weft_library(
    name = "net",
    srcs = [
        "address.cc",
        "buffered_stream.cc",
        "copy.cc",
        "input_buffer.cc",
        "internal/acceptor.cc",
        "internal/connection.cc",
        "internal/ending.cc",
        "internal/loop_loads.cc",
        "internal/memory_account.cc",
        "internal/parking_lot.cc",
        "internal/server.cc",
        "internal/shard.cc",
        "internal/slabs.cc",
        "linger.cc",
        "memory_claim.cc",
        "park.cc",
        "serve.cc",
        "socket.cc",
        "tcp.cc",
        "udp.cc",
        "unix.cc",
    ],
    hdrs = [
        "address.h",
        "buffered_stream.h",
        "copy.h",
        "input_buffer.h",
        "linger.h",
        "memory_claim.h",
        "park.h",
        "serve.h",
        "socket.h",
        "tcp.h",
        "udp.h",
        "unix.h",
    ],
    friends = ["//net/http:__pkg__"],
    internal_hdrs = [
        "internal/acceptor.h",
        "internal/connection.h",
        "internal/ending.h",
        "internal/loop_loads.h",
        "internal/memory_account.h",
        "internal/parking_lot.h",
        "internal/server.h",
        "internal/shard.h",
        "internal/slabs.h",
    ],
    deps = [
        "//coro",
        "//loop",
        "//queue",
        "@abseil-cpp//absl/base:config",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_test(
    name = "net_test",
    srcs = [
        "buffered_stream_test.cc",
        "cost_test.cc",
        "late_test.cc",
        "serve_test.cc",
        "stream_conformance_test.cc",
        "tcp_test.cc",
        "udp_unix_test.cc",
    ],
    deps = [
        ":net",
        "//coro",
        "//coro/testing",
        "//coro/testing:each_backend",
        "//loop",
        "//loop/testing",
        "//net/sim",
        "//net/tls:certificates",
        "@abseil-cpp//absl/time",
    ],
)

weft_fuzzer(
    name = "address_fuzzer",
    deps = [
        ":net",
        "@abseil-cpp//absl/strings",
    ],
)

weft_fuzzer(
    name = "buffered_stream_fuzzer",
    deps = [
        ":net",
        "//tools/fuzz:scripted_stream",
    ],
)
