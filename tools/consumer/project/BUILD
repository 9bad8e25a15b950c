load("@rules_cc//cc:cc_binary.bzl", "cc_binary")

cc_binary(
    name = "uses_queue",
    srcs = ["uses_queue.cc"],
    deps = ["@weft//queue"],
)

cc_binary(
    name = "uses_loop",
    srcs = ["uses_loop.cc"],
    deps = ["@weft//loop"],
)
