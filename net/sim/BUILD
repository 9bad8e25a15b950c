load("//tools:defs.bzl", "weft_benchmark", "weft_library", "weft_test")

package(default_visibility = ["//:net_users"])

weft_library(
    name = "sim",
    testonly = True,
    srcs = [
        "for_seeds.cc",
        "internal/boot.cc",
        "internal/faulty_files.cc",
        "internal/job_watch.cc",
        "internal/sim_pool.cc",
        "simulation.cc",
    ],
    hdrs = [
        "for_seeds.h",
        "simulation.h",
    ],
    internal_hdrs = [
        "internal/boot.h",
        "internal/faulty_files.h",
        "internal/job_watch.h",
        "internal/sim_pool.h",
    ],
    deps = [
        "//coro",
        "//loop",
        "//loop/sim",
        "//loop/support",
        "//queue",
        "//threadpool",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
        "@googletest//:gtest",
    ],
)

weft_test(
    name = "sim_test",
    srcs = [
        "http_features_test.cc",
        "http_under_faults_test.cc",
        "overload_test.cc",
        "parking_test.cc",
        "retry_test.cc",
        "runtime_under_faults_test.cc",
        "simulation_test.cc",
    ],
    tags = ["simulation"],
    deps = [
        ":sim",
        ":testing",
        "//coro",
        "//coro/testing",
        "//coro/testing:each_backend",
        "//loop",
        "//loop/testing",
        "//net",
        "//net/http",
        "//net/http:client",
        "//net/http:cookies",
        "//net/http:events",
        "//net/http:forms",
        "//net/http:gzip",
        "//net/http:reverse_proxy",
        "//net/http:tls_server",
        "//net/http:websocket",
        "//net/http:websocket_client",
        "//net/tls",
        "//net/tls:certificates",
        "//threadpool",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/crc:crc32c",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

weft_benchmark(
    name = "sim_benchmark",
    deps = [
        ":sim",
        "//coro",
        "//net",
    ],
)

weft_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":sim",
        "//coro",
        "//coro/testing:each_backend",
        "//loop",
        "//net",
        "//net/http",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/time",
    ],
)
