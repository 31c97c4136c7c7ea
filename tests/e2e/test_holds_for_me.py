"""`for=me` lists the holds that wait for the caller, as votes and escalations change that."""

import pytest

from harness import config
from harness.app import App
from harness.cli import Cli
from harness.config import rule
from harness.identity import key, secrets
from harness.replies import call, lookup, pay, slow_pay
from harness.stores import ON_BOTH_STORES
from harness.threads import ok
from harness.waiting import eventually

SAM = key("sam", ["run"], ["finance"])
FAY, FRED = (key(name, ["review"], ["finance"]) for name in ("fay", "fay\\<2>"))
LEE = key("lee@example.com", ["review"])
EVE = key("eve", ["review"], ["finance"], tenant="other")
PEOPLE = (SAM, FAY, FRED, LEE, EVE)
FINANCE = {"approvers": ["group:finance"]}
RULES = (
    rule("bank/pay", "ask", quorum=2, **FINANCE),
    rule("bank/lookup", "ask", approvers=["user:Lee@example.com", "user:fay"], expires_after="1h"),
    rule(
        "bank/slow_pay", "ask", escalate=[{"after": "1s", "approvers": ["user:lee@example.com"]}], **FINANCE
    ),
)


@pytest.fixture
def server(serve, bank):
    return serve(config.agent(bank.over_http()), *RULES, *PEOPLE, env=secrets(*PEOPLE))


def waiting_for(person, server, **query):
    """Read a page of one at a time, and held against the count."""
    view, found = person.on(server), []
    while page := view.holds(**{"for": "me"}, limit=1, after=found[-1]["id"] if found else "", **query):
        found += page
    assert all(hold["can_decide"] for hold in found)
    assert "tool" in query or ok(view.http.get("/api/v1/holds/count"))["for_me"] == len(found)
    return [hold["arguments"]["to"] for hold in found]


@ON_BOTH_STORES
def test_approvers_votes_and_escalations_say_whom_a_hold_is_for(server, model):
    sam = App(SAM.on(server), model, {"model": "default"})
    sam.provoke(pay("two"), call("bounce_pay", to="any"), lookup("named"), slow_pay("late"))
    late, *_, two = (hold["id"] for hold in FAY.on(server).holds())
    eventually(lambda: FAY.on(server).hold(late)["is_escalated"], "the escalation")

    assert waiting_for(SAM, server) == ["any"]
    assert ">Escalated<" in LEE.on(server).http.get("/").text
    assert "Escalated:" in Cli(server).of(LEE)("holds", "show", late).out
    assert waiting_for(LEE, server) == ["late", "named", "any"]
    assert waiting_for(FAY, server, order="urgent") == ["named", "two", "any", "late"]
    assert waiting_for(FAY, server, tool="bank/pay") == ["two"]
    assert (waiting_for(EVE, server), FAY.on(server).holds(**{"for": "me"}, status="decided")) == ([], [])

    ok(FAY.on(server).decide(two, "approve"))
    ok(LEE.on(server).decide(late, "deny"))
    assert waiting_for(FAY, server, order="oldest") == ["any", "named"]
    assert waiting_for(FRED, server) == ["any", "two"]

    # Another answer voids Fay's, so she is asked again.
    ok(FRED.on(server).decide(two, "approve", arguments={"to": "three"}))
    assert (waiting_for(FAY, server)[-1], waiting_for(FRED, server)) == ("two", ["any"])
    for person, count in [(SAM, 3), (FRED, 3), (EVE, 0)]:
        assert ok(person.on(server).http.get("/api/v1/holds/count"))["open"] == count


@ON_BOTH_STORES
def test_a_requester_whom_one_of_two_rules_bars_is_awaited_only_under_the_other(serve, model, bank):
    lead = key("lead", ["run", "review"], ["finance", "leads"])
    # Both rules have a say, since the first one's condition cannot be evaluated.
    rules = (
        rule("bank/pay", "ask", when="args.amount > 5", **FINANCE),
        rule("bank/*", "ask", approvers=["group:leads"], self_approval=True),
    )
    server = serve(config.agent(bank.over_http()), *rules, SAM, FAY, lead, env=secrets(SAM, FAY, lead))
    for person, to in [(SAM, "sam's"), (lead, "lead's")]:
        App(person.on(server), model, {"model": "default"}).provoke(pay(to))

    assert [len(hold["requirements"]) for hold in FAY.on(server).holds()] == [2, 2]
    assert waiting_for(SAM, server) == []
    assert waiting_for(lead, server) == waiting_for(FAY, server) == ["lead's", "sam's"]


def test_the_command_lists_and_counts_them_and_gives_a_reason(server, model):
    App(SAM.on(server), model, {"model": "default"}).provoke(pay("two"), lookup("named"))
    fred = Cli(server).of(FRED)

    ((hold, *_),) = fred("holds", "list", "--for-me").rows
    assert fred("holds", "count").out == "1 for you, of 2 open\n"
    fred("holds", "approve", hold, "--reason", "It is due.", status=6)

    assert "Reason given:\n  │ It is due." in fred("holds", "show", hold).out
    assert fred.json("holds", "count") == {"open": 2, "for_me": 0}
