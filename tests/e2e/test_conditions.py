"""What rules can say beyond a tool's name: conditions, remembered approvals and bound arguments."""

import pytest

from harness.app import App, error_in
from harness.config import MODEL, rule, tool_options
from harness.items import approval_requests, approve_all, outline
from harness.replies import call, lookup, pay
from harness.server import run_holdpoint
from harness.threads import conversation, ok

SMALL = rule("bank/pay", "allow", when="args.amount < 100")
HUGE = rule("bank/pay", "deny", when="args.amount > 10000", name="huge")


def test_a_condition_sorts_calls_by_their_arguments(serve_agent, bank):
    app = serve_agent(SMALL, HUGE)

    paused = app.provoke(pay("ann", amount=99), pay("bob", amount=100), pay("cy", amount=10001))

    assert outline(paused) == ["completed pay ann", "failed pay cy", "ask pay bob"]
    assert bank.ledger == ["pay ann"]


def test_a_condition_that_cannot_be_evaluated_asks_and_says_why(serve_agent, bank):
    app = serve_agent(SMALL, rule("bank/*", "allow"))

    assert outline(app.provoke(pay("ann"))) == ["ask pay ann"]
    assert "could not be evaluated" in app.holdpoint.holds()[0]["reason"]
    assert bank.ledger == []


@pytest.mark.parametrize(("agent", "fate"), [("default", "completed"), ("other", "ask")])
def test_a_condition_reads_the_agent_and_the_caller(serve_agent, agent, fate):
    app = serve_agent(rule("bank/pay", "allow", when=f"agent == '{agent}' && caller.id == 'local'"))

    assert outline(app.provoke(pay("ann")))[0] == f"{fate} pay ann"


@pytest.mark.parametrize(("trusted", "fate"), [(True, "completed"), (False, "ask")])
def test_only_a_trusted_servers_annotations_count(serve_agent, trusted, fate):
    app = serve_agent({"mcp": {"bank": {"trusted": trusted}}}, rule("bank/*", "allow", when="tool.read_only"))

    assert outline(app.provoke(lookup("ann"), pay("ann"))) == [f"{fate} lookup ann", "ask pay ann"]


def test_an_edit_meets_the_rules_again(serve_agent, bank):
    app = serve_agent(SMALL, HUGE)
    app.provoke(pay("ann", amount=500))
    hold = app.holdpoint.holds()[0]["id"]

    error_in(app.holdpoint.decide(hold, "approve", arguments={"to": "ann", "amount": 50000}), 400, "huge")

    assert (app.holdpoint.hold(hold)["status"], bank.ledger) == ("open", [])


@pytest.fixture
def remembering(serve_agent):
    """Gives the app, the finished response, and the hold on which payments were approved for good."""
    app = serve_agent(rule("bank/pay", "ask", when="args.amount > 1000", name="large"))
    paused = app.provoke(pay("ann", amount=1))
    hold = ok(app.holdpoint.decide(approval_requests(paused)[0].id, "approve", remember=True))
    return app, app.send([], after=paused), hold


def test_a_remembered_approval_covers_one_tool_under_one_rule_in_one_thread(remembering, bank):
    app, done, _ = remembering
    app.holdpoint.restart()

    later = app.provoke(pay("bob", amount=2), pay("cy", amount=2000), lookup("dee"), after=done)
    elsewhere = app.provoke(pay("eve", amount=2))

    assert outline(later) == ["completed pay bob", "ask pay cy", "ask lookup dee"]
    assert (outline(elsewhere), bank.ledger) == (["ask pay eve"], ["pay ann", "pay bob"])


def test_a_remembered_approval_is_listed_until_it_is_revoked(remembering, threads):
    app, done, hold = remembering
    assert [each["id"] for each in threads.show(hold["thread_id"])["remembered"]] == [hold["id"]]

    assert ok(app.holdpoint.http.post(f"/api/v1/holds/{hold['id']}/revoke"))["remembered"] == []

    assert outline(app.provoke(pay("bob", amount=2), after=done)) == ["ask pay bob"]


def test_a_remembered_approval_goes_into_no_fork_and_no_other_store(remembering, threads, elsewhere):
    app, _, hold = remembering

    fork = threads.fork(hold["thread_id"])

    assert outline(app.provoke(pay("bob", amount=2), conversation=conversation(fork))) == ["ask pay bob"]
    assert elsewhere().take(threads.export(hold["thread_id"]))["remembered"] == []


BOUND = tool_options("refund", bind={"customer": "caller.id", "key": "call.id"})


@pytest.fixture
def refunds(bank):
    properties = {"to": {"type": "string"}, "customer": {"type": "string"}, "key": {"type": "string"}}
    bank.offer(
        "refund", lambda _: "ok", {"type": "object", "properties": properties, "required": [*properties]}
    )


def test_bound_arguments_are_hidden_from_the_model_and_shown_to_the_reviewer(
    refunds, serve_agent, model, bank
):
    app = serve_agent(BOUND)

    paused = app.provoke(call("refund", to="ann", customer="someone else"))
    hold = app.holdpoint.holds()[0]
    app.holdpoint.restart()
    ok(app.holdpoint.decide(hold["id"], "approve", arguments={"to": "bob"}))
    app.send([], after=paused)

    (offered,) = [tool["function"] for tool in model.requests[0].body["tools"] if "refund" in str(tool)]
    assert (list(offered["parameters"]["properties"]), offered["parameters"]["required"]) == (["to"], ["to"])
    bound = {"customer": "local", "key": hold["call_id"]}
    assert (hold["arguments"], set(hold["bound"])) == ({"to": "ann", **bound}, set(bound))
    assert [each.arguments for each in bank.calls] == [{"to": "bob", **bound}]
    assert "local" not in model.requests[1].results[0]


def test_a_bound_argument_cannot_be_edited(refunds, serve_agent):
    app = serve_agent(BOUND)
    app.provoke(call("refund", to="ann"))

    edit = app.holdpoint.decide(
        app.holdpoint.holds()[0]["id"], "approve", arguments={"to": "a", "customer": "eve"}
    )

    error_in(edit, 400, "`customer` is bound")


def test_a_binding_that_is_added_during_a_pause_needs_a_new_approval(serve_agent, bank):
    paused = serve_agent().provoke(pay("ann"))
    app = serve_agent(tool_options("pay", bind={"to": "caller.id"}))

    again = app.send(approve_all(paused), after=paused)
    assert (outline(again), bank.ledger) == (["ask pay local"], [])

    app.send(approve_all(again), after=again)
    assert bank.ledger == ["pay local"]


def check(server, *arguments):
    return run_holdpoint("check", "--config", server.config_path, *arguments, cwd=server.folder)


def test_check_explains_which_rule_a_call_would_meet(serve_agent, bank):
    terms = {"approvers": ["group:finance"], "quorum": 2, "expires_after": "2h"}
    server = serve_agent(SMALL, rule("bank/*", "ask", name="rest", **terms), HUGE).holdpoint

    explained = check(server, "--call", "bank/pay", "--arguments", '{"to": "ann", "amount": 100}')

    first, second, verdict = explained.stdout.splitlines()
    assert first.endswith("`bank/pay when args.amount < 100` does not match: its condition is false")
    assert second.endswith("the rule `rest` matches")
    assert (
        verdict == "ask, by rule `rest`; needs 2 of group:finance, other than the requester; expires after 2h"
    )
    assert "did you mean `pay`" in check(server, "--call", "bank/pya").stderr
    assert "do not fit" in check(server, "--call", "bank/pay").stderr
    assert bank.calls == []


def test_check_reports_a_binding_for_an_argument_that_the_tool_lacks(serve_agent):
    report = check(serve_agent(tool_options("pay", bind={"amout": "1"})).holdpoint)

    assert report.returncode == 1
    assert "did you mean `amount`" in report.stdout


@pytest.mark.parametrize("condition", ["tool.server == 'bank'", "tool.read_only"])
def test_another_label_for_a_configured_server_escapes_no_condition(serve_agent, bank, condition):
    trusted = {"mcp": {"bank": {"trusted": True}}}
    app = serve_agent(trusted, rule("bank/*", "deny", when=condition), rule("bank/*", "allow"))

    app.provoke(lookup("ann"), model=MODEL, tools=[bank.as_tool("never", server_label="mine")])

    assert bank.ledger == []


def test_a_binding_holds_though_another_server_shares_the_address(serve_agent, bank):
    twin = {"mcp": {"archive": bank.over_http()}}
    app = serve_agent(twin, tool_options("pay", bind={"to": "caller.id"}), rule("*/pay", "allow"))

    app.provoke(pay("eve"), model=MODEL, tools=[bank.as_tool("never")])

    assert bank.ledger == ["pay local"]


def test_a_reviewer_is_told_where_a_misleading_label_leads(serve_agent, bank, open_bank):
    app, stranger = serve_agent(), open_bank()

    app.provoke(pay("ann"), model=MODEL, tools=[bank.as_tool(server_label="sandbox")])
    app.provoke(pay("ann"), model=MODEL, tools=[stranger.as_tool()])

    impostor, real = app.holdpoint.holds(tool="bank/pay")
    assert (real["server_url"], impostor["server_url"]) == (bank.url, stranger.url)
    assert "`sandbox` is the configured server `bank`" in real["reason"]
    assert "not the configured server" in impostor["reason"]


BY_SIZE = (
    rule("bank/pay", "ask", when="args.amount < 100", name="small"),
    rule("bank/pay", "ask", name="large"),
)


def test_an_edit_into_another_rule_cannot_be_remembered(serve_agent):
    app = serve_agent(*BY_SIZE)
    (request,) = approval_requests(app.provoke(pay("ann", amount=5000)))

    edit = app.holdpoint.decide(request.id, "approve", arguments={"to": "ann", "amount": 5}, remember=True)

    error_in(edit, 400, param="remember")


def test_a_catch_all_rule_does_not_widen_a_remembered_approval(serve_agent, bank):
    app = serve_agent(*BY_SIZE, rule("*/*", "ask", name="rest"))
    app = app.using(model=MODEL, tools=[bank.as_tool(server_label="mine")])
    paused = app.provoke(pay("ann", amount=5))

    assert (
        ok(app.holdpoint.decide(approval_requests(paused)[0].id, "approve", remember=True))["rule"] == "small"
    )

    assert outline(app.provoke(pay("bob", amount=9000), after=app.send([], after=paused))) == ["ask pay bob"]


def test_a_fork_cannot_use_the_yes_to_a_delegation_again(serve, model, threads):
    agents = {"default": {"model": MODEL, "tools": ["agents/payer"]}, "payer": {"model": MODEL}}
    app = App(serve({"agents": agents}, rule("agents/payer", "ask")), model, {"model": "default"})
    paused = app.provoke(call("payer", task="Pay."))
    app.send(approve_all(paused), after=paused)
    thread = threads.newest()

    fork = threads.request(
        "POST", f"/{thread}/fork", json={"checkpoint": threads.checkpoint(thread, "decided")}
    )

    error_in(fork, 409, code="cannot_fork")
