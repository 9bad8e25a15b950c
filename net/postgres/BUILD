load("//tools:defs.bzl", "weft_library", "weft_test")

package(default_visibility = ["//:net_users"])

weft_library(
    name = "postgres",
    srcs = [
        "connection.cc",
        "database.cc",
        "internal/dial.cc",
        "internal/errors.cc",
        "internal/session.cc",
        "internal/set_up.cc",
        "internal/sql_text.cc",
        "values.cc",
    ],
    hdrs = [
        "connection.h",
        "database.h",
        "values.h",
    ],
    implementation_deps = ["//third_party:libpq"],
    internal_hdrs = [
        "internal/dial.h",
        "internal/errors.h",
        "internal/session.h",
        "internal/set_up.h",
        "internal/sql_text.h",
    ],
    deps = [
        "//coro",
        "//loop",
        "//queue",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:cord",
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

weft_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":postgres",
        ":test_server",
        "//coro/testing:each_backend",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status:statusor",
        "@googletest//:gtest",
    ],
)

weft_test(
    name = "postgres_test",
    srcs = [
        "outcome_test.cc",
        "pool_test.cc",
        "postgres_test.cc",
    ],
    deps = [
        ":postgres",
        ":test_server",
        ":testing",
        "//coro",
        "//coro/testing:each_backend",
        "//net",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)
