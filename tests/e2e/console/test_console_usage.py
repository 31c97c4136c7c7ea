"""The page of tokens."""

from playwright.sync_api import expect

from harness.identity import key

ANN, BOB = key("ann", ["admin"]), key("<b>bob", ["run"])


def test_tokens_are_shown_and_a_row_narrows_them(serve_people, console):
    holdpoint = serve_people([ANN, BOB])
    for person in ANN, BOB, BOB:
        person.on(holdpoint).client.responses.create(model="default", input="Hello.")
    tab = console(ANN)

    tab.follow("Usage")
    tab.expect_text("30 tokens in and 15 out")
    callers = tab.page.get_by_role("table", name="By caller").locator("tbody th")
    expect(callers).to_have_text(["<b>bob", "ann"])
    tab.follow("<b>bob")

    tab.expect_text("20 tokens in and 10 out")
    tab.go("/usage?to=2020-01-31").expect_text("from 2020-01-02 to 2020-01-31", "No tokens were used")
