load("//tools:defs.bzl", "weft_fuzzer", "weft_library", "weft_test")

package(default_visibility = ["//:loop_users"])

# Everything in this package.
weft_library(
    name = "loop",
    hdrs = glob(["*.h"]),
    deps = [
        ":core",
        ":file_watcher",
        ":process",
        ":signals",
    ],
)

weft_library(
    name = "core",
    srcs = [
        "address.cc",
        "create.cc",
        "descriptor.cc",
        "full_write.cc",
        "host.cc",
        "internal/arrival.cc",
        "internal/epoll_backend.cc",
        "internal/kernel_backend.cc",
        "internal/messages.cc",
        "internal/uring_backend.cc",
        "loop.cc",
        "operation.cc",
        "options.cc",
        "pipe.cc",
        "poll_watcher.cc",
        "socket.cc",
        "timer.cc",
    ],
    hdrs = [
        "address.h",
        "backend.h",
        "callback.h",
        "counter.h",
        "descriptor.h",
        "full_write.h",
        "host.h",
        "instant.h",
        "io_buffer.h",
        "loop.h",
        "operation.h",
        "options.h",
        "pipe.h",
        "poll_watcher.h",
        "result.h",
        "socket.h",
        "timer.h",
        "unique_fd.h",
    ],
    implementation_deps = ["@liburing//:uring"],
    internal_hdrs = [
        "internal/crowding.h",
        "internal/alarm.h",
        "internal/arrival.h",
        "internal/embedding.h",
        "internal/epoll_backend.h",
        "internal/epoll_set.h",
        "internal/epoll_waits.h",
        "internal/kernel_backend.h",
        "internal/messages.h",
        "internal/uring_backend.h",
    ],
    deps = [
        "//loop/support",
        "//queue",
        "@abseil-cpp//absl/base:config",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_test(
    name = "core_test",
    srcs = [
        "address_test.cc",
        "batching_test.cc",
        "create_test.cc",
        "embedding_test.cc",
        "io_buffer_test.cc",
        "killed_test.cc",
        "loop_test.cc",
        "message_test.cc",
        "operation_test.cc",
        "poll_test.cc",
        "timer_test.cc",
    ],
    deps = [
        ":core",
        "//loop/testing",
        "@abseil-cpp//absl/time",
    ],
)

weft_library(
    name = "process",
    srcs = [
        "internal/descendants.cc",
        "internal/launch.cc",
        "internal/process_table.cc",
        "process.cc",
    ],
    hdrs = ["process.h"],
    internal_hdrs = [
        "internal/descendants.h",
        "internal/launch.h",
        "internal/process_table.h",
    ],
    deps = [
        ":core",
        "//loop/support",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

weft_test(
    name = "process_test",
    deps = [
        ":process",
        "//loop/support",
        "//loop/testing",
        "@abseil-cpp//absl/time",
    ],
)

weft_library(
    name = "signals",
    srcs = ["signal_watcher.cc"],
    hdrs = ["signal_watcher.h"],
    deps = [
        ":core",
        "//loop/support",
        "//queue",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_test(
    name = "signals_test",
    srcs = ["signal_watcher_test.cc"],
    deps = [
        ":core",
        ":signals",
        "//loop/testing",
        "@abseil-cpp//absl/time",
    ],
)

weft_library(
    name = "file_watcher",
    srcs = [
        "file_events.cc",
        "file_watcher.cc",
    ],
    hdrs = [
        "file_events.h",
        "file_watcher.h",
    ],
    deps = [
        ":core",
        "@abseil-cpp//absl/strings",
    ],
)

weft_test(
    name = "file_watcher_test",
    deps = [
        ":file_watcher",
        "//loop/testing",
    ],
)

weft_fuzzer(
    name = "loop_fuzzer",
    deps = [":core"],
)
