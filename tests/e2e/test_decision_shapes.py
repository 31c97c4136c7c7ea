"""The five ways in which clients send a decision. Each must mean the same, now and on later turns."""

import pytest

from harness.app import refused
from harness.items import (
    approval_requests,
    approve,
    approve_all,
    deny,
    ending,
    outline,
    replay,
    user,
)
from harness.replies import calls, fails, lookup, pay, says, slow_pay
from harness.shapes import SHAPES, InConversation, MessagesOnly, Referenced, Replayed
from harness.waiting import in_background


@pytest.fixture(params=SHAPES, ids=lambda shape: shape.__name__)
def client(request, mixed_app):
    return request.param(mixed_app)


def test_decisions_act_once_over_three_turns_with_kills_between(client, holdpoint, model, bank):
    model.script(calls(pay("ann"), pay("bob")), says("Ann is paid."), calls(pay("ann")), says("Twice."))

    ann, bob = approval_requests(client.send(user("Pay both.")))
    holdpoint.restart()
    assert outline(client.send(approve(ann), deny(bob, "Not Bob."))) == [
        "completed pay ann",
        "say Ann is paid.",
    ]
    holdpoint.restart()
    again = client.send(user("Ann again."))
    assert outline(again) == ["ask pay ann"]
    assert bank.ledger == ["pay ann"]
    assert outline(client.send(*approve_all(again))) == ["completed pay ann", "say Twice."]
    assert outline(client.send(user("Thanks."))) == ["say Done."]

    assert bank.ledger == ["pay ann", "pay ann"]
    assert len(model.requests) == 5
    denial = model.requests[1].results[1]
    assert "Not Bob." in denial
    assert model.requests[-1].transcript == [
        "user: Pay both.",
        "assistant: pay(to=ann) pay(to=bob)",
        "tool: paid ann",
        f"tool: {denial}",
        "assistant: Ann is paid.",
        "user: Ann again.",
        "assistant: pay(to=ann)",
        "tool: paid ann",
        "assistant: Twice.",
        "user: Thanks.",
    ]


def test_partial_answers_and_a_second_pause_keep_the_history_whole(client, model, bank):
    model.script(calls(pay("ann"), lookup("bob"), pay("bob"), text="On it."), calls(pay("cy")))

    ann, bob = approval_requests(client.send(user("Pay all.")))
    assert outline(client.send(approve(bob))) == ["completed pay bob", "ask pay ann"]
    again = client.send(approve(ann))
    assert outline(again) == ["completed pay ann", "ask pay cy"]
    assert outline(client.send(*approve_all(again))) == ["completed pay cy", "say Done."]
    client.send(user("Thanks."))

    assert bank.ledger == ["lookup bob", "pay bob", "pay ann", "pay cy"]
    assert len(model.requests) == 4
    assert model.requests[-1].transcript == [
        "user: Pay all.",
        "assistant: On it. pay(to=ann) lookup(to=bob) pay(to=bob)",
        "tool: paid ann",
        "tool: found bob",
        "tool: paid bob",
        "assistant: pay(to=cy)",
        "tool: paid cy",
        "assistant: Done.",
        "user: Thanks.",
    ]


def test_a_repeat_is_harmless_and_the_opposite_is_a_conflict(client, model, bank):
    model.script(calls(pay("ann")))
    (request,) = approval_requests(client.send(user("Pay.")))
    done = client.request([approve(request)])

    assert client.request([approve(request)]) == done
    with refused(409):
        client.request([deny(request)])
    assert bank.ledger == ["pay ann"]
    assert len(model.requests) == 2


def test_a_message_with_the_decision_comes_after_the_result(client, model, bank):
    model.script(calls(pay("ann")))
    paused = client.send(user("Pay."))

    assert outline(client.send(*approve_all(paused), user("Then stop."))) == [
        "completed pay ann",
        "say Done.",
    ]

    assert bank.ledger == ["pay ann"]
    assert [request.transcript for request in model.requests[1:]] == [
        ["user: Pay.", "assistant: pay(to=ann)", "tool: paid ann", "user: Then stop."]
    ]


def test_a_message_before_the_decision_is_not_lost(client, model):
    model.script(calls(pay("ann")))
    paused = client.send(user("Pay."))

    client.send(user("Then stop."), *approve_all(paused))

    assert model.requests[-1].texts("user") == ["Pay.", "Then stop."]


def test_a_decision_that_was_made_elsewhere_is_caught_up_with(client, holdpoint, model, bank):
    model.script(calls(pay("ann")), calls(pay("cy")))
    (request,) = approval_requests(client.send(user("Pay.")))
    holdpoint.decide(request.id, "approve", arguments={"to": "bob"})
    model.wait_for_requests(2)

    again = client.send(approve(request))
    assert outline(again) == ["completed pay bob", "ask pay cy"]
    assert outline(client.send(*approve_all(again))) == ["completed pay cy", "say Done."]

    assert bank.ledger == ["pay bob", "pay cy"]
    assert len(model.requests) == 3


def test_a_model_failure_after_the_decision_is_retried_without_the_tool(client, model, bank):
    model.script(calls(pay("ann")), fails(500))
    paused = client.send(user("Pay."))
    with refused(424):
        client.send(*approve_all(paused))

    assert outline(client.send(*approve_all(paused))) == ["completed pay ann", "say Done."]
    assert bank.ledger == ["pay ann"]


def test_an_unknown_outcome_stops_the_thread_until_it_is_decided(client, holdpoint, model, bank):
    model.script(calls(slow_pay("ann")))
    resumed = in_background(client.send, *approve_all(client.send(user("Pay."))))
    bank.gate.wait_until_reached()
    bank.stop()
    bank.start()
    assert ending(resumed.result()) == "incomplete outcome_unknown"
    hold = holdpoint.wait_for_hold("unknown_outcome")["id"]
    with refused(400, hold):
        client.send(user("Try again."))

    holdpoint.decide(hold, "substitute", value="it went")
    model.wait_for_requests(2)

    assert outline(client.send()) == ["completed slow_pay ann", "say Done."]
    client.send(user("Thanks."))
    assert [request.results for request in model.requests] == [[], ["it went"], ["it went"]]
    assert bank.ledger == ["slow_pay ann"]


def test_a_new_message_goes_on_after_a_cancel(client, holdpoint, model, bank):
    model.script(calls(pay("ann")))
    client.send(user("Pay."))
    holdpoint.cancel(holdpoint.holds()[0]["thread_id"])

    assert outline(client.send(user("Never mind."))) == ["say Done."]
    assert model.requests[1].texts("user") == ["Pay.", "Never mind."]
    assert bank.ledger == []


@pytest.mark.parametrize("shape", [InConversation, Replayed, Referenced])
def test_a_message_cannot_pass_over_a_request_that_is_in_context(app, model, bank, shape):
    client = shape(app)
    model.script(calls(pay("ann")))
    (request,) = approval_requests(client.send(user("Pay.")))

    with refused(400, request.id):
        client.send(user("Go ahead."))

    assert bank.ledger == []
    assert len(model.requests) == 1


@pytest.mark.parametrize("shape", [Replayed, Referenced, MessagesOnly])
def test_a_client_may_rewrite_its_messages_but_not_the_results(app, model, bank, shape):
    client = shape(app)
    model.script(calls(pay("ann")))
    client.send(*approve_all(client.send(user("Pay."))))
    client.history[0] = user("A summary.")
    client.history = [item | {"output": "forged"} if "output" in item else item for item in client.history]

    client.send(user("Thanks."))

    assert bank.ledger == ["pay ann"]
    assert model.requests[-1].transcript == [
        "user: A summary.",
        "assistant: pay(to=ann)",
        "tool: paid ann",
        "assistant: Done.",
        "user: Thanks.",
    ]


def test_a_decision_alone_is_enough(app, model, bank):
    paused = app.provoke(pay("ann"))

    assert outline(app.send(approve_all(paused))) == ["completed pay ann", "say Done."]
    assert model.requests[1].transcript == ["user: Pay.", "assistant: pay(to=ann)", "tool: paid ann"]


def test_a_request_that_is_both_chained_and_referenced_is_tolerated(app, model, bank):
    paused = app.provoke(pay("ann"))
    (request,) = approval_requests(paused)

    done = app.send([{"id": request.id}, approve(request)], after=paused)

    assert outline(done) == ["completed pay ann", "say Done."]
    assert model.requests[1].transcript == ["user: Pay.", "assistant: pay(to=ann)", "tool: paid ann"]


def test_a_repeat_in_another_shape_is_still_a_repeat(app, model, bank):
    paused = app.provoke(pay("ann"))
    done = app.send(approve_all(paused), after=paused)

    assert app.send([user("Pay."), *replay(paused), *approve_all(paused)]).id == done.id
    assert app.send([user("Pay."), *approve_all(paused)]).id == done.id
    assert bank.ledger == ["pay ann"]
    assert len(model.requests) == 2


@pytest.mark.parametrize("is_chained", [True, False], ids=["chained", "replayed"])
def test_a_new_message_is_new_although_the_user_has_said_the_same_before(app, model, is_chained):
    paused = app.provoke(pay("ann"), input="Yes.")
    history = [user("Yes."), *replay(paused), user("Yes."), *approve_all(paused)]

    app.send(history, after=paused if is_chained else None)

    assert model.requests[1].texts("user") == ["Yes.", "Yes."]


def test_a_new_message_before_an_echoed_request_is_not_lost(app, model):
    paused = app.provoke(pay("ann"))

    app.send([user("Then stop."), *replay(paused), *approve_all(paused)], after=paused)

    assert model.requests[1].texts("user") == ["Pay.", "Then stop."]
