"""A freeze stops matching calls at every door, fails none, and lets them go when it is lifted."""

import threading

from harness.app import error_in, refused
from harness.cli import Cli
from harness.config import MODEL, rule
from harness.controls import entries, freeze, lift, propose, runs
from harness.gate import ANN, OTHER_BOT, TO_ANN, text_of
from harness.identity import key, secrets
from harness.items import approve_all, ending, outline
from harness.replies import lookup, pay
from harness.stores import ON_BOTH_STORES
from harness.team import graph
from harness.threads import ok
from harness.waiting import eventually, in_background

ALLOW = rule("*/*", "allow")


@ON_BOTH_STORES
def test_a_frozen_turn_takes_decisions_outlives_a_crash_and_goes_on_when_that_is_lifted(
    serve_agent, threads, bank
):
    app = serve_agent(rule("bank/lookup", "allow"))
    cli, held = Cli(app.holdpoint), app.provoke(pay("ann"))

    assert "Froze all calls." in cli("freeze", "--reason", "An incident.").out
    approved, allowed = app.send(approve_all(held), held), app.provoke(lookup("bob"))

    assert [ending(approved), ending(allowed)] == ["incomplete frozen"] * 2
    with refused(409, "frozen", code="frozen"):
        app.send("Hello?", allowed)
    app.holdpoint.restart()
    assert len(threads.ids(status="frozen")) == 2
    assert (bank.calls, cli("freezes", "list").rows[0][1]) == ([], "all calls")

    cli("unfreeze")

    eventually(lambda: len(threads.ids(status="idle")) == 2, "both turns to finish")
    assert sorted(bank.ledger) == ["lookup bob", "pay ann"]
    assert outline(app.send([], approved)) == ["completed pay ann", "say Done."]
    [made], [lifted] = entries(app.holdpoint, "freeze"), entries(app.holdpoint, "unfreeze")
    assert made["detail"] == lifted["detail"]
    assert (made["detail"]["reason"], made["via"]) == ("An incident.", "cli")


def test_a_background_response_waits_for_the_freeze(serve_agent, threads):
    app = serve_agent(ALLOW)
    frozen = freeze(app.holdpoint)
    response = app.provoke(pay("ann"), background=True)
    threads.wait_until(threads.newest(), "frozen")
    assert app.retrieve(response.id).status == "in_progress"

    lift(app.holdpoint, frozen)

    eventually(lambda: app.retrieve(response.id).status == "completed", "the response")


def test_filters_match_whatever_the_spelling_or_the_label(serve_workflow, bank):
    app = serve_workflow(graph({"pay": {"tool": "bank/pay", "input": {"to": "task"}}}), ALLOW)
    by_url = app.using(model=MODEL, tools=[bank.as_tool("never", server_label="other")])
    for filters, stops in [
        ({"tool": "Bank/P*"}, True),
        ({"tool": "bank/lookup"}, False),
        ({"agent": "FLOW"}, True),
        ({"agent": "flow", "caller": "bob"}, False),
        ({"caller": " local "}, True),
    ]:
        frozen = freeze(app.holdpoint, **filters)
        assert (ending(app.send("ann")) == "incomplete frozen") == stops, filters
        lift(app.holdpoint, frozen)

    freeze(app.holdpoint, tool="bank/*")
    assert ending(by_url.provoke(pay("eve"))) == "incomplete frozen"
    assert "pay eve" not in bank.ledger
    for name, slip in [("agent", "flwo"), ("tool", "bnak/pay"), ("tool", "bank/pya"), ("caller", "lcoal")]:
        assert slip.split("/")[0] in freeze(app.holdpoint, **{name: slip})["notice"]
    assert freeze(app.holdpoint, tool="bank/pay", caller="local")["notice"] is None


@ON_BOTH_STORES
def test_outside_calls_wait_and_one_whose_caller_left_untold_is_never_sent(open_gate, bank):
    gate = open_gate(ALLOW, wait="1ms")
    bot = gate.caller()
    ready = propose(bot, TO_ANN)
    frozen = freeze(gate.reviewer, caller="bot")

    error_in(bot.claim(ready), 409, "frozen", code="not_ready")
    waiting, told = propose(bot, TO_ANN, worker="w1"), gate.client().call()
    assert (waiting["status"], "frozen" in waiting["reason"]) == ("waiting", True)
    assert (told["isError"], "frozen" in text_of(told)) == (True, True)
    assert runs(gate.caller(OTHER_BOT), TO_ANN)

    gate = open_gate(ALLOW)
    with gate.client().open_call(arguments={"to": "gone"}):
        eventually(
            lambda: [each["status"] for each in gate.threads()].count("frozen") == 4, "a fourth frozen call"
        )
    eventually(lambda: b"caller_left" in gate.server.stored_bytes(), "the caller to be missed")
    watching = in_background(bot.get, waiting, wait=25)
    lift(gate.reviewer, frozen)

    assert ok(watching.result())["status"] == "ready"
    assert bot.claim(ready).is_success
    assert text_of(gate.client().call()).startswith("paid ann")
    eventually(lambda: "frozen" not in [each["status"] for each in gate.threads()], "every call to go on")
    assert bank.ledger == ["pay ann"]


def test_once_a_freeze_has_returned_no_node_commits_a_claim(open_nodes):
    gates, stop = open_nodes(ALLOW), threading.Event()

    def claims():
        return int(
            gates[0].server.database.sql("SELECT count(*) FROM records WHERE body LIKE '%call_dispatched%'")
        )

    def keep_calling(bot):
        count = 0
        while not stop.is_set():
            count += runs(bot, TO_ANN)
        return count

    callers = [in_background(keep_calling, gate.caller()) for gate in gates]
    eventually(lambda: claims() > 5, "some calls to run")

    frozen = freeze(gates[0].reviewer)
    before = claims()

    assert not any(runs(gate.caller(), TO_ANN) for gate in gates)
    stop.set()
    assert sum(each.result() for each in callers) == claims() == before
    lift(gates[1].reviewer, frozen)
    assert all(runs(gate.caller(), TO_ANN) for gate in gates)


def test_a_freeze_waits_for_a_commit_that_is_under_way_on_another_node(open_nodes):
    first, second, _ = open_nodes(ALLOW)
    database = first.server.database
    database.sql(
        """CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN PERFORM pg_sleep(1); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON records
            INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION linger()"""
    )
    claim = in_background(runs, second.caller(), TO_ANN)
    eventually(
        lambda: database.sql("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"), "the commit"
    )

    freeze(first.reviewer)

    assert database.sql("SELECT count(*) FROM records") == "1"
    assert claim.result()


@ON_BOTH_STORES
def test_the_turns_that_a_freeze_matches_can_be_cancelled(serve_agent, threads, bank):
    app = serve_agent(rule("bank/pay", "allow", when="args.to == 'bob'"))
    app.provoke(pay("ann"))
    app.provoke(lookup("cy"))
    frozen = freeze(app.holdpoint, tool="bank/pay")
    app.provoke(pay("bob"))

    assert "Cancelled 2 turns" in Cli(app.holdpoint)("freezes", "cancel", frozen["id"]).out

    lift(app.holdpoint, frozen)
    assert (len(threads.ids(status="idle")), bank.calls) == (2, [])
    assert [hold["tool"] for hold in app.holdpoint.holds(status="open")] == ["lookup"]


def test_a_reviewer_freezes_an_administrator_lifts_and_other_tenants_see_nothing(serve):
    keys = ANN, key("rita", ["review"]), key("ron", ["run"]), key("zed", ["admin"], tenant="other")
    server = serve(*keys, env=secrets(*keys))
    ann, rita, ron, zed = (each.on(server) for each in keys)
    for body, saying in [
        ({}, "reason"),
        ({"reason": " "}, "say why"),
        ({"reason": "x", "tool": "pay"}, "server/tool"),
        ({"reason": "x", "tool": "a/b,a/c"}, "one pattern"),
        ({"reason": "x", "agent": ""}, "leave it out"),
        ({"reason": "x", "tools": "a/b"}, "unknown field"),
    ]:
        error_in(rita.http.post("/api/v1/freezes", json=body), 400, saying)
    error_in(ron.http.post("/api/v1/freezes", json={"reason": "x"}), 403)

    frozen = freeze(rita)

    assert freeze(ann) == frozen
    freeze(rita, caller="someone-else")
    assert ok(ron.http.get("/api/v1/freezes"))["data"] == [
        frozen | {"reason": "Only reviewers see the reason."}
    ]
    assert (ok(zed.http.get("/api/v1/freezes"))["data"], entries(zed, "freeze")) == ([], [])
    for stranger, status in [(rita, 403), (zed, 404)]:
        error_in(stranger.http.delete(f"/api/v1/freezes/{frozen['id']}"), status)
        error_in(stranger.http.post(f"/api/v1/freezes/{frozen['id']}/cancel"), status)
    lift(ann, frozen)
