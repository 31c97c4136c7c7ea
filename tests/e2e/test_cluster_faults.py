"""Nodes that die, freeze, stop or lose the database."""

import time
from contextlib import closing

import pytest

from harness import config
from harness.app import error_in
from harness.items import approval_requests, approve_all, outline
from harness.postgres import QUICK_NODE, Postgres
from harness.replies import after, calls, lookup, pay, says, slow_pay
from harness.waiting import PATIENCE, Gate, eventually, in_background


@pytest.fixture
def cluster(open_cluster):
    return open_cluster(QUICK_NODE)


def start_slow_call(node, bank) -> str:
    """Gives the thread, once the node has sent its call."""
    (request,) = approval_requests(node.app.provoke(slow_pay("ann")))
    thread = node.decide(request.id, "approve").json()["thread_id"]
    bank.gate.wait_until_reached()
    return thread


def test_by_default_a_dead_nodes_threads_go_on_within_15_seconds(cluster, model, bank):
    doomed, survivor = cluster.add(), cluster.add()
    for node in (doomed, survivor):
        node.config_path.write_text(node.config_path.read_text().replace('lease = "2s"', ""))
        node.start()
    start_slow_call(doomed, bank)
    model.script(after(gate := Gate(), says("Never heard.")), says("Heard."))
    started = doomed.app.send("Hello.", background=True)
    gate.wait_until_reached()

    doomed.kill()
    death = time.monotonic()
    eventually(lambda: survivor.app.retrieve(started.id).status == "completed", "the takeover")
    survivor.wait_for_hold("unknown_outcome")

    assert 5 < time.monotonic() - death < 15
    assert outline(survivor.app.retrieve(started.id)) == ["say Heard."]
    assert bank.ledger == ["slow_pay ann"]


def test_a_call_that_outlasts_the_lease_stays_with_its_node(open_cluster, bank):
    cluster = open_cluster({"node": {"lease": "4s"}})
    holder, other = cluster.start(2)
    thread = start_slow_call(holder, bank)
    first_end = cluster.database.sql("SELECT leased_until + interval '4s' FROM threads")

    eventually(lambda: cluster.database.sql(f"SELECT now() > '{first_end}'") == "t", "two leases to pass")
    bank.gate.open()

    other.threads.wait_until(thread, "idle")
    assert cluster.events("call_lost") == 0


def test_a_frozen_node_that_wakes_moves_nothing_on(open_cluster, model, bank):
    cluster = open_cluster(QUICK_NODE, config.rule("bank/*", "allow"))
    sleeper, other = cluster.start(2)
    model.script(after(stale := Gate(), calls(pay("stale"))), after(fresh := Gate(), calls(pay("fresh"))))
    running = in_background(sleeper.app.send, "Pay.")
    stale.wait_until_reached()

    with sleeper.frozen():
        # The log has not grown, so only the epoch can tell the sleeper that its turn is over.
        fresh.wait_until_reached()
        stale.open()
    eventually(lambda: sleeper.readiness() == 200, "the node to wake")
    other.threads.wait_until(other.threads.newest(), "running")
    fresh.open()

    assert outline(running.result(PATIENCE)) == ["completed pay fresh", "say Done."]
    assert bank.ledger == ["pay fresh"]


@pytest.mark.parametrize("is_decided", [False, True], ids=["settles the hold", "is kept for audit"])
def test_a_frozen_nodes_late_result(cluster, model, bank, is_decided):
    sleeper, other = cluster.start(2)
    thread = start_slow_call(sleeper, bank)

    with sleeper.frozen():
        hold = other.wait_for_hold("unknown_outcome")
        bank.gate.open()
        if is_decided:
            other.decide(hold["id"], "substitute", value="it went")
            other.threads.wait_until(thread, "idle")

    eventually(lambda: b"paid ann" in cluster.database.dump(), "the late result")
    other.threads.wait_until(thread, "idle")
    assert cluster.events("result_came_late") == is_decided
    assert [request.results for request in model.requests[1:]] == [["it went" if is_decided else "paid ann"]]
    assert bank.ledger == ["slow_pay ann"]


def test_a_node_whose_lease_has_passed_by_the_time_that_it_hears_of_its_dispatch_does_not_send(cluster, bank):
    slow, other = cluster.start(2)
    (request,) = approval_requests(slow.app.provoke(pay("ann")))
    slow.link.lose("time", b"call_dispatched")

    slow.decide(request.id, "approve")
    hold = other.wait_for_hold("unknown_outcome")
    slow.link.mend()

    assert slow.decide(hold["id"], "abandon").status_code == 200
    other.threads.wait_until(hold["thread_id"], "idle")
    assert bank.ledger == []


@pytest.mark.parametrize("lost", ["request", "reply"])
@pytest.mark.parametrize("record", ["hold_decided", "call_dispatched", "call_settled"])
def test_a_commit_in_doubt_is_checked(open_cluster, model, bank, record, lost):
    cluster = open_cluster()
    (node,) = cluster.start(1)
    (request,) = approval_requests(node.app.provoke(pay("ann")))
    node.link.lose(lost, record.encode())

    answer = node.decide(request.id, "approve")
    if record == "hold_decided":
        error_in(answer, 503)
    if (record, lost) == ("hold_decided", "request"):
        assert node.decide(request.id, "approve").status_code == 200

    node.threads.wait_until(node.threads.newest(), "idle")
    assert node.link.sprung.is_set()
    assert (bank.ledger, model.requests[1].results) == (["pay ann"], ["paid ann"])
    assert (cluster.events("call_lost"), cluster.events("result_came_late")) == (0, 0)


def test_a_dispatch_that_arrives_after_it_was_given_up_is_sent_once(open_cluster, bank):
    cluster = open_cluster()
    (node,) = cluster.start(1)
    (request,) = approval_requests(node.app.provoke(pay("ann")))
    node.link.lose("late request", b"call_dispatched")
    node.decide(request.id, "approve")
    assert node.link.sprung.wait(PATIENCE)
    node.link.deliver()

    node.threads.wait_until(node.threads.newest(), "idle")
    assert (bank.ledger, cluster.events("call_lost")) == (["pay ann"], 0)


@pytest.mark.parametrize("outage", ["cut", "stall"])
def test_without_its_database_a_node_answers_503_and_sends_nothing(open_cluster, model, bank, outage):
    cluster = open_cluster(QUICK_NODE, config.rule("bank/lookup", "allow"), {"node": {"query_timeout": "2s"}})
    (node,) = cluster.start(1)
    (request,) = approval_requests(node.app.provoke(pay("ann")))
    model.script(after(gate := Gate(), calls(lookup("bob"))))
    running = in_background(node.app.post, "Look.")
    gate.wait_until_reached()

    getattr(node.link, outage)()
    gate.open()

    error_in(node.decide(request.id, "approve"), 503, "the store is unavailable")
    error_in(node.http.get("/readyz"), 503, "the store is unavailable")
    error_in(running.result(PATIENCE), 424)
    assert (node.http.get("/healthz").status_code, bank.ledger) == (200, [])
    node.link.mend()
    eventually(lambda: bank.ledger == ["lookup bob"], "the thread to go on")
    assert (node.readiness(), node.hold(request.id)["status"]) == (200, "open")


def test_results_in_hand_outlast_a_database_that_is_down_for_longer_than_the_lease(open_cluster, model, bank):
    with closing(Postgres()) as postgres:
        cluster = open_cluster({"node": {"lease": "4s"}}, on=postgres)
        holder, other = cluster.start(2)
        thread = start_slow_call(holder, bank)

        postgres.stop(crash=True)
        lease_end = time.monotonic() + 4
        bank.gate.open()
        eventually(lambda: other.readiness() == 503 and time.monotonic() > lease_end, "the lease to run out")
        postgres.start()

        eventually(lambda: other.readiness() == 200, "the database to be back")
        other.threads.wait_until(thread, "idle")
        assert cluster.events("call_lost") == 0
        assert (bank.ledger, model.requests[1].results) == (["slow_pay ann"], ["paid ann"])


def test_the_first_node_back_from_an_outage_waits_for_the_holders_last_attempt(open_cluster, model, bank):
    cluster = open_cluster({"node": {"lease": "6s", "query_timeout": "6s"}})
    holder, other = cluster.start(2)
    thread = start_slow_call(holder, bank)
    holder.link.cut()
    other.link.cut()
    bank.gate.open()
    eventually(lambda: cluster.database.sql("SELECT leased_until < now() FROM threads") == "t", "the expiry")

    other.link.mend()
    eventually(lambda: "the store is back" in other.stderr, "the other node to be back")
    # Longer than half a lease, which a node that has just started waits, and shorter than an attempt.
    late = time.monotonic() + 4.5
    eventually(lambda: time.monotonic() > late, "the holder to be late")
    holder.link.mend()

    eventually(lambda: len(model.requests) == 2 or cluster.events("call_lost"), "the thread to go on")
    assert cluster.events("call_lost") == 0
    other.threads.wait_until(thread, "idle")
    assert model.requests[1].results == ["paid ann"]


def test_an_import_does_not_extend_a_log_that_was_replaced_by_another_as_long(open_cluster):
    slow, other = open_cluster({"node": {"query_timeout": "1m"}}).start(2)
    (abroad,) = open_cluster().start(1)
    abroad.app.send("Hello.")
    thread = abroad.threads.newest()
    original = abroad.threads.export(thread)
    other.threads.take(original)
    abroad.threads.take(other.threads.export(thread))
    slow.link.hold_back(b"imported")
    offered = in_background(slow.threads.offer, abroad.threads.export(thread))
    assert slow.link.sprung.wait(PATIENCE)

    other.threads.delete(thread)
    other.threads.take(original)
    replaced = other.threads.export(thread)["records"]
    slow.link.deliver()

    error_in(offered.result(PATIENCE), 409, "another history", code="thread_diverged")
    assert other.threads.export(thread)["records"] == replaced


def test_a_node_that_is_told_to_stop_says_so_serves_on_and_hears_its_call_out(open_cluster, model, bank):
    # The notice outlasts the lease, so the node must go on renewing it.
    cluster = open_cluster({"node": {"notice_period": "6s", "lease": "4s"}})
    leaving, other = cluster.start(2)
    thread = start_slow_call(leaving, bank)

    leaving.process.terminate()
    eventually(lambda: leaving.readiness() == 503, "the node to say that it is stopping")
    error_in(leaving.http.get("/readyz"), 503, "shutting down")
    assert leaving.threads.show(thread)["status"] == "running"
    eventually(lambda: "to finish" in leaving.stderr, "the grace period to begin")
    bank.gate.open()

    assert leaving.process.wait(PATIENCE) == 0
    other.threads.wait_until(thread, "idle")
    assert (cluster.events("call_lost"), model.requests[1].results) == (0, ["paid ann"])


def test_a_stopping_node_hands_its_next_call_over_and_still_answers_its_client(open_cluster, model, bank):
    cluster = open_cluster(config.rule("bank/lookup", "allow"))
    leaving, _ = cluster.start(2)
    paused = leaving.app.provoke(slow_pay("ann"))
    model.script(calls(lookup("bob")))
    running = in_background(leaving.app.send, approve_all(paused), after=paused)
    bank.gate.wait_until_reached()

    leaving.process.terminate()
    eventually(lambda: "to finish" in leaving.stderr, "the grace period to begin")
    bank.gate.open()

    assert outline(running.result(PATIENCE)) == [
        "completed slow_pay ann",
        "completed lookup bob",
        "say Done.",
    ]
    assert leaving.process.wait(PATIENCE) == 0
    assert bank.ledger == ["slow_pay ann", "lookup bob"]


def test_when_the_grace_period_ends_the_leases_are_handed_over_at_once(open_cluster, bank):
    cluster = open_cluster({"node": {"grace_period": "1s"}})
    leaving, other = cluster.start(2)
    start_slow_call(leaving, bank)

    leaving.process.terminate()

    assert other.wait_for_hold("unknown_outcome")["tool"] == "slow_pay"
    assert leaving.process.wait(PATIENCE) == 0
    eventually(lambda: "did not finish in time" in leaving.stderr, "the warning")


def test_a_stopping_node_hands_a_thread_over_while_it_listens_for_a_late_result(open_cluster, model, bank):
    patient, hasty = {"node": {"grace_period": "10m"}}, config.tool_options("slow_pay", timeout="1s")
    leaving, _ = open_cluster(patient, hasty, config.rule("bank/*", "allow")).start(2)
    model.script(calls(slow_pay("ann")), after(gate := Gate(), calls(lookup("bob"))))
    running = in_background(leaving.app.send, "Pay.")
    gate.wait_until_reached()
    leaving.process.terminate()
    eventually(lambda: "to finish" in leaving.stderr, "the grace period to begin")

    gate.open()

    assert outline(running.result(PATIENCE))[-2:] == ["completed lookup bob", "say Done."]
