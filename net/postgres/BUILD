load("//tools:defs.bzl", "weft_library", "weft_test")

package(default_visibility = ["//:net_users"])

weft_library(
    name = "postgres",
    srcs = [
        "connection.cc",
        "database.cc",
        "values.cc",
    ],
    hdrs = [
        "connection.h",
        "database.h",
        "values.h",
    ],
    implementation_deps = ["//third_party:libpq"],
    deps = [
        "//coro",
        "//loop/support",
        "//queue",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:cord",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

weft_library(
    name = "test_server",
    testonly = True,
    srcs = ["test_server.cc"],
    hdrs = ["test_server.h"],
    visibility = ["//:__subpackages__"],
    deps = [
        "//loop/testing",
        "@abseil-cpp//absl/strings",
        "@googletest//:gtest",
    ],
)

weft_test(
    name = "postgres_test",
    deps = [
        ":postgres",
        ":test_server",
        "//coro",
        "//coro/testing:each_backend",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)
