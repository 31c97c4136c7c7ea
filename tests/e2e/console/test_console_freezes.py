"""Every page shows a freeze, and none claims that a frozen call was sent."""

from playwright.sync_api import expect

from harness.app import App
from harness.cli import Cli
from harness.config import rule
from harness.controls import freeze, lift
from harness.identity import key
from harness.replies import calls, pay, says, slow_pay
from harness.threads import ok

SAM, ANN, ADA = key("sam", ["run"]), key("ann", ["review"]), key("ada", ["admin"])
FROZEN = "A call is frozen, and has not been sent."


def banner(tab):
    return tab.page.locator("#freeze-banner")


def test_a_reviewer_freezes_and_an_administrator_lifts_it(console, serve_people, model, bank):
    server = SAM.on(serve_people([SAM, ANN, ADA]))
    App(server, model, {"model": "default"}).provoke(pay("zoe"))
    hold = server.holds()[0]
    ann, ada = console(ANN).go("/freezes"), console(ADA).open_hold(hold["id"])

    ann.button("Freeze everything").dblclick()
    ann.expect_text("Only an administrator can lift a freeze.")
    expect(ann.button("Lift")).to_have_count(0)
    expect(banner(ada)).to_contain_text("Frozen: all calls. ann: No reason was given.")
    ada.press("Approve")
    ada.expect_text("The call is frozen. Nothing is sent until the freeze is lifted.")
    ada.go("/?status=all")
    expect(ada.rows).to_contain_text("Frozen")
    ada.go("/threads?status=frozen").rows.get_by_role("link").click()
    ada.expect_text("A freeze stopped the call pay")
    own = server.http.get("/freezes").text
    assert ("Frozen: " in own, "Freeze everything" in own) == (True, False)
    assert (server.http.get("/budgets").status_code, bank.calls) == (403, [])

    ann.open_hold(hold["id"])
    ada.follow("See the freezes")
    ada.press("Lift")

    ann.expect_text("paid zoe")
    expect(banner(ann)).to_have_text("")


def test_a_narrow_freeze_warns_of_a_wrong_name_and_cancels_only_once_confirmed(console, serve_agent, threads):
    app = serve_agent(rule("*/*", "allow"))
    tab = console(viewport={"width": 360, "height": 740}).go("/freezes")

    tab.fill("Reason", "<b>Fraud</b>")
    tab.press("Freeze matching calls")
    tab.expect_text("Nothing was frozen. Name a tool")
    tab.fill("Agent", "defualt")
    tab.press("Freeze matching calls")
    tab.expect_text('No agent, workflow or gateway here is named "defualt"', "<b>Fraud</b>")
    freeze(app.holdpoint, tool="bank/*")
    expect(tab.rows).to_have_count(2)
    tab.button("Lift").first.dblclick()
    expect(tab.rows).to_have_count(1)
    app.provoke(pay("ann"))

    tab.page.once("dialog", lambda question: question.dismiss())
    tab.press("Cancel matching turns…")
    tab.page.once("dialog", lambda question: question.accept())
    tab.press("Cancel matching turns…")

    expect(tab.page.locator("#toast")).to_have_text("Cancelled 1 turn. The freeze is still in force.")
    assert threads.ids(status="frozen") == []
    assert [each["tool"] for each in ok(app.holdpoint.http.get("/api/v1/freezes"))["data"]] == ["bank/*"]
    for link in tab.page.get_by_role("navigation", name="Main").get_by_role("link").all():
        expect(link).to_be_in_viewport(ratio=1)
    app.holdpoint.kill()
    tab.press("Freeze everything")
    tab.expect_text("No answer came, so this may or may not have taken effect.")


def test_the_chat_waits_through_a_freeze_and_a_reload(console, serve_agent, model, bank):
    holdpoint = serve_agent(rule("*/*", "allow")).holdpoint
    frozen, tab = freeze(holdpoint), console().go("/chat")
    model.script(calls(slow_pay("ann")), says("All paid."))

    tab.say("Pay.")
    tab.expect_text(FROZEN)
    tab.page.reload()
    tab.expect_text(FROZEN)
    expect(tab.button("Stop")).to_be_visible()
    expect(tab.button("Try again")).to_be_hidden()
    tab.say("Hello?")
    tab.expect_text("The message was not sent")
    expect(tab.page.get_by_role("textbox", name="Message")).to_have_value("Hello?")

    lift(holdpoint, frozen)

    expect(tab.page.locator("#activity")).to_contain_text("Working")
    bank.gate.open()
    tab.expect_text("paid ann", "All paid.")
    expect(tab.page.locator("#activity")).to_have_text("")
    assert bank.ledger == ["slow_pay ann"]


def test_the_chat_command_waits_through_a_freeze(serve_agent, model, threads):
    holdpoint = serve_agent(rule("*/*", "allow")).holdpoint
    frozen, cli = freeze(holdpoint), Cli(holdpoint)
    model.script(calls(pay("ann")), says("All paid."))

    assert FROZEN in cli("chat", "--no-wait", input="Pay.\n", status=6).out
    with cli.running("chat", "--thread", threads.newest(), terminal=True) as chat:
        chat.expect(FROZEN)
        lift(holdpoint, frozen)
        chat.expect("All paid.")
