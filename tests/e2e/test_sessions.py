"""Listing, showing and deleting threads."""

import sqlite3
from contextlib import closing

from harness.app import error_in, refused
from harness.audit import erase
from harness.items import approval_requests, approve_all, hold_id, outline
from harness.replies import after, calls, fails, pay, says, slow_pay
from harness.threads import conversation, ok, said
from harness.waiting import Gate, at_once, in_background


def test_threads_are_listed_newest_first_by_page_and_by_status(app, model, threads):
    created = []
    for reply in (says("Hi."), calls(pay("ann")), fails(500), says("Hi."), calls(pay("bob"))):
        model.script(reply)
        app.post("Hello.")
        created += set(threads.ids()) - set(created)

    first = threads.page(limit=3)
    threads.delete(first["last_id"])
    rest = threads.page(limit=3, after=first["last_id"])

    assert [thread["id"] for thread in first["data"] + rest["data"]] == created[::-1]
    assert [thread["status"] for thread in first["data"]] == ["waiting", "idle", "failed"]
    assert (first["has_more"], rest["has_more"]) == (True, False)
    assert threads.ids(status="waiting") == [created[4], created[1]]
    assert threads.ids(status="idle", after=created[3]) == [created[0]]
    error_in(threads.request("GET", params={"status": "asleep"}), 400, "waiting", param="status")


def test_a_thread_shows_its_transcript_and_what_it_waits_for(app, model, threads):
    first = app.provoke(pay("ann"))
    model.script(calls(pay("bob"), text="Now Bob."))
    second = app.send(approve_all(first), after=first)

    thread = threads.show(threads.newest())

    assert (thread["status"], thread["agent"]) == ("waiting", "local/scripted")
    assert thread["holds"] == [app.holdpoint.hold(hold_id(approval_requests(second)[0]))]
    assert said(thread) == ["Pay.", "Now Bob."]
    made = [call for entry in thread["transcript"] for call in entry["calls"]]
    assert [(call["arguments"]["to"], call["result"]) for call in made] == [
        ("ann", "paid ann"),
        ("bob", None),
    ]


def test_every_route_says_when_there_is_no_such_thread(app, threads):
    app.send("Hello.")
    gone = threads.delete(threads.newest())["id"]

    for thread in (gone, "thread_nope"):
        for route in ("GET ", "DELETE ", "GET /export", "GET /checkpoints", "GET /checkpoints/1"):
            method, path = route.split(" ")
            error_in(threads.request(method, f"/{thread}{path}"), 404, thread)
        for path in ("move", "fork", "cancel"):
            error_in(threads.request("POST", f"/{thread}/{path}"), 404, thread)


def test_a_deleted_thread_leaves_only_its_calls_on_the_disk_and_its_ids_lead_nowhere(app, bank, threads):
    keyed = app.using(instructions="rare-instructions", extra_headers={"Idempotency-Key": "k"})
    paused = keyed.provoke(pay("a-rare-name"))
    assert b"a-rare-name" in app.holdpoint.stored_bytes()

    deleted = threads.delete(threads.newest())["id"]

    assert b"rare-instructions" not in app.holdpoint.stored_bytes()
    ok(erase(app.holdpoint, deleted))
    assert b"a-rare-name" not in app.holdpoint.stored_bytes()
    assert threads.ids() == app.holdpoint.holds() == []
    error_in(app.holdpoint.decide(approval_requests(paused)[0].id, "approve"), 404)
    with refused(404):
        app.retrieve(paused.id)
    assert outline(keyed.send("The key is free again.")) == ["say Done."]
    assert bank.ledger == []


def test_deleting_stops_a_model_request_and_ends_its_stream(mixed_app, model, bank, threads):
    model.script(after(gate := Gate(), calls(pay("ann"))))
    with mixed_app.holdpoint.http.stream(
        "POST", "/v1/responses", json=mixed_app.options | {"input": "Pay.", "stream": True}
    ) as stream:
        gate.wait_until_reached()

        thread = threads.delete(threads.newest())["id"]

        assert f"there is no thread {thread}" in stream.read().decode()
    gate.open()
    mixed_app.holdpoint.restart()
    assert threads.ids() == mixed_app.holdpoint.holds() == []
    assert len(model.requests) == 1


def test_the_result_of_a_call_does_not_bring_a_deleted_thread_back(app, model, bank, threads):
    paused = app.provoke(slow_pay("ann"))
    resumed = in_background(app.post, approve_all(paused), after=paused)
    bank.gate.wait_until_reached()

    threads.delete(threads.newest())
    error_in(resumed.result(), 404)
    bank.gate.open()
    app.send("Another thread.")

    assert len(threads.ids()) == 1
    assert (bank.ledger, len(model.requests)) == (["slow_pay ann"], 2)


def test_forks_outlive_their_parent_and_keep_no_more_of_it_than_they_share(app, model, threads):
    one = app.send("turn-one", instructions="rules-one")
    two = app.send("turn-two", after=one, instructions="rules-two")
    app.send("turn-three", after=two, instructions="rules-three")
    parent = threads.newest()
    early = app.send("early", after=one)
    early_fork = threads.newest()
    late = app.send("late", after=two)
    late_fork = threads.newest()

    def on_disk():
        stored = app.holdpoint.stored_bytes()
        words = [f"{what}-{turn}" for turn in ("one", "two", "three") for what in ("turn", "rules")]
        return [word for word in words if word.encode() in stored]

    threads.delete(parent)
    app.holdpoint.restart()
    assert on_disk() == ["turn-one", "rules-one", "turn-two", "rules-two"]
    with refused(400, code="previous_response_not_found"):
        app.send("Still there?", after=one)
    app.send("more", after=late)
    assert model.requests[-1].texts("user") == ["turn-one", "turn-two", "late", "more"]

    threads.delete(late_fork)
    assert on_disk() == ["turn-one", "rules-one"]
    app.send("more", after=early)
    assert model.requests[-1].texts("user") == ["turn-one", "early", "more"]
    assert len(threads.export(early_fork)["definitions"]) == 3

    threads.delete(early_fork)
    assert on_disk() == []


def test_a_fork_of_a_fork_outlives_both_of_its_ancestors(app, model, threads):
    app.send("One.")
    lineage = [threads.show(threads.newest())]
    for text in ("Two.", "Three."):
        lineage.append(threads.fork(lineage[-1]["id"]))
        app.send(text, conversation=conversation(lineage[-1]))

    threads.delete(lineage[1]["id"])
    threads.delete(lineage[0]["id"])

    app.send("Four.", conversation=conversation(lineage[2]))
    assert model.requests[-1].texts("user") == ["One.", "Two.", "Three.", "Four."]


def test_a_fork_that_races_its_parents_deletion_is_whole_or_not_there(app, threads):
    for _ in range(10):
        app.send("One.")
        parent = threads.newest()
        fork = lambda parent=parent: threads.request("POST", f"/{parent}/fork")  # noqa: E731

        *forks, _ = at_once(fork, fork, fork, lambda parent=parent: threads.delete(parent))

        assert {reply.status_code for reply in forks} <= {201, 404}
        for reply in filter(lambda reply: reply.is_success, forks):
            assert said(threads.show(reply.json()["id"])) == ["One.", "Done."]


def test_a_damaged_thread_hides_no_other_and_can_be_deleted(app, threads):
    app.send("Sound.")
    app.send("Damaged.")
    damaged, sound = threads.ids()
    app.holdpoint.kill()
    with closing(sqlite3.connect(app.holdpoint.store_path)) as store, store:
        store.execute("UPDATE records SET body = 'Damaged.' WHERE thread = ?", [damaged])
    app.holdpoint.start()

    assert threads.ids() == [sound]
    threads.delete(damaged)

    assert b"Damaged." not in app.holdpoint.stored_bytes()
