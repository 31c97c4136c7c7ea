"""Every call is in the audit trail, and stays there until an administrator or retention erases it."""

import csv
import io

from harness import config
from harness.app import App, error_in
from harness.audit import erase, story, trail
from harness.cli import Cli
from harness.controls import freeze
from harness.identity import key, secrets
from harness.items import function
from harness.replies import call, lookup, pay, slow_pay
from harness.restores import store_command
from harness.stores import ON_BOTH_STORES
from harness.threads import Threads, ok
from harness.waiting import eventually

ALLOW = config.rule("bank/*", "allow", name="open")
ANN = {"to": "ann"}


def test_calls_that_no_person_decided_have_their_rule_arguments_and_outcome(serve_agent, bank):
    app = serve_agent(config.rule("bank/pay", "deny", name="cap", when="args.amount > 100"), ALLOW)

    app.provoke(
        pay("ann", amount=5), pay("bob", amount=500), call("bounce_pay", to="cy"), call("steal", to="x")
    )
    app.provoke(call("notify", to="ann"), tools=[function("notify")])

    fields = "action", "tool", "rule", "requested_arguments", "outcome"
    entries = trail(app.holdpoint)
    assert [tuple(entry[field] for field in fields) for entry in entries] == [
        ("refuse", "bank/pay", "cap", {"to": "bob", "amount": 500}, "not_run"),
        ("refuse", None, None, {"to": "x"}, "not_run"),
        ("allow", "bank/pay", "open", {"to": "ann", "amount": 5}, "succeeded"),
        ("allow", "bank/bounce_pay", "open", {"to": "cy"}, "failed"),
        ("allow", "client/notify", None, ANN, "pending"),
    ]
    ran = [entry["arguments"] for entry in entries[:4] if entry["arguments"]]
    assert sorted(ran, key=str) == sorted((sent.arguments for sent in bank.calls), key=str)
    assert '"steal"' in entries[1]["reason"]
    assert "paid ann" not in app.holdpoint.http.get("/api/v1/audit/export").text


def test_an_entry_has_all_that_the_rules_saw(mixed_app, bank):
    mixed_app.provoke(lookup("ann"), pay("ann"))
    mixed_app.holdpoint.decide(mixed_app.holdpoint.holds()[0]["id"], "deny")

    requested = {"label": "bank", "host": "requested", "url": bank.as_tool()["server_url"]}
    assert [entry["tool_definition"] for entry in trail(mixed_app.holdpoint)] == [
        requested | {"name": "lookup", "annotations": {"readOnlyHint": True}},
        requested | {"name": "pay", "require_approval": True},
    ]


def test_a_rule_that_stops_an_approved_call_is_named(serve_agent):
    app = serve_agent()
    app.provoke(pay("ann"))
    holdpoint = serve_agent(config.rule("bank/pay", "deny", name="halt")).holdpoint

    holdpoint.decide(holdpoint.holds()[0]["id"], "approve")

    eventually(
        lambda: story(holdpoint) == [("approve", None, "not_run"), ("refuse", None, "not_run")], "a refusal"
    )
    assert trail(holdpoint)[1]["rule"] == "halt"


def test_a_fork_repeats_no_entry_and_a_deletion_hides_a_result(serve_agent, threads, bank):
    app = serve_agent(ALLOW)
    app.provoke(pay("ann"))
    threads.fork(threads.newest())
    app.provoke(slow_pay("bob"), background=True)
    bank.gate.wait_until_reached()

    threads.delete(threads.newest())

    bank.gate.open()
    assert story(app.holdpoint, action="allow") == [
        ("allow", ANN, "succeeded"),
        ("allow", {"to": "bob"}, "unknown"),
    ]


@ON_BOTH_STORES
def test_search_finds_text_whatever_its_case_and_takes_it_literally(serve_agent):
    app = serve_agent(ALLOW)
    payees = ["Ann", "ÉMILE", "Straße", "ΟΔΟΣ", "100%", "a_b", "axb", 'q"\\', "x" * 20_000 + "Far"]
    app.provoke(*map(pay, payees), lookup("nobody"))

    def found(text):
        return [entry["arguments"]["to"] for entry in trail(app.holdpoint, q=text)]

    texts = ["aNN", "émile", "STRASSE", "οδοσ", "%", "A_B", "AXB", '"\\', "xfar"]
    assert [found(text) for text in texts] == [[payee] for payee in payees]
    assert found("BANK/LOOKUP") == found(trail(app.holdpoint)[-1]["call_id"].upper()) == ["nobody"]
    assert len(found("LOCAL")) == 10
    assert found("requested") == found("annx") == []
    error_in(app.holdpoint.http.get("/api/v1/audit", params={"q": "x" * 2000}), 400, "longer than")


def test_the_csv_export_has_no_cell_that_a_spreadsheet_would_run(serve, model, bank):
    mallory = key("=cmd|x", ["admin"])
    server = mallory.on(serve(config.agent(bank.over_http()), mallory, env=secrets(mallory)))
    App(server, model, {"model": "default"}).provoke(pay("é;=1+1\n@x"), pay("y" * 40_000))
    for hold in server.holds(order="oldest"):
        server.decide(hold["id"], "deny")

    exported = server.http.get("/api/v1/audit/export", params={"format": "csv", "action": "deny"}).content

    long, odd = csv.DictReader(io.StringIO(exported.decode("utf-8-sig")))
    assert (odd["principal"], odd["outcome"]) == ("'=cmd|x", "denied")
    assert odd["requested_arguments"] == '{"to":"é;\'=1+1\\n@x"}'
    assert len(long["requested_arguments"]) < 32_767


@ON_BOTH_STORES
def test_only_an_administrator_erases_what_a_deleted_thread_ran(serve, model, bank):
    people = (
        key("bot", ["run"]),
        key("bob", ["review"]),
        key("root", ["admin"]),
        key("eve", ["admin"], tenant="x"),
    )
    server = serve(config.agent(bank.over_http()), *people, env=secrets(*people))
    bot, bob, root, eve = (person.on(server) for person in people)
    App(bot, model, {"model": "default"}).provoke(pay("a rare payee"), input="A-rare-remark.")
    thread = ok(bob.decide(bob.holds()[0]["id"], "approve"))["thread_id"]
    Threads(bot).wait_until(thread, "idle")

    Threads(bot).delete(thread)

    assert story(bob) == [("approve", {"to": "a rare payee"}, "succeeded"), ("delete", None, None)]
    assert b"A-rare-remark" not in server.stored_bytes()
    assert [erase(person, thread).status_code for person in (bot, bob, eve, root)] == [403, 403, 404, 200]
    assert [(entry["action"], entry["principal"], entry["erased"]) for entry in trail(bob)] == [
        ("approve", "bob", True),
        ("delete", "bot", True),
        ("erase", "root", True),
    ]
    assert b"a rare payee" not in server.stored_bytes()


@ON_BOTH_STORES
def test_each_retention_also_erases_what_deleted_threads_ran(serve_agent, threads):
    app = serve_agent(ALLOW)
    app.holdpoint.client.responses.delete(app.provoke(pay("ann")).id)
    app.provoke(pay("bob"), store=False)
    threads.delete(threads.newest())

    for setting, left in ("unstored_retention", [ANN, None]), ("retention", [None, None]):
        holdpoint = serve_agent({"server": {setting: "50ms"}}).holdpoint

        eventually(
            lambda left=left: len(trail(app.holdpoint, action="erase")) == left.count(None), "the erasure"
        )
        assert [entry.get("arguments") for entry in trail(holdpoint, action="allow")] == left
    assert [entry["detail"]["cause"] for entry in trail(holdpoint, action="erase")] == [
        "unstored_retention",
        "retention",
    ]
    assert "erased 2" in store_command(holdpoint, "verify")


@ON_BOTH_STORES
def test_deleting_a_thread_refuses_its_held_and_frozen_calls(serve_agent, threads, bank):
    app = serve_agent(config.rule("bank/lookup", "allow"))
    freeze(app.holdpoint)
    app.provoke(lookup("ann"), pay("eve"))

    threads.delete(thread := threads.newest())

    *refusals, deletion = trail(app.holdpoint, thread_id=thread)
    fields = "action", "tool", "kind", "outcome", "was_allowed", "reason"
    assert [[entry[field] for field in fields] for entry in refusals] == [
        ["refuse", "bank/lookup", None, "not_run", True, "its thread was deleted"],
        ["refuse", "bank/pay", "approval", "not_run", False, "its thread was deleted"],
    ]
    assert (refusals[1]["requested_arguments"], deletion["action"], bank.calls) == (
        {"to": "eve"},
        "delete",
        [],
    )
    assert "problems 0" in store_command(app.holdpoint, "verify")


@ON_BOTH_STORES
def test_the_filters_by_name_ignore_letter_case(serve_agent):
    app = serve_agent(config.rule("bank/pay", "ask", name="Große"))
    app.provoke(pay("ann"))
    ok(app.holdpoint.decide(app.holdpoint.holds()[0]["id"], "deny"))

    assert len(trail(app.holdpoint, principal="LOCAL", tool="Bank/PAY", rule="GROSSE")) == 1
    assert trail(app.holdpoint, rule="große sum") == []
    assert "no audit entries that match" in Cli(app.holdpoint)("audit", "--rule", "gro").err
