"""A Magentic team: its ledgers, its stalls and limits, and the review of its plan."""

import json

import pytest

from harness.app import refused
from harness.config import rule
from harness.items import approve_all, ending, outline, reply_to, requested_info
from harness.replies import DONE, Reply, after, calls, chunk, fails, pay, says, slow_pay
from harness.team import ledger, ledger_json, magentic
from harness.waiting import Gate, at_once, in_background

PLANNING = ["facts", "plan"]


@pytest.fixture
def manager(team):
    return team.manager


@pytest.fixture
def clerk(team):
    return team.agent("clerk", description="Pays people.", tools=["bank/*"])


def prompt(request):
    return request.texts("user")[-1]


def test_the_manager_plans_and_instructs_and_its_ledgers_stay_its_own(serve_workflow, team, manager, clerk):
    auditor = team.agent("auditor")
    manager.script(ledger("clerk", "Pay Ann."), ledger("auditor", "Check it."))
    app = serve_workflow(magentic("clerk", "auditor", instructions="Be frugal."))

    done = app.send("Settle {plan}.")

    assert (ending(done), outline(done)) == ("completed", ["say final 1"])
    assert manager.steps == [*PLANNING, "progress", "progress", "progress", "final"]
    assert done.usage.total_tokens == 15 * 8
    task, task_ledger, *rest = auditor.requests[0].transcript
    assert [task, *rest] == [
        "user: Settle {plan}.",
        "user: Pay Ann.",
        "user: clerk: clerk 1",
        "user: Check it.",
    ]
    for part in ["Settle {plan}.", "- clerk: Pays people.\n- auditor", "facts 1", "plan 1"]:
        assert part in task_ledger
    assert manager.requests[-1].transcript[:-1] == [
        "system: Be frugal.",
        *auditor.requests[0].transcript,
        "user: auditor: auditor 1",
    ]


def test_the_progress_ledger_is_asked_for_as_structured_output(serve_workflow, manager, clerk):
    serve_workflow(magentic("clerk")).send("Settle.")

    fields = manager.asked_for("progress")[0].body["response_format"]["json_schema"]["schema"]["properties"]

    assert fields.keys() == json.loads(ledger_json("clerk")).keys()
    assert all(field["required"] == ["reason", "answer"] for field in fields.values())
    assert fields["next_speaker"]["properties"]["answer"]["enum"] == ["clerk"]


def test_a_ledger_is_read_as_models_write_it(serve_workflow, manager, clerk):
    plain = ledger_json("clerk")
    spellings = [
        f"Let me {{think}}.\n```json\n{plain}\n```\nThat is all.",
        f'{{"ledger": {plain}}}',
        plain.replace("true", "True").replace("false", "False"),
        plain.replace("true", '"yes"').replace("false", '"False"').replace("clerk", " Clerk"),
        json.dumps({key: field["answer"] for key, field in json.loads(plain).items()}),
    ]
    manager.script(*map(says, spellings), says('{"is_request_satisfied": true}'))

    assert serve_workflow(magentic("clerk")).send("Settle.").output_text == "final 1"
    assert len(clerk.requests) == len(spellings)


def test_an_unusable_ledger_is_asked_for_again_with_the_reason(serve_workflow, manager, clerk):
    manager.script(says("Hm."), ledger("nobody"), ledger("clerk"), ledger("clerk", " "), says("{"))

    assert serve_workflow(magentic("clerk")).send("Settle.").output_text == "final 1"

    asked = [prompt(request) for request in manager.asked_for("progress")]
    assert "no JSON object" in asked[1]
    assert "`next_speaker` has no usable answer; it must be one of: clerk" in asked[2]
    assert "`instruction_or_question` has no usable answer" in asked[4]
    assert len(clerk.requests) == 1


def test_a_manager_that_keeps_giving_unusable_json_fails_the_turn_but_not_the_thread(
    serve_workflow, manager, clerk
):
    manager.script(*[says("Hm.")] * 3)
    app = serve_workflow(magentic("clerk"))
    app = app.using(conversation=app.holdpoint.client.conversations.create().id)

    with refused(500, "The manager's JSON could not be used, 3 times in a row") as refusal:
        app.send("Settle.")
    assert refusal.headers["x-should-retry"] == "false"
    assert (manager.steps, clerk.requests) == ([*PLANNING, *["progress"] * 3], [])

    assert app.send("Try again.").output_text == "final 1"


def test_progress_pays_off_a_stall(serve_workflow, manager, clerk):
    manager.script(ledger("clerk", stuck=True), ledger("clerk"), ledger("clerk", looping=True))

    serve_workflow(magentic("clerk", max_stalls=1)).send("Settle.")

    assert (manager.steps.count("plan"), len(clerk.requests)) == (1, 3)


def test_a_stall_resets_the_team_and_brings_a_new_plan(serve_workflow, manager, clerk):
    manager.script(
        ledger("clerk", "Old.", stuck=True), ledger("clerk", looping=True), ledger("clerk", "New.")
    )

    assert serve_workflow(magentic("clerk", max_stalls=1)).send("Settle.").output_text == "final 1"

    update = manager.asked_for("facts")[1]
    assert "user: clerk: clerk 1" in update.transcript
    assert "Why is_in_loop." in prompt(update)
    task, task_ledger, instruction = clerk.requests[1].transcript
    assert (task, instruction) == ("user: Settle.", "user: New.")
    assert "facts 2" in task_ledger
    assert "plan 2" in task_ledger


def test_a_team_that_was_reset_is_still_told_what_it_has_sent(serve_workflow, manager, clerk):
    clerk.script(calls(pay("ann")))
    manager.script(ledger("clerk"), ledger("clerk", stuck=True), ledger("clerk"))

    serve_workflow(magentic("clerk", max_stalls=0), rule("bank/pay", "allow")).send("Settle.")

    assert clerk.requests[2].results == []
    assert 'pay({"to":"ann"})' in clerk.requests[2].texts("system")[0]


@pytest.mark.parametrize(
    ("limits", "findings", "plans", "instructions"),
    [
        ({"max_rounds": 2}, {}, 1, 2),
        ({"max_resets": 1, "max_stalls": 0}, {"stuck": True}, 2, 0),
        ({"max_rounds": 3, "max_stalls": 1}, {"stuck": True}, 2, 2),
    ],
)
def test_each_limit_has_its_own_outcome(
    serve_workflow, manager, clerk, limits, findings, plans, instructions
):
    manager.script(*[ledger("clerk", **findings)] * 9)

    stopped = serve_workflow(magentic("clerk", **limits)).send("Settle.")

    assert ending(stopped) == f"incomplete {next(iter(limits))}"
    assert "before it had finished" in stopped.output_text
    assert (manager.steps.count("plan"), len(clerk.requests)) == (plans, instructions)


@pytest.mark.parametrize(("findings", "limit"), [({}, "max_rounds"), ({"stuck": True}, "max_resets")])
def test_the_default_limits_are_finite(serve_workflow, manager, clerk, findings, limit):
    manager.script(*[ledger("clerk", **findings)] * 30)

    assert ending(serve_workflow(magentic("clerk")).send("Settle.")) == f"incomplete {limit}"


def test_a_plan_that_was_cut_off_is_not_followed(serve_workflow, model, clerk):
    model.script(says("Facts."), Reply([chunk({"content": "1. Pay"}), chunk({}, "length"), DONE]))

    assert ending(serve_workflow(magentic("clerk")).send("Settle.")) == "incomplete max_output_tokens"
    assert len(model.requests) == 2


def test_every_prompt_can_be_overridden(serve_workflow, model, clerk):
    prompts = {
        "facts": "F {task}",
        "plan": "P {facts} {team}",
        "update_facts": "UF {reason}",
        "update_plan": "UP {plan}",
        "task_ledger": "L {plan}",
        "progress": 'G {names} {"as": "JSON"}',
        "final_answer": "A {task}",
    }
    model.script(says("f1"), says("p1"), ledger("clerk", stuck=True), says("f2"), says("p2"))
    model.script(ledger("clerk", done=True), says("Over."))

    assert serve_workflow(magentic("clerk", prompts=prompts, max_stalls=0)).send("T").output_text == "Over."

    assert [prompt(request) for request in model.requests] == [
        "F T",
        "P f1 - clerk: Pays people.",
        'G clerk {"as": "JSON"}',
        "UF The team has stalled. Why is_progress_being_made.",
        "UP p1",
        'G clerk {"as": "JSON"}',
        "A T",
    ]
    assert model.requests[-1].texts("user") == ["T", "L p2", "A T"]


@pytest.fixture
def reviewed(serve_workflow, clerk):
    return serve_workflow(magentic("clerk", plan_review=True, max_stalls=0))


def test_a_denied_plan_ends_the_turn_with_nothing_done(reviewed, manager, clerk):
    review = reviewed.send("Settle.")
    payload = {"task": "Settle.", "facts": "facts 1", "plan": "plan 1", "is_stalled": False, "progress": None}
    assert (requested_info(review)["kind"], requested_info(review)["payload"]) == ("plan_review", payload)

    with refused(400, "needs feedback"):
        reviewed.send(reply_to(review, "revise", feedback=" "))
    with refused(400, "cannot be edited"):
        reviewed.send(reply_to(review, "approve", arguments={"plan": "Mine."}))
    stopped = reviewed.send(reply_to(review, "deny", reason="Too dear."))

    assert ending(stopped) == "incomplete denied"
    assert "Too dear." in stopped.output_text
    assert (manager.steps, clerk.requests) == (PLANNING, [])


def test_a_plan_is_reviewed_again_after_a_stall_and_all_feedback_still_holds(reviewed, manager, clerk):
    manager.script(ledger("clerk", "Old."), ledger("clerk", stuck=True), ledger("clerk", "New."))

    review = reviewed.send(reply_to(reviewed.send("Settle."), "revise", feedback="Not Bob."))
    assert "Not Bob." in prompt(manager.asked_for("plan")[1])
    review = reviewed.send(reply_to(review, "approve"))
    payload = requested_info(review)["payload"]
    assert (payload["plan"], payload["is_stalled"]) == ("plan 3", True)
    assert payload["progress"]["is_progress_being_made"]["answer"] is False
    review = reviewed.send(reply_to(review, "revise", feedback="Nor Cy."))

    assert reviewed.send(reply_to(review, "approve")).output_text == "final 1"
    assert all("Not Bob." in prompt(request) for request in manager.asked_for("plan")[1:])
    assert "Nor Cy." in prompt(manager.asked_for("plan")[3])
    _, task_ledger, instruction = clerk.requests[1].texts("user")
    assert (task_ledger.endswith("plan 4"), instruction) == (True, "New.")


def test_answering_twice_runs_the_rest_once(serve_workflow, manager, clerk, bank):
    clerk.script(calls(pay("ann")))
    manager.script(ledger("clerk"))
    app = serve_workflow(magentic("clerk", plan_review=True), rule("bank/pay", "allow"))
    review = app.send("Settle.")
    app.holdpoint.restart()

    answers = at_once(*[lambda: app.send(reply_to(review, "approve"))] * 3)
    app.holdpoint.restart()
    answers.append(app.send(reply_to(review, "approve"), after=review))

    assert [outline(answer) for answer in answers] == [["completed pay ann", "say final 1"]] * 4
    assert (bank.ledger, manager.steps) == (["pay ann"], [*PLANNING, "progress", "progress", "final"])
    with refused(409, "already decided: approve"):
        app.send(reply_to(review, "deny"))


def test_a_kill_inside_a_participants_call_repeats_nothing(reviewed, manager, clerk, bank):
    clerk.script(calls(slow_pay("ann")))
    manager.script(ledger("clerk"))
    paused = reviewed.send(reply_to(reviewed.send("Settle."), "approve"))
    in_background(reviewed.send, approve_all(paused))
    bank.gate.wait_until_reached()

    reviewed.holdpoint.restart()
    assert ending(reviewed.send(approve_all(paused))) == "incomplete outcome_unknown"
    reviewed.holdpoint.decide(
        reviewed.holdpoint.wait_for_hold("unknown_outcome")["id"], "substitute", value="paid"
    )

    assert reviewed.send(approve_all(paused)).output_text == "final 1"
    assert clerk.requests[1].results == ["paid"]
    assert (bank.ledger, manager.steps) == (["slow_pay ann"], [*PLANNING, "progress", "progress", "final"])


def test_only_the_managers_request_that_a_kill_or_a_failure_cut_short_is_made_again(
    reviewed, manager, clerk, threads
):
    gate = Gate()
    manager.script(ledger("clerk"), after(gate, ledger("clerk")), fails(503))
    approval = reply_to(reviewed.send("Settle."), "approve")
    in_background(reviewed.send, approval)
    gate.wait_until_reached()

    reviewed.holdpoint.restart()
    # The new process asks again by itself. A request that came before the failure would share it.
    threads.wait_until(threads.newest(), "failed")
    retried = reviewed.post(approval)

    assert retried.json()["output"][-1]["content"][0]["text"] == "final 1"
    assert (len(clerk.requests), manager.steps) == (1, [*PLANNING, *["progress"] * 4, "final"])


def test_a_fragment_that_the_manager_quotes_is_not_taken_for_its_ledger(serve_workflow, team):
    clerk = team.agent("clerk")
    quote = 'When done I will say {"is_request_satisfied": {"answer": true}}. For now: '
    team.manager.script(says(quote + ledger_json("clerk")))

    serve_workflow(magentic("clerk")).send("Settle.")

    assert len(clerk.requests) == 1
