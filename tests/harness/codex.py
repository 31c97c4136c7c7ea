"""The real Codex CLI."""

import json
import select
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tomli_w

from harness import Json
from harness.node import CLIENTS, start_node
from harness.waiting import PATIENCE

# Whatever would make Codex reach beyond its provider, or leave a process behind.
_FEATURES = "apps plugins remote_plugin tool_suggest daemon_auto_start daemon_updates shell_snapshot"
CODEX = CLIENTS / "node_modules/@openai/codex/bin/codex.js"
_CONFIG = {
    "model_provider": "holdpoint",
    "check_for_update_on_startup": False,
    "analytics": {"enabled": False},
    "feedback": {"enabled": False},
    "otel": {"exporter": "none", "trace_exporter": "none", "metrics_exporter": "none"},
    "features": dict.fromkeys(_FEATURES.split(), False),
    "tools": {"update_plan": {"enabled": True}},
}


def codex_config(base_url: str, model: str, **options) -> Json:
    """`options` are its provider's."""
    provider = {"name": "Holdpoint", "base_url": base_url, "wire_api": "responses", **options}
    return _CONFIG | {"model": model, "model_providers": {"holdpoint": provider}}


@contextmanager
def loopback_only() -> Iterator[dict[str, str]]:
    """Variables that name a proxy, which fails the test if it gets a request that is not for loopback."""
    with socket.create_server(("127.0.0.1", 0)) as outside:
        proxy = f"http://127.0.0.1:{outside.getsockname()[1]}"
        yield {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": "127.0.0.1"}
        assert not select.select([outside], [], [], 0)[0], outside.accept()[0].recv(200)


def run_codex(folder: Path, base_url: str, model: str, prompt: str, **options) -> tuple[int, list[Json]]:
    """Takes one turn, and gives the exit status and the events."""
    home, project = Path(tempfile.mkdtemp(dir=folder)), tempfile.mkdtemp(dir=folder)
    (home / "config.toml").write_text(tomli_w.dumps(codex_config(base_url, model, **options)))
    arguments = ["exec", "--json", "--skip-git-repo-check", "--cd", project, prompt]

    with loopback_only() as proxies:
        env = {"HOME": str(home), "CODEX_HOME": str(home)} | proxies
        with start_node(CLIENTS, CODEX, *arguments, env=env) as codex:
            try:
                printed, _ = codex.communicate(timeout=PATIENCE)
            finally:
                codex.terminate()

    return codex.returncode, [json.loads(line) for line in printed.splitlines()]
