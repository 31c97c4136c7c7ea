"""A person can say that a call failed, at every door, and nothing then goes on as if it had worked."""

import json

import pytest

from harness.agui import Tab
from harness.app import error_in
from harness.cli import Cli
from harness.config import rule
from harness.items import approval_requests
from harness.replies import pay
from harness.team import graph, paying

FAILED = {"action": "substitute", "error": "No money moved."}


@pytest.fixture
def lost(serve_workflow, bank):
    """A graph whose payment was cut off by `kill -9`. Gives its client and its hold."""
    nodes = {
        "pay": paying("ann", "slow_pay", next="ship", on_error="chase"),
        "ship": paying("shipper"),
        "chase": paying("collector"),
    }
    app = serve_workflow(graph(nodes), rule("bank/*", "allow"))
    with app.open_stream("Pay.") as stream:
        started = next(stream).response
        bank.gate.wait_until_reached()
        app.holdpoint.restart()
    return app, started, app.holdpoint.wait_for_hold("unknown_outcome")


@pytest.mark.parametrize("door", ["api", "responses", "ag_ui", "cli", "chat"])
def test_a_graph_takes_on_error_after_a_failure_is_entered(lost, bank, agui_client, threads, door):
    app, started, hold = lost

    match door:
        case "api":
            assert app.holdpoint.decide(hold["id"], **FAILED).json()["decision"] == FAILED
        case "responses":
            answer = {"type": "function_call_output", "call_id": hold["id"], "output": json.dumps(FAILED)}
            app.send([answer], after=started)
        case "ag_ui":
            Tab(agui_client, app.holdpoint, "flow", hold["thread_id"]).reloaded().answer(FAILED)
        case "cli":
            said = Cli(app.holdpoint)("holds", "substitute", hold["id"], "--error", FAILED["error"])
            assert "recorded as failed" in said.out
        case "chat":
            Cli(app.holdpoint)("chat", "--thread", hold["thread_id"], input=f"fail {FAILED['error']}\n")

    steps = threads.wait_until(hold["thread_id"], "idle")["steps"]
    assert bank.ledger == ["slow_pay ann", "pay collector"]
    assert (steps[1]["status"], FAILED["error"] in json.dumps(steps[1]["output"])) == ("failed", True)


def test_the_model_is_told_of_a_failure_and_the_call_is_not_sent(app, model, bank):
    paused = app.provoke(pay("ann"))
    hold = approval_requests(paused)[0].id

    error_in(app.holdpoint.decide(hold, **FAILED, value="paid"), 400, "not both", param="error")
    error_in(app.holdpoint.decide(hold, "substitute", error={"code": 1}), 400, param="error")
    for empty in ("", " \n"):
        error_in(app.holdpoint.decide(hold, "substitute", error=empty), 400, param="error")
    assert [app.holdpoint.decide(hold, **FAILED).status_code for _ in range(2)] == [200, 200]
    error_in(app.holdpoint.decide(hold, "substitute", value=FAILED["error"]), 409, code="already_decided")

    shown = app.send([], after=paused).output[0]
    assert (shown.type, shown.status) == ("mcp_call", "failed")
    assert model.requests[-1].results == ["A person reports that this call failed: No money moved."]
    assert bank.calls == []
