load("//tools:defs.bzl", "weft_binary")

weft_binary(
    name = "libuv_echo",
    srcs = ["libuv_echo.cc"],
    # Outside the pinned environment it needs the system's libuv, which `//...` must not.
    tags = ["manual"],
    deps = ["@peers//:libuv"],
)

weft_binary(
    name = "parked",
    srcs = ["parked.cc"],
    deps = ["//coro"],
)
