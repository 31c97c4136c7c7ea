"""`holdpoint connect`. test_coding_agents.py shows that the real agents obey what it writes."""

import json
import re
import shlex
import stat
import subprocess
import tomllib
from contextlib import closing

import pytest

from harness.cli import FAILED, FORBIDDEN, INVALID, UNREACHABLE, Cli
from harness.coding_agents import ClaudeCode
from harness.hook import files_in, home_at
from harness.identity import key, secrets, signed_in, whoami
from harness.manual import BLOCKS
from harness.shell import Shell
from harness.waiting import eventually

ADMIN, REVIEWER = key("ann", ["admin"]), key("bob", ["review"])
STATE = ".local/state/holdpoint"
OWN_HOOK = '{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}'

SETTINGS = {
    "claude-code": {
        ".claude/settings.json": f'{{\n\t"env": {{"A":"é"}},\n'
        f'\t"hooks": {{\n\t\t"PreToolUse": [\n\t\t\t{OWN_HOOK}\n\t\t]\n\t}}\n}}',
        ".claude.json": '{\n  "numStartups": 1.50,\n  "id": 123456789012345678901234567890\n}\n',
    },
    "codex": {
        ".codex/hooks.json": f'{{\n  "hooks": {{\n    "PreToolUse": [\n      {OWN_HOOK}\n    ]\n  }}\n}}\n',
        ".codex/config.toml": "# Mine.\nmodel   = 'x' # Why.\n\n"
        "[mcp_servers.holdpoint-docs]\ncommand = 'docs'\n\n# The end.",
    },
    "gemini": {
        ".gemini/settings.json": '// Mine.\n{\n    /* Dark. */\n    "ui": {"theme": "x"} // Why.\n}\n'
    },
    "cursor": {
        ".cursor/mcp.json": '{\n  "mcpServers": {\n    // Mine.\n    "docs": {"command": "docs"},\n  },\n}\n'
    },
    "vscode": {
        ".config/Code/User/mcp.json": '\ufeff{\n\t"servers": {\n\t\t// None yet.\n\t},\n\t"inputs": []\n}'
    },
}


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def gateway(bank):
    return {"mcp": {"bank": bank.over_http()}, "gateways": {"ops": {"tools": ["bank/*"]}}}


@pytest.fixture
def server(serve, gateway):
    return serve(ADMIN, REVIEWER, gateway, env=secrets(ADMIN, REVIEWER))


@pytest.fixture
def cli(server, home):
    return Cli(server, home_at(home)).of(ADMIN)


def write(home, files):
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def settings_in(home):
    return {name: content for name, content in files_in(home).items() if name != f"{STATE}/.gitignore"}


def secret_of(home, agent):
    return (home / STATE / f"{agent}.key").read_text().strip()


def keys_on(server):
    return ADMIN.on(server).http.get("/api/v1/keys").json()["data"]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("agent", SETTINGS)
def test_connecting_adds_and_undoing_restores_every_byte(agent, cli, server, home):
    for ending in [None, "\n", "\r\n"]:
        write(home, {name: text.replace("\n", ending) for name, text in SETTINGS[agent].items() if ending})
        before = settings_in(home)

        printed = cli("connect", agent, "--gateway", "ops", input="y\n")

        secret, connected = secret_of(home, agent), files_in(home)
        assert whoami(server, secret).json()["roles"] == ["call"]
        assert f'"{server.url}/mcp/ops"' in printed.out
        assert secret not in printed.out + printed.err
        assert {mode(home / name) for name, content in connected.items() if secret.encode() in content} == {
            0o600
        }
        for name, content in before.items():
            kept = iter(connected[name])
            assert all(byte in kept for byte in content), name
            assert ending == "\n" or not re.search(rb"[^\r]\n", connected[name]), name

        # Only the list of gateways needs a reviewer.
        assert "already connected" in cli.of(REVIEWER)("connect", agent, "--gateway", "ops").out
        assert (files_in(home), len(keys_on(server))) == (connected, 1)

        assert secret not in cli("connect", agent, "--undo", "--yes").out
        assert settings_in(home) == before
        assert whoami(server, secret).status_code == 401
    assert "not connected" in cli("connect", agent, "--undo").out


def test_the_change_shows_no_secret_of_another_program(cli, home):
    for text in ['{"env": {"KEY": "sk-a\\"1234567"}}', '{\n  "env": {"KEY": "sk-12345678"}\n}']:
        write(home, {".claude/settings.json": text})
        printed = cli("connect", "claude-code", input="n\n", status=FAILED).out
        assert ('"KEY": "…"' in printed, "hook claude-code" in printed, "234567" in printed) == (
            True,
            True,
            False,
        )


def test_undo_takes_out_a_hook_that_was_changed_by_hand(cli, home):
    cli("connect", "claude-code", "--yes")
    settings = home / ".claude/settings.json"
    settings.write_text(settings.read_text().replace('"command": "', '"command": "NO_PROXY=127.0.0.1 '))

    cli("connect", "claude-code", "--undo", "--yes")
    assert not settings.exists()


def test_a_hook_gets_its_key_from_a_file_and_time_to_answer(cli, server, tmp_path):
    (home := tmp_path / "Ann's $home").mkdir()
    cli.using(HOME=str(home))("connect", "gemini", "--yes")

    settings = (home / ".gemini/settings.json").read_text()
    (hook,) = json.loads(settings)["hooks"]["BeforeTool"][0]["hooks"]
    flags = ["--url", server.url, "--api-key-file", str(home / STATE / "gemini.key"), "--wait", "45s"]
    assert (shlex.split(hook["command"])[1:9], hook["timeout"]) == (["hook", "gemini", *flags], 60_000)
    assert secret_of(home, "gemini") not in settings
    assert mode(home / STATE) == 0o700


def test_a_later_run_replaces_what_an_earlier_one_wrote(cli, server, home):
    write(home, SETTINGS["codex"])
    cli("connect", "codex", "--yes", "--gateway", "ops")
    (first,) = keys_on(server)
    cli("keys", "revoke", first["id"])

    cli("connect", "codex", "--yes", "--wait", "1m")

    assert whoami(server, secret_of(home, "codex")).json()["principal"] == "ann/codex"
    own, ours = json.loads((home / ".codex/hooks.json").read_text())["hooks"]["PreToolUse"]
    assert (own, ours["hooks"][0]["timeout"]) == (json.loads(OWN_HOOK), 75)
    config = tomllib.loads((home / ".codex/config.toml").read_text())
    assert list(config["mcp_servers"]) == ["holdpoint-docs"]
    assert [name.split(":", 1)[1] for name in config["hooks"]["state"]] == [
        "pre_tool_use:1:0",
        "post_tool_use:0:0",
    ]

    cli("connect", "codex", "--yes", "--gateway", "ops", "--no-hooks")
    assert (home / ".codex/hooks.json").read_text() == SETTINGS["codex"][".codex/hooks.json"]


@pytest.mark.parametrize("agent", ["claude-code", "codex", "cursor"])
def test_a_linked_file_in_a_repository_stays_linked_and_gets_no_key(agent, cli, home):
    subprocess.run(["git", "init", "--quiet", home], check=True)
    write(home / "dotfiles", SETTINGS[agent])
    for name in SETTINGS[agent]:
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).symlink_to(home / "dotfiles" / name)
        (home / name).chmod(0o640)

    printed = cli("connect", agent, "--gateway", "ops", "--yes")

    assert {((home / name).is_symlink(), mode(home / name)) for name in SETTINGS[agent]} == {(True, 0o640)}
    variable = re.search(r"export (\w+)=", printed.out)[1]
    found = lambda text: subprocess.run(["git", "grep", "-q", "--untracked", text], cwd=home).returncode == 0  # noqa: E731
    assert (found(variable), found(secret_of(home, agent))) == (True, False)


def test_nothing_changes_without_a_yes_or_an_administrator(cli, server, home):
    for answer in ["", "n\n", "\n"]:
        assert "PreToolUse" in cli("connect", "claude-code", input=answer, status=FAILED).out
    assert "admin" in cli.of(REVIEWER)("connect", "claude-code", "--yes", status=FORBIDDEN).err
    assert "[[auth.keys]]" in cli.using(HOLDPOINT_API_KEY="")("connect", "codex", "-y", status=FORBIDDEN).err
    assert "one of: ops" in cli("connect", "cursor", "--gateway", "opps", "--yes", status=INVALID).err
    assert (list(home.iterdir()), keys_on(server)) == ([], [])


def test_a_file_that_the_agent_would_not_obey_is_refused(cli, server, home):
    for agent, name, content, cause in [
        ("claude-code", ".claude/settings.json", '{\n"a": ', "line 2"),
        ("claude-code", ".claude/settings.json", "// Mine.\n{}", "Comments"),
        ("claude-code", ".claude/settings.json", "[]", "not a JSON object"),
        ("claude-code", ".claude/settings.json", "[" * 100_000, "depth"),
        ("claude-code", ".claude/settings.json", '{"hooks": []}', "`hooks`"),
        ("claude-code", ".claude/settings.json", '{"hooks": {}, "hooks": {}}', "only once"),
        ("claude-code", ".claude/settings.json", '{"hooks": {"PostToolUse": 1}}', "`PostToolUse`"),
        ("claude-code", ".claude/settings.json", '{"disableAllHooks": true}', "hooks off"),
        ("codex", ".codex/hooks.json", "\ufeff{}", "byte order mark"),
        ("codex", ".codex/config.toml", "a = 1\nb =", "line 2"),
        ("codex", ".codex/config.toml", "features.hooks = false", "hooks off"),
        ("gemini", ".gemini/settings.json", '{"a": 1,}', "Trailing commas"),
        ("gemini", ".gemini/settings.json", '{"hooksConfig": {"enabled": false}}', "hooks off"),
        ("cursor", ".cursor/mcp.json", "{}".encode("utf-16"), "UTF-8"),
    ]:
        write(home, {name: content})
        before = files_in(home)
        refusal = cli("connect", agent, "--yes", status=INVALID).err
        assert (name in refusal, cause in refusal, files_in(home)) == (True, True, before), refusal
        (home / name).unlink()

    write(home, {".cursor/mcp.json": "{}"})
    (home / ".cursor/mcp.json").chmod(0o444)
    assert "read-only" in cli("connect", "cursor", "--yes", status=FAILED).err
    assert (settings_in(home), keys_on(server)) == ({".cursor/mcp.json": b"{}"}, [])


def test_what_the_agent_saves_while_the_question_is_open_is_kept(cli, home):
    with cli.running("connect", "cursor") as running:
        running.expect("[y/N]")
        write(home, {".cursor/mcp.json": '{"saved": true}'})
        running.type("y")
        assert running.status() == 0
    assert list(json.loads((home / ".cursor/mcp.json").read_text())) == ["saved", "mcpServers"]


def test_undo_frees_the_agent_while_the_server_is_down_and_revokes_later(cli, server, home):
    cli("connect", "claude-code", "--yes")
    server.kill()
    assert "not revoked" in cli("connect", "claude-code", "--undo", "--yes", status=UNREACHABLE).err
    assert list(settings_in(home)) == [f"{STATE}/claude-code.json"]

    server.start()
    cli("connect", "claude-code", "--undo", "--yes")
    assert (settings_in(home), keys_on(server)) == ({}, [])


def test_a_server_with_no_sign_in_gets_one_whose_key_is_in_no_file(holdpoint, home):
    cli = Cli(holdpoint, home_at(home))
    assert "every client" in cli("connect", "codex", input="n\n", status=FAILED).out
    assert holdpoint.http.get("/api/v1/holds").status_code == 200

    printed = cli("connect", "codex", "--yes").out

    (secret,) = re.findall(r"hpk_\w+", printed)
    assert f"open {holdpoint.url}/ and sign in" in printed
    assert holdpoint.http.get("/api/v1/holds").status_code == 401
    keys = signed_in(holdpoint, secret).http.get("/api/v1/keys").json()["data"]
    assert sorted((each["roles"], each["expires_at"]) for each in keys) == [
        (["admin"], None),
        (["call"], None),
    ]
    assert not any(secret.encode() in content for content in files_in(holdpoint.folder).values())


def test_the_guide(tmp_path):
    """Every block of docs/coding-agents.md, in order, with the real Claude Code."""
    agent, shell = ClaudeCode(tmp_path), Shell(tmp_path)
    shell.env |= home_at(agent.home)
    guide = [each.text for each in BLOCKS if each.page == "coding-agents.md" and each.language == "sh"]
    serve, connect, review, explain, undo = guide

    with closing(shell):
        shell.serve(serve)
        (secret,) = re.findall(r"hpk_\w+", shell.run(f"echo y | {connect}"))
        shell.env["HOLDPOINT_API_KEY"] = secret
        with agent.running():
            told = agent.shell("touch hello.txt")
            (hold,) = eventually(
                lambda: json.loads(shell.run("holdpoint holds list --json"))["data"], "a hold"
            )
            assert "touch hello.txt" in shell.run(review, ID=hold["id"])
            told.result()
        assert (agent.project / "hello.txt").exists()
        assert shell.run(explain).splitlines()[-1].startswith("ask")
        shell.run(f"echo y | {undo}")
        assert not (agent.home / ".claude/settings.json").exists()
