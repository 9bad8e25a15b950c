load("//tools:defs.bzl", "weft_benchmark", "weft_library", "weft_test")

weft_library(
    name = "sim",
    testonly = True,
    srcs = [
        "for_seeds.cc",
        "simulation.cc",
    ] + glob(["internal/*.cc"]),
    hdrs = glob([
        "*.h",
        "internal/*.h",
    ]),
    visibility = ["//:net_users"],
    deps = [
        "//coro",
        "//loop",
        "//loop/sim",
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
    srcs = glob(["*_test.cc"]),
    tags = ["simulation"],
    deps = [
        ":sim",
        "//coro",
        "//coro/testing:each_backend",
        "//loop",
        "//loop/testing",
        "//net",
        "//net/http",
        "//net/http:client",
        "//net/http:tls_server",
        "//net/tls",
        "//net/tls:certificates",
        "//threadpool",
        "@abseil-cpp//absl/crc:crc32c",
        "@abseil-cpp//absl/strings",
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
