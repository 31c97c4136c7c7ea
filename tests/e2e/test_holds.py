"""`/api/v1/holds`: the inbox, and decisions made outside the client that asked."""

import pytest

from harness.app import error_in, refused
from harness.items import approval_requests, approve_all, hold_id, mcp_calls, outline
from harness.replies import fails, pay
from harness.waiting import eventually


@pytest.fixture
def paused(app):
    return app.provoke(pay("ann", amount=5))


@pytest.fixture
def hold(paused):
    return hold_id(*approval_requests(paused))


def ids(holds):
    return [hold["id"] for hold in holds]


def test_a_hold_says_what_is_asked_and_then_what_was_decided(holdpoint, hold):
    asked = holdpoint.hold(hold)
    expected = {
        "id": hold,
        "kind": "approval",
        "status": "open",
        "server": "bank",
        "tool": "pay",
        "description": "Send money.",
        "arguments": {"to": "ann", "amount": 5},
        "closed_at": None,
        "decision": None,
        "decided_by": None,
    }
    assert {key: asked[key] for key in expected} == expected
    assert holdpoint.holds() == [asked]

    decided = holdpoint.decide(hold, "deny", reason="Too much.").json()
    holdpoint.restart()

    assert (decided["status"], decided["decision"]) == ("decided", {"action": "deny", "reason": "Too much."})
    assert decided["closed_at"] >= decided["created_at"] == asked["created_at"]
    assert decided["decided_by"]
    assert holdpoint.holds() == [holdpoint.hold(hold)] == [decided]


def test_an_approval_moves_the_thread_on_with_no_client_there(app, model, bank, paused, hold):
    assert app.holdpoint.decide(hold, "approve").status_code == 200

    model.wait_for_requests(2)
    assert outline(app.send(approve_all(paused), after=paused)) == ["completed pay ann", "say Done."]
    assert bank.ledger == ["pay ann"]
    assert len(model.requests) == 2


def test_an_edit_is_what_runs_and_a_plain_approval_agrees_with_it(app, bank, paused, hold):
    edit = {"to": "bob", "amount": 1}

    decided = app.holdpoint.decide(hold, "approve", arguments=edit).json()

    assert decided["arguments"] == {"to": "ann", "amount": 5}
    assert decided["decision"]["arguments"] == edit
    assert outline(app.send(approve_all(paused), after=paused)) == ["completed pay bob", "say Done."]
    assert app.holdpoint.decide(hold, "approve", arguments=edit).json() == decided
    error_in(app.holdpoint.decide(hold, "approve", arguments={"to": "cy"}), 409, "edited")
    assert [call.arguments for call in bank.calls] == [edit]


def test_a_denial_reaches_the_model_with_its_reason(app, model, bank, paused, hold):
    app.holdpoint.decide(hold, "deny", reason="Too much.")

    assert outline(app.send([], after=paused)) == ["say Done."]
    assert "Too much." in model.requests[1].results[0]
    assert bank.ledger == []


def test_a_substitute_stands_in_for_the_result_and_the_tool_does_not_run(app, model, bank, paused, hold):
    app.holdpoint.decide(hold, "substitute", value="paid by cheque")

    assert [call.output for call in mcp_calls(app.send([], after=paused))] == ["paid by cheque"]
    assert model.requests[1].results == ["paid by cheque"]
    assert bank.ledger == []


def test_a_repeat_is_200_and_another_decision_is_409(holdpoint, bank, hold):
    decided = holdpoint.decide(hold, "deny").json()

    assert holdpoint.decide(hold, "deny").json() == decided
    error_in(holdpoint.decide(hold, "approve"), 409, "deny")
    error_in(holdpoint.decide(hold, "substitute", value="paid"), 409, "deny")
    assert bank.ledger == []


BAD_DECISIONS = [
    ({}, "action"),
    ({"action": "maybe"}, "action"),
    ({"action": "retry"}, "approve, deny, substitute"),
    ({"action": "substitute"}, "value"),
    ({"action": "deny", "reason": 7}, "reason"),
    ({"action": "approve", "arguments": "to bob"}, "arguments"),
    ({"action": "approve", "arguments": {"to": "bob", "amount": "all"}}, "amount"),
    ({"action": "approve", "arguments": {}}, "schema"),
    # Ignoring a misspelt edit would run the very call that the person meant to change.
    ({"action": "approve", "args": {"to": "bob"}}, "args"),
    ({"action": "approve", "tool": "slow_pay"}, "tool"),
]


def test_a_bad_decision_names_its_fault_and_the_hold_stays_answerable(app, bank, paused, hold):
    stored = app.holdpoint.stored_rows()

    for body, words in BAD_DECISIONS:
        error_in(app.holdpoint.http.post(f"/api/v1/holds/{hold}/decision", json=body), 400, words)

    assert app.holdpoint.stored_rows() == stored
    app.send(approve_all(paused), after=paused)
    assert [call.arguments for call in bank.calls] == [{"to": "ann", "amount": 5}]


def test_an_unknown_hold_is_not_found(holdpoint, hold):
    for unknown in ("hold_nope", hold[:-8] + "00000000"):
        error_in(holdpoint.http.get(f"/api/v1/holds/{unknown}"), 404, unknown)
        error_in(holdpoint.decide(unknown, "approve"), 404, unknown)


def test_the_list_is_filtered_by_status_and_thread(app, hold):
    bob, cy = map(hold_id, approval_requests(app.provoke(pay("bob"), pay("cy"))))
    holdpoint = app.holdpoint
    thread = holdpoint.decide(bob, "deny").json()["thread_id"]

    assert ids(holdpoint.holds()) == [cy, bob, hold]
    assert ids(holdpoint.holds(status="open")) == [cy, hold]
    assert ids(holdpoint.holds(status="decided")) == [bob]
    assert ids(holdpoint.holds(thread_id=thread)) == [cy, bob]
    assert ids(holdpoint.holds(thread_id=thread, status="open")) == [cy]


def test_paging_misses_nothing_while_holds_are_decided_and_raised(app):
    raised = [hold_id(each) for each in approval_requests(app.provoke(*[pay(name) for name in "abcde"]))]
    query, pages = {"status": "open", "limit": 2}, []

    while not pages or pages[-1]["has_more"]:
        page = app.holdpoint.http.get("/api/v1/holds", params=query).json()
        assert (page["first_id"], page["last_id"]) == (page["data"][0]["id"], page["data"][-1]["id"])
        pages.append(page)
        query["after"] = page["last_id"]
        app.holdpoint.decide(page["last_id"], "deny")
        app.provoke(pay("newcomer"))

    assert [ids(page["data"]) for page in pages] == [raised[4:2:-1], raised[2:0:-1], raised[:1]]


def test_an_empty_list_has_no_ids(holdpoint):
    page = holdpoint.http.get("/api/v1/holds").json()

    assert (page["data"], page["has_more"], page["first_id"], page["last_id"]) == ([], False, None, None)


def test_a_bad_query_names_its_parameter(holdpoint):
    queries = [("status", "shut"), ("limit", "0"), ("limit", "many"), ("after", "x"), ("thread_id", "x")]

    for name, value in queries:
        error_in(holdpoint.http.get("/api/v1/holds", params={name: value}), 400, param=name)


def test_repeating_a_decision_tries_the_failed_model_request_again(app, model, bank):
    paused = app.provoke(pay("ann"))
    model.script(fails(500))
    with refused(424):
        app.send(approve_all(paused), after=paused)

    assert app.holdpoint.decide(approval_requests(paused)[0].id, "approve").status_code == 200

    model.wait_for_requests(3)
    assert bank.ledger == ["pay ann"]


def test_an_approved_call_waits_for_its_server_to_come_back(app, bank):
    paused = app.provoke(pay("ann"))
    app.holdpoint.restart()
    bank.stop()
    app.holdpoint.decide(approval_requests(paused)[0].id, "approve")
    eventually(lambda: "could not be listed" in app.holdpoint.stderr, "a try that fails")

    bank.start()

    assert outline(app.send([], after=paused)) == ["completed pay ann", "say Done."]
