"""Reads which files of a Rust crate import which.

It takes the source as rustfmt leaves it. Tests and comments may reach anywhere, so they are left out.
"""

import re
from graphlib import CycleError, TopologicalSorter

ROOT = ()
NOT_CODE = re.compile(r'//.*|\br(#*)"(?s:.*?)"\1|"(?s:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])\'')
TEST_ITEM = re.compile(r"^( *)#\[cfg\((?:all\()?test\b.*\n(?:\1#.*\n)*(?:.*;\n|(?s:.*?)^\1\};?\n)", re.M)
VISIBILITY = re.compile(r"\bpub\([^)]*\)")
USE = re.compile(r"\buse ([^;]+);")
PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")


def modules(file, path=ROOT):
    """Gives the path and the code of each module, from a crate's root file down."""
    code = VISIBILITY.sub("pub", TEST_ITEM.sub("", NOT_CODE.sub("", file.read_text())))
    yield path, code
    folder = file.parent if file.stem in ("lib", "main", "mod") else file.with_suffix("")
    for name in re.findall(r"\bmod (\w+);", code):
        alone = folder / f"{name}.rs"
        yield from modules(alone if alone.exists() else folder / name / "mod.rs", (*path, name))


def expand(tree):
    """Spells out the paths of a `use`, so that `a::{b, c}` gives `a::b` and `a::c`."""
    prefixes, path = [()], ()
    for token in re.findall(r"\bas \w+|\w+|[{},*]", f"{tree},"):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
            path = ()
        elif token in ",}":
            if path:
                yield prefixes[-1] + path
            path = ()
            if token == "}":
                prefixes.pop()
        elif not token.startswith("as "):
            path += (token,)


def resolve(path, within, known):
    """The file of this crate that a path leads into, if any."""
    if path[0] not in ("crate", "super", "self") and (*within, path[0]) not in known:
        return None
    for name in path:
        if name == "crate":
            within = ROOT
        elif name == "super":
            within = within[:-1]
        elif (*within, name) in known:
            within = (*within, name)
        elif name != "self":
            break
    return within


def graph(root_file):
    """Each module of a crate, with those that it imports from."""
    known = dict(modules(root_file))
    imports = {}
    for module, code in known.items():
        paths = [path for tree in USE.findall(code) for path in expand(tree)]
        paths += [tuple(path.split("::")) for path in PATH.findall(USE.sub("", code))]
        imports[module] = {resolve(path, module, known) for path in paths} - {None, module}
    return imports


def spell(module):
    return "::".join(module) or "the crate root"


def circle(imports):
    """One circle of imports, in words, or None."""
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return " -> ".join(map(spell, reversed(error.args[1])))
    return None


def siblings(imports):
    """The same imports, where a module stands for all that is inside it."""
    merged = {}
    for module, targets in imports.items():
        for target in targets:
            parting = [depth for depth, (a, b) in enumerate(zip(module, target, strict=False)) if a != b]
            if parting:
                merged.setdefault(module[: parting[0] + 1], set()).add(target[: parting[0] + 1])
    return merged


def upward(imports, layers):
    """The imports that lead to the crate root, or to a top-level module that is not in a lower layer."""
    height = {name: -index for index, layer in enumerate(layers) for name in layer.split(" | ")}
    return sorted(
        f"{spell(module)} -> {spell(target)}"
        for module, targets in imports.items()
        for target in targets
        if module and (not target or (target[0] != module[0] and height[target[0]] >= height[module[0]]))
    )
