"""A thread goes from one process and store to another."""

import json
from dataclasses import replace

import pytest

from harness import config
from harness.agui import Tab, resolved
from harness.app import error_in, refused
from harness.items import approval_requests, approve_all, function_calls, outline, respond, user
from harness.replies import after, calls, lookup, pay, says, slow_pay
from harness.shapes import SHAPES
from harness.team import graph, ledger, magentic
from harness.threads import Threads, conversation, ok, said, without_trailing_zeros
from harness.waiting import Gate, at_once, in_background


@pytest.fixture
def planners(serve_workflow, team):
    """A Magentic team whose clerk will look Ann up and then ask to pay her."""
    team.agent("clerk", calls(lookup("ann")), calls(pay("ann")), says("Paid."), tools=["bank/*"])
    team.manager.script(ledger("clerk", "Pay Ann."))
    return serve_workflow(magentic("clerk", plan_review=True), config.rule("bank/lookup", "allow"))


def assert_nothing_was_repeated(team, bank):
    assert team.manager.steps == ["facts", "plan", "progress", "progress", "final"]
    assert team.order.count("clerk") == 3
    assert bank.ledger == ["lookup ann", "pay ann"]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_plan_review_is_resumed_in_another_store_over_the_responses_api(
    planners, team, bank, threads, elsewhere, shape
):
    client = shape(planners)
    (review,) = function_calls(client.send(user("Settle Ann's invoice.")))
    export = threads.move(threads.newest())
    planners.holdpoint.kill()
    ((hold_id, plan),) = [(hold["id"], hold["payload"]["plan"]) for hold in export["open_holds"]]
    assert (hold_id, plan) == (review.call_id, "plan 1")

    there = elsewhere()
    there.take(export)
    client.app = replace(client.app, holdpoint=there.holdpoint)
    paused = client.send(respond(review, "approve"))
    assert outline(paused)[-2:] == ["completed lookup ann", "ask pay ann"]
    there.holdpoint.restart()
    done = client.send(*approve_all(paused))

    assert (outline(done)[0], outline(done)[-1]) == ("completed pay ann", "say final 1")
    assert there.take(export)["import"] == "unchanged"
    assert_nothing_was_repeated(team, bank)


def test_an_exported_plan_review_is_resumed_by_its_id_alone_and_only_once(
    planners, team, bank, threads, elsewhere
):
    (review,) = function_calls(planners.send("Settle Ann's invoice."))
    there = elsewhere()
    there.take(threads.export(threads.newest()))
    planners.holdpoint.kill()
    app = replace(planners, holdpoint=there.holdpoint)

    paused = app.send([respond(review, "approve")])
    app.holdpoint.restart()
    done = app.send(approve_all(paused))

    assert outline(done)[-1] == "say final 1"
    assert [app.send([respond(review, "approve")]), app.send(approve_all(paused))] == [paused, done]
    assert_nothing_was_repeated(team, bank)


def test_a_moved_thread_refuses_everything_and_says_where_it_went(app, model, bank, threads):
    first = app.send("Hello.")
    paused = app.provoke(pay("ann"), after=first)
    thread = threads.newest()

    export = threads.request("POST", f"/{thread}/move", json={"to": "https://eu.example"})
    app.holdpoint.restart()

    for reply in (
        app.holdpoint.decide(approval_requests(paused)[0].id, "approve"),
        app.post(approve_all(paused)),
        app.post("Another branch.", after=first),
        app.holdpoint.cancel(thread),
        threads.request("POST", f"/{thread}/fork"),
    ):
        error_in(reply, 409, "https://eu.example", code="thread_moved")
    assert app.holdpoint.holds(status="open") == []
    assert [hold["status"] for hold in app.holdpoint.holds(status="moved")] == ["moved"]
    assert (threads.ids(status="moved"), threads.show(thread)["moved_to"]) == ([thread], "https://eu.example")
    assert threads.take(export.json())["status"] == "moved"
    assert threads.request("POST", f"/{thread}/move").content == export.content
    assert threads.request("GET", f"/{thread}/export").content == export.content
    assert (bank.ledger, len(model.requests)) == ([], 2)


def test_a_thread_cannot_be_moved_while_a_call_is_in_flight(app, bank, threads):
    paused = app.provoke(slow_pay("ann"))
    resumed = in_background(app.send, approve_all(paused), after=paused)
    bank.gate.wait_until_reached()

    error_in(threads.request("POST", f"/{threads.newest()}/move"), 409, code="call_in_flight")

    bank.gate.open()
    assert outline(resumed.result()) == ["completed slow_pay ann", "say Done."]


def test_a_move_that_races_an_approval_never_pays_twice(serve_agent, model, bank, threads, elsewhere):
    # Not a script, of which a request that the move cut short could take the next round's step.
    model.otherwise = lambda asked: says("Done.") if asked.results else calls(pay(*asked.texts("user")))
    app = serve_agent()
    there = elsewhere()
    for name in map(str, range(8)):
        hold = approval_requests(app.send(name))[0].id
        thread = threads.newest()

        _, moved = at_once(
            lambda hold=hold: app.holdpoint.decide(hold, "approve"),
            lambda thread=thread: threads.request("POST", f"/{thread}/move"),
        )

        home = there if moved.is_success and there.take(moved.json()) else threads
        ok(home.holdpoint.decide(hold, "approve"))
        home.wait_until(thread, "idle")
    assert bank.ledger == [f"pay {name}" for name in range(8)]


def test_a_move_stops_a_model_request_and_the_same_response_finishes_elsewhere(
    app, model, threads, elsewhere
):
    model.script(after(gate := Gate(), says("Here.")), says("There."))
    waiting = in_background(app.post, "Hello.")
    gate.wait_until_reached()
    thread = threads.newest()

    export = threads.move(thread)
    error = error_in(waiting.result(), 409, "where its export was imported", code="thread_moved")
    gate.open()
    there = elsewhere()
    there.take(export)

    there.wait_until(thread, "idle")
    assert outline(replace(app, holdpoint=there.holdpoint).retrieve(error["response_id"])) == ["say There."]
    assert threads.export(thread) == export


def test_a_thread_can_be_moved_back(serve_agent, model, bank, threads, elsewhere):
    app = serve_agent(temperature=1.0)
    ann, bob = approval_requests(app.provoke(pay("ann", rate=2.0), pay("bob")))
    thread, there = threads.newest(), elsewhere()
    outward = threads.move(thread)
    there.take(without_trailing_zeros(outward))
    ok(there.holdpoint.decide(ann.id, "approve"))
    there.wait_until(thread, "waiting")

    back = threads.take(there.move(thread))

    assert (back["import"], back["status"]) == ("extended", "waiting")
    assert [hold["arguments"] for hold in app.holdpoint.holds(status="open")] == [{"to": "bob"}]
    assert there.take(outward)["status"] == "moved"
    ok(app.holdpoint.decide(bob.id, "approve"))
    threads.wait_until(thread, "idle")
    assert (bank.ledger, len(model.requests)) == (["pay ann", "pay bob"], 2)


def test_an_import_never_rewinds_a_thread_and_refuses_one_that_has_diverged(
    serve_agent, bank, threads, elsewhere
):
    app = serve_agent()
    (request,) = approval_requests(app.provoke(pay("ann")))
    thread, there = threads.newest(), elsewhere()
    export = threads.export(thread)
    replies = at_once(*[lambda: there.offer(export)] * 4)
    assert sorted(reply.status_code for reply in replies) == [200, 200, 200, 201]
    ok(there.holdpoint.decide(there.holdpoint.wait_for_hold("unknown_outcome")["id"], "abandon"))
    ok(app.holdpoint.decide(request.id, "approve"))
    finished = threads.wait_until(thread, "idle")

    assert threads.take(export) == finished | {"import": "unchanged"}
    error_in(threads.offer(there.export(thread)), 409, "another history", code="thread_diverged")

    assert (threads.show(thread), bank.ledger) == (finished, ["pay ann"])


def test_idempotency_keys_travel_and_are_never_taken_from_another_thread(app, model, threads, elsewhere):
    keyed = app.using(extra_headers={"Idempotency-Key": "k"})
    first = keyed.send("Hello.")
    export, there = threads.export(threads.newest()), elsewhere()
    keyed_there = replace(keyed, holdpoint=there.holdpoint)
    keyed_there.send("Something else.")
    rival = there.newest()

    error_in(there.offer(export), 409, rival, code="name_taken")
    there.delete(rival)
    there.take(export)

    assert keyed_there.send("Hello.") == first
    assert len(model.requests) == 2


@pytest.mark.parametrize("order", [1, -1], ids=["parent first", "fork first"])
def test_a_fork_and_its_parent_are_imported_in_either_order_and_neither_needs_the_other(
    app, model, bank, threads, elsewhere, order
):
    paused = app.provoke(pay("ann"), extra_headers={"Idempotency-Key": "k"})
    app.send(approve_all(paused), after=paused)
    parent = threads.newest()
    fork = threads.fork(parent)
    there: Threads = elsewhere()
    app = replace(app, holdpoint=there.holdpoint)

    for thread in [parent, fork["id"]][::order]:
        assert there.take(threads.export(thread))["import"] == "created"
    assert [hold["thread_id"] for hold in there.holdpoint.holds()] == [parent]
    there.delete(parent)

    app.send("Thanks.", conversation=conversation(fork))
    assert said(there.show(fork["id"])) == ["Pay.", "Done.", "Thanks.", "Done."]
    assert (model.requests[-1].results, bank.ledger) == (["paid ann"], ["pay ann"])
    with refused(404):
        app.retrieve(paused.id)


@pytest.mark.parametrize(
    "arrive", [Tab.duplicate, Tab.blank, Tab.reloaded], ids=["history", "none", "reload"]
)
def test_a_plan_review_is_resumed_in_another_store_over_ag_ui(
    planners, team, bank, threads, elsewhere, agui_client, arrive
):
    tab = Tab(agui_client, planners.holdpoint, agent="flow")
    tab.say("Settle Ann's invoice.")
    review, export = tab.card, threads.move(tab.thread_id)
    planners.holdpoint.kill()

    there = elsewhere()
    there.take(export)
    tab = arrive(replace(tab, holdpoint=there.holdpoint))
    tab.run(resolved(review, {"action": "approve"}))
    there.holdpoint.restart()

    assert (tab.answer().ending, tab.transcript[-1]) == ("success", "assistant: final 1")
    assert_nothing_was_repeated(team, bank)


def test_an_export_survives_a_reader_that_rounds_large_numbers(serve_workflow, threads, elsewhere):
    serve_workflow(graph({"ask": {"ask": "Well?"}})).send('{"id": 1234567890123456789}')

    def as_javascript_does(digits):
        return int(float(digits))

    export = json.loads(json.dumps(threads.move(threads.newest())), parse_int=as_javascript_does)

    assert elsewhere().take(export)["holds"][0]["payload"] == {"id": 1234567890123456789}
