"""Several nodes on one PostgreSQL database, while nothing fails."""

import json
from contextlib import closing

import pytest

from harness import config
from harness.items import approval_requests, approve, approve_all, ending, hold_id, outline
from harness.replies import after, calls, pay, says, slow_pay
from harness.waiting import Gate, at_once, eventually, in_background
from harness.webhooks import Receiver, new_secret

HINTS = b'"hints":'
DEAFEN = """SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
            WHERE datname = current_database() AND query LIKE 'LISTEN%'"""


@pytest.fixture
def cluster(open_cluster):
    return open_cluster()


def test_nodes_that_start_together_on_an_empty_database_all_serve(cluster, bank):
    first, second, third, fourth = cluster.start(4)

    paused = first.app.provoke(pay("ann"))
    assert cluster.leases() == 0
    assert second.app.retrieve(paused.id) == paused
    done = third.app.send(approve_all(paused), after=paused)

    assert outline(done) == ["completed pay ann", "say Done."]
    assert fourth.app.send(approve_all(paused), after=paused).id == done.id
    assert bank.ledger == ["pay ann"]
    assert cluster.leases() == 0


def test_the_same_approval_on_every_node_at_once_runs_once(cluster, model, bank):
    nodes = cluster.start(3)
    for number in range(5):
        paused = nodes[0].app.provoke(pay(f"ann{number}"))

        answers = at_once(*(lambda n=n, p=paused: n.app.send(approve_all(p), after=p) for n in nodes * 2))

        assert {tuple(outline(answer)) for answer in answers} == {(f"completed pay ann{number}", "say Done.")}
    assert bank.ledger == [f"pay ann{number}" for number in range(5)]
    assert len(model.requests) == 10


def test_of_contrary_decisions_on_two_nodes_one_wins(cluster, bank):
    first, second = cluster.start(2)
    approved = []
    for number in range(6):
        (request,) = approval_requests(first.app.provoke(pay(f"ann{number}")))

        yes, no = at_once(
            lambda r=request: first.decide(r.id, "approve"), lambda r=request: second.decide(r.id, "deny")
        )

        assert sorted([yes.status_code, no.status_code]) == [200, 409]
        first.threads.wait_until(first.hold(request.id)["thread_id"], "idle")
        approved += [f"pay ann{number}"] * (yes.status_code == 200)
    assert bank.ledger == approved


def test_the_holder_hears_of_a_decision_on_a_sibling_and_another_node_follows(cluster, model, bank):
    holder, other = cluster.start(2)
    paused = holder.app.provoke(slow_pay("ann"), pay("bob"))
    slow, quick = approval_requests(paused)
    holder.decide(slow.id, "approve")
    bank.gate.wait_until_reached()

    following = in_background(other.app.send, [approve(quick)], after=paused)
    eventually(lambda: "pay bob" in bank.ledger, "the sibling to run")
    bank.gate.open()

    assert outline(following.result())[-1] == "say Done."
    assert model.requests[1].results == ["paid ann", "paid bob"]
    assert bank.ledger == ["slow_pay ann", "pay bob"]
    assert cluster.events("call_lost") == 0


def test_a_background_stream_is_followed_word_by_word_on_another_node(cluster, model):
    holder, other = cluster.start(2)
    model.script(says("One, ", gate := Gate(), "two."))
    with holder.app.open_stream("Count.", background=True) as stream:
        started = next(stream).response

    with other.client.responses.retrieve(started.id, stream=True) as stream:
        deltas = (event.delta for event in stream if event.type == "response.output_text.delta")
        assert next(deltas) == "One, "
        gate.open()
        assert list(deltas) == ["two."]
    assert len(model.requests) == 1


def test_a_cancel_on_another_node_ends_the_holders_request(cluster, model, bank):
    holder, other = cluster.start(2)
    model.script(after(gate := Gate(), calls(pay("ann"))))
    running = in_background(holder.app.send, "Pay.")
    gate.wait_until_reached()

    assert other.cancel(other.threads.newest()).status_code == 200

    assert running.result(30).status != "completed"
    gate.open()
    assert (holder.holds(), cluster.leases(), bank.ledger) == ([], 0, [])


def test_polling_finds_a_write_that_no_hint_tells_of(cluster, model):
    holder, other = cluster.start(2)
    model.script(after(gate := Gate(), says("Never heard.")))
    running = in_background(holder.app.send, "Hello.")
    gate.wait_until_reached()
    other.link.drop(HINTS)

    other.cancel(other.threads.newest())

    assert running.result(30).status != "completed"


def test_a_node_that_follows_a_thread_does_not_answer_from_its_old_copy(cluster, model, bank):
    holder, other = cluster.start(2)
    holder.link.drop(HINTS)
    model.script(after(gate := Gate(), calls(pay("ann"))))
    started = holder.app.send("Pay.", background=True)
    gate.wait_until_reached()
    waiting = in_background(other.app.send, [], after=started)

    gate.open()
    hold = holder.wait_for_hold("approval")

    assert other.decide(hold["id"], "approve").status_code == 200
    waiting.exception()
    eventually(lambda: bank.ledger == ["pay ann"], "the call")


def test_a_deadline_passes_once_although_every_node_watches_it(open_cluster, model, bank):
    cluster = open_cluster(config.rule("bank/pay", "ask", expires_after="1s"))
    first, *_ = cluster.start(3)
    (request,) = approval_requests(first.app.provoke(pay("ann")))

    first.threads.wait_until(first.hold(request.id)["thread_id"], "idle")

    assert first.hold(request.id)["status"] == "expired"
    assert (cluster.events("hold_expired"), len(model.requests), bank.ledger) == (1, 2, [])


def test_each_notice_is_sent_once_although_every_node_could_send_it(open_cluster):
    with closing(Receiver()) as receiver:
        cluster = open_cluster({"webhooks": {"main": {"url": receiver.url, "secret_env": "SECRET"}}})
        nodes = [cluster.add() for _ in range(3)]
        for node in nodes:
            node.env = {"SECRET": new_secret()}
            node.start()
        receiver.start()

        for node in nodes * 3:
            node.app.provoke(pay("ann"))
        eventually(lambda: cluster.database.sql("SELECT count(*) FROM outbox") == "0", "the outbox to empty")

        told = sorted(delivery.hold["id"] for delivery in receiver.deliveries)
        assert told == sorted(hold["id"] for hold in nodes[0].holds())
        assert len(told) == 9


def events(reply):
    lines = reply.iter_lines()
    for line in lines:
        if line.startswith("event:"):
            yield line.removeprefix("event:").strip(), json.loads(next(lines).removeprefix("data:"))


@pytest.fixture
def listener_and_worker(cluster):
    # A node sends no hints until it has heard from a peer, so the worker must be there to hear.
    (worker,) = cluster.start(1)
    (listener,) = cluster.start(1)
    return listener, worker


def test_the_feed_of_holds_shows_other_nodes_changes_and_says_when_it_may_have_missed_some(
    cluster, listener_and_worker
):
    listener, worker = listener_and_worker
    with listener.http.stream("GET", "/api/v1/holds/events") as reply:
        feed = events(reply)
        changes = (event for event in feed if event[0] != "resync")
        assert next(feed)[0] == "ready"

        (request,) = approval_requests(worker.app.provoke(pay("ann")))
        name, hold = next(changes)
        assert (name, hold["id"], hold["status"]) == ("hold", hold_id(request), "open")
        worker.threads.delete(hold["thread_id"])
        assert next(changes) == ("erased", {"id": hold["id"]})

        assert cluster.database.sql(DEAFEN) == "2"
        assert next(feed)[0] == "resync"


def test_the_feed_resyncs_when_a_node_dies_with_its_hints_unsent(listener_and_worker):
    listener, worker = listener_and_worker
    with listener.http.stream("GET", "/api/v1/holds/events") as reply:
        feed = events(reply)
        worker.app.provoke(pay("ann"))
        next(event for event in feed if event[0] == "hold")

        worker.link.drop(HINTS)
        worker.app.provoke(pay("bob"))
        worker.kill()

        assert next(feed)[0] == "resync"


def test_erasing_a_thread_stops_the_node_that_works_on_it(cluster, model, bank):
    holder, other = cluster.start(2)
    model.script(after(gate := Gate(), calls(pay("ann"))))
    running = in_background(holder.app.post, "Pay.")
    gate.wait_until_reached()

    other.threads.delete(other.threads.newest())

    assert running.result(30).status_code == 404
    gate.open()
    assert (cluster.database.sql("SELECT count(*) FROM records"), bank.ledger) == ("0", [])


def test_a_token_serves_on_whichever_node_it_is_sent_to_and_is_never_stored(cluster, bank, open_bank):
    first, second = cluster.start(2)
    private = open_bank()
    options = {"model": config.MODEL, "tools": [private.as_tool(authorization="a-rare-token")]}
    paused = first.app.using(**options).provoke(pay("ann"))

    first.decide(approval_requests(paused)[0].id, "approve")
    second.threads.wait_until(second.threads.newest(), "needs_credentials")
    done = second.app.using(**options).send([], after=paused)

    assert outline(done)[-1] == "say Done."
    assert [call.headers["authorization"] for call in private.calls] == ["Bearer a-rare-token"]
    assert b"a-rare-token" not in cluster.database.dump()


def test_an_unstored_thread_is_written_only_once_another_node_could_need_it(cluster, bank):
    first, second = cluster.start(2)

    assert ending(first.app.send("Hello.", store=False)) == "completed"
    assert cluster.database.sql("SELECT id FROM threads").strip() == ""

    paused = first.app.provoke(pay("ann"), store=False)
    assert outline(second.app.send(approve_all(paused), store=False))[-1] == "say Done."
    assert bank.ledger == ["pay ann"]


def test_one_idempotency_key_on_two_nodes_starts_one_run(cluster, model):
    nodes = cluster.start(2)
    key = {"Idempotency-Key": "once"}

    answers = at_once(*(lambda node=node: node.app.send("Hello.", extra_headers=key) for node in nodes * 2))

    assert len({answer.id for answer in answers}) == len(model.requests) == 1


def test_nul_comes_back_from_another_node(cluster, model, bank):
    first, second = cluster.start(2)
    text = "a\0b \\0 \\u0000 \U0010ffff"
    paused = first.app.provoke(pay(text), input=text)

    second.app.send(approve_all(paused), after=paused)

    assert bank.ledger == [f"pay {text}"]
    assert model.requests[1].texts("user") == [text]
