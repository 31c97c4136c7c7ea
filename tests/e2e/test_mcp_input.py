"""A server that stops in the middle of a call to ask for input."""

import json

import pytest
from mcp.shared.exceptions import MCPError
from mcp_types import InputRequiredResult

from harness.app import App, error_in
from harness.bank import ACCOUNT_SCHEMA, teller
from harness.cli import Cli
from harness.config import agent, rule
from harness.items import (
    approve_all,
    ending,
    function_calls,
    function_output,
    mcp_calls,
    outline,
    replay,
    user,
)
from harness.manual import block
from harness.replies import calls, pay
from harness.waiting import eventually, in_background

STATE = "opaque-state-7c21e9"
CODE = {"type": "object", "properties": {"code": {"type": "integer"}}, "required": ["code"]}
FORM = {"mode": "form", "message": "Your code?", "requestedSchema": CODE}
PAGE = {"mode": "url", "message": "Sign it.", "url": "https://bank.example/sign?id=1"}
PAID = ["completed pay ann", "say Done."]
ASKED = ["incomplete pay ann", "function request_info"]


def asks(state=STATE, **requests):
    requests = {key: {"method": "elicitation/create", "params": params} for key, params in requests.items()}
    return InputRequiredResult.model_validate({"inputRequests": requests or None, "requestState": state})


def script(bank, *results, **fields):
    """`pay` gives these results in turn, and then pays."""
    results = list(results)
    bank.offer("pay", lambda args: results.pop(0) if results else f"paid {args['to']}", **fields)


def approved(app):
    paused = app.provoke(pay("ann"))
    return app.send(approve_all(paused), after=paused)


def reply(response, action, **fields):
    return [function_output(function_calls(response)[0], json.dumps({"action": action, **fields}))]


def answer(app, asked, value):
    return app.send(reply(asked, "answer", value=value), after=asked)


@pytest.mark.parametrize("transport", ["over_http", "over_stdio"])
def test_an_answer_after_a_kill_reaches_the_server_with_its_state(serve, model, bank, transport):
    script(bank, asks(code=FORM))
    holdpoint = serve(agent(getattr(bank, transport)()), env={"HOLDPOINT_LOG_LEVEL": "debug"})
    app = App(holdpoint, model, {"model": "default"})
    asked = approved(app)
    holdpoint.restart()
    hold = holdpoint.wait_for_hold("question")

    done = answer(app, asked, {"code": 4711})

    assert (outline(asked), outline(done)) == (ASKED, PAID)
    assert "has not run" not in str(mcp_calls(asked)[0].error)
    assert (hold["question"], hold["schema"]) == ("Your code?", CODE)
    assert hold["payload"].items() >= {"server": "bank", "tool": "pay", "arguments": {"to": "ann"}}.items()
    assert [(each.state, each.answers) for each in bank.calls] == [
        (None, None),
        (STATE, {"code": {"action": "accept", "content": {"code": 4711}}}),
    ]
    assert sorted(each["kind"] for each in holdpoint.holds()) == ["approval", "question"]
    thread = holdpoint.http.get(f"/api/v1/threads/{hold['thread_id']}").text
    holds = holdpoint.holds()
    holdpoint.stop()
    assert STATE not in str([asked, done, holds, thread, model.requests, holdpoint.stderr])


def test_requests_are_asked_in_turn_and_each_round_carries_only_its_own_answers(app, bank):
    script(bank, asks(code=FORM, sign=PAGE), asks("later"), asks(None, again=FORM))

    second = answer(app, approved(app), {"code": 1})
    assert len(bank.calls) == 1
    assert app.holdpoint.wait_for_hold("question")["payload"]["url"] == PAGE["url"]
    third = answer(app, second, True)
    done = app.send(reply(third, "deny", reason="No more."), after=third)

    assert outline(done) == PAID
    assert [(each.state, each.answers) for each in bank.calls[1:]] == [
        (STATE, {"code": {"action": "accept", "content": {"code": 1}}, "sign": {"action": "accept"}}),
        ("later", None),
        (None, {"again": {"action": "decline"}}),
    ]


def test_a_bad_answer_changes_nothing_and_a_repeated_one_sends_nothing(app, bank):
    script(bank, asks(code=FORM))
    asked = approved(app)

    error_in(app.post(reply(asked, "answer", value={"code": "x"}), after=asked), 400, "/code")
    first, second = (answer(app, asked, {"code": 1}) for _ in range(2))

    assert (outline(first), second.id, len(bank.calls)) == (PAID, first.id, 2)


def test_a_client_that_keeps_its_own_history_can_answer(app, model, bank):
    script(bank, asks(code=FORM))
    app, history = app.using(store=False), [user("Pay.")]
    paused = app.provoke(pay("ann"), input=history)
    history += replay(paused) + approve_all(paused)
    asked = app.send(history)
    history += replay(asked) + reply(asked, "answer", value={"code": 1})
    done = app.send(history)

    app.send([*history, *replay(done), user("Thanks.")])

    assert (outline(done), len(bank.calls)) == (PAID, 2)
    assert (model.requests[-1].results, model.requests[-1].roles.count("tool")) == (["paid ann"], 1)


def test_an_ag_ui_client_can_answer_after_a_reload(tab, model, bank):
    script(bank, asks(code=FORM))
    model.script(calls(pay("ann")))
    tab.say("Pay.")
    tab.answer()
    tab.holdpoint.restart()

    tab = tab.reloaded()
    assert (tab.card["reason"], tab.card["message"]) == ("input_required", "Your code?")
    tab.answer({"action": "answer", "value": {"code": 1}})

    assert tab.transcript[2:] == ["tool: paid ann", "assistant: Done."]
    assert bank.calls[1].answers == {"code": {"action": "accept", "content": {"code": 1}}}


def test_a_server_that_never_stops_asking_is_given_up_on(app, bank):
    bank.offer("pay", lambda _: asks())

    assert ending(approved(app)) == "incomplete outcome_unknown"
    assert "more than 10 times" in app.holdpoint.wait_for_hold("unknown_outcome")["reason"]
    assert len(bank.calls) == 11


def test_a_cancel_does_not_say_that_the_call_never_ran(app, model, bank):
    script(bank, asks(code=FORM))
    asked = approved(app)

    app.holdpoint.cancel(app.holdpoint.wait_for_hold("question")["thread_id"])
    app.send("Well?", after=asked)

    assert "may have taken effect" in model.requests[-1].results[0]
    assert len(bank.calls) == 1


def test_a_rule_that_now_denies_the_tool_wins_without_saying_that_it_never_ran(serve_agent, model, bank):
    script(bank, asks(code=FORM))
    asked = approved(serve_agent())

    answer(serve_agent(rule("bank/pay", "deny")), asked, {"code": 1})

    assert "may have taken effect" in model.requests[-1].results[0]
    assert len(bank.calls) == 1


def test_a_tool_that_changed_meanwhile_is_approved_again_and_cannot_be_edited(app, bank):
    script(bank, asks(code=FORM))
    asked = approved(app)
    script(bank, schema=ACCOUNT_SCHEMA | {"title": "Payment"})
    app.holdpoint.restart()

    again = answer(app, asked, {"code": 1})
    hold = app.holdpoint.wait_for_hold("approval")

    error_in(app.holdpoint.decide(hold["id"], "approve", arguments={"to": "bob"}), 400, "already begun")
    assert len(bank.calls) == 1
    assert outline(app.send(approve_all(again), after=again)) == PAID
    assert bank.calls[1].state == STATE


def test_a_kill_while_the_answer_is_with_the_server_resends_it_only_on_request(app, bank):
    script(bank, asks(code=FORM))
    asked = approved(app)
    bank.offer("pay", lambda _: bank.gate.pass_through() or "paid ann")
    in_background(answer, app, asked, {"code": 1})
    bank.gate.wait_until_reached()

    app.holdpoint.restart()
    hold = app.holdpoint.wait_for_hold("unknown_outcome")
    assert len(bank.calls) == 2
    app.holdpoint.decide(hold["id"], "retry")

    eventually(lambda: len(bank.calls) == 3, "the retry")
    assert (bank.calls[2].state, bank.calls[2].answers) == (STATE, bank.calls[1].answers)


def test_a_person_is_offered_a_fresh_start_when_a_restart_has_voided_the_state(serve, model, tmp_path):
    ledger = tmp_path / "ledger"
    holdpoint = serve(agent(teller(ledger)))
    app = App(holdpoint, model, {"model": "default"})
    asked = approved(app)
    holdpoint.restart()

    offered = answer(app, asked, {"code": 1})

    hold = holdpoint.wait_for_hold("unknown_outcome")
    shown = [hold["reason"], offered.model_dump_json(), holdpoint.http.get(f"/holds/{hold['id']}").text]
    for text in [*shown, Cli(holdpoint)("holds", "show", hold["id"]).out]:
        assert "a retry starts the call afresh" in " ".join(text.split())
    assert (ending(offered), ledger.read_text()) == ("incomplete outcome_unknown", "")

    holdpoint.restart()
    for _ in range(2):
        Cli(holdpoint)(*block("mcp.md", "holds retry").text.replace("$ID", hold["id"]).split()[1:])
    holdpoint.decide(holdpoint.wait_for_hold("question")["id"], "answer", value={"code": 2})
    model.wait_for_requests(2)

    assert (model.requests[-1].results, ledger.read_text()) == (["paid ann"], "ann 2\n")
    kinds = [each["kind"] for each in holdpoint.holds(order="oldest")]
    assert kinds == ["approval", "question", "unknown_outcome", "question"]


def test_a_call_that_needed_no_approval_is_not_started_afresh_unasked(open_chat, model, bank):
    def forgetful(_arguments):
        if bank.calls[-1].state:
            raise MCPError(-32602, "Invalid or expired requestState")
        return asks(code=FORM)

    bank.offer("pay", forgetful)
    tab = open_chat(rule("bank/pay", "allow"))
    model.script(calls(pay("ann")))
    tab.say("Pay.")

    for action in "retry", "abandon":
        tab.answer({"action": "answer", "value": {"code": 1}})
        assert "a retry starts the call afresh" in tab.card["message"]
        tab.answer({"action": action})

    assert [(each.state, bool(each.answers)) for each in bank.calls] == [(None, False), (STATE, True)] * 2
    assert "may have taken effect" in model.requests[-1].results[0]
