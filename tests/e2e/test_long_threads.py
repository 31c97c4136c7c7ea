"""A long thread is folded from a snapshot, and answers as if it had been read whole."""

import pytest

from harness import config
from harness.app import refused
from harness.items import approval_requests, approve_all, hold_id
from harness.replies import call, pay
from harness.server import run_holdpoint
from harness.stores import ON_BOTH_STORES, change_rows, count_rows
from harness.threads import ok, said
from harness.waiting import eventually
from harness.windows import Window, recap

TURNS = 40


def talk(app, after, turns=TURNS):
    for number in range(turns):
        after = app.send(f"Message {number}.{' word' * 60}", after=after)
    return after


def verify(holdpoint):
    store = holdpoint.database.url if holdpoint.database else holdpoint.store_path
    return run_holdpoint("store", "verify", "--store", store, cwd=holdpoint.folder)


@pytest.fixture
def app(serve_agent, model):
    Window(model)
    return serve_agent(config.provider(context_window=2000))


@ON_BOTH_STORES
def test_a_turn_a_list_and_a_decision_read_no_old_record(app, model, bank, threads):
    holdpoint = app.holdpoint
    paused = app.provoke(pay("ann"), input="Pay Ann from now on.")
    granted = hold_id(*approval_requests(paused))
    ok(holdpoint.decide(granted, "approve", remember=True))
    last = talk(app, app.send([], after=paused))
    thread = threads.newest()
    change_rows(holdpoint, "UPDATE records SET body = '!' || body WHERE position = 0")
    holdpoint.restart()

    last = app.provoke(pay("bob"), after=last)
    assert 'pay({"to":"ann"}): ran' in recap(model.requests[-1])
    last = app.provoke(call("bounce_pay", to="cat"), after=last)
    [hold] = holdpoint.holds(status="open")
    assert holdpoint.http.get(f"/holds/{hold['id']}").status_code == 200
    ok(holdpoint.decide(hold["id"], "approve"))
    last = app.send([], after=last)

    assert app.retrieve(last.id).output_text == "Done."
    assert bank.ledger == ["pay ann", "pay bob", "bounce_pay cat"]
    assert [(each["id"], each["turn"]) for each in threads.page()["data"]] == [(thread, TURNS + 3)]
    assert "Pay Ann from now on." in holdpoint.http.get("/threads").text
    assert "damaged" in threads.request("GET", f"/{thread}").text

    change_rows(holdpoint, "UPDATE records SET body = substr(body, 2) WHERE position = 0")
    assert len(said(threads.show(thread))) > 2 * TURNS
    assert verify(holdpoint).returncode == 0
    assert count_rows(holdpoint, "snapshots") <= 4
    change_rows(holdpoint, "UPDATE snapshots SET state = replace(state, 'Pay Ann', 'Pay Eve')")
    assert "is not what its log gives" in verify(holdpoint).stdout
    threads.delete(thread)
    assert count_rows(holdpoint, "snapshots") == 0


def test_what_reaches_back_to_an_old_turn_still_finds_it(app, model, bank, threads):
    holdpoint, key = app.holdpoint, {"Idempotency-Key": "one"}
    paused = app.provoke(pay("ann"))
    hold, first = hold_id(*approval_requests(paused)), app.send(approve_all(paused), after=paused)
    keyed = app.send("Once.", after=first, extra_headers=key)
    before_last = talk(app, keyed)
    last = app.send("The end.", after=before_last)
    asked = len(model.requests)

    assert app.retrieve(first.id).output_text == first.output_text
    assert app.send("Once.", after=first, extra_headers=key).id == keyed.id
    assert app.send(approve_all(paused), after=paused).id == first.id
    assert holdpoint.hold(hold)["status"] == "decided"
    assert [holdpoint.decide(hold, action).status_code for action in ("approve", "deny")] == [200, 409]
    items = holdpoint.client.responses.input_items.list(last.id, order="asc", limit=1)
    assert items.data[0].content[0].text == "Pay."
    assert (len(model.requests), bank.ledger) == (asked, ["pay ann"])

    app.send("An old branch.", after=first)
    assert model.requests[-1].texts("user") == ["Pay.", "An old branch."]
    app.send("A new branch.", after=before_last)
    assert "The end." not in model.requests[-1].texts("user")
    assert said(threads.show(threads.newest()))[0].endswith("Pay.")

    holdpoint.client.responses.delete(keyed.id)
    with refused(404):
        app.retrieve(keyed.id)
    assert app.send("Still here?", after=last).output_text == "Done."


def test_a_response_shows_the_same_compaction_again(serve_agent, model):
    Window(model)
    app = serve_agent().using(context_management=[{"type": "compaction", "compact_threshold": 1550}])
    responses = [None]
    for number in range(16):
        responses.append(app.send(f"Message {number}.{' word' * 100}", after=responses[-1]))

    compacted = [each for each in responses[1:] if "compaction" in [item.type for item in each.output]]
    assert len(compacted) >= 2
    eventually(lambda: count_rows(app.holdpoint, "snapshots") == 2, "the second snapshot")
    app.holdpoint.restart()
    assert [app.retrieve(each.id).output for each in compacted] == [each.output for each in compacted]


def test_requests_that_only_watch_add_no_snapshot(app):
    chat = app.holdpoint.client.conversations.create().id
    for _ in range(8):
        app.send("Hello.", conversation=chat)

    assert [app.post([], conversation=chat).status_code for _ in range(3)] == [200] * 3
    assert count_rows(app.holdpoint, "snapshots") == 1
