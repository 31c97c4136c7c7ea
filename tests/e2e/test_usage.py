"""Tokens by agent, model and caller. Each scripted reply has 10 tokens in and 5 out."""

import subprocess
from datetime import UTC, datetime, timedelta

from harness import config
from harness.app import error_in
from harness.cli import INVALID, Cli
from harness.identity import key, secrets
from harness.items import approval_requests, hold_id
from harness.postgres import find_binaries
from harness.replies import DONE, Reply, calls, chunk, event, pay
from harness.stores import ON_BOTH_STORES, change_rows, count_rows
from harness.team import orchestration
from harness.telemetry import Metrics
from harness.threads import ok
from harness.waiting import at_once, eventually


def usage(holdpoint, **query):
    return ok(holdpoint.http.get("/api/v1/usage", params=query))


def replies(holdpoint, by, **query):
    return [(group[by], group["replies"]) for group in usage(holdpoint, by=by, **query)["data"]]


def reporting(**counts):
    return Reply(
        [chunk({"content": "Hi."}), chunk({}, "stop"), event({"choices": [], "usage": counts}), DONE]
    )


@ON_BOTH_STORES
def test_tokens_go_to_whoever_began_the_turn_and_only_their_tenant_sees_them(serve, model, bank):
    people = key("ann", ["run"]), key("bob", ["admin"]), key("eve", ["admin"], tenant="other")
    clerk = {"agents": {"clerk": {"model": "local/small"}}}
    holdpoint = serve(config.agent(bank.over_http()), clerk, *people, env=secrets(*people))
    ann, bob, eve = (each.on(holdpoint) for each in people)
    details = {
        "prompt_tokens_details": {"cached_tokens": 60},
        "completion_tokens_details": {"reasoning_tokens": 3},
    }
    model.script(reporting(prompt_tokens=100, completion_tokens=7, **details), calls(pay("cy")))

    bob.client.responses.create(model="clerk", input="Hello.")
    [request] = approval_requests(ann.client.responses.create(model="default", input="Pay."))
    bob.decide(hold_id(request), "approve")

    eventually(lambda: usage(bob)["total"]["replies"] == 3, "the reply after the approval")
    assert [list(group.values()) for group in usage(bob)["data"]] == [
        [None, "clerk", "local/small", "bob", 1, 100, 60, 7, 3],
        [None, "default", "local/scripted", "ann", 2, 20, 0, 10, 0],
    ]
    first = usage(bob, by="caller", limit=1)
    assert (len(first["data"]), first["has_more"], first["total"]["input_tokens"]) == (1, True, 120)
    for only in {"model": "small"}, {"model": "local/small"}, {"agent": "clerk"}, {"caller": "bob"}:
        assert replies(bob, "agent", **only) == [("clerk", 1)]
    assert usage(eve)["data"] == []
    error_in(ann.http.get("/api/v1/usage"), 403)
    assert Cli(holdpoint).of(people[1])("usage", "--by", "caller,agent").rows == [
        ["bob | clerk", "1", "100", "60", "7", "3"],
        ["ann | default", "2", "20", "0", "10", "0"],
        ["(total)", "3", "120", "60", "17", "3"],
    ]


@ON_BOTH_STORES
def test_a_reply_counts_once_whatever_becomes_of_its_thread(app, threads):
    first = app.send("One.")
    thread = threads.newest()
    app.send("Two.", after=first)
    app.send("Two again, on a branch.", after=first)
    threads.fork(thread)
    export = threads.export(thread)
    threads.delete(thread)
    threads.take(export)
    app.holdpoint.restart()

    assert replies(app.holdpoint, "model") == [("local/scripted", 3)]


@ON_BOTH_STORES
def test_unstored_replies_count_without_a_commit_of_their_own(app):
    app = app.using(store=False)
    app.send("One.")
    app.send("Two.")
    assert Metrics(app.holdpoint).sum("commit_seconds_count") == 0
    assert replies(app.holdpoint, "caller") == [("local", 2)]

    app.provoke(pay("ann"))
    app.send("Before a stop.")
    app.holdpoint.stop()
    app.holdpoint.start()

    assert replies(app.holdpoint, "caller") == [("local", 4)]


def test_unstored_replies_are_written_unasked(app):
    app.send("One.", store=False)

    eventually(lambda: count_rows(app.holdpoint, "token_usage"), "the tokens to be written")
    app.holdpoint.restart()

    assert replies(app.holdpoint, "caller") == [("local", 1)]


def test_a_workflows_tokens_go_to_its_agents(serve_workflow, team):
    team.agent("writer")
    team.agent("critic")
    app = serve_workflow(orchestration("sequential", "writer", "critic"))

    app.send("Write.")

    assert replies(app.holdpoint, "agent") == [("critic", 1), ("writer", 1)]
    assert Metrics(app.holdpoint).sum("tokens_total", agent="critic", type="input") == 10


@ON_BOTH_STORES
def test_a_span_is_whole_days_and_no_count_or_name_fails_a_commit(app, model):
    holdpoint, today = app.holdpoint, datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    app.send("Long ago.")
    change_rows(holdpoint, f"UPDATE token_usage SET day = {int(today.timestamp()) // 86400 - 10}")
    model.script(*[reporting(prompt_tokens=2**64 - 1, completion_tokens=1)] * 2)
    for _twice in range(2):
        app.send("Today.", model="local/\\\0" + "".join(map(str, range(370))))
    then = today - timedelta(days=10)

    assert replies(holdpoint, "day")[-1] == (f"{then:%F}", 1)
    noon = usage(holdpoint, since=f"{then:%F}T12:00:00Z", until=f"{then:%F}T13:00:00Z")
    assert (noon["since"][:13], noon["until"][:10]) == (f"{then:%F}T00", f"{then + timedelta(days=1):%F}")
    assert noon["total"]["replies"] == 1
    assert usage(holdpoint, until=f"{then:%F}T00:00:00Z")["data"] == []
    assert usage(holdpoint, until=f"{then + timedelta(days=30):%F}T00:00:00Z")["total"]["replies"] == 3
    assert usage(holdpoint, until=f"{then + timedelta(days=31):%F}T00:00:00Z")["total"]["replies"] == 2
    assert Cli(holdpoint).json("usage", "--since", "7d")["total"]["input_tokens"] == 2 * (2**32 - 1)
    assert "any of day, agent" in Cli(holdpoint)("usage", "--by", "colour", status=INVALID).err
    assert "ends before" in Cli(holdpoint)("usage", "--since", "1d", "--until", "2d", status=INVALID).err


def test_nodes_count_together_and_wait_for_no_locked_row(open_cluster):
    cluster = open_cluster()
    nodes = cluster.start(2)
    nodes[0].app.send("First.")

    psql = [find_binaries() / "psql", "--quiet", "--tuples-only", cluster.database.url]
    with subprocess.Popen(psql, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as locker:
        print("BEGIN; SELECT agent FROM holdpoint.token_usage FOR UPDATE;", file=locker.stdin, flush=True)
        assert locker.stdout.readline().strip() == "default"
        at_once(*(lambda node=node: node.app.send("Hello.") for node in nodes * 5))
        locker.communicate()

    assert [replies(node, "agent") for node in nodes] == [[("default", 11)]] * 2
