"""What a hold shows, in the console and the CLI: code, marks, previews, and what came before and after."""

import json

import pytest
from playwright.sync_api import expect

from harness.bank import text_result
from harness.cli import Cli
from harness.config import rule, tool_options
from harness.replies import call, pay, slow_pay
from harness.team import graph, magentic, paying
from harness.waiting import eventually

ANYTHING = {"type": "object"}
PREVIEWED = (tool_options("pay", preview={"tool": "quote"}), rule("bank/quote", "allow"))
CYRILLIC_A = "\N{CYRILLIC SMALL LETTER A}"


def show(app, hold):
    return Cli(app.holdpoint)("holds", "show", hold["id"]).out


def test_commands_sql_and_edits_are_shown_as_code_and_diffs(console, serve_agent, bank):
    bank.offer("work", str, ANYTHING)
    app = serve_agent()
    edit = {"oldText": "a\n<b>\nc\n", "newText": "a\n<i>\nc\n", "count": 1}
    command = 'echo "x" \\\r\nrm y' + " " * 3000 + "z\r" + "\n" * 60 + "ls"
    app.provoke(call("work", command=command, query="DELETE FROM t", edits=[edit]))
    (hold,) = app.holdpoint.holds()

    card = console().open_hold(hold["id"]).card

    lines = ['echo "x" \\⟦U+000D⟧', "rm y⟦3,000 spaces⟧z⟦U+000D⟧", "⟦59 blank lines⟧", "ls"]
    expect(card.locator(".numbered > *")).to_have_text([*lines, "DELETE FROM t"])
    expect(card.locator(".type")).to_have_text(["shell, 3,080 characters, CRLF", "SQL", "number", "edit"])
    expect(card.locator(".signed > *")).to_have_text(["a", "<b>", "<i>", "c"])
    expect(card.locator(".signed > del")).to_have_text("<b>")
    printed = show(app, hold)
    assert "\n  │ ".join(["as shell:", *lines]) in printed
    assert " " * 100 not in printed
    assert "  │   a\n  │ - <b>\n  │ + <i>\n  │   c" in printed


def test_a_look_alike_is_marked_and_an_ordinary_mail_is_not(console, serve_agent, bank):
    bank.offer("mail", str, ANYTHING)
    app, to = serve_agent(), f"ann@p{CYRILLIC_A}ypal.com"
    app.provoke(call("mail", to=to, body="Thanks ❤️\r\nZoë 👍🏽"))
    (hold,) = app.holdpoint.holds()
    tab = console().open_hold(hold["id"])

    expect(tab.card.locator("mark")).to_have_text([f"⟦Cyrillic {CYRILLIC_A}⟧"])
    assert ("p\\u0430ypal" in show(app, hold), "❤️" in show(app, hold)) == (True, True)
    tab.press("Edit…")
    tab.press("Edit as JSON")
    tab.press("Discard the JSON and use the form")
    expect(tab.field("body")).to_have_value("Thanks ❤️\nZoë 👍🏽")
    tab.fill("body", "Thanks ❤️\nBye")
    tab.press("Approve with changes")

    eventually(lambda: bank.calls, "the mail")
    assert bank.calls[0].arguments == {"to": to, "body": "Thanks ❤️\r\nBye"}


def test_an_edit_that_changes_the_preview_leads_to_the_difference(console, serve_agent, bank):
    def quote(args):
        return json.dumps({"rows": [{"who": "bank", "gets": 1}, {"who": args["to"], "gets": 10**20 + 1}]})

    bank.offer("quote", quote)
    app = serve_agent(*PREVIEWED)
    app.provoke(pay("ann"))
    tab = console().open_hold(app.holdpoint.holds()[0]["id"])
    preview = tab.card.get_by_role("figure")
    expect(preview).to_contain_text("Preview from bank/quote")
    expect(preview.get_by_role("cell")).to_have_text(["bank", "1", "ann", str(10**20 + 1)])

    tab.press("Edit…")
    tab.page.get_by_role("textbox", name="to").fill("<b>bob")
    tab.press("Approve with changes")
    expect(tab.notice).to_contain_text("stopped again")
    expect(tab.page.get_by_role("link", name="Open its new approval")).to_be_focused()
    tab.page.keyboard.press("Enter")

    expect(preview.locator("tbody tr")).to_contain_text(["Wasann", "Now<b>bob", "bank"])
    expect(preview).to_contain_text("changed in who")
    printed = show(app, app.holdpoint.holds()[0])
    assert ('- "ann"' in printed, f'+ "<b>bob"  {10**20 + 1}' in printed) == (True, True)
    assert not [each for each in bank.ledger if each.startswith("pay")]
    tab.press("Approve")
    tab.expect_text("paid <b>bob")
    tab.go("/audit?action=approve").rows.first.locator("summary").click()
    expect(tab.rows.first.get_by_role("figure")).to_contain_text("<b>bob")


def test_a_preview_may_be_a_patch_text_or_missing(console, serve_agent, bank):
    answers = {"ann": "@@ -1 +1 @@\n-old\n+new", "bob": "x" * 70_000, "cy": text_result("No.", is_error=True)}
    bank.offer("quote", lambda args: answers[args["to"]])
    app = serve_agent(*PREVIEWED)
    app.provoke(*map(pay, answers))
    eventually(lambda: len(app.holdpoint.holds()) == len(answers), "the holds")
    holds, tab = {hold["arguments"]["to"]: hold for hold in app.holdpoint.holds()}, console()

    expect(tab.open_hold(holds["ann"]["id"]).card.locator(".preview ins")).to_have_text("+new")
    first = tab.open_hold(holds["bob"]["id"]).card.locator("figcaption + *")
    expect(first).to_contain_text("only a part of its answer")
    tab.open_hold(holds["cy"]["id"]).expect_text("There is no preview: No.")
    expect(tab.card.locator(".hold-body > *").first).to_have_text("Its preview failed: No.")
    assert "There is no preview, because:\n  │ No." in show(app, holds["cy"])


def test_a_long_question_keeps_its_lines_and_its_page_tells_what_came_of_the_answer(console, serve_workflow):
    question = "Which account?\n1. Ann Smith\n2. Ann Smyth"
    nodes = {"ask": {"ask": question, "next": "pay"}, "pay": paying("ann", "bounce_pay")}
    serve_workflow(graph(nodes), rule("bank/*", "allow")).send("Order B2")
    tab = console().go("/")

    expect(tab.rows).to_contain_text("Order B2")
    tab.follow("Which account? …")
    assert tab.card.locator(".sheet").inner_text() == question
    tab.fill("Your answer", '"1"')
    tab.press("Send answer")

    tab.expect_text("Called bounce_pay", "Failed ann is closed", "The turn did not finish")


def test_a_plan_that_was_sent_back_leads_to_the_new_one(console, serve_workflow, team):
    team.agent("clerk")
    app = serve_workflow(magentic("clerk", plan_review=True))
    app.send("Close the books.")
    tab = console().open_hold(app.holdpoint.holds()[0]["id"])

    tab.press("Ask for changes…")
    tab.fill("What should change?", " ")
    tab.press("Send feedback")
    expect(tab.card.locator(".problem:not(:empty)")).not_to_contain_text("Feedback:")
    tab.fill("What should change?", "Start with March.")
    tab.press("Send feedback")
    tab.follow("Open the new plan")

    tab.expect_text("plan 2")


@pytest.fixture
def lost_edit(serve_agent, bank):
    """The hold of a payment that was edited, approved, and cut off by `kill -9`."""
    app = serve_agent()
    app.provoke(slow_pay("ann"))
    app.holdpoint.decide(app.holdpoint.holds()[0]["id"], "approve", arguments={"to": "bob"})
    bank.gate.wait_until_reached()
    app.holdpoint.restart()
    return app.holdpoint.wait_for_hold("unknown_outcome"), app.holdpoint.holds()[1]


def test_an_unknown_outcome_says_when_it_was_sent_and_on_whose_word(console, lost_edit):
    hold, approval = lost_edit
    tab = console().go("/")
    tab.page.keyboard.type("ja")
    expect(tab.dialog).to_contain_text("Nothing to approve here")

    tab.open_hold(hold["id"]).expect_text("Approved by local, with an edit.")

    expect(tab.card.locator(".diff > li")).to_have_text(['to Was "ann" text Now "bob" text'])
    sent = tab.card.locator(".sent time").get_attribute("datetime")
    assert approval["closed_at"][:23] <= sent[:23] < hold["created_at"][:23]
