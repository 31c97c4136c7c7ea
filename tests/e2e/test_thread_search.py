"""Threads are found by what their users wrote, and listed by their last activity."""

import pytest

from harness.app import error_in
from harness.cli import Cli
from harness.config import agent
from harness.identity import key, secrets
from harness.replies import calls, pay
from harness.stores import ON_BOTH_STORES
from harness.telemetry import wait_for_metric
from harness.threads import Threads


@pytest.fixture
def say(unstarted):
    """Sends a message to the thread with this alias, and gives the thread's id."""

    def say(alias, text, server=unstarted):
        body = {"threadId": alias, "runId": "r", "messages": [{"id": text, "role": "user", "content": text}]}
        assert "RUN_FINISHED" in server.http.post("/agui/agent/default/run", json=body).text
        return Threads(server).show(alias)["id"]

    return say


@ON_BOTH_STORES
def test_the_order_by_activity_has_pages_that_outlast_changes(serve_agent, threads, say, model):
    serve_agent()
    old, middle = say("old", "One."), say("middle", "Two.")
    model.script(calls(pay("ann")))
    waiting = say("waiting", "Pay.")
    say("old", "Again.")

    assert threads.ids() == [waiting, middle, old]
    assert threads.ids(order="active") == [old, waiting, middle]
    assert threads.ids(order="active", status="waiting") == [waiting]
    changed = threads.show(waiting)["updated_at"]
    assert (threads.ids(since=changed), threads.ids(until=changed)) == ([old, waiting], [middle])
    page = threads.page(order="active", limit=2)
    threads.delete(waiting)
    assert threads.ids(order="active", after=page["last_id"]) == [middle]
    cli = Cli(threads.holdpoint)
    assert [row[0] for row in cli("threads", "list").rows] == [old, middle]
    assert [each["id"] for each in cli.json("threads", "list")["data"]] == [middle, old]
    assert [row[0] for row in cli("threads", "list", "--search", "two").rows] == [middle]
    assert [row[0] for row in cli("threads", "list", "--agent", "default", "--owner", "local").rows] == [
        old,
        middle,
    ]
    assert (threads.ids(agent="fault"), threads.ids(owner="loc")) == ([], [])
    for wrong, param in [
        ({"q": "a", "order": "newest"}, "order"),
        ({"order": "active", "after": old}, "after"),
    ]:
        assert error_in(threads.request("GET", params=wrong), 400)["param"] == param
    error_in(threads.request("GET", params={"q": "a " * 33}), 400)


@ON_BOTH_STORES
def test_a_search_finds_any_turn_and_a_fork_and_nothing_that_was_erased(serve_agent, threads, say):
    holdpoint = serve_agent().holdpoint
    desk, other = say("desk", "Hello."), say("other", "The lamp of order B7, 100% C:\\0\0 broken.")
    say("desk", "Die Straße: order B2 has a scratch.")

    for text, found in [
        ("b2 ORDER", [desk]),
        ("strasse", [desk]),
        ("order", [desk, other]),
        ("% c:\\0 broken", [other]),
        ("b_", []),
        ("fault", []),
        ("local", []),
        (" desk ", [desk]),
        (other, [other]),
    ]:
        assert threads.ids(q=text) == found, text
    fork = threads.fork(desk)["id"]
    threads.request("POST", f"/{desk}/erase").raise_for_status()
    assert threads.ids(q="scratch") == [fork]
    threads.delete(fork)

    assert threads.ids(q="scratch") == []
    assert b"LAMP" in holdpoint.stored_bytes()
    assert b"SCRATCH" not in holdpoint.stored_bytes()


@ON_BOTH_STORES
def test_text_that_was_taken_back_or_has_expired_finds_nothing(serve_agent, serve, bank, threads):
    app = serve_agent()
    client = app.holdpoint.client
    client.responses.delete(app.send("Apple.", after=app.send("Pear.")).id)
    words = [{"role": "user", "content": word} for word in ("Plum.", "Lime.")]
    conversation = client.conversations.create(items=words).id
    app.send("Fig.", conversation=conversation)
    plum = client.conversations.items.list(conversation, order="asc").data[0]
    client.conversations.items.delete(plum.id, conversation_id=conversation)
    for word in ("Melon.", "Cherry."):
        body = {"threadId": "t", "runId": word, "messages": [{"id": "1", "role": "user", "content": word}]}
        app.holdpoint.http.post("/agui/agent/default/run", json=body)

    searches = ["apple", "pear", "plum", "lime", "fig", "lime fig", "melon", "cherry"]
    assert [text for text in searches if threads.ids(q=text)] == ["pear", "lime", "fig", "cherry"]
    assert b"CHERRY" in app.holdpoint.stored_bytes()
    holdpoint = serve(agent(bank.over_http()), {"server": {"retention": "200ms"}})
    wait_for_metric(holdpoint, "threads_erased_total", 3)
    assert b"CHERRY" not in holdpoint.stored_bytes()


def test_a_search_stays_within_the_callers_reach(serve, bank, say):
    ann, bob, rita = key("ann", ["run"]), key("bob", ["run"]), key("rita", ["review"])
    server = serve(agent(bank.over_http()), ann, bob, rita, env=secrets(ann, bob, rita))
    anns, bobs = say("salary", "My salary.", ann.on(server)), say("b", "Her salary?", bob.on(server))

    assert [Threads(bob.on(server)).ids(q=text) for text in ("salary", "my", anns)] == [[bobs], [], []]
    assert Threads(rita.on(server)).ids(q="salary", owner="ann") == [anns]
    assert [Threads(bob.on(server)).ids(q=text, owner="ann") for text in ("salary", anns)] == [[], []]
