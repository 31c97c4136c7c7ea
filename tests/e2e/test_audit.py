"""The audit trail: who decided what, and what really ran."""

import json

import pytest

from harness import config
from harness.app import App, error_in
from harness.audit import erase, story, trail, without_starts
from harness.identity import key, secrets
from harness.replies import call, calls, pay, says, slow_pay
from harness.team import magentic
from harness.threads import ok, sealed
from harness.waiting import eventually

CONTENT = {"decision", "call_id", "requested_by", "origin", "requested_arguments", "arguments", "outcome"}
CONTENT |= {"made_at", "call_number", "was_allowed", "agent", "requester_groups", "tool_definition", "reason"}
CONTENT |= {"preview"}
ANN, BOB = {"to": "ann"}, {"to": "bob"}


def hold_on(app, wanted):
    app.provoke(wanted)
    return app.holdpoint.holds()[0]


@pytest.fixture
def office(serve, model, bank):
    """Ann asks. Anyone may approve a small payment, and two of finance a large one."""
    people = [key("ann", ["run"]), key("eve", ["admin"], tenant="other")]
    people += [key(name, ["review"], groups=["finance"]) for name in ("bob", "cy", "di")]
    holdpoint = serve(
        config.agent(bank.over_http()),
        config.rule("bank/pay", "ask", name="small", when="args.amount < 100"),
        config.rule("bank/pay", "ask", name="large", approvers=["group:finance"], quorum=2),
        *people,
        env=secrets(*people),
    )
    views = {person.principal: person.on(holdpoint) for person in people}
    return App(views["ann"], model, {"model": "default"}), views


def test_an_entry_says_who_decided_what_and_what_ran(office, model, bank):
    app, people = office
    hold, edit = hold_on(app, pay("ann", amount=5)), {"to": "bob", "amount": 1}

    decided = people["bob"].decide(hold["id"], "approve", arguments=edit).json()
    model.wait_for_requests(2)

    assert trail(people["cy"]) == [
        {
            "id": 2,
            "at": decided["closed_at"],
            "thread_id": hold["thread_id"],
            "hold_id": hold["id"],
            "kind": "approval",
            "action": "approve",
            "is_vote": False,
            "principal": "bob",
            "via": "api",
            "key_id": decided["votes"][0]["key_id"],
            "key_made_by": None,
            "tool": "bank/pay",
            "rule": "small",
            "detail": None,
            "is_migrated": False,
            "erased": False,
            "decision": {"action": "approve", "arguments": edit},
            "call_id": hold["call_id"],
            "requested_by": "ann",
            "requester_groups": [],
            "agent": "default",
            "origin": None,
            "made_at": hold["created_at"],
            "call_number": 1,
            "was_allowed": False,
            "tool_definition": {"label": "bank", "name": "pay", "host": "configured"},
            "reason": None,
            "preview": None,
            "requested_arguments": {"to": "ann", "amount": 5},
            "arguments": bank.calls[0].arguments,
            "outcome": "succeeded",
        }
    ]
    assert trail(people["eve"]) == []
    assert people["eve"].http.get("/api/v1/audit/export").text == ""
    error_in(people["ann"].http.get("/api/v1/audit"), 403, "review")


def test_only_the_answers_that_let_a_call_out_get_its_arguments(office, model, bank):
    app, people = office
    large, final = {"to": "ann", "amount": 500}, {"to": "ann", "amount": 400}
    people["ann"].decide(hold_on(app, pay("ann", amount=5))["id"], "approve", arguments=large)
    again = people["bob"].wait_for_hold("approval")["id"]
    people["bob"].decide(again, "approve")
    assert story(people["bob"]) == [("approve", None, "superseded"), ("approve", None, "pending")]

    people["cy"].decide(again, "approve", arguments=final)
    people["di"].decide(again, "approve", arguments=final)
    model.wait_for_requests(2)

    fields = "principal", "rule", "is_vote", "arguments", "outcome"
    assert [tuple(entry[field] for field in fields) for entry in trail(people["bob"])] == [
        ("ann", "small", False, None, "superseded"),
        ("bob", "large", True, None, "superseded"),
        ("cy", "large", True, final, "succeeded"),
        ("di", "large", False, final, "succeeded"),
    ]
    assert [sent.arguments for sent in bank.calls] == [final]


def test_every_other_ending_is_told_as_it_was(serve_agent, model, bank):
    app = serve_agent(config.rule("bank/lookup", "ask", expires_after="1ms"))
    holdpoint = app.holdpoint
    for wanted, action, fields in [
        (pay("ann"), "deny", {}),
        (pay("ann"), "substitute", {"value": "by cheque"}),
        (call("bounce_pay", to="ann"), "approve", {}),
    ]:
        asked = len(model.requests)
        holdpoint.decide(hold_on(app, wanted)["id"], action, **fields)
        model.wait_for_requests(asked + 2)
    holdpoint.cancel(hold_on(app, pay("ann"))["thread_id"])
    waiting = hold_on(app, pay("ann"))
    app.provoke(call("lookup", to="ann"))
    eventually(lambda: holdpoint.holds(status="expired"), "the deadline")
    del bank.tools["pay"]
    holdpoint.restart()
    holdpoint.decide(waiting["id"], "approve")
    eventually(lambda: story(holdpoint)[-1][2] != "pending", "the call to settle")

    assert story(holdpoint) == [
        ("deny", None, "denied"),
        ("substitute", None, "substituted"),
        ("approve", ANN, "failed"),
        ("cancel", None, None),
        ("refuse", None, "not_run"),
        ("expire", None, "expired"),
        ("approve", None, "not_run"),
    ]
    assert bank.ledger == ["bounce_pay ann"]


def test_a_lost_attempt_and_its_retry_each_have_their_own_outcome(app, model, bank):
    holdpoint = app.holdpoint
    holdpoint.decide(hold_on(app, slow_pay("ann"))["id"], "approve")
    bank.gate.wait_until_reached()
    assert story(holdpoint) == [("approve", ANN, "pending")]
    holdpoint.restart()
    bank.gate.open()

    holdpoint.decide(holdpoint.wait_for_hold("unknown_outcome")["id"], "retry")
    model.wait_for_requests(2)

    assert story(holdpoint) == [("approve", ANN, "unknown"), ("retry", ANN, "succeeded")]


def test_a_result_that_came_after_the_call_was_abandoned_is_in_the_trail(serve_agent, bank):
    app = serve_agent(config.tool_options("slow_pay", timeout="1s"))
    holdpoint = app.holdpoint
    holdpoint.decide(hold_on(app, slow_pay("ann"))["id"], "approve")
    holdpoint.decide(holdpoint.wait_for_hold("unknown_outcome")["id"], "abandon")
    assert story(holdpoint) == [("approve", ANN, "unknown"), ("abandon", None, "unknown")]

    bank.gate.open()

    eventually(lambda: story(holdpoint)[0] == ("approve", ANN, "succeeded"), "the late result")


def test_a_call_under_a_remembered_approval_has_an_entry_with_its_own_arguments(serve_agent, model):
    app = serve_agent()
    holdpoint, hold = app.holdpoint, hold_on(app, pay("ann"))
    model.script(calls(pay("bob")))
    holdpoint.decide(hold["id"], "approve", remember=True)
    model.wait_for_requests(3)

    ok(holdpoint.http.post(f"/api/v1/holds/{hold['id']}/revoke"))

    assert story(holdpoint, hold_id=hold["id"]) == [
        ("approve", ANN, "succeeded"),
        ("reuse", BOB, "succeeded"),
        ("revoke", None, None),
    ]
    approval, reuse, _ = trail(holdpoint)
    assert (reuse["principal"], reuse["decision"]) == (approval["principal"], None)
    assert reuse["call_id"] != approval["call_id"]


def test_a_plan_runs_nothing_and_an_approved_delegation_does(serve_workflow, team, model):
    team.agent("helper")
    team.agent("lead", calls(call("helper", task="Count.")), says("Counted."), tools=["agents/helper"])
    app = serve_workflow(magentic("lead", plan_review=True), config.rule("agents/helper", "ask"))
    holdpoint = app.holdpoint
    app.send("Plan.")
    holdpoint.decide(holdpoint.wait_for_hold("plan_review")["id"], "approve")
    app.send("Go.", model="lead")

    holdpoint.decide(holdpoint.wait_for_hold("approval")["id"], "approve")

    eventually(lambda: story(holdpoint)[-1][2] != "pending", "the helper's answer")
    assert story(holdpoint) == [("approve", None, "answered"), ("approve", {"task": "Count."}, "succeeded")]


def test_erasure_keeps_who_and_when_and_an_import_brings_no_content_back(app, model, threads):
    holdpoint, hold = app.holdpoint, hold_on(app, pay("secret payee"))
    model.script(calls(pay("bob")))
    holdpoint.decide(hold["id"], "approve")
    holdpoint.wait_for_hold("approval")
    (whole,), export = trail(holdpoint), threads.export(hold["thread_id"])
    bare = {name: value for name, value in whole.items() if name not in CONTENT} | {"erased": True}

    ok(erase(holdpoint, hold["thread_id"]))
    holdpoint.restart()

    kept, refusal, deletion, erasure = trail(holdpoint)
    assert (kept, erasure["action"], erasure["principal"], erasure["erased"]) == (
        bare,
        "erase",
        "local",
        True,
    )

    threads.take(sealed(json.loads(json.dumps(export).replace("secret payee", "forged payee"))))
    holdpoint.decide(holdpoint.wait_for_hold("unknown_outcome")["id"], "abandon")

    *old, imported, denial = trail(holdpoint)
    assert old == [kept, refusal, deletion, erasure]
    assert (refusal["action"], refusal["erased"]) == ("refuse", True)
    assert (imported["action"], imported["erased"]) == ("import", False)
    assert (denial["requested_arguments"], denial["outcome"]) == (BOB, "unknown")


def test_a_thread_that_comes_back_from_a_move_keeps_its_content(app, model, threads, elsewhere):
    hold = hold_on(app, pay("ann"))
    model.script(calls(pay("bob")))
    app.holdpoint.decide(hold["id"], "approve")
    second, there = app.holdpoint.wait_for_hold("approval"), elsewhere()
    there.take(threads.move(hold["thread_id"]))
    there.holdpoint.decide(second["id"], "deny")
    there.wait_until(hold["thread_id"], "idle")

    threads.take(there.move(hold["thread_id"]))

    assert story(app.holdpoint) == [
        ("approve", ANN, "succeeded"),
        ("move", None, None),
        ("import", None, None),
    ]
    assert story(there.holdpoint) == [("import", None, None), ("deny", None, "denied"), ("move", None, None)]


def test_each_filter_narrows_the_list_and_the_export_alike(office, model):
    app, people = office
    small, large = hold_on(app, pay("ann", amount=5)), hold_on(app, pay("ann", amount=500))
    holdpoint = people["bob"]
    holdpoint.decide(large["id"], "approve")
    people["cy"].decide(small["id"], "deny")
    people["ann"].cancel(large["thread_id"])
    vote, denial, cancel, refusal = entries = trail(holdpoint)
    cases = [
        ({"thread_id": large["thread_id"]}, [vote, cancel, refusal]),
        ({"hold_id": small["id"]}, [denial]),
        ({"principal": "bob"}, [vote]),
        ({"action": "cancel"}, [cancel]),
        ({"tool": "bank/pay"}, [vote, denial, refusal]),
        ({"call_id": small["call_id"]}, [denial]),
        ({"q": "CY"}, [denial]),
        ({"rule": "small"}, [denial]),
        ({"after": denial["id"]}, [cancel, refusal]),
        ({"since": denial["at"]}, [entry for entry in entries if entry["at"] >= denial["at"]]),
        ({"until": denial["at"]}, [entry for entry in entries if entry["at"] < denial["at"]]),
    ]

    for query, expected in cases:
        lines = holdpoint.http.get(
            "/api/v1/audit/export", params=query | {"order": "oldest"}
        ).text.splitlines()
        assert (
            trail(holdpoint, **query) == without_starts([json.loads(line) for line in lines]) == expected
        ), query
    for name, value in [("action", "approved"), ("since", "2026-03-01"), ("after", "x"), ("hold_id", "x")]:
        error_in(
            holdpoint.http.get("/api/v1/audit/export", params={name: value}), 400, "expected", param=name
        )


def test_the_export_goes_on_past_any_page(serve_agent, model):
    app = serve_agent()
    hold, payees = hold_on(app, pay("first")), [str(number) for number in range(120)]
    model.script(*[calls(*map(pay, payees[start : start + 30])) for start in range(0, 120, 30)])
    app.holdpoint.decide(hold["id"], "approve", remember=True)
    model.wait_for_requests(6)

    reply = app.holdpoint.http.get("/api/v1/audit/export")

    entries = without_starts([json.loads(line) for line in reply.text.splitlines()])
    assert [entry["arguments"]["to"] for entry in entries[::-1]] == ["first", *payees]
    assert "content-length" not in reply.headers
    page = ok(app.holdpoint.http.get("/api/v1/audit"))
    assert (page["data"], page["has_more"], page["last_id"]) == (entries[:20], True, entries[19]["id"])
