load("//tools:defs.bzl", "weft_fuzzer", "weft_library", "weft_test")
load("//tools:isolated.bzl", "weft_isolated")

package(default_visibility = ["//:threadpool_users"])

# Everything in this package.
weft_library(
    name = "threadpool",
    hdrs = glob(["*.h"]),
    deps = [
        ":files",
        ":pool",
        ":resolver",
        ":shared_stream",
        "//loop",
    ],
)

# The abstract classes that a pool carries for its users. :files and :resolver have all their code.
weft_library(
    name = "interfaces",
    hdrs = [
        "file_system.h",
        "resolver.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        "//loop:core",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_library(
    name = "pool",
    srcs = [
        "cores.cc",
        "executor.cc",
        "internal/pool_state.cc",
        "thread_pool.cc",
    ],
    hdrs = [
        "cores.h",
        "executor.h",
        "thread_pool.h",
    ],
    internal_hdrs = [
        "internal/lanes.h",
        "internal/pool_state.h",
    ],
    deps = [
        ":interfaces",
        "//loop:core",
        "//loop/support",
        "//queue",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

weft_test(
    name = "pool_test",
    srcs = [
        "cores_test.cc",
        "thread_pool_test.cc",
    ],
    deps = [
        ":pool",
        "//loop/testing",
        "@abseil-cpp//absl/time",
    ],
)

weft_isolated(
    name = "pool_isolated",
    target = ":pool",
    without = [
        "//loop:file_watcher",
        "//loop:process",
        "//threadpool:files",
        "//threadpool:resolver",
    ],
)

weft_library(
    name = "files",
    srcs = [
        "file_operation.cc",
        "file_request.cc",
        "file_steps.cc",
        "file_transfer.cc",
        "internal/inherit.cc",
        "kernel_file_system.cc",
        "replacement.cc",
    ],
    hdrs = [
        "file_operation.h",
        "file_request.h",
        "file_steps.h",
        "file_system.h",
        "file_transfer.h",
        "kernel_file_system.h",
        "replacement.h",
    ],
    internal_hdrs = [
        "internal/unique_name.h",
        "internal/inherit.h",
    ],
    deps = [
        ":pool",
        "//loop:core",
        "//loop/support",
        "//queue",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_test(
    name = "files_test",
    srcs = [
        "file_operation_test.cc",
        "file_request_test.cc",
        "file_steps_test.cc",
        "replace_test.cc",
    ],
    deps = [
        ":files",
        ":pool",
        "//loop:core",
        "//loop/testing",
    ],
)

weft_library(
    name = "resolver",
    srcs = [
        "lookup_request.cc",
        "resolver.cc",
    ],
    hdrs = [
        "lookup_request.h",
        "resolver.h",
    ],
    deps = [
        ":pool",
        "//loop:core",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/strings",
    ],
)

weft_test(
    name = "resolver_test",
    srcs = ["lookup_request_test.cc"],
    deps = [
        ":files",
        ":pool",
        ":resolver",
        "//loop/testing",
    ],
)

weft_library(
    name = "shared_stream",
    srcs = ["shared_stream.cc"],
    hdrs = ["shared_stream.h"],
    deps = [
        ":pool",
        "//loop:core",
    ],
)

weft_test(
    name = "shared_stream_test",
    deps = [
        ":pool",
        ":shared_stream",
        "//loop/testing",
    ],
)

weft_fuzzer(
    name = "threadpool_fuzzer",
    deps = [":pool"],
)
