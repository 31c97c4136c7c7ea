"""What a stop does to calls in flight, to reviewers and to new work."""

import os
import signal
import subprocess
from functools import partial

import pytest

from harness import config
from harness.app import App, refused
from harness.feed import feed
from harness.items import approval_requests, approve_all, hold_id, outline
from harness.replies import after, calls, lookup, pay, slow_pay
from harness.waiting import PATIENCE, Gate, eventually, in_background

PAID = ["completed slow_pay ann", "say Done."]


def start_slow_call(app, bank):
    """Gives the request that waits for the call."""
    paused = app.provoke(slow_pay("ann"))
    request = in_background(app.send, approve_all(paused), after=paused)
    bank.gate.wait_until_reached()
    return request


def wait_until_draining(server):
    eventually(lambda: "calls in flight to finish" in server.stderr, "the stop to begin")


def begin_stop(server):
    server.process.terminate()
    wait_until_draining(server)


def test_a_slow_call_is_heard_out_however_long_open_requests_get(serve_agent, bank):
    app = serve_agent()
    request = start_slow_call(app, bank)
    begin_stop(app.holdpoint)

    with pytest.raises(subprocess.TimeoutExpired):
        app.holdpoint.process.wait(11)
    bank.gate.open()

    assert outline(request.result(PATIENCE)) == PAID
    assert app.holdpoint.process.wait(PATIENCE) == 0
    assert bank.ledger == ["slow_pay ann"]


def test_a_call_is_waited_for_only_until_its_own_timeout(serve_agent, bank):
    app = serve_agent(config.tool_options("slow_pay", timeout="2s"))
    request = start_slow_call(app, bank)

    with feed(app.holdpoint) as events:
        begin_stop(app.holdpoint)
        # The feed ends when the port closes.
        list(events)

    assert "no result came within 2s" in str(request.result(PATIENCE).output[0].error)
    assert bank.ledger == ["slow_pay ann"]


def test_reviewers_are_served_meanwhile_and_their_calls_wait_for_the_next_start(serve_agent, bank, model):
    app = serve_agent()
    server = app.holdpoint
    waiting = app.provoke(pay("bob"))
    hold = hold_id(approval_requests(waiting)[0])
    request = start_slow_call(app, bank)

    with feed(server) as events:
        begin_stop(server)
        assert server.http.get("/readyz").status_code == 503
        assert server.http.get(f"/holds/{hold}").status_code == 200
        assert server.decide(hold, "approve").status_code == 200
        assert next(events) == ("hold", server.hold(hold))
    asked = len(model.requests)
    with refused(503, "shutting down"):
        app.send("Something new.")
    assert len(model.requests) == asked
    bank.gate.open()

    assert outline(request.result(PATIENCE)) == PAID
    assert server.process.wait(PATIENCE) == 0
    assert bank.ledger == ["slow_pay ann"]
    server.restart()
    assert outline(app.send([], after=waiting)) == ["completed pay bob", "say Done."]
    assert bank.ledger == ["slow_pay ann", "pay bob"]


def test_a_stopping_node_takes_a_decision_and_another_sends_the_call(open_cluster, bank):
    leaving, _ = open_cluster().start(2)
    waiting = leaving.app.provoke(pay("bob"))
    request = start_slow_call(leaving.app, bank)
    begin_stop(leaving)

    approved = leaving.app.send(approve_all(waiting), after=waiting)
    bank.gate.open()

    assert outline(approved) == ["completed pay bob", "say Done."]
    assert outline(request.result(PATIENCE)) == PAID
    assert leaving.process.wait(PATIENCE) == 0
    assert bank.ledger == ["slow_pay ann", "pay bob"]


def test_a_second_signal_ends_the_wait_and_the_call_is_not_sent_again(serve_agent, bank):
    app = serve_agent()
    server = app.holdpoint
    start_slow_call(app, bank)
    begin_stop(server)

    server.process.terminate()

    assert server.process.wait(PATIENCE) == 0
    server.restart()
    assert "did not finish in time" not in server.stderr
    assert server.wait_for_hold("unknown_outcome")["tool"] == "slow_pay"
    assert bank.ledger == ["slow_pay ann"]


def test_a_call_that_no_request_waits_for_is_heard_out(serve_agent, bank):
    app = serve_agent()
    server, paused = app.holdpoint, app.provoke(slow_pay("ann"))
    server.decide(approval_requests(paused)[0].id, "approve")
    bank.gate.wait_until_reached()
    begin_stop(server)

    bank.gate.open()

    assert server.process.wait(PATIENCE) == 0
    server.restart()
    assert outline(app.send([], after=paused)) == PAID
    assert bank.ledger == ["slow_pay ann"]


def test_no_call_is_sent_once_it_is_stopping(serve_agent, model, bank):
    app = serve_agent(config.rule("bank/lookup", "allow"))
    model.script(after(gate := Gate(), calls(lookup("ann"))))
    in_background(app.send, "Look.")
    gate.wait_until_reached()
    begin_stop(app.holdpoint)

    gate.open()

    assert app.holdpoint.process.wait(PATIENCE) == 0
    assert bank.ledger == []
    app.holdpoint.restart()
    model.wait_for_requests(2)
    assert bank.ledger == ["lookup ann"]


@pytest.fixture
def in_a_terminal(serve, model, bank, monkeypatch):
    """A server with a stdio bank, which leads a process group as a shell's job does."""
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", partial(subprocess.Popen, start_new_session=True))
        return App(serve(config.agent(bank.over_stdio())), model, {"model": "default"})


def test_ctrl_c_does_not_reach_the_server_that_has_a_call(in_a_terminal, bank):
    server, request = in_a_terminal.holdpoint, start_slow_call(in_a_terminal, bank)

    os.killpg(server.process.pid, signal.SIGINT)
    wait_until_draining(server)
    bank.gate.open()

    assert outline(request.result(PATIENCE)) == PAID
    assert server.process.wait(PATIENCE) == 0


def test_a_hangup_ends_nothing(in_a_terminal, bank):
    server, request = in_a_terminal.holdpoint, start_slow_call(in_a_terminal, bank)

    os.killpg(server.process.pid, signal.SIGHUP)
    eventually(lambda: "the configuration was reloaded" in server.stderr, "the log to say so")
    bank.gate.open()

    assert outline(request.result(PATIENCE)) == PAID
    assert server.http.get("/readyz").status_code == 200
    assert bank.ledger == ["slow_pay ann"]


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGUSR2])
def test_the_signals_of_log_rotation_are_ignored(app, number):
    app.holdpoint.process.send_signal(number)

    eventually(lambda: f"{number.name} is ignored" in app.holdpoint.stderr, "the signal to be noted")
    assert app.send("Hello.").status == "completed"
