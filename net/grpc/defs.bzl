"""The rule that makes Weft's services and clients from .proto files."""

load("@protobuf//bazel/common:proto_info.bzl", "ProtoInfo")
load("@rules_cc//cc:cc_library.bzl", "cc_library")

def _headers_impl(ctx):
    infos = [src[ProtoInfo] for src in ctx.attr.srcs]
    names = []
    for info in infos:
        for source in info.direct_sources:
            # The root is relative to the output folder in some versions of the rules, and not in others.
            root = info.proto_source_root.removeprefix(source.root.path).lstrip("/")
            names.append(source.path.removeprefix(source.root.path).lstrip("/").removeprefix(root + "/"))
    headers = [ctx.actions.declare_file("%s/%s.weft.h" % (ctx.attr.folder, name.removesuffix(".proto"))) for name in names]
    folder = headers[0].path.removesuffix(names[0].removesuffix(".proto") + ".weft.h")

    arguments = ctx.actions.args()
    arguments.add(ctx.executable._plugin, format = "--plugin=protoc-gen-weft=%s")
    arguments.add("--weft_out=" + folder)
    arguments.add_all(depset(transitive = [info.transitive_proto_path for info in infos]), format_each = "-I%s")
    arguments.add_all(names)
    ctx.actions.run(
        executable = ctx.executable._protoc,
        arguments = [arguments],
        inputs = depset(transitive = [info.transitive_sources for info in infos]),
        tools = [ctx.executable._plugin],
        outputs = headers,
        mnemonic = "WeftGrpc",
    )
    return [DefaultInfo(files = depset(headers))]

_headers = rule(
    implementation = _headers_impl,
    attrs = {
        "folder": attr.string(),
        "srcs": attr.label_list(providers = [ProtoInfo], allow_empty = False),
        "_plugin": attr.label(default = "//net/grpc:protoc-gen-weft", executable = True, cfg = "exec"),
        "_protoc": attr.label(default = "@protobuf//:protoc", executable = True, cfg = "exec"),
    },
)

def weft_grpc_library(name, srcs, deps, **kwargs):
    """For each path/NAME.proto, a header "path/NAME.weft.h" with its services' classes.

    Args:
      name: A cc_library.
      srcs: The proto_library targets that have the services.
      deps: Their cc_proto_library targets.
      **kwargs: Passed to cc_library.
    """
    _headers(
        name = name + "_headers",
        srcs = srcs,
        folder = name + "_include",
        testonly = kwargs.get("testonly"),
        visibility = ["//visibility:private"],
    )
    cc_library(
        name = name,
        hdrs = [name + "_headers"],
        includes = [name + "_include"],
        deps = deps + [Label("//net/grpc")],
        **kwargs
    )
