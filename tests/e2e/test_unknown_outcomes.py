"""A call was sent, and its result did not come back."""

import itertools

import pytest

from harness.app import error_in, refused
from harness.bank import text_result
from harness.config import rule, tool_options
from harness.items import approval_requests, approve_all, ending, mcp_calls, outline
from harness.replies import calls, pay, slow_pay
from harness.waiting import Gate, eventually, in_background

UNGATED = rule("bank/slow_pay", "allow")
# Long enough for a call to reach the bank on a busy machine.
IMPATIENT = tool_options("slow_pay", timeout="1s")


@pytest.fixture
def lost(app, bank):
    """The response and the hold for an approved call that a kill cut off. The bank answers again."""
    paused = app.provoke(slow_pay("ann"))
    in_background(app.send, approve_all(paused), after=paused)
    bank.gate.wait_until_reached()
    app.holdpoint.restart()
    bank.gate.open()
    return app.send(approve_all(paused), after=paused), app.holdpoint.wait_for_hold("unknown_outcome")


def kill_inside_the_tool(app, bank, *, is_gated):
    app.model.script(calls(slow_pay("ann")))
    with app.open_stream("Pay."):
        if is_gated:
            app.holdpoint.decide(app.holdpoint.wait_for_hold("approval")["id"], "approve")
        bank.gate.wait_until_reached()
        app.holdpoint.restart()


def test_the_hold_says_which_call_is_in_doubt_and_why(lost):
    response, hold = lost

    assert (hold["server"], hold["tool"], hold["arguments"]) == ("bank", "slow_pay", {"to": "ann"})
    assert hold["reason"]
    assert approval_requests(response) == []


def test_retry_sends_the_call_exactly_once_more(app, model, bank, lost):
    response, hold = lost

    assert [app.holdpoint.decide(hold["id"], "retry").status_code for _ in range(2)] == [200, 200]

    assert outline(app.send([], after=response)) == ["completed slow_pay ann", "say Done."]
    assert bank.ledger == ["slow_pay ann"] * 2
    assert model.requests[1].results == ["paid ann"]
    assert app.retrieve(response.id) == response


def test_substitute_tells_the_model_what_really_happened(app, model, bank, lost):
    response, hold = lost

    app.holdpoint.decide(hold["id"], "substitute", value={"paid": True})

    assert outline(app.send([], after=response)) == ["completed slow_pay ann", "say Done."]
    assert bank.ledger == ["slow_pay ann"]
    assert model.requests[1].results == ['{"paid":true}']


def test_abandon_tells_the_model_that_the_outcome_is_unknown(app, model, bank, lost):
    response, hold = lost

    app.holdpoint.decide(hold["id"], "abandon")

    done = app.send([], after=response)
    assert (done.status, outline(done)) == ("completed", ["incomplete slow_pay ann", "say Done."])
    assert bank.ledger == ["slow_pay ann"]
    assert "unknown" in model.requests[1].results[0]
    error_in(app.holdpoint.decide(hold["id"], "retry"), 409, "abandon")


def test_an_approval_cannot_resend_the_call(app, bank, lost):
    response, hold = lost
    approval = {"type": "mcp_approval_response", "approval_request_id": hold["id"], "approve": True}

    with refused(400, "retry"):
        app.send([approval], after=response)
    error_in(app.holdpoint.decide(hold["id"], "approve"), 400, "retry")

    assert app.holdpoint.hold(hold["id"])["status"] == "open"
    assert bank.ledger == ["slow_pay ann"]


def test_a_message_cannot_pass_over_an_unknown_outcome(app, model, lost):
    response, hold = lost

    with refused(400, hold["id"]):
        app.send("Try again.", after=response)

    assert len(model.requests) == 1


def test_a_retry_that_cannot_reach_the_server_leaves_the_outcome_unknown(app, serve, model, bank, lost):
    response, hold = lost
    serve({"mcp": {"bank": bank.over_http()}}, IMPATIENT)
    bank.stop()

    app.holdpoint.decide(hold["id"], "retry")

    assert app.holdpoint.wait_for_hold("unknown_outcome")["id"] != hold["id"]
    assert len(model.requests) == 1
    assert app.retrieve(response.id) == response


def test_a_server_that_drops_the_connection_leaves_the_outcome_unknown(app, bank):
    paused = app.provoke(slow_pay("ann"))
    resumed = in_background(app.send, approve_all(paused), after=paused)
    bank.gate.wait_until_reached()

    bank.stop()
    bank.start()

    assert ending(resumed.result()) == "incomplete outcome_unknown"
    assert bank.ledger == ["slow_pay ann"]


@pytest.mark.parametrize(
    ("pieces", "is_gated"),
    [([UNGATED], False), ([tool_options("slow_pay", on_unknown="tell_model")], True)],
    ids=["by default if ungated", "as configured if gated"],
)
def test_tell_model_goes_on_without_asking_anyone(serve_agent, model, bank, pieces, is_gated):
    app = serve_agent(*pieces)

    kill_inside_the_tool(app, bank, is_gated=is_gated)

    model.wait_for_requests(2)
    assert "unknown" in model.requests[1].results[0]
    assert app.holdpoint.holds(status="open") == []
    assert bank.ledger == ["slow_pay ann"]


def test_ask_raises_a_hold_even_for_an_ungated_call(serve_agent, model, bank):
    app = serve_agent(UNGATED, tool_options("slow_pay", on_unknown="ask"))

    kill_inside_the_tool(app, bank, is_gated=False)

    assert app.holdpoint.wait_for_hold("unknown_outcome")["tool"] == "slow_pay"
    assert len(model.requests) == 1
    assert bank.ledger == ["slow_pay ann"]


def test_a_tool_that_is_safe_to_repeat_is_sent_again_unaided(serve_agent, model, bank):
    app = serve_agent(tool_options("slow_pay", on_unknown="retry"))

    kill_inside_the_tool(app, bank, is_gated=True)
    bank.gate.open()

    model.wait_for_requests(2)
    assert model.requests[1].results == ["paid ann"]
    assert bank.ledger == ["slow_pay ann"] * 2


def test_unaided_repeats_stop_at_three_attempts_however_often_the_server_is_killed(serve_agent, bank):
    app = serve_agent(tool_options("slow_pay", on_unknown="retry"))

    kill_inside_the_tool(app, bank, is_gated=True)
    for attempt in (2, 3):
        bank.gate.wait_until_reached(attempt)
        app.holdpoint.restart()

    app.holdpoint.wait_for_hold("unknown_outcome")
    assert bank.ledger == ["slow_pay ann"] * 3


def test_a_timeout_makes_the_outcome_unknown_and_a_late_result_settles_it(serve_agent, model, bank):
    app = serve_agent(IMPATIENT)
    paused = app.provoke(slow_pay("ann"))
    timed_out = app.send(approve_all(paused), after=paused)
    (hold,) = app.holdpoint.holds(status="open")
    assert ending(timed_out) == "incomplete outcome_unknown"
    assert hold["id"] in str(mcp_calls(timed_out)[0].error)

    bank.gate.open()
    model.wait_for_requests(2)

    assert app.holdpoint.hold(hold["id"])["status"] == "cancelled"
    error_in(app.holdpoint.decide(hold["id"], "retry"), 409)
    assert outline(app.send([], after=timed_out)) == ["completed slow_pay ann", "say Done."]
    assert model.requests[1].results == ["paid ann"]
    assert bank.ledger == ["slow_pay ann"]


def test_a_result_that_comes_after_the_decision_is_recorded_but_changes_no_history(serve_agent, model, bank):
    app = serve_agent(IMPATIENT)
    paused = app.provoke(slow_pay("ann"))
    timed_out = app.send(approve_all(paused), after=paused)
    app.holdpoint.decide(app.holdpoint.wait_for_hold("unknown_outcome")["id"], "substitute", value="it went")
    done = app.send([], after=timed_out)

    bank.gate.open()
    eventually(lambda: b"paid ann" in app.holdpoint.stored_bytes(), "the late result to be stored")
    app.send("Sure?", after=done)

    assert [request.results for request in model.requests] == [[], ["it went"], ["it went"]]
    assert app.retrieve(done.id) == done


@pytest.fixture
def attempts(bank):
    """A gate for each attempt at `slow_pay`, and what that attempt answers once its gate is open."""
    gates, results = [Gate(), Gate()], ["paid ann", "paid ann"]
    arrivals = itertools.count()

    def behaviour(_arguments):
        # On a slow machine the second may time out too, and be repeated.
        attempt = min(next(arrivals), 1)
        gates[attempt].pass_through()
        return results[attempt]

    bank.offer("slow_pay", behaviour)
    yield gates, results
    for gate in gates:
        gate.open()


def test_a_late_error_of_the_first_attempt_leaves_the_second_in_doubt(serve_agent, model, attempts):
    (first, second), results = attempts
    results[0] = text_result("the line was busy", is_error=True)
    app = serve_agent(IMPATIENT)
    paused = app.provoke(slow_pay("ann"))
    app.send(approve_all(paused), after=paused)
    app.holdpoint.decide(app.holdpoint.wait_for_hold("unknown_outcome")["id"], "retry")
    second.wait_until_reached()
    hold = app.holdpoint.wait_for_hold("unknown_outcome")

    first.open()
    eventually(lambda: b"the line was busy" in app.holdpoint.stored_bytes(), "the late error to be stored")

    assert app.holdpoint.hold(hold["id"])["status"] == "open"
    second.open()
    model.wait_for_requests(2)
    assert model.requests[1].results == ["paid ann"]


def test_a_late_success_settles_a_call_that_is_being_repeated(serve_agent, model, attempts):
    (first, second), _ = attempts
    app = serve_agent(UNGATED, tool_options("slow_pay", timeout="3s", on_unknown="retry"))
    done = in_background(app.provoke, slow_pay("ann"))
    second.wait_until_reached()

    first.open()

    assert outline(done.result()) == ["completed slow_pay ann", "say Done."]
    assert model.requests[1].results == ["paid ann"]


def test_the_error_of_a_repeat_does_not_hide_the_first_attempt(app, model, bank, lost):
    response, hold = lost
    bank.offer("slow_pay", lambda _: text_result("already paid", is_error=True))

    app.holdpoint.decide(hold["id"], "retry")
    app.send([], after=response)

    assert "earlier attempt may have taken effect" in model.requests[1].results[0]
    assert "already paid" in model.requests[1].results[0]


@pytest.mark.parametrize(("options", "sent"), [({}, 1), ({"on_unknown": "tell_model"}, 2)])
def test_a_model_that_repeats_a_lost_call_needs_an_approval(serve_agent, model, bank, options, sent):
    app = serve_agent(rule("bank/*", "allow"), tool_options("slow_pay", timeout="1s", **options))
    model.script(calls(slow_pay("ann")), calls(slow_pay("ann"), pay("bob")))

    response = app.send("Pay.")

    assert sorted(bank.ledger) == ["pay bob", *["slow_pay ann"] * sent]
    assert ("ask slow_pay ann" in outline(response)) == (sent == 1)
