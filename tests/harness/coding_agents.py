"""The real Claude Code, Codex and Gemini CLI, each on a model whose every call the test chooses.

with ClaudeCode(tmp_path).running() as agent:
    assert "hi" in agent.shell("echo hi").result()
"""

import json
import os
import queue
import shutil
import signal
import subprocess
import uuid
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self

import tomli_w

from harness import Json
from harness.codex import CODEX, codex_config, loopback_only
from harness.dialects import named_event
from harness.model import Model, ModelRequest
from harness.node import NO_TELEMETRY, need
from harness.replies import Reply, event
from harness.server import ROOT
from harness.waiting import PATIENCE, in_background

PACKAGES = ROOT / "tests/coding_agents/node_modules"
INSTALL = "npm packages: run `scripts/test --install`"


class _Puppet(Model):
    """Hands each request to the test, and answers with what the test gives back."""

    def __init__(self, endpoint: str) -> None:
        self.endpoint = endpoint
        super().__init__()
        self.asked: queue.Queue[Json] = queue.Queue()
        self.answers: queue.Queue[list[bytes]] = queue.Queue()
        self.otherwise = self._relay

    def fault_in(self, request: ModelRequest) -> None:
        return None

    def _relay(self, request: ModelRequest) -> Reply:
        self.asked.put(request.body)
        return Reply(self.answers.get())


class CodingAgent:
    """An agent with a home folder and a project of its own. `name` is what `holdpoint connect` calls it."""

    name: str
    endpoint: str
    # The field of a model request that has the conversation.
    history: str
    # Flags that keep the agent's own prompts out of the way.
    unasked: tuple[str, ...] = ()

    def __init__(self, folder: Path) -> None:
        self.home, self.project = folder / "home", folder / "project"
        self.home.mkdir()
        self.project.mkdir()
        self.model = _Puppet(self.endpoint)
        self.origin = self.model.url.removesuffix("/v1")
        self.request: Json = {}
        self._configure()

    @contextmanager
    def running(self, *flags: str, **env: str) -> Iterator[Self]:
        """One turn, which ends with the block. None of our own variables reach the agent."""
        log = self.home.parent / "agent.log"
        with closing(self.model), loopback_only() as proxies, log.open("wb") as printed:
            process = subprocess.Popen(
                [*self._command(), *flags],
                cwd=self.project,
                env={"PATH": os.environ["PATH"], "HOME": str(self.home), "TMPDIR": str(self.home.parent)}
                | {"SHELL": shutil.which("bash"), **NO_TELEMETRY, **proxies, **self._env(), **env},
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=printed,
                start_new_session=True,
            )
            try:
                # Gemini CLI loads 100 MB of JavaScript.
                self.request = self.model.asked.get(timeout=2 * PATIENCE)
                yield self
                self.model.answers.put(self._reply(None, {}))
                assert process.wait(PATIENCE) == 0
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                # pytest shows this only if the test failed.
                print(log.read_text())

    def call(self, tool: str, /, **arguments) -> Future[str]:
        """Has the model make a call. The result is all that the model is told next, as JSON."""
        self.model.answers.put(self._reply(tool, arguments))
        return in_background(self._told)

    def shell(self, line: str) -> Future[str]:
        raise NotImplementedError

    def gateway(self, tool: str, /, **arguments) -> Future[str]:
        """Calls a tool of the gateway `ops`."""
        raise NotImplementedError

    def _told(self) -> str:
        before = len(self.request[self.history])
        self.request = self.model.asked.get(timeout=PATIENCE)
        news = self.request[self.history][before:]
        is_own = lambda item: item.get("role") in ("assistant", "model") or "name" in item  # noqa: E731
        return json.dumps([item for item in news if not is_own(item)])

    def _write(self, name: str, text: str) -> None:
        (self.home / name).parent.mkdir(exist_ok=True)
        (self.home / name).write_text(text)

    def _configure(self) -> None:
        pass

    def _command(self) -> list[str | Path]:
        raise NotImplementedError

    def _env(self) -> dict[str, str]:
        return {}

    def _reply(self, tool: str | None, arguments: Json) -> list[bytes]:
        """A call, or with no tool the last words."""
        raise NotImplementedError


def _node(script: Path) -> list[str | Path]:
    need(script.exists(), INSTALL)
    return [need(shutil.which("node"), "Node.js"), script]


class ClaudeCode(CodingAgent):
    name, endpoint, history = "claude-code", "/v1/messages?beta=true", "messages"
    unasked = ("--allowedTools", "Bash,mcp__holdpoint-ops")

    def shell(self, line):
        return self.call("Bash", command=line)

    def gateway(self, tool, /, **arguments):
        return self.call(f"mcp__holdpoint-ops__{tool}", **arguments)

    def _command(self):
        # Its install script would only link this platform's program into place.
        return [*_node(PACKAGES / "@anthropic-ai/claude-code/cli-wrapper.cjs"), "-p", "Go."]

    def _env(self):
        return {
            "ANTHROPIC_BASE_URL": self.origin,
            "ANTHROPIC_API_KEY": "unused",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
        }

    def _reply(self, tool, arguments):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
        if tool:
            block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        usage = {"input_tokens": 10, "output_tokens": 5}
        message = {"id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "content": [], "usage": usage}
        return [
            named_event("message_start", message=message | {"model": self.request["model"]}),
            named_event("content_block_start", index=0, content_block=block),
            named_event("content_block_delta", index=0, delta=delta),
            named_event("content_block_stop", index=0),
            named_event(
                "message_delta", delta={"stop_reason": "tool_use" if tool else "end_turn"}, usage=usage
            ),
            named_event("message_stop"),
        ]


class Codex(CodingAgent):
    name, endpoint, history = "codex", "/v1/responses", "input"

    def shell(self, line):
        return self.call("exec_command", cmd=line, login=False, yield_time_ms=PATIENCE * 1000)

    def gateway(self, tool, /, **arguments):
        return self.call(f"mcp__holdpoint_ops/{tool}", **arguments)

    def _configure(self):
        self._write(".codex/config.toml", tomli_w.dumps(codex_config(self.model.url, "scripted")))

    def _command(self):
        return [*_node(CODEX), "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "Go."]

    def _reply(self, tool, arguments):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
        if tool:
            namespace, _, name = tool.rpartition("/")
            item = {"type": "function_call", "call_id": f"call_{uuid.uuid4().hex}", "name": name}
            item |= {"arguments": json.dumps(arguments)} | ({"namespace": namespace} if namespace else {})
        return [
            named_event("response.output_item.done", output_index=0, item=item),
            named_event("response.completed", response={"id": f"resp_{uuid.uuid4().hex}"}),
        ]


class Gemini(CodingAgent):
    name, history = "gemini", "contents"
    endpoint = "/v1beta/models/scripted:streamGenerateContent?alt=sse"

    def shell(self, line):
        return self.call("run_shell_command", command=line)

    def gateway(self, tool, /, **arguments):
        return self.call(f"mcp_holdpoint-ops_{tool}", **arguments)

    def _configure(self):
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        }
        self._write(".gemini/settings.json", json.dumps(settings, indent=2))
        self._write(".gemini/trustedFolders.json", json.dumps({str(self.project): "TRUST_FOLDER"}))

    def _command(self):
        return [
            *_node(PACKAGES / "@google/gemini-cli/bundle/gemini.js"),
            "--yolo",
            "-m",
            "scripted",
            "-p",
            "Go.",
        ]

    def _env(self):
        return {
            "GOOGLE_GEMINI_BASE_URL": self.origin,
            "GEMINI_API_KEY": "unused",
            "GEMINI_CLI_NO_RELAUNCH": "1",
        }

    def _reply(self, tool, arguments):
        part = {"functionCall": {"name": tool, "args": arguments}} if tool else {"text": "Done."}
        return [
            event({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]})
        ]
