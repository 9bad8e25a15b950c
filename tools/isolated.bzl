"""Stops the build if a target comes to depend on something that its users were promised not to get."""

_PathsInfo = provider("How a target reaches each one that it depends on.", fields = ["paths"])

def _paths_impl(target, ctx):
    paths = {target.label: [target.label]}
    for attribute in ["deps", "implementation_deps"]:
        for dep in getattr(ctx.rule.attr, attribute, []):
            paths |= {end: [target.label] + path for end, path in dep[_PathsInfo].paths.items()}
    return [_PathsInfo(paths = paths)]

_paths = aspect(implementation = _paths_impl, attr_aspects = ["deps", "implementation_deps"])

def _isolated_impl(ctx):
    paths = ctx.attr.target[_PathsInfo].paths
    for unwanted in ctx.attr.without:
        if unwanted.label in paths:
            fail("this dependency is not allowed:", " -> ".join([str(step) for step in paths[unwanted.label]]))

weft_isolated = rule(
    implementation = _isolated_impl,
    attrs = {
        "target": attr.label(aspects = [_paths]),
        "without": attr.label_list(doc = "What `target` may not depend on, even through others."),
    },
)
