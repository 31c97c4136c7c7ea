"""A budget limits what a rule allows, across threads, doors, nodes and crashes."""

import time

import pytest

from harness.config import rule
from harness.controls import accounts, budget, freeze, lift, propose, runs
from harness.gate import OTHER_BOT, text_of
from harness.items import approval_requests, approve_all, outline
from harness.replies import calls, pay, says
from harness.restores import back_up, lose_mark, restore, store_command
from harness.server import run_holdpoint
from harness.stores import ON_BOTH_STORES, change_rows, count_rows
from harness.team import graph
from harness.threads import ok
from harness.waiting import at_once, eventually, in_background

A_49 = {"to": "ann", "amount": 49}


def pays_when_asked(request):
    return says("Done.") if request.roles[-1] == "tool" else calls(pay(request.texts("user")[-1], amount=49))


@ON_BOTH_STORES
def test_twenty_racing_turns_of_49_against_500_run_ten(serve_agent, model, bank):
    app, model.otherwise = serve_agent(budget()), pays_when_asked

    answers = at_once(*(lambda n=n: app.send(f"c{n}", store=n % 2 == 0) for n in range(20)))

    assert len(bank.calls) == 10
    assert sum(len(approval_requests(answer)) for answer in answers) == 10
    assert {hold["reason"] for hold in app.holdpoint.holds()} == {
        "the budget `small` is spent: it allows 500 per 1d, and this call needs 49, with 10 left"
    }
    assert accounts(app.holdpoint) == {None: ("490", "10")}

    app.holdpoint.restart()
    held = app.send("late")
    assert outline(app.send(approve_all(held), held)) == ["completed pay late", "say Done."]
    assert accounts(app.holdpoint) == {None: ("490", "10")}, "what a person approves is not the rule's"


def test_twenty_calls_race_on_three_nodes_of_which_one_is_killed(open_nodes, bank):
    gates = open_nodes(budget(), wait="1ms")
    assert text_of(gates[0].client().call("pay", A_49)) == "paid ann"
    gates[0].server.restart()

    def through_gateway(n):
        return text_of(gates[n % 3].client().call("pay", A_49 | {"to": f"c{n}"})).startswith("paid")

    doors = [lambda n=n: through_gateway(n) for n in range(10)]
    doors += [lambda n=n: runs(gates[n % 3].caller(), A_49) for n in range(9)]
    ran = at_once(*doors)

    assert 1 + sum(ran) == 10
    assert len(bank.calls) == 1 + sum(ran[:10])
    assert [accounts(gate.reviewer) for gate in gates] == [{None: ("490", "10")}] * 3


@ON_BOTH_STORES
def test_a_batch_takes_what_fits_in_order_and_a_lost_call_stays_counted(serve_agent, bank):
    app = serve_agent(budget("bank/*", max=100))
    wanted = [pay(to, amount=amount) for to, amount in [("a", 60), ("b", 50), ("c", 30)]]
    assert outline(app.provoke(*wanted)) == ["completed pay a", "completed pay c", "ask pay b"]

    bank.offer("pay", lambda _: bank.gate.pass_through() or "paid")
    in_background(app.provoke, pay("d", amount=10))
    bank.gate.wait_until_reached()
    app.holdpoint.restart()

    assert accounts(app.holdpoint) == {None: ("100", "0")}


def test_a_graph_that_checks_and_then_pays_cannot_pass_the_cap(serve_workflow, bank):
    nodes = {
        "check": {"tool": "bank/lookup", "input": {"to": "task"}, "next": "pay"},
        "pay": {"tool": "bank/pay", "input": {"to": "task", "amount": "490"}},
    }
    app = serve_workflow(graph(nodes), rule("bank/lookup", "allow"), budget())

    at_once(lambda: app.send("ann"), lambda: app.send("bob"))

    assert [call.name for call in bank.calls].count("pay") == 1


@ON_BOTH_STORES
def test_sums_are_exact_and_each_key_has_its_own(open_gate):
    gate = open_gate(budget(max=0.3, by="args.to"))
    bot = gate.caller()

    ran = [runs(bot, {"to": to, "amount": amount}) for to, amount in [("a", 0.1), (" A", 0.2), ("a", 0.01)]]

    assert ran == [True, True, False]
    assert runs(bot, {"to": "b\\\0'", "amount": 0.25})
    assert accounts(gate.reviewer) == {"a": ("0.3", "0"), "b\\\0'": ("0.25", "0.05")}
    assert accounts(gate.reviewer, key="C") == {"c": ("0", "0.3")}


@ON_BOTH_STORES
def test_only_a_call_that_provably_did_not_run_is_given_back(open_gate):
    gate = open_gate(rule("app/pay", "allow", name="n", budget={"max": 2, "per": "1d", "by": "caller.id"}))
    bot = gate.caller()
    withdrawn, failed = propose(bot, A_49), propose(bot, A_49, worker="w1")
    assert propose(bot, A_49)["status"] == "waiting"

    ok(bot.cancel(withdrawn))
    ok(bot.report(failed, error="It bounced."))

    assert [runs(bot, A_49), runs(bot, A_49), runs(gate.caller(OTHER_BOT), A_49)] == [True, False, True]


def test_an_unclaimed_call_is_given_back_when_its_thread_is_deleted(open_gate):
    gate = open_gate(budget())
    assert runs(gate.caller(), A_49)
    propose(gate.caller(), A_49)
    assert accounts(gate.reviewer) == {None: ("98", "402")}

    for thread in gate.threads():
        assert gate.reviewer.http.delete(f"/api/v1/threads/{thread['id']}").is_success

    assert accounts(gate.reviewer) == {None: ("49", "451")}


@ON_BOTH_STORES
def test_the_window_rolls_and_a_call_counts_from_when_it_is_claimed(open_gate):
    gate = open_gate(budget(max=49, per="1500ms"), rule("app/pay", "deny"))
    bot, started = gate.caller(), time.monotonic()
    early = propose(bot, A_49)
    eventually(lambda: accounts(gate.reviewer) == {None: ("0", "49")}, "the window to pass")
    assert time.monotonic() - started >= 1.5
    claimed = time.monotonic()

    assert bot.claim(early).is_success

    eventually(lambda: runs(bot, A_49), "the window to pass again")
    assert time.monotonic() - claimed >= 1.5


@ON_BOTH_STORES
def test_a_longer_window_keeps_its_charges_and_an_account_that_has_ended_is_removed(open_gate):
    gate = open_gate(budget(per="1h"), budget("app/tip", "tips", per="1h"))
    assert all(runs(gate.caller(), A_49, tool=tool) for tool in ("app/pay", "app/tip"))
    for table, column in [("budgets", "ends_at"), ("charges", "time")]:
        change_rows(gate.server, f"UPDATE {table} SET {column} = {column} - 2 * 3600000")

    gate = open_gate(budget(per="1d"), budget("app/tip", "tips", per="1h"))

    eventually(lambda: count_rows(gate.server, "charges") == 1, "the ended account to go")
    assert accounts(gate.reviewer) == {None: ("49", "451")}


def test_calls_that_waited_under_a_freeze_meet_the_budget_when_they_go(open_gate):
    gate = open_gate(budget(max=100))
    frozen, bot = freeze(gate.reviewer), gate.caller()
    waiting = [propose(bot, A_49) for _ in range(3)]
    assert accounts(gate.reviewer) == {None: ("0", "100")}

    lift(gate.reviewer, frozen)

    assert [ok(bot.get(call))["status"] for call in waiting] == ["ready"] * 3
    assert accounts(gate.reviewer) == {None: ("0", "100")}, "nobody may come for them"
    assert [bot.claim(call).is_success for call in waiting].count(True) == 2


def test_a_call_that_the_budget_cannot_take_is_never_allowed_and_no_grant_covers_it(open_gate):
    gate = open_gate(budget(), rule("app/pay", "deny", when="args.to == 'eve'"), rule("app/pay", "allow"))
    bot = gate.caller()
    for amount in (-1, "49", None, 501, 1e300):
        assert not runs(bot, {"to": "ann", "amount": amount})
        assert "the budget `small`" in gate.reviewer.holds()[0]["reason"]
    assert propose(bot, {"to": "eve", "amount": 501})["status"] == "refused"

    assert runs(bot, {"to": "ann", "amount": 500})
    hold = gate.reviewer.hold(propose(bot, A_49)["hold_id"])
    assert hold["max_grant"] is None
    assert gate.reviewer.decide(hold["id"], "approve", grant={}).status_code == 400


def test_an_edit_cannot_slip_past_the_approvers_behind_a_spent_budget(open_gate):
    small = budget(max=49)
    small["rules"][0]["when"] = "args.to == 'ann'"
    gate = open_gate(small, rule("app/pay", "ask", when="args.to == 'ann'", approvers=["user:cfo"]))
    bot = gate.caller()

    def edited_to_ann():
        call = propose(bot, {"to": "bob", "amount": 1})
        ok(gate.reviewer.decide(call["hold_id"], "approve", arguments=A_49))
        return bot.claim(call).is_success

    assert [edited_to_ann(), edited_to_ann()] == [True, False]
    assert gate.reviewer.holds()[0]["requirements"][0]["approvers"] == ["user:cfo"]


@pytest.mark.parametrize("open_store", ["sqlite"], indirect=True)
def test_a_budget_allows_nothing_while_the_store_may_have_lost_charges(serve_agent, bank):
    app = serve_agent(budget())
    server = app.holdpoint
    app.provoke(pay("a", amount=1))
    backup = back_up(server)

    lose_mark(server)
    assert outline(app.provoke(pay("b", amount=1))) == ["ask pay b"]
    assert "the store is in doubt" in server.holds()[0]["reason"]
    store_command(server, "confirm")
    eventually(lambda: accounts(server) == {None: ("1", "499")}, "the doubt to end")

    restore(server, backup)
    assert outline(app.provoke(pay("c", amount=1))) == ["ask pay c"]
    assert "went back in time" in server.holds()[0]["reason"]
    assert (bank.ledger, accounts(server)) == (["pay a"], {None: ("1", "0")})


@pytest.mark.parametrize(
    ("lines", "saying"),
    [
        ('name = "n"\nbudget = { sum = "arg.amount", max = 5, per = "1d" }', "`arg` is not a variable"),
        ('name = "n"\nbudget = { max = "5", per = "1d" }', "`max` is not a number"),
        ('name = "n"\nbudget = { max = -5, per = "1d" }', "`max` is not a number"),
        ('name = "n"\nbudget = { max = 5 }', "`per` is missing"),
        ('name = "n"\nbudget = { max = 5, per = "1d", for = "x" }', "unknown key `for`"),
        ('\nbudget = { max = 5, per = "1d" }', "this rule has none"),
        ('\ngrants = { max = "1h" }', "asks nobody"),
        ("\nwhen = \"now.getHours('Mars/Base') > 8\"", "is not a time zone"),
    ],
)
def test_check_names_the_line_of_a_faulty_budget(tmp_path, lines, saying):
    (tmp_path / "holdpoint.toml").write_text(f'[[rules]]\ntool = "app/pay"\neffect = "allow"\n{lines}\n')

    checked = run_holdpoint("check", cwd=tmp_path)

    assert checked.returncode != 0
    assert saying in checked.stderr
    assert "holdpoint.toml:5:" in checked.stderr


def test_check_compares_a_budget_with_the_tools_schema(unstarted, bank):
    def check(**settings):
        unstarted.configure({"mcp": {"bank": bank.over_http()}}, budget("bank/pay", **settings))
        checked = run_holdpoint("check", "--config", unstarted.config_path, cwd=unstarted.folder)
        return checked.returncode, checked.stdout + checked.stderr

    assert check(by="args.to")[0] == 0
    for settings, saying in [
        ({"sum": "args.amont"}, "did you mean `amount`?"),
        ({"by": "args.too"}, "did you mean `to`?"),
        ({"sum": "args.to"}, "is not a number"),
    ]:
        status, printed = check(**settings)
        assert status != 0
        assert saying in printed
        assert "config.toml:" in printed
