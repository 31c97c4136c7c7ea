"""The console's main job in Firefox. Only `scripts/test --thorough` runs it."""

from harness.app import App
from harness.firefox import firefox
from harness.identity import key
from harness.replies import pay

ADA = key("ada", ["admin"])


def test_firefox_signs_in_follows_the_inbox_edits_and_denies(serve_people, model, bank, tmp_path):
    server = serve_people([ADA])
    with firefox(tmp_path / "home") as tab:
        tab.go(server.url)
        tab.click("[name=key]")
        tab.type(ADA.secret)
        tab.click("form button")
        tab.expect_text("Live")
        App(ADA.on(server), model, {"model": "default"}).provoke(pay("ann", amount=4), pay("bob"))

        tab.click(".row-link")
        tab.wait_for("location.pathname !== '/' && document.readyState === 'complete'")
        tab.click("[id$=edit-opener]")
        tab.click("[data-control=number] input")
        tab.type("0")
        tab.click("[id$=edit-send]")
        tab.expect_text("paid ann")
        tab.go(server.url)
        tab.type("jd")
        tab.click("#batch .danger")
        tab.expect_text("Nothing is waiting")

    assert ([each.arguments for each in bank.calls], tab.complaints) == ([{"to": "ann", "amount": 40}], [])
