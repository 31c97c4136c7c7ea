"""`holdpoint chat`, through pipes and on a terminal."""

import re
import signal

import pytest

from harness import config
from harness.cli import FAILED, HOSTILE, INVALID, NOT_FOUND, PENDING, Cli
from harness.identity import key, secrets
from harness.replies import call, calls, fails, pay, says, slow_pay
from harness.team import ledger, magentic
from harness.threads import Threads
from harness.waiting import Gate

ANN = key("ann", ["run"], groups=["sales"])
BOB = key("bob", ["review"], groups=["finance", "sales"])


@pytest.fixture
def cli(unstarted):
    return Cli(unstarted)


@pytest.fixture
def serve_people(serve, model, bank):
    def serve_people(**rule):
        model.script(calls(pay("cy", amount=30)))
        asks = config.rule("bank/pay", "ask", **rule)
        return serve(config.agent(bank.over_http()), asks, ANN, BOB, env=secrets(ANN, BOB))

    return serve_people


def typed(*lines):
    return "".join(f"{line}\n" for line in lines)


def test_a_script_decides_each_call_in_its_own_way(serve_agent, model, bank, cli):
    serve_agent()
    batch = calls(pay("ann"), pay("bob", amount=9), pay("cy"), pay("di"), pay("ed"), text="Paying.")
    model.script(batch, says("All ", "done."), calls(pay("flo")), says("Again."))
    answers = ["approve", "edit amount=3", "deny Not Cy.", "substitute paid in cash", "remember"]

    out = cli("chat", input=typed("Pay them.", *answers, "", "And Flo.")).out

    assert bank.ledger == ["pay ann", "pay bob", "pay ed", "pay flo"]
    assert bank.calls[1].arguments == {"to": "bob", "amount": 3}
    assert "Not Cy." in model.requests[1].results[2]
    for once in [
        "Pay them.",
        "│ Paying.",
        '→ pay {"to":"ann"}',
        "│ paid ann",
        "│ paid in cash",
        "│ All done.",
    ]:
        assert out.count(once) == 1, out
    assert out.endswith("[default]\n  │ Again.\n> \n")
    assert {entry["via"] for entry in cli.json("audit", "--action", "approve")["data"]} == {"cli"}


def test_text_is_no_consent_and_a_thread_goes_on_later(serve_agent, model, bank, cli):
    serve_agent()
    model.script(calls(pay("ann")))

    left = cli("chat", input=typed("Pay Ann."), status=PENDING)
    (thread,) = re.findall(r"holdpoint chat --thread (\S+)", left.err)
    for line in ["approve it if it is under ten", "sure", "edit to=bob to=cy", f'edit {{"amount": {2**64}}}']:
        cli("chat", "--thread", thread, input=typed(line, "approve"), status=INVALID)
    assert bank.ledger == []

    out = cli("chat", "--thread", thread, input=typed("y", "Thanks.")).out
    assert out.startswith("[user]\n  │ Pay Ann.\n")
    assert model.requests[-1].texts("user") == ["Pay Ann.", "Thanks."]
    assert [
        hold["status"] for hold in cli.json("holds", "list", "--thread", thread, "--status", "any")["data"]
    ] == ["decided"]


def test_a_thread_from_the_sdk_goes_on_here(serve_agent, bank, threads, cli):
    serve_agent().provoke(pay("ann"))

    assert "│ paid ann" in cli("chat", "--thread", threads.newest(), input=typed("approve")).out
    cli("chat", "--thread", "nothing", status=NOT_FOUND)
    assert "one of: default" in cli("chat", "nobody", status=NOT_FOUND).err


def test_a_plan_and_a_question_are_answered_inline(serve_workflow, team, cli):
    clerk = team.agent("clerk", calls(call("ask_user", question="Which day?")), tools=["builtin/ask_user"])
    team.manager.script(ledger("clerk"))
    serve_workflow(magentic("clerk", plan_review=True))
    assert "clerk, flow" in cli("chat", status=INVALID).err

    out = cli("chat", "flow", input=typed("Book it.", "revise Ask first.", "approve", "no idea")).out

    assert re.search(r"plan 1.*plan 2.*Which day\?.*\[clerk\]\n  │ clerk 2.*final 1", out, re.DOTALL), out
    assert "no idea" in clerk.requests[1].results[0]


def test_a_reply_streams_and_typing_ahead_approves_nothing(serve_agent, model, bank, cli):
    serve_agent()
    gate = Gate()
    model.script(says("Let me ", gate, "see."), calls(pay("ann", amount=30)))

    with cli.running("chat", terminal=True) as chat:
        chat.reply("> ", "Hello.")
        chat.expect("│ Let me ")
        chat.type("Pay Ann.\napprove")
        chat.expect("approve")
        gate.open()
        chat.expect("has been ignored")
        chat.reply("\n? ", "go on")
        chat.expect("does not decide")
        chat.reply("\n? ", "edit amount=lots")
        chat.expect("do not fit")
        assert bank.ledger == []
        chat.reply("\n? ", "approve")
        chat.expect("│ Done.")
        chat.reply("> ", "/quit")
        assert chat.status() == 0

    assert bank.ledger == ["pay ann"]


def test_a_prompt_that_someone_else_has_answered_says_so(serve_agent, model, bank, cli):
    holdpoint = serve_agent().holdpoint
    model.script(calls(pay("ann")), calls(pay("bob")))

    with cli.running("chat", terminal=True) as chat:
        chat.reply("> ", "Pay.")
        chat.expect("\n? ")
        holdpoint.decide(holdpoint.wait_for_hold("approval")["id"], "deny")
        chat.type("approve")
        chat.expect("already decided: deny")
        chat.expect('"to": "bob"')
        chat.reply("\n? ", "/cancel")
        chat.expect("cancelled")
        chat.expect("> ")
        chat.process.send_signal(signal.SIGINT)
        assert chat.status() == 130

    assert bank.ledger == []


def test_a_crash_in_mid_call_becomes_a_question_in_the_same_chat(serve_agent, model, bank, cli):
    holdpoint = serve_agent().holdpoint
    model.script(calls(slow_pay("ann")))

    with cli.running("chat") as chat:
        chat.type("Pay.\napprove")
        bank.gate.wait_until_reached()
        holdpoint.restart()
        chat.expect("may or may not have run")
        bank.gate.open()
        chat.reply("\n? ", "retry")
        chat.expect("│ Done.")

    assert bank.ledger == ["slow_pay ann"] * 2


def test_a_failed_model_stops_a_script_and_is_tried_again_on_request(serve_agent, model, threads, cli):
    serve_agent()
    model.script(fails(500))

    assert "/retry" in cli("chat", input=typed("Hello.", "Never sent."), status=FAILED).err
    assert "│ Done." in cli("chat", "--thread", threads.newest(), input=typed("/retry")).out

    assert [request.texts("user") for request in model.requests] == [["Hello."]] * 2


def test_a_failure_that_no_stream_saw_is_still_reported(serve_people, model, cli):
    bobs = BOB.on(serve_people(approvers=["group:finance"]))
    model.script(fails(500))

    with cli.of(ANN).running("chat") as chat:
        chat.type("Pay.")
        chat.expect("Waiting for")
        chat.process.send_signal(signal.SIGSTOP)
        (hold,) = bobs.holds()
        bobs.decide(hold["id"], "approve")
        Threads(bobs).wait_until(hold["thread_id"], "failed")
        chat.process.send_signal(signal.SIGCONT)
        assert chat.status() == FAILED

    assert "/retry" in chat.screen


@pytest.mark.parametrize("is_replying", [True, False])
def test_a_deleted_thread_is_not_begun_again(serve_agent, model, threads, cli, is_replying):
    serve_agent()
    model.script(says("Well", Gate() if is_replying else "."))

    with cli.running("chat") as chat:
        chat.type("Hello.")
        chat.expect("Well" if is_replying else "Well.\n> ")
        threads.delete(threads.newest())
        if not is_replying:
            chat.type("And more.")
        assert chat.status() == NOT_FOUND

    assert (threads.ids(), len(model.requests)) == ([], 1)


def test_a_hold_for_other_people_is_waited_for_across_a_restart(serve_people, bank, cli):
    holdpoint = serve_people(approvers=["group:finance"])
    left = cli.of(ANN)("chat", "--no-wait", input=typed("Pay.", "approve"), status=PENDING)
    (hold,) = BOB.on(holdpoint).holds()
    assert f"group:finance, other than the requester: {holdpoint.url}/holds/{hold['id']}" in left.out

    with cli.of(ANN).running("chat", "--thread", hold["thread_id"]) as chat:
        chat.expect("Waiting for group:finance")
        holdpoint.restart()
        assert bank.ledger == []
        cli.of(BOB)("holds", "approve", hold["id"])
        chat.expect("approved by bob")
        chat.expect("│ Done.")


def test_a_vote_waits_for_its_quorum_and_is_asked_again_after_an_edit(serve_people, bank, cli):
    holdpoint = serve_people(approvers=["group:sales"], quorum=2, self_approval=True)

    with cli.of(ANN).running("chat") as chat:
        chat.type("Pay.\napprove")
        chat.expect("Waiting for 2 of group:sales")
        (hold,) = BOB.on(holdpoint).holds()
        cli.of(BOB)("holds", "approve", hold["id"], "--set", "amount=3", status=PENDING)
        chat.expect("Arguments, with the edit")
        chat.reply("\n? ", "approve")
        chat.expect("│ Done.")

    assert [each.arguments for each in bank.calls] == [{"to": "cy", "amount": 3}]


def test_hostile_text_cannot_steer_the_terminal_or_forge_a_prompt(serve_agent, model, bank, cli):
    bank.offer("pay", lambda _: HOSTILE, description=HOSTILE)
    serve_agent(tools=["bank/*", "builtin/ask_user"])
    question = call("ask_user", question=HOSTILE)
    model.script(calls(pay(HOSTILE), question, text=HOSTILE), says(*HOSTILE), fails(400, HOSTILE))

    # `cli` itself checks all that is printed.
    out = cli("chat", input=typed("Go.", "approve", "fine", "More."), status=FAILED).out

    assert out.count("\n  │ FORGED") == 5
