load("//tools:defs.bzl", "weft_library")

genrule(
    name = "version",
    srcs = ["//:MODULE.bazel"],
    outs = ["version.cc"],
    cmd = "sed -n 's/^    version = \\(.*\\),/namespace weft::tools { extern const char kVersion[] = \\1; }/p' $< >$@",
)

weft_library(
    name = "common",
    srcs = [
        "flags.cc",
        "server_main.cc",
        ":version",
    ],
    hdrs = [
        "flags.h",
        "server_main.h",
    ],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//coro",
        "//net",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/flags:commandlineflag",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/flags:reflection",
        "@abseil-cpp//absl/flags:usage",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/log:globals",
        "@abseil-cpp//absl/log:initialize",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_library(
    name = "metrics",
    srcs = ["metrics.cc"],
    hdrs = ["metrics.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        ":common",
        "//coro",
        "//net",
        "//net/http",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
    ],
)
