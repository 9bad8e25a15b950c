load("//tools:defs.bzl", "weft_binary", "weft_library", "weft_test")

# What needs the peers is manual: outside the pinned environment they are the system's packages,
# which `//...` must not need.

weft_library(
    name = "harness",
    testonly = True,
    srcs = [
        "commands.cc",
        "experiment.cc",
        "idle_crowds.cc",
        "in_process.cc",
        "load.cc",
        "pressure.cc",
        "report.cc",
        "rpc.cc",
        "scratch.cc",
        "server.cc",
        "servers.cc",
        "storage.cc",
        "swarm.cc",
        "uneven.cc",
        "uneven_load.cc",
    ],
    hdrs = glob(["*.h"]),
    tags = ["manual"],
    deps = [
        "//third_party:ssl",
        "//tools/bench/micro",
        "//tools/bench/servers:uneven_work",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@google_benchmark//:benchmark",
        "@nghttp2",
    ],
)

weft_binary(
    name = "compare",
    testonly = True,
    srcs = ["compare.cc"],
    data = [
        ":go_peer",
        "//tools/bench/servers:bare",
        "//tools/bench/servers:disk_load",
        "//tools/bench/servers:grpc_caller",
        "//tools/bench/servers:grpc_cpp",
        "//tools/bench/servers:grpc_echo",
        "//tools/bench/servers:h2o_hello",
        "//tools/bench/servers:hello",
        "//tools/bench/servers:libuv_echo",
        "//tools/bench/servers:mixed",
        "//tools/bench/servers:uneven",
        "//tools/echo",
        "//tools/proxy",
        "//tools/serve",
    ],
    tags = ["manual"],
    deps = [
        ":harness",
        "//net/tls:certificates",
        "@abseil-cpp//absl/flags:config",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/flags:usage",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@peers//:nginx",
    ],
)

weft_test(
    name = "compare_test",
    data = [":compare"],
    tags = [
        "exclusive",
        "manual",
    ],
    deps = [
        "//loop/testing",
        "//tools/testing",
    ],
)

weft_binary(
    name = "parked",
    srcs = ["parked.cc"],
    deps = ["//coro"],
)

# Beside `compare`, which builds it with whatever Go it is given.
genrule(
    name = "go_peer",
    srcs = [
        "features.go",
        "peer.go",
        "uneven.go",
    ],
    outs = [
        "compare_features.go",
        "compare_peer.go",
        "compare_uneven.go",
    ],
    cmd = "for file in $(SRCS); do cp $$file $(RULEDIR)/compare_$$(basename $$file); done",
)
