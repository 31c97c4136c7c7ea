"""Imports run one way in every crate. ARCHITECTURE.md says what each layer is for."""

import tomllib
from pathlib import Path

import pytest

from layers.imports import circle, graph, siblings, upward

CRATES = Path(__file__).parents[2] / "crates"

# The crates and their top-level modules, each from the top down. Those on one line do not use each other.
LAYERS = {
    "holdpoint-cli": [
        "commands",
        "client",
        "input | output",
        "exit | files | listener | settings | signals",
    ],
    "holdpoint-server": [
        "responses | agui | mcp | api | console | sign_in | mcp_sign_in | slack | probes | standalone",
        "routing | rule_trials",
        "access | decision",
        "auth | extract",
        "upload | filters | sse",
        "error",
    ],
    "holdpoint": [
        "builder | holds | run | threads",
        "config | demo | events | holdpoint | workflow",
        "outcome | parts",
        "testing | tool",
        "settings",
    ],
    "holdpoint-runtime": ["node", "services", "engine", "store | model | tools", "config | views", "base"],
    "holdpoint-core": [
        "checkpoint | export | machine",
        "policy | state",
        "refusal",
        "record",
        "model",
        "definition",
        "base",
    ],
    "holdpoint-schema": ["dialects", "cost | keywords | patterns | references"],
}


def imports_of(crate):
    source = CRATES / crate / "src"
    return graph(source / "lib.rs" if (source / "lib.rs").exists() else source / "main.rs")


def test_a_crate_uses_only_those_below_it():
    order = list(LAYERS)
    assert set(order) == {folder.name for folder in CRATES.iterdir()}
    for index, crate in enumerate(order):
        used = tomllib.loads((CRATES / crate / "Cargo.toml").read_text())["dependencies"]
        assert not set(used) & set(order[: index + 1]), crate


@pytest.mark.parametrize("crate", LAYERS)
def test_a_module_uses_only_those_below_it_and_never_the_crate_root(crate):
    imports = imports_of(crate)

    listed = {name for layer in LAYERS[crate] for name in layer.split(" | ")}
    assert {module[0] for module in imports if module} == listed, "give each top-level module its layer"
    assert upward(imports, LAYERS[crate]) == []


@pytest.mark.parametrize("crate", LAYERS)
def test_no_files_or_modules_import_each_other_in_a_circle(crate):
    imports = imports_of(crate)

    assert circle(imports) is None
    assert circle(siblings(imports)) is None


def test_only_the_runtime_gives_commands_to_the_core():
    files = [
        file for crate in ("holdpoint", "holdpoint-server") for file in (CRATES / crate).glob("src/**/*.rs")
    ]
    assert files
    assert [file for file in files if "Command::" in file.read_text()] == []


def test_the_server_never_takes_the_scope_of_the_program_that_embeds_it():
    """That scope reaches every thread, and the server acts for callers."""
    runtime, server = (
        "".join(file.read_text() for file in (CRATES / crate).glob("src/**/*.rs"))
        for crate in ("holdpoint-runtime", "holdpoint-server")
    )
    assert "fn embedder_scope(" in runtime
    assert "embedder_scope" not in server


def plant(folder, **changes):
    """A crate whose `high` uses `low`, with some code added."""
    files = {
        "lib": "mod high;\nmod low;\npub use self::high::High;\n",
        "high": "use crate::low::Low;\n",
        "low/mod": "mod a;\nmod b;\npub(crate) use self::a::Low;\n",
        "low/a": "use super::b::inner::Inner;\n",
        "low/b/mod": "pub(super) mod inner;\nmod other;\n",
        "low/b/inner": "",
        "low/b/other": "",
    }
    for name, code in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / f"{name}.rs").write_text(code + changes.get(name.split("/mod")[0].split("/")[-1], ""))
    return graph(folder / "lib.rs")


@pytest.mark.parametrize(
    ("code", "target"),
    [
        ("use crate::high::High;", "high"),
        ("use crate::{\n    low::b::{self, inner as i},\n    high::{High as H, *},\n};", "high"),
        ("use super::super::high;", "high"),
        ('fn f() { g(\'"\', "//"); crate::high::f() }', "high"),
        ("#[cfg(test)]\nmod tests {\n}\nuse crate::high::High;", "high"),
        ("use crate::High;", "the crate root"),
    ],
)
def test_an_upward_import_is_found_however_it_is_written(tmp_path, code, target):
    assert upward(plant(tmp_path, a=code), ["high", "low"]) == [f"low::a -> {target}"]


def test_comments_strings_and_tests_are_no_imports(tmp_path):
    code = '/// crate::high::High\nconst A: &str = "crate::high::f";\n'
    imports = plant(tmp_path, a=code + "#[cfg(test)]\nmod tests {\n    use crate::high::High;\n}\n")

    assert (upward(imports, ["high", "low"]), circle(imports), circle(siblings(imports))) == ([], None, None)


def test_circles_are_found_among_files_and_among_modules(tmp_path):
    assert "low::a" in circle(plant(tmp_path, a="use super::Shared;"))

    imports = plant(tmp_path, other="use crate::low::a::Low;")
    assert circle(imports) is None
    assert "low::b" in circle(siblings(imports))
