"""Any node answers any request of an agent that runs elsewhere."""

from harness.app import error_in
from harness.gate import OLD, text_of
from harness.threads import ok
from harness.waiting import at_once, eventually, in_background


def test_proposals_claims_and_the_limit_on_holds_race_across_nodes(open_nodes):
    gates = open_nodes({"limits": {"holds_per_caller": 3}})
    bots = [gate.caller() for gate in gates] * 3

    [call_id] = {ok(reply)["id"] for reply in at_once(*(bot.propose for bot in bots))}
    call = {"id": call_id}
    waiting = in_background(bots[0].get, call, wait=25)
    gates[1].decide("approve")
    assert ok(waiting.result())["status"] == "ready"
    claims = at_once(*(lambda n=n, bot=bot: bot.claim(call, f"w{n}") for n, bot in enumerate(bots)))
    assert sorted(reply.status_code for reply in claims) == [200] + [409] * 8

    flood = at_once(*(lambda n=n, bot=bot: bot.propose(key=f"more-{n}") for n, bot in enumerate(bots)))
    assert sum(reply.is_success for reply in flood) == 3
    error_in(next(reply for reply in flood if reply.is_error), 429, "is 3", code="too_many_holds")


def test_like_calls_on_all_nodes_wait_for_one_hold(open_nodes, bank):
    gates = open_nodes()
    waiting = [in_background(gate.client().call) for gate in gates * 2]
    database = gates[0].server.database
    eventually(lambda: database.sql("SELECT body FROM records").count("caller_waits") == 6, "six requests")

    gates[2].decide("approve")

    assert {each.result()["content"][0]["text"] for each in waiting} == {"paid ann"}
    assert (bank.ledger, len(gates[0].reviewer.holds())) == (["pay ann"], 1)


def test_a_cancellation_reaches_a_request_on_another_node(open_nodes, bank):
    first, second, third = open_nodes()
    client = first.client(OLD).connect()
    waiting = in_background(client.messages, request_id="r1")
    third.hold_whose_caller_is("waiting")

    elsewhere = second.client(OLD)
    elsewhere.headers = client.headers
    elsewhere.cancel("r1")

    assert waiting.result() == []
    third.decide("approve")
    assert ([thread["status"] for thread in third.threads()], bank.ledger) == (["waiting"], [])
    first.server.kill()
    assert "paid ann" in text_of(elsewhere.call())
    assert bank.ledger == ["pay ann"]
