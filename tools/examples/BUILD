load("//tools:defs.bzl", "weft_binary", "weft_test")

weft_binary(
    name = "hello_echo",
    srcs = ["hello_echo.cc"],
    deps = [
        "//coro",
        "//net",
    ],
)

weft_binary(
    name = "callback_server",
    srcs = ["callback_server.cc"],
    deps = [
        "//loop",
        "@abseil-cpp//absl/strings",
    ],
)

weft_binary(
    name = "embedded_loop",
    srcs = ["embedded_loop.cc"],
    deps = ["//loop"],
)

weft_binary(
    name = "checksum",
    srcs = ["checksum.cc"],
    deps = [
        "//coro",
        "@abseil-cpp//absl/crc:crc32c",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

weft_test(
    name = "examples_test",
    data = [
        "hello_echo.cc",
        ":callback_server",
        ":checksum",
        ":embedded_loop",
        "//:README.md",
    ],
    deps = [
        "//loop/testing",
        "//tools/testing",
    ],
)

weft_test(
    name = "guide_test",
    data = [
        "guide_test.cc",
        "//docs:guide.md",
    ],
    deps = [
        "//coro",
        "//coro/testing",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/strings",
    ],
)

weft_test(
    name = "counter_test",
    tags = ["simulation"],
    deps = [
        "//coro",
        "//coro/testing:each_backend",
        "//net",
        "//net/sim",
        "@abseil-cpp//absl/strings",
    ],
)

weft_binary(
    name = "chat",
    srcs = ["chat.cc"],
    deps = [
        "//coro",
        "//net/http",
        "//net/http:websocket",
    ],
)

weft_test(
    name = "chat_test",
    data = [":chat"],
    deps = [
        "//coro",
        "//coro/testing:each_backend",
        "//net/http:websocket_client",
        "//tools/testing",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
    ],
)

weft_binary(
    name = "shop",
    srcs = ["shop.cc"],
    visibility = ["//tools/soak:__pkg__"],
    deps = [
        "//coro",
        "//net/http",
        "//net/postgres",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

weft_test(
    name = "shop_test",
    data = [":shop"],
    deps = [
        "//coro",
        "//coro/testing:each_backend",
        "//net",
        "//net/http:client",
        "//net/postgres",
        "//net/postgres:test_server",
        "//tools/testing",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)
