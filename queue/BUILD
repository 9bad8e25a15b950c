load("//tools:defs.bzl", "weft_fuzzer", "weft_library", "weft_test")

weft_library(
    name = "queue",
    srcs = [
        "require.cc",
        "timer_queue.cc",
    ],
    hdrs = [
        "inbox.h",
        "list.h",
        "prefetch.h",
        "require.h",
        "timer_queue.h",
    ],
    visibility = ["//:queue_users"],
    deps = ["@abseil-cpp//absl/strings:str_format"],
)

weft_test(
    name = "queue_test",
    srcs = glob(["*_test.cc"]),
    deps = [":queue"],
)

weft_fuzzer(
    name = "queue_fuzzer",
    deps = [":queue"],
)
