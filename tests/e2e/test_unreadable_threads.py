"""Threads that are damaged, or that a newer version wrote, and what the feed is told of erasures."""

import pytest

from harness import config
from harness.app import App, error_in
from harness.feed import feed
from harness.items import approval_requests, hold_id
from harness.replies import after, calls, pay, says
from harness.server import run_holdpoint
from harness.stores import ON_BOTH_STORES, change_rows
from harness.waiting import Gate, eventually, in_background
from harness.webhooks import Receiver, new_secret

NEWER = 99


@pytest.fixture
def unstarted(unstarted):
    yield unstarted
    # A database is verified after each test.
    unstarted.kill()
    for table in ["threads", "records", "holds", "names", "pins", "audit", "audit_seals"]:
        change_rows(unstarted, f"DELETE FROM {table}")


def plant(holdpoint, count, *, format=1, status="waiting", unstored=False, wake_at="NULL"):
    """Adds threads that cannot be read, and that are older than any other."""
    ids = [f"thread_{number:024}" for number in range(count)]
    row = f"'default', 'local', 0, 1, '{status}', {unstored}, 1, {wake_at}"
    columns = "id, tenant, owner, start, position, status, unstored, updated_at, wake_at"
    records = ", ".join(f"('{thread}', 0, {format}, 'Unreadable.')" for thread in ids)
    change_rows(holdpoint, f"INSERT INTO records VALUES {records}")
    threads = ", ".join(f"('{thread}', {row})" for thread in ids)
    change_rows(holdpoint, f"INSERT INTO threads ({columns}) VALUES {threads}")


def raise_hold(app, **options):
    return app.holdpoint.hold(hold_id(approval_requests(app.provoke(pay("ann"), **options))[0]))


def set_format(holdpoint, thread, format):
    change_rows(holdpoint, f"UPDATE records SET format = {format} WHERE thread = '{thread}'")


@ON_BOTH_STORES
@pytest.mark.parametrize("format", [1, NEWER], ids=["damaged", "newer"])
def test_they_keep_no_deadline_waiting(serve_agent, model, bank, format):
    app = serve_agent(config.rule("bank/pay", "ask", expires_after="1s"))
    plant(app.holdpoint, 300, format=format, wake_at=1)

    raise_hold(app)

    model.wait_for_requests(2)
    assert (app.holdpoint.holds()[0]["status"], bank.ledger) == ("expired", [])


@ON_BOTH_STORES
@pytest.mark.parametrize("key", ["retention", "unstored_retention"])
def test_retention_passes_over_newer_threads(serve_agent, threads, key):
    app = serve_agent({"server": {key: "1s"}})
    plant(app.holdpoint, 1001, format=NEWER, status="idle", unstored=True)

    app.send("Forget me.", store=key == "retention", extra_headers={"Idempotency-Key": "written"})

    eventually(lambda: b"Forget me." not in app.holdpoint.stored_bytes(), "the thread to be erased")
    error_in(threads.request("GET", f"/thread_{0:024}"), 503, code="newer_format")


@ON_BOTH_STORES
def test_retention_erases_damaged_threads(serve_agent):
    server = serve_agent({"server": {"unstored_retention": "1s"}}).holdpoint

    plant(server, 3, unstored=True)

    eventually(lambda: b"Unreadable." not in server.stored_bytes(), "the threads to be erased")


@ON_BOTH_STORES
def test_a_newer_thread_is_refused_and_is_whole_afterwards(serve_agent, threads, bank):
    app = serve_agent()
    server, hold, other = app.holdpoint, raise_hold(app), raise_hold(app)
    set_format(server, hold["thread_id"], NEWER)

    for reply in [server.decide(hold["id"], "approve"), threads.request("DELETE", f"/{hold['thread_id']}")]:
        error_in(reply, 503, "upgrade Holdpoint", code="newer_format")
    assert (server.holds(), bank.ledger) == ([other], [])
    page = server.http.get("/threads").text.lower()
    assert "needs upgrade" in page
    verified = run_holdpoint("store", "verify", "--store", server.store, cwd=server.folder)
    assert verified.returncode == 1
    assert "upgrade Holdpoint" in verified.stderr

    set_format(server, hold["thread_id"], 1)
    assert server.decide(hold["id"], "approve").status_code == 200
    eventually(lambda: bank.ledger == ["pay ann"], "the call")


@pytest.fixture
def receiver():
    receiver = Receiver()
    yield receiver
    receiver.close()


@ON_BOTH_STORES
def test_a_notice_of_a_newer_thread_is_kept_and_delays_no_other(serve, model, bank, receiver):
    hook = {"url": receiver.url, "secret_env": "HOOK", "retry_after": ["1s"]}
    server = serve(config.agent(bank.over_http()), {"webhooks": {"ops": hook}}, env={"HOOK": new_secret()})
    app = App(server, model, {"model": "default"})
    newer = raise_hold(app)
    eventually(lambda: "a notification failed" in server.stderr, "the first attempt")
    set_format(server, newer["thread_id"], NEWER)
    receiver.start()
    other = raise_hold(app)
    assert [delivery.hold["id"] for delivery in receiver.wait_for(1)] == [other["id"]]
    # Its last attempt is due before this one is.
    receiver.script(500)
    raise_hold(app)
    receiver.wait_for(3)

    set_format(server, newer["thread_id"], 1)

    assert receiver.wait_for(4)[3].hold["id"] == newer["id"]


def test_a_node_hands_back_what_it_cannot_read_and_takes_over_the_rest(open_cluster, model, bank):
    cluster = open_cluster({"node": {"lease": "1s"}}, config.rule("bank/pay", "allow"))
    dying, survivor = cluster.start(2)
    plant(survivor, 200, format=NEWER, status="running")
    model.script(after(gate := Gate(), says("Never heard.")), calls(pay("ann")))
    in_background(dying.app.send, "Pay.")
    gate.wait_until_reached()

    dying.kill()

    eventually(lambda: bank.ledger == ["pay ann"], "the call")
    eventually(lambda: cluster.leases() == 0, "the leases to be free for a newer node")


@ON_BOTH_STORES
def test_deleting_the_last_response_tells_the_feed(app):
    paused = app.provoke(pay("ann"))

    with feed(app.holdpoint) as events:
        app.holdpoint.client.responses.delete(paused.id)

        assert next(events) == ("erased", {"id": hold_id(approval_requests(paused)[0])})


@ON_BOTH_STORES
def test_retention_tells_the_feed(serve_agent):
    app = serve_agent({"server": {"unstored_retention": "1s"}})

    with feed(app.holdpoint) as events:
        (request,) = approval_requests(app.provoke(pay("ann"), store=False))

        assert next(event for event in events if event[0] != "hold") == ("erased", {"id": hold_id(request)})


@ON_BOTH_STORES
def test_deleting_a_damaged_thread_tells_the_feed(app, threads):
    hold = raise_hold(app)
    change_rows(app.holdpoint, "UPDATE records SET body = 'Unreadable.'")

    with feed(app.holdpoint) as events:
        threads.delete(hold["thread_id"])

        assert next(events) == ("erased", {"id": hold["id"]})
