load("//tools:defs.bzl", "weft_library", "weft_test")

weft_library(
    name = "tls",
    srcs = [
        "context.cc",
        "stream.cc",
    ] + glob(["internal/*.cc"]),
    hdrs = [
        "context.h",
        "stream.h",
    ] + glob(["internal/*.h"]),
    visibility = ["//:net_users"],
    deps = [
        "//coro",
        "//loop",
        "//net",
        "//third_party:ssl",
        "//threadpool",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

# For users' tests too.
weft_library(
    name = "certificates",
    testonly = True,
    srcs = ["certificates.cc"],
    hdrs = ["certificates.h"],
    visibility = ["//:net_users"],
    deps = [
        ":tls",
        "//loop",
        "//queue",
        "@abseil-cpp//absl/time",
    ],
)

weft_test(
    name = "tls_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":certificates",
        ":tls",
        "//coro",
        "//coro/testing",
        "//coro/testing:each_backend",
        "//loop/testing",
        "//net",
        "//third_party:ssl",
    ],
)
