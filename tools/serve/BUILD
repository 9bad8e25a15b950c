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
        "//loop",
        "//net/http",
        "//threadpool",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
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
        "//net/http:tls_server",
        "//tools/common",
        "//tools/common:metrics",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/strings",
    ],
)

weft_test(
    name = "serve_test",
    srcs = glob(["*_test.cc"]),
    data = [":serve"],
    deps = [
        ":files",
        "//coro",
        "//coro/testing:each_backend",
        "//loop",
        "//loop/testing",
        "//net/tls:certificates",
        "//tools/testing",
    ],
)
