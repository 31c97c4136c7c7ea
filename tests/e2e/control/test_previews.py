"""A preview shows what a call would do, and the call runs only while that still holds."""

import pytest
from mcp_types import CallToolResult, ImageContent, TextContent

from harness.bank import text_result
from harness.config import rule, tool_options
from harness.controls import entries, freeze, grants, lift, propose
from harness.gate import text_of
from harness.items import approval_requests, approve_all, outline
from harness.replies import calls, pay
from harness.server import run_holdpoint
from harness.stores import ON_BOTH_STORES
from harness.threads import ok
from harness.waiting import eventually, in_background

ALLOWED = rule("bank/quote", "allow", name="quotes")


def previewed(**options):
    return tool_options("pay", preview={"tool": "quote", "arguments": {"to": "args.to"}} | options)


@pytest.fixture(autouse=True)
def balances(bank):
    balances = {"ann": 10, "bob": 20}
    bank.offer("quote", lambda args: f"{args['to']} has {balances[args['to']]}")
    return balances


def shown(server):
    (hold,) = server.holds(status="open")
    return {name: value for name, value in hold["preview"].items() if value}


@ON_BOTH_STORES
def test_a_hold_shows_its_preview_which_is_made_again_and_audited(serve_agent, model, bank):
    app = serve_agent(previewed(), ALLOWED, tools=["bank/pay"])
    paused = app.provoke(pay("ann"))
    app.holdpoint.restart()
    assert shown(app.holdpoint) == {"tool": "bank/quote", "text": "ann has 10"}

    assert outline(app.send(approve_all(paused), paused)) == ["completed pay ann", "say Done."]

    assert bank.ledger == ["quote ann", "quote ann", "pay ann"]
    assert "has 10" not in str([request.body for request in model.requests])
    (approval,) = entries(app.holdpoint, "approve")
    assert (approval["preview"]["text"], approval["outcome"]) == ("ann has 10", "succeeded")
    made = [(e["tool"], e["rule"], e["requested_arguments"]) for e in entries(app.holdpoint, "preview")]
    assert made == [("bank/quote", "quotes", {"to": "ann"})] * 2
    app.holdpoint.stop()
    store = app.holdpoint.database.url if app.holdpoint.database else app.holdpoint.store_path
    verified = run_holdpoint("store", "verify", "--store", store, cwd=app.holdpoint.config_path.parent)
    assert verified.returncode == 0, verified.stdout


def test_a_preview_that_has_changed_needs_a_new_approval(serve_agent, bank, balances):
    app = serve_agent(previewed(), ALLOWED)
    paused = app.provoke(pay("ann"))
    balances["ann"] = 0

    again = app.send(approve_all(paused), paused)

    assert shown(app.holdpoint) == {"tool": "bank/quote", "text": "ann has 0", "previous": "ann has 10"}
    assert "its preview has changed" in app.holdpoint.holds()[0]["reason"]
    assert "pay ann" not in bank.ledger
    assert outline(app.send(approve_all(again), again)) == ["completed pay ann", "say Done."]
    assert [entry["outcome"] for entry in entries(app.holdpoint, "approve")] == ["succeeded", "superseded"]


@pytest.mark.parametrize("recheck", [True, False])
def test_an_edit_is_previewed_and_asks_again_only_if_that_shows_something_else(serve_agent, bank, recheck):
    app = serve_agent(previewed(recheck=recheck), ALLOWED)
    (first,) = approval_requests(app.provoke(pay("ann")))

    ok(app.holdpoint.decide(first.id, "approve", arguments={"to": "bob"}))

    second = app.holdpoint.wait_for_hold("approval")
    assert (second["arguments"], second["preview"]["text"]) == ({"to": "bob"}, "bob has 20")
    ok(app.holdpoint.decide(second["id"], "approve", arguments={"to": "bob", "amount": 3}))
    eventually(lambda: bank.ledger == ["quote ann", "quote bob", "quote bob", "pay bob"], "the payment")


def test_without_recheck_it_is_made_once(serve_agent, bank, balances):
    app = serve_agent(previewed(recheck=False), ALLOWED)
    paused = app.provoke(pay("ann"))
    balances["ann"] = 0

    app.send(approve_all(paused), paused)

    assert bank.ledger == ["quote ann", "pay ann"]


def test_a_preview_that_can_no_longer_be_had_needs_a_new_approval(serve_agent, bank):
    app = serve_agent(previewed(), ALLOWED)
    paused = app.provoke(pay("ann"))
    bank.offer("quote", lambda _: text_result("The replica is down.", is_error=True))

    again = app.send(approve_all(paused), paused)

    expected = {"tool": "bank/quote", "error": "The replica is down.", "previous": "ann has 10"}
    assert (shown(app.holdpoint), bank.ledger) == (expected, ["quote ann"] * 2)
    assert outline(app.send(approve_all(again), again)) == ["completed pay ann", "say Done."]


@pytest.mark.parametrize(
    ("pieces", "cause"),
    [
        ([previewed()], "no rule allows it"),
        ([previewed(), rule("bank/quote", "allow", when="args.to == 'bob'")], "no rule allows it"),
        ([previewed(), rule("bank/quote", "allow", name="q", budget={"max": 5, "per": "1d"})], "a budget"),
        ([previewed(arguments={"to": "args.payee"}), ALLOWED], "its argument `to` could not be worked out"),
        ([previewed(arguments={"to": "1"}), ALLOWED], "do not fit its tool's schema"),
        ([tool_options("pay", preview={"tool": "pay"})], "it would be the call itself"),
        ([previewed(tool="other/quote"), ALLOWED], "its server is not configured"),
    ],
)
def test_a_preview_that_may_not_be_sent_says_why_and_the_call_can_be_approved(
    serve_agent, bank, pieces, cause
):
    app = serve_agent(*pieces)
    paused = app.provoke(pay("ann"))
    assert cause in shown(app.holdpoint)["error"]

    app.send(approve_all(paused), paused)

    assert bank.ledger == ["pay ann"]


def test_a_slow_preview_says_so_and_a_freeze_stops_one(serve_agent, bank):
    app = serve_agent(previewed(tool="slow_pay", timeout="1s"), rule("bank/slow_pay", "allow"))
    frozen = freeze(app.holdpoint, tool="bank/slow_pay")
    app.provoke(pay("ann"))
    lift(app.holdpoint, frozen)
    app.provoke(pay("bob"))

    errors = [hold["preview"]["error"] for hold in app.holdpoint.holds()]
    assert (errors, bank.ledger) == (["no answer came within 1s", "a freeze stops it"], ["slow_pay bob"])


@ON_BOTH_STORES
def test_a_crash_during_a_preview_costs_neither_the_hold_nor_the_approval(serve_agent, model, bank):
    app = serve_agent(previewed(), ALLOWED)

    def crash_in_the_next_preview(begin):
        is_next = iter([True])
        bank.offer("quote", lambda _: (next(is_next, False) and bank.gate.pass_through()) or "a quote")
        arrivals = bank.gate.arrivals
        begin()
        bank.gate.wait_until_reached(arrivals + 1)
        app.holdpoint.restart()

    model.script(calls(pay("ann")))
    crash_in_the_next_preview(lambda: app.send("Pay.", background=True))
    hold = app.holdpoint.wait_for_hold("approval")
    assert hold["preview"]["text"] == "a quote"
    crash_in_the_next_preview(lambda: ok(app.holdpoint.decide(hold["id"], "approve")))

    eventually(lambda: bank.ledger == ["quote ann"] * 4 + ["pay ann"], "the payment")


def test_a_long_preview_is_cut_but_compared_whole(serve_agent, bank):
    app = serve_agent(previewed(), ALLOWED)
    bank.offer("quote", lambda _: "€" * 30_000 + str(len(bank.calls)))
    paused = app.provoke(pay("ann"))
    assert shown(app.holdpoint) == {"tool": "bank/quote", "text": "€" * 21_845, "is_cut": True}

    assert outline(app.send(approve_all(paused), paused)) == ["ask pay ann"]


@pytest.mark.parametrize(
    "answer",
    [
        lambda n: text_result(f"{'a' * 300_000}{n}{'a' * 300_000}"),
        lambda n: CallToolResult(
            content=[TextContent(type="text", text="Rows:")], structured_content={"n": n}
        ),
        lambda n: CallToolResult(content=[ImageContent(type="image", data=f"AAA{n}", mime_type="image/png")]),
    ],
    ids=["middle", "structured", "image"],
)
def test_a_change_anywhere_in_the_answer_counts(serve_agent, bank, answer):
    app = serve_agent(previewed(), ALLOWED)
    bank.offer("quote", lambda _: answer(len(bank.calls)))
    paused = app.provoke(pay("ann"))

    assert outline(app.send(approve_all(paused), paused)) == ["ask pay ann"]


def test_a_grant_ends_with_the_preview_that_it_was_given_on(serve_agent, balances):
    app = serve_agent(previewed(), ALLOWED)
    (first,) = approval_requests(app.provoke(pay("ann")))
    assert first.to_dict()["preview"]["text"] == "ann has 10"
    balances["ann"] = 0

    ok(app.holdpoint.decide(first.id, "approve", grant={"scope": "caller"}))

    app.holdpoint.wait_for_hold("approval")
    assert grants(app.holdpoint) == []


def test_a_preview_that_comes_back_changed_asks_once_more(serve_agent, bank, balances):
    app = serve_agent(previewed(), ALLOWED)
    paused = app.provoke(pay("ann"))
    del balances["ann"]
    without = app.send(approve_all(paused), paused)
    balances["ann"] = 0

    app.send(approve_all(without), without)

    assert shown(app.holdpoint) == {"tool": "bank/quote", "text": "ann has 0", "previous": "ann has 10"}


def test_a_preview_never_has_its_calls_idempotency_key(serve_agent, bank):
    options = tool_options("pay", bind={"key": "call.id"}, preview={"tool": "quote"})
    app = serve_agent(options, ALLOWED)
    paused = app.provoke(pay("ann"))

    app.send(approve_all(paused), paused)

    assert len({call.arguments["key"] for call in bank.calls}) == len(bank.calls) == 3


def test_a_gateways_like_call_joins_one_that_is_being_previewed(open_gate, bank):
    gate = open_gate(previewed(), ALLOWED, wait="1ms")
    bank.offer("quote", lambda _: bank.gate.pass_through() or "a quote")
    first = in_background(gate.client().call)
    eventually(lambda: bank.calls, "the preview")
    second = gate.client().call()
    bank.gate.open()
    assert "a quote" not in text_of(first.result()) + text_of(second)

    assert gate.decide("approve")["preview"]["text"] == "a quote"
    gate.wait_until_idle()
    assert (len(gate.threads()), bank.ledger) == (1, ["quote ann", "quote ann", "pay ann"])


def test_a_callers_preview_names_no_tool_and_is_cut_like_any_other(open_gate):
    gate = open_gate()
    propose(gate.caller(), {"to": "ann"}, preview=[{"balance": 10}])

    assert shown(gate.reviewer) == {"text": '[{"balance":10}]'}
    gate.decide("deny")
    propose(gate.caller(), {"to": "bob"}, preview="x" * 70_000)
    assert shown(gate.reviewer) == {"text": "x" * 65_536, "is_cut": True}


@pytest.mark.parametrize(
    ("pieces", "finding"),
    [
        ([previewed()], "which no rule allows"),
        ([previewed(), rule("bank/*", "ask"), ALLOWED], "which no rule allows"),
        ([tool_options("pay", preview={"tool": "pay"})], "would be the call itself"),
        ([previewed(tool="qoute"), ALLOWED], "did you mean `quote`?"),
        ([previewed(tool="bnak/quote"), ALLOWED], "did you mean `bank`?"),
        ([previewed(arguments={"payee": "args.to"}), ALLOWED], "needs the argument `to`"),
    ],
)
def test_check_finds_a_preview_that_could_never_be_made(unstarted, bank, pieces, finding):
    unstarted.configure({"mcp": {"bank": bank.over_http()}}, *pieces)

    checked = run_holdpoint("check", "--config", unstarted.config_path, cwd=unstarted.config_path.parent)

    assert (checked.returncode, finding in checked.stdout + checked.stderr) == (1, True), checked.stdout
