# What several layers share, and users do not see.

load("//tools:defs.bzl", "weft_library", "weft_test")

package(default_visibility = [
    "//coro:__subpackages__",
    "//loop:__subpackages__",
    "//net:__subpackages__",
    "//threadpool:__subpackages__",
])

weft_library(
    name = "support",
    srcs = [
        "chained_signal.cc",
        "file_limit.cc",
        "origin.cc",
        "utf8.cc",
    ],
    hdrs = [
        "block_signals.h",
        "chained_signal.h",
        "file_limit.h",
        "format.h",
        "futex.h",
        "origin.h",
        "print_raw.h",
        "read_to_end.h",
        "spinner.h",
        "utf8.h",
    ],
    linkopts = ["-pthread"],
    deps = [
        "//queue",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

weft_test(
    name = "support_test",
    srcs = [
        "read_to_end_test.cc",
        "spinner_test.cc",
    ],
    deps = [
        ":support",
        "//loop:core",
    ],
)
