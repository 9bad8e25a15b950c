"""A short form for Weft's own .proto files."""

load("@protobuf//bazel:cc_proto_library.bzl", "cc_proto_library")
load("@protobuf//bazel:proto_library.bzl", "proto_library")
load(":defs.bzl", "weft_grpc_library")

def weft_own_proto(name, deps = [], **kwargs):
    """From STEM.proto, the header "weft/<package>/STEM.weft.h". The CMake build reads these calls too.

    Args:
      name: STEM_weft.
      deps: The proto_library targets that it imports.
      **kwargs: Passed to each rule.
    """
    stem = name.removesuffix("_weft")
    proto_library(name = stem + "_proto", srcs = [stem + ".proto"], import_prefix = "weft", deps = deps, **kwargs)
    cc_proto_library(name = stem + "_cc_proto", deps = [stem + "_proto"], **kwargs)
    weft_grpc_library(name = name, srcs = [stem + "_proto"], deps = [stem + "_cc_proto"], **kwargs)
