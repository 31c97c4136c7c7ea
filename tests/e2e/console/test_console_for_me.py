"""An inbox for one person, and the reasons that people give."""

import pytest
from playwright.sync_api import expect

from harness.app import App
from harness.config import rule
from harness.controls import entries
from harness.identity import key
from harness.replies import lookup, pay

SAM = key("sam", ["run"])
FAY, FRED = (key(name, ["review"], ["finance"]) for name in ("fay", "fred"))
TWO_OF_FINANCE = rule("bank/pay", "ask", approvers=["group:finance"], quorum=2)
LEADS = rule("bank/lookup", "ask", approvers=["group:leads"])


@pytest.fixture
def sam(serve_people, model):
    return App(SAM.on(serve_people([SAM, FAY, FRED], TWO_OF_FINANCE, LEADS)), model, {"model": "default"})


def add_reason(tab, reason):
    tab.card.get_by_text("Add a reason").filter(visible=True).click()
    tab.fill("Your reason", reason)


def test_the_inbox_has_what_waits_for_me_and_every_vote_keeps_its_reason(console, sam, unstarted):
    fay = console(FAY)
    fay.wait_until_live()
    tabs = fay.page.get_by_role("navigation", name="Status").get_by_role("link")
    sam.provoke(pay("ann"), lookup("bob"))
    expect(tabs).to_contain_text(["For me 1", "Waiting 2"])

    fay.follow("bank/pay")
    add_reason(fay, "The invoice is right.")
    fay.press("Approve")
    expect(fay.notice).to_contain_text("Your vote is recorded")
    fay.follow("Next waiting")
    fay.expect_text("Nothing waits for you")
    fay.follow("See 2 holds for others")
    expect(fay.rows).to_contain_text(["you included", "Waits for others"])

    fred = console(FRED)
    fred.wait_until_live()
    fred.page.keyboard.type("ja")
    expect(fred.dialog).to_contain_text("The invoice is right.")
    fred.fill("Reason", "Agreed.")
    fred.press("Approve 1 hold")
    expect(fred.page.locator("#toast")).to_have_text("1 approval recorded.")
    reasons = [entry["decision"]["reason"] for entry in entries(FRED.on(unstarted), "approve")]
    assert reasons == ["Agreed.", "The invoice is right."]


def test_a_cleared_page_leads_back_and_tabs_keep_the_filters(console, serve_agent):
    app = serve_agent()
    app.provoke(*(pay(f"p{number}") for number in range(26)))
    tab = console().go("/?tool=bank/pay+")

    tab.follow("Next page")
    tab.field("Select all").check()
    tab.press("Approve…")
    tab.press("Approve 1 hold")

    expect(tab.rows).to_have_count(25)
    tab.expect_text("For me 25")
    tab.follow("Decided")
    expect(tab.rows).to_have_count(1)
    expect(tab.field("Tool")).to_have_value("bank/pay ")


def test_the_next_hold_is_chosen_when_it_is_asked_for(console, serve_agent):
    app = serve_agent()
    app.provoke(pay("ann"), pay("bob"))
    bob, ann = app.holdpoint.holds()
    tab = console().open_hold(ann["id"])

    app.holdpoint.decide(bob["id"], "deny")
    app.provoke(pay("cy"))
    tab.follow("Next waiting")

    expect(tab.card).to_contain_text('"cy"')
