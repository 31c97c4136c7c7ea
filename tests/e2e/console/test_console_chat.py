"""The chat page keeps what was typed, and says how its thread stands."""

from playwright.sync_api import expect

from harness.agui import Tab
from harness.config import MODEL
from harness.identity import key
from harness.replies import after, calls, fails, pay, says, slow_pay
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
