"""What the commands share, and `audit`, `keys`, `init` and `completions`."""

import json
import re
import subprocess
from contextlib import closing

import pytest

from harness.cli import FAILED, FORBIDDEN, INVALID, NOT_FOUND, UNREACHABLE, Cli
from harness.identity import key, secrets
from harness.items import approval_requests, hold_id
from harness.ports import reserve_port
from harness.replies import lookup, pay
from harness.server import run_holdpoint


@pytest.fixture
def cli(unstarted):
    return Cli(unstarted)


def test_a_server_that_is_not_there_has_its_own_status(cli):
    with closing(reserve_port()) as port:
        away = cli.using(HOLDPOINT_URL=f"http://127.0.0.1:{port.getsockname()[1]}")
        for command in [("holds", "list"), ("holds", "watch"), ("audit",), ("chat",)]:
            assert "holdpoint serve" in away(*command, status=UNREACHABLE).err


def test_a_wrong_address_is_not_taken_for_a_missing_hold(holdpoint, cli):
    assert "without /v1" in cli("holds", "show", "hold_x", "--url", f"{holdpoint.url}/v1", status=FAILED).err
    assert "not an http" in cli("holds", "list", "--url", holdpoint.address, status=INVALID).err
    with_password = f"http://ann:hunter2@{holdpoint.address}"
    assert "hunter2" not in cli("holds", "list", "--url", with_password, status=INVALID).err


def test_an_id_cannot_lead_to_another_route(app, cli, threads):
    app.send("Hello.")

    cli("threads", "show", f"{threads.newest()}/export", status=NOT_FOUND)
    for no_id in ["", ".."]:
        cli("threads", "show", no_id, status=INVALID)


def test_a_closed_pipe_ends_a_command_quietly(app, cli, threads):
    app.provoke(pay("ann"))

    for command in ["holds list", "holds watch", f"threads export {threads.newest()}", "completions bash"]:
        assert cli.unread(*command.split()) == (0, "")


def test_a_key_is_made_used_and_revoked_and_never_shown_again(serve, cli, tmp_path):
    root = key("root", ["admin"])
    serve(root, env=secrets(root))
    admin = cli.of(root)

    flags = ["--role", "run,review", "--group", "finance", "--name", "a  laptop", "--expires-in", "90d"]
    made = admin("keys", "create", "bob", *flags)
    secret = made.out.strip()
    (tmp_path / "key").write_text(made.out)
    bob = admin.using(HOLDPOINT_API_KEY_FILE="key")

    bob("holds", "list")
    bob("keys", "list", status=FORBIDDEN)
    ((key_id, *cells),) = admin("keys", "list").rows
    assert cells[:3] + cells[6:] == ["bob", "run, review", "finance", "a␣␣laptop"]
    assert cells[5] in {"in 89d", "in 90d"}
    printed = [made.err, admin("keys", "list", "--json"), admin("keys", "revoke", secret, status=INVALID)]
    admin("keys", "revoke", key_id)
    admin("keys", "revoke", key_id, status=NOT_FOUND)
    printed += [
        bob("holds", "list", status=FORBIDDEN),
        cli.using(HOLDPOINT_API_KEY=secret)("holds", "--help"),
        cli.using(HOLDPOINT_API_KEY=f"{secret}\n{secret}")("holds", "list", status=INVALID),
        cli("holds", "list", "--api-key-file", secret, status=INVALID),
    ]
    assert secret not in str(printed)

    status, complaint = admin.unread("keys", "create", "cy", "--role", "run")
    assert status == FAILED
    assert f"keys revoke {admin('keys', 'list').rows[0][0]}" in complaint


def test_the_audit_trail_is_filtered_and_exported(app, cli):
    paused = app.provoke(pay("ann"), lookup("bob"))
    paid, refused = (hold_id(request) for request in approval_requests(paused))
    cli("holds", "approve", paid, "--set", "to=cy")
    app.holdpoint.decide(refused, "deny")
    app.send([], after=paused)

    def holds(*flags):
        return [entry["hold_id"] for entry in cli.json("audit", *flags)["data"]]

    assert [row[2:6] + row[8:] for row in cli("audit").rows] == [
        ["deny", "api", refused, "bank/lookup", "denied", "-"],
        ["approve", "cli", paid, "bank/pay", "succeeded", '{"to":"cy"}'],
        ["load_config", "-", "-", "-", "-", "-"],
    ]
    assert holds("--action", "deny") == holds("--limit", "1") == [refused]
    assert holds("--tool", "bank/pay") == holds("--hold", paid) == [paid]
    assert holds("--since", "1h", "--thread", app.holdpoint.hold(paid)["thread_id"]) == [refused, paid]
    for nothing in ["--until 1h", "--since 2999-01-01", "--principal nobody", "--rule none"]:
        assert holds(*nothing.split()) == []
    exported = cli("audit", "--export", "--action", "approve").out.splitlines()
    assert [json.loads(line) for line in exported] == cli.json("audit", "--hold", paid)["data"]
    assert holds("--search", "CY") == [paid]
    table = run_holdpoint("audit", "--export", "csv", "--url", app.holdpoint.url, cwd=app.holdpoint.folder)
    assert table.stdout == app.holdpoint.http.get("/api/v1/audit/export?format=csv").text
    cli("threads", "erase", app.holdpoint.hold(paid)["thread_id"])
    assert holds("--search", "CY") == []
    assert "an age such as 2h" in cli("audit", "--since", "lately", status=INVALID).err


def test_init_writes_a_configuration_that_passes_with_its_examples_off_and_on(bank, tmp_path):
    file = tmp_path / "holdpoint.toml"
    assert run_holdpoint("init", cwd=tmp_path).returncode == 0
    checked = run_holdpoint("check", cwd=tmp_path)
    assert checked.returncode == 0, checked

    all_on = re.sub(r"(?m)^( *)#(?=\S)", r"\1", file.read_text())
    file.write_text(all_on.replace("http://127.0.0.1:9000/mcp", bank.url))
    checked = run_holdpoint("check", cwd=tmp_path, env={"OPENAI_API_KEY": "unused"})
    assert checked.returncode == 0, checked
    assert "large payments" in checked.stdout


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "holdpoint.toml").write_text("# mine")
    (tmp_path / "link.toml").symlink_to("elsewhere.toml")

    for flags in [[], ["--config", "link.toml"]]:
        refused = run_holdpoint("init", *flags, cwd=tmp_path)
        assert (refused.returncode, "already exists" in refused.stderr) == (FAILED, True)

    assert (tmp_path / "holdpoint.toml").read_text() == "# mine"
    assert not (tmp_path / "elsewhere.toml").exists()


def test_completions_complete_in_bash_and_exist_for_other_shells(cli):
    press_tab = (
        'COMP_WORDS=(holdpoint holds ap); COMP_CWORD=2; _holdpoint holdpoint ap holds; echo "$COMPREPLY"'
    )
    script = f"{cli('completions', 'bash').out}\n{press_tab}"

    assert subprocess.run(["bash"], input=script, capture_output=True, text=True).stdout == "approve\n"
    for shell in ["zsh", "fish", "powershell", "elvish"]:
        assert "abandon" in run_holdpoint("completions", shell, cwd=cli.holdpoint.folder).stdout
