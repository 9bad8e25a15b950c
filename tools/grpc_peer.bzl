"""Programs on gRPC C++, for tests and benchmarks to set against Weft."""

load("@rules_cc//cc:cc_library.bzl", "cc_library")
load(":defs.bzl", "weft_binary")

def grpc_peer(name, stem, deps = [], **kwargs):
    """A program from <name>.cc, which includes "weft/<package>/<stem>.grpc.pb.h".

    Args:
      name: The program. It is manual, as `//...` must not need gRPC.
      stem: Of a .proto file that imports none, and that weft_own_proto has been given.
      deps: What else it needs.
      **kwargs: Passed to weft_binary.
    """
    path = "weft/%s/%s" % (native.package_name(), stem)
    stubs = ["%s_include/%s.grpc.pb.%s" % (name, path, ending) for ending in ["h", "cc"]]
    native.genrule(
        name = name + "_generate",
        srcs = [stem + ".proto"],
        outs = stubs,
        cmd = "$(location @protobuf//:protoc) --plugin=protoc-gen-grpc=$(location @peers_grpc//:grpc_cpp_plugin) " +
              "--grpc_out=$(RULEDIR)/%s_include -Iweft=. %s.proto" % (name, path),
        tags = ["manual"],
        tools = ["@peers_grpc//:grpc_cpp_plugin", "@protobuf//:protoc"],
    )
    needs = [stem + "_cc_proto", "@peers_grpc//:grpc++"]
    cc_library(name = name + "_stubs", srcs = stubs[1:], hdrs = stubs[:1], copts = ["-w"], includes = [name + "_include"], tags = ["manual"], deps = needs)
    weft_binary(name = name, srcs = [name + ".cc"], tags = ["manual"], deps = deps + needs + [name + "_stubs"], **kwargs)
