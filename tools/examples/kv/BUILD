load("//tools:defs.bzl", "weft_binary", "weft_library", "weft_test")

weft_library(
    name = "store",
    srcs = [
        "client.cc",
        "entry.cc",
        "replica.cc",
        "table.cc",
    ],
    hdrs = [
        "bugs.h",
        "client.h",
        "entry.h",
        "replica.h",
        "table.h",
    ],
    deps = [
        "//coro",
        "//net",
        "@abseil-cpp//absl/crc:crc32c",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

weft_binary(
    name = "kv",
    srcs = ["main.cc"],
    deps = [
        ":store",
        "//coro",
    ],
)

weft_test(
    name = "kv_test",
    timeout = "long",
    tags = ["simulation"],
    deps = [
        ":store",
        "//coro",
        "//coro/testing:each_backend",
        "//loop/testing",
        "//net/sim",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
    ],
)
