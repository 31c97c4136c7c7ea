"""`holdpoint rules replay`, and its route, on calls that were really made."""

import itertools
import shlex
from datetime import UTC, datetime

import pytest
import tomli_w

from harness import config
from harness.app import App, error_in
from harness.audit import erase
from harness.cli import FORBIDDEN, HOSTILE, Cli
from harness.controls import budget, freeze
from harness.gate import ANN, BOT, KEY_SECRETS, KEYS, Gate
from harness.identity import key, secrets
from harness.manual import block
from harness.replies import call, lookup, pay
from harness.stores import ON_BOTH_STORES, change_rows
from harness.threads import ok
from harness.waiting import eventually

LONG_AGO = "2020-01-01T00:00:00Z"
EVE = key("eve", ["admin"], tenant="other")


class Past:
    """Makes calls through the calls API, and replays them with the command and through the route."""

    def __init__(self, holdpoint):
        self.gate, self.cli, self._keys = Gate(holdpoint), Cli(holdpoint).of(ANN), itertools.count()

    def call(self, tool="app/pay", /, answer=None, edit=None, **arguments):
        made = ok(self.gate.caller().propose(key=f"k{next(self._keys)}", tool=tool, arguments=arguments))
        if made["status"] == "ready":
            ok(self.gate.caller().claim(made))
        if answer:
            ok(self.gate.reviewer.decide(made["hold_id"], answer, **{"arguments": edit} if edit else {}))
        return made

    def replay(self, *pieces):
        text = tomli_w.dumps(config.merge(*pieces))
        (self.gate.server.folder / "holdpoint.toml").write_text(text)
        report = self.cli.json("rules", "replay", "--since", LONG_AGO)
        assert ok(self.post(rules=text)) == report
        return report

    def post(self, by=ANN, **body):
        return by.on(self.gate.server).http.post("/api/v1/rules/replay", json={"since": LONG_AGO, **body})


@pytest.fixture
def past_under(serve):
    return lambda *pieces: Past(serve(*KEYS, EVE, *pieces, env=KEY_SECRETS | secrets(EVE)))


def outcomes(report):
    return {row["was"]: (row["allow"], row["ask"], row["deny"]) for row in report["outcomes"]}


def changes(report):
    return [(row["was"], row["effect"], row["rule"], row["calls"]) for row in report["changes"]]


@ON_BOTH_STORES
def test_it_says_what_would_change_and_what_people_always_approve(past_under):
    past = past_under(
        config.rule("app/pay", "allow", when="args.amount < 10"),
        config.rule("app/pay", "ask", name="payments"),
        config.rule("app/mail", "ask", name="mail"),
        config.rule("app/wipe", "deny"),
    )
    past.call(amount=5)
    denied = past.call(answer="deny", amount=50, note=HOSTILE)
    past.call(answer="deny", amount=500)
    past.call(answer="approve", amount=60)
    past.call(answer="approve", edit={"amount": 20}, amount=70)
    for tool in "app/mail", "app/mail", "app/print":
        past.call(tool, answer="approve")
    past.call("app/wipe")
    past.call(amount=80)
    erased = past.call("app/mail", answer="approve")
    ok(erase(past.gate.reviewer, past.gate.reviewer.hold(erased["hold_id"])["thread_id"]))

    report = past.replay(
        {"providers": {"anthropic": {"api_key_env": "ABSENT_KEY"}}},
        config.rule("app/pay", "deny", name="tiny", when="args.amount < 10"),
        config.rule("app/pay", "allow", name="wide", when="args.amount < 100 && caller.id == 'bot'"),
    )

    assert (report["calls"], report["erased"], report["denied_now_allowed"]) == (9, 1, 1)
    [example] = report["denied_examples"]
    assert (example["call_id"], example["decided_by"], example["rule"]) == (denied["id"], "ann", "wide")
    assert outcomes(report) == {
        "denied": (1, 1, 0),
        "edited": (1, 0, 0),
        "refused": (0, 1, 0),
        "approved": (1, 3, 0),
        "allowed": (0, 0, 1),
    }
    assert changes(report) == [
        *((was, "allow", "wide", 1) for was in ("denied", "edited", "approved")),
        ("refused", "ask", None, 1),
        ("allowed", "deny", "tiny", 1),
    ]
    always = [{"rule": "mail", "tool": None, "holds": 2}, {"rule": None, "tool": "app/print", "holds": 1}]
    assert report["always_approved"] == always
    in_force = ok(past.post())
    assert (in_force["changes"], in_force["always_approved"]) == ([], always)

    printed = past.cli(*shlex.split(block("trying-rules.md", "rules replay").text)[1:]).out
    for words in "would be allowed: 1.", denied["id"], "content is erased: 1.", "ALWAYS APPROVED":
        assert words in printed
    assert past.cli.json("rules", "replay", "--until", "1h")["calls"] == ok(past.post(EVE))["calls"] == 0
    past.cli.of(BOT)("rules", "replay", status=FORBIDDEN)
    error_in(past.post(since="yesterday"), 400, param="since")


def test_budgets_fill_in_the_order_of_the_calls_and_not_of_the_decisions(past_under):
    past = past_under(config.rule("app/pay", "allow", when="args.to == 'known'"))
    first = past.call(to="new", amount=0.2)
    second = past.call(to="known", amount=0.2)
    past.call(to="known", amount=0.1)
    ok(past.gate.reviewer.decide(first["hold_id"], "deny"))

    def under(**options):
        budget = {"sum": "args.amount", "max": 0.3, "per": "1d", **options}
        return past.replay(config.rule("app/pay", "allow", name="small", budget=budget))

    shared = under()
    assert outcomes(shared) == {"denied": (1, 0, 0), "allowed": (1, 1, 0)}
    assert shared["changes"][1]["example"]["call_id"] == second["id"]
    assert "the budget `small` is spent" in shared["changes"][1]["example"]["problem"]
    assert outcomes(under(by="args.to"))["allowed"] == (2, 0, 0)
    before = f"now == timestamp('{past.gate.reviewer.hold(first['hold_id'])['created_at']}')"
    assert past.replay(config.rule("app/pay", "allow", when=before))["denied_now_allowed"] == 1


def test_a_budgets_window_rolls_and_now_is_the_time_of_the_call(past_under):
    past = past_under(config.rule("app/pay", "allow"))
    for day, hour in (1, 9), (1, 20), (2, 8), (2, 9), (2, 10):
        time = int(datetime(2024, 1, day, hour, tzinfo=UTC).timestamp() * 1000)
        content = f"json_set(content, '$.made_at', {time})"
        change_rows(
            past.gate.server, f"UPDATE audit SET content = {content} WHERE call = '{past.call()['id']}'"
        )

    twice_a_day = past.replay(config.rule("app/pay", "allow", name="few", budget={"max": 2, "per": "1d"}))
    by_day = past.replay(config.rule("app/pay", "allow", when="now.getHours() < 18"))

    assert outcomes(twice_a_day) == {"allowed": (3, 2, 0)}
    assert twice_a_day["changes"][0]["example"]["at"].startswith("2024-01-02T08")
    assert outcomes(by_day) == {"allowed": (4, 1, 0)}


def test_the_rules_that_were_in_force_change_nothing_for_an_agents_calls(past_under, model, bank):
    rules = config.merge(
        config.rule("bank/lookup", "allow", when="agent == 'default' && 'finance' in caller.groups"),
        config.rule("bank/pay", "deny", when="args.to == 'eve'"),
        config.rule("bank/pay", "ask", name="brief", when="args.to == 'late'", expires_after="1ms"),
    )
    whole = config.merge(config.agent(bank.over_http()), rules)
    past = past_under(whole)
    app = App(past.gate.reviewer, model, {"model": "default"})
    app.provoke(lookup("ann"), pay("eve"), call("pay", wrong=1), call("nonesuch"))
    app.provoke(lookup("bob"), model=config.MODEL, tools=[bank.as_tool()])
    past.gate.decide("deny")
    app.provoke(pay("late"))
    eventually(lambda: not past.gate.reviewer.holds(status="open"), "the hold to expire")
    app.provoke(pay("cy"))
    past.gate.reviewer.cancel(past.gate.reviewer.wait_for_hold("approval")["thread_id"])
    past.gate.wait_until_idle()

    report = past.replay(whole)

    assert outcomes(report) == {
        "denied": (0, 1, 0),
        "refused": (0, 0, 1),
        "unanswered": (0, 2, 0),
        "allowed": (1, 0, 0),
    }
    assert (report["invalid"], report["changes"], report["always_approved"]) == (2, [], [])


def test_a_call_that_met_stricter_rules_after_its_approval_counts_once(past_under):
    before = past_under()
    asked_again, forbidden = before.call("app/mail"), before.call("app/pay")
    past = past_under(config.rule("app/mail", "ask", approvers=["user:cy"]), config.rule("app/pay", "deny"))
    for made in forbidden, asked_again:
        ok(past.gate.reviewer.decide(made["hold_id"], "approve"))
        assert past.gate.caller().claim(made).status_code == 409
    past.gate.reviewer.cancel(past.gate.reviewer.wait_for_hold("approval")["thread_id"])

    assert outcomes(past.replay()) == {"unanswered": (0, 1, 0), "approved": (0, 1, 0)}


def test_the_calls_of_one_reply_meet_a_budget_in_their_order(past_under, model, bank):
    whole = config.merge(config.agent(bank.over_http()), budget("bank/pay"))
    past = past_under(whole)
    App(past.gate.reviewer, model, {"model": "default"}).provoke(pay("a", amount=300), pay("a", amount=400))
    past.gate.decide("deny")
    past.gate.wait_until_idle()

    assert outcomes(past.replay(whole)) == {"allowed": (1, 0, 0), "denied": (0, 1, 0)}


def test_cancelled_calls_count_as_held_or_allowed(past_under):
    past = past_under(config.rule("app/pay", "ask", name="big"), config.rule("app/mail", "allow"))
    past.call(answer="approve")
    held = past.call()
    freeze(past.gate.reviewer)
    frozen = past.call("app/mail")
    ok(past.gate.reviewer.cancel(past.gate.reviewer.hold(held["hold_id"])["thread_id"]))
    ok(past.gate.caller().cancel(frozen))

    report = past.replay()

    assert outcomes(report) == {"approved": (0, 1, 0), "unanswered": (0, 1, 0), "allowed": (0, 1, 0)}
    assert (report["always_approved"], report["invalid"]) == ([], 0)


def test_cases_without_rules_meet_the_rules_in_force(past_under):
    http = past_under(config.rule("app/pay", "deny")).gate.reviewer.http
    cases = tomli_w.dumps({"cases": [{"tool": "app/pay", "effect": "deny"}]})

    assert ok(http.post("/api/v1/rules/test", json={"cases": cases}))["passed"] == 1


def test_the_route_leaves_out_a_call_that_takes_too_much_work(past_under):
    past = past_under(config.rule("app/pay", "allow"))
    past.call(items=[1])
    past.call(items=[1] * 1000)
    nested = "args.items.all(a, args.items.all(b, args.items.all(c, true)))"

    report = ok(past.post(rules=tomli_w.dumps(config.rule("app/pay", "deny", when=nested))))

    assert (report["too_costly"], outcomes(report)) == (1, {"allowed": (0, 0, 1)})
