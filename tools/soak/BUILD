load("//tools:defs.bzl", "weft_library", "weft_test")

weft_library(
    name = "crowd",
    testonly = True,
    srcs = ["crowd.cc"],
    hdrs = ["crowd.h"],
    deps = [
        "//loop",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@googletest//:gtest",
    ],
)

weft_test(
    name = "soak",
    srcs = [
        "load_soak_test.cc",
        "main.cc",
        "shortage_test.cc",
        "soak_test.cc",
    ],
    data = [
        "//tools/bench/servers:mixed",
        "//tools/echo",
        "//tools/examples:shop",
        "//tools/proxy",
        "//tools/serve",
    ],
    deps = [
        ":crowd",
        ":subject",
        "//coro",
        "//coro/testing:each_backend",
        "//loop",
        "//loop/testing",
        "//net",
        "//net/http:websocket_client",
        "//net/postgres",
        "//net/postgres:test_server",
        "//net/tls:certificates",
        "//tools/testing",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

weft_library(
    name = "subject",
    testonly = True,
    hdrs = ["subject.h"],
    deps = [
        "//coro/testing:each_backend",
        "//tools/testing",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@googletest//:gtest",
    ],
)
