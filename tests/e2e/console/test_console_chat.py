"""The chat page keeps what was typed, and says how its thread stands."""

import re

from playwright.sync_api import expect

from harness.agui import Tab
from harness.config import MODEL, provider, rule
from harness.identity import key
from harness.replies import after, calls, fails, lookup, pay, says, slow_pay
from harness.team import ledger, magentic
from harness.waiting import Gate


def box(tab):
    return tab.page.get_by_role("textbox", name="Message")


def test_messages_that_could_not_be_sent_are_kept_and_sent_once(console, serve_agent, model):
    holdpoint = serve_agent().holdpoint
    tab = console().go("/chat")
    unsent = tab.page.locator("[data-unsent]")
    holdpoint.kill()

    tab.say("One.")
    tab.say("Two.")
    tab.expect_text("The server cannot be reached.")
    expect(unsent).to_have_text(["One.", "Two."])
    holdpoint.start()
    tab.press("Try again")
    tab.expect_text("Done.")

    expect(unsent).to_have_count(0)
    assert [request.texts("user") for request in model.requests] == [["One.", "Two."]]


def test_a_message_outlasts_the_session(console, serve_people, model):
    sam = key("sam", ["run"])
    serve_people([sam])
    tab = console(sam).go("/chat")
    tab.page.context.clear_cookies()

    tab.say("A long letter.")
    with tab.page.expect_popup() as opened:
        tab.follow("Sign in in a new tab")
    opened.value.get_by_label("API key").fill(sam.secret)
    opened.value.get_by_role("button", name="Sign in").click()
    expect(opened.value.get_by_role("heading", name="Chat")).to_be_visible()
    tab.press("Try again")

    tab.expect_text("Done.")
    assert [request.texts("user") for request in model.requests] == [["A long letter."]]


def test_going_on_after_a_teams_failure_keeps_its_task(console, serve_workflow, team, bank):
    team.agent("clerk", calls(pay("ann")), fails(401, "bad key"), says("Paid."), tools=["bank/*"])
    team.manager.script(ledger("clerk", "Pay Ann."))
    serve_workflow(magentic("clerk"))
    tab = console().go("/chat?agent=flow")
    tab.say("Refund Ann.")
    tab.press("Approve")
    tab.expect_text("Try again")
    tab.page.reload()
    tab.expect_text("401", "Try again")

    tab.say("please go on")

    tab.expect_text("final 1", "The message was not sent")
    expect(box(tab)).to_have_value("please go on")
    assert (team.manager.steps.count("plan"), bank.ledger) == (1, ["pay ann"])


def test_an_error_goes_once_a_queued_message_has_its_answer(console, serve_agent, model):
    serve_agent()
    gate = Gate()
    model.script(after(gate, fails(400, "out of sorts")), says("Better now."))
    tab = console().go("/chat")
    tab.say("One.")
    gate.wait_until_reached()

    tab.say("Two.")
    gate.open()

    tab.expect_text("Better now.")
    expect(tab.button("Try again")).to_be_hidden()
    expect(tab.main).not_to_contain_text("out of sorts")


def test_stop_warns_of_a_call_in_flight_and_then_shows_its_result(console, serve_agent, model, bank):
    serve_agent()
    model.script(calls(slow_pay("ann")))
    tab = console().go("/chat")
    tab.say("Pay.")
    tab.press("Approve")
    bank.gate.wait_until_reached()

    tab.press("Stop")
    tab.expect_text("Stopped. A call that was already sent is still running")
    bank.gate.open()

    tab.expect_text("paid ann")
    expect(tab.page.locator("#activity")).to_have_text("Stopped.")
    assert (bank.ledger, len(model.requests)) == (["slow_pay ann"], 1)


def test_a_card_stops_saying_running_while_the_model_still_writes(console, serve_agent, model, bank):
    serve_agent()
    model.script(calls(slow_pay("ann")), says("Well, ", Gate()))
    tab = console().go("/chat")
    tab.say("Pay.")
    tab.press("Approve")
    expect(tab.card).to_contain_text("The call is running…")

    bank.gate.open()

    expect(tab.card).to_contain_text("Result paid ann")


def test_stop_in_a_stale_chat_leaves_the_next_turn_alone(console, tab, model, bank):
    model.script(calls(pay("ann")), says("Paid."), calls(pay("bob")))
    tab.say("Pay Ann.")
    stale = console()
    stale.cut_feed()
    stale.go(f"/chat?thread={tab.thread_id}").expect_text("Waiting for a decision.")
    tab.answer()
    tab.say("Pay Bob.")

    stale.press("Stop")

    stale.expect_text("That turn had already ended", '"bob"')
    stale.press("Approve")
    stale.expect_text("paid bob")
    assert bank.ledger == ["pay ann", "pay bob"]


def test_the_agent_that_is_shown_is_the_one_that_answers(console, serve_agent, agui_client, model):
    holdpoint = serve_agent({"agents": {"poet": {"model": MODEL, "instructions": "Rhyme."}}}).holdpoint
    tab = console().go("/chat")
    tab.say("Hello.")
    tab.expect_text("Done.")

    box(tab).fill("A verse.")
    tab.field("Agent").select_option("poet")
    tab.expect_text("Try poet")
    expect(box(tab)).to_have_value("A verse.")
    tab.press("Send")
    tab.expect_text("Done.")
    assert model.requests[-1].transcript == ["system: Rhyme.", "user: A verse."]

    begun = Tab(agui_client, holdpoint, "poet")
    begun.say("Another.")
    expect(tab.go(f"/chat?thread={begun.thread_id}").field("Agent")).to_have_value("poet")


def test_an_erased_thread_loses_its_card(console, serve_agent, model, threads):
    serve_agent()
    model.script(calls(pay("ann")))
    tab = console().go("/chat")
    tab.say("Pay.")
    expect(tab.card).to_contain_text('"ann"')

    threads.delete(threads.newest())

    tab.expect_text("This thread does not exist, or was erased.")
    expect(tab.card).to_have_count(0)


MARKDOWN = """## Refund for order B2
The **desk** is `scratched`. See [the policy](https://shop.example/policy),
not [this](javascript:alert(1)) or [that](/sign-in).

| Item | EUR |
|---|--:|
| Desk | 480 |

- ![logo](https://evil.example/a.png?secret)
- <img src="/assets/icon.svg"> and a&#x202e;b

<script>alert(1)</script>
"""


def test_a_reply_is_markdown_that_loads_nothing_and_arguments_are_not(console, serve_agent, model):
    serve_agent(rule("bank/lookup", "allow"))
    gate = Gate()
    model.script(calls(lookup("**ann**")), says(MARKDOWN, gate, "\n*Done.*"))
    tab = console().go("/chat")
    log = tab.page.get_by_role("log")

    tab.say("**Hello.**")

    expect(log.get_by_role("cell")).to_have_text(["Desk", "480"])
    gate.open()
    expect(log.locator("em")).to_have_text("Done.")
    expect(log.locator(".markdown strong")).to_have_text(["desk"])
    tab.expect_text("**Hello.**", '"**ann**"', '<img src="/assets/icon.svg">', "<script>", "a⟦U+202E⟧b")
    tab.expect_text("the policy (shop.example)", "Image: logo (evil.example)")
    links = [link.get_attribute("href") for link in log.locator("a").all()]
    assert links == ["https://shop.example/policy", "https://evil.example/a.png?secret"]
    expect(log.locator("img, script")).to_have_count(0)

    tab.page.set_viewport_size({"width": 390, "height": 844})
    for reply in (">" * 3000 + " deep", f"{'|Refundable' * 9}\n{'|-' * 9}\n|wide"):
        model.script(says(reply))
        tab.say("More.")
        tab.expect_text(reply[-4:])
    table = log.get_by_role("table").last
    expect(table).to_contain_text("wide")
    expect(log.locator(".said > .prose", has_text=">>> deep")).to_be_visible()
    assert table.evaluate("table => table.scrollWidth > table.clientWidth")
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_slow_or_retried_model_says_so_also_after_a_reload(console, serve_agent, model):
    serve_agent(provider(max_retries=1))
    first, second = Gate(), Gate()
    model.script(after(first, fails(503, "the provider's own words")), after(second, says("At last.")))
    tab = console().go("/chat")
    activity = tab.page.locator("#activity")
    tab.page.on("dialog", lambda question: question.accept())
    tab.say("Hello.")

    expect(activity).to_have_text("Still waiting for the model.")
    first.open()
    expect(activity).to_contain_text("asked again (attempt 2)")
    tab.say("Queued.")
    tab.page.reload()
    expect(box(tab)).to_have_value("Queued.")
    expect(activity).to_have_text(re.compile(r"^The provider `local` .*503[^:]*\(attempt 2\)"))
    second.open()

    tab.expect_text("At last.")
    expect(activity).to_have_text("")


def test_typed_text_outlasts_a_reload_whether_or_not_it_was_sent(console, serve_agent, model):
    holdpoint = serve_agent().holdpoint
    tab = console().go("/chat")
    tab.page.on("dialog", lambda question: question.accept())
    box(tab).fill("One.")
    tab.page.reload()
    tab.press("Send")
    tab.expect_text("Done.")
    holdpoint.kill()
    tab.say("Two.")
    tab.expect_text("The server cannot be reached.")
    box(tab).fill("Thr")
    holdpoint.start()

    tab.page.reload()

    expect(box(tab)).to_have_value("Two.\nThr")
    assert [request.texts("user") for request in model.requests] == [["One."]]


def test_idle_pages_show_a_turn_and_a_failure_that_came_from_elsewhere(console, serve_agent, model):
    app = serve_agent()
    conversation = app.holdpoint.client.conversations.create().id
    app.send("Begun in a program.", conversation=conversation)
    timeline, chat = console().go("/threads"), console().go("/threads")
    for tab in (timeline, chat):
        tab.follow("Begun in a program.")
    chat.follow("Open in chat")
    chat.expect_text("Done.")
    timeline.wait_until_live()

    model.script(fails(401, "bad key"), says("Better."))
    app.holdpoint.http.post(
        "/v1/responses", json={"model": "default", "input": "More.", "conversation": conversation}
    )

    timeline.expect_text("More.", "The model failed")
    chat.expect_text("More.", "401")
    chat.press("Try again")
    chat.expect_text("Better.")
    assert model.requests[-1].texts("user") == ["Begun in a program.", "More."]
