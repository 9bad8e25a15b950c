load("//tools:defs.bzl", "weft_binary", "weft_test")

weft_binary(
    name = "hello_echo",
    srcs = ["hello_echo.cc"],
    deps = [
        "//coro",
        "//net",
    ],
)

weft_test(
    name = "readme_test",
    data = [
        "hello_echo.cc",
        "//:README.md",
    ],
    deps = [],
)
