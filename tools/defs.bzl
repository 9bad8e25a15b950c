"""Rules with Weft's warnings and include paths."""

load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")

_COPTS = [
    "-Wall",
    "-Wextra",
    "-Wimplicit-fallthrough",
    "-Wnon-virtual-dtor",
    "-Wshadow",
    # Options structs are meant to be named in part.
    "-Wno-missing-field-initializers",
    # A frame larger than a fiber's guard must not step over it.
    "-fstack-clash-protection",
]

def weft_library(name, **kwargs):
    """A library whose headers are included as "weft/<package>/<header>"."""
    cc_library(name = name, copts = _COPTS, include_prefix = "weft/" + native.package_name(), **kwargs)

def weft_binary(name, **kwargs):
    """A program."""
    cc_binary(name = name, copts = _COPTS, **kwargs)

def weft_test(name, deps, srcs = None, size = "small", **kwargs):
    """A GoogleTest program, from <name>.cc unless `srcs` says otherwise."""
    cc_test(
        name = name,
        srcs = srcs or [name + ".cc"],
        size = size,
        copts = _COPTS,
        deps = deps + ["@googletest//:gtest", "@googletest//:gtest_main"],
        **kwargs
    )

def weft_benchmark(name, deps):
    """A Google Benchmark program, from <name>.cc."""
    weft_binary(
        name = name,
        srcs = [name + ".cc"],
        testonly = True,
        deps = deps + ["@google_benchmark//:benchmark", "@google_benchmark//:benchmark_main"],
    )
