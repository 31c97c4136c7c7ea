"""The real Codex CLI."""

import json
import select
import socket
import tempfile
from pathlib import Path

import tomli_w

from harness import Json
from harness.node import CLIENTS, start_node
from harness.waiting import PATIENCE

# Whatever would make Codex reach beyond its provider, or leave a process behind.
_FEATURES = "apps plugins remote_plugin tool_suggest daemon_auto_start daemon_updates shell_snapshot"
_CONFIG = {
    "model_provider": "holdpoint",
    "check_for_update_on_startup": False,
    "analytics": {"enabled": False},
    "feedback": {"enabled": False},
    "otel": {"exporter": "none", "trace_exporter": "none", "metrics_exporter": "none"},
    "features": dict.fromkeys(_FEATURES.split(), False),
    "tools": {"update_plan": {"enabled": True}},
}


def run_codex(folder: Path, base_url: str, model: str, prompt: str, **options) -> tuple[int, list[Json]]:
    """Takes one turn, and gives the exit status and the events. `options` are its provider's."""
    home, project = Path(tempfile.mkdtemp(dir=folder)), tempfile.mkdtemp(dir=folder)
    provider = {"name": "Holdpoint", "base_url": base_url, "wire_api": "responses", **options}
    config = _CONFIG | {"model": model, "model_providers": {"holdpoint": provider}}
    (home / "config.toml").write_text(tomli_w.dumps(config))
    arguments = ["exec", "--json", "--skip-git-repo-check", "--cd", project, prompt]

    # As its proxy, this socket would get any request that is not for loopback.
    with socket.create_server(("127.0.0.1", 0)) as outside:
        proxy = f"http://127.0.0.1:{outside.getsockname()[1]}"
        env = {"HOME": str(home), "CODEX_HOME": str(home), "NO_PROXY": "127.0.0.1"}
        env |= {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy}
        with start_node(CLIENTS, "node_modules/@openai/codex/bin/codex.js", *arguments, env=env) as codex:
            try:
                printed, _ = codex.communicate(timeout=PATIENCE)
            finally:
                codex.terminate()
        assert select.select([outside], [], [], 0)[0] == []

    return codex.returncode, [json.loads(line) for line in printed.splitlines()]
