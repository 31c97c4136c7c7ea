"""Reminders, escalations and reasons, on rules and on a workflow's own holds."""

from contextlib import closing

import pytest

from harness import config
from harness.app import App, error_in
from harness.config import rule
from harness.controls import entries, propose
from harness.identity import key, secrets
from harness.items import approval_requests, ending, outline
from harness.replies import pay
from harness.server import run_holdpoint
from harness.stores import ON_BOTH_STORES
from harness.team import graph, magentic, paying
from harness.threads import Threads, ok
from harness.waiting import eventually
from harness.webhooks import Receiver, new_secret

CUSTOMER = key("cus", ["run"])
FAY, FRED = (key(name, ["review"], ["finance"]) for name in ("fay", "fred"))
LEE = key("lee", ["review"], ["leads"])
PEOPLE = (CUSTOMER, FAY, FRED, LEE)
FINANCE = {"approvers": ["group:finance"]}


def to_leads(after):
    return {"escalate": [{"after": after, "approvers": ["group:leads"]}]}


@pytest.fixture
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver.start()


@pytest.fixture
def office(serve, model, bank):
    """Serves these pieces to `PEOPLE`, and gives the customer's client."""

    def office(*pieces, to="default"):
        env = secrets(*PEOPLE) | {"SECRET": new_secret()}
        server = serve(config.agent(bank.over_http()), *pieces, *PEOPLE, env=env)
        return App(CUSTOMER.on(server), model, {"model": to})

    return office


def escalated(server):
    return eventually(lambda: next((h for h in server.holds() if h["is_escalated"]), None), "the escalation")


def test_an_escalation_lets_more_people_answer_and_is_no_yes(office, unstarted, bank):
    later = to_leads("1h")["escalate"]
    office(rule("bank/pay", "ask", **FINANCE, escalate=later)).provoke(pay("ann"))
    (early,) = LEE.on(unstarted).holds()
    assert early["requirements"][0]["escalations"][0]["approvers"] == ["group:leads"]
    error_in(LEE.on(unstarted).decide(early["id"], "approve"), 403, code="not_an_approver")

    office(rule("bank/pay", "ask", **FINANCE, **to_leads("1ms"), quorum=2, grants={"max": "1h"})).provoke(
        pay("bob")
    )
    lee, fay = LEE.on(unstarted), FAY.on(unstarted)
    hold = escalated(lee)
    assert (hold["status"], hold["votes_needed"], hold["can_decide"]) == ("open", 2, True)
    error_in(lee.decide(hold["id"], "approve", grant={}), 400, "but not later ones")
    assert lee.decide(hold["id"], "approve", reason="Fay is away.").status_code == 202
    assert bank.ledger == []
    decided = ok(fay.decide(hold["id"], "approve", reason="I am back."))

    eventually(lambda: bank.ledger == ["pay bob"], "the payment")
    assert [vote["decision"]["reason"] for vote in decided["votes"]] == ["Fay is away.", "I am back."]
    assert [entry["decision"]["reason"] for entry in entries(fay, "approve")] == [
        "I am back.",
        "Fay is away.",
    ]
    assert [entry["hold_id"] for entry in entries(fay, "escalate")] == [hold["id"]]


def test_an_escalation_counts_only_under_the_rule_that_has_waited(office, unstarted, bank):
    huge = rule("bank/pay", "ask", when="args.amount > 100", approvers=["group:board"], **to_leads("400ms"))
    office(huge, rule("bank/pay", "ask", **FINANCE, **to_leads("500ms"))).provoke(pay("ann", amount=5))
    lee = LEE.on(unstarted)

    ok(lee.decide(escalated(lee)["id"], "approve", arguments={"to": "eve", "amount": 1_000_000}))

    assert (lee.wait_for_hold("approval")["requirements"][0]["approvers"][0], bank.ledger) == (
        "group:board",
        [],
    )


@ON_BOTH_STORES
def test_each_happens_once_across_restarts(office, unstarted, receiver):
    hook = {"webhooks": {"main": {"url": receiver.url, "secret_env": "SECRET"}}}
    office(hook, rule("bank/pay", "ask", **FINANCE, **to_leads("1s"), remind_after="500ms")).provoke(
        pay("ann")
    )
    receiver.wait_for(1)
    unstarted.restart()
    hold = escalated(LEE.on(unstarted))
    eventually(lambda: "hold.escalated" in [each.json["type"] for each in receiver.deliveries], "its notice")
    unstarted.stop()
    unstarted.start()
    ok(LEE.on(unstarted).decide(hold["id"], "deny"))
    eventually(lambda: "hold.closed" in [each.json["type"] for each in receiver.deliveries], "its closing")

    told = {each.id: each.json["type"] for each in receiver.deliveries}
    assert sorted(told.values()) == ["hold.closed", "hold.escalated", "hold.opened", "hold.reminded"]


def test_three_nodes_escalate_once(open_nodes):
    gates = open_nodes(
        rule(
            "app/pay", "ask", approvers=["user:fay"], escalate=[{"after": "200ms", "approvers": ["user:ann"]}]
        )
    )
    call = propose(gates[0].caller(), {"to": "ann"})
    escalated(gates[1].reviewer)
    gates[2].decide("approve")

    assert gates[1].caller().claim(call).is_success
    assert len(entries(gates[0].reviewer, "escalate")) == 1


def test_an_ask_node_waits_for_its_approvers_whose_answer_is_used_once(office, unstarted, bank):
    nodes = {"review": {"ask": "Go?", **FINANCE, "quorum": 2, "next": "pay"}, "pay": paying("ann")}
    app = office({"workflows": {"flow": graph(nodes)}}, rule("bank/pay", "allow"), to="flow")
    paused = app.send("Refund.")
    (hold,) = app.holdpoint.holds()
    assert (ending(paused), outline(paused)) == ("incomplete awaiting_approval", ["incomplete ask"])

    error_in(app.holdpoint.decide(hold["id"], "answer", value="yes"), 403, code="not_an_approver")
    assert FAY.on(unstarted).decide(hold["id"], "answer", value="yes").status_code == 202
    ok(FRED.on(unstarted).decide(hold["id"], "answer", value="yes"))

    threads = Threads(app.holdpoint)
    threads.wait_until(hold["thread_id"], "idle")
    assert bank.ledger == ["pay ann"]
    checkpoints = threads.checkpoints(hold["thread_id"])
    answered = next(index for index, each in enumerate(checkpoints) if each["kind"] == "hold_decided")
    assert {each["can_fork"] for each in checkpoints[answered:-1]} == {False}
    assert checkpoints[-1]["can_fork"]


def test_neither_an_old_turn_nor_a_substitute_gets_round_a_nodes_approvers(office, bank):
    def flow(**terms):
        nodes = {"review": {"ask": "Go?", **terms, "next": "pay"}, "pay": paying("ann")}
        return {"workflows": {"flow": graph(nodes)}}, rule("bank/pay", "allow")

    office(*flow(), to="flow").send("Refund.")
    app = office(*flow(**FINANCE), rule("builtin/*", "ask"), to="flow")
    threads = Threads(app.holdpoint)
    forked = threads.request("POST", f"/{threads.newest()}/fork", json={})
    error_in(forked, 409, "the approvers of", code="cannot_fork")

    app.send("Refund.")
    hold = app.holdpoint.wait_for_hold("approval")
    error_in(app.holdpoint.decide(hold["id"], "substitute", value="yes"), 403, code="not_an_approver")
    assert bank.ledger == []


def test_a_plan_review_takes_approvers_and_an_escalation(office, unstarted, team):
    team.agent("clerk")
    flow = magentic("clerk", plan_review=True, **FINANCE, **to_leads("1ms"))
    app = office(team.config(), {"workflows": {"flow": flow}}, to="flow")
    paused = app.send("Plan it.")
    hold = escalated(app.holdpoint)

    error_in(app.holdpoint.decide(hold["id"], "approve"), 403, code="not_an_approver")
    assert team.manager.steps == ["facts", "plan"]
    ok(LEE.on(unstarted).decide(hold["id"], "approve"))
    assert outline(app.send([], after=paused))[-1] == "say final 1"


def test_a_plan_whose_review_expires_is_not_followed(serve_workflow, team, threads):
    team.agent("clerk")
    serve_workflow(magentic("clerk", plan_review=True, expires_after="1ms")).send("Plan it.")

    threads.wait_until(threads.newest(), "idle")
    assert team.order == ["manager", "manager"]


def test_the_reason_for_a_yes_is_kept_and_not_told_to_the_model(app, model):
    paused = app.provoke(pay("ann"))
    (asked,) = approval_requests(paused)
    answer = {"approval_request_id": asked.id, "approve": True, "reason": "Invoice 7."}

    app.send([{"type": "mcp_approval_response", **answer}], paused)

    assert app.holdpoint.hold(asked.id)["decision"] == {"action": "approve", "reason": "Invoice 7."}
    assert len(ok(app.holdpoint.http.get("/api/v1/audit", params={"q": "invoice 7"}))["data"]) == 1
    assert "Invoice" not in str(model.requests[-1].body)


@pytest.mark.parametrize(
    ("piece", "cause"),
    [
        (rule("bank/pay", "ask", **to_leads("1h")), "anyone may answer from the start"),
        (rule("bank/pay", "ask", remind_after="1h", expires_after="1h"), "the hold has expired by then"),
        (rule("bank/pay", "allow", remind_after="1h"), "`remind_after` has no meaning"),
        ({"workflows": {"w": graph({"pay": paying("ann", **FINANCE)})}}, "`approvers` has no meaning"),
        ({"workflows": {"w": magentic("default", **FINANCE)}}, "add `plan_review = true`"),
        ({"workflows": {"w": graph({"a": {"ask": "Go?", **FINANCE}})}}, "nobody could answer the node `a`"),
    ],
)
def test_check_names_terms_that_cannot_work(unstarted, bank, piece, cause):
    unstarted.configure(config.agent(bank.over_http()), piece)

    checked = run_holdpoint("check", "--config", unstarted.config_path, cwd=unstarted.config_path.parent)

    assert cause in checked.stdout + checked.stderr
