load("//tools:defs.bzl", "weft_fuzzer", "weft_library", "weft_test")
load("//tools:isolated.bzl", "weft_isolated")

package(default_visibility = ["//:coro_users"])

# Everything in this package.
weft_library(
    name = "coro",
    hdrs = glob(["*.h"]),
    deps = [
        ":background",
        ":context",
        ":debug",
        ":fiber",
        ":file",
        ":load_shedder",
        ":log",
        ":lookup",
        ":metrics",
        ":offload",
        ":patterns",
        ":probes",
        ":process",
        ":signals",
        ":stack",
        ":status",
        ":stream",
        ":sync",
        ":trim",
        "//coro/support:line_users",
        "//threadpool",
    ],
)

weft_library(
    name = "status",
    srcs = ["status.cc"],
    hdrs = ["status.h"],
    deps = [
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:cord",
    ],
)

weft_test(
    name = "status_test",
    deps = [":status"],
)

weft_isolated(
    name = "status_isolated",
    target = ":status",
    without = [
        "//loop:core",
        "//loop/support",
    ],
)

weft_library(
    name = "log",
    srcs = ["log.cc"],
    hdrs = ["log.h"],
    deps = [
        ":probes",
        ":status",
        "//loop/support",
        "@abseil-cpp//absl/log:absl_log",
        "@abseil-cpp//absl/strings",
    ],
)

weft_test(
    name = "log_test",
    deps = [":log"],
)

weft_library(
    name = "context",
    srcs = [
        "context.cc",
        "internal/context/switch.S",
    ],
    hdrs = ["context.h"],
    deps = ["@abseil-cpp//absl/base:config"],
)

weft_test(
    name = "context_test",
    deps = [
        ":context",
        ":stack",
    ],
)

weft_library(
    name = "stack",
    srcs = ["stack.cc"],
    hdrs = ["stack.h"],
    deps = [
        ":status",
        "//queue",
        "@abseil-cpp//absl/base:config",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

weft_test(
    name = "stack_test",
    deps = [
        ":stack",
        "//loop/testing",
    ],
)

# One loop's fibers: their records, the ready queue and cancellation.
weft_library(
    name = "scheduler",
    srcs = [
        "internal/scheduler/brief_mutex.cc",
        "internal/scheduler/fiber_record.cc",
        "internal/scheduler/identity.cc",
        "internal/scheduler/outcome.cc",
        "internal/scheduler/scheduler.cc",
        "internal/scheduler/stopwatch.cc",
    ],
    hdrs = [
        "internal/scheduler/brief_mutex.h",
        "internal/scheduler/closure.h",
        "internal/scheduler/fiber_record.h",
        "internal/scheduler/identity.h",
        "internal/scheduler/meter.h",
        "internal/scheduler/outcome.h",
        "internal/scheduler/ready_queue.h",
        "internal/scheduler/record_blocks.h",
        "internal/scheduler/results.h",
        "internal/scheduler/scheduler.h",
        "internal/scheduler/stopwatch.h",
    ],
    visibility = ["//coro:__subpackages__"],
    deps = [
        ":context",
        ":log",
        ":stack",
        ":status",
        "//loop:core",
        "//loop/support",
        "//queue",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

weft_test(
    name = "scheduler_test",
    srcs = [
        "internal/scheduler/brief_mutex_test.cc",
        "internal/scheduler/scheduler_test.cc",
    ],
    deps = [
        ":scheduler",
        "//loop/testing",
    ],
)

# Reports of overflows, stalls and deadlocks, which a Runtime attaches to its schedulers.
weft_library(
    name = "diagnostics",
    srcs = [
        "internal/diagnostics/backtrace.cc",
        "internal/diagnostics/debugger.cc",
        "internal/diagnostics/thread_watch.cc",
        "internal/diagnostics/watchdog.cc",
    ],
    hdrs = [
        "internal/diagnostics/backtrace.h",
        "internal/diagnostics/debugger.h",
        "internal/diagnostics/thread_watch.h",
        "internal/diagnostics/watchdog.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":context",
        ":scheduler",
        ":stack",
        ":status",
        "//loop:core",
        "//loop/support",
        "@abseil-cpp//absl/debugging:symbolize",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
    ],
)

weft_test(
    name = "diagnostics_test",
    srcs = ["deadlock_test.cc"],
    deps = [
        ":fiber",
        "//coro/testing:each_backend",
        "//loop/support",
        "//loop/testing",
        "@abseil-cpp//absl/base:config",
        "@abseil-cpp//absl/time",
    ],
)

weft_library(
    name = "fiber",
    srcs = [
        "cancel.cc",
        "fiber.cc",
        "fiber_local.cc",
        "idle.cc",
        "internal/fiber/loop_threads.cc",
        "internal/fiber/offers.cc",
        "internal/fiber/overdue.cc",
        "internal/fiber/pacer.cc",
        "internal/fiber/remote_call.cc",
        "internal/fiber/sweeper.cc",
        "io.cc",
        "main_fiber.cc",
        "run_main.cc",
        "runtime.cc",
        "scope.cc",
        "spreader.cc",
        "waiter.cc",
    ],
    hdrs = [
        "cancel.h",
        "fiber.h",
        "fiber_local.h",
        "idle.h",
        "io.h",
        "run_main.h",
        "runtime.h",
        "scope.h",
        "spreader.h",
        "ticker.h",
        "waiter.h",
    ],
    internal_hdrs = [
        "internal/fiber/remote_call.h",
        "internal/fiber/pacer.h",
        "internal/fiber/sweeper.h",
        "internal/fiber/loop_threads.h",
        "internal/fiber/offers.h",
        "internal/fiber/overdue.h",
        "internal/fiber/runtime_loop.h",
        "internal/fiber/work_cost.h",
    ],
    deps = [
        ":context",
        ":diagnostics",
        ":scheduler",
        ":stack",
        ":status",
        "//loop:core",
        "//loop:signals",
        "//loop/support",
        "//queue",
        "//threadpool:pool",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/container:fixed_array",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_test(
    name = "fiber_test",
    srcs = [
        "any_loop_test.cc",
        "cancel_test.cc",
        "capacity_test.cc",
        "fiber_test.cc",
        "internal/fiber/work_cost_test.cc",
        "io_test.cc",
        "runtime_test.cc",
        "scope_test.cc",
        "ticker_test.cc",
    ],
    deps = [
        ":background",
        ":fiber",
        ":fiber_internal",
        ":file",
        ":load_shedder",
        ":offload",
        ":patterns",
        ":scheduler",
        ":sync",
        "//coro/testing:each_backend",
        "//loop:core",
        "//loop/testing",
        "//threadpool:pool",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/time",
    ],
)

weft_library(
    name = "sync",
    srcs = [
        "internal/sync/channel_core.cc",
        "internal/sync/topic_core.cc",
        "mutex.cc",
        "synchronization.cc",
    ],
    hdrs = [
        "channel.h",
        "event.h",
        "mutex.h",
        "once.h",
        "semaphore.h",
        "topic.h",
    ],
    internal_hdrs = [
        "internal/sync/channel_core.h",
        "internal/sync/topic_core.h",
        "internal/sync/wait_queue.h",
        "internal/sync/waiting.h",
    ],
    deps = [
        ":fiber",
        ":scheduler",
        ":status",
        "//coro/support:line_users",
        "//loop:core",
        "//loop/support",
        "//queue",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/time",
    ],
)

weft_test(
    name = "sync_test",
    srcs = [
        "channel_test.cc",
        "once_test.cc",
        "synchronization_test.cc",
        "topic_test.cc",
    ],
    deps = [
        ":debug",
        ":fiber",
        ":offload",
        ":patterns",
        ":status",
        ":sync",
        "//coro/testing:each_backend",
        "//loop/testing",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/time",
    ],
)

weft_isolated(
    name = "sync_isolated",
    target = ":sync",
    without = [
        "//loop:file_watcher",
        "//loop:process",
        "//threadpool:files",
        "//threadpool:resolver",
    ],
)

weft_library(
    name = "patterns",
    srcs = [
        "patterns.cc",
        "retry.cc",
    ],
    hdrs = [
        "combine.h",
        "future.h",
        "patterns.h",
        "per_loop.h",
        "resource_pool.h",
        "retry.h",
    ],
    deps = [
        ":fiber",
        ":fiber_internal",
        ":scheduler",
        ":status",
        ":sync",
        "//loop:core",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/time",
    ],
)

weft_test(
    name = "patterns_test",
    srcs = [
        "patterns_test.cc",
        "resource_pool_test.cc",
    ],
    deps = [
        ":fiber",
        ":offload",
        ":patterns",
        ":status",
        ":sync",
        "//coro/testing:each_backend",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/status:statusor",
    ],
)

weft_library(
    name = "offload",
    srcs = ["offload.cc"],
    hdrs = ["offload.h"],
    internal_hdrs = ["internal/offload/await.h"],
    deps = [
        ":fiber",
        ":scheduler",
        ":status",
        "//threadpool:pool",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
    ],
)

weft_test(
    name = "offload_test",
    deps = [
        ":fiber",
        ":offload",
        ":patterns",
        "//coro/testing:each_backend",
    ],
)

weft_library(
    name = "stream",
    srcs = [
        "descriptor_stream.cc",
        "pending_calls.cc",
        "standard_streams.cc",
        "stream.cc",
    ],
    hdrs = [
        "descriptor_stream.h",
        "pending_calls.h",
        "standard_streams.h",
        "stream.h",
    ],
    deps = [
        ":fiber",
        ":offload",
        ":offload_internal",
        ":scheduler",
        ":status",
        "//loop:core",
        "//loop/support",
        "//queue",
        "//threadpool:shared_stream",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_test(
    name = "stream_test",
    srcs = ["standard_streams_test.cc"],
    deps = [
        ":fiber",
        ":patterns",
        ":stream",
        "//coro/testing:each_backend",
        "//loop:core",
        "//loop/testing",
    ],
)

weft_library(
    name = "file",
    srcs = [
        "file.cc",
        "file_watch.cc",
        "internal/file/file_call.cc",
        "paths.cc",
    ],
    hdrs = [
        "file.h",
        "file_watch.h",
        "paths.h",
    ],
    internal_hdrs = ["internal/file/file_call.h"],
    deps = [
        ":fiber",
        ":offload",
        ":offload_internal",
        ":status",
        "//loop:core",
        "//loop:file_watcher",
        "//threadpool:files",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_test(
    name = "file_test",
    srcs = [
        "file_test.cc",
        "file_watch_test.cc",
    ],
    deps = [
        ":fiber",
        ":file",
        ":patterns",
        "//coro/testing:each_backend",
        "//loop:core",
        "//loop/testing",
        "//threadpool:files",
        "@abseil-cpp//absl/strings",
    ],
)

weft_library(
    name = "process",
    srcs = ["subprocess.cc"],
    hdrs = ["subprocess.h"],
    deps = [
        ":fiber",
        ":offload",
        ":offload_internal",
        ":patterns",
        ":status",
        ":stream",
        "//loop:process",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

weft_test(
    name = "process_test",
    srcs = ["subprocess_test.cc"],
    deps = [
        ":fiber",
        ":file",
        ":patterns",
        ":process",
        "//coro/testing:each_backend",
        "//loop:core",
        "//loop/testing",
    ],
)

weft_library(
    name = "lookup",
    srcs = ["lookup.cc"],
    hdrs = ["lookup.h"],
    deps = [
        ":fiber",
        ":offload",
        ":offload_internal",
        ":status",
        "//loop:core",
        "//threadpool:resolver",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

weft_test(
    name = "lookup_test",
    deps = [
        ":fiber",
        ":lookup",
        "//coro/testing:each_backend",
        "//threadpool:resolver",
    ],
)

weft_library(
    name = "signals",
    srcs = ["signals.cc"],
    hdrs = ["signals.h"],
    deps = [
        ":fiber",
        ":status",
        "//loop:signals",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_test(
    name = "signals_test",
    deps = [
        ":fiber",
        ":patterns",
        ":signals",
        "//coro/testing:each_backend",
    ],
)

weft_library(
    name = "background",
    srcs = ["background_runtime.cc"],
    hdrs = ["background_runtime.h"],
    deps = [
        ":fiber",
        ":scheduler",
        ":status",
        ":sync",
        ":sync_internal",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

weft_test(
    name = "background_test",
    srcs = ["background_runtime_test.cc"],
    deps = [
        ":background",
        ":fiber",
        ":patterns",
        ":sync",
        "//coro/testing:each_backend",
    ],
)

weft_library(
    name = "trim",
    srcs = ["trim.cc"],
    hdrs = ["trim.h"],
    deps = [
        ":fiber",
        ":fiber_internal",
        ":offload",
        ":patterns",
        "@abseil-cpp//absl/status",
    ],
)

weft_test(
    name = "trim_test",
    deps = [
        ":debug",
        ":fiber",
        ":sync",
        ":trim",
        "//coro/testing:each_backend",
    ],
)

weft_library(
    name = "debug",
    srcs = [
        "dump.cc",
        "overflow.cc",
        "stats.cc",
    ],
    hdrs = [
        "dump.h",
        "overflow.h",
        "stats.h",
    ],
    deps = [
        ":diagnostics",
        ":fiber",
        ":fiber_internal",
        ":metrics",
        ":signals",
        ":status",
        ":stream",
        ":sync",
        "//loop:core",
        "//loop/support",
        "//threadpool:pool",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
    ],
)

weft_test(
    name = "debug_test",
    srcs = ["debugging_test.cc"],
    deps = [
        ":debug",
        ":fiber",
        ":offload",
        ":patterns",
        ":status",
        ":sync",
        "//coro/testing:each_backend",
        "@abseil-cpp//absl/base:config",
        "@abseil-cpp//absl/time",
    ],
)

weft_test(
    name = "coro_test",
    srcs = [
        "cost_test.cc",
        "fork_test.cc",
    ],
    deps = [
        ":background",
        ":fiber",
        ":file",
        ":patterns",
        ":process",
        ":sync",
        "//coro/testing:each_backend",
        "//loop:core",
        "//loop:process",
        "//loop:signals",
        "//loop/testing",
        "//threadpool:pool",
    ],
)

weft_fuzzer(
    name = "coro_fuzzer",
    deps = [
        ":fiber",
        ":sync",
        "//loop/sim",
    ],
)

weft_library(
    name = "load_shedder",
    srcs = [
        "internal/shedder/admission_gate.cc",
        "load_shedder.cc",
    ],
    hdrs = ["load_shedder.h"],
    internal_hdrs = [
        "internal/shedder/admission_gate.h",
        "internal/shedder/concurrency_limit.h",
    ],
    deps = [
        ":fiber",
        ":scheduler",
        ":status",
        "//loop:core",
        "//queue",
        "//threadpool:pool",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/time",
    ],
)

weft_library(
    name = "metrics",
    srcs = [
        "internal/metrics/registry.cc",
        "metrics.cc",
    ],
    hdrs = ["metrics.h"],
    internal_hdrs = ["internal/metrics/series.h"],
    deps = [
        ":fiber",
        ":status",
        "//loop/support",
        "//queue",
        "//threadpool:pool",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_test(
    name = "idle_test",
    deps = [
        ":fiber",
        ":patterns",
        ":sync",
        "//coro/testing:each_backend",
        "//loop:core",
        "//loop/testing",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/time",
    ],
)

weft_test(
    name = "metrics_test",
    deps = [
        ":debug",
        ":metrics",
        ":offload",
        ":patterns",
        "//coro/testing:each_backend",
        "//loop/testing",
        "@abseil-cpp//absl/strings",
    ],
)

weft_library(
    name = "probes",
    srcs = ["probes.cc"],
    hdrs = ["probes.h"],
    deps = [
        ":status",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
    ],
)
