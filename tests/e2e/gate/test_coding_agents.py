"""The real Claude Code, Codex and Gemini CLI, set up by `holdpoint connect`.

Each test is one turn of many calls, since an agent is slow to start. Commands append to a file, and tools to
the bank's ledger, so a call that ran twice would show.
"""

import json
import os
import re
import shutil
import tomllib

import pytest

from harness import config
from harness.coding_agents import ClaudeCode, Codex, Gemini
from harness.hook import decide_next, files_in, home_at
from harness.identity import key, secrets
from harness.server import BINARY, run_holdpoint
from harness.waiting import eventually

ADMIN = key("ann", ["admin"])
every_agent = pytest.mark.parametrize("kind", [ClaudeCode, Codex, Gemini], ids=lambda kind: kind.name)


@pytest.fixture
def agent(kind, tmp_path):
    return kind(tmp_path)


@pytest.fixture
def connect(serve, agent, tmp_path):
    """Starts a server with the starter rules after these pieces, and connects the agent to it."""

    def connect(*pieces, flags=(), **env):
        starter = tomllib.loads(run_holdpoint("rules", "starter", agent.name, cwd=tmp_path).stdout)
        server = serve(ADMIN, *pieces, starter, env=secrets(ADMIN))
        env = home_at(agent.home) | {"HOLDPOINT_URL": server.url, "HOLDPOINT_API_KEY": ADMIN.secret} | env
        connected = run_holdpoint("connect", agent.name, "--yes", *flags, cwd=tmp_path, env=env)
        assert connected.returncode == 0, connected.stderr
        if advised := re.search(r"(?s)\[\[rules]].*?\n\n", connected.stdout):
            server.configure(ADMIN, *pieces, starter, tomllib.loads(advised[0]))
            server.restart()
        return server

    return connect


def effects(agent):
    file = agent.project / "effects"
    return file.read_text().split() if file.exists() else []


@every_agent
def test_through_the_hook(agent, connect):
    server = connect(flags=["--wait", "4s"])
    reviewer = ADMIN.on(server)
    (agent.project / "notes").write_text("Some notes.")
    os.mkfifo(agent.project / "pipe")

    # Claude Code is given no permission of its own, so only an approval lets it write.
    with agent.running():
        assert "Some notes." in agent.shell("cat notes").result()
        assert "No such file" in agent.shell("cat absent").result()
        assert reviewer.holds() == []

        told = agent.shell("echo early >> effects")
        hold = decide_next(reviewer, "approve")
        told.result()
        assert effects(agent) == ["early"]
        assert hold["origin"]["caller_says"]["context"] == {"cwd": str(agent.project)}

        assert "still waiting" in agent.shell("echo late >> effects").result()
        decide_next(reviewer, "approve")
        assert effects(agent) == ["early"]
        agent.shell("echo late >> effects").result()

        told = agent.shell("echo proposed >> effects")
        decide_next(reviewer, "approve", arguments={"command": "echo edited >> effects"})
        assert re.search("reviewer edited.*echo edited", told.result())

        if tool := {"claude-code": "Write", "gemini": "write_file"}.get(agent.name):
            told = agent.call(tool, file_path=str(agent.project / "file"), content="Proposed.")
            decide_next(
                reviewer,
                "approve",
                arguments={"file_path": str(agent.project / "file"), "content": "Edited."},
            )
            assert "reviewer edited" in told.result()
            assert (agent.project / "file").read_text() == "Edited."

        told = agent.shell("echo denied >> effects")
        decide_next(reviewer, "deny", reason="Not today.")
        assert "Not today" in told.result()

        told = agent.shell("echo substituted >> effects")
        decide_next(reviewer, "substitute", value="Forty-two.")
        assert "Forty-two" in told.result()

        told = agent.shell("echo held >> effects")
        reviewer.wait_for_hold("approval")
        server.restart()
        decide_next(reviewer := ADMIN.on(server), "approve")
        if "still waiting" in told.result():
            # The restart was slower than the wait.
            agent.shell("echo held >> effects").result()

        told = agent.shell("echo running >> effects; cat pipe")
        running = decide_next(reviewer, "approve")
        eventually(lambda: "running" in effects(agent), "the command to start")
        server.restart()
        (agent.project / "pipe").write_text("Finished.")
        assert "Finished." in told.result()
        secret = (agent.home / f".local/state/holdpoint/{agent.name}.key").read_text().strip()
        call = server.http.get(
            f"/api/v1/calls/{running['call_id']}", headers={"Authorization": f"Bearer {secret}"}
        )
        assert "Finished." in json.dumps(call.json()["result"])

        server.kill()
        assert "cannot reach" in agent.shell("echo unchecked >> effects").result()

    assert effects(agent) == ["early", "late", "edited", "held", "running"]
    assert files_in(agent.home / ".local/state/holdpoint/running") == {}


@every_agent
def test_a_hook_whose_program_is_missing_denies(agent, connect, tmp_path, monkeypatch):
    """The agents would run the tool, but for what `connect` puts around the command."""
    monkeypatch.setattr("harness.server.BINARY", shutil.copy(BINARY, tmp_path))
    connect(config.rule("*/*", "allow"))
    (tmp_path / BINARY.name).unlink()

    with agent.running(*agent.unasked):
        assert "Holdpoint gave no leave" in agent.shell("echo unchecked >> effects").result()
    assert effects(agent) == []


@pytest.mark.parametrize("kind", [ClaudeCode])
@pytest.mark.parametrize("is_kept", [True, False])
def test_a_hook_that_times_out_denies_only_with_the_setting_that_connect_writes(agent, connect, is_kept):
    connect()
    settings = json.loads((file := agent.home / ".claude/settings.json").read_text())
    (hook,) = settings["hooks"]["PreToolUse"][0]["hooks"]
    hook["timeout"] = 1
    if not is_kept:
        del hook["onFailure"]
    file.write_text(json.dumps(settings))

    with agent.running(*agent.unasked):
        agent.shell("echo unchecked >> effects").result()
    assert effects(agent) == ([] if is_kept else ["unchecked"])


def gateway_to(bank, wait):
    return {"mcp": {"bank": bank.over_http()}, "gateways": {"ops": {"tools": ["bank/*"], "wait": wait}}}


def running_with_timeout(agent, seconds):
    """The agent calls the gateway's tools unasked, and gives up on each after this time."""
    if agent.name == "codex":
        server = "mcp_servers.holdpoint-ops"
        return agent.running(
            f"-c{server}.default_tools_approval_mode=approve", f"-c{server}.tool_timeout_sec={seconds}"
        )
    if agent.name == "gemini":
        settings = json.loads((file := agent.home / ".gemini/settings.json").read_text())
        settings["mcpServers"]["holdpoint-ops"]["timeout"] = seconds * 1000
        file.write_text(json.dumps(settings))
    return agent.running(*agent.unasked, MCP_TOOL_TIMEOUT=str(seconds * 1000))


@every_agent
def test_an_approval_after_the_agents_own_timeout_waits_for_a_repeat(agent, connect, bank):
    pieces = gateway_to(bank, "10m"), config.rule("bank/lookup", "allow")
    reviewer = ADMIN.on(connect(*pieces, flags=["--gateway", "ops", "--no-hooks"]))

    with running_with_timeout(agent, 3):
        assert "timed out" in agent.gateway("pay", to="ann").result()
        eventually(
            lambda: reviewer.wait_for_hold("approval")["origin"]["caller_state"] == "gone",
            "Holdpoint to see the caller go",
        )
        decide_next(reviewer, "approve")
        assert "found bob" in agent.gateway("lookup", to="bob").result()
        assert "paid ann" in agent.gateway("pay", to="ann").result()

    assert bank.ledger == ["lookup bob", "pay ann"]


@every_agent
def test_through_the_gateway(agent, connect, bank):
    """The hook is there too, and the rule that `connect` prints keeps it from asking a second time."""
    server = connect(gateway_to(bank, "3s"), config.rule("bank/lookup", "allow"), flags=["--gateway", "ops"])
    reviewer = ADMIN.on(server)

    # Gemini CLI notices a broken stream only at its timeout, which is ten minutes by default.
    with running_with_timeout(agent, 5 if agent.name == "gemini" else 60):
        assert "found ann" in agent.gateway("lookup", to="ann").result()

        told = agent.gateway("pay", to="early")
        decide_next(reviewer, "approve")
        assert "paid early" in told.result()

        assert "has not run" in agent.gateway("pay", to="late").result()
        decide_next(reviewer, "approve")
        assert "paid late" in agent.gateway("pay", to="late").result()

        told = agent.gateway("pay", to="proposed")
        decide_next(reviewer, "approve", arguments={"to": "edited"})
        assert "paid edited" in told.result()

        told = agent.gateway("pay", to="denied")
        decide_next(reviewer, "deny", reason="Not today.")
        assert "Not today." in told.result()

        told = agent.gateway("pay", to="held")
        reviewer.wait_for_hold("approval")
        server.restart()
        assert "paid" not in told.result()
        decide_next(reviewer := ADMIN.on(server), "approve")
        assert "paid held" in agent.gateway("pay", to="held").result()

        told = agent.gateway("slow_pay", to="running")
        decide_next(reviewer, "approve")
        bank.gate.wait_until_reached()
        server.restart()
        bank.gate.open()
        assert "paid" not in told.result()
        (reviewer := ADMIN.on(server)).wait_for_hold("unknown_outcome")
        told = agent.gateway("slow_pay", to="running")
        decide_next(reviewer, "substitute", value="It went through.")
        assert "It went through." in told.result()

    assert bank.ledger == [
        "lookup ann",
        "pay early",
        "pay late",
        "pay edited",
        "pay held",
        "slow_pay running",
    ]


@pytest.mark.parametrize(
    ("kind", "variable", "folder"),
    [(ClaudeCode, "CLAUDE_CONFIG_DIR", ".claude"), (Codex, "CODEX_HOME", ".codex"), (Codex, "HOME", "")],
)
def test_settings_that_are_behind_a_link_are_obeyed(agent, connect, tmp_path, variable, folder):
    """Codex's trust in a hook goes by the path of its file."""
    (agent.home / folder).mkdir(exist_ok=True)
    (tmp_path / "link").symlink_to(agent.home / folder)
    moved = {variable: str(tmp_path / "link")}
    connect(config.rule("*/*", "deny"), **moved)

    with agent.running(*agent.unasked, **moved):
        assert "Holdpoint refused" in agent.shell("echo unchecked >> effects").result()


@pytest.mark.parametrize("kind", [ClaudeCode])
def test_a_rule_does_not_loosen_the_agent(agent, connect):
    connect(config.rule("*/*", "allow"))
    with agent.running():
        assert "Holdpoint" not in agent.shell("echo unasked >> effects").result()
    assert effects(agent) == []
