"""The CopilotKit example in headless Chromium."""

import json
import re
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

from harness import config
from harness.browser import PENDING, ChatPage, Site, chromium
from harness.console import consoles
from harness.identity import key, secrets
from harness.replies import after, call, calls, fails, pay, says, slow_pay, thinks
from harness.team import ledger, magentic
from harness.threads import Threads
from harness.waiting import Gate, eventually


# Not for the whole session, because Playwright keeps an event loop running in this thread.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("example"))) as site:
        yield site


@pytest.fixture
def start(site, unstarted, serve_agent):
    unstarted.address = site.holdpoint_address
    cors = {"server": {"cors_origins": [site.origin]}}
    return lambda *pieces, **options: serve_agent(cors, *pieces, **options).holdpoint


@pytest.fixture
def visit(browser, site):
    """Opens the example in a tab of its own. A test must forgive the complaints that it expects."""
    pages = []
    with ExitStack() as opened:

        def visit(query="", key=None):
            pages.append(ChatPage(opened.enter_context(browser.new_page())))
            if key:
                pages[-1].page.add_init_script(f"sessionStorage.setItem('holdpoint-key', '{key.secret}')")
            pages[-1].page.goto(f"{site.origin}/?{query}")
            return pages[-1]

        yield visit
    assert [each for page in pages for each in page.complaints] == []


def approve_the_first_of_two(chat, model, bank):
    model.script(calls(pay("ann"), pay("bob")), says("Both are paid."))
    chat.say("Pay Ann and Bob.")
    chat.expect_card("ann")
    chat.expect_calls(PENDING, PENDING)
    assert bank.ledger == []

    chat.press("Approve")
    chat.expect_card("bob")
    chat.expect_calls("paid ann", PENDING)


def reload_and_approve_the_second(chat, model, bank):
    chat.page.reload()
    chat.expect_card("bob")
    chat.expect_calls("paid ann", PENDING)
    expect(chat.questions).to_have_text(["Pay Ann and Bob."])
    assert bank.ledger == ["pay ann"]

    chat.press("Approve")
    chat.expect_answer("Both are paid.")
    chat.expect_calls("paid ann", "paid bob")
    assert bank.ledger == ["pay ann", "pay bob"]
    assert [request.results for request in model.requests] == [[], ["paid ann", "paid bob"]]


def stop_an_answer(chat, model):
    model.script(says("Once upon a time", Gate()), says("The end."))
    chat.say("Tell a story.")
    expect(chat.answers.last).to_contain_text("Once upon a time")

    chat.press("Stop")
    expect(chat.button("Stop")).to_have_count(0)
    # This would wait behind the story for ever, had the server not been stopped.
    chat.say("A shorter one.")
    chat.expect_answer("The end.")


@pytest.mark.parametrize("killed", [False, True], ids=["reload", "kill and reload"])
def test_two_gated_calls_are_approved_one_on_each_side_of_a_reload(start, visit, model, bank, killed):
    holdpoint = start()
    chat = visit()

    approve_the_first_of_two(chat, model, bank)
    if killed:
        holdpoint.restart()
    reload_and_approve_the_second(chat, model, bank)


def test_reload_and_stop_work_with_a_plain_http_agent(start, visit, model, bank):
    holdpoint = start()
    chat = visit("via=http-agent")

    approve_the_first_of_two(chat, model, bank)
    holdpoint.restart()
    reload_and_approve_the_second(chat, model, bank)
    stop_an_answer(chat, model)


def test_reload_and_stop_work_behind_a_node_runtime_that_was_killed(start, visit, site, model, bank):
    holdpoint = start()

    with site.node_runtime():
        chat = visit("via=runtime")
        approve_the_first_of_two(chat, model, bank)
    holdpoint.restart()
    with site.node_runtime():
        reload_and_approve_the_second(chat, model, bank)
        stop_an_answer(chat, model)


def test_the_card_edits_arguments_denies_with_a_reason_and_returns_after_a_bad_edit(
    start, visit, model, bank
):
    start()
    model.script(calls(pay("<b>ann</b>", amount=500), pay("bob")))
    chat = visit()
    chat.say("Pay.")
    chat.expect_card("<b>ann</b>", "500")

    def edit(amount):
        chat.fill("Arguments", json.dumps({"to": "ann", "amount": amount}))
        chat.press("Approve with changes")

    chat.press("Edit")
    edit("lots")
    expect(chat.problem).to_contain_text("amount")
    expect(chat.cards.get_by_label("Arguments")).to_have_value(re.compile("lots"))
    edit(50)
    chat.expect_card("bob")
    expect(chat.problem).to_have_count(0)
    chat.press("Deny")
    chat.fill("Reason", "Bob was paid last week.")
    chat.press("Deny")

    chat.expect_answer("Done.")
    assert [each.arguments for each in bank.calls] == [{"to": "ann", "amount": 50}]
    assert "Bob was paid last week." in model.requests[-1].results[1]
    chat.forgive("amount")


def test_typing_gets_the_card_again_and_a_card_denied_elsewhere_gives_way(start, visit, model, bank):
    holdpoint = start()
    model.script(calls(pay("ann")), says("I did not pay."))
    chat = visit()
    chat.say("Pay.")
    chat.expect_card("ann")

    chat.say("Yes, go ahead.")
    expect(chat.problem).to_be_visible()
    expect(chat.box).to_have_value("Yes, go ahead.")
    chat.expect_card("ann")
    holdpoint.decide(holdpoint.wait_for_hold("approval")["id"], "deny")
    chat.press("Approve")

    chat.expect_answer("I did not pay.")
    expect(chat.problem).to_contain_text("this request was already decided: deny")
    assert bank.ledger == []
    chat.forgive("already decided")


def test_questions_and_unknown_outcomes_have_cards_of_their_own(start, visit, model, bank):
    holdpoint = start(tools=["bank/*", "builtin/ask_user"], interrupts="all")
    questions = [call("ask_user", question="Who?", options=["Ann", "Bob"]), call("ask_user", question="Why?")]
    model.script(calls(*questions), calls(slow_pay("ann")))
    chat = visit()
    chat.say("Pay.")

    chat.press("Ann")
    chat.fill("Your answer", "Rent.")
    chat.press("Answer")
    chat.press("Approve")
    bank.gate.wait_until_reached()
    chat.expect_calls(re.compile("Ann"), re.compile("Rent"), PENDING)
    holdpoint.restart()
    chat.press("Try again")
    chat.expect_card("Outcome unknown", "ann")
    chat.forgive("net::ERR_", "network error")
    chat.press("It failed")
    chat.fill("What went wrong?", "It bounced.")
    chat.press("Record that it failed")

    chat.expect_answer("Done.")
    who, why, payment = model.requests[-1].results
    assert ("Ann" in who, "Rent." in why, "failed: It bounced." in payment) == (True, True, True)
    assert bank.ledger == ["slow_pay ann"]


def test_a_plan_has_a_card_that_takes_feedback_and_survives_a_reload(start, visit, team):
    team.agent("clerk")
    start(team.config(), {"workflows": {"flow": magentic("clerk", plan_review=True)}})
    chat = visit("agent=flow")
    chat.say("Close the books.")

    chat.expect_card("Plan to review", "Close the books.", "plan 1")
    chat.press("Ask for changes")
    chat.fill("What should change?", "Start with March.")
    chat.press("Send feedback")
    chat.expect_card("plan 2")
    chat.page.reload()
    chat.press("Approve")

    chat.expect_answer("final 1")
    assert "Start with March." in "".join(team.manager.asked_for("plan")[-1].transcript)


def test_a_front_end_call_runs_in_the_page_while_its_gated_sibling_waits(start, visit, model, bank):
    holdpoint = start()
    model.script(calls(call("set_title", title="Rent"), pay("ann")))
    chat = visit()

    chat.say("Pay the rent.")
    expect(chat.page).to_have_title("Rent")
    eventually(lambda: b"The title is set." in holdpoint.stored_bytes(), "the result to be stored")
    chat.page.reload()
    chat.expect_calls("The title is set.", PENDING)
    chat.press("Approve")

    chat.expect_answer("Done.")
    assert (model.requests[-1].results, bank.ledger) == (["The title is set.", "paid ann"], ["pay ann"])


def test_stop_and_regenerate_work_and_repeat_no_call(start, visit, model, bank):
    start(config.rule("bank/pay", "allow"))
    model.script(calls(pay("ann")), says("Paid."), says("Ann has her money."))
    chat = visit()
    chat.say("Pay.")
    chat.expect_answer("Paid.")

    chat.answers.last.hover()
    chat.page.get_by_test_id("copilot-regenerate-button").last.click()
    chat.expect_answer("Ann has her money.")
    chat.expect_calls("paid ann")
    assert bank.ledger == ["pay ann"]

    stop_an_answer(chat, model)


def test_a_front_end_call_that_came_while_the_page_was_away_does_not_strand_the_chat(
    start, visit, model, threads
):
    holdpoint = start()
    model.script(calls(pay("ann")), calls(call("set_title", title="Paid")))
    chat = visit()
    chat.say("Pay.")
    chat.expect_card("ann")
    thread = holdpoint.decide(holdpoint.holds()[0]["id"], "approve").json()["thread_id"]
    model.wait_for_requests(2)
    threads.wait_until(thread, "waiting")

    chat.page.reload()
    chat.press("Go on")

    chat.expect_answer("Done.")
    assert "reloaded" in model.requests[-1].results[-1]


def test_a_double_click_does_not_approve_the_next_call(start, visit, model, bank):
    holdpoint = start()
    model.script(calls(pay("ann"), pay("bob")))
    chat = visit()
    chat.say("Pay Ann and Bob.")
    chat.expect_card("ann")
    # The page itself clicks as soon as the next card is there, so no slowness of the test can hide the fault.
    chat.page.evaluate("""() => new MutationObserver((_, observer) => {
        if (!document.querySelector(".card dl")?.textContent.includes("bob")) return;
        observer.disconnect();
        document.querySelector(".card .primary").click();
    }).observe(document.body, { childList: true, subtree: true })""")

    chat.press("Approve")
    chat.expect_card("bob")
    chat.button("Approve").click(trial=True)
    chat.page.mouse.down(click_count=2)
    chat.page.mouse.up(click_count=2)
    chat.press("Deny")
    chat.press("Deny")

    chat.expect_answer("Done.")
    assert ([hold["decision"]["action"] for hold in holdpoint.holds()], bank.ledger) == (
        ["deny", "approve"],
        ["pay ann"],
    )


def test_the_card_shows_and_sends_arguments_exactly(start, visit, model, bank):
    start()
    arguments = {"to": "ann\u202e", "amount": 1234567890123456789, "memo": "rent"}
    model.script(calls(pay(**arguments)))
    chat = visit()
    chat.say("Pay.")
    chat.expect_card("ann⟦U+202E⟧", "1234567890123456789")
    expect(chat.page.locator(".call")).to_contain_text("1234567890123456789")

    chat.press("Edit")
    chat.fill("Arguments", chat.cards.get_by_label("Arguments").input_value().replace("rent", "food"))
    chat.press("Approve with changes")

    chat.expect_answer("Done.")
    assert [each.arguments for each in bank.calls] == [arguments | {"memo": "food"}]


def test_a_call_is_done_only_once_holdpoint_says_so(start, visit, model, bank):
    holdpoint, gate = start(), Gate()
    model.script(calls(pay("ann")), says("I did not ", gate, "pay."))
    chat = visit()
    state = chat.page.locator(".call-state")
    chat.say("Pay.")
    chat.expect_card("ann")
    holdpoint.kill()

    chat.press("Approve")
    expect(chat.problem).to_be_visible()
    expect(state).to_have_text(PENDING)
    holdpoint.start()
    chat.press("Try again")
    chat.press("Deny")
    chat.press("Deny")

    expect(chat.answers.last).to_contain_text("I did not")
    expect(state).to_have_text("Closed")
    assert bank.calls == []
    chat.forgive("net::ERR_", "Failed to fetch")


def test_a_failure_outlasts_a_reload_and_a_refused_message_can_be_edited(start, visit, model):
    start()
    model.script(fails(400, "filtered"), says("Gladly."))
    chat = visit()
    chat.say("Something awful.")
    expect(chat.problem).to_contain_text("filtered")
    chat.page.reload()
    expect(chat.problem).to_contain_text("filtered")
    expect(chat.button("Try again")).to_be_visible()

    chat.page.once("dialog", lambda question: question.accept("Something nice."))
    chat.questions.hover()
    chat.page.get_by_test_id("copilot-edit-button").click()

    chat.expect_answer("Gladly.")
    assert model.requests[-1].texts("user") == ["Something nice."]
    chat.forgive("filtered")


def test_a_retried_model_says_so_and_its_reply_loads_nothing(start, visit, model):
    start(config.provider(max_retries=1))
    gate = Gate()
    images = '![logo](/a.png) <img src="/b.png"> ![far](https://evil.example/c.png) [go](javascript:alert(1))'
    diagram = '```mermaid\nflowchart TD\n  A@{ img: "/d.png" }\n```'
    model.script(
        fails(503), after(gate, thinks(images, says(f"**Hello.** {images} a&#x202e;b ❤️\n\n{diagram}")))
    )
    chat = visit()
    chat.say("Hi.")
    expect(chat.page.locator(".delay")).to_contain_text("attempt 2")

    gate.open()

    chat.expect_answer('<img src="/b.png"> Image: far (evil.example) go a⟦U+202E⟧b ❤️')
    expect(chat.answers.locator("[data-streamdown=strong]")).to_have_text("Hello.")
    expect(chat.answers.locator("pre")).to_contain_text("flowchart TD")
    expect(chat.answers.locator("a")).to_have_count(1)
    expect(chat.page.locator("img, image, .delay")).to_have_count(0)


def test_costly_markdown_stays_text_and_a_queued_message_outlasts_a_reload(start, visit, model):
    start(config.rule("bank/pay", "allow"))
    gate = Gate()
    table = "|a" * 512 + "\n" + "|-" * 512 + "\n" + "a\n" * 512
    replies = [">" * 3000 + " x", "- " * 2000 + "x", table, "*" * 3000 + "x" + "*" * 3000]
    model.script(*(calls(pay("ann"), text=reply) for reply in replies), after(gate, says("Late.")))
    chat = visit()
    chat.say("Hi.")
    gate.wait_until_reached()
    chat.box.fill("Queued.")
    chat.box.press("Enter")
    expect(chat.box).to_have_value("")

    chat.page.reload()

    expect(chat.box).to_have_value("Queued.")
    expect(chat.answers.locator(".plain")).to_have_text(replies)
    gate.open()
    chat.expect_answer("Late.")
    expect(chat.box).to_have_value("Queued.")
    chat.forgive("net::ERR_", "network error", "Failed to fetch")


def test_a_card_shows_its_preview_and_typed_text_outlasts_a_reload(start, visit, model, bank):
    bank.offer("quote", lambda _: f"ann has **{len(bank.calls) > 1}**")
    holdpoint = start(
        config.tool_options("pay", preview={"tool": "quote"}), config.rule("bank/quote", "allow")
    )
    model.script(calls(pay("ann")))
    chat = visit()
    chat.say("Pay.")
    chat.expect_card("from bank/quote", "ann has **False**")
    chat.press("Approve")
    chat.expect_card("has changed", "ann has **True**", "ann has **False**")
    chat.press("Deny")
    chat.fill("Reason", "Too much.")
    holdpoint.kill()
    chat.say("Unsent.")
    expect(chat.problem).to_be_visible()
    chat.box.fill("Unfinished")
    holdpoint.start()

    chat.page.reload()

    expect(chat.box).to_have_value("Unsent.\nUnfinished")
    expect(chat.cards.get_by_label("Reason")).to_have_value("Too much.")
    chat.forgive("net::ERR_", "Failed to fetch")


def test_a_teams_failed_turn_is_given_up_only_on_purpose(start, visit, team):
    team.agent("clerk", fails(400, "no credit"), fails(400, "still none"))
    team.manager.script(ledger("clerk"))
    start(team.config(), {"workflows": {"flow": magentic("clerk")}})
    chat = visit("agent=flow")
    chat.say("Close the books.")
    expect(chat.problem).to_contain_text("no credit")

    chat.say("Something else.")
    expect(chat.problem).to_contain_text("still none")
    expect(chat.box).to_have_value("Something else.")
    assert team.manager.steps.count("plan") == 1
    chat.press("Stop the turn")
    expect(chat.problem).to_have_count(0)
    chat.press("Send message")

    chat.expect_answer("final 1")
    chat.forgive("no credit", "still none")


def test_the_node_runtime_stops_a_run_with_its_callers_key(serve, site, unstarted, model, bank):
    sam = key("sam", ["run"])
    unstarted.address = site.holdpoint_address
    holdpoint = sam.on(serve(config.agent(bank.over_http()), sam, env=secrets(sam)))
    model.script(calls(pay("ann")), says("Paid."), calls(pay("bob")))

    def run(name):
        message = {"id": name, "role": "user", "content": "Pay."}
        holdpoint.http.post(
            "/agui/agent/default/run", json={"threadId": "t", "runId": name, "messages": [message]}
        )
        return holdpoint.wait_for_hold("approval")

    first = run("first")
    holdpoint.decide(first["id"], "approve")
    Threads(holdpoint).wait_until("t", "idle")
    second = run("second")

    with site.node_runtime():
        for name, status in [("first", "open"), ("second", "cancelled")]:
            reply = holdpoint.http.post(f"{site.runtime_url}/agent/default/stop/t", json={"runId": name})
            assert (reply.json()["stopped"], holdpoint.hold(second["id"])["status"]) == (
                name == "second",
                status,
            )


def test_a_customers_page_goes_on_by_itself_once_finance_approves_in_the_console(
    serve, site, browser, visit, unstarted, model, bank
):
    customer, finance = key("cus", ["run"]), key("fin", ["review"], ["finance"])
    unstarted.address = site.holdpoint_address
    rule, cors = config.rule("bank/pay", "ask", approvers=["group:finance"]), {"cors_origins": [site.origin]}
    pieces = config.agent(bank.over_http()), rule, {"server": cors}, customer, finance
    holdpoint = serve(*pieces, env=secrets(customer, finance))
    model.script(calls(pay("ann")), says("Ann is paid."))
    chat = visit(key=customer)

    chat.say("Pay Ann.")
    chat.expect_card("ann", "Waiting for finance")
    expect(chat.button("Approve")).to_be_disabled()
    with consoles(browser, holdpoint) as console:
        reviewer = console(finance)
        reviewer.rows.get_by_role("link").first.click()
        assert bank.ledger == []
        reviewer.press("Approve")

        chat.expect_answer("Ann is paid.")
    chat.expect_calls("paid ann")
    assert bank.ledger == ["pay ann"]
