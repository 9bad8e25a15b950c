load("//tools:defs.bzl", "weft_library")

# The simulated back end. Programs use it through //net/sim.
weft_library(
    name = "sim",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:loop_users"],
    deps = [
        "//loop",
        "//queue",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
    ],
)
