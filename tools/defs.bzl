"""Rules with Weft's warnings and include paths."""

load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")

_WARNINGS = [
    "-Wall",
    "-Wextra",
    "-Wimplicit-fallthrough",
    "-Wnon-virtual-dtor",
    "-Wshadow",
    # Options structs are meant to be named in part.
    "-Wno-missing-field-initializers",
]

def _copts():
    # Another repository can do nothing about a warning here.
    warnings = _WARNINGS if native.repository_name() == "@" else []

    # A frame larger than a fiber's guard must not step over it.
    return warnings + ["-fstack-clash-protection"]

def _mergeable(name, srcs, deps, testonly):
    """Gives srcs and deps that, under --config=merged, compile all the .cc files as one."""
    parts = [src for src in srcs if src.endswith(".cc")]
    if len(parts) < 2:
        return srcs, deps
    includes = ["'#include \"%s/%s\"'" % (native.package_name(), part) for part in parts]
    hidden = {"tags": ["manual"], "testonly": testonly, "visibility": ["//visibility:private"]}
    native.genrule(
        name = name + "_merged",
        outs = ["merged_%s.cc" % name],
        cmd = "printf '%%s\\n' %s >$@" % " ".join(includes),
        **hidden
    )
    cc_library(name = name + "_parts", textual_hdrs = parts, **hidden)
    merged = Label("//tools:merged")
    others = [src for src in srcs if src not in parts]
    return (
        select({merged: others + [name + "_merged"], "//conditions:default": srcs}),
        deps + select({merged: [name + "_parts"], "//conditions:default": []}),
    )

def weft_library(name, srcs = [], internal_hdrs = [], friends = [], deps = [], testonly = False, **kwargs):
    """A library whose headers are included as "weft/<package>/<header>".

    The CMake build reads `name`, `srcs` and the dependencies from the text of the call, so in the
    libraries' packages they must be literals.

    Args:
      name: The target.
      srcs: As for cc_library.
      internal_hdrs: Headers in internal/. They go in <name>_internal, which only this package sees.
      friends: Other packages of the same layer that see them too.
      deps: As for cc_library, including what `internal_hdrs` need.
      testonly: As for cc_library.
      **kwargs: Passed to cc_library.
    """
    common = {"include_prefix": "weft/" + native.package_name(), "testonly": testonly}
    if internal_hdrs:
        cc_library(
            name = name + "_internal",
            hdrs = internal_hdrs,
            features = ["-parse_headers"],  # They include the headers of `name`.
            visibility = friends or ["//visibility:private"],
            **common
        )
        deps = deps + [name + "_internal"]
    srcs, deps = _mergeable(name, srcs, deps, testonly)
    cc_library(name = name, srcs = srcs, copts = _copts(), deps = deps, **(common | kwargs))

def weft_binary(name, **kwargs):
    """A program."""
    cc_binary(name = name, copts = _copts(), **kwargs)

def weft_test(name, deps, srcs = None, **kwargs):
    """A GoogleTest program, from <name>.cc unless `srcs` says otherwise."""
    gtest = ["@googletest//:gtest", "@googletest//:gtest_main"]
    srcs, deps = _mergeable(name, srcs or [name + ".cc"], deps + gtest, testonly = True)
    cc_test(
        name = name,
        srcs = srcs,
        copts = _copts() + ["-Wno-dangling-else"],  # GCC finds one in `if (x) EXPECT_EQ(...)`.
        deps = deps,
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

def weft_fuzzer(name, deps):
    """A libFuzzer program under --config=fuzz, and otherwise a test that replays its corpus.

    Args:
      name: Its source is <name>.cc, and its corpus is in testdata/<name>.
      deps: What it needs besides //tools/fuzz.
    """
    corpus = native.glob(["testdata/%s/*" % name])
    paths = ["$(rootpath %s)" % file for file in corpus]
    fuzzing = Label("//tools/fuzz:fuzzing")
    cc_test(
        name = name,
        srcs = [name + ".cc"],
        args = select({
            fuzzing: ["-seed_inputs=" + ",".join(paths), "-max_total_time=60", "-timeout=20"],
            "//conditions:default": paths,
        }),
        copts = _copts(),
        data = corpus,
        linkopts = select({fuzzing: ["-fsanitize=fuzzer"], "//conditions:default": []}),
        tags = ["fuzzer"],
        deps = deps + [Label("//tools/fuzz")] +
               select({fuzzing: [], "//conditions:default": [Label("//tools/fuzz:replay")]}),
    )
