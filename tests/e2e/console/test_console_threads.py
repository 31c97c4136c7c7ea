"""The timeline, the drawing of a workflow, and the chat page in headless Chromium."""

import json

from playwright.sync_api import expect

from harness.config import rule, tool_options
from harness.controls import entries
from harness.replies import calls, fails, pay, says, thinks
from harness.team import graph, ledger, magentic, orchestration, paying, workflows
from harness.waiting import Gate


def expect_nodes(tab, **states):
    nodes = tab.page.locator("[data-node]")
    expect(nodes).to_have_count(len(states))
    for name, state in states.items():
        expect(tab.page.locator(f"[data-node={name}]")).to_have_attribute("data-state", state)


def test_the_timeline_and_the_graph_follow_a_nested_workflow(console, serve_workflow, team):
    team.agent("reader")
    team.agent("clerk", calls(pay("ann", amount=9)), says("Paid."), tools=["bank/*"])
    nodes = {
        "read": {"agent": "reader", "switch": [{"to": "skip", "when": "task == 'no'"}, "settle"]},
        "skip": paying("nobody"),
        "settle": {"workflow": "desk", "next": "confirm"},
        "confirm": {"ask": "All right?"},
    }
    app = serve_workflow(graph(nodes), workflows(desk=orchestration("sequential", "clerk")))
    app.send("Settle the bill.")
    tab = console().go("/threads")

    tab.follow("Settle the bill.")
    before = {"read": "answered", "skip": "unreached"}
    expect_nodes(tab, **before, settle="waiting", clerk="waiting", confirm="unreached")
    expect(tab.page.get_by_role("img", name="The steps of flow, now at settle")).to_be_visible()
    expect(tab.page.locator(".edge.taken title")).to_have_text(["read to settle otherwise"])
    app.holdpoint.decide(app.holdpoint.holds()[0]["id"], "approve", arguments={"to": "ann", "amount": 4})

    expect_nodes(tab, **before, settle="answered", clerk="answered", confirm="waiting")
    clerk = tab.page.locator(".frame .frame")
    story = [
        "The model replied",
        "Call bank/pay",
        "Held for approval",
        "Approved by local",
        "paid ann",
        "Paid.",
    ]
    expect(clerk.locator(".event")).to_contain_text(story)
    expect(clerk).to_contain_text("through the API, after")
    expect(clerk.locator(".diff")).to_have_text("amount Was 9 number Now 4 number")
    expect(clerk.locator("summary")).to_contain_text("20 tokens in, 10 out")
    tab.expect_text("30 tokens in, 15 out")

    tab.page.once("dialog", lambda dialog: dialog.accept())
    tab.press("Stop the turn…")
    tab.expect_text("local stopped the turn")
    expect(tab.page.locator("[data-node=confirm]")).to_have_attribute("data-state", "cancelled")


def test_every_kind_of_team_is_drawn(console, serve_workflow, team):
    team.agents("a", "b", "c")
    others = workflows(
        together=orchestration("concurrent", "a", "b", aggregator="c"),
        relay=orchestration("handoff", "a", "b", "c"),
        circle=orchestration("group_chat", "a", "b", "c", max_rounds=2),
    )
    app = serve_workflow(magentic("a", "b", plan_review=True), others)
    done, never = "answered", "unreached"
    tab = console()

    for name, edges, states in [
        ("flow", 3, {"manager": done, "plan_review": "waiting", "a": never, "b": never}),
        ("together", 2, {"a": done, "b": done, "c": done}),
        ("relay", 3, {"a": done, "b": never, "c": never}),
        ("circle", 3, {"a": done, "b": done, "c": never}),
    ]:
        app.send(name, model=name)
        tab.go("/threads").follow(name)
        expect_nodes(tab, **states)
        expect(tab.page.locator(".edge")).to_have_count(edges)


def test_a_long_thread_shows_its_latest_turns_until_asked_for_all(console, serve_agent):
    app = serve_agent()
    conversation = app.holdpoint.client.conversations.create().id
    for number in range(22):
        app.send(f"Message {number}.", conversation=conversation)
    tab = console().go("/threads")
    messages = tab.page.locator("[data-kind=message] .prose")

    tab.follow("Message 0.")
    expect(messages).to_have_text([f"Message {number}." for number in range(2, 22)])
    tab.follow("Show 2 earlier turns")
    expect(messages).to_have_count(22)


def test_the_chat_keeps_its_cards_across_a_reload_and_a_restart(console, serve_agent, model, bank):
    holdpoint = serve_agent().holdpoint
    gate = Gate()
    model.script(thinks("Two of them.", calls(pay("ann"), pay("bob"))), says("Both ", gate, "are paid."))
    tab = console().go("/chat")
    log = tab.page.get_by_role("log")

    tab.say("Pay Ann and Bob.")
    expect(tab.card).to_contain_text('"ann"')
    tab.press("Approve")
    expect(tab.card.filter(has_text='"bob"')).to_be_visible()
    tab.say("Hello?")
    tab.expect_text("The message was not sent")
    expect(tab.page.get_by_role("textbox", name="Message")).to_have_value("Hello?")
    holdpoint.restart()
    tab.page.reload()
    expect(log.locator(".said")).to_contain_text(["Pay Ann and Bob.", "Two of them.", "paid ann"])
    tab.press("Edit…")
    tab.page.get_by_role("textbox", name="to", exact=True).fill("cy")
    tab.press("Approve with changes")

    expect(log).to_contain_text("Both")
    tab.page.reload()
    expect(log).to_contain_text("Both")
    tab.say("Thanks.")
    gate.open()
    expect(log.locator(".said").last).to_contain_text("Done.")
    expect(log.locator(".said")).to_contain_text(["Both are paid.", "Thanks.", "Done."])
    expect(tab.card).to_have_count(0)
    assert bank.ledger == ["pay ann", "pay cy"]
    tab.follow("Timeline")
    tab.expect_text("local started default through the console")


def test_the_chat_retries_a_failure_and_hears_of_a_decision_made_elsewhere(console, serve_agent, model, bank):
    holdpoint = serve_agent(rule("bank/pay", "ask")).holdpoint
    model.script(fails(400, "out of sorts"), calls(pay("ann")), says("Paid."), calls(pay("bob")))
    tab = console().go("/chat")

    tab.say("Pay.")
    tab.expect_text("out of sorts")
    tab.press("Try again")
    expect(tab.card).to_contain_text('"ann"')
    holdpoint.decide(holdpoint.holds()[0]["id"], "approve")
    tab.expect_text("Paid.")
    expect(tab.card).to_have_count(0)

    tab.say("Again.")
    expect(tab.card).to_contain_text('"bob"')
    tab.press("Stop")
    expect(tab.card).to_have_count(0)
    assert (model.requests[-1].texts("user"), bank.ledger) == (["Pay.", "Again."], ["pay ann"])
    assert [entry["via"] for entry in entries(holdpoint, "cancel")] == ["console"]


def test_stop_on_a_threads_page_spares_a_turn_that_began_under_its_question(console, tab, model):
    model.script(calls(pay("ann")), says("Paid."), calls(pay("bob")))
    tab.say("Pay Ann.")
    page = console().go(f"/threads/{tab.thread_id}")

    def go_on_first(question):
        tab.answer()
        tab.say("Pay Bob.")
        question.accept()

    page.page.once("dialog", go_on_first)
    page.press("Stop the turn…")

    expect(page.page.locator("body")).to_contain_text("1 had already ended, so nothing was stopped")
    page.expect_text("Pay Bob.")
    assert tab.holdpoint.hold(tab.card["id"])["status"] == "open"


def test_threads_are_searched_and_paged_both_ways_by_last_activity(console, serve_agent):
    app = serve_agent()
    conversation = app.holdpoint.client.conversations.create().id
    app.send("Order 0.", conversation=conversation)
    for number in range(1, 27):
        app.send(f"Order {number}.")
    app.send("The desk is scratched.", conversation=conversation)
    tab = console().go("/threads?to=9999-12-31")
    titles = tab.page.locator(".row-link")

    tab.fill("Search", "ORDER")
    tab.press("Search")
    tab.follow("Next page")
    expect(titles).to_have_text(["Order 2.", "Order 1."])
    tab.follow("Previous page")
    expect(titles).to_have_text([f"Order {number}." for number in [0, *range(26, 2, -1)]])
    tab.fill("Search", "scratched desk")
    tab.press("Search")
    tab.follow("Idle")
    expect(titles).to_have_text(["Order 0."])
    tab.follow("Waiting")
    tab.expect_text("No threads match")
    tab.fill("Search", "a " * 33)
    tab.press("Search")
    tab.expect_text("at most 32 words")
    tab.fill("Search", "desk")
    tab.fill("Agent", "default")
    tab.fill("Owner", "local ")
    tab.press("Search")
    tab.follow("All")
    expect(titles).to_have_text(["Order 0."])


def test_the_timeline_has_previews_reminders_escalations_reasons_and_plans(
    console, serve_workflow, team, bank
):
    bank.offer("quote", lambda args: "ann has **10**")
    team.agent("clerk", calls(pay("ann")), says("Paid."), tools=["bank/pay"])
    team.manager.script(ledger("clerk"))
    later = {"remind_after": "50ms", "escalate": [{"after": "100ms", "approvers": ["group:leads"]}]}
    rules = (
        rule("bank/quote", "allow"),
        rule("bank/pay", "ask", approvers=["user:local"], self_approval=True, **later),
    )
    app = serve_workflow(
        magentic("clerk", plan_review=True), tool_options("pay", preview={"tool": "quote"}), *rules
    )
    app.send("Pay Ann.")
    app.holdpoint.decide(app.holdpoint.wait_for_hold("plan_review")["id"], "approve", reason="A sound plan.")
    tab = console().go(f"/threads/{app.holdpoint.wait_for_hold('approval')['thread_id']}")

    tab.expect_text("A sound plan.", "from bank/quote", "ann has **10**", "A reminder was due", "Escalated")
    expect(tab.page.locator("[data-kind=hold]").first).to_contain_text("plan 1")
    app.holdpoint.decide(app.holdpoint.wait_for_hold("approval")["id"], "approve", reason="She is owed it.")
    tab.go("/audit?action=approve").rows.first.locator("summary").click()
    tab.expect_text("She is owed it.", "ann has **10**")


def test_audit_rows_tell_calls_apart_and_an_export_takes_the_typed_filters(console, serve_agent):
    app = serve_agent(rule("bank/pay", "allow"))
    app.provoke(pay("ann"), pay("bob"))
    tab = console(timezone_id="America/Los_Angeles").go("/audit?tool=pay+&to=9999-12-31")

    tab.follow("Search for “pay” instead")
    expect(tab.page.locator("summary .glance")).to_contain_text(['"bob"', '"ann"'])
    at = entries(app.holdpoint, "allow")[0]["at"]
    expect(tab.rows.first).to_contain_text(f"{at[:10]} {at[11:19]} UTC")
    tab.fill("Search", "bob")
    with tab.page.expect_download() as download:
        tab.follow("Export JSON Lines")

    lines = download.value.path().read_text().splitlines()
    assert [json.loads(line)["arguments"] for line in lines] == [{"to": "bob"}]
