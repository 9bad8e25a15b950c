load("//tools:defs.bzl", "weft_fuzzer", "weft_library", "weft_test")

package(default_visibility = ["//:coro_users"])

weft_library(
    name = "context",
    srcs = [
        "context.cc",
        "internal/switch.S",
    ],
    hdrs = ["context.h"],
    deps = ["@abseil-cpp//absl/base:config"],
)

weft_library(
    name = "stack",
    srcs = ["stack.cc"],
    hdrs = ["stack.h"],
    deps = [
        "//queue",
        "@abseil-cpp//absl/base:config",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

weft_library(
    name = "coro",
    srcs = glob(
        [
            "*.cc",
            "internal/*.cc",
        ],
        exclude = [
            "*_fuzzer.cc",
            "*_test.cc",
            "context.cc",
            "stack.cc",
        ],
    ),
    hdrs = glob(
        [
            "*.h",
            "internal/*.h",
        ],
        exclude = [
            "context.h",
            "stack.h",
        ],
    ),
    deps = [
        ":context",
        ":stack",
        "//loop",
        "//queue",
        "//threadpool",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/container:fixed_array",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/debugging:symbolize",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/log:absl_log",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:cord",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_test(
    name = "coro_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":context",
        ":coro",
        ":stack",
        "//coro/testing",
        "//coro/testing:each_backend",
        "//loop",
        "//loop/testing",
        "//threadpool",
        "@abseil-cpp//absl/base:config",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/time",
    ],
)

weft_fuzzer(
    name = "coro_fuzzer",
    deps = [
        ":coro",
        "//loop/sim",
    ],
)
