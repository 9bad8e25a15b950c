load("//tools:defs.bzl", "weft_test")

weft_test(
    name = "interop_test",
    deps = [
        "//coro",
        "//coro/testing:each_backend",
        "//loop/testing",
        "//net/http",
        "//net/http:client",
        "//net/http:tls_server",
        "//net/tls:certificates",
        "//tools/testing",
        "@abseil-cpp//absl/strings",
    ],
)

weft_test(
    name = "certificates_test",
    data = ["//tools/serve"],
    deps = [
        "//loop/testing",
        "//third_party:ssl",
        "//tools/testing",
        "@abseil-cpp//absl/strings",
    ],
)
