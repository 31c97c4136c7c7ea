"""A SQLite store that has gone back in time. The bank counts what ran."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness import config
from harness.app import error_in
from harness.items import approval_requests, approve_all, function_calls, outline, respond
from harness.replies import after, call, calls, lookup, pay, slow_pay
from harness.restores import (
    back_up,
    copy_file,
    is_in_doubt,
    lose_mark,
    restore,
    store_actions,
    store_command,
    store_entries,
)
from harness.server import run_holdpoint
from harness.team import graph, paying
from harness.threads import ok
from harness.waiting import Gate, eventually, in_background

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1/sqlite.db"
ALLOW_LOOKUP = config.rule("bank/lookup", "allow")


@pytest.mark.parametrize("take", [back_up, copy_file])
def test_a_repeated_approval_does_not_run_the_call_again(serve_agent, model, bank, take):
    app = serve_agent()
    server, paused = app.holdpoint, app.provoke(pay("ann"))
    backup = take(server)
    app.send(approve_all(paused), after=paused)

    restore(server, backup)

    (unknown,) = server.holds(status="open")
    assert (unknown["kind"], unknown["arguments"]) == ("unknown_outcome", {"to": "ann"})
    assert "gone back in time" in unknown["reason"]
    for repeat in (
        app.post(approve_all(paused), after=paused),
        server.decide(server.holds()[1]["id"], "approve"),
    ):
        error_in(repeat, 409, unknown["id"], code="hold_rewound")
    ok(server.decide(unknown["id"], "substitute", value="paid ann"))
    model.wait_for_requests(3)
    assert (model.requests[-1].results, bank.ledger) == (["paid ann"], ["pay ann"])
    assert store_actions(server) == ["store_rewound"]
    eventually(lambda: "gone back in time" in server.stderr, "the warning")
    assert "problems 0" in store_command(server, "verify")


def test_a_backup_is_known_for_one_wherever_it_is_served_and_only_once(serve_agent, bank, tmp_path):
    app = serve_agent()
    server = app.holdpoint
    app.provoke(pay("ann"))
    server.store = shutil.move(back_up(server), tmp_path / "elsewhere.db")
    server.restart()
    fresh = app.provoke(pay("bob"))

    server.restart()

    assert [hold["kind"] for hold in server.holds(status="open")] == ["approval", "unknown_outcome"]
    assert outline(app.send(approve_all(fresh), after=fresh)) == ["completed pay bob", "say Done."]
    assert (bank.ledger, store_actions(server)) == (["pay bob"], ["store_rewound"])


def test_a_call_between_its_approval_and_its_dispatch_is_sent_only_if_a_person_retries(
    serve_agent, bank, threads
):
    app = serve_agent()
    server, paused = app.holdpoint, app.provoke(pay("ann"))
    bank.stop()
    # A new process has no list of the bank's tools, so the approved call waits for the bank.
    server.restart()
    ok(server.decide(approval_requests(paused)[0].id, "approve"))
    backup = back_up(server)
    bank.start()
    threads.wait_until(threads.newest(), "idle")

    restore(server, backup)

    unknown = server.wait_for_hold("unknown_outcome")
    assert app.send(approve_all(paused), after=paused).incomplete_details.reason == "outcome_unknown"
    assert bank.ledger == ["pay ann"]
    ok(server.decide(unknown["id"], "retry"))
    threads.wait_until(threads.newest(), "idle")
    assert bank.ledger == ["pay ann", "pay ann"]


def test_a_repeated_retry_does_not_run_the_call_again_and_neither_does_on_unknown(serve_agent, bank, threads):
    app = serve_agent()
    server = app.holdpoint
    server.decide(approval_requests(app.provoke(slow_pay("ann")))[0].id, "approve")
    bank.gate.wait_until_reached()
    server.restart()
    first = server.wait_for_hold("unknown_outcome")
    backup = back_up(server)
    bank.gate.open()
    ok(server.decide(first["id"], "retry"))
    threads.wait_until(threads.newest(), "idle")
    server.configure(config.agent(bank.over_http()), config.tool_options("slow_pay", on_unknown="retry"))

    restore(server, backup)

    error_in(server.decide(first["id"], "retry"), 409, code="hold_rewound")
    assert threads.show(threads.newest())["status"] == "waiting"
    assert bank.ledger == ["slow_pay ann"] * 2


def test_a_turn_does_not_go_on_unasked_and_then_needs_approval_for_what_is_allowed(
    serve_agent, model, bank, threads
):
    app = serve_agent(ALLOW_LOOKUP)
    server = app.holdpoint
    model.script(after(gate := Gate(), calls(lookup("ann"))))
    answer = in_background(app.send, "Find Ann.", extra_headers={"Idempotency-Key": "once"})
    gate.wait_until_reached()
    backup = back_up(server)
    gate.open()
    answer.result()

    restore(server, backup)

    threads.wait_until(threads.newest(), "failed")
    assert len(model.requests) == 2
    paused = app.provoke(lookup("ann"), input="Find Ann.", extra_headers={"Idempotency-Key": "once"})
    (hold,) = server.holds(status="open")
    assert "may already have run" in hold["notice"]
    assert (outline(paused)[-1], bank.ledger) == ("ask lookup ann", ["lookup ann"])
    done = app.send(approve_all(paused), after=paused)
    assert outline(app.provoke(lookup("bob"), after=done)) == ["completed lookup bob", "say Done."]


def test_a_question_stays_open_and_its_repeated_answer_pays_nobody_twice(serve_workflow, bank):
    flow = graph({"check": {"ask": "Pay Ann?", "next": "pay"}, "pay": paying("ann")})
    app = serve_workflow(flow, config.rule("bank/pay", "allow"))
    server, (question,) = app.holdpoint, function_calls(app.send("Go."))
    backup = back_up(server)
    app.send([respond(question, "answer", value="yes")])

    restore(server, backup)

    assert "may already have been answered" in server.hold(question.call_id)["notice"]
    assert outline(app.send([respond(question, "answer", value="yes")]))[-1] == "ask pay ann"
    assert bank.ledger == ["pay ann"]


FUNCTION = {"type": "function", "name": "confirm", "parameters": {"type": "object"}}


@pytest.mark.parametrize(("gap", "ending"), [("restore", "completed"), ("doubt", "incomplete")])
def test_a_function_result_that_is_sent_again_is_no_new_turn(serve_agent, model, bank, gap, ending):
    app = serve_agent(config.rule("bank/pay", "allow")).using(tools=[FUNCTION])
    server, asked = app.holdpoint, app.provoke(call("confirm"))
    result = [{"type": "function_call_output", "call_id": function_calls(asked)[0].call_id, "output": "yes"}]
    backup = copy_file(server)
    app.provoke(pay("ann"), input=result, after=asked)
    if gap == "doubt":
        Path(f"{server.store_path}.mark").unlink()

    restore(server, backup)

    assert app.provoke(pay("ann"), input=result, after=asked).status == ending
    assert bank.ledger == ["pay ann"]


def test_a_message_that_is_sent_again_to_a_stopped_turn_pays_nobody_twice(serve_agent, model, bank):
    app = serve_agent(config.rule("bank/pay", "allow"))
    server = app.holdpoint
    app = app.using(conversation=server.client.conversations.create().id)
    model.script(after(gate := Gate(), calls(pay("ann"))))
    answer = in_background(app.send, "Pay Ann.")
    gate.wait_until_reached()
    backup = back_up(server)
    gate.open()
    answer.result()

    restore(server, backup)

    assert outline(app.provoke(pay("ann"), input="Pay Ann."))[-1] == "ask pay ann"
    ok(server.decide(server.holds()[0]["id"], "deny"))
    model.wait_for_requests(4)
    assert "an earlier call like this one may have run" in model.requests[-1].results[0]
    assert bank.ledger == ["pay ann"]


def test_a_copy_that_was_served_in_a_drill_never_passes_for_the_store(serve_agent, bank, tmp_path):
    app = serve_agent()
    server, paused = app.holdpoint, app.provoke(pay("ann"))
    server.store = drill = copy_file(server)
    server.restart()
    store_command(server, "confirm")
    for _ in range(4):
        app.send("Hello.")
    server.stop()
    server.store = server.store_path
    server.start()
    app.send(approve_all(paused), after=paused)

    restore(server, drill)

    assert app.send(approve_all(paused), after=paused).status == "incomplete"
    assert bank.ledger == ["pay ann"]


def test_a_snapshot_that_was_taken_in_doubt_is_rewound_as_a_whole(serve_agent, bank):
    app = serve_agent()
    server = app.holdpoint
    app.send("Hello.")
    lose_mark(server)
    paused = app.provoke(pay("ann"))
    server.stop()

    store_command(server, "rewound")

    server.start()
    error_in(app.post(approve_all(paused), after=paused), 409, code="hold_rewound")
    assert (bank.ledger, is_in_doubt(server)) == ([], False)


def test_a_backup_is_not_opened_with_the_write_ahead_log_of_the_store_that_it_replaced(app):
    server = app.holdpoint
    app.provoke(pay("ann"))
    backup = back_up(server)
    server.kill()

    shutil.copy(backup, server.store_path)

    done = run_holdpoint(*server.serve_arguments(), cwd=server.folder)
    assert (done.returncode, server.store_path.read_bytes()) == (1, backup.read_bytes())
    assert "delete them" in done.stderr


def test_a_remembered_approval_is_void(serve_agent, bank, threads):
    app = serve_agent()
    server, paused = app.holdpoint, app.provoke(pay("ann"))
    ok(server.decide(approval_requests(paused)[0].id, "approve", remember=True))
    done = app.send([], after=paused)
    assert len(threads.show(threads.newest())["remembered"]) == 1

    restore(server, back_up(server))

    assert threads.show(threads.newest())["remembered"] == []
    assert (outline(app.provoke(pay("bob"), after=done))[-1], bank.ledger) == ("ask pay bob", ["pay ann"])


def test_a_stale_tab_is_shown_the_unknown_outcome(tab, model, bank, unstarted):
    model.script(calls(pay("ann")))
    tab.say("Pay.")
    backup = back_up(unstarted)
    ok(unstarted.decide(tab.card["id"], "approve"))
    model.wait_for_requests(2)

    restore(unstarted, backup)

    tab.answer(fails=True)
    assert (tab.card["metadata"]["kind"], bank.ledger) == ("unknown_outcome", ["pay ann"])


def test_the_operator_declares_a_restored_folder_rewound_while_it_is_served(serve_agent, bank):
    app = serve_agent()
    server, paused = app.holdpoint, app.provoke(pay("ann"))

    assert "unknown outcome" in store_command(server, "rewound")

    error_in(app.post(approve_all(paused), after=paused), 409, code="hold_rewound")
    server.wait_for_hold("unknown_outcome")
    (entry,) = store_entries(server)
    assert (entry["action"], entry["via"], bank.ledger) == ("store_rewound", "cli", [])


def test_restarts_and_crashes_raise_no_alarm(serve_agent, bank):
    app = serve_agent()
    server, paused = app.holdpoint, app.provoke(pay("ann"))
    back_up(server)

    server.stop()
    server.start()
    server.restart()

    assert outline(app.send(approve_all(paused), after=paused)) == ["completed pay ann", "say Done."]
    assert (store_actions(server), is_in_doubt(server)) == ([], False)
    assert "not in doubt" in store_command(server, "confirm")
    assert store_actions(server) == []


def test_an_upgrade_raises_no_alarm_but_the_old_file_put_back_does(unstarted):
    restore(unstarted, FORMAT_1)
    unstarted.stop()
    assert "may have lost" not in unstarted.stderr
    assert "gone back" not in unstarted.stderr
    assert "not in doubt" in store_command(unstarted, "confirm")
    store_command(unstarted, "rewound")

    restore(unstarted, FORMAT_1)

    eventually(lambda: "its file is older than the .mark file" in unstarted.stderr, "the warning")


def test_a_backup_of_format_1_keeps_its_format_and_is_known_for_a_backup(unstarted, tmp_path):
    shutil.copy(FORMAT_1, unstarted.store_path)

    unstarted.store = back_up(unstarted)

    with closing(sqlite3.connect(unstarted.store)) as file:
        assert file.execute("PRAGMA user_version").fetchone() == (1,)
    unstarted.start()
    eventually(lambda: "its file is a backup" in unstarted.stderr, "the warning")
