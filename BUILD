# Each layer is visible to everyone but the layers beneath it.

LAYERS = [
    "queue",
    "loop",
    "threadpool",
    "coro",
    "net",
]

[
    package_group(
        name = layer + "_users",
        packages = ["public"] + ["-//%s/..." % lower for lower in LAYERS[:index]],
    )
    for index, layer in enumerate(LAYERS)
]

exports_files([
    "MODULE.bazel",
    "README.md",
])
