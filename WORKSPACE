# Weft, with its dependencies from the pinned environment that tools/bazel creates.
# MODULE.bazel is the alternative that builds them from source.
workspace(name = "weft")

load("//third_party/pinned:repositories.bzl", "pinned_repositories")

pinned_repositories()
