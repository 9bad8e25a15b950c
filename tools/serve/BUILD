load("//tools:defs.bzl", "weft_binary", "weft_library", "weft_test")

weft_library(
    name = "files",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "*_test.cc",
            "main.cc",
        ],
    ),
    hdrs = glob(["*.h"]),
    deps = [
        "//coro",
        "//net/http",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

weft_binary(
    name = "serve",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":files",
        "//coro",
        "//net/http",
        "//tools/common",
    ],
)

weft_test(
    name = "serve_test",
    data = [":serve"],
    deps = [
        "//loop/testing",
        "//tools/testing",
    ],
)
