"""The log: what it tells, and what it never does."""

import json
import re
import subprocess

import httpx2
import pytest

from harness import config
from harness.app import App
from harness.identity import key, secrets, signed_in
from harness.items import approval_requests, approve_all, hold_id
from harness.replies import call, calls, fails, pay, says, slow_pay, thinks
from harness.server import BINARY, environment, run_holdpoint
from harness.waiting import PATIENCE, eventually


def events(holdpoint, message):
    lines = map(json.loads, holdpoint.stderr.splitlines())
    return [line for line in lines if line["message"] == message]


def test_json_lines_tell_what_becomes_of_holds(serve, model, bank):
    rules = config.rule("bank/pay", "ask", name="payments"), config.rule("*/*", "ask", expires_after="50ms")
    holdpoint = serve(config.agent(bank.over_http()), *rules, env={"HOLDPOINT_LOG_FORMAT": "json"})
    app = App(holdpoint, model, {"model": "default"})
    (asked,) = approval_requests(app.provoke(pay("ann")))
    thread = holdpoint.hold(asked.id)["thread_id"]
    app.send([{"type": "mcp_approval_response", "approval_request_id": asked.id, "approve": True}])
    app.provoke(slow_pay("bob"))

    (expired,) = eventually(lambda: events(holdpoint, "a hold closed unanswered"), "the expiry")

    opened, (decided,) = events(holdpoint, "a hold was opened")[0], events(holdpoint, "a hold was decided")
    common = {"level": "INFO", "thread": thread, "hold": hold_id(asked)}
    assert opened.items() >= (common | {"kind": "approval", "tool": "bank/pay", "rule": "payments"}).items()
    assert decided.items() >= (common | {"action": "approve", "by": "local", "via": "responses"}).items()
    assert expired["status"] == "expired"
    assert expired["waited"] >= 0.05


def test_a_failed_start_is_json_too(tmp_path):
    finished = run_holdpoint("serve", "--log-format", "json", "--config", "missing.toml", cwd=tmp_path)

    line = json.loads(finished.stderr)
    assert (finished.returncode, line["level"]) == (1, "ERROR")
    assert "missing.toml" in line["message"]


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_no_content_or_secret_is_logged_even_at_debug(serve, model, bank, log_format):
    ann = key("ann", ["admin"])
    env = {"HOLDPOINT_LOG_LEVEL": "debug", "HOLDPOINT_LOG_FORMAT": log_format, "MODEL_KEY": "private-key"}
    server = serve(
        config.agent(bank.over_http(), instructions="private-orders"),
        config.provider(api_key_env="MODEL_KEY"),
        config.tool_options("slow_pay", timeout="50ms"),
        ann,
        env=env | secrets(ann),
    )
    holdpoint = ann.on(server)
    app = App(holdpoint, model, {"model": "default", "metadata": {"a": "private-metadata"}})

    wanted = pay("private-1"), pay("private-2"), call("bounce_pay", to="private-3"), call("pay", no="private")
    model.script(thinks("private-thought", calls(*wanted, text="private-text")), says("private-answer"))
    paused = app.send("private-prompt")
    edited, denied, _ = approval_requests(paused)
    holdpoint.decide(edited.id, "approve", arguments={"to": "private-edit"})
    holdpoint.decide(denied.id, "deny", reason="private-reason")
    app.send(approve_all(paused)[2:], after=paused)

    lost = app.provoke(slow_pay("private-4"))
    app.send(approve_all(lost), after=lost)
    named = bank.as_tool("never", server_url=f"{bank.url}?key=private-query", authorization="private-token")
    app.provoke(pay("private-5"), model=config.MODEL, tools=[named])
    model.script(fails(400, "cannot read private-prompt"))
    app.post("private-prompt")
    holdpoint.http.post("/v1/responses", content=b'{"input": "private-broken')
    signed_in(server, "private-wrong-key").http.get("/v1/models")
    made = holdpoint.http.post("/api/v1/keys", json={"principal": "bob", "roles": ["run"]}).json()["secret"]

    eventually(lambda: re.search("a key was made(?! to sign)", server.stderr), "the last line")
    for told in "a hold was decided", "a call's outcome is unknown", "a model request failed":
        assert told in server.stderr
    assert [each for each in ("private", ann.secret, made) if each in server.stdout + server.stderr] == []


def test_a_log_that_nobody_reads_holds_up_no_request(unstarted, model, bank):
    unstarted.configure(config.agent(bank.over_http()), config.rule("bank/*", "ask", name="r" * 8000))
    model.otherwise = calls(*(pay(f"ann{number}") for number in range(20)))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([BINARY, *unstarted.serve_arguments()], env=environment(), **pipes) as process:
        try:
            url = f"{process.stdout.readline().split()[-1]}/v1/responses"
            with httpx2.Client(timeout=PATIENCE, trust_env=False) as http:
                for _ in range(12):
                    assert http.post(url, json={"model": "default", "input": "Pay."}).status_code == 200
            assert any("some of the log is lost" in line for line in process.stderr)
        finally:
            process.kill()
