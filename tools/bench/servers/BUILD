load("//tools:defs.bzl", "weft_binary")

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
