"""An approval that also covers later calls covers those that its words say, and no others."""

import pytest

from harness.app import error_in
from harness.cli import Cli
from harness.config import rule, tool_options
from harness.controls import entries, grants, propose, runs
from harness.gate import KEYS, OTHER_BOT, TO_ANN, Gate, text_of
from harness.identity import key, secrets
from harness.items import outline
from harness.replies import pay
from harness.restores import back_up, restore
from harness.stores import ON_BOTH_STORES
from harness.threads import ok
from harness.waiting import at_once, eventually


def give(gate, arguments=TO_ANN, fields=None, **grant):
    """Has a call held, and approves it with this grant."""
    call = propose(gate.caller(), arguments, **(fields or {}))
    return ok(gate.reviewer.decide(call["hold_id"], "approve", grant=grant))


@ON_BOTH_STORES
def test_the_narrowest_grant_covers_the_same_call_of_the_same_session_and_folder(open_gate):
    gate = open_gate()
    bot, here = gate.caller(), {"session": "s1", "context": {"cwd": "/app"}}

    hold = give(gate, fields=here)

    assert hold["grant_description"] == (
        'Any number of later calls to `app/pay` by bot in the session "s1", from the folder "/app", for 1h, '
        'where `to` is "ann" and `amount` is 5, with no other argument.'
    )
    gate.server.restart()
    assert runs(bot, TO_ANN | {"amount": 5.0}, **here)
    for arguments, fields in [
        (TO_ANN | {"amount": 4}, here),
        (TO_ANN | {"memo": "x"}, here),
        (TO_ANN, here | {"session": "s2"}),
        (TO_ANN, here | {"context": {"cwd": "/"}}),
        (TO_ANN, here | {"tool": "app/refund"}),
        (TO_ANN, here | {"schema": {"required": ["to"]}}),
    ]:
        assert not runs(bot, arguments, **fields), (arguments, fields)
    assert not runs(gate.caller(OTHER_BOT), TO_ANN, **here)
    [listed], [use] = grants(gate.reviewer), entries(gate.reviewer, "reuse")
    assert (listed["id"], listed["used"], listed["granted_by"]) == (hold["id"], 1, ["ann"])
    assert (use["hold_id"], use["principal"], use["tool"]) == (hold["id"], "ann", "app/pay")
    of_the_grant = ok(gate.reviewer.http.get("/api/v1/audit", params={"hold_id": hold["id"]}))["data"]
    assert [entry["action"] for entry in of_the_grant] == ["reuse", "approve"]


@ON_BOTH_STORES
def test_a_grant_for_a_customer_spans_a_callers_threads_until_it_is_revoked(serve_agent, bank):
    app = serve_agent(rule("bank/pay", "ask", name="refunds"))
    cli = Cli(app.holdpoint)
    app.provoke(pay("ann", amount=50))
    [hold] = app.holdpoint.holds()

    printed = cli(
        "holds", "approve", hold["id"], "--vary", "amount=at_most", "--scope", "caller", "--for", "2h"
    )

    assert 'for 2h, where `to` is "ann" and `amount` is a number from 0 to 50' in printed.out
    app.model.wait_for_requests(2)
    later = app.provoke(
        pay("ann", amount=20), pay("ann", amount=51), pay("bob", amount=1), pay("ann", amount=-1)
    )
    assert outline(later) == ["completed pay ann", "ask pay ann", "ask pay bob", "ask pay ann"]
    assert [entry["rule"] for entry in entries(app.holdpoint, "reuse")] == ["refunds"]
    assert hold["id"] in cli("grants", "list").out

    cli("grants", "revoke", hold["id"])

    assert outline(app.provoke(pay("ann", amount=20))) == ["ask pay ann"]
    assert (grants(app.holdpoint), len(bank.calls)) == ([], 2)


def test_a_grant_in_one_thread_counts_its_uses(serve_agent, model, bank):
    app = serve_agent()
    first = app.provoke(pay("ann"))
    ok(
        app.holdpoint.decide(
            app.holdpoint.holds()[0]["id"], "approve", grant={"when": "args.to != 'eve'", "uses": 2}
        )
    )
    done = app.send([], first)

    assert outline(app.provoke(pay("bob"))) == ["ask pay bob"], "another thread"
    assert [each["uses_left"] for each in grants(app.holdpoint)] == [2]
    later = app.provoke(pay("eve"), pay("b"), pay("c"), pay("d"), after=done)

    assert outline(later) == ["completed pay b", "completed pay c", "ask pay eve", "ask pay d"]
    assert grants(app.holdpoint) == []


def test_racing_calls_on_three_nodes_take_no_more_uses_than_there_are(open_nodes, bank):
    gates = open_nodes(wait="1ms")
    gates[0].client().call()
    gates[1].decide("approve", grant={"vary": {"to": "any"}, "uses": 3})
    eventually(lambda: bank.calls, "the approved call")

    results = at_once(
        *(lambda n=n: gates[n % 3].client().call("pay", TO_ANN | {"to": f"c{n}"}) for n in range(12))
    )

    assert sum(text_of(result).startswith("paid") for result in results) == 3
    assert len(bank.calls) == 4


@ON_BOTH_STORES
@pytest.mark.parametrize("ending", ["revoked", "expired", "deleted"])
def test_a_call_that_a_grant_cleared_is_held_if_that_ends_before_its_claim(open_gate, ending):
    gate = open_gate()
    bot = gate.caller()
    hold = give(gate, **({"for": "1s"} if ending == "expired" else {}))
    cleared = propose(bot, TO_ANN)
    if ending != "expired":
        assert cleared["status"] == "ready"
        path = f"grants/{hold['id']}" if ending == "revoked" else f"threads/{hold['thread_id']}"
        ok(gate.reviewer.http.delete(f"/api/v1/{path}"))
    eventually(lambda: not grants(gate.reviewer), "the grant to end")

    assert bot.claim(cleared).status_code == 409
    assert ok(bot.get(cleared))["status"] == "waiting"


def test_a_grant_is_void_once_its_rule_changes_and_yields_to_a_deny_rule(open_gate):
    def under(*earlier, when="args.amount < 100"):
        return open_gate(*earlier, rule("app/pay", "ask", name="pay", when=when))

    give(under(), when="true")

    assert (
        propose(under(rule("app/pay", "deny", when="args.to == 'ann'")).caller(), TO_ANN)["status"]
        == "refused"
    )
    assert runs(under().caller(), TO_ANN)
    gate = under(when="args.amount < 1000")
    assert not runs(gate.caller(), TO_ANN)
    assert grants(gate.reviewer) == []
    eventually(lambda: entries(gate.reviewer, "revoke"), "its end to be recorded")
    assert not runs(under().caller(), TO_ANN), "it does not come back with its rule"


def test_a_grant_covers_nothing_once_a_binding_has_changed(serve_agent, bank):
    app = serve_agent(tool_options("pay", bind={"to": "'ann'"}))
    app.provoke(pay("x"))
    hold = ok(app.holdpoint.decide(app.holdpoint.holds()[0]["id"], "approve", grant={"scope": "caller"}))
    assert hold["grant_description"].endswith("The operator fills in `to` for each call.")
    app.model.wait_for_requests(2)
    app.provoke(pay("y"))

    serve_agent(tool_options("pay", bind={"to": "'eve'"})).provoke(pay("z"))

    assert bank.ledger == ["pay ann"] * 2


@pytest.mark.parametrize("open_store", ["sqlite"], indirect=True)
def test_a_restore_voids_grants(open_gate):
    gate = open_gate()
    give(gate)

    restore(gate.server, back_up(gate.server))

    assert not runs(gate.caller(), TO_ANN)
    assert grants(gate.reviewer) == []


def test_a_rule_with_approvers_must_opt_in_and_its_quorum_must_agree_to_one_grant(serve):
    bob, two = key("bob", ["review"], ["finance"]), {"approvers": ["group:finance"], "quorum": 2}
    rules = rule("app/wire", "ask", **two), rule("app/pay", "ask", grants={"max": "8h"}, **two)
    gate = Gate(serve(*rules, *KEYS, bob, env=secrets(*KEYS, bob)))
    bot, ann, bob = gate.caller(), gate.reviewer, bob.on(gate.server)
    wire, hold = propose(bot, TO_ANN, tool="app/wire")["hold_id"], propose(bot, TO_ANN)["hold_id"]
    error_in(ann.decide(wire, "approve", grant={}), 400, "only with `grants", param="grant")
    error_in(ann.decide(hold, "approve", grant={"for": "9h"}), 400, "8h at most")

    assert ann.decide(hold, "approve", grant={"uses": 9}).status_code == 202
    assert bob.decide(hold, "approve", grant={}).status_code == 202, "another grant is another answer"
    assert not runs(bot, TO_ANN)
    assert ann.decide(hold, "approve", grant={"for": "60m"}).status_code == 200

    assert runs(bot, TO_ANN)
    assert grants(ann)[0]["granted_by"] == ["bob", "ann"]


def test_a_faulty_grant_changes_nothing_and_one_that_fails_to_evaluate_covers_nothing(open_gate):
    gate = open_gate(rule("app/drop", "ask", grants=False))
    bot = gate.caller()
    hold = propose(bot, TO_ANN)["hold_id"]
    for grant, saying in [
        ({"when": "args.amount <"}, "not valid CEL"),
        ({"when": "args.amont < 5"}, "could not be evaluated"),
        ({"when": "lists.range(9999).all(a, lists.range(9999).all(b, a + b >= 0))"}, "too much work"),
        ({"when": "1" + " + 1" * 90 + " > 0"}, "levels deep"),
        ({"when": "(" * 2000 + "true" + ")" * 2000}, "not valid CEL"),
        ({"when": "1" + "+1" * 2000 + ">0"}, ""),
        ({"when": "args.amount"}, "neither true nor false"),
        ({"when": "true", "vary": {"to": "any"}}, "not both"),
        ({"vary": {"to": "at_most"}}, "to be a number"),
        ({"vary": {"to": "similar"}}, "at_most"),
        ({"for": "soon"}, "a number and a unit"),
        ({"for": "8d"}, "7d at most"),
        ({"uses": 0}, "1 or more"),
        ({"scope": "all"}, "thread"),
        ({"until": "1h"}, "unknown field"),
    ]:
        error_in(gate.reviewer.decide(hold, "approve", grant=grant), 400, saying, param="grant")
    single = propose(bot, {}, tool="app/drop")["hold_id"]
    error_in(gate.reviewer.decide(single, "approve", grant={}), 400, "no later call")

    ok(gate.reviewer.decide(hold, "approve", grant={"when": "args.amount < 9"}))

    assert [runs(bot, arguments) for arguments in (TO_ANN, {"to": "ann"}, {"amount": "1"})] == [
        True,
        False,
        False,
    ]
