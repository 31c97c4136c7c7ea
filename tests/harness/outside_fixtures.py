"""Fixtures for tests of outside agents. A test module names this one in `pytest_plugins`."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from harness.node import Driver, need
from harness.official import newer_node
from harness.outside import CALLER, TYPESCRIPT, Stage

QUIET = {
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "no_proxy": "*",
}


@pytest.fixture
def unstarted_stage(serve, bank, model, monkeypatch, tmp_path) -> Stage:
    for name, value in (QUIET | {"HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("HOLDPOINT_API_KEY_FILE", raising=False)
    return Stage(serve, bank, model)


@pytest.fixture
def stage(unstarted_stage, monkeypatch) -> Stage:
    """A running stage, at which the environment aims the Python SDK."""
    stage = unstarted_stage.start()
    monkeypatch.setenv("HOLDPOINT_URL", stage.url)
    monkeypatch.setenv("HOLDPOINT_API_KEY", CALLER.secret)
    return stage


@pytest.fixture(scope="session")
def gate_js(tmp_path_factory) -> Iterator[Driver]:
    """`tests/node/gate.js`, with a fresh build of the TypeScript SDK."""
    tsc, folder = TYPESCRIPT / "node_modules/.bin/tsc", tmp_path_factory.mktemp("sdk")
    need(tsc.exists(), "npm packages: run `scripts/test --install`")
    (folder / "package.json").write_text('{"type": "module"}')
    unchecked = ["--noCheck", "--declaration", "false"]
    subprocess.run([tsc, "--project", TYPESCRIPT, "--outDir", folder, *unchecked], check=True)
    with pytest.MonkeyPatch.context() as patch:
        # The AI SDK needs Node.js 22. On 20, its aborted requests may stay open.
        patch.setenv("PATH", str(Path(newer_node()).parent), prepend=os.pathsep)
        patch.setenv("HOME", str(folder))
        patch.setenv("SDK_UNDER_TEST", (folder / "index.js").as_uri())
        driver = Driver("gate.js")
    with closing(driver):
        yield driver
