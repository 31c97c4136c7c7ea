"""The inbox and the audit page in headless Chromium."""

import json
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from harness.config import rule
from harness.replies import call, lookup, pay


def expect_order(tab, *names):
    expect(tab.rows.locator(".glance .value")).to_have_text([f'"{name}"' for name in names])


def test_a_newcomer_is_led_from_the_empty_inbox_to_a_first_approval(console, unstarted):
    unstarted.config_path.write_text("")
    unstarted.start()
    notes = unstarted.folder / "notes.txt"
    tab = console().go("/")

    tab.expect_text("Make your first approval")
    tab.press("Ask the demo agent")
    expect(tab.rows.get_by_role("link")).to_be_focused()
    tab.page.keyboard.press("Enter")
    expect(tab.card).to_contain_text('"Buy milk"')
    assert not notes.exists()
    tab.press("Approve")

    tab.expect_text("Wrote the note")
    assert notes.read_text() == "Buy milk\n"
    tab.go("/").expect_text("Nothing is waiting")


def test_the_inbox_is_live_and_the_keyboard_decides_several_at_once(console, serve_agent, model, bank):
    app = serve_agent()
    tab = console(viewport={"width": 1280, "height": 900}).go("/")
    keys = tab.page.keyboard
    tab.wait_until_live()

    app.provoke(pay("ann"), pay("bob"), pay("cy"))
    expect_order(tab, "ann", "bob", "cy")
    keys.type("jxjjx")
    app.provoke(pay("dee"))
    expect_order(tab, "ann", "bob", "cy", "dee")
    tab.expect_text("2 selected")
    expect(tab.rows.nth(2).get_by_role("link")).to_be_focused()
    keys.press("a")
    expect(tab.dialog.locator(".entry")).to_have_text(['to "ann" text', 'to "cy" text'])
    keys.press("Enter")
    assert bank.calls == []
    keys.press("Control+Enter")

    expect_order(tab, "bob", "dee")
    expect(tab.dialog).to_be_hidden()
    expect(tab.rows.get_by_role("link").and_(tab.page.locator(":focus"))).to_have_count(1)
    keys.type("kd")
    tab.fill("Reason", "Not today.")
    keys.press("Control+Enter")
    expect_order(tab, "dee")
    model.wait_for_requests(3)
    assert (sorted(bank.ledger), "Not today." in model.requests[-1].results[1]) == (
        ["pay ann", "pay cy"],
        True,
    )

    app.holdpoint.kill()
    tab.expect_text("Reconnecting")
    app.holdpoint.start()
    app.provoke(pay("eli"))
    expect_order(tab, "dee", "eli")


def test_a_batch_says_what_it_leaves_out_and_what_it_lost(console, serve_agent, bank):
    app = serve_agent(tools=["bank/*", "builtin/ask_user"])
    app.provoke(pay("ann"), pay("bob"), call("ask_user", question="Why?"))
    _, bob, _ = app.holdpoint.holds()
    tab = console().go("/")

    tab.field("Select all").check()
    tab.press("Approve…")
    expect(tab.dialog).to_contain_text("Left out. It needs an answer of its own.")
    app.holdpoint.decide(bob["id"], "deny")
    tab.press("Approve 2 holds")

    expect(tab.dialog.locator(".notice")).to_contain_text(["Approved.", "someone else decided first"])
    expect(tab.dialog.get_by_role("status")).to_contain_text("1 of 2 recorded")
    tab.press("Close")
    expect(tab.rows).to_contain_text(["Why?"])
    assert [hold["status"] for hold in app.holdpoint.holds()] == ["open", "decided", "decided"]


def test_filters_orders_and_pages(console, serve_agent):
    app = serve_agent(rule("bank/lookup", "ask", name="soon", expires_after="1h"))
    names = [f"p{number}" for number in range(26)]
    app.provoke(*map(pay, names), lookup("urgent"))
    tab = console().go("/")

    expect_order(tab, "urgent", *names[:24])
    tab.follow("Next page")
    expect_order(tab, *names[24:])
    tab.press("Filter and sort")
    tab.field("Order").select_option("oldest")
    tab.fill("Tool", "bank/pay")
    tab.press("Apply")
    expect_order(tab, *names[:25])
    tab.follow("Next page")
    expect_order(tab, names[25])
    expect_order(tab.go("/?rule=soon&kind=approval&agent=default"), "urgent")
    tab.field("Kind").select_option("question")
    tab.press("Apply")
    tab.expect_text("No holds match")


def test_the_audit_page_shows_what_ran_and_exports_what_it_filters(console, serve_agent, model):
    app = serve_agent()
    app.provoke(pay("ann", amount=9), pay("bob"))
    bob, ann = app.holdpoint.holds()
    app.holdpoint.decide(ann["id"], "approve", arguments={"to": "ann", "amount": 4})
    app.holdpoint.decide(bob["id"], "deny", reason="No.")
    model.wait_for_requests(2)
    today = datetime.now(UTC).date()
    tab = console().go("/audit")
    expect(tab.rows).to_contain_text(["Denied", "Approved"])

    tab.field("Action").select_option("approve")
    tab.fill("To (UTC)", str(today))
    tab.press("Apply")
    expect(tab.rows).to_have_count(1)
    tab.rows.locator("summary").click()
    expect(tab.rows).to_contain_text("Was 9 number Now 4 number")
    expect(tab.rows).to_contain_text('Arguments that ran to "ann" text amount 4 number')
    with tab.page.expect_download() as download:
        tab.follow("Export JSON Lines")
    (entry,) = map(json.loads, download.value.path().read_text().splitlines())
    assert (entry["hold_id"], entry["arguments"]) == (ann["id"], {"to": "ann", "amount": 4})

    tab.go(f"/audit?from={today + timedelta(days=1)}").expect_text("No entries match")
    tab.go("/audit").fill("Search", "BOB")
    tab.press("Apply")
    expect(tab.rows).to_have_count(1)
    tab.rows.locator("summary").click()
    tab.follow("All of its entries")
    tab.page.once("dialog", lambda question: question.accept())
    tab.press("Erase this thread")
    expect(tab.rows).to_contain_text(["Thread deleted"])
    tab.go("/audit?action=approve").expect_text("local", "Content erased")
    expect(tab.main).not_to_contain_text("amount")
