"""`holdpoint hook` on a real server, with the events that test_coding_agents.py sees from the real agents."""

import json
import os
import signal
import socket
import time
from dataclasses import replace

import pytest

from harness import config
from harness.hook import EVENTS, Answer, Hook, decide_next, files_in
from harness.identity import key, secrets
from harness.ports import reserve_port

AGENT, REVIEWER = key("agent", ["call"]), key("ann", ["review"])
every_agent = pytest.mark.parametrize("hook", EVENTS, indirect=True)


@pytest.fixture
def server(serve):
    rules = config.rule("*/Read", "allow"), config.rule("*/Erase", "deny", name="never")
    return serve(AGENT, REVIEWER, *rules, env=secrets(AGENT, REVIEWER))


@pytest.fixture
def reviewer(server):
    return REVIEWER.on(server)


@pytest.fixture
def hook(request, server, tmp_path):
    return Hook(getattr(request, "param", "claude-code"), server.url, AGENT.secret, tmp_path / "home")


def call_ids(hook):
    """Those of the calls that have been claimed and not yet reported."""
    return [json.loads(receipt)["call_id"] for receipt in files_in(hook.home).values()]


def call(server, call_id):
    return server.http.get(f"/api/v1/calls/{call_id}", headers=AGENT.headers).json()


def reported(hook, server, **fields):
    event = hook.event("Read")
    hook(event)
    (call_id,) = call_ids(hook)
    assert hook.after(event, **fields).json == {}
    return call(server, call_id)["result"]


@every_agent
def test_an_allowed_call_is_left_to_the_agent_and_its_result_is_reported(hook, server):
    event = hook.event("Read", path="private.txt")

    assert hook(event).json == {}
    (call_id,), (receipt,) = call_ids(hook), files_in(hook.home).items()
    assert (call(server, call_id)["tool"], call(server, call_id)["status"]) == (
        f"{hook.agent}/Read",
        "running",
    )
    assert "private" not in str(receipt)
    assert AGENT.secret not in str(receipt)

    assert hook.after(event, tool_response={"text": "hi"}).json == {}
    assert call(server, call_id)["result"] == {"value": {"text": "hi"}}
    assert files_in(hook.home) == {}


@every_agent
def test_a_rule_and_a_person_deny_with_their_reasons(hook, reviewer):
    assert "Holdpoint refused" in hook(hook.event("Erase")).denial

    waiting = hook.start(hook.event(command="rm x"))
    hold = decide_next(reviewer, "deny", reason="Keep x.")

    assert "Keep x." in Answer.of(waiting).denial
    assert hold["origin"]["caller_says"]["context"] == {"cwd": "/project"}
    assert files_in(hook.home) == {}


def test_a_repeat_joins_the_hold_and_one_approval_runs_once(hook, reviewer):
    def repeat(**changes):
        return hook(hook.event(command="rm x") | changes, "--wait", "1s")

    assert "very same call" in repeat().denial
    decide_next(reviewer, "approve")

    elsewhere = [{"cwd": "/other"}, {"session_id": "two"}]
    others = [hook.start(hook.event(command="rm x") | each, "--wait", "1s") for each in elsewhere]
    assert all("still waiting" in Answer.of(each).denial for each in others)
    assert repeat().json["hookSpecificOutput"]["permissionDecision"] == "allow"
    assert "still waiting" in repeat().denial
    assert len(reviewer.holds(status="open")) == 3


@pytest.mark.parametrize("is_finished", [False, True])
def test_a_hook_that_loses_the_claim_asks_for_itself(hook, reviewer, is_finished):
    slow, event = hook.start(hook.event(command="rm x")), hook.event(command="rm x")
    first = reviewer.wait_for_hold("approval")
    slow.send_signal(signal.SIGSTOP)
    decide_next(reviewer, "approve")
    assert hook(event).denial is None
    if is_finished:
        hook.after(event, tool_response="removed")
    slow.send_signal(signal.SIGCONT)

    assert decide_next(reviewer, "deny", reason="Once is enough.")["id"] != first["id"]
    assert "Once is enough." in Answer.of(slow).denial


@pytest.mark.parametrize(
    ("fields", "words"), [({"value": {"n": 1}}, '{"n":1}'), ({"error": "Full."}, "Full.")]
)
def test_a_substitute_is_a_denial_that_carries_it(hook, reviewer, fields, words):
    waiting = hook.start(hook.event(command="df"))
    decide_next(reviewer, "substitute", **fields)
    assert words in Answer.of(waiting).denial


def test_a_substitute_that_comes_after_the_wait_reaches_the_repeat(hook, reviewer):
    assert "still waiting" in hook(hook.event(command="df"), "--wait", "1s").denial
    decide_next(reviewer, "substitute", value="Half full.")
    assert "Half full." in hook(hook.event(command="df"), "--wait", "1s").denial


@pytest.mark.parametrize(
    ("hook", "tool", "edit", "applies"),
    [
        ("claude-code", "Bash", {"command": "b"}, True),
        ("claude-code", "Bash", {"command": "a", "n": 2**53 + 1}, False),
        ("codex", "Bash", {"command": "b", "n": 1}, True),
        ("codex", "Bash", {"command": "a", "n": 2}, False),
        ("codex", "mcp__bank__pay", {"n": 2}, True),
        ("codex", "spawn_agent", {"command": "b", "n": 1}, False),
        ("gemini", "run_shell_command", {"command": "b", "n": 2, "more": 3}, True),
        ("gemini", "run_shell_command", {"command": "b"}, False),
    ],
    indirect=["hook"],
)
def test_an_edit_is_applied_exactly_or_else_withdrawn(hook, server, reviewer, tool, edit, applies):
    waiting = hook.start(hook.event(tool, command="a", n=1))
    hold = decide_next(reviewer, "approve", arguments=edit)
    answer = Answer.of(waiting)

    assert call(server, hold["call_id"])["status"] == ("running" if applies else "refused")
    if applies:
        assert (
            answer.json["hookSpecificOutput"]["tool_input" if hook.agent == "gemini" else "updatedInput"]
            == edit
        )
    else:
        assert json.loads(answer.denial.partition("arguments: ")[2]) == edit


def test_it_waits_through_a_restart(hook, server, reviewer):
    waiting = hook.start(hook.event(command="rm x"))
    reviewer.wait_for_hold("approval")
    for end in [server.stop, server.kill]:
        end()
        server.start()
    decide_next(REVIEWER.on(server), "approve")
    assert Answer.of(waiting).denial is None


def test_an_approval_is_not_spent_on_an_agent_that_has_gone(hook, reviewer):
    with hook.start(hook.event(command="rm x")) as orphan:
        orphan.stdout.close()
        decide_next(reviewer, "approve")
        assert orphan.wait() == 2
    assert hook(hook.event(command="rm x"), "--wait", "1s").denial is None


@every_agent
def test_every_error_of_its_own_is_status_2_with_the_cause(hook, tmp_path):
    event = hook.event("Read")
    (tmp_path / "file").touch()
    with reserve_port() as refusing:
        dead = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        for answer, cause in [
            (hook(event, "--wait", "soon"), "expected a duration"),
            (hook(event, "--unknown"), "unexpected argument"),
            (hook(event, "--api-key-file", str(tmp_path / "absent")), "cannot read the key file"),
            (hook(""), "not the event"),
            (hook("[" * 100_000), "not the event"),
            (hook({"hook_event_name": event["hook_event_name"]}), "tool_name"),
            (hook(event | {"hook_event_name": "Stop"}), "not a tool event"),
            (hook(event | {"tool_input": "text"}), "JSON object"),
            (hook(event | {"tool_input": {"n": 2**64}}), "64 bits"),
            (hook(event | {"tool_name": ""}), "tool"),
            (replace(hook, url=dead)(event), "cannot reach"),
            (replace(hook, url=f"{hook.url}/v1")(event), "could not check"),
            (replace(hook, secret="")(event), "key"),
            (replace(hook, secret="wrong" * 8)(event), "key"),
            (replace(hook, secret=REVIEWER.secret)(event), "call"),
            (replace(hook, home=tmp_path / "file")(event), "cannot create"),
        ]:
            assert (answer.status, answer.out, cause in answer.err) == (2, "", True), (cause, answer)


def test_it_denies_in_time_when_the_server_or_stdin_hangs(hook):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hanging = replace(hook, url=f"http://127.0.0.1:{silent.getsockname()[1]}")
        started = time.monotonic()
        hooks = [hook.start(None, "--wait", "1s"), hanging.start(hook.event("Read"), "--wait", "1s")]
        assert all("in time" in Answer.of(each).denial for each in hooks)
    # The timeout that `connect` gives the agent.
    assert time.monotonic() - started < 1 + 15


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_denies_and_leaves_the_hold_open(hook, reviewer, stop):
    waiting = hook.start(hook.event(command="rm x"))
    reviewer.wait_for_hold("approval")
    waiting.send_signal(stop)

    assert "told to stop" in Answer.of(waiting).denial
    assert len(reviewer.holds(status="open")) == 1


def test_failures_are_reported_as_errors(hook, server):
    assert reported(hook, server, hook_event_name="PostToolUseFailure", error="Exit 2") == {"error": "Exit 2"}
    failed = {"llmContent": "No.", "error": {"message": "Not found"}}
    assert "Not found" in reported(replace(hook, agent="gemini"), server, tool_response=failed)["error"]


def test_any_result_is_reported_within_a_bound(hook, server):
    nested = lambda depth: json.loads("[" * depth + "]" * depth)  # noqa: E731
    for response, start in [
        ("é" * 2_000_000, "ééé"),
        ({"stdout": "x" * 100_000}, '{"stdout": "xxx'),
        (nested(100), "[[["),
        (nested(500), "[[["),
    ]:
        value = reported(hook, server, tool_response=response)["value"]
        assert value.startswith(start)
        assert len(value.encode()) < 17_000


def test_ill_formed_text_is_repaired_in_a_result_and_denied_in_arguments(hook, server):
    # The second is the byte 0xFF on stdin.
    for ill_formed in r"\ud83d", "\udcff":
        event = hook.event("Read", path="MARK")
        assert "half a surrogate pair" in hook(json.dumps(event).replace("MARK", ill_formed)).denial

        event = hook.event("Read", path="\ufffd")
        assert hook(event).json == {}
        (call_id,) = call_ids(hook)
        after = event | {"hook_event_name": "PostToolUse", "tool_response": {"stdout": "cut MARK"}}
        assert hook(json.dumps(after).replace("MARK", ill_formed)).json == {}
        assert call(server, call_id)["result"] == {"value": {"stdout": "cut \ufffd"}}


@pytest.mark.parametrize("hook", ["gemini"], indirect=True)
def test_like_calls_without_ids_are_each_reported(hook, server):
    like, other = hook.event("Read", a=1, b=2), hook.event("Read", a=2)
    for event in [like, like, other]:
        hook(event)
    ids = call_ids(hook)
    for event, response in [(other, "other"), (like, "like"), (hook.event("Read", b=2, a=1), "like")]:
        hook.after(event, tool_response=response)

    results = sorted(
        (each["arguments"]["a"], each["result"]["value"]) for each in (call(server, id) for id in ids)
    )
    assert results == [(1, "like"), (1, "like"), (2, "other")]


def test_after_the_tool_nothing_is_denied_and_nothing_is_left(hook, server):
    hook(hook.event("Read"))
    (abandoned,) = files_in(hook.home)
    os.utime(hook.home / abandoned, (0, 0))
    hook(event := hook.event("Read"))
    server.kill()

    answer = hook.after(event, tool_response="hi")

    assert (answer.json, "not told" in answer.err) == ({}, True)
    assert hook.after(hook.event("Read"), tool_response="never claimed").json == {}
    assert files_in(hook.home) == {}
