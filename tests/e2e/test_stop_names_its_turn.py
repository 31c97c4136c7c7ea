"""A stop ends the turn that its sender saw. It never ends a later one, nor claims one that was over."""

import pytest

from harness.app import error_in
from harness.cli import CONFLICT, Cli
from harness.replies import call, calls, pay, says


@pytest.fixture
def second_turn(tab, model):
    """Ann was paid in the first turn, and Bob's payment waits in the second. Gives the first's runs."""
    model.script(calls(pay("ann")), says("Paid."), calls(pay("bob")))
    tab.say("Pay Ann.")
    runs = [tab.run_id]
    tab.answer()
    runs.append(tab.run_id)
    tab.say("Pay Bob.")
    return runs


def test_a_late_stop_leaves_the_next_turn_alone_at_every_door(tab, second_turn, bank):
    tab.holdpoint.restart()

    error_in(tab.holdpoint.cancel(tab.thread_id, turn=1), 409, "already ended", code="turn_ended")
    error_in(tab.holdpoint.cancel(tab.thread_id, turn=3), 400, "no turn 3", param="turn")
    error_in(tab.holdpoint.cancel(tab.thread_id, trun=1), 400, "trun")
    Cli(tab.holdpoint)("threads", "cancel", tab.thread_id, "--turn", "1", status=CONFLICT)
    for body in [{"turn": 1}, *({"runId": run} for run in second_turn)]:
        assert tab.stop(**body).json() == {"stopped": False}

    tab.answer()
    assert bank.ledger == ["pay ann", "pay bob"]


def test_a_stop_of_the_turn_under_way_works_and_can_be_repeated(tab, second_turn, threads, bank):
    run = tab.run_id
    assert (
        threads.show(tab.thread_id)["turn"] == tab.connect().events[-1]["metadata"]["holdpoint"]["turn"] == 2
    )

    assert [tab.stop(runId=run).json() for _ in range(2)] == [{"stopped": True}] * 2
    assert tab.holdpoint.cancel(tab.thread_id, turn=2).status_code == 200

    assert (tab.holdpoint.holds(status="open"), bank.ledger) == ([], ["pay ann"])
    assert len(tab.holdpoint.http.get("/api/v1/audit", params={"action": "cancel"}).json()["data"]) == 1


def test_no_door_says_that_it_stopped_a_turn_which_had_ended(tab):
    tab.say("Hello.")

    assert [tab.stop(**body).json() for body in ({}, {"runId": tab.run_id})] == [{"stopped": False}] * 2
    error_in(tab.holdpoint.cancel(tab.thread_id, turn=1), 409, code="turn_ended")
    assert "nothing was stopped" in Cli(tab.holdpoint)("threads", "cancel", tab.thread_id).err


def test_a_turn_keeps_its_number_through_a_clients_own_loop(tab, model, threads):
    tab.parameters["tools"] = [{"name": "beep", "description": "Beeps.", "parameters": {"type": "object"}}]
    model.script(calls(call("beep")), calls(call("beep")))
    tab.say("Beep.")
    tab.return_result(tab.call_ids[0], "beeped")
    tab.run()

    assert tab.stop(turn=1).json() == {"stopped": True}
    assert threads.show(tab.thread_id)["status"] == "idle"


def test_cancel_at_an_old_prompt_leaves_the_next_turn_alone(tab, model, bank):
    model.script(calls(pay("ann")), says("Paid."), calls(pay("bob")))
    tab.say("Pay Ann.")

    with Cli(tab.holdpoint).running("chat", "--thread", tab.thread_id, terminal=True) as chat:
        chat.expect("\n? ")
        tab.answer()
        tab.say("Pay Bob.")
        chat.type("/cancel")
        chat.expect("nothing was stopped")
        chat.reply("\n? ", "approve")
        chat.expect("paid bob")

    assert bank.ledger == ["pay ann", "pay bob"]
