"""Several people in browsers of their own: signing in, races, votes and what each may see."""

import pytest
from playwright.sync_api import expect

from harness.app import App
from harness.config import rule
from harness.identity import key
from harness.replies import pay

SAM = key("sam", ["run"])
ANN = key("ann", ["review"], groups=["finance"])
BOB = key("bob", ["review"], groups=["finance"])
EVE = key("eve", ["admin"], tenant="other")
TWO_OF_FINANCE = rule("bank/pay", "ask", approvers=["group:finance"], quorum=2)


@pytest.fixture
def raise_hold(serve_people, model):
    """Sam asks for a payment. Gives its hold."""

    def raise_hold(*pieces):
        server = SAM.on(serve_people([SAM, ANN, BOB, EVE], *pieces))
        App(server, model, {"model": "default"}).provoke(pay("zoe", amount=900))
        return server.holds()[0]

    return raise_hold


def edit(tab, amount):
    tab.press("Edit…")
    tab.fill("amount", amount)
    tab.press("Approve with changes")


def deny(tab):
    tab.press("Deny…")
    tab.press("Deny the call")


def test_a_link_leads_through_sign_in_and_sign_out_ends_it(console, raise_hold, unstarted):
    hold = raise_hold()
    tab = console().open_hold(hold["id"])

    tab.fill("API key", "not-a-key")
    tab.press("Sign in")
    expect(tab.page.get_by_role("alert")).to_contain_text("That key is not valid")
    tab.fill("API key", ANN.secret)
    tab.press("Sign in")
    expect(tab.card).to_contain_text('"zoe"')

    other_tab = tab.page.context.new_page()
    other_tab.goto(f"{unstarted.url}/threads")
    other_tab.get_by_role("button", name="Sign out").click()
    expect(other_tab.get_by_role("heading")).to_have_text("Sign in to Holdpoint")
    tab.expect_text("Your sign-in has expired")


@pytest.mark.parametrize(
    ("first", "second", "told", "ran"),
    [
        (deny, lambda tab: tab.press("Approve"), "not recorded: someone else decided first", []),
        (lambda tab: edit(tab, "5"), deny, "not recorded: someone else decided first", [5]),
        (
            lambda tab: edit(tab, "5"),
            lambda tab: tab.press("Approve"),
            "ann had already approved this, with",
            [5],
        ),
    ],
    ids=["approval after denial", "denial after edit", "approval after edit"],
)
def test_the_loser_of_a_race_is_told_what_stands(console, raise_hold, bank, first, second, told, ran):
    hold = raise_hold()
    ann, bob = console(ANN), console(BOB)
    bob.cut_feed()
    bob.open_hold(hold["id"])

    first(ann.open_hold(hold["id"]))
    ann.expect_text("paid zoe" if ran else "Denied by ann")
    second(bob)

    expect(bob.notice).to_contain_text(told)
    expect(bob.card.locator(".verdict")).to_contain_text("by ann through the console")
    expect(bob.card.get_by_role("button")).to_have_count(0)
    assert [each.arguments["amount"] for each in bank.calls] == ran


def test_a_requester_whom_the_rule_admits_is_offered_only_a_denial(console, raise_hold, bank):
    hold = raise_hold(rule("bank/pay", "ask", quorum=2))
    sam = console(SAM).open_hold(hold["id"])
    expect(sam.card.get_by_role("button")).to_have_text(["Deny…"])

    sam.press("Deny…")
    sam.press("Deny the call")

    sam.expect_text("Denied by sam")
    assert bank.calls == []


def test_votes_gather_live_and_the_requester_may_only_watch(console, raise_hold, bank):
    hold = raise_hold(TWO_OF_FINANCE)
    sam, ann, bob = (console(each).open_hold(hold["id"]) for each in (SAM, ANN, BOB))
    sam.expect_text(
        "You may not decide this. It needs 2 of group:finance, other than the requester.", "2 needed"
    )
    expect(sam.card.get_by_role("button")).to_have_count(0)
    bob.press("Deny…")
    bob.fill("Reason", "Half written")

    ann.press("Approve")
    ann.expect_text("Your vote is recorded. It needs 1 more.", "You have agreed.")
    expect(ann.button("Approve")).to_have_count(0)
    bob.expect_text("Someone has just voted", "ann agreed", "1 more needed")
    expect(bob.field("Reason")).to_have_value("Half written")
    expect(bob.field("Reason")).to_be_focused()
    assert bank.calls == []
    bob.press("Cancel")
    bob.press("Approve")

    sam.expect_text("Approved by bob", "ann agreed", "paid zoe")
    assert bank.ledger == ["pay zoe"]


@pytest.mark.parametrize("keeps_edit", [True, False])
def test_a_pending_edit_is_a_diff_that_nobody_approves_unseen(console, raise_hold, bank, keeps_edit):
    hold = raise_hold(TWO_OF_FINANCE)
    ann, bob = console(ANN), console(BOB)
    bob.cut_feed()
    bob.open_hold(hold["id"])
    edit(ann.open_hold(hold["id"]), str(2**53 + 1))
    ann.expect_text("Your vote is recorded")

    bob.press("Approve")
    bob.expect_text("someone has just edited the arguments", "Edit proposed by ann")
    expect(bob.card.locator(".edit li").first).to_have_text(f"amount Was 900 number Now {2**53 + 1} number")
    assert bank.calls == []
    if keeps_edit:
        bob.press("Approve with this edit")
    else:
        bob.press("Approve original…")
        bob.press("Approve the original call")
        ann.expect_text("bob agreed")
        ann.press("Approve")

    ann.expect_text("paid zoe")
    assert [each.arguments["amount"] for each in bank.calls] == [2**53 + 1 if keeps_edit else 900]


def test_a_proposed_result_is_shown_to_those_who_must_agree(console, raise_hold, unstarted, model, bank):
    hold = raise_hold(TWO_OF_FINANCE)
    ANN.on(unstarted).decide(hold["id"], "substitute", value={"receipt": 2**53 + 1})

    bob = console(BOB)
    bob.expect_text("1 of 2 for another answer")
    bob.open_hold(hold["id"]).expect_text("ann supplied a result", str(2**53 + 1))
    bob.press("Agree with ann")

    model.wait_for_requests(2)
    assert (str(2**53 + 1) in model.requests[-1].results[0], bank.calls) == (True, [])


def test_pages_show_only_what_the_caller_may_see_and_change_nothing(raise_hold, unstarted, bank):
    hold = raise_hold()
    sam, ann, eve = (each.on(unstarted).http for each in (SAM, ANN, EVE))
    own = [f"/holds/{hold['id']}", f"/holds/{hold['id']}/card", f"/threads/{hold['thread_id']}"]
    lists = ["/", "/threads", f"/holds/batch?action=approve&holds={hold['id']}"]

    for path in [*own, *lists]:
        page = ann.get(path)
        assert (page.status_code, "zoe" in page.text or "Pay." in page.text) == (200, True), path
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert "unsafe" not in page.headers["content-security-policy"]
        assert page.headers["cache-control"] == "no-store"
        assert [text for text in ("zoe", "Pay.") if text in eve.get(path).text] == []
        assert unstarted.http.get(path).headers["location"].startswith("/sign-in?next=")
    assert [eve.get(path).status_code for path in own] == [404] * 3
    assert eve.post(f"/holds/{hold['id']}/changes", json={}).status_code == 404
    assert (sam.get("/audit").status_code, ann.get("/chat").status_code) == (403, 403)
    assert ('href="/audit"' in sam.get("/").text, 'href="/chat"' in ann.get("/").text) == (False, False)
    assert (ANN.on(unstarted).hold(hold["id"])["status"], bank.calls) == ("open", [])

    for path in ["/?status=x", "/?after=x", "/audit?from=x", "/audit?to=2030-02-30", "/holds/batch?holds=x"]:
        refused = ann.get(path)
        assert (refused.status_code, "expected" in refused.text) == (400, True), path
    for target in [
        "//elsewhere.example",
        "/\\elsewhere.example",
        "/\t/elsewhere.example",
        "https://a.example",
    ]:
        assert ann.get("/sign-in", params={"next": target}).headers["location"] == "/"
