"""`holdpoint holds`, as a reviewer and a script meet it."""

import json

import pytest

from harness import config
from harness.app import App
from harness.cli import CONFLICT, FAILED, FORBIDDEN, HOSTILE, INVALID, NOT_FOUND, PENDING, Cli
from harness.identity import key, secrets
from harness.items import approval_requests, hold_id, outline
from harness.replies import call, calls, pay, slow_pay
from harness.team import graph, magentic
from harness.waiting import eventually


@pytest.fixture
def cli(unstarted):
    return Cli(unstarted)


def raised(app, *wanted):
    return [hold_id(request) for request in approval_requests(app.provoke(*wanted))]


def ran(bank):
    return eventually(lambda: [each.arguments for each in bank.calls], "the call")


def test_a_hold_from_the_sdk_is_approved_here_and_the_sdk_gets_the_result(app, bank, cli):
    paused = app.provoke(pay("ann", amount=30))
    ((hold, kind, status, _, deadline, about),) = cli("holds", "list").rows
    assert (kind, status, deadline, about) == ("approval", "open", "-", 'bank/pay {"to":"ann","amount":30}')
    shown = cli("holds", "show", hold)
    assert "Send money." in shown.out
    assert '"amount": 30' in shown.out
    assert f"approve|deny|substitute {hold}" in shown.err
    assert bank.ledger == []

    for _ in range(2):
        assert cli("holds", "approve", hold).out.startswith(f"{hold}: approved by ")

    assert outline(app.send([], after=paused)) == ["completed pay ann", "say Done."]
    assert bank.ledger == ["pay ann"]
    assert cli.json("holds", "show", hold) == app.holdpoint.hold(hold)
    assert "no open holds" in cli("holds", "list").err
    assert "already decided" in cli("holds", "deny", hold, status=CONFLICT).err


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        (["--set", "to=007", "--set", f"amount={2**64 - 1}"], {"to": "007", "amount": 2**64 - 1}),
        (["--unset", "amount"], {"to": "ann"}),
        (["--arguments", json.dumps({"to": f'\\" {2**70}', "fee": 0.1})], {"to": f'\\" {2**70}', "fee": 0.1}),
        (["--arguments", "@-"], {"to": "piped"}),
        (["--edit"], {"to": "bob", "amount": 2**53 + 1}),
    ],
)
def test_what_was_edited_is_what_runs(app, bank, cli, flags, arguments):
    (hold,) = raised(app, pay("ann", amount=2**53 + 1))

    cli.using(VISUAL="sed -i.old s/ann/bob/", TMPDIR=".")(
        "holds", "approve", hold, *flags, input='{"to": "piped"}'
    )

    assert ran(bank) == [arguments]
    ((*_, about),) = cli("holds", "list", "--status", "decided").rows
    assert json.loads(about.removeprefix("bank/pay ")) == arguments


def test_a_bad_edit_changes_nothing(app, bank, cli):
    (hold,) = raised(app, pay("ann", amount=30))
    mistakes = {
        ("--set", f"amount={2**64 + 1}"): "would be rounded",
        ("--arguments", f'{{"to": "a\\\\", "n": [-{2**63 + 1}]}}'): "would be rounded",
        ("--arguments", '{"to": "ann", "amount": 9007199254740993.0}'): "would be rounded",
        ("--set", "amuont=3"): 'no argument "amuont"',
        ("--unset", "amuont"): 'no argument "amuont"',
        ("--set", "amount"): "NAME=VALUE",
        ("--set", "amount=lots"): "do not fit the tool's schema",
        ("--arguments", "null"): "must be a JSON object",
        ("--arguments", ""): "not valid JSON",
        ("--arguments", "@missing.json"): "cannot read missing.json",
    }

    for flags, problem in mistakes.items():
        assert problem in cli("holds", "approve", hold, *flags, status=INVALID).err
    for editor in ["true", "false"]:
        refused = cli.using(VISUAL=editor, TMPDIR=".")("holds", "approve", hold, "--edit", status=FAILED)
        assert "nothing was approved" in refused.err
    assert "must be one of: approve" in cli("holds", "retry", hold, status=INVALID).err

    assert (app.holdpoint.hold(hold)["status"], bank.ledger) == ("open", [])
    assert list(app.holdpoint.folder.glob("holdpoint-*")) == []


def test_a_denial_and_a_substitute_reach_the_model(app, model, bank, cli):
    first, second, third = raised(app, pay("ann"), pay("bob"), pay("cy"))

    cli("holds", "deny", first, "--reason", "Too much.")
    cli("holds", "substitute", second, "paid by cheque")
    assert "not valid JSON" in cli("holds", "substitute", third, '{"paid": tru}', status=INVALID).err
    cli("holds", "substitute", third, "--file", "-", input='{"paid": true}\n')

    model.wait_for_requests(2)
    denial, text, structured = model.requests[1].results
    assert "Too much." in denial
    assert (text, json.loads(structured), bank.ledger) == ("paid by cheque", {"paid": True}, [])


def test_an_approval_is_remembered_until_it_is_revoked(serve_agent, model, bank, cli):
    app = serve_agent()
    paused = app.provoke(pay("ann"))
    hold = app.holdpoint.wait_for_hold("approval")
    model.script(calls(pay("bob")))

    cli("holds", "approve", hold["id"], "--remember")
    done = app.send([], after=paused)
    assert bank.ledger == ["pay ann", "pay bob"]
    assert f"{hold['id']}: bank/pay" in cli("threads", "show", hold["thread_id"]).out

    assert cli.json("holds", "revoke", hold["id"])["remembered"] == []
    assert outline(app.provoke(pay("cy"), after=done)) == ["ask pay cy"]


def test_a_plan_is_shown_revised_and_approved(serve_workflow, team, cli):
    team.agent("clerk")
    app = serve_workflow(magentic("clerk", plan_review=True))
    app.send("Settle up.")
    first = app.holdpoint.wait_for_hold("plan_review")["id"]
    assert "Plan:\n  │ plan 1" in cli("holds", "show", first).out
    assert "holds revise" in cli("holds", "approve", first, "--set", "plan=x", status=INVALID).err

    cli("holds", "revise", first, "Check first.")
    cli("holds", "approve", app.holdpoint.wait_for_hold("plan_review")["id"])

    eventually(lambda: "final" in team.manager.steps, "the team to finish")
    assert "Check first." in str(team.manager.asked_for("plan")[1].transcript)


def test_an_answer_is_read_as_its_schema_says(serve_workflow, bank, cli):
    nodes = {
        "who": {"ask": "Who?", "schema": {"type": "string"}, "next": "sum"},
        "sum": {"ask": "How much?", "schema": {"type": "integer"}},
    }
    app = serve_workflow(graph(nodes))
    app.send("Go.")
    who = app.holdpoint.wait_for_hold("question")["id"]
    assert "Question:\n  │ Who?" in cli("holds", "show", who).out

    assert cli.json("holds", "answer", who, "42")["decision"]["value"] == "42"
    amount = app.holdpoint.wait_for_hold("question")["id"]
    assert "does not fit" in cli("holds", "answer", amount, "lots", status=INVALID).err
    assert cli.json("holds", "answer", amount, "-42")["decision"]["value"] == -42


def test_an_unknown_outcome_is_retried_and_abandoned(serve_agent, bank, cli):
    app = serve_agent()
    cli("holds", "approve", *raised(app, slow_pay("ann")))

    for attempt, verb in enumerate(["retry", "abandon"], start=1):
        bank.gate.wait_until_reached(attempt)
        app.holdpoint.restart()
        hold = app.holdpoint.wait_for_hold("unknown_outcome")["id"]
        assert "may or may not have run" in cli("holds", "show", hold).out
        assert cli.json("holds", verb, hold)["decision"] == {"action": verb}

    app.model.wait_for_requests(2)
    assert bank.ledger == ["slow_pay ann"] * 2


def test_a_quorum_has_a_status_for_each_step(serve, model, bank, cli):
    ann, outsider = key("ann", ["run"]), key("eve", ["review"])
    bob, cy = (key(name, ["review"], groups=["finance"]) for name in ["bob", "cy"])
    people = [ann, bob, cy, outsider]
    rule = config.rule("bank/pay", "ask", approvers=["group:finance"], quorum=2)
    holdpoint = serve(config.agent(bank.over_http()), rule, *people, env=secrets(*people))
    App(ann.on(holdpoint), model, {"model": "default"}).provoke(pay("ann", amount=30))
    hold = bob.on(holdpoint).wait_for_hold("approval")["id"]

    assert "HOLDPOINT_API_KEY" in cli("holds", "approve", hold, status=FORBIDDEN).err
    assert "Your approval would not count" in cli.of(outsider)("holds", "show", hold).err
    assert "2 of group:finance" in cli.of(outsider)("holds", "approve", hold, status=FORBIDDEN).err
    vote = ("holds", "approve", hold, "--set", "amount=3")
    assert "needs 1 more vote" in cli.of(bob)(*vote, status=PENDING).out
    assert cli.of(bob).unread(*vote) == (PENDING, "")
    assert "--arguments" in cli.of(cy)("holds", "approve", hold, status=CONFLICT).err
    assert '"amount": 3\n' in cli.of(cy)("holds", "show", hold).out.split("before the edit")[0]
    assert bank.ledger == []

    assert "edited and approved by cy" in cli.of(cy)(*vote).out
    assert ran(bank) == [{"to": "ann", "amount": 3}]


def test_lists_are_filtered_and_paged(app, cli):
    many = raised(app, *(pay(f"n{number}") for number in range(101)))
    (other,) = raised(app, call("lookup", to="ann"))
    cli("holds", "deny", many[0])

    def listed(*flags):
        return [hold["id"] for hold in cli.json("holds", "list", *flags)["data"]]

    assert sorted(listed("--all", "--status", "any")) == sorted([*many, other])
    assert listed("--status", "decided") == many[:1]
    assert listed("--tool", "bank/lookup") == [other]
    assert listed("--thread", app.holdpoint.hold(other)["thread_id"]) == [other]
    assert listed("--order", "oldest", "--limit", "2") == many[1:3]
    assert listed("--kind", "question") == listed("--rule", "none") == listed("--agent", "none") == []
    assert cli.json("holds", "list")["has_more"]
    assert "pass --all" in cli("holds", "list").err
    cli("holds", "list", "--tool", "", status=INVALID)
    cli("holds", "show", "hold_nothing", status=NOT_FOUND)


def test_hostile_text_stays_text_and_nothing_is_cut_off_silently(app, bank, cli):
    bank.offer("pay", lambda _: HOSTILE, description=HOSTILE)
    arguments = {"to": HOSTILE, HOSTILE: "x" * 20_000 + "end"}
    app.model.script(calls(call("pay", **arguments), text=HOSTILE))
    paused = app.send(HOSTILE)
    hold = app.holdpoint.wait_for_hold("approval")

    # `cli` itself checks all that is printed.
    ((*_, about),) = cli("holds", "list").rows
    assert about.endswith("more characters⟧")
    shown = cli("holds", "show", hold["id"]).out
    quoted = shown.split("Arguments:\n")[1].replace("  │ ", "")
    assert json.loads(quoted) == arguments
    assert "⟦U+202E⟧" in shown
    assert cli.json("holds", "list")["data"] == [hold]
    cli("holds", "approve", hold["id"], "--set", f"{HOSTILE}x=1", status=INVALID)
    cli("holds", "approve", hold["id"])
    app.send([], after=paused)

    assert cli("threads", "show", hold["thread_id"]).out.count("│ FORGED") == 3
    assert cli.json("threads", "show", hold["thread_id"])["transcript"][0]["text"] == HOSTILE
    assert [len(row) for row in cli("audit").rows] == [10, 10]
    assert json.loads(cli("audit", "--export").out.splitlines()[0])["arguments"] == arguments
    cli("threads", "checkpoints", hold["thread_id"])
    cli("threads", "export", hold["thread_id"])


def test_watch_prints_each_change_once_across_a_restart(app, cli, threads):
    kept, decided_unseen = raised(app, pay("ann"), pay(HOSTILE))

    with cli.running("holds", "watch", "--json") as watch, cli.running("holds", "watch") as table:
        watch.expect("Open now: 2")
        table.expect("Open now: 2")
        address = app.holdpoint.address
        app.holdpoint.kill()
        watch.expect("Trying again")
        # On another port, so that the watchers cannot see it happen.
        app.holdpoint.start(app.holdpoint.serve_arguments())
        cli("holds", "deny", decided_unseen)
        app.holdpoint.address = address
        app.holdpoint.restart()
        watch.expect("Open now: 1")
        table.expect("denied by")
        (new,) = raised(app, pay("cy"))
        watch.expect(new)
        threads.delete(app.holdpoint.hold(new)["thread_id"])
        watch.expect('"erased"}\n')

    printed = [json.loads(line) for line in watch.screen.splitlines() if line.startswith("{")]
    assert [(hold["id"], hold["status"]) for hold in printed] == [
        (kept, "open"),
        (decided_unseen, "open"),
        (decided_unseen, "decided"),
        (new, "open"),
        (new, "erased"),
    ]
