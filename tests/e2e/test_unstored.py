"""`store: false` writes nothing, unless there is a call to run or a hold to raise."""

import pytest

from harness.app import App, error_in, refused
from harness.config import MODEL
from harness.items import approval_requests, approve_all, function, outline, user
from harness.replies import call, lookup, pay
from harness.waiting import eventually


@pytest.fixture
def app(app):
    return app.using(store=False)


def test_a_plain_answer_or_a_function_call_writes_nothing(app):
    stored = app.holdpoint.stored_rows()

    answered = app.send("Hello.")
    asked = app.provoke(call("notify", to="ann"), tools=[function("notify")])

    assert (answered.to_dict()["store"], outline(answered)) == (False, ["say Done."])
    assert outline(asked) == ["function notify ann"]
    assert app.holdpoint.stored_rows() == stored


def test_a_response_can_be_neither_retrieved_nor_chained_even_if_it_paused(app):
    for response in (app.send("Hello."), app.provoke(pay("ann"))):
        with refused(404):
            app.retrieve(response.id)
        with refused(400, code="previous_response_not_found"):
            app.send("More.", after=response)


def test_a_pause_is_kept_and_its_id_alone_answers_it(app, model, bank):
    paused = app.provoke(pay("ann"))
    app.holdpoint.restart()

    done = app.send([user("Pay."), *approve_all(paused)])

    assert outline(done) == ["completed pay ann", "say Done."]
    assert bank.ledger == ["pay ann"]
    assert len(model.requests) == 2


def test_an_ungated_call_is_on_disk_before_it_is_sent(app, bank):
    bank.offer("lookup", lambda _: f"on disk: {b'a-rare-name' in app.holdpoint.stored_bytes()}")

    app.provoke(lookup("a-rare-name"), tools=[bank.as_tool("never")])

    assert app.model.requests[1].results == ["on disk: True"]


def test_an_unstored_turn_leaves_no_trace_on_the_stored_response_before_it(app, model):
    first = app.send("One.", store=True)

    app.send("Off the record.", after=first)
    app.send("Two.", after=first, store=True)

    assert [request.texts("user") for request in model.requests[1:]] == [
        ["One.", "Off the record."],
        ["One.", "Two."],
    ]
    assert b"Off the record." not in app.holdpoint.stored_bytes()


def test_an_idle_unstored_pause_is_erased_and_a_stored_one_is_not(serve, model, bank):
    holdpoint = serve({"server": {"unstored_retention": "1s"}})
    app = App(holdpoint, model, {"model": MODEL, "tools": [bank.as_tool()]})
    kept = app.provoke(pay("ann"))
    (erased,) = approval_requests(app.provoke(pay("bob"), store=False))

    eventually(lambda: len(holdpoint.holds(status="open")) == 1, "the unstored hold to expire")

    error_in(holdpoint.decide(erased.id, "approve"), 404)
    app.send(approve_all(kept), after=kept)
    assert bank.ledger == ["pay ann"]
