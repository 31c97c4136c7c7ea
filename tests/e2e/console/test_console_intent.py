"""A page decides only what the person meant, and says only what happened."""

import pytest
from playwright.sync_api import expect

from harness.app import App
from harness.config import rule
from harness.identity import key
from harness.replies import calls, pay, says, slow_pay
from harness.team import graph, paying
from harness.waiting import eventually

SAM = key("sam", ["run"])
FAY, FRED = (key(name, ["review"], groups=["finance"]) for name in ("fay", "fred"))
TWO_OF_FINANCE = rule("bank/pay", "ask", approvers=["group:finance"], quorum=2)


@pytest.fixture
def lost(console, serve_workflow, bank):
    """A graph whose payment was cut off by `kill -9`. Gives a tab on its hold."""
    nodes = {
        "pay": paying("ann", "slow_pay", next="ship", on_error="chase"),
        "ship": paying("shipper"),
        "chase": paying("collector"),
    }
    app = serve_workflow(graph(nodes), rule("bank/*", "allow"))
    with app.open_stream("Pay."):
        bank.gate.wait_until_reached()
        app.holdpoint.restart()
    return console().open_hold(app.holdpoint.wait_for_hold("unknown_outcome")["id"])


@pytest.fixture
def ask_finance(serve_people, model):
    """Sam asks for these payments. Gives their holds, oldest first."""

    def ask_finance(*names, pieces=(TWO_OF_FINANCE,)):
        server = SAM.on(serve_people([SAM, FAY, FRED], *pieces))
        App(server, model, {"model": "default"}).provoke(*map(pay, names))
        return server.holds()[::-1]

    return ask_finance


def watch_decisions(tab):
    """The decisions that the page sends from now on."""
    sent = []
    tab.page.on("request", lambda request: request.url.endswith("/decision") and sent.append(request))
    return sent


def test_what_happened_must_be_said_to_have_worked_or_failed(lost, bank):
    sent = watch_decisions(lost)
    lost.press("Enter what happened…")
    lost.fill("What really happened", "No money moved.")
    lost.press("Use this result")
    expect(lost.field("It worked")).to_be_focused()

    lost.field("It failed").check()
    lost.press("Use this result")

    lost.expect_text("Failure recorded by local", "Failed No money moved.")
    eventually(lambda: len(bank.ledger) == 2, "the graph to go on")
    assert (bank.ledger, len(sent)) == (["slow_pay ann", "pay collector"], 1)
    lost.go("/audit").expect_text("Failure recorded")


def test_a_double_click_leaves_a_drawer_open(lost):
    lost.button("Enter what happened…").dblclick()

    expect(lost.button("Use this result")).to_be_visible()


def test_a_doubled_or_held_enter_confirms_no_drawer(lost, bank):
    sent, keys = watch_decisions(lost), lost.page.keyboard

    for opener in ["Send again…", "Abandon…", "Enter what happened…"]:
        lost.button(opener).focus()
        keys.press("Enter")
        for _ in range(3):
            keys.down("Enter")
        keys.up("Enter")
        lost.press("Cancel")
    lost.press("Send again…")
    lost.button("Send the call again").hover()
    lost.page.mouse.down(click_count=2)
    lost.page.mouse.up(click_count=2)
    lost.press("Cancel")

    lost.button("Abandon…").press("Enter")
    for pressed in ["Tab", "Tab", "Enter"]:
        keys.press(pressed)
    lost.expect_text("Abandoned by local")
    assert [each.post_data_json for each in sent] == [{"action": "abandon"}]
    assert bank.ledger.count("slow_pay ann") == 1


def test_a_doubled_enter_does_not_approve_the_original(console, ask_finance, unstarted):
    (hold,) = ask_finance("zoe")
    FAY.on(unstarted).decide(hold["id"], "approve", arguments={"to": "zoe", "amount": 1})
    fred = console(FRED).open_hold(hold["id"])
    sent = watch_decisions(fred)

    fred.button("Approve original…").press("Enter")
    fred.page.keyboard.press("Enter")
    fred.press("Cancel")
    fred.press("Approve with this edit")

    fred.expect_text("paid zoe")
    assert [each.post_data_json["arguments"]["amount"] for each in sent] == [1]


def test_back_puts_no_tick_on_another_hold(console, serve_agent, bank):
    serve_agent().provoke(pay("ann"), pay("bob"), pay("cy"))
    tab = console().go("/")
    tab.rows.nth(1).get_by_role("checkbox").check()
    tab.rows.first.get_by_role("link").click()
    tab.press("Approve")
    tab.expect_text("paid ann")

    tab.page.go_back()
    tab.wait_until_live()
    expect(tab.rows).to_have_count(2)
    tab.rows.first.get_by_role("link").press("a")
    tab.press("Approve 1 hold")

    eventually(lambda: len(bank.ledger) == 2, "the second payment")
    assert bank.ledger == ["pay ann", "pay bob"]


def test_a_denier_is_not_shown_as_having_agreed(console, ask_finance, unstarted, bank):
    (hold,) = ask_finance("zoe")
    FAY.on(unstarted).decide(hold["id"], "approve")
    FRED.on(unstarted).decide(hold["id"], "deny")

    tab = console(FAY).open_hold(hold["id"])

    expect(tab.card.locator(".votes li")).to_contain_text(
        ["fay agreed, which no longer counts", "fred denied it"]
    )
    assert bank.calls == []


def test_a_batch_of_votes_is_reported_as_votes_and_leaves_the_selection(console, ask_finance, bank):
    ask_finance("ann", "bob", "cy")
    fay = console(FAY).go("/?status=open")
    fay.wait_until_live()

    fay.page.keyboard.type("jxjxa")
    fay.press("Approve 2 holds")

    expect(fay.page.locator("#toast")).to_have_text("2 votes recorded. More people must agree.")
    expect(fay.rows.filter(has_text="1 of 2 agreed, you included")).to_have_count(2)
    fay.rows.last.get_by_role("link").press("d")
    expect(fay.dialog.locator(".entry")).to_have_text(['to "cy" text'])
    assert bank.calls == []


@pytest.mark.parametrize("how", ["Escape", "Stop"])
def test_a_batch_can_be_stopped_and_taken_up_again(console, serve_agent, bank, how):
    app, kept = serve_agent(), []
    app.provoke(pay("ann"), pay("bob"), pay("cy"))
    tab = console().go("/")
    tab.page.route("**/decision", lambda route: route.continue_() if kept else kept.append(route))
    tab.field("Select all").check()
    tab.press("Approve…")
    with tab.page.expect_request("**/decision"):
        tab.press("Approve 3 holds")

    tab.page.keyboard.press(how) if how == "Escape" else tab.press(how)
    kept[0].continue_()

    expect(tab.dialog.get_by_role("status")).to_contain_text("Stopped. 1 of 3 recorded.")
    assert len(app.holdpoint.holds(status="open")) == 2
    tab.press("Approve the rest")
    expect(tab.page.locator("#toast")).to_have_text("3 approvals recorded.")
    eventually(lambda: sorted(bank.ledger) == ["pay ann", "pay bob", "pay cy"], "all three payments")


def test_a_batch_says_when_its_decision_changed_nothing(console, serve_agent, bank):
    app = serve_agent()
    app.provoke(pay("ann", amount=1), pay("bob"))
    bob, ann = app.holdpoint.holds()
    tab = console().go("/")

    tab.page.keyboard.type("ja")
    expect(tab.dialog).to_be_visible()
    app.holdpoint.decide(ann["id"], "approve", arguments={"to": "ann", "amount": 900})
    tab.press("Approve 1 hold")
    expect(tab.dialog).to_contain_text("Nothing changed: local had already approved this, with an edit.")
    tab.press("Close")
    expect(tab.rows).to_have_count(1)
    tab.rows.get_by_role("link").press("d")
    tab.fill("Reason", "Mine.")
    app.holdpoint.decide(bob["id"], "deny", reason="Theirs.")
    tab.press("Deny 1 hold")

    expect(tab.dialog).to_contain_text("your reason was not passed on")
    expect(tab.dialog.get_by_role("status")).to_contain_text("0 of 1 recorded")


def test_remember_goes_with_an_edit_and_a_cancelled_edit_is_forgotten(console, serve_agent, model, bank):
    app = serve_agent()
    model.script(calls(pay("ann", amount=9)), calls(pay("bob")))
    app.send("Pay.")
    tab = console().open_hold(app.holdpoint.holds()[0]["id"])

    tab.field("Remember for this thread").check()
    tab.press("Edit…")
    tab.page.get_by_role("textbox", name="to", exact=True).fill("eve")
    tab.press("Edit as JSON")
    tab.press("Cancel")
    tab.press("Edit…")
    tab.fill("amount", "4")
    tab.press("Approve with changes")

    eventually(lambda: len(bank.calls) == 2, "the second call to run unasked")
    assert [each.arguments for each in bank.calls] == [{"to": "ann", "amount": 4}, {"to": "bob"}]


@pytest.mark.parametrize("returns", [FAY, FRED], ids=["the same person", "another person"])
def test_what_was_typed_outlasts_the_session(console, ask_finance, unstarted, returns):
    (hold,) = ask_finance("zoe", pieces=())
    tab = console(FAY).open_hold(hold["id"])
    tab.press("Deny…")
    tab.fill("Reason", "Half written")
    stale = tab.page.context.new_page()
    stale.goto(tab.page.url)
    stale.get_by_text("Add a reason").first.click()
    stale.get_by_label("Your reason").first.fill("This keeps the tab from going to sign in.")

    other = tab.page.context.new_page()
    other.goto(unstarted.url)
    other.get_by_role("button", name="Sign out").click()
    tab.expect_text("Your sign-in has expired")
    tab.press("Deny the call")
    tab.expect_text("Nothing was sent")
    other.get_by_label("API key").fill(returns.secret)
    other.get_by_role("button", name="Sign in").click()
    expect(other.get_by_role("heading", name="Inbox")).to_be_visible()
    tab.press("Deny the call")

    tab.expect_text("Denied by fay" if returns is FAY else "you are now signed in as fred")
    expected = {"action": "deny", "reason": "Half written"} if returns is FAY else None
    assert FAY.on(unstarted).hold(hold["id"])["decision"] == expected
    if returns is FAY:
        stale.get_by_role("button", name="Sign out").click()
        expect(stale.get_by_role("heading", name="Sign in to Holdpoint")).to_be_visible()
        assert "Sign in to Holdpoint" in other.request.get(unstarted.url).text()


def test_a_call_is_said_to_be_running_only_while_that_is_known(console, serve_agent, bank):
    app = serve_agent()
    app.provoke(slow_pay("ann"))
    tab = console().open_hold(app.holdpoint.holds()[0]["id"])
    running = tab.page.get_by_text("The call is running…")
    bank.stop()

    tab.press("Approve")
    tab.expect_text("The call is waiting to be sent…")
    bank.start()
    bank.gate.wait_until_reached()
    expect(running).to_be_visible()
    app.holdpoint.kill()

    tab.expect_text("The server does not answer")
    expect(running).to_be_hidden()
    app.holdpoint.start()
    tab.expect_text("The call stopped again")
    expect(tab.page.locator("#outage")).to_have_count(0)


def test_the_inbox_says_that_an_approved_call_did_not_run(console, serve_agent, model, bank):
    app = serve_agent()
    app.provoke(pay("ann"))
    holdpoint = serve_agent(rule("bank/pay", "deny")).holdpoint
    holdpoint.decide(holdpoint.holds()[0]["id"], "approve")
    model.wait_for_requests(2)

    expect(console().go("/?status=decided").rows.locator(".badge")).to_have_text(["Approved", "Did not run"])
    assert bank.calls == []


def test_a_decision_that_gets_no_answer_says_that_it_waits(console, serve_agent):
    app = serve_agent()
    app.provoke(pay("ann"))
    tab = console().open_hold(app.holdpoint.holds()[0]["id"])
    tab.page.route("**/decision", lambda _: None)

    tab.press("Approve")

    tab.expect_text("Waiting for the server to answer…")


def test_an_erased_hold_has_no_buttons(console, serve_agent, threads):
    app = serve_agent()
    app.provoke(pay("ann"))
    tab = console().open_hold(app.holdpoint.holds()[0]["id"])

    threads.delete(threads.newest())

    tab.expect_text("Its thread is erased.")
    expect(tab.card.locator("button, .badge")).to_have_count(0)


def test_a_stop_that_is_confirmed_late_leaves_the_next_turn_alone(console, serve_agent, model, bank, threads):
    app = serve_agent()
    app = app.using(conversation=app.holdpoint.client.conversations.create().id)
    model.script(calls(pay("ann")), says("Paid."))
    app.send("Pay.")
    (hold,) = app.holdpoint.holds()
    tab = console().go(f"/threads/{hold['thread_id']}")

    def confirm_late(question):
        app.holdpoint.decide(hold["id"], "approve")
        threads.wait_until(hold["thread_id"], "idle")
        app.provoke(pay("bob"))
        question.accept()

    tab.page.once("dialog", confirm_late)
    tab.press("Stop the turn…")

    expect(tab.page.locator("#toast")).to_have_text("Turn 1 had already ended, so nothing was stopped")
    assert (len(app.holdpoint.holds(status="open")), bank.ledger) == (1, ["pay ann"])
