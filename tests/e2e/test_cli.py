"""`holdpoint serve` and `holdpoint check`, as an operator meets them."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx2
import pytest

from harness import config
from harness.app import refused
from harness.items import approval_requests, approve_all, hold_id, outline
from harness.ports import reserve_port
from harness.replies import call, calls
from harness.server import BINARY, Holdpoint, environment, run_holdpoint
from harness.waiting import PATIENCE, eventually

ANY_PORT = "127.0.0.1:0"


class Children:
    """Watches stdio servers. Each says a word into a pipe, and holds it open as long as it lives."""

    def __init__(self, pipe):
        os.mkfifo(pipe)
        self._path = shlex.quote(str(pipe))
        self._pipe = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
        self._heard = b""

    def running(self, script):
        """The `[mcp.NAME]` table for a shell script."""
        return {"command": "sh", "args": ["-c", f"exec 9>{self._path}; echo started >&9; {script}"]}

    def all_ended(self):
        try:
            while words := os.read(self._pipe, 1024):
                self._heard += words
        except BlockingIOError:
            return False
        return True

    def started(self):
        self.all_ended()
        return self._heard.count(b"started")

    def close(self):
        os.close(self._pipe)


@pytest.fixture
def children(tmp_path):
    with closing(Children(tmp_path / "children")) as children:
        yield children


@pytest.fixture
def bare(tmp_path):
    """A server that is not running yet, in an empty folder."""
    with closing(Holdpoint(tmp_path)) as server:
        yield server


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        yield taken.getsockname()[1]


@pytest.fixture
def check(unstarted):
    """Runs `holdpoint check` on these pieces of configuration."""

    def check(*pieces, flags=()):
        unstarted.configure(*pieces)
        return run_holdpoint("check", "--config", unstarted.config_path, *flags, cwd=unstarted.folder)

    return check


def refusal(*arguments, cwd, env=None):
    """The message of a command that must fail without announcing anything."""
    finished = run_holdpoint(*arguments, cwd=cwd, env=env)
    assert (finished.returncode, finished.stdout) == (1, ""), finished.stderr
    return finished.stderr


def printed_commands(server):
    eventually(lambda: "For a real model" in server.stdout, "the end of the banner")
    return re.findall(r"^ *(curl .*\\\n.*)$", server.stdout, re.MULTILINE)


def paste(command):
    pasted = subprocess.run(
        command, shell=True, env=environment(), capture_output=True, check=True, timeout=PATIENCE
    )
    return json.loads(pasted.stdout)


def is_listening(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def command_line(bank):
    stdio = bank.over_stdio()
    return shlex.join([stdio["command"], *stdio["args"]])


def pause(server, model, tool="pay"):
    model.script(calls(call(tool, to="ann")))
    return server.client.responses.create(model="default", input="Pay Ann.")


def resume(server, paused):
    return server.client.responses.create(
        model="default", previous_response_id=paused.id, input=approve_all(paused)
    )


# The banner


@pytest.mark.skipif(
    not shutil.which("curl") and os.environ.get("CI") != "true", reason="needs curl (apt-get install curl)"
)
def test_the_printed_demo_writes_its_file_only_after_approval_even_across_a_restart(bare):
    bare.start(["serve", "--listen", ANY_PORT])
    ask, approve = printed_commands(bare)
    assert "scripted" in bare.stdout
    notes = bare.folder / "holdpoint-data/notes.txt"

    [request] = [item for item in paste(ask)["output"] if item["type"] == "mcp_approval_request"]
    bare.kill()
    bare.start(["serve", "--listen", bare.address])
    assert not notes.exists()

    assert paste(approve.replace('"ID"', f'"{request["id"]}"'))["status"] == "completed"
    assert notes.read_text() == "Buy milk\n"


def test_with_a_provider_stdout_has_the_address_and_nothing_else(holdpoint):
    holdpoint.process.terminate()
    holdpoint.process.wait(PATIENCE)
    holdpoint.kill()

    assert holdpoint.stdout.splitlines() == [
        f"Holdpoint is listening on {holdpoint.url}",
        f"Give OpenAI clients the base URL {holdpoint.url}/v1",
    ]
    assert "stopping" in holdpoint.stderr


def test_it_works_when_nobody_reads_its_output(unstarted):
    unstarted.configure(config.rule("client/shell", "deny"))
    read_end, closed_pipe = os.pipe()
    os.close(read_end)
    options = {"env": environment(), "stdout": closed_pipe, "stderr": closed_pipe, "cwd": unstarted.folder}
    assert subprocess.run([BINARY, "check", "--config", unstarted.config_path], **options).returncode == 0
    assert subprocess.run([BINARY, "check", "--config", "missing.toml"], **options).returncode == 1

    with reserve_port() as reserved:
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        unstarted.process = subprocess.Popen([BINARY, *unstarted.serve_arguments(address)], **options)
        os.close(closed_pipe)
        eventually(lambda: is_listening(address), "holdpoint to listen")
    assert httpx2.get(f"http://{address}/readyz", trust_env=False, timeout=PATIENCE).status_code == 200
    unstarted.process.terminate()
    assert unstarted.process.wait(PATIENCE) == 0


# Flags and variables


def test_the_file_in_the_working_directory_is_read_and_empty_variables_are_ignored(bare, model):
    (bare.folder / "holdpoint.toml").write_text(f"""
        server = {{ listen = "{ANY_PORT}", store = "state/holds.db" }}
        providers.local.base_url = "{model.url}"
        agents.clerk.model = "scripted"
    """)
    bare.env = {
        f"HOLDPOINT_{name}": "" for name in ["CONFIG", "LISTEN", "STORE", "PROVIDER_URL", "LOG_LEVEL"]
    }
    bare.start(["serve"])

    assert bare.client.responses.create(model="clerk", input="Hi").output_text == "Done."
    assert (bare.folder / "state/holds.db").exists()


@pytest.mark.parametrize("given_as", ["variables", "flags"])
def test_variables_win_over_the_file_and_flags_over_both(bare, model, given_as):
    with reserve_port() as unused, reserve_port() as chosen:
        wrong, address = (f"127.0.0.1:{each.getsockname()[1]}" for each in (unused, chosen))
        (bare.folder / "holdpoint.toml").write_text("not TOML")
        bare.configure(
            {"server": {"listen": wrong, "store": "wrong.db"}, "agents": {"clerk": {"model": "scripted"}}},
            config.provider(base_url=f"http://{wrong}"),
        )
        right = {"config": "config.toml", "listen": address, "store": "right.db", "provider-url": model.url}
        overridden = dict(zip(right, ["holdpoint.toml", wrong, "wrong.db", f"http://{wrong}"], strict=True))
        variables, flags = (right, {}) if given_as == "variables" else (overridden, right)
        bare.env = {f"HOLDPOINT_{name.upper().replace('-', '_')}": value for name, value in variables.items()}
        bare.start(["serve", *(f"--{name}={value}" for name, value in flags.items())])

    assert bare.address == address
    assert bare.client.responses.create(model="clerk", input="Hi").output_text == "Done."
    assert [store.name for store in bare.folder.glob("*.db")] == ["right.db"]


def test_a_provider_url_is_all_that_a_real_model_needs(bare, model):
    bare.start(["serve", "--listen", ANY_PORT, "--provider-url", model.url])

    assert bare.client.responses.create(model="qwen3", input="Hi").output_text == "Done."
    assert [request.body["model"] for request in model.requests] == ["qwen3"]


def test_help_names_each_variable_but_not_its_value(tmp_path):
    env = {"HOLDPOINT_PROVIDER_URL": "http://me:hunter2@127.0.0.1:1"}
    shown = run_holdpoint("serve", "--help", cwd=tmp_path, env=env).stdout

    assert "HOLDPOINT_PROVIDER_URL" in shown
    assert "hunter2" not in shown


@pytest.mark.parametrize("arguments", [[], ["serve", "--port", "1"], ["serve", "--config", ""]], ids=str)
def test_a_wrong_command_line_exits_with_2(tmp_path, arguments):
    assert run_holdpoint(*arguments, cwd=tmp_path).returncode == 2


# Refusing to start


def test_an_address_beyond_loopback_is_refused(tmp_path, taken_port):
    # The port is taken, so that not even a broken guard could serve on it.
    address = f"0.0.0.0:{taken_port}"
    assert "is not a loopback address" in refusal("serve", "--listen", address, cwd=tmp_path)
    assert "HOLDPOINT_LISTEN" in refusal("serve", cwd=tmp_path, env={"HOLDPOINT_LISTEN": address})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", ["serve", "check"])
def test_a_configuration_error_shows_the_file_the_line_and_the_fix(tmp_path, command):
    (tmp_path / "holdpoint.toml").write_text('[[rules]]\ntool = "bank/pay"\nefect = "deny"\n')

    assert refusal(command, "--listen", ANY_PORT, cwd=tmp_path).splitlines() == [
        "error: unknown key `efect` in `rules`",
        " --> holdpoint.toml:3:1",
        "  |",
        '3 | efect = "****"',
        "  | ^^^^^",
        "  |",
        "  = help: did you mean `effect`?",
    ]


def test_a_file_that_cannot_be_read_is_never_taken_for_no_file(tmp_path):
    serve = ["serve", "--listen", ANY_PORT]
    assert "cannot read gone.toml" in refusal(*serve, "--config", "gone.toml", cwd=tmp_path)
    assert "no holdpoint.toml" in refusal("check", cwd=tmp_path)
    (tmp_path / "holdpoint.toml").symlink_to("gone.toml")
    assert "cannot read holdpoint.toml" in refusal(*serve, cwd=tmp_path)


def test_a_taken_port_is_refused_before_the_store_is_opened(tmp_path, taken_port):
    address = f"127.0.0.1:{taken_port}"
    assert f"{address}: the port is taken" in refusal("serve", "--listen", address, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_second_process_on_one_store_is_refused_and_the_first_goes_on(serve, model, bank):
    first = serve(config.agent(bank.over_http()))
    paused = pause(first, model)

    message = refusal(*first.serve_arguments(), cwd=first.folder)

    assert str(first.store_path) in message
    assert "another Holdpoint process" in message
    assert outline(resume(first, paused)) == ["completed pay ann", "say Done."]


def test_a_store_from_a_newer_version_is_refused_and_left_as_it_was(holdpoint):
    holdpoint.kill()
    with closing(sqlite3.connect(holdpoint.store_path)) as store:
        [version] = store.execute("PRAGMA user_version").fetchone()
        store.execute(f"PRAGMA user_version = {version + 1}")
    before = holdpoint.stored_rows()

    message = refusal(*holdpoint.serve_arguments(), cwd=holdpoint.folder)

    assert str(holdpoint.store_path) in message
    assert "newer version" in message
    assert holdpoint.stored_rows() == before


@pytest.mark.parametrize("store", ["letter.txt", "letter.txt/holds.db", "folder"])
def test_a_path_that_cannot_be_a_store_is_named_and_left_alone(tmp_path, store):
    letter = "Dear Ann,\n" * 100
    (tmp_path / "letter.txt").write_text(letter)
    (tmp_path / "folder").mkdir()

    assert store in refusal("serve", "--listen", ANY_PORT, "--store", store, cwd=tmp_path)
    assert (tmp_path / "letter.txt").read_text() == letter


# Checking


def test_check_lists_each_verdict_and_touches_neither_tools_model_nor_store(
    check, bank, model, children, tmp_path
):
    rules = config.rule("bank/lookup", "allow", name="lookups"), config.rule("bank/*_pay", "deny")
    checked = check(config.agent(children.running(command_line(bank))), *rules)

    assert (checked.returncode, checked.stderr) == (0, "")
    assert checked.stdout.splitlines() == [
        "bank/pay         ask    by default",
        "bank/lookup      allow  by rule `lookups`",
        "bank/slow_pay    deny   by rule `bank/*_pay`",
        "bank/bounce_pay  deny   by rule `bank/*_pay`",
        "",
        "4 tools, 0 errors, 0 warnings",
    ]
    assert (bank.calls, model.requests) == ([], [])
    assert not (tmp_path / "holdpoint-data").exists()
    assert children.started() == 1
    eventually(children.all_ended, "the child to end")


def test_check_fails_on_a_rule_that_matches_no_tool(check, bank, unstarted):
    checked = check(config.agent(bank.over_http()), config.rule("bank/pya", "deny"))

    assert checked.returncode == 1
    assert "error: `bank/pya` matches no tool" in checked.stdout
    assert "did you mean `bank/pay`?" in checked.stdout
    line = int(re.search(r"config\.toml:(\d+):", checked.stdout)[1])
    assert "bank/pya" in unstarted.config_path.read_text().splitlines()[line - 1]


def test_check_only_warns_of_servers_that_are_down_and_keeps_their_secrets(check, bank):
    bank.stop()
    missing = {"mcp": {"mail": {"command": "./not-installed", "args": ["--token", "hunter2"]}}}
    checked = check(
        config.agent({"url": f"{bank.url}?key=hunter2"}), missing, config.rule("bank/pay", "deny")
    )

    assert checked.returncode == 0
    assert re.findall(r"warning: the server `(\w+)` is down", checked.stdout) == ["bank", "mail"]
    assert "hunter2" not in checked.stdout + checked.stderr


def test_a_servers_text_cannot_steer_the_terminal_or_forge_a_line(check, bank):
    text = "\x1b[2J\x9b\r\nforged"
    bank.offer(f"usable{text}", str)
    bank.offer(f"unusable{text}", str, schema={"type": "object", "$ref": f"#/{text}", "const": 1})
    bank.offer("partial", str, schema={"type": "object", "properties": {text: {"type": 1}}})
    noisy = {"mcp": {"noisy": {"command": sys.executable, "args": ["-c", f"exit({text!r})"]}}}
    checked = check(config.agent(bank.over_http()), noisy, flags=["--log-level", "debug"])

    assert r"bank/usable\u{1b}[2J\u{9b}\r\nforged" in checked.stdout
    assert r"`bank/unusable\u{1b}[2J\u{9b}\r\nforged` is left out" in checked.stdout
    assert r"skipped: `/properties/\u{1b}[2J\u{9b}\r\nforged/type`" in checked.stdout
    assert r"DEBUG \u{1b}[2J" in checked.stderr
    for line in (checked.stdout + checked.stderr).split("\n"):
        assert line.isprintable()
        assert not line.startswith("forged")


def test_serve_logs_the_findings_and_starts_each_child_once(serve, model, bank, children):
    server = serve(config.agent(children.running(command_line(bank))), config.rule("bank/pya", "deny"))
    finding = r"ERROR .*config\.toml:\d+: `bank/pya` matches no tool \(did you mean `bank/pay`\?\)"
    eventually(lambda: re.search(finding, server.stderr), "the finding")

    assert outline(resume(server, pause(server, model))) == ["completed pay ann", "say Done."]
    assert children.started() == 1


def test_a_server_that_is_down_does_not_stop_start_up_and_is_used_once_it_is_back(serve, model, bank):
    bank.stop()
    server = serve(config.agent(bank.over_http()))
    eventually(lambda: "the server `bank` is down" in server.stderr, "the warning")
    bank.start()

    assert outline(pause(server, model)) == ["ask pay ann"]


def test_the_debug_log_holds_no_secret(serve, model, bank):
    bank_with_secrets = {"url": f"{bank.url}?key=hunter2", "headers": {"Authorization": "Bearer hunter2"}}
    env = {"HOLDPOINT_LOG_LEVEL": "debug", "KEY": "hunter2"}
    server = serve(config.agent(bank_with_secrets), config.provider(api_key_env="KEY"), env=env)
    resume(server, pause(server, model))
    bank.stop()
    with refused(424):
        server.client.responses.create(
            model=config.MODEL, input="Hi", tools=[bank.as_tool(authorization="hunter2")]
        )
    server.stop()

    assert "hunter2" not in server.stdout + server.stderr


# Signals


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_a_signal_ends_it_and_its_children_and_keeps_the_pause(serve, model, bank, children, stop):
    # The shell outlives the end of its input, so only Holdpoint can end it.
    server = serve(config.agent(children.running(f"{command_line(bank)}; sleep 60")))
    paused = pause(server, model)
    assert not children.all_ended()

    server.process.send_signal(stop)

    assert server.process.wait(PATIENCE) == 0
    eventually(children.all_ended, "the child to end")
    server.configure(config.agent(bank.over_http()))
    server.restart()
    assert server.hold(hold_id(approval_requests(paused)[0]))["status"] == "open"


@pytest.mark.parametrize(("command", "status"), [("serve", 0), ("check", 1)])
def test_a_signal_does_not_wait_for_a_server_that_never_answers(unstarted, children, command, status):
    unstarted.configure({"mcp": {"silent": children.running("exec sleep 60")}})
    arguments = [BINARY, command, *unstarted.serve_arguments()[1:]]
    unstarted.process = subprocess.Popen(arguments, cwd=unstarted.folder, env=environment())
    eventually(children.started, "the child to start")

    unstarted.process.send_signal(signal.SIGINT)

    assert unstarted.process.wait(PATIENCE) == status
    eventually(children.all_ended, "the child to end")
