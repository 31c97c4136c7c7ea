"""A SQLite store that may have gone back in time, since its mark is missing."""

import pytest

from harness import config
from harness.agui import Tab
from harness.app import App, error_in
from harness.items import approval_requests, approve_all, outline
from harness.replies import after, calls, lookup, pay, says, slow_pay
from harness.restores import is_in_doubt, lose_mark, store_actions, store_command
from harness.threads import ok
from harness.waiting import Gate, eventually

ALLOW_LOOKUP = config.rule("bank/lookup", "allow")


@pytest.fixture
def app(serve_agent) -> App:
    return serve_agent(ALLOW_LOOKUP)


def test_old_calls_wait_and_new_work_goes_on_until_it_is_confirmed(app, bank, threads):
    server, paused = app.holdpoint, app.provoke(pay("ann"))
    old = threads.newest()

    lose_mark(server)

    assert is_in_doubt(server)
    assert "the store is in doubt" in server.holds()[0]["notice"]
    eventually(lambda: "may have lost recent work" in server.stderr, "the warning")
    assert "may have lost recent work" in server.http.get("/").text
    assert "may have lost recent work" in store_command(server, "verify")
    assert app.send(approve_all(paused), after=paused).incomplete_details.reason == "suspended"
    fresh = app.provoke(pay("bob"))
    assert server.holds()[0]["notice"] is None
    app.send(approve_all(fresh), after=fresh)
    server.restart()
    assert (threads.ids(status="suspended"), bank.ledger) == ([old], ["pay bob"])
    for escape in ("move", "fork"):
        error_in(threads.request("POST", f"/{old}/{escape}"), 409, "in doubt", code="thread_suspended")

    store_command(server, "confirm")

    threads.wait_until(old, "idle")
    assert outline(app.send(approve_all(paused), after=paused)) == ["completed pay ann", "say Done."]
    assert (bank.ledger, is_in_doubt(server)) == (["pay bob", "pay ann"], False)
    assert store_actions(server) == ["store_in_doubt", "store_confirmed"]
    assert "problems 0" in store_command(server, "verify")


def test_declaring_it_rewound_spares_the_new_work(app, bank):
    server, old = app.holdpoint, app.provoke(pay("ann"), pay("bob"))
    approved, denied = approval_requests(old)
    lose_mark(server)
    ok(server.decide(approved.id, "approve"))
    ok(server.decide(denied.id, "deny", reason="fraud"))
    fresh = app.provoke(pay("cy"))

    store_command(server, "rewound")

    eventually(lambda: len(server.holds(status="open", kind="unknown_outcome")) == 2, "both to be unknown")
    reasons = {hold["arguments"]["to"]: hold["reason"] for hold in server.holds(kind="unknown_outcome")}
    assert ("approves it" in reasons["ann"], "local had denied it (fraud)" in reasons["bob"]) == (
        False,
        True,
    )
    assert outline(app.send(approve_all(fresh), after=fresh)) == ["completed pay cy", "say Done."]
    assert (bank.ledger, is_in_doubt(server)) == (["pay cy"], False)


def test_a_cancelled_call_is_not_said_to_have_not_run(app, model, threads):
    server, paused = app.holdpoint, app.provoke(pay("ann"))
    lose_mark(server)

    ok(server.cancel(threads.newest()))

    app.send("Well?", after=paused)
    assert "unknown" in model.requests[-1].results[0]


def test_a_model_is_not_asked_again_and_a_background_response_waits(app, model, bank, threads):
    server = app.holdpoint
    model.script(after(gate := Gate(), says("Lost.")), calls(lookup("ann")))
    queued = app.send("Find Ann.", background=True)
    gate.wait_until_reached()

    lose_mark(server)

    threads.wait_until(threads.newest(), "suspended")
    assert (app.retrieve(queued.id).status, len(model.requests)) == ("in_progress", 1)
    store_command(server, "confirm")
    threads.wait_until(threads.newest(), "idle")
    assert outline(app.retrieve(queued.id)) == ["completed lookup ann", "say Done."]


def test_a_remembered_approval_is_suspended_and_comes_back(app, bank):
    server, paused = app.holdpoint, app.provoke(pay("ann"))
    ok(server.decide(approval_requests(paused)[0].id, "approve", remember=True))
    done = app.send([], after=paused)
    lose_mark(server)

    asked = app.provoke(pay("bob"), after=done)

    assert outline(asked) == ["ask pay bob"]
    done = app.send(approve_all(asked), after=asked)
    store_command(server, "confirm")
    assert outline(app.provoke(pay("cy"), after=done)) == ["completed pay cy", "say Done."]


def test_a_lost_call_is_not_retried_by_itself(serve_agent, bank):
    app = serve_agent(config.tool_options("slow_pay", on_unknown="retry", timeout="1s"))
    app.send("Hello.")
    lose_mark(app.holdpoint)
    paused = app.provoke(slow_pay("ann"))

    assert app.send(approve_all(paused), after=paused).incomplete_details.reason == "outcome_unknown"
    assert bank.ledger == ["slow_pay ann"]


def test_a_tab_is_told_why_nothing_happens(app, agui_client, model, bank):
    tab = Tab(agui_client, app.holdpoint)
    model.script(calls(pay("ann")))
    tab.say("Pay.")
    lose_mark(app.holdpoint)

    (error,) = tab.answer(fails=True).all("RUN_ERROR")

    assert (error["code"], bank.ledger) == ("thread_suspended", [])


def test_the_doubt_survives_a_copy_to_postgresql(app, bank, threads, open_database):
    server, paused, database = app.holdpoint, app.provoke(pay("ann")), open_database()
    lose_mark(server)
    server.kill()

    store_command(server, "copy", database.url)

    server.store = database.url
    server.start()
    assert app.send(approve_all(paused), after=paused).incomplete_details.reason == "suspended"
    store_command(server, "confirm")
    threads.wait_until(threads.newest(), "idle")
    assert (bank.ledger, store_actions(server)) == (["pay ann"], ["store_in_doubt", "store_confirmed"])
