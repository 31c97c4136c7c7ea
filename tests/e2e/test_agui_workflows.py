"""Workflows on the real AG-UI client: steps, subagents, the plan, and interrupts at any depth."""

import pytest

from harness.agui import Tab, cancelled, resolved
from harness.config import rule
from harness.replies import after, call, calls, fails, pay, says
from harness.team import MANAGER, graph, ledger, magentic, orchestration, paying, workflows
from harness.waiting import Gate

CLERK = {"tools": ["bank/*"]}
APPROVE = {"action": "approve"}


@pytest.fixture
def open_flow(serve_workflow, agui_client):
    return lambda *pieces: Tab(agui_client, serve_workflow(*pieces).holdpoint, agent="flow")


def steps(run):
    return [event["stepName"] for event in run.all("STEP_STARTED")]


def subagents(run):
    return {event["name"]: event for event in run.all("SUBAGENT_STARTED")}


def plans(tab):
    return [each["content"] for each in tab.messages if each["role"] == "activity"]


def spoken(tab):
    """What was said, and by which member."""
    replies = [each for each in tab.messages if each["role"] == "assistant" and each.get("content")]
    return [(each.get("name"), each["content"]) for each in replies]


def ending(run):
    return run.events[-1]["metadata"]["holdpoint"]["ending"]


def test_a_team_shows_its_plan_and_who_is_working_across_kills_and_reloads(open_flow, team, bank):
    team.agent("clerk", calls(pay("ann")), says("Paid."), **CLERK)
    team.manager.script(ledger("clerk", "Pay Ann."))
    tab = open_flow(magentic("clerk", plan_review=True))

    run = tab.say("Settle.")
    assert steps(run) == ["flow", "facts", "plan", "plan_review"]
    assert run.all("ACTIVITY_SNAPSHOT")[-1]["activityType"] == "holdpoint.plan"
    assert (tab.card["metadata"]["kind"], tab.card["metadata"]["payload"]["plan"]) == (
        "plan_review",
        "plan 1",
    )

    tab.answer({"action": "revise", "feedback": "Shorter."})
    tab.holdpoint.restart()
    tab = tab.reloaded()
    assert [plan["plan"] for plan in plans(tab)] == ["plan 2"]

    run = tab.answer(APPROVE)
    clerk = subagents(run)["clerk"]["subagentRunId"]
    assert run.all("TOOL_CALL_START")[0]["subagentRunId"] == tab.card["subagentRunId"] == clerk
    assert plans(tab)[0]["progress"]["next_speaker"]["answer"] == "clerk"
    tab.holdpoint.restart()
    tab = tab.reloaded()

    run = tab.answer()
    assert (run.ending, subagents(run)["clerk"]["subagentRunId"]) == ("success", clerk)
    assert spoken(tab) == [("clerk", "Paid."), (None, "final 1")]
    assert plans(tab)[0]["progress"]["is_request_satisfied"]["answer"] is True
    assert tab.reloaded().messages == tab.messages
    assert bank.ledger == ["pay ann"]
    assert team.manager.steps == ["facts", "plan", "facts", "plan", "progress", "progress", "final"]


def test_a_team_takes_another_turn_after_a_denied_plan(open_flow, team):
    team.agent("clerk")
    tab = open_flow(magentic("clerk", plan_review=True))
    tab.say("Settle.")

    assert ending(tab.run(cancelled(tab.card))) == "denied"
    tab.say("Something else.")
    assert tab.card["metadata"]["payload"]["task"] == "Something else."
    tab.answer()

    assert plans(tab)[-1]["plan"] == "plan 2"
    assert spoken(tab)[-1] == (None, "final 1")


def test_a_second_tab_that_answers_the_review_again_runs_nothing_twice(open_flow, team, bank):
    team.agent("clerk", calls(pay("ann")), **CLERK)
    team.manager.script(ledger("clerk"))
    tab = open_flow(magentic("clerk", plan_review=True), rule("bank/pay", "allow"))
    tab.say("Settle.")
    stale = tab.duplicate()

    tab.answer(APPROVE)
    stale.answer(APPROVE)

    assert spoken(stale) == spoken(tab) == [("clerk", "clerk 2"), (None, "final 1")]
    assert bank.ledger == ["pay ann"]


def test_a_limit_and_a_failure_have_their_own_endings(open_flow, team):
    team.agent("clerk")
    team.manager.script(ledger("clerk"), ledger("clerk"), *[says("Hm.")] * 3)
    tab = open_flow(magentic("clerk", max_rounds=1))

    assert ending(tab.say("Settle.")) == "max_rounds"
    (error,) = tab.say("Again.", fails=True).all("RUN_ERROR")
    assert (error["code"], "JSON could not be used" in error["message"]) == ("workflow_failed", True)
    assert tab.say("Once more.").ending == "success"


@pytest.mark.parametrize("lead", ["flow", "boss"])
def test_a_message_after_a_failure_throws_no_work_away(open_flow, team, bank, lead):
    team.agent("clerk", calls(pay("ann")), fails(401), says("Paid."), **CLERK)
    team.agent("boss", calls(call("clerk", task="Pay.")), says("Paid."), tools=["agents/clerk"])
    tab = open_flow(orchestration("sequential", "clerk", on_message="supersede"))
    tab.agent = lead
    tab.say("Pay Ann.")
    tab.answer(fails=True)

    (refusal,) = tab.say("Please go on.").all("CUSTOM")

    assert refusal["name"] == "holdpoint.message_refused"
    assert [line for line in tab.transcript if line.startswith("user")] == ["user: Pay Ann."]
    assert (spoken(tab)[-1][1], bank.ledger) == ("Paid.", ["pay ann"])


def test_a_graph_shows_its_nodes_and_keeps_its_card_after_a_bad_answer(open_flow, team, bank):
    team.agent("writer")
    nodes = {
        "amount": {"ask": "How much?", "schema": {"type": "integer"}, "next": "pay"},
        "pay": {"tool": "bank/pay", "input": {"to": "'ann'", "amount": "input"}, "next": "tell"},
        "tell": {"agent": "writer"},
    }
    tab = open_flow(graph(nodes))
    assert steps(tab.say("Refund.")) == ["flow", "amount"]
    card = tab.card
    assert (card["reason"], card["message"]) == ("input_required", "How much?")

    assert "integer" in tab.answer({"action": "answer", "value": "five"}, fails=True).error
    assert tab.card == card
    tab.answer({"action": "answer", "value": 5})
    run = tab.answer()

    assert (steps(run), list(subagents(run))) == (["flow", "pay", "tell"], ["tell"])
    assert tab.transcript == [
        "user: Refund.",
        "assistant: pay(amount=5, to=ann)",
        "tool: paid ann",
        "assistant: writer 1",
    ]
    assert bank.ledger == ["pay ann"]


@pytest.mark.parametrize(("interrupts", "shown"), [("one", [1, 1]), ("all", [2])])
def test_the_holds_of_parallel_branches_come_singly_or_together(open_flow, bank, interrupts, shown):
    nodes = {"split": {"next": ["a", "b"]}, "a": paying("ann"), "b": paying("bob")}
    tab = open_flow(graph(nodes, interrupts=interrupts))
    tab.say("Pay.")

    for count in shown:
        assert len(tab.cards) == count
        tab.run(*map(resolved, tab.cards))

    assert (tab.cards, sorted(bank.ledger)) == ([], ["pay ann", "pay bob"])


def test_a_node_may_run_twice_at_once_and_again_in_a_loop(open_flow, team):
    gate = Gate()
    team.agent("writer", *[says("Dear ", gate, "you.")] * 2)
    nodes = {
        "split": {"next": ["a", "b"]},
        "a": {"next": "write"},
        "b": {"next": "write"},
        "write": {"agent": "writer", "next": {"to": "write", "max": 1}},
    }
    tab = open_flow(graph(nodes))

    pending = tab.begin(tab.say, "Write.")
    tab.wait_to_show("user: Write.", "assistant: Dear ", "assistant: Dear ")
    gate.open()

    assert len({event["subagentRunId"] for event in pending.result().all("SUBAGENT_STARTED")}) == 3
    assert sorted(spoken(tab)[:3]) == [("write", "Dear you."), ("write", "Dear you."), ("write", "writer 3")]


def test_concurrent_replies_that_end_out_of_order_leave_the_tab_in_step(open_flow, team):
    slow, fast = Gate(), Gate()
    team.agent("slow", says("Slow", slow, "ly."))
    team.agent("fast", after(fast, says("Fast.")))
    team.agent("judge")
    tab = open_flow(orchestration("concurrent", "slow", "fast", aggregator="judge"))

    pending = tab.begin(tab.say, "Go.")
    tab.wait_to_show("user: Go.", "assistant: Slow")
    fast.open()
    tab.wait_to_show("user: Go.", "assistant: Slow", "assistant: Fast.")
    slow.open()
    pending.result()
    tab.say("Again.")

    assert sorted(spoken(tab)[:2]) == [("fast", "Fast."), ("slow", "Slowly.")]
    assert spoken(tab)[-1] == ("judge", "judge 2")


def test_a_sequence_a_handoff_and_a_chat_name_their_speakers_over_turns(open_flow, team):
    team.agent("desk", calls(call("handoff_to_billing")))
    team.agents("billing", "a", "b")
    team.manager.script(says('{"terminate": false, "next_speaker": "b"}'), says('{"terminate": true}'))
    parts = workflows(
        line=orchestration("sequential", "a", "chat"),
        chat=orchestration("group_chat", "a", "b", model=MANAGER),
    )
    tab = open_flow(orchestration("handoff", "desk", "billing"), parts)
    tab.say("Hello.")
    assert list(subagents(tab.say("More."))) == ["billing"]
    assert spoken(tab) == [("billing", "billing 1"), ("billing", "billing 2")]

    tab = Tab(tab.client, tab.holdpoint, agent="line")
    started = subagents(tab.say("Hello."))
    assert started["b"]["parentSubagentRunId"] == started["chat"]["subagentRunId"]
    assert spoken(tab) == [("a", "a 1"), ("b", "b 1")]


def test_of_two_children_with_one_name_the_one_that_asked_goes_on(open_flow, team):
    def by_task(request):
        if request.texts("user") == ["ask"] and not request.results:
            return calls(call("ask_user", question="Who?"))
        return says(f"Got {request.results}.")

    team.agent("clerk", *[by_task] * 3, tools=["builtin/ask_user"])
    boss = team.agent(
        "boss", calls(call("clerk", task="rest"), call("clerk", task="ask")), tools=["agents/clerk"]
    )
    tab = open_flow(orchestration("sequential", "boss"))

    run = tab.say("Go.")
    children = {
        event.get("parentToolCallId"): event["subagentRunId"] for event in run.all("SUBAGENT_STARTED")
    }
    assert tab.card["subagentRunId"] == children[tab.call_ids[1]] != children[tab.call_ids[0]]
    tab.holdpoint.restart()
    tab.answer({"action": "answer", "value": "Ann"})

    assert boss.requests[1].results == ["Got [].", "Got ['Ann']."]
    assert team.order.count("clerk") == 3


def test_a_node_that_fails_is_a_subagent_error_and_the_graph_goes_on(open_flow, team):
    team.agent("reader")
    nodes = {
        "read": {"agent": "reader", "schema": {"type": "object"}, "on_error": "sorry"},
        "sorry": {"input": "'Sorry.'"},
    }
    tab = open_flow(graph(nodes))

    (error,) = tab.say("Read.").all("SUBAGENT_ERROR")

    assert "does not fit its schema" in error["message"]
    assert spoken(tab)[-1] == (None, "Sorry.")


def test_stop_closes_the_holds_of_every_child(open_flow, team, bank):
    gate = Gate()
    team.agent("held", calls(pay("ann")), **CLERK)
    team.agent("thinking", after(gate, calls(pay("bob"))), **CLERK)
    tab = open_flow(orchestration("concurrent", "held", "thinking"))
    pending = tab.begin(tab.say, "Go.")
    hold = tab.holdpoint.wait_for_hold("approval")
    gate.wait_until_reached()

    tab.stop()
    assert pending.result().ending == "cancelled"
    gate.open()

    assert tab.holdpoint.decide(hold["id"], "approve").status_code == 409
    assert (tab.say("Never mind.").ending, bank.calls) == ("success", [])


@pytest.mark.parametrize(("on_message", "task"), [("refuse", "Settle."), ("supersede", "No, wait.")])
def test_typing_past_a_review_is_never_consent(open_flow, team, on_message, task):
    clerk = team.agent("clerk")
    tab = open_flow(magentic("clerk", plan_review=True, on_message=on_message))
    tab.say("Settle.")
    # The client sends nothing while it knows of an unanswered interrupt.
    tab.cards = []

    tab.say("No, wait.")

    assert (tab.card["metadata"]["payload"]["task"], clerk.requests) == (task, [])
    assert len(tab.holdpoint.holds(status="open")) == 1
