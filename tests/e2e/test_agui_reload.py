"""A chat comes back whole after a reload, a dropped connection or a crash, in any number of tabs."""

import pytest

from harness.agui import message, resolved
from harness.replies import calls, fails, lookup, pay, says, slow_pay
from harness.waiting import Gate

ASKED = ["user: Pay both.", "assistant: pay(to=ann) pay(to=bob)"]


@pytest.mark.parametrize("killed", [False, True], ids=["reload", "kill and reload"])
def test_two_gated_calls_are_approved_one_on_each_side_of_a_reload(tab, model, bank, killed):
    model.script(calls(pay("ann"), pay("bob")), says("Both are paid."))

    tab.say("Pay both.")
    assert (tab.transcript, bank.ledger) == (ASKED, [])
    assert tab.card["toolCallId"] == tab.call_ids[0]

    tab.answer()
    assert (tab.transcript, bank.ledger) == ([*ASKED, "tool: paid ann"], ["pay ann"])
    assert tab.card["toolCallId"] == tab.call_ids[1]

    if killed:
        tab.holdpoint.restart()
    reloaded = tab.reloaded()
    assert (reloaded.messages, reloaded.cards) == (tab.messages, tab.cards)

    assert reloaded.answer().ending == "success"
    results = ["tool: paid ann", "tool: paid bob"]
    assert reloaded.transcript == [*ASKED, *results, "assistant: Both are paid."]
    assert bank.ledger == ["pay ann", "pay bob"]
    assert [request.transcript for request in model.requests] == [ASKED[:1], [*ASKED, *results]]


def test_a_call_is_announced_and_closed_before_the_pause_and_only_its_result_comes_after(tab, model):
    model.script(calls(pay("ann")))

    def about_calls(run):
        return [(each["type"], each["toolCallId"]) for each in run.events if "toolCallId" in each]

    paused = tab.say("Pay.")
    call_id = tab.card["toolCallId"]
    assert about_calls(paused) == [(f"TOOL_CALL_{step}", call_id) for step in ("START", "ARGS", "END")]
    assert about_calls(tab.reloaded().connect()) == []
    assert about_calls(tab.answer()) == [("TOOL_CALL_RESULT", call_id)]


def test_connecting_starts_no_work_and_stores_nothing(tab, model, bank):
    model.script(calls(pay("ann")))
    tab.say("Pay.")
    stored = tab.holdpoint.stored_rows()

    other = tab.blank()
    other.messages = [message("user", "This is not a request.")]
    other.connect()

    assert (other.messages, other.cards) == (tab.messages, tab.cards)
    assert (len(model.requests), bank.ledger) == (1, [])
    assert tab.holdpoint.stored_rows() == stored


def test_connecting_to_an_unknown_thread_shows_an_empty_chat(tab, model):
    tab.connect()

    assert (tab.messages, tab.cards, model.requests) == ([], [], [])
    assert tab.say("Hello.").ending == "success"


def test_a_run_with_no_messages_and_no_answers_is_a_connect(tab, model):
    model.script(calls(pay("ann")))
    tab.say("Pay.")

    other = tab.blank()
    other.run()

    assert (other.messages, other.cards, len(model.requests)) == (tab.messages, tab.cards, 1)


def test_several_tabs_follow_a_live_run_to_its_end(tab, model):
    gate = Gate()
    model.script(calls(lookup("ann")), says("Ann is ", gate, "a customer."))
    so_far = ["user: Who is Ann?", "assistant: lookup(to=ann)", "tool: found ann"]
    runs = [tab.begin(tab.say, "Who is Ann?")]
    tab.wait_to_show(*so_far, "assistant: Ann is ")

    followers = [tab.blank(), tab.blank()]
    for follower in followers:
        runs.append(follower.begin(follower.connect))
        follower.wait_to_show(*so_far, "assistant: Ann is ")
    gate.open()

    assert [run.result().ending for run in runs] == ["success"] * 3
    assert tab.transcript == [*so_far, "assistant: Ann is a customer."]
    assert [follower.messages for follower in followers] == [tab.messages] * 2
    assert len(model.requests) == 2


def test_a_dropped_connection_cancels_nothing(tab, model, bank):
    model.script(calls(slow_pay("ann")), says("Paid."))
    tab.say("Pay.")
    dropped = tab.begin(tab.request, "run", resume=[resolved(tab.card)])
    bank.gate.wait_until_reached()
    tab.hang_up()
    dropped.result()

    other = tab.blank()
    following = other.begin(other.connect)
    bank.gate.open()

    assert following.result().ending == "success"
    assert other.transcript[-2:] == ["tool: paid ann", "assistant: Paid."]
    assert bank.ledger == ["slow_pay ann"]


def test_a_tab_that_reconnects_in_mid_sentence_does_not_double_the_text(tab, model):
    gate = Gate()
    model.script(says("One, ", gate, "two."))
    tab.messages.append(message("user", "Count."))
    dropped = tab.begin(tab.request, "run")
    tab.wait_to_show("user: Count.", "assistant: One, ")
    tab.hang_up()
    dropped.result()

    following = tab.begin(tab.connect)
    tab.wait_to_show("user: Count.", "assistant: One, ")
    gate.open()

    following.result()
    assert tab.transcript == ["user: Count.", "assistant: One, two."]


def test_an_answer_cut_off_by_a_kill_is_replaced_by_the_whole_one(tab, model):
    model.script(says("Half an ", Gate()), says("A whole answer."))
    tab.messages.append(message("user", "Tell me."))
    broken = tab.begin(tab.request, "run")
    tab.wait_to_show("user: Tell me.", "assistant: Half an ")
    tab.holdpoint.restart()
    broken.result()

    tab.connect()

    assert tab.transcript == ["user: Tell me.", "assistant: A whole answer."]


def test_threads_do_not_mix_whatever_their_ids_look_like(tab, model):
    thread_ids = ["a", "A", "a/b?c#d", "ünï 🧵", "' OR 1=1 --"]
    for thread_id in thread_ids:
        chat = tab.blank()
        chat.thread_id = thread_id
        chat.say(thread_id)
        assert chat.stop().status_code == 200
        assert chat.reloaded().transcript == [f"user: {thread_id}", "assistant: Done."]


def test_connecting_reports_a_stored_failure_until_it_is_over(tab, model):
    model.script(fails(401, "bad key"))
    tab.say("Hello.", fails=True)

    run = tab.blank().connect()
    assert run.types[:3] == ["RUN_STARTED", "MESSAGES_SNAPSHOT", "RUN_ERROR"]
    assert [each["content"] for each in run.events[1]["messages"]] == ["Hello."]
    (error,) = run.all("RUN_ERROR")
    assert (error["code"], "401" in error["message"], len(model.requests)) == ("model_failed", True, 1)
    tab.run()
    assert tab.blank().connect().all("RUN_ERROR") == []
