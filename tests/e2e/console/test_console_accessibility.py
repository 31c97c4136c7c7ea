"""Every page passes axe, and a phone's first screen is enough to see what a hold is about."""

import json
import re

import pytest
from playwright.sync_api import expect

from harness import config
from harness.accessibility import barriers
from harness.app import App
from harness.config import rule, tool_options
from harness.controls import budget, freeze
from harness.identity import key, secrets
from harness.replies import call, pay
from harness.server import ROOT
from harness.team import graph, magentic, paying, workflows
from harness.threads import ok
from harness.waiting import eventually

ADA = key("ada.lovelace@example.com", ["admin"], ["finance"])
PHONE = {"viewport": {"width": 375, "height": 667}}
DESK = {"viewport": {"width": 1280, "height": 800}}
# Their markup is checked as part of the pages that fetch it.
FRAGMENTS = {"/holds/batch", "/holds/{id}/card", "/holds/{id}/next", "/freezes/banner", "/assets/{name}"}
LARGE = {"name": "large", "when": "args.amount > 50", "expires_after": "2d", "remind_after": "1h"}
FINANCE = {"approvers": ["group:finance"], "quorum": 2, "self_approval": True}
ESCALATE = [{"after": "3h", "approvers": ["group:leads"]}]


@pytest.fixture
def busy(serve, model, bank, team):
    """A server with an open hold of each kind, a decided one, a grant, a budget and a freeze."""
    team.agent("clerk")
    bank.offer("pay", str, description="Sends money. " * 40)
    bank.offer("quote", lambda _: json.dumps([{"account": f"DE{n:020}", "balance": n} for n in range(30)]))
    bank.offer("work", str, {"type": "object"})
    nodes = {
        "start": {"next": ["slow", "ask", "team"]},
        "slow": paying("bob", "slow_pay"),
        "ask": {
            "ask": "How much?",
            "schema": {"type": "object", "properties": {"euros": {"type": "integer"}}},
        },
        "team": {"workflow": "team"},
    }
    server = serve(
        config.agent(bank.over_http()),
        team.config(),
        workflows(flow=graph(nodes), team=magentic("clerk", plan_review=True)),
        tool_options("pay", summary="Pay {amount} EUR to {to}", preview={"tool": "quote"}),
        tool_options("slow_pay", timeout="100ms"),
        rule("bank/pay", "ask", escalate=ESCALATE, **LARGE, **FINANCE),
        *(rule(f"bank/{tool}", "allow") for tool in ("quote", "slow_pay")),
        budget("bank/bounce_pay"),
        ADA,
        env=secrets(ADA),
    )
    ada = App(ADA.on(server), model, {"model": "default"})
    edit = {"old_string": "debug = true\nport = 1", "new_string": "debug = false\nport = 1"}
    ada.provoke(pay("ann", amount=480), call("work", command="rm -r build", **edit), call("lookup", to="cy"))
    ada.using(model="flow").send("Close the books.")
    eventually(lambda: len(ada.holdpoint.holds()) == 6, "every hold")
    ok(ada.holdpoint.decide(ada.holdpoint.holds(tool="bank/lookup")[0]["id"], "approve", grant={}))
    return ada.holdpoint


def pages_of(server):
    """The addresses of every route of the console, as its source lists them."""
    source = (ROOT / "crates/holdpoint-server/src/console/mod.rs").read_text()
    routes = set(re.findall(r'"(/[^"]*)",\s+get\(', source)) - FRAGMENTS - {"/sign-in", "/sign-ins/{attempt}"}
    ids = {"holds": [hold["id"] for hold in server.holds()]}
    ids["threads"] = sorted({hold["thread_id"] for hold in server.holds()})
    assert {"/", "/audit", "/holds/{id}"} <= routes
    filled = (route.format(id=each) for route in routes for each in ids.get(route.split("/")[1], [""]))
    return [*sorted(set(filled)), "/holds/none", "/sign-ins/none"]


@pytest.mark.parametrize(
    "screen",
    [PHONE | {"color_scheme": "dark"}, DESK | {"color_scheme": "light"}],
    ids=["dark phone", "light desk"],
)
def test_no_page_breaks_a_rule_of_axe(console, busy, screen):
    freeze(busy, tool="bank/none")
    tab = console(**screen).go("/sign-in?error=expired")
    found = barriers(tab.page)
    tab.sign_in(ADA)

    for path in pages_of(busy):
        tab.go(path).page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
        found += barriers(tab.page)
    tab.open_hold(busy.holds(tool="bank/work")[0]["id"]).press("Edit…")
    found += barriers(tab.page)
    tab.go("/").field("Select all").check()
    tab.press("Approve…")
    expect(tab.dialog).to_be_visible()

    assert found + barriers(tab.page) == []
    tab.dialog.get_by_role("heading").first.evaluate("(title) => title.style.color = '#777'")
    assert any("color-contrast" in each for each in barriers(tab.page)), "axe misses a planted fault"


def test_a_phones_first_screen_has_what_will_happen_why_it_is_held_and_the_buttons(console, busy):
    tab = console(ADA, **PHONE).open_hold(busy.holds(tool="bank/pay")[0]["id"])
    is_uncovered = """(element) => {
        const { left, bottom } = element.getBoundingClientRect();
        return element.contains(document.elementFromPoint(left + 8, bottom - 4));
    }"""

    texts = ["Pay 480 EUR to ann", "Held by the rule large", '"ann"']
    shown = [tab.card.get_by_text(text).first for text in texts]
    tab.button("Approve").click(trial=True)
    assert tab.page.evaluate("scrollY") == 0
    for part in [*shown, *map(tab.button, ["Approve", "Edit…", "Deny…", "Supply a result…"])]:
        expect(part).to_be_in_viewport(ratio=1)
        assert part.evaluate(is_uncovered), part
    expect(tab.card).to_contain_text("then group:leads may answer too")
    more = tab.card.get_by_text("There is more to read below")
    expect(more).to_be_in_viewport()
    tab.card.locator(".approvers").evaluate("(part) => part.scrollIntoView({ block: 'center' })")
    expect(more).to_be_hidden()
    tab.press("Deny…")
    expect(tab.field("Reason")).to_be_in_viewport()
    expect(tab.page.get_by_role("navigation", name="Main")).to_be_hidden()
    tab.press("Deny the call")
    tab.expect_text("Denied by")
