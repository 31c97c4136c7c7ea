"""What a gateway does about held calls, repeats, and callers who go away."""

from contextlib import closing

import pytest
from mcp_types import InputRequiredResult

from harness.bank import Bank
from harness.config import rule, tool_options
from harness.gate import KEY_SECRETS, KEYS, NEW, OLD, OTHER_BOT, REVISIONS, Gate, McpClient, gateway, text_of
from harness.identity import bearer, make_key
from harness.restores import store_command
from harness.threads import ok
from harness.waiting import at_once, eventually, in_background
from harness.webhooks import Receiver, new_secret

SOON = "50ms"
JOINED = "joined an earlier call"


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_request_waits_with_progress_and_gets_the_result(open_gate, bank, revision):
    gate = open_gate()
    client = gate.client(revision, meta={"progressToken": "p"})
    waiting = in_background(client.messages)
    hold = gate.hold_whose_caller_is("waiting")
    assert (hold["origin"]["gateway"], hold["path"], hold["notice"], bank.ledger) == (
        "ops",
        ["ops"],
        None,
        [],
    )
    gate.decide("approve")

    progress, *_, answer = waiting.result()
    assert progress["params"] == {"progressToken": "p", "progress": 1, "message": "Waiting for a person."}
    assert (text_of(answer["result"]), bank.ledger) == ("paid ann", ["pay ann"])
    assert [(entry["outcome"], entry["origin"]["gateway"]) for entry in gate.audit()] == [
        ("succeeded", "ops")
    ]


@pytest.mark.parametrize("how", ["repeat", "wait"])
def test_a_caller_who_was_told_has_its_call_sent_at_once_and_one_yes_runs_once(open_gate, bank, how):
    gate = open_gate(wait=SOON)
    client = gate.client()
    pending = client.call()
    assert pending["isError"]
    assert all(words in text_of(pending) for words in ("has not run", "will run if", "holdpoint_wait"))
    assert JOINED in text_of(client.call())
    gate.server.restart()
    gate.decide("approve")
    gate.wait_until_idle()
    assert bank.ledger == ["pay ann"]

    result = client.call() if how == "repeat" else client.collect(pending)
    assert (result["isError"], result["content"][0]["text"]) == (False, "paid ann")
    assert "has not run" in text_of(client.call())
    assert text_of(client.collect(pending)) == "paid ann"
    assert "a like call ran" in gate.reviewer.wait_for_hold("approval")["reason"]
    assert bank.ledger == ["pay ann"]
    store_command(gate.server, "verify")


@pytest.mark.parametrize("how", ["disconnect", "cancel", "kill"])
def test_the_call_of_a_caller_who_went_away_untold_is_sent_only_if_it_asks_again(open_gate, bank, how):
    gate = open_gate()
    client = gate.client(OLD).connect()
    if how == "cancel":
        waiting = in_background(client.messages, request_id="r1")
        gate.hold_whose_caller_is("waiting")
        client.cancel("r1")
        assert waiting.result() == []
    else:
        with closing(client.open_call()):
            gate.hold_whose_caller_is("waiting")
            if how == "kill":
                gate.server.restart()
    if how != "kill":
        assert "asks again within 1h" in gate.hold_whose_caller_is("gone")["notice"]

    gate.decide("approve")
    gate.server.restart()
    assert ([thread["status"] for thread in gate.threads()], bank.ledger) == (["waiting"], [])

    assert gate.client(OLD).connect().call()["content"][0]["text"] == "paid ann"
    assert (bank.ledger, len(gate.reviewer.holds())) == (["pay ann"], 1)
    store_command(gate.server, "verify")


@pytest.mark.parametrize("how", ["disconnect", "cancel", "kill"])
def test_an_approved_call_is_not_sent_if_its_caller_goes_while_its_server_is_down(open_gate, bank, how):
    gate = open_gate(rule("bank/lookup", "allow"), tool_options("lookup", timeout="100ms"))
    client = gate.client(OLD).connect()

    def statuses():
        return {thread["status"] for thread in gate.threads()} - {"idle"}

    with closing(client.open_call(request_id="r1")):
        gate.hold_whose_caller_is("waiting")
        bank.stop()
        # So that Holdpoint knows that the bank is down.
        assert client.call("lookup")["isError"]
        gate.decide("approve")
        eventually(lambda: statuses() == {"running"}, "the call to be released")
        if how == "cancel":
            client.cancel("r1")
            gate.hold_whose_caller_is("gone")
        elif how == "kill":
            gate.server.restart()
    eventually(lambda: statuses() == {"waiting"}, "the call to be held back")
    bank.start()

    assert "pay" in client.tools()
    assert (statuses(), bank.ledger) == ({"waiting"}, [])
    assert gate.client(OLD).connect().call()["content"][0]["text"] == "paid ann"
    assert (bank.ledger, len(gate.reviewer.holds())) == (["pay ann"], 1)
    store_command(gate.server, "verify")


def test_the_waiting_request_of_a_revoked_key_is_cut_off(open_gate, bank):
    gate = open_gate()
    made = make_key(gate.reviewer, "temporary", "call")
    waiting = in_background(McpClient(gate.server, bearer(made["secret"])).messages)
    gate.hold_whose_caller_is("waiting")

    ok(gate.reviewer.http.delete(f"/api/v1/keys/{made['id']}"))

    assert waiting.result() == []
    gate.hold_whose_caller_is("gone")
    gate.decide("approve")
    assert ([thread["status"] for thread in gate.threads()], bank.ledger) == (["waiting"], [])


def test_a_number_is_alike_however_it_is_written(open_gate):
    gate = open_gate(wait=SOON)
    gate.client().call()

    assert JOINED in text_of(gate.client().call(arguments={"amount": 5.0, "to": "ann"}))
    first, again = (ok(gate.caller().propose(arguments={"n": [n]})) for n in (5, 5.0))
    assert first == again


def test_denials_do_not_make_a_hold_forget_that_a_like_call_ran(open_gate):
    gate = open_gate(wait=SOON)
    client = gate.client()
    for action in ["approve"] + ["deny"] * 6:
        client.call()
        reason = gate.decide(action)["reason"]
        gate.wait_until_idle()
        client.call()

    assert "a like call ran" in reason


def test_a_cancellation_that_crosses_the_answer_takes_it_back(open_gate, bank):
    gate = open_gate(wait=SOON)
    client = gate.client(OLD).connect()
    client.messages(request_id="r1")
    gate.client(OLD).connect().cancel("r1")
    gate.hold_whose_caller_is("told")

    client.cancel("r1")

    gate.hold_whose_caller_is("gone")
    gate.decide("approve")
    assert [thread["status"] for thread in gate.threads()] == ["waiting"]
    assert bank.ledger == []


def test_an_approval_that_nobody_comes_back_for_lapses(open_gate, bank):
    gate = open_gate({"limits": {"claim_window": "200ms"}})
    client = gate.client()
    with closing(client.open_call()):
        gate.hold_whose_caller_is("waiting")
    gate.hold_whose_caller_is("gone")
    gate.decide("approve")
    gate.wait_until_idle()

    with closing(client.open_call()):
        assert gate.reviewer.wait_for_hold("approval")["reason"] is None
    assert ([entry["outcome"] for entry in gate.audit()], bank.ledger) == (["expired"], [])


def test_racing_like_calls_share_one_hold_and_one_result(open_gate, bank):
    gate = open_gate(wait=SOON)

    pending = at_once(*(gate.client().call for _ in range(8)))

    assert len({each["_meta"]["holdpoint/call_id"] for each in pending}) == len(gate.reviewer.holds()) == 1
    gate.decide("approve")
    gate.wait_until_idle()
    assert bank.ledger == ["pay ann"]


def test_callers_sessions_and_gateways_are_kept_apart(open_gate):
    gate = open_gate({"gateways": {"other": {"tools": ["bank/*"], "wait": SOON}}}, wait=SOON)
    in_session = gate.client()
    in_session.headers["holdpoint-session"] = "s"
    strangers = [gate.client(who=OTHER_BOT), gate.client(path="/mcp/other")]
    clients = [gate.client(), in_session, gate.client(meta={"threadId": "t"}), *strangers]

    pending = [client.call() for client in clients]

    assert len(gate.reviewer.holds()) == len(clients)
    assert all("is not the id of a call" in text_of(client.collect(pending[0])) for client in strangers)


def test_a_denial_is_an_error_result_with_its_reason(open_gate, bank):
    gate = open_gate(rule("bank/lookup", "deny", when="args.to == 'ann'"))
    waiting = in_background(gate.client().call)
    gate.decide("deny", reason="Not today.")

    assert waiting.result()["isError"]
    assert "Not today." in text_of(waiting.result())
    assert "rules deny it" in text_of(gate.client().call("lookup"))
    assert bank.ledger == []


def test_a_call_that_was_in_flight_at_a_kill_is_never_sent_again_unasked(open_gate, bank):
    gate = open_gate(wait=SOON)
    client = gate.client()
    client.call("slow_pay")
    gate.decide("approve")
    bank.gate.wait_until_reached()
    assert "is running" in text_of(client.call("slow_pay"))
    gate.server.restart()
    gate.reviewer.wait_for_hold("unknown_outcome")

    assert "outcome of this call is unknown" in text_of(client.call("slow_pay"))
    gate.decide("abandon", "unknown_outcome")
    for _ in range(2):
        assert "outcome of this call is unknown" in text_of(client.call("slow_pay"))
    assert (bank.ledger, gate.reviewer.holds(status="open")) == (["slow_pay ann"], [])


def test_like_allowed_calls_are_each_sent(open_gate, bank):
    gate = open_gate(rule("bank/*", "allow"), wait=SOON)
    client = gate.client()
    running = [in_background(client.call, "slow_pay") for _ in range(3)]
    bank.gate.wait_until_reached(3)
    bank.gate.open()

    assert [text_of(each.result()) for each in running] + [text_of(client.call("slow_pay"))] == [
        "paid ann"
    ] * 4
    assert len(bank.ledger) == 4


@pytest.mark.parametrize("revision", [OLD, NEW])
def test_the_retry_of_an_allowed_call_whose_caller_has_gone_gets_its_result(open_gate, bank, revision):
    gate = open_gate(rule("bank/*", "allow"))
    client = gate.client(revision)
    with closing(client.open_call("slow_pay")):
        bank.gate.wait_until_reached()
        [thread] = gate.threads()
    eventually(lambda: gate.threads()[0]["position"] > thread["position"], "the caller to be missed")
    bank.gate.open()
    gate.wait_until_idle()

    retried = client.call("slow_pay")
    assert (retried["content"][0]["text"], len(bank.ledger)) == ("paid ann", 1)
    assert JOINED in text_of(retried)
    assert (text_of(client.call("slow_pay")), len(bank.ledger)) == ("paid ann", 2)


def test_the_retry_of_an_allowed_call_that_a_kill_cut_off_is_told_that_it_may_have_run(open_gate, bank):
    gate = open_gate(rule("bank/*", "allow"))
    with closing(gate.client().open_call("slow_pay")):
        bank.gate.wait_until_reached()
        gate.server.restart()
    if gate.server.database:
        gate.wait_until_idle()

    assert "outcome of this call is unknown" in text_of(gate.client().call("slow_pay"))
    assert len(bank.ledger) == 1


def test_a_stopping_server_tells_those_who_wait(open_gate, bank):
    gate = open_gate()
    waiting = in_background(gate.client().call)
    gate.hold_whose_caller_is("waiting")

    gate.server.stop()

    assert "has not run" in text_of(waiting.result())
    gate.server.start()
    gate.decide("approve")
    eventually(lambda: bank.ledger == ["pay ann"], "the call")


def test_a_webhook_hears_of_a_hold_once_however_often_its_caller_comes_and_goes(serve, bank):
    with closing(Receiver().start()) as receiver:
        hook = {"webhooks": {"tickets": {"url": receiver.url, "secret_env": "HOOK"}}}
        gate = Gate(serve(gateway(bank.over_http()), hook, *KEYS, env=KEY_SECRETS | {"HOOK": new_secret()}))
        for _ in range(2):
            with closing(gate.client().open_call()):
                gate.hold_whose_caller_is("waiting")
            gate.hold_whose_caller_is("gone")
        gate.decide("deny")

        eventually(lambda: any(each.json["type"] == "hold.closed" for each in receiver.deliveries), "the end")
    assert sorted(each.json["type"] for each in receiver.deliveries) == ["hold.closed", "hold.opened"]


def test_a_servers_question_becomes_a_hold(open_gate, bank):
    form = {"mode": "form", "message": "Code?", "requestedSchema": {"type": "object", "properties": {}}}
    asks = {"inputRequests": {"code": {"method": "elicitation/create", "params": form}}, "requestState": "s"}
    results = [InputRequiredResult.model_validate(asks), "paid ann"]
    bank.offer("pay", lambda _: results.pop(0))
    gate = open_gate(rule("bank/*", "allow"), wait=SOON)
    client = gate.client()

    assert "asked a question" in text_of(client.call())
    assert gate.decide("answer", "question", value={})["question"] == "Code?"
    gate.wait_until_idle()

    assert client.call()["content"][0]["text"] == "paid ann"
    assert [call.state for call in bank.calls] == [None, "s"]


def test_a_hold_that_would_send_a_call_again_says_that_its_caller_has_gone(open_gate, bank):
    gate = open_gate(rule("bank/*", "allow"), tool_options("slow_pay", on_unknown="ask"))
    with closing(gate.client().open_call("slow_pay")):
        bank.gate.wait_until_reached()
        gate.server.restart()

    assert "sends the call all the same" in gate.reviewer.wait_for_hold("unknown_outcome")["notice"]


def test_a_server_that_has_never_answered_leaves_the_others_usable(open_gate, bank):
    with closing(Bank()) as other:
        other.stop()
        both = {"mcp": {"other": other.over_http()}, "gateways": {"ops": {"tools": ["other/pay"]}}}
        client = open_gate(both, rule("bank/*", "allow")).client()

        assert {name.split("_")[0] for name in client.tools()} == {"bank", "holdpoint"}
        assert text_of(client.call("bank_lookup")) == "found ann"
        problem = client.post("tools/call", name="pay", arguments={}).json()["error"]["message"]
        assert ('"other"' in problem, other.url in problem) == (True, False)

        other.start()
        eventually(lambda: {"lookup", "bank_pay", "other_pay"} <= set(client.tools()), "the other's tools")
        assert text_of(client.call("bank_lookup")) == "found ann"


def test_a_result_can_be_collected_while_its_server_is_down(open_gate, bank):
    gate = open_gate(tool_options("pay", timeout="5s"), wait=SOON)
    client = gate.client()
    client.call()
    gate.decide("approve")
    gate.wait_until_idle()
    bank.stop()

    assert client.call()["content"][0]["text"] == "paid ann"
    assert "pay" in client.tools()
