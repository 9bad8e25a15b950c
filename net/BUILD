load("//tools:defs.bzl", "weft_fuzzer", "weft_library", "weft_test")

package(default_visibility = ["//:net_users"])

weft_library(
    name = "net",
    srcs = [
        "address.cc",
        "buffered_stream.cc",
        "copy.cc",
        "linger.cc",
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
        "linger.h",
        "serve.h",
        "socket.h",
        "tcp.h",
        "udp.h",
        "unix.h",
    ],
    internal_hdrs = ["internal/trimmer.h"],
    deps = [
        "//coro",
        "//loop",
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
