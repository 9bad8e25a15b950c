load("//tools:defs.bzl", "weft_fuzzer", "weft_library", "weft_test")

CLIENT = [
    "client",
    "internal/client_connection",
    "internal/connection_pool",
]

# Apart, so that a plain server does not need a TLS library.
WITH_TLS = CLIENT + ["tls_server"]

weft_library(
    name = "http",
    srcs = glob(
        [
            "*.cc",
            "internal/*.cc",
        ],
        exclude = [
            "*_fuzzer.cc",
            "*_test.cc",
        ] + [name + ".cc" for name in WITH_TLS],
    ),
    hdrs = glob(
        [
            "*.h",
            "internal/*.h",
        ],
        exclude = [name + ".h" for name in WITH_TLS],
    ),
    implementation_deps = ["@boost.beast"],
    visibility = ["//:net_users"],
    deps = [
        "//coro",
        "//loop",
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

weft_library(
    name = "tls_server",
    srcs = ["tls_server.cc"],
    hdrs = ["tls_server.h"],
    visibility = ["//:net_users"],
    deps = [
        ":http",
        "//net",
        "//net/tls",
        "@abseil-cpp//absl/status",
    ],
)

weft_library(
    name = "client",
    srcs = [name + ".cc" for name in CLIENT],
    hdrs = [name + ".h" for name in CLIENT],
    visibility = ["//:net_users"],
    deps = [
        ":http",
        "//coro",
        "//loop",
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
    srcs = glob(["*_test.cc"]),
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
