"""Rules that say who must agree bind on every protocol."""

import json

import pytest

from harness import config
from harness.agui import resolved
from harness.app import App, error_in, refused
from harness.config import rule
from harness.identity import key, secrets
from harness.items import approval_requests, approve_all, ending, mcp_calls, outline
from harness.replies import calls, lookup, pay, slow_pay
from harness.threads import Threads, ok
from harness.waiting import at_once

CUSTOMER = key("cus", ["run"])
ANN, BOB = (key(name, ["run", "review"], ["finance"]) for name in ("ann", "bob"))
ANN_AGAIN = key("ann", ["review"], ["finance", "sales"])
ADMIN = key("root", ["admin"])
PEOPLE = (CUSTOMER, ANN, BOB, ANN_AGAIN, ADMIN)
FINANCE = {"approvers": ["group:finance"]}


@pytest.fixture
def office(serve, model, bank):
    """Serves these rules to `PEOPLE`, and gives the server."""
    return lambda *rules: serve(config.agent(bank.over_http()), *rules, *PEOPLE, env=secrets(*PEOPLE))


@pytest.fixture
def app_of(unstarted, model):
    return lambda person: App(person.on(unstarted), model, {"model": "default"})


@pytest.fixture
def decide(unstarted):
    """Decides the newest hold as somebody."""

    def decide(person, action="approve", **fields):
        return person.on(unstarted).decide(ADMIN.on(unstarted).holds()[0]["id"], action, **fields)

    return decide


def test_a_hold_for_others_is_not_offered_and_only_they_can_decide_it(office, app_of, decide, bank):
    office(rule("bank/pay", "ask", **FINANCE))
    app = app_of(CUSTOMER)

    paused = app.provoke(pay("ann"))

    assert (ending(paused), outline(paused)) == ("incomplete awaiting_approval", ["incomplete pay ann"])
    (hold,) = app.holdpoint.holds()
    assert hold["id"] in str(mcp_calls(paused)[0].error)
    with refused(403, "group:finance", code="not_an_approver"):
        app.send([{"type": "mcp_approval_response", "approval_request_id": hold["id"], "approve": True}])
    for person in (CUSTOMER, ADMIN):
        for action, fields in [("approve", {}), ("deny", {}), ("substitute", {"value": "paid"})]:
            error_in(decide(person, action, **fields), 403, code="not_an_approver")
    assert bank.ledger == []

    assert ok(decide(ANN))["decided_by"] == "ann"
    assert outline(app.send([], after=paused)) == ["completed pay ann", "say Done."]


def test_a_client_is_offered_its_own_holds_beside_those_for_others(office, app_of, bank):
    office(rule("bank/pay", "ask", **FINANCE))
    app = app_of(CUSTOMER)

    paused = app.provoke(pay("ann"), lookup("bob"))

    assert (ending(paused), outline(paused)) == ("completed", ["incomplete pay ann", "ask lookup bob"])
    assert ending(app.send(approve_all(paused), after=paused)) == "incomplete awaiting_approval"
    assert bank.ledger == ["lookup bob"]


def test_a_background_response_stays_in_progress_while_others_decide(office, app_of, decide, model):
    server = office(rule("bank/pay", "ask", **FINANCE))
    started = app_of(CUSTOMER).provoke(pay("ann"), background=True)
    ADMIN.on(server).wait_for_hold("approval")
    server.restart()
    client = CUSTOMER.on(server).client

    assert client.responses.retrieve(started.id).status == "in_progress"
    stream = client.responses.retrieve(started.id, stream=True)
    ok(decide(ANN))

    assert outline(list(stream)[-1].response) == ["completed pay ann", "say Done."]


def test_a_quorum_needs_distinct_people_however_they_sign_in(office, app_of, decide, bank):
    server = office(rule("bank/pay", "ask", quorum=2, **FINANCE))
    paused = app_of(CUSTOMER).provoke(pay("ann"))

    votes = [decide(person) for person in (ANN, ANN, ANN_AGAIN)]
    assert [(vote.status_code, vote.json()["votes_needed"]) for vote in votes] == [(202, 1)] * 3
    server.restart()

    assert [vote["by"] for vote in ok(decide(BOB))["votes"]] == ["ann", "bob"]
    app_of(CUSTOMER).send([], after=paused)
    assert bank.ledger == ["pay ann"]


def test_votes_that_race_run_the_call_once(office, app_of, decide, bank):
    office(rule("bank/pay", "ask", quorum=2))
    paused = app_of(CUSTOMER).provoke(pay("ann"))

    votes = at_once(*[lambda person=person: decide(person) for person in (ANN, BOB, ADMIN) * 2])

    assert {vote.status_code for vote in votes} == {200, 202}
    app_of(CUSTOMER).send([], after=paused)
    assert bank.ledger == ["pay ann"]


def test_an_edit_voids_the_votes_and_cannot_be_approved_blind(office, app_of, decide, bank):
    office(rule("bank/pay", "ask", quorum=2, **FINANCE))
    paused = app_of(CUSTOMER).provoke(pay("ann", amount=5))
    edit = {"to": "ann", "amount": 4}
    decide(ANN)

    assert [vote["by"] for vote in decide(BOB, arguments=edit).json()["votes"]] == ["bob"]
    error_in(decide(ANN), 409, code="edit_pending")
    assert decide(ANN, arguments=edit).status_code == 200

    app_of(CUSTOMER).send([], after=paused)
    assert [call.arguments for call in bank.calls] == [edit]


def test_one_denial_closes_a_hold_but_a_substitute_needs_the_quorum(office, app_of, decide, bank):
    office(rule("bank/pay", "ask", quorum=2, **FINANCE))
    app_of(CUSTOMER).provoke(pay("ann"))

    assert decide(ANN, "substitute", value="paid").status_code == 202
    assert ok(decide(BOB, "deny"))["decision"] == {"action": "deny"}
    assert bank.ledger == []


def test_nobody_approves_their_own_request_where_a_rule_forbids_it(office, app_of, decide):
    office(rule("bank/pay", "ask", self_approval=False))

    assert approval_requests(app_of(ANN).provoke(pay("ann"))) == []

    error_in(decide(ANN_AGAIN), 403, "other than the requester")
    assert decide(BOB).status_code == 200


def test_a_requester_who_votes_over_the_responses_api_is_not_asked_again(office, app_of, bank):
    office(rule("bank/pay", "ask", quorum=2, self_approval=True))
    app = app_of(CUSTOMER)
    paused = app.provoke(pay("ann"))

    voted = app.send(approve_all(paused), after=paused)

    assert (ending(voted), approval_requests(voted), bank.ledger) == ("incomplete awaiting_approval", [], [])


def test_an_edit_into_a_stricter_rule_goes_to_that_rules_approvers(office, app_of, decide, bank):
    server = office(rule("bank/pay", "ask", when="args.amount > 100", **FINANCE))
    paused = app_of(CUSTOMER).provoke(pay("ann", amount=5))

    ok(decide(CUSTOMER, arguments={"to": "ann", "amount": 500}))

    hold = ANN.on(server).wait_for_hold("approval")
    assert (hold["arguments"]["amount"], hold["requirements"][0]["approvers"]) == (500, ["group:finance"])
    assert bank.ledger == []
    ok(decide(ANN))
    app_of(CUSTOMER).send([], after=paused)
    assert [call.arguments["amount"] for call in bank.calls] == [500]


def test_approvers_that_are_named_during_a_pause_must_still_agree(office, app_of, bank):
    office()
    paused = app_of(CUSTOMER).provoke(pay("ann"))
    office(rule("bank/pay", "ask", **FINANCE))

    again = app_of(CUSTOMER).send(approve_all(paused), after=paused)

    assert (ending(again), bank.ledger) == ("incomplete awaiting_approval", [])


def test_an_unknown_outcome_needs_the_same_approvers(office, app_of, decide, bank):
    server = office(rule("bank/slow_pay", "ask", **FINANCE))
    app_of(CUSTOMER).provoke(slow_pay("ann"))
    ok(decide(ANN))
    bank.gate.wait_until_reached()
    office()
    ADMIN.on(server).wait_for_hold("unknown_outcome")

    error_in(decide(CUSTOMER, "retry"), 403, code="not_an_approver")
    assert (decide(BOB, "abandon").status_code, bank.ledger) == (200, ["slow_pay ann"])


def test_an_approval_under_named_approvers_cannot_be_remembered(office, app_of, decide):
    office(rule("bank/pay", "ask", **FINANCE))
    app_of(CUSTOMER).provoke(pay("ann"))

    error_in(decide(ANN, remember=True), 400, param="remember")


def test_votes_do_not_travel_with_an_export(office, app_of, decide):
    server = office(rule("bank/pay", "ask", quorum=2))
    app_of(CUSTOMER).provoke(pay("ann"))
    thread, threads = ok(decide(ANN))["thread_id"], Threads(ADMIN.on(server))
    export = threads.export(thread)
    threads.delete(thread)

    assert threads.take(export)["holds"][0]["votes"] == []


def test_a_condition_and_a_binding_see_who_is_calling(office, app_of, bank):
    bound = config.tool_options("pay", bind={"to": "caller.id"})
    office(rule("bank/pay", "allow", when="'finance' in caller.groups"), bound)

    assert outline(app_of(CUSTOMER).provoke(pay("eve"))) == ["ask pay cus"]
    app_of(BOB).provoke(pay("eve"))
    assert bank.ledger == ["pay bob"]


def test_an_ag_ui_card_for_others_cannot_be_answered_and_tells_when_it_closes(office, decide, model, bank):
    customer = CUSTOMER.on(office(rule("bank/pay", "ask", **FINANCE))).http
    model.script(calls(pay("ann")))

    def run(**fields):
        body = {"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "Pay."}]}
        lines = customer.post("/agui/agent/default/run", json=body | fields).text.splitlines()
        return [json.loads(line.removeprefix("data:")) for line in lines if line.startswith("data:")]

    (card,) = run()[-1]["outcome"]["interrupts"]
    assert card["metadata"]["can_decide"] is False
    errors = [event["code"] for event in run(resume=[resolved(card)]) if event["type"] == "RUN_ERROR"]
    assert (errors, bank.ledger) == (["not_an_approver"], [])

    with customer.stream("GET", f"/agui/holds/{card['id']}/closed") as closing:
        ok(decide(ANN))
        assert b'"decided"' in closing.read()
