"""A tool's summary says in one line what a call does."""

import pytest

from harness import config
from harness.app import App
from harness.cli import Cli
from harness.config import rule, tool_options
from harness.identity import key, secrets
from harness.replies import pay
from harness.server import run_holdpoint

SUMMARY = tool_options("pay", summary="Pay {amount} EUR to {to} {{net}}")


def test_a_summary_follows_an_edit_and_never_hides_the_arguments(serve_agent):
    app = serve_agent(SUMMARY)
    app.provoke(pay("ann", amount=480), pay("bob"))
    app.provoke(pay("a\r\nb" + "c" * 99, amount=1))
    whole, lacking, long = app.holdpoint.holds(order="oldest")

    assert (whole["summary"], lacking["summary"]) == ("Pay 480 EUR to ann {net}", None)
    assert long["summary"] == f'Pay 1 EUR to "a↵b{"c" * 57}…" {{net}}'
    cli, pages = Cli(app.holdpoint), app.holdpoint.http
    listed, shown = cli("holds", "list").out, cli("holds", "show", whole["id"]).out
    for text in (listed, shown):
        assert ("Pay 480 EUR to ann" in text, "amount" in text) == (True, True)
    for text in (pages.get("/").text, pages.get(f"/holds/{whole['id']}").text):
        assert ("Pay <bdi>480</bdi> EUR to <bdi>ann</bdi>" in text, "amount" in text) == (True, True)

    edited = app.holdpoint.decide(whole["id"], "approve", arguments={"to": "ann", "amount": 48})
    assert edited.json()["summary"] == "Pay 48 EUR to ann {net}"


def test_with_an_edit_that_awaits_votes_each_place_says_which_call_it_shows(serve, model, bank):
    bank.offer("quote", lambda args: f"debit {args['amount']}")
    sam, fay = key("sam", ["run"]), key("fay", ["review"])
    options = tool_options("pay", summary="Pay {amount} EUR to {to}", preview={"tool": "quote"})
    rules = (rule("bank/quote", "allow"), rule("bank/pay", "ask", quorum=2))
    server = serve(config.agent(bank.over_http()), options, *rules, sam, fay, env=secrets(sam, fay))
    App(sam.on(server), model, {"model": "default"}).provoke(pay("ann", amount=5))
    hold, pages = fay.on(server).holds()[0]["id"], fay.on(server).http
    fay.on(server).decide(hold, "approve", arguments={"to": "eve", "amount": 900})

    shown = Cli(server).of(fay)("holds", "show", hold).out

    order = ["Pay 900 EUR to eve", "Arguments, with the edit", '"eve"', "Arguments before the edit", '"ann"']
    places = [shown.index(text) for text in [*order, "of the call before the edit", "debit 5"]]
    assert places == sorted(places)
    inbox = pages.get("/?status=open").text
    assert ('"ltr">eve<' in inbox, ">ann<" in inbox) == (True, False)
    assert "preview below is of the call before the edit" in pages.get("/audit?action=approve").text


@pytest.mark.parametrize(
    ("summary", "problem"),
    [
        ("Pay {amuont}", "no argument `amuont` for its summary"),
        ("Pay {amount", "never closed"),
        ("Pay {}", "names no argument"),
    ],
)
def test_check_reports_a_summary_that_cannot_work(unstarted, bank, summary, problem):
    unstarted.configure(config.agent(bank.over_http()), tool_options("pay", summary=summary))

    checked = run_holdpoint("check", "--config", unstarted.config_path, cwd=unstarted.folder)

    assert checked.returncode != 0
    assert problem in checked.stdout + checked.stderr
