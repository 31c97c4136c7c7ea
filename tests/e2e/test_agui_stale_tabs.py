"""A tab that is behind, or whose request is only partly usable, loses nobody's work."""

from harness.agui import message, resolved
from harness.app import error_in
from harness.replies import call, calls, fails, pay, says


def test_regenerating_in_a_tab_that_is_behind_takes_out_no_later_turn(tab, model):
    model.script(says("A1"), calls(pay("ann")))
    tab.say("Q1")
    behind = tab.duplicate()
    tab.say("Q2")

    behind.messages.pop()
    behind.run()

    assert (behind.transcript, behind.cards) == (tab.transcript, tab.cards)


def test_a_tab_that_is_behind_does_not_undo_a_change_of_state(open_chat, model):
    tab = open_chat(tools=["builtin/update_state"])
    tab.state = {"step": 1}
    model.script(calls(call("update_state", changes={"step": 2})))
    tab.messages.append(message("user", "Go."))
    dropped = tab.duplicate()
    tab.run()

    dropped.say("And now?")

    assert dropped.state == {"step": 2}


def test_a_run_that_brings_only_state_stores_it(tab):
    tab.state = {"a": 1}
    tab.say("Hello.")

    tab.state = {"a": 2}
    tab.run()

    assert tab.reloaded().state == {"a": 2}


def test_a_state_too_large_to_send_back_is_refused(tab):
    body = {"threadId": "t", "runId": "r", "messages": [], "state": {"text": "x" * (5 << 20)}}

    error_in(tab.holdpoint.http.post(tab.route("run"), json=body), 400, param="state")


def test_an_approval_that_comes_with_a_superseding_message_still_runs(open_chat, model, bank):
    tab = open_chat(on_message="supersede")
    model.script(calls(pay("ann"), pay("bob")))
    tab.say("Pay both.")

    tab.messages.append(message("user", "Skip Bob."))
    tab.run(resolved(tab.card))

    assert (bank.ledger, model.requests[-1].transcript[-1]) == (["pay ann"], "user: Skip Bob.")
    assert "did not run" in model.requests[-1].results[1]


def test_an_answer_counts_although_its_message_needs_a_server_that_is_down(tab, model, bank):
    model.script(calls(pay("ann")))
    tab.say("Pay.")
    bank.stop()
    tab.holdpoint.restart()

    tab.messages.append(message("user", "No."))
    run = tab.run(resolved(tab.card, {"approved": False}))

    assert (run.ending, run.all("CUSTOM")[0]["name"]) == ("success", "holdpoint.message_refused")


def test_a_message_that_the_provider_refuses_stays_until_the_user_edits_it(tab, model):
    model.script(fails(400, "credit balance is too low"), fails(400, "filtered"))
    tab.say("Something awful.", fails=True)

    tab.say("Topped up, go on.", fails=True)
    assert model.requests[-1].transcript == ["user: Something awful.", "user: Topped up, go on."]
    standing = tab.connect().events[-1]["metadata"]["holdpoint"]
    assert (standing["failure"]["code"], "filtered" in standing["failure"]["message"]) == (
        "model_failed",
        True,
    )

    tab.messages = [tab.messages[0] | {"content": "Something nice."}]
    tab.run()
    assert model.requests[-1].transcript == ["user: Something nice."]
