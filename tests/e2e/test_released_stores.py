"""What a release stored or exported opens whole in every later one, and its holds can still be decided.

`RECORD_FIXTURES=format-N scripts/test --e2e -n0 -k record` writes the fixtures of a new format.
Those of a released one are never written again.
"""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from harness import config
from harness.agui import message
from harness.audit import story, trail, without_starts
from harness.controls import accounts, budget, freeze, grants
from harness.gate import BOT, Caller, McpClient, gateway
from harness.identity import key, secrets, signed_in
from harness.items import outline
from harness.postgres import QUICK_NODE, find_binaries
from harness.replies import call, calls, lookup, says, thinks
from harness.restores import store_command
from harness.server import Holdpoint
from harness.team import graph, magentic, paying, workflows
from harness.threads import Threads, ok
from harness.waiting import eventually

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMATS = sorted(FIXTURES.glob("format-*"))
ANN, BOB = (key(name, ["admin"], ["finance"]) for name in ("ann", "bob"))
TO_FINANCE = [{"after": "2ms", "approvers": ["group:finance"]}]
ANSWERS = {
    "approval": {"action": "approve"},
    "plan_review": {"action": "approve"},
    "question": {"action": "answer", "value": "yes"},
    "unknown_outcome": {"action": "substitute", "value": "paid bob"},
}


@pytest.fixture
def server_on(tmp_path, model, bank, team, request):
    """Gives a server that is not started, whose workflow `flow` raises a hold of every kind at once."""
    team.agent("clerk", tools=["bank/*"])
    bank.offer("quote", lambda arguments: "ann has 10")
    bank.offer("refund", lambda arguments: "refunded")
    nodes = {
        "start": {"next": ["pay", "slow", "ask", "team"]},
        "pay": paying("ann"),
        "slow": paying("bob", "slow_pay"),
        "ask": {"ask": "Well?"},
        "team": {"workflow": "team"},
    }
    whole = config.merge(
        config.provider(base_url=model.url),
        config.agent(bank.over_http(), model="local/default"),
        team.config(),
        workflows(flow=graph(nodes), team=magentic("clerk", plan_review=True)),
        config.rule(
            "bank/pay", "ask", name="payments", approvers=["group:finance"], quorum=2, self_approval=True
        ),
        config.rule("bank/slow_pay", "allow"),
        config.rule("bank/quote", "allow"),
        config.tool_options("refund", preview={"tool": "quote"}),
        config.rule(
            "bank/refund", "ask", approvers=["group:absent"], remind_after="1ms", escalate=TO_FINANCE
        ),
        gateway(bank.over_http(), wait="1ms"),
        budget("app/pay", per="3650d"),
        ANN,
        BOB,
        BOT,
    )
    servers = []

    def server_on(store):
        database = request.getfixturevalue("open_database")() if store == "postgres" else None
        servers.append(server := Holdpoint(tmp_path, whole | QUICK_NODE if database else whole, database))
        server.env = secrets(ANN, BOB, BOT)
        server.configure()
        return server

    yield server_on
    for server in servers:
        server.close()


def finish(server, thread):
    """The bank has another port now, so an approval may be asked for twice."""
    people = [ANN.on(server), BOB.on(server)]

    def is_idle():
        for person in people:
            for hold in person.holds(status="open", thread_id=thread):
                never_ran = (hold["kind"], hold.get("tool")) == ("unknown_outcome", "pay")
                ok(person.decide(hold["id"], **{"action": "retry"} if never_ran else ANSWERS[hold["kind"]]))
        return Threads(people[0]).show(thread)["status"] == "idle"

    eventually(is_idle, "the thread to finish")
    return Threads(people[0]).show(thread)


def assert_resumes(server, thread, bank, team, kinds=tuple(ANSWERS)):
    holds = ANN.on(server).holds(status="open", thread_id=thread)
    assert sorted(hold["kind"] for hold in holds) == sorted(kinds)
    unvoted = [hold["id"] for hold in holds if "ann" not in [vote["by"] for vote in hold["votes"]]]
    assert [hold["id"] for hold in ANN.on(server).holds(thread_id=thread, **{"for": "me"})] == unvoted

    finished = finish(server, thread)

    assert json.loads(finished["transcript"][-1]["text"]) == {
        "pay": "paid ann",
        "slow": "paid bob",
        "ask": "yes",
        "team": "final 1",
    }
    assert (bank.ledger, team.manager.steps) == (["pay ann"], ["progress", "final"])


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_a_released_store_opens_and_resumes(server_on, bank, team, folder, store):
    server, known = server_on(store), json.loads((folder / f"{store}.json").read_text())
    if server.database:
        server.database.sql((folder / "postgres.sql").read_text())
    else:
        shutil.copy(folder / "sqlite.db", server.store_path)
    # From format 2 on, a store can tell that it is a dump or a copy.
    assert ("not in doubt" in store_command(server, "confirm")) == (folder.name == "format-1")

    server.start()

    holder = signed_in(server, known["key"])
    assert ok(holder.http.get("/api/v1/me"))["counts_as"] == ["ann"]
    assert outline(holder.client.responses.retrieve(known["response"])) == known["outline"]
    assert known["response"] in [each["id"] for each in ok(ANN.on(server).http.get("/v1/responses"))["data"]]
    assert [hold["tool"] for hold in Threads(holder).show(known["chat"])["remembered"]] == ["lookup"]
    assert Threads(holder).show(known["fork"])["forked_from"]["thread_id"] == known["chat"]
    assert Threads(holder).ids(q="find ann.") == [known["fork"], known["chat"]]
    assert [each["tool"] for each in grants(holder)] == ["bank/lookup"]
    if rewound := known.get("rewound"):
        assert Threads(holder).show(rewound["id"])["transcript"] == rewound["transcript"]
    entries = {entry["id"]: entry for entry in trail(holder)}
    for recorded in without_starts(known["audit"]):
        assert entries[recorded["id"]].items() >= recorded.items()
    assert story(holder, action="allow", tool="bank/slow_pay") == [("allow", {"to": "bob"}, "unknown")]
    if folder.name == "format-1":
        used = ok(holder.http.get("/api/v1/usage?since=2020-01-01T00:00:00Z"))["data"]
        assert [(each["agent"], each["input_tokens"]) for each in used] == [("default", 20), ("team", 20)]
    assert_resumes(server, known["flow"], bank, team)
    if outside := known.get("outside"):
        bot = Caller(server, BOT.headers)
        assert ok(bot.report(ok(bot.propose()), value="paid"))["id"] == outside["claimed"]
        assert McpClient(server, BOT.headers).call("lookup")["_meta"] == outside["held"]
        # Nothing is left while the rewind is in its window.
        assert accounts(holder) == {None: ("5", "0")}
        assert ok(holder.http.get("/api/v1/freezes"))["data"] == [known["freeze"]]
        (escalated,) = BOB.on(server).holds(thread_id=known["escalated"], **{"for": "me"})
        assert escalated["preview"]["text"] == "ann has 10"


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_a_released_export_is_imported_and_resumes(server_on, bank, team, folder):
    server = server_on("sqlite")
    server.start()

    thread = Threads(ANN.on(server)).take(json.loads((folder / "export.json").read_text()))

    # It was not moved, so the call that waited for approval may have run where it came from.
    assert_resumes(server, thread["id"], bank, team, ["plan_review", "question", *["unknown_outcome"] * 2])


def record_rewind(server, model):
    """A thread that has been through a client's retry, a rewind and a failure that a person entered."""
    ann = ANN.on(server)
    model.script(calls(lookup("bob")), says("It failed."))
    for attempt in "01":
        ann.client.responses.create(
            model="default", input="Find Bob.", extra_headers={"x-stainless-retry-count": attempt}
        )
    store_command(server, "rewound")
    hold = ann.wait_for_hold("unknown_outcome")
    ok(ann.decide(hold["id"], "substitute", error="no such payee"))
    return Threads(ann).wait_until(hold["thread_id"], "idle")


def record_escalation(server, model):
    """A thread whose hold has a preview, and has had a reminder and an escalation."""
    ann = ANN.on(server)
    model.script(calls(call("refund", to="ann")))
    ann.client.responses.create(model="default", input="Refund her.")
    escalated = eventually(lambda: [hold for hold in ann.holds() if hold["is_escalated"]], "the escalation")
    return escalated[0]["thread_id"]


def record(server, model, bank):
    """Fills a store, and gives what a later version should find in it."""
    server.start()
    ann, bot = ANN.on(server), Caller(server, BOT.headers)
    # After the rewind, the budget counts as spent.
    ok(bot.report(ok(bot.propose(key="charged", worker="w1")), value="paid"))
    rewound = record_rewind(server, model)
    model.script(thinks("Hm.", calls(lookup("ann"))), says("Found."))
    response = ann.client.responses.create(model="default", input="Find Ann.")
    chat = ok(ann.decide(ann.holds()[0]["id"], "approve", remember=True))["thread_id"]
    Threads(ann).wait_until(chat, "idle")
    fork = Threads(ann).fork(chat)["id"]

    body = {"threadId": "flow", "runId": "run", "messages": [message("user", "Go.") | {"id": "first"}]}
    with ann.http.stream("POST", "/agui/agent/flow/run", json=body):
        bank.gate.wait_until_reached()
        ann.wait_for_hold("plan_review")
        server.restart()
    ann = ANN.on(server)
    flow = ann.wait_for_hold("unknown_outcome")["thread_id"]
    assert ann.decide(ann.wait_for_hold("approval")["id"], "approve").status_code == 202
    outside = ok(bot.propose(timeout="36500d"))
    ok(ann.decide(outside["hold_id"], "approve"))
    return {
        "key": ok(ann.http.post("/api/v1/keys", json={"principal": "cy", "roles": ["admin"]}))["secret"],
        "response": response.id,
        "outline": outline(response),
        "chat": chat,
        "rewound": rewound,
        "fork": fork,
        "escalated": record_escalation(server, model),
        "freeze": freeze(ann, caller="bob"),
        "flow": flow,
        "outside": {
            "claimed": ok(bot.claim(outside))["id"],
            "held": McpClient(server, BOT.headers).call("lookup")["_meta"],
        },
        "audit": ok(ann.http.get("/api/v1/audit"))["data"],
    }


@pytest.mark.parametrize("store", ["sqlite", "postgres"] if "RECORD_FIXTURES" in os.environ else ["sqlite"])
def test_record_a_store_with_holds_of_every_kind(server_on, model, bank, tmp_path, store):
    """It always runs, so that it still works when the next format is due."""
    folder = FIXTURES / os.environ["RECORD_FIXTURES"] if "RECORD_FIXTURES" in os.environ else tmp_path / "new"
    folder.mkdir(parents=True, exist_ok=True)
    server = server_on(store)

    known = record(server, model, bank)
    export = Threads(ANN.on(server)).export(known["flow"])
    server.kill()

    assert sorted(hold["kind"] for hold in export["open_holds"]) == sorted(ANSWERS)
    (folder / f"{store}.json").write_text(json.dumps(known) + "\n")
    if server.database:
        dump = [find_binaries() / "pg_dump", "--no-owner", "--no-comments", "--inserts", server.database.url]
        lines = subprocess.run(dump, check=True, capture_output=True, text=True).stdout.splitlines(True)
        # Older versions of psql do not know the `\restrict` lines.
        (folder / "postgres.sql").write_text("".join(line for line in lines if not line.startswith("\\")))
    else:
        (folder / "export.json").write_text(json.dumps(export) + "\n")
        (folder / "sqlite.db").unlink(missing_ok=True)
        with closing(sqlite3.connect(server.store_path)) as live:
            live.execute("VACUUM INTO ?", [str(folder / "sqlite.db")])
