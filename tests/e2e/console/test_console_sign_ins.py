"""Signing in to an MCP server from the console."""

from playwright.sync_api import expect

from harness import config
from harness.accessibility import barriers
from harness.app import App
from harness.hosted_bank import consent, return_to
from harness.identity import key, secrets
from harness.replies import pay
from harness.threads import ok
from harness.waiting import eventually

ADA, BOB = key("ada", ["admin"]), key("bob", ["review"])


def test_a_reviewer_is_told_who_can_renew_a_sign_in_and_the_call_then_goes(
    console, unstarted, serve, model, hosted_bank
):
    under_path = {"server": {"public_url": f"{unstarted.url}/tools"}}
    holdpoint = serve(config.agent(hosted_bank.over_http()), ADA, BOB, under_path, env=secrets(ADA, BOB))
    ada = console(ADA)
    ada.follow("See the sign-ins")
    ada.expect_text("Sign-in needed")
    ada.press("Sign in")
    ada.press("Allow")
    ada.expect_text("Signed in to bank")
    assert barriers(ada.page) == []
    App(ADA.on(holdpoint), model, {"model": "default"}).provoke(pay("ann"))
    hosted_bank.issuer.revoke_all()

    bob = console(BOB).go(f"/tools/holds/{BOB.on(holdpoint).holds()[0]['id']}")
    bob.press("Approve")
    bob.expect_text(
        "An administrator can sign in, with holdpoint mcp login bank", "The last to do so was ada"
    )
    expect(bob.card).to_contain_text("waits, because bank has a sign-in that has lapsed")
    ada.follow("See the sign-ins")
    ada.expect_text("Lapsed", "invalid_grant")
    assert barriers(ada.page) + barriers(bob.page) == []
    ada.press("Sign in again")
    ada.press("Allow")

    expect(bob.card).to_contain_text("paid ann")
    expect(bob.page.locator("#sign-in-banner")).to_have_count(0)
    assert hosted_bank.ledger == ["pay ann"]

    ada.follow("See the sign-ins")
    headers = {"x-csrf-token": ada.page.locator("meta[name=csrf-token]").get_attribute("content")}
    begun = ada.page.request.post(f"{holdpoint.url}/tools/api/v1/sign-ins/bank/attempts", headers=headers)
    outcome = return_to(holdpoint, consent(begun.json()["url"]))
    for words in ("this browser is not signed in as them", "Begin again", 'href="/tools/sign-ins"'):
        assert words in outcome
    entries = ok(ADA.on(holdpoint).http.get("/api/v1/audit?action=mcp_login"))["data"]
    assert [(each["principal"], each["via"]) for each in entries] == [("ada", "console")] * 2


def test_signing_in_and_out_works_on_loopback_without_keys(console, serve, hosted_bank):
    serve(config.agent(hosted_bank.over_http()))
    tab = console().go("/sign-ins")
    tab.page.on("dialog", lambda dialog: dialog.accept())
    for answer, outcome in [("Refuse", "access_denied"), ("Allow", "Signed in to bank")]:
        tab.press("Sign in")
        tab.press(answer)
        tab.expect_text(outcome)
        tab.follow("See the sign-ins")

    # The sign-out must also revoke the tokens that this replaces.
    hosted_bank.issuer.revokes_grants = False
    tab.press("Sign in again")
    tab.press("Allow")
    tab.follow("See the sign-ins")
    assert len(hosted_bank.issuer.refresh) == 2

    tab.press("Sign out")

    tab.expect_text("Not signed in")
    eventually(lambda: hosted_bank.issuer.refresh == {}, "the tokens to be revoked")
