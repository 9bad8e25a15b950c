# The simulated back end. Programs use it through //net/sim.

load("//tools:defs.bzl", "weft_library")

package(default_visibility = ["//:loop_users"])

weft_library(
    name = "sim",
    srcs = [
        "sim_backend.cc",
        "sim_host.cc",
        "socket_options.cc",
        "tcp_end.cc",
        "trace.cc",
        "udp.cc",
        "world.cc",
    ],
    hdrs = [
        "choices.h",
        "sim_backend.h",
        "sim_host.h",
        "socket_state.h",
        "tcp_end.h",
        "trace.h",
        "world.h",
    ],
    deps = [
        "//loop:core",
        "//loop/support",
        "//queue",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
    ],
)
