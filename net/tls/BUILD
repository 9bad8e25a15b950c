load("//tools:defs.bzl", "weft_library", "weft_test")

package(default_visibility = ["//:net_users"])

weft_library(
    name = "tls",
    srcs = [
        "context.cc",
        "internal/credential.cc",
        "internal/engine.cc",
        "internal/key_files.cc",
        "internal/sessions.cc",
        "internal/settings.cc",
        "stream.cc",
    ],
    hdrs = [
        "context.h",
        "stream.h",
    ],
    internal_hdrs = [
        "internal/sessions.h",
        "internal/credential.h",
        "internal/engine.h",
        "internal/key_files.h",
        "internal/openssl.h",
        "internal/settings.h",
    ],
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
        "@abseil-cpp//absl/strings:cord",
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
    deps = [
        ":tls",
        ":tls_internal",
        "//loop",
        "//queue",
        "@abseil-cpp//absl/time",
    ],
)

weft_test(
    name = "tls_test",
    srcs = [
        "odd_peer_test.cc",
        "resumption_test.cc",
        "tls_test.cc",
    ],
    deps = [
        ":certificates",
        ":tls",
        ":tls_internal",
        "//coro",
        "//coro/testing",
        "//coro/testing:each_backend",
        "//loop",
        "//loop/testing",
        "//third_party:ssl",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)
