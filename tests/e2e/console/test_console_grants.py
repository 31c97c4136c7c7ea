"""A reviewer builds a grant, and gives only the one whose words are on the page."""

from playwright.sync_api import expect

from harness.app import App
from harness.config import rule
from harness.controls import budget, grants, propose
from harness.gate import ANN as ADMIN
from harness.identity import key
from harness.replies import pay
from harness.waiting import eventually

SAM = key("sam", ["run"])
ANN, BOB = (key(name, ["review"], groups=["finance"]) for name in ("ann", "bob"))


def sentence(tab):
    return tab.page.locator(".grant-sentence:not(:empty)")


def choose(tab, label, words):
    tab.field(label).select_option(label=words)


def test_a_grant_is_built_used_in_another_thread_and_revoked(console, serve_agent, threads, bank):
    app = serve_agent(rule("bank/pay", "ask", name="refunds"))
    app.provoke(pay("ann", amount=50))
    tab = console().open_hold(app.holdpoint.holds()[0]["id"])

    tab.field("Later calls like it too").check()
    expect(sentence(tab)).to_contain_text('in this thread, for 1h, where `to` is "ann" and `amount` is 50,')
    choose(tab, "amount may be", "a number from 0 to 50")
    choose(tab, "Lasts", "4h")
    choose(tab, "Applies to", "All calls by local")
    tab.fill("Uses", "0")
    expect(sentence(tab)).to_contain_text("Uses must be a whole number")
    expect(tab.button("Approve and grant")).to_be_disabled()
    tab.fill("Uses", "3")
    expect(sentence(tab)).to_contain_text("Up to 3 later calls")
    shown = sentence(tab).inner_text()
    tab.field("Uses").press("Enter")
    tab.button("Approve and grant").dblclick()

    tab.expect_text("Its grant is in force.", "paid ann")
    [given] = grants(app.holdpoint)
    assert given["description"] == shown
    assert given["grant"] == {"vary": {"amount": "at_most"}, "for": "4h", "uses": 3, "scope": "caller"}
    app.model.wait_for_requests(2)
    app.provoke(pay("ann", amount=20))
    tab.go(f"/threads/{threads.newest()}")
    tab.expect_text("Covered by a grant (pay) from local, given in another thread, under the rule refunds")
    tab.go(f"/threads/{given['thread_id']}").expect_text(shown, "used 1 time, 2 left")
    tab.go("/grants").expect_text(shown, "used 1 time, 2 left", "ends in 3 hours")
    tab.press("Revoke")
    tab.expect_text("No grant is in force")
    tab.open_hold(given["id"]).expect_text("Its grant has ended.")
    assert bank.ledger == ["pay ann", "pay ann"]


def test_no_grant_is_given_before_its_own_sentence_shows(console, serve_agent):
    app, tab, kept = serve_agent(), console(), []
    app.provoke(pay("ann", amount=50))
    tab.open_hold(app.holdpoint.holds()[0]["id"])
    tab.page.route("**/describe-grant", lambda route: kept.append(route))

    def request(number):
        return eventually(lambda: tab.page.evaluate("1") and kept[number:], "a request for the sentence")[0]

    tab.field("Later calls like it too").check()
    narrow = request(0)
    choose(tab, "to may be", "anything")
    narrow.continue_()
    wide = request(1)
    expect(sentence(tab)).to_have_text("Working out what this covers…")
    expect(tab.button("Approve and grant")).to_be_disabled()
    tab.page.locator("form.plain").evaluate("form => form.requestSubmit()")
    # The server is away at first, and the page asks again by itself.
    wide.abort()
    expect(sentence(tab)).to_have_text("The server cannot be reached.")
    tab.page.unroute("**/describe-grant")
    expect(sentence(tab)).to_contain_text("`amount` is 50 and `to` is anything")
    assert grants(app.holdpoint) == []

    tab.press("Edit…")
    tab.page.get_by_role("textbox", name="amount").fill("7")
    expect(sentence(tab)).to_contain_text("`amount` is 7 and `to` is anything")
    shown = sentence(tab).inner_text()
    tab.press("Approve with changes")

    expect(tab.notice).to_have_text("Approved with an edit and a grant.")
    assert [each["description"] for each in grants(app.holdpoint)] == [shown]


def test_a_second_approver_agrees_to_exactly_the_proposed_grant(console, serve_people, model):
    two = rule("bank/pay", "ask", approvers=["group:finance"], quorum=2, grants={"max": "30m"})
    server = SAM.on(serve_people([SAM, ANN, BOB], two))
    App(server, model, {"model": "default"}).provoke(pay("zoe", amount=900))
    hold = server.holds()[0]["id"]
    ann, bob = console(ANN).open_hold(hold), console(BOB).open_hold(hold)

    expect(ann.field("Remember for this thread")).to_have_count(0)
    ann.field("Later calls like it too").check()
    expect(ann.field("Lasts").locator("option")).to_have_text(["5m", "15m", "30m"])
    expect(sentence(ann)).to_contain_text("for 30m")
    cookies = ann.page.context.cookies()
    ann.page.context.clear_cookies()
    choose(ann, "Lasts", "5m")
    ann.expect_text("Your sign-in has expired")
    ann.page.context.add_cookies(cookies)
    expect(sentence(ann)).to_contain_text("for 5m")
    ann.press("Approve and grant")
    ann.press("Approve without this grant…")
    ann.press("Approve the original call")
    ann.press("Propose a grant…")
    choose(ann, "to may be", "anything")
    expect(sentence(ann)).to_contain_text("`to` is anything")
    shown = sentence(ann).inner_text()
    ann.press("Approve and grant")

    bob.expect_text(shown, "Approving only this call is a different answer")
    bob.press("Approve with this grant")

    bob.expect_text("Its grant is in force.", "given by ann and bob")
    assert [each["description"] for each in grants(server)] == [shown]


def test_the_builder_takes_any_number_of_arguments_with_any_names(console, open_gate):
    gate, odd = open_gate(), '<b>"\u202e'
    arguments = {odd: "src/a.rs", "text": "x" * 200_000} | {f"n{number}": number for number in range(2000)}
    call = propose(gate.caller(), arguments, session="s1")
    tab = console(ADMIN).open_hold(call["hold_id"])

    tab.page.locator("[name=covers][value=like]").check()
    expect(tab.page.locator(".grant-terms")).to_contain_text("1,938 other arguments must stay the same.")
    tab.page.locator(".leeway select").first.select_option("same_folder")
    expect(sentence(tab)).to_contain_text('⟦U+202E⟧` is a path in or below "src/"')
    tab.page.locator(".plain .primary").click()

    expect(tab.notice).to_have_text("Approved with a grant.")
    assert grants(gate.reviewer)[0]["grant"]["vary"] == {odd: "same_folder"}
    assert len(gate.reviewer.http.get("/grants").text) < 20_000


def test_a_hold_past_a_budget_has_no_builder_and_leads_to_what_is_left(console, serve_agent):
    app = serve_agent(budget(by="args.to"))
    app.provoke(pay("Ann & co", amount=450), pay("bob", amount=500), pay("Ann & co", amount=60))
    tab = console().open_hold(app.holdpoint.holds()[0]["id"])
    rows = tab.page.locator("tbody tr")

    expect(tab.button("Approve")).to_be_visible()
    expect(tab.page.get_by_role("radio")).to_have_count(0)
    tab.follow("See what is left")
    expect(rows).to_have_text(["ann & co 450 50"])
    tab.follow("Show all")
    expect(rows).to_have_text(["bob Spent 500 0", "ann & co 450 50"])
    tab.page.get_by_role("searchbox").fill("Cy")
    tab.press("Search")
    expect(rows).to_have_text(["cy 0 500"])
