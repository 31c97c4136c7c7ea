"""A caller proposes a call, waits, claims it, runs it and reports."""

import pytest

from harness.app import error_in
from harness.bank import ACCOUNT_SCHEMA
from harness.config import rule
from harness.gate import OTHER_BOT, TO_ANN
from harness.restores import store_command
from harness.threads import ok
from harness.waiting import at_once, in_background

ALLOW = rule("app/pay", "allow")


def test_a_tool_that_no_rule_matches_is_held_and_then_runs_once(open_gate):
    gate = open_gate()
    bot = gate.caller()
    words = {"agent": "billing", "session": "s-1", "context": {"ticket": 7}}
    call = ok(bot.propose(worker="w1", description="Sends money.", **words))
    assert (call["status"], call["claimed"]) == ("waiting", False)
    error_in(bot.claim(call), 409, "waits for a person", code="not_ready")

    hold = gate.reviewer.hold(call["hold_id"])
    assert (hold["server"], hold["tool"], hold["arguments"]) == ("app", "pay", TO_ANN)
    assert (hold["requested_by"], hold["can_remember"]) == ("bot", False)
    assert hold["origin"] == {"gateway": None, "caller_state": None, "caller_says": words}
    waiting = in_background(bot.get, call, wait=25)
    gate.decide("approve")
    assert ok(waiting.result())["status"] == "ready"

    claims = at_once(*(lambda n=n: bot.claim(call, f"w{n}") for n in range(8)))
    [winner] = [f"w{n}" for n, reply in enumerate(claims) if reply.status_code == 200]
    assert {reply.json()["error"]["code"] for reply in claims if reply.is_error} == {"already_claimed"}
    assert ok(bot.claim(call, winner))["claimed"]
    done = ok(bot.report(call, winner, value={"receipt": 1}))
    assert (done["status"], done["result"]) == ("done", {"value": {"receipt": 1}})

    assert ok(bot.propose(worker="replay")) == done
    error_in(bot.claim(call, winner), 409, code="already_claimed")
    [entry] = gate.audit()
    assert (entry["action"], entry["tool"], entry["outcome"]) == ("approve", "app/pay", "succeeded")
    assert (entry["requested_by"], entry["origin"]["caller_says"]) == ("bot", words)
    store_command(gate.server, "verify")


def test_racing_proposals_under_one_key_are_one_call_with_one_claim(open_gate):
    bot = open_gate(ALLOW).caller()

    calls = [ok(reply) for reply in at_once(*(lambda n=n: bot.propose(worker=f"w{n}") for n in range(8)))]

    assert len({call["id"] for call in calls}) == 1
    assert sum(call["claimed"] for call in calls) == 1


def test_an_edit_is_checked_and_is_never_claimed_unseen(open_gate):
    gate = open_gate(rule("app/pay", "deny", when="args.amount > 100"))
    bot = gate.caller()
    call = ok(bot.propose(schema=ACCOUNT_SCHEMA))
    for amount, problem in [("5", "schema"), (500, "denied by the rule")]:
        edit = gate.reviewer.decide(call["hold_id"], "approve", arguments={"to": "ann", "amount": amount})
        error_in(edit, 400, problem)
    gate.decide("approve", arguments={"to": "ann", "amount": 2})

    again = ok(bot.propose(worker="w1"))
    assert (again["status"], again["edited"], again["claimed"]) == ("ready", True, False)
    assert ok(bot.claim(call))["arguments"] == {"to": "ann", "amount": 2}


@pytest.mark.parametrize(
    ("decision", "status", "reason", "result"),
    [
        ({"action": "deny", "reason": "Too much."}, "refused", "Too much.", None),
        ({"action": "substitute", "value": [1]}, "done", None, {"value": [1]}),
    ],
)
def test_a_call_that_is_not_approved_cannot_be_claimed(open_gate, decision, status, reason, result):
    gate = open_gate()
    bot = gate.caller()
    call = ok(bot.propose())
    gate.decide(**decision)

    ended = ok(bot.get(call))
    assert (ended["status"], ended["result"]) == (status, result)
    assert ended["reason"] == reason or reason in ended["reason"]
    error_in(bot.claim(call), 409, code="not_ready")


def test_rules_see_the_agent_and_the_caller_and_are_checked_again_at_the_claim(open_gate):
    gate = open_gate(rule("app/*", "allow", when="agent == 'billing' && caller.id == 'bot'"))
    bot = gate.caller()
    assert ok(bot.propose(key="other"))["status"] == "waiting"
    call = ok(bot.propose(agent="billing"))
    assert call["status"] == "ready"

    open_gate(rule("app/pay", "deny"))

    error_in(bot.claim(call), 409, "refused", code="not_ready")
    assert "rules deny it" in ok(bot.get(call))["reason"]


def test_a_quorum_and_a_deadline_apply(open_gate):
    gate = open_gate(rule("app/pay", "ask", quorum=2), rule("app/ship", "ask", expires_after="200ms"))
    bot = gate.caller()
    call = ok(bot.propose())
    assert gate.reviewer.decide(call["hold_id"], "approve").status_code == 202
    assert ok(bot.get(call))["status"] == "waiting"

    assert "deadline" in ok(bot.get(ok(bot.propose(key="k2", tool="app/ship")), wait=25))["reason"]


def test_a_claim_outlives_a_kill_and_nobody_else_gets_it(open_gate):
    gate = open_gate()
    bot = gate.caller()
    call = ok(bot.propose())
    gate.server.restart()
    gate.decide("approve")
    ok(bot.claim(call))
    gate.server.restart()

    assert not ok(bot.propose(worker="w2"))["claimed"]
    error_in(bot.claim(call, "w2"), 409, code="already_claimed")
    assert ok(bot.report(call, value=None))["result"] == {"value": None}


def test_a_claim_without_a_report_is_an_unknown_outcome_that_a_person_may_retry(open_gate):
    gate = open_gate()
    bot = gate.caller()
    call = ok(bot.propose(timeout="300ms"))
    gate.decide("approve")
    ok(bot.claim(call))

    lost = bot.wait_for(call, "unknown")
    assert "may have taken effect" in lost["reason"]
    assert gate.reviewer.hold(lost["hold_id"])["kind"] == "unknown_outcome"
    error_in(bot.claim(call, "w2"), 409, code="not_ready")
    gate.decide("retry", "unknown_outcome")
    assert ok(bot.claim(call, "w2"))["claimed"]
    assert ok(bot.report(call, "w2", value="paid"))["status"] == "done"


@pytest.mark.parametrize("effect", ["ask", "allow"])
def test_a_late_report_ends_the_doubt(open_gate, effect):
    gate = open_gate(rule("app/pay", effect))
    bot = gate.caller()
    call = ok(bot.propose(timeout="100ms"))
    if effect == "ask":
        gate.decide("approve")
    ok(bot.claim(call))
    bot.wait_for(call, "unknown")

    for _ in range(2):
        assert ok(bot.report(call, value="paid"))["result"] == {"value": "paid"}
    assert gate.reviewer.holds(status="open") == []


def test_an_approval_that_nobody_claims_lapses(open_gate):
    gate = open_gate({"limits": {"claim_window": "200ms"}})
    bot = gate.caller()
    call = ok(bot.propose())
    gate.decide("approve")

    assert "nobody came for it" in bot.wait_for(call, "refused")["reason"]
    error_in(bot.claim(call), 409, code="not_ready")


def test_only_the_worker_that_claimed_reports_and_only_one_result(open_gate):
    bot = open_gate(ALLOW).caller()
    call = ok(bot.propose(worker="w1"))

    error_in(bot.report(call, "w2", value=1), 409, "has not claimed", code="not_claimed")
    for result in ({}, {"value": 1, "error": "No."}):
        error_in(bot.report(call, **result), 400, "either")
    assert ok(bot.get(call))["status"] == "running"
    for _ in range(2):
        assert ok(bot.report(call, error="Closed."))["result"] == {"error": "Closed."}
    error_in(bot.report(call, value=1), 409, code="already_settled")


def test_a_call_can_be_withdrawn_until_it_is_claimed(open_gate):
    gate = open_gate(rule("app/look", "allow"))
    bot = gate.caller()
    call = ok(bot.propose())

    for _ in range(2):
        assert "withdrew" in ok(bot.cancel(call))["reason"]
    assert gate.reviewer.hold(call["hold_id"])["status"] == "cancelled"
    claimed = ok(bot.propose(key="k2", tool="app/look", worker="w1"))
    error_in(bot.cancel(claimed), 409, code="already_claimed")


def test_a_like_call_joins_one_that_nobody_has_claimed(open_gate):
    gate = open_gate()
    bot = gate.caller()
    like = {"join": True, "session": "s", "context": {"cwd": "/a"}}
    [first] = {ok(reply)["id"] for reply in at_once(*(lambda: bot.propose(**like) for _ in range(6)))}
    gate.decide("approve")

    unlike = [
        {"session": "t"},
        {"context": {"cwd": "/b"}},
        {"arguments": {}},
        {"tool": "app/x"},
        {"agent": "a"},
    ]
    assert all(ok(bot.propose(**like | change, worker="w"))["status"] == "waiting" for change in unlike)
    assert ok(gate.caller(OTHER_BOT).propose(**like, worker="w"))["status"] == "waiting"
    reordered = {"arguments": {"amount": 5, "to": "ann"}, "context": {"cwd": "/a", "turn": 2}}
    joined = ok(bot.propose(**like | reordered, worker="w1"))
    assert (joined["id"], joined["claimed"]) == (first, True)

    ok(bot.report(joined, value="paid"))
    second = ok(bot.propose(**like, worker="w2"))
    assert second["status"] == "waiting"
    assert (
        f"a like call ran just before this one ({first})" in gate.reviewer.hold(second["hold_id"])["reason"]
    )
    store_command(gate.server, "verify")


def test_a_denial_reaches_a_call_without_a_key_once(open_gate):
    gate = open_gate()
    bot = gate.caller()
    call = ok(bot.propose(join=True))
    gate.decide("deny")

    told = ok(bot.propose(join=True))
    assert (told["id"], told["status"]) == (call["id"], "refused")
    assert ok(bot.propose(join=True))["status"] == "waiting"


def test_a_call_without_a_key_that_is_never_reported_is_audited_as_unknown_and_raises_no_hold(open_gate):
    gate = open_gate()
    bot = gate.caller()
    call = ok(bot.propose(join=True, timeout="100ms"))
    gate.decide("approve")
    ok(bot.claim(call))

    bot.wait_for(call, "unknown")
    assert gate.reviewer.holds(status="open") == []
    assert [entry["outcome"] for entry in gate.audit()] == ["unknown"]


def test_one_caller_can_neither_see_nor_touch_anothers_call(open_gate):
    gate = open_gate(ALLOW)
    bot, other = gate.caller(), gate.caller(OTHER_BOT)
    call = ok(bot.propose())

    for reply in (other.get(call), other.claim(call), other.report(call, value=1), other.cancel(call)):
        error_in(reply, 404, "there is no call")
    assert ok(other.propose())["id"] != call["id"]
    error_in(bot.claim({"id": call["id"][:-4] + "0000"}), 404)
    assert ok(bot.get(call))["status"] == "ready"


def test_a_looping_caller_cannot_bury_the_inbox(open_gate):
    gate = open_gate({"limits": {"holds_per_caller": 3}}, rule("app/look", "allow"))
    bot = gate.caller()

    replies = at_once(*(lambda n=n: bot.propose(key=f"k{n}") for n in range(12)))

    held = [f"k{n}" for n, reply in enumerate(replies) if reply.is_success]
    assert len(held) == len(gate.threads()) == 3
    error_in(bot.propose(key="more"), 429, "`limits.holds_per_caller` is 3", code="too_many_holds")
    assert ok(bot.propose(key=held[0]))["status"] == "waiting"
    assert ok(bot.propose(key="read", tool="app/look"))["status"] == "ready"
    gate.decide("deny")
    ok(bot.propose(key="more"))
    ok(gate.caller(OTHER_BOT).propose())


def test_the_thread_of_a_call_takes_no_message_and_no_fork_but_can_be_stopped_and_moved(open_gate):
    gate = open_gate()
    bot, admin = gate.caller(), gate.reviewer
    call = ok(bot.propose())
    thread = admin.hold(call["hold_id"])["thread_id"]

    error_in(admin.http.post(f"/api/v1/threads/{thread}/fork"), 409, code="outside_call")
    error_in(admin.decide(call["hold_id"], "approve", remember=True), 400, "cannot be remembered")
    export = admin.http.post(f"/api/v1/threads/{thread}/move").content
    error_in(bot.claim(call), 409, code="thread_moved")
    ok(admin.http.delete(f"/api/v1/threads/{thread}"))
    assert admin.http.post("/api/v1/threads/import", content=export).is_success
    assert ok(bot.propose())["status"] == "waiting"
    ok(admin.cancel(thread))
    assert ok(bot.get(call))["status"] == "refused"
    store_command(gate.server, "verify")
