"""`holdpoint hook`, run as a coding agent runs it."""

import json
import subprocess
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness import Json
from harness.server import BINARY, Holdpoint, environment
from harness.waiting import PATIENCE, eventually

EVENTS = {
    "claude-code": ("PreToolUse", "PostToolUse"),
    "codex": ("PreToolUse", "PostToolUse"),
    "gemini": ("BeforeTool", "AfterTool"),
}


@dataclass(frozen=True)
class Answer:
    status: int
    out: str
    err: str

    @classmethod
    def of(cls, process: subprocess.Popen[str]) -> "Answer":
        with process:
            try:
                status = process.wait(PATIENCE)
            finally:
                process.kill()
            return cls(status, process.stdout.read(), process.stderr.read())

    @property
    def json(self) -> Json:
        assert self.status == 0, self
        return json.loads(self.out)

    @property
    def denial(self) -> str | None:
        """What the model is told, if the agent takes this as a denial."""
        if self.status == 2:
            return self.err or None
        decision = self.json.get("hookSpecificOutput", {})
        if decision.get("permissionDecision") == "deny":
            return decision["permissionDecisionReason"]
        return self.json["reason"] if self.json.get("decision") == "deny" else None


@dataclass(frozen=True)
class Hook:
    agent: str
    url: str
    secret: str
    home: Path

    def event(self, tool: str = "Bash", /, **arguments) -> Json:
        """The event before a call."""
        call_id = {} if self.agent == "gemini" else {"tool_use_id": uuid.uuid4().hex}
        common = {"hook_event_name": EVENTS[self.agent][0], "session_id": "one", "cwd": "/project"}
        return common | {"tool_name": tool, "tool_input": arguments} | call_id

    def after(self, event: Json, **fields) -> Answer:
        return self(event | {"hook_event_name": EVENTS[self.agent][1]} | fields)

    def __call__(self, event: Json | str, *flags: str) -> Answer:
        return Answer.of(self.start(event, *flags))

    def start(self, event: Json | str | None, *flags: str) -> subprocess.Popen[str]:
        """With no event, stdin stays open."""
        env = environment(HOLDPOINT_URL=self.url, HOLDPOINT_API_KEY=self.secret, **home_at(self.home))
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [BINARY, "hook", self.agent, *flags]
        process = subprocess.Popen(command, env=env, text=True, errors="surrogateescape", **pipes)
        if event is not None:
            # It does not read its input if its flags are wrong.
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.write(event if isinstance(event, str) else json.dumps(event))
        return process


def home_at(folder: Path) -> dict[str, str]:
    """Variables that keep a command away from the real settings of whoever runs the tests."""
    moved = "XDG_STATE_HOME XDG_CONFIG_HOME CLAUDE_CONFIG_DIR CODEX_HOME GEMINI_CLI_HOME"
    return {"HOME": str(folder), **dict.fromkeys(moved.split(), "")}


def files_in(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def decide_next(reviewer: Holdpoint, action: str, **fields) -> Json:
    """Decides the only open hold, once there is one, and gives it."""
    (hold,) = eventually(lambda: reviewer.holds(status="open"), "an open hold")
    reply = reviewer.decide(hold["id"], action, **fields)
    assert reply.status_code == 200, reply.text
    return hold
