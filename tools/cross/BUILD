load("@rules_cc//cc:cc_test.bzl", "cc_test")

# On this processor. The script beside it runs the same on AArch64.
cc_test(
    name = "switch_check",
    size = "small",
    srcs = ["switch_check.cc"],
    deps = ["//coro:context"],
)
