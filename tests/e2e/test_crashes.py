"""`kill -9` at each point of a turn."""

import openai
import pytest

from harness.config import rule
from harness.items import approval_requests, approve, approve_all, ending, mcp_calls, outline
from harness.replies import after, calls, lookup, pay, says, slow_pay
from harness.waiting import Gate, eventually, in_background


def test_a_pause_keeps_its_ids_across_kills_between_answers(app, model, bank):
    paused = app.provoke(pay("ann"), pay("bob"))
    first, second = approval_requests(paused)
    app.holdpoint.restart()
    partly = app.send([approve(first)], after=paused)
    waiting = app.holdpoint.holds(status="open")
    app.holdpoint.restart()

    assert app.holdpoint.holds(status="open", thread_id=waiting[0]["thread_id"]) == waiting
    assert approval_requests(app.retrieve(partly.id)) == [second]
    assert outline(app.send([approve(second)], after=partly)) == ["completed pay bob", "say Done."]
    assert bank.ledger == ["pay ann", "pay bob"]
    assert len(model.requests) == 2


def test_reading_a_pause_changes_nothing(app):
    paused = app.provoke(pay("ann"))
    app.holdpoint.restart()
    stored = app.holdpoint.stored_rows()

    assert app.retrieve(paused.id) == paused
    assert app.holdpoint.hold(approval_requests(paused)[0].id) in app.holdpoint.holds(status="open")
    assert app.holdpoint.stored_rows() == stored


@pytest.mark.parametrize("is_killed", [False, True], ids=["at once", "after a kill"])
def test_an_approval_request_is_stored_before_it_is_announced(app, model, bank, is_killed):
    model.script(calls(pay("ann")))

    with app.open_stream("Pay.") as stream:
        items = (event.item for event in stream if event.type == "response.output_item.added")
        request = next(item for item in items if item.type == "mcp_approval_request")
        if is_killed:
            app.holdpoint.restart()
        assert app.holdpoint.decide(request.id, "approve").status_code == 200

    model.wait_for_requests(2)
    assert bank.ledger == ["pay ann"]


def test_a_kill_inside_the_tool_leaves_its_outcome_unknown_and_never_resends(app, model, bank):
    paused = app.provoke(slow_pay("ann"))
    cut_off = in_background(app.send, approve_all(paused), after=paused)
    bank.gate.wait_until_reached()

    app.holdpoint.restart()
    assert isinstance(cut_off.exception(), openai.APIConnectionError)
    hold = app.holdpoint.wait_for_hold("unknown_outcome")
    app.holdpoint.restart()
    repeat = app.send(approve_all(paused), after=paused)

    assert (ending(repeat), outline(repeat)) == ("incomplete outcome_unknown", ["incomplete slow_pay ann"])
    assert hold["id"] in str(mcp_calls(repeat)[0].error)
    assert app.holdpoint.holds(status="open") == [hold]
    assert bank.ledger == ["slow_pay ann"]
    assert len(model.requests) == 1


def test_a_kill_inside_one_tool_keeps_the_results_of_the_others(app, model, bank):
    paused = app.provoke(pay("ann"), slow_pay("bob"))
    first, second = approval_requests(paused)
    partly = app.send([approve(first)], after=paused)
    app.holdpoint.decide(second.id, "approve")
    bank.gate.wait_until_reached()

    app.holdpoint.restart()
    app.holdpoint.decide(app.holdpoint.wait_for_hold("unknown_outcome")["id"], "substitute", value="it went")

    assert outline(app.send([], after=partly))[-1] == "say Done."
    assert model.requests[1].results == ["paid ann", "it went"]
    assert bank.ledger == ["pay ann", "slow_pay bob"]


def test_a_kill_inside_the_model_request_after_a_tool_carries_on_unprompted(app, model, bank):
    paused = app.provoke(pay("ann"))
    model.script(after(gate := Gate(), says("Never heard.")))
    in_background(app.send, approve_all(paused), after=paused)
    gate.wait_until_reached()

    app.holdpoint.restart()
    model.wait_for_requests(3)

    assert outline(app.send(approve_all(paused), after=paused)) == ["completed pay ann", "say Done."]
    assert model.requests[2].body == model.requests[1].body
    assert len(model.requests) == 3
    assert bank.ledger == ["pay ann"]


def test_a_kill_inside_the_first_model_request_carries_on_to_the_pause(serve_agent, model, bank):
    app = serve_agent(rule("bank/lookup", "allow"))
    model.script(after(gate := Gate(), says("Never heard.")), calls(lookup("ann")), calls(pay("ann")))
    with app.open_stream("Pay.") as stream:
        started = next(stream).response
        gate.wait_until_reached()
        app.holdpoint.restart()

    app.holdpoint.wait_for_hold("approval")

    assert outline(app.retrieve(started.id)) == ["completed lookup ann", "ask pay ann"]
    assert bank.ledger == ["lookup ann"]


def test_half_a_reply_is_forgotten_after_a_kill(app, model):
    model.script(says("Half a ", Gate(), "reply."), says("A whole reply."))
    with app.open_stream("Hello.") as stream:
        started = next(stream).response
        next(event for event in stream if event.type == "response.output_text.delta")
        app.holdpoint.restart()

    eventually(lambda: app.retrieve(started.id).status == "completed", "the response to complete")
    app.send("Again.", after=started)

    assert outline(app.retrieve(started.id)) == ["say A whole reply."]
    assert model.requests[-1].transcript == ["user: Hello.", "assistant: A whole reply.", "user: Again."]


def test_a_kill_straight_after_a_decision_never_loses_it_or_pays_twice(app, model, bank):
    (request,) = approval_requests(app.provoke(pay("ann")))

    assert app.holdpoint.decide(request.id, "approve").status_code == 200
    app.holdpoint.restart()

    assert app.holdpoint.hold(request.id)["status"] == "decided"
    # Where the kill fell decides which of these it is.
    if ending(app.send([approve(request)])) == "completed":
        assert bank.ledger == ["pay ann"]
    else:
        assert [hold["kind"] for hold in app.holdpoint.holds(status="open")] == ["unknown_outcome"]
        assert bank.ledger in ([], ["pay ann"])
