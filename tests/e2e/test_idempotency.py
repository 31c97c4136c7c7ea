"""`Idempotency-Key` makes a first request safe to repeat."""

from functools import partial

import pytest

from harness.app import refused
from harness.items import approve_all, outline, replay, user
from harness.replies import calls, fails, lookup, pay, says
from harness.waiting import Gate, at_once, in_background


def with_key(app, key="key-1"):
    return app.using(extra_headers={"Idempotency-Key": key})


@pytest.mark.parametrize("store", [True, False])
def test_the_same_key_gets_the_same_response_also_after_a_kill(mixed_app, model, bank, store):
    app = with_key(mixed_app).using(store=store)
    paused = app.provoke(lookup("ann"), pay("ann"))
    app.holdpoint.restart()

    assert app.send("Pay.") == paused
    assert bank.ledger == ["lookup ann"]
    assert len(model.requests) == len(app.holdpoint.holds()) == 1


def test_simultaneous_requests_with_one_key_are_one_run(mixed_app, model, bank):
    model.script(calls(lookup("ann")))

    copies = at_once(*[partial(with_key(mixed_app).send, "Look.")] * 8)

    assert copies == [copies[0]] * 8
    assert bank.ledger == ["lookup ann"]
    assert len(model.requests) == 2


def test_a_key_recovers_a_request_that_a_kill_cut_off(mixed_app, model, bank):
    app = with_key(mixed_app)
    model.script(calls(lookup("ann")), says(gate := Gate(), "Never heard."))
    in_background(app.send, "Look.")
    gate.wait_until_reached()
    app.holdpoint.restart()

    assert outline(app.send("Look.")) == ["completed lookup ann", "say Done."]
    assert bank.ledger == ["lookup ann"]


def test_a_key_retries_a_failed_model_request_without_its_tools(mixed_app, model, bank):
    app = with_key(mixed_app)
    model.script(calls(lookup("ann")), fails(500))
    with refused(424):
        app.send("Look.")

    assert outline(app.send("Look.")) == ["completed lookup ann", "say Done."]
    assert bank.ledger == ["lookup ann"]


@pytest.mark.parametrize("place", ["chain", "branch", "conversation"])
def test_a_key_covers_later_turns_too(app, model, place):
    if place == "conversation":
        app = app.using(conversation=app.holdpoint.client.conversations.create().id)
    else:
        app = app.using(previous_response_id=app.send("One.").id)
    if place == "branch":
        app.send("Elsewhere.")
    second = with_key(app).send("Two.")
    asked = len(model.requests)

    assert with_key(app).send("Two.") == second
    assert len(model.requests) == asked


def test_a_key_with_another_body_is_a_conflict(app, model):
    with_key(app).send("One.")

    with refused(409, "key") as refusal:
        with_key(app).send("Two.")

    assert refusal.headers["x-should-retry"] == "false"
    assert len(model.requests) == 1


def test_another_key_is_another_run(app):
    assert with_key(app, "a").send("Hello.").id != with_key(app, "b").send("Hello.").id


def test_a_refused_request_does_not_use_up_its_key(app):
    with refused(400):
        with_key(app).send("Hello.", temperature="warm")

    assert outline(with_key(app).send("Hello.")) == ["say Done."]


def test_a_key_is_answered_while_the_requests_server_is_down(app, bank):
    paused = with_key(app).provoke(pay("ann"))
    bank.stop()
    app.holdpoint.restart()

    assert with_key(app).send("Pay.") == paused


def test_a_key_covers_a_replay_that_brings_a_decision_and_a_message(app, model):
    paused = app.provoke(pay("ann"))
    history = [user("Pay."), *replay(paused), *approve_all(paused), user("Then stop.")]

    assert with_key(app).send(history) == with_key(app).send(history)
    assert len(model.requests) == 2
