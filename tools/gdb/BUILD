load("//tools:defs.bzl", "weft_binary", "weft_test")

exports_files(["weft.py"])

weft_binary(
    name = "stuck",
    testonly = True,
    srcs = ["stuck.cc"],
    deps = ["//coro"],
)

weft_test(
    name = "gdb_test",
    data = [
        "weft.py",
        ":stuck",
    ],
    deps = [
        "//loop/testing",
        "//tools/testing",
        "@abseil-cpp//absl/base:config",
    ],
)
