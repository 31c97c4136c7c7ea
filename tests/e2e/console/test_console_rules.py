"""The page that tries rules out."""

from playwright.sync_api import expect

from harness import config
from harness.gate import ANN, BOT, Gate
from harness.identity import key

BOB = key("bob", ["review"])
ALLOW = '[[rules]]\nname = "<i>wide"\ntool = "app/pay"\neffect = "allow"\n'


def test_pasted_rules_are_replayed_and_tested(serve_people, console):
    gate = Gate(serve_people([ANN, BOB, BOT], config.rule("app/mail", "ask", name="mail")))
    for tool, action in ("app/pay", "deny"), ("app/mail", "approve"):
        gate.caller().propose(key=tool, tool=tool, arguments={"to": "<b>eve"})
        gate.decide(action)
    tab = console(ANN)
    tab.follow("Rules")

    tab.press("Replay")
    expect(tab.page.get_by_role("table", name="Always approved")).to_contain_text("mail")
    tab.fill("Rules", ALLOW)
    tab.press("Replay")
    tab.expect_text("would allow 1 call that a person denied", '{"to":"<b>eve"}', "<i>wide")

    tab.page.get_by_text("Test them against").click()
    tab.fill("Cases", '[[cases]]\ntool = "app/pay"\neffect = "ask"')
    tab.press("Test")
    tab.expect_text("0 passed, 1 failed", "allow, by rule `<i>wide`")
    tab.fill("Rules", ALLOW.replace("effect", "efect"))
    tab.press("Replay")
    tab.expect_text("line 4: unknown key `efect`")
    console(BOB).go("/rules").expect_text("needs the role admin")
