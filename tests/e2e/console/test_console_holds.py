"""Each kind of hold, decided on its page in headless Chromium."""

import json

import pytest
from mcp_types import InputRequiredResult
from playwright.sync_api import Error, expect

from harness.config import rule, tool_options
from harness.replies import Call, call, pay, slow_pay
from harness.team import graph, magentic
from harness.waiting import eventually

HUGE = 2**63 + 1


def open_only_hold(console, app):
    (hold,) = app.holdpoint.holds(status="open")
    return console().open_hold(hold["id"])


def test_an_approval_shows_its_context_and_runs_only_when_pressed(console, serve_agent, bank):
    app = serve_agent(rule("bank/pay", "ask", name="large", when="args.amount > 10", expires_after="3h"))
    app.provoke(pay("ann", amount=30), input="Pay Ann her rent.")

    tab = open_only_hold(console, app)
    tab.expect_text(
        "bank/pay", "Send money.", "Pay Ann her rent.", "Held by the rule large", "args.amount > 10"
    )
    expect(tab.card).to_contain_text("Expires in 2 hours")
    expect(tab.card.locator(".entry")).to_have_text(['to "ann" text', "amount 30 number"])
    assert bank.calls == []
    tab.press("Approve")

    expect(tab.notice).to_have_text("Approved.")
    expect(tab.notice).to_be_focused()
    expect(tab.card).to_contain_text("Result paid ann")
    expect(tab.card).to_contain_text("Approved by local")
    assert [each.arguments for each in bank.calls] == [{"to": "ann", "amount": 30}]


def test_a_denial_and_a_substitute_reach_the_model_and_send_nothing(console, serve_agent, model, bank):
    app = serve_agent()
    app.provoke(pay("ann"), pay("bob"), pay("cy"))
    ann, bob, cy = reversed(app.holdpoint.holds())

    tab = console().open_hold(ann["id"])
    tab.press("Deny…")
    expect(tab.button("Approve")).to_be_disabled()
    tab.fill("Reason", "Wrong account.")
    tab.press("Deny the call")
    expect(tab.card.locator("blockquote")).to_have_text("Wrong account.")
    tab.follow("Next waiting")
    tab.press("Supply a result…")
    tab.field("It worked").check()
    tab.fill("Result", "Paid by hand.")
    tab.press("Use this result")
    expect(tab.card).to_contain_text("Result supplied by local")
    tab.open_hold(cy["id"]).press("Supply a result…")
    tab.field("It worked").check()
    tab.field("Read it as JSON").check()
    tab.fill("Result", "{")
    tab.press("Use this result")
    expect(tab.page.get_by_role("alert").filter(has_text="not valid JSON")).to_be_visible()
    tab.fill("Result", f'{{"receipt": {HUGE}}}')
    tab.press("Use this result")

    model.wait_for_requests(2)
    denied, by_hand, receipt = model.requests[-1].results
    assert ("Wrong account." in denied, by_hand, json.loads(receipt)) == (
        True,
        "Paid by hand.",
        {"receipt": HUGE},
    )
    assert (bank.calls, app.holdpoint.hold(bob["id"])["decision"]["action"]) == ([], "substitute")


def test_an_edit_shows_its_diff_and_alters_nothing_else(console, serve_agent, bank):
    app = serve_agent(tool_options("pay", bind={"payer": "caller.id"}))
    kept = {"ids": [HUGE, 1.0], "note": "\nline\r\n\u202e", "memo": "\n two ", "empty": "", "code": "1"}
    app.provoke(pay("ann", amount=HUGE, **kept))

    tab = open_only_hold(console, app)
    expect(tab.card.locator(".entry", has_text="payer")).to_have_text('payer "local" Bound')
    tab.press("Edit…")
    expect(tab.field("payer")).to_have_count(0)
    expect(tab.field("amount")).to_have_value(str(HUGE))
    expect(tab.button("Approve with changes")).to_be_disabled()
    tab.fill("amount", str(2**64))
    tab.expect_text("does not fit in 64 bits")
    tab.fill("amount", "1.5")
    tab.press("Approve with changes")
    tab.expect_text("do not fit the tool's schema")
    tab.fill("amount", str(HUGE + 2))
    expect(tab.card.locator(".diff > li")).to_have_text([f"amount Was {HUGE} number Now {HUGE + 2} number"])
    tab.press("Approve with changes")

    tab.expect_text("Approved with an edit", "paid ann")
    expected = {"to": "ann", "amount": HUGE + 2, **kept, "payer": "local"}
    assert json.dumps(bank.calls[0].arguments, sort_keys=True) == json.dumps(expected, sort_keys=True)


def test_arguments_can_be_added_and_removed_as_json_but_not_bound_ones(console, serve_agent, bank):
    app = serve_agent(tool_options("pay", bind={"payer": "caller.id"}))
    app.provoke(pay("ann", amount=3))

    tab = open_only_hold(console, app)
    tab.press("Edit…")
    tab.press("Edit as JSON")
    assert json.loads(tab.field("Arguments as JSON").input_value()) == {"to": "ann", "amount": 3}
    tab.fill("Arguments as JSON", '{"to": "ann", "payer": "eve"}')
    tab.press("Approve with changes")
    tab.expect_text("bound by the operator")
    tab.fill("Arguments as JSON", '{"to": "ann", "rush": true}')
    expect(tab.card.locator(".diff > li")).to_have_text(
        ["amount Removed 3 number", "rush Added true boolean"]
    )
    tab.press("Approve with changes")

    tab.expect_text("paid ann")
    assert bank.calls[0].arguments == {"to": "ann", "rush": True, "payer": "local"}


def test_a_question_is_a_form_drawn_from_its_schema(console, serve_workflow):
    properties = {
        "euros": {"type": "integer", "minimum": 1, "title": "Amount"},
        "method": {"enum": ["card", "credit"]},
        "urgent": {"type": "boolean"},
        "tags": {"type": "array", "items": {"enum": ["a", "b", "c"]}},
        "note": {"type": "string", "description": "The customer sees it."},
    }
    schema = {"type": "object", "properties": properties, "required": ["euros", "method"]}
    app = serve_workflow(graph({"review": {"ask": "How much?", "schema": schema}}))
    app.send("Refund the lamp.")

    tab = open_only_hold(console, app)
    tab.expect_text("How much?", '"Refund the lamp."', "At least 1", "The customer sees it.")
    tab.fill("Amount", "0")
    tab.press("Send answer")
    tab.expect_text('"method" is required.')
    tab.field("credit").check()
    tab.press("Send answer")
    tab.expect_text("does not fit the question's schema")
    tab.fill("Amount", "20")
    for label in ["No", "a", "c"]:
        tab.page.get_by_label(label, exact=True).check()
    tab.press("Send answer")

    tab.expect_text("Answered by local")
    answer = {"euros": 20, "method": "credit", "urgent": False, "tags": ["a", "c"]}
    assert app.holdpoint.holds()[0]["decision"] == {"action": "answer", "value": answer}


def test_a_servers_question_names_its_source_and_the_page_to_open(console, serve_agent, bank):
    page = {"mode": "url", "message": "Sign it.", "url": "https://bank.example/sign?id=1"}
    asks = {"inputRequests": {"sign": {"method": "elicitation/create", "params": page}}}
    results = [InputRequiredResult.model_validate(asks), "signed"]
    bank.offer("pay", lambda _: results.pop(0))
    app = serve_agent(rule("bank/pay", "allow"))
    app.provoke(pay("ann"))

    tab = open_only_hold(console, app)
    tab.expect_text("Sign it.", "the server behind bank/pay", page["url"])
    expect(tab.page.get_by_role("link", name="Open bank.example")).to_have_attribute("href", page["url"])
    tab.field("Yes").check()
    tab.press("Send answer")

    eventually(lambda: len(bank.calls) == 2, "the call to be sent again")
    assert bank.calls[1].answers["sign"]["action"] == "accept"


def test_a_plan_is_revised_approved_or_denied(console, serve_workflow, team):
    team.agent("clerk")
    app = serve_workflow(magentic("clerk", plan_review=True))
    app.send("Close the books.")

    tab = open_only_hold(console, app)
    tab.expect_text("Plan for flow", "Close the books.", "plan 1", "facts 1")
    tab.press("Ask for changes…")
    tab.fill("What should change?", "Start with March.")
    tab.press("Send feedback")
    tab.expect_text("Changes requested by local")
    tab.open_hold(app.holdpoint.wait_for_hold("plan_review")["id"]).expect_text("plan 2")
    tab.press("Approve")
    eventually(lambda: team.manager.asked_for("final"), "the team to finish")
    assert "Start with March." in "".join(team.manager.asked_for("plan")[-1].transcript)

    app.send("Close them again.")
    tab.open_hold(app.holdpoint.wait_for_hold("plan_review")["id"]).press("Deny…")
    tab.press("Deny the plan")
    tab.expect_text("Denied by local")


def test_an_unknown_outcome_says_what_is_known_and_has_no_default(console, serve_agent, model, bank):
    app = serve_agent(tool_options("slow_pay", timeout="1s"))
    app.provoke(slow_pay("ann"), slow_pay("bob"), slow_pay("cy"))
    for hold in app.holdpoint.holds():
        app.holdpoint.decide(hold["id"], "approve")
    eventually(lambda: len(app.holdpoint.holds(status="open")) == 3, "all three to time out")
    doubts = {hold["arguments"]["to"]: hold["id"] for hold in app.holdpoint.holds(status="open")}
    bank.gate.wait_until_reached(3)
    bank.offer("slow_pay", lambda args: f"paid {args['to']} again")
    # Without the short timeout, which the retry would have to beat.
    serve_agent()

    tab = console().open_hold(doubts["ann"])
    tab.expect_text("What is known", "What is not known", "Whether it took effect", '"ann"')
    expect(tab.card.locator("button:visible")).to_have_text(
        ["Enter what happened…", "Send again…", "Abandon…"]
    )
    tab.press("Send again…")
    tab.press("Send the call again")
    tab.expect_text("paid ann again")
    tab.open_hold(doubts["bob"]).press("Enter what happened…")
    tab.field("It worked").check()
    tab.fill("What really happened", "It went through.")
    tab.press("Use this result")
    tab.expect_text("Result supplied")
    tab.open_hold(doubts["cy"]).press("Abandon…")
    tab.press("Abandon the call")

    model.wait_for_requests(2)
    again, supplied, abandoned = model.requests[-1].results
    assert (again, supplied, "unknown" in abandoned) == ("paid ann again", "It went through.", True)
    assert sorted(bank.ledger) == ["slow_pay ann", "slow_pay ann", "slow_pay bob", "slow_pay cy"]


def test_a_remembered_approval_is_shown_and_revoked(console, serve_agent, bank):
    app = serve_agent()
    app = app.using(conversation=app.holdpoint.client.conversations.create().id)
    app.provoke(pay("ann"))
    tab = open_only_hold(console, app)

    tab.field("Remember for this thread").check()
    tab.press("Approve and grant")
    tab.expect_text("Its grant is in force.", "in this thread, with any arguments.", "paid ann")
    tab.follow("Thread and timeline")
    tab.expect_text("Grants in force", "The turn ended")
    app.provoke(pay("bob"))
    tab.press("Revoke")

    tab.expect_text("Covered by a grant", "local revoked the grant for pay")
    expect(tab.button("Revoke")).to_have_count(0)
    app.provoke(pay("cy"))
    tab.expect_text("Waiting for a person")
    assert bank.ledger == ["pay ann", "pay bob"]

    tab.rows.get_by_role("link").click()
    tab.field("Remember for this thread").check()
    tab.press("Approve and grant")
    tab.expect_text("paid cy")
    tab.press("Revoke")
    tab.expect_text("Its grant has ended.")


def test_an_expired_hold_offers_no_decision(console, serve_agent, bank):
    app = serve_agent(rule("bank/pay", "ask", expires_after="1s"))
    app.provoke(pay("ann"))

    tab = console().open_hold(app.holdpoint.holds()[0]["id"])

    tab.expect_text("Nobody decided before the deadline.")
    expect(tab.card.get_by_role("button")).to_have_count(0)
    assert bank.calls == []


MARKUP = "</textarea></title>\"'><img src=x onerror=alert(1)><script>alert(1)</script>{{ 7*7 }}"


def test_hostile_text_stays_text_and_nothing_hides_on_any_page(console, serve_agent, model, bank):
    schema = {"type": "object", "properties": {"mode": {"enum": [MARKUP], "description": MARKUP}}}
    bank.offer("wire", lambda _: f"{MARKUP}\u202e", schema, description=MARKUP)
    app = serve_agent(rule("bank/wire", "ask", name=MARKUP), tools=["bank/*", "builtin/ask_user"])
    deep = "bottom"
    for _ in range(60):
        deep = [deep]
    long = "a" * 20_000 + "\n" * 50 + "the end"
    arguments = {"to": "ann\u202egro\u200b", MARKUP: MARKUP, "k\u2060": "⟦U+202E⟧", "s": "1", "n": 1}
    wire = Call("wire", arguments | {"long": long, "deep": deep})
    app.provoke(wire, call("ask_user", question=MARKUP, options=[MARKUP]), input=MARKUP)
    question, approval = app.holdpoint.holds()
    tab = console(viewport={"width": 360, "height": 700})

    def expect_only_text():
        expect(tab.main).to_contain_text(MARKUP)
        expect(tab.page.locator("main img, main script")).to_have_count(0)
        assert not {"\u202e", "\u200b", "\u2060"} & set(tab.main.text_content())
        assert tab.page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    def expect_all_arguments(place):
        marks = ["⟦U+202E⟧", "⟦U+200B⟧", "⟦U+2060⟧", "⟦49 blank lines⟧"]
        expect(place.locator(".outline mark")).to_have_text(marks)
        for row in ['s "1" text', "n 1 number", '[0] "bottom" text']:
            expect(place.locator(".entry").filter(has_text=row)).to_have_count(1)
        assert place.locator(".outline").evaluate("it => it.scrollWidth <= it.clientWidth")
        shown = place.locator(".value", has_text="the end")
        assert shown.inner_text() == f'"{long}"'.replace("\n" * 50, f"\n{marks[-1]}\n")
        assert shown.evaluate("it => it.scrollHeight <= it.clientHeight && it.scrollWidth <= it.clientWidth")
        expect_only_text()

    tab.go("/").expect_text("3 more", "shortened")
    expect_only_text()
    tab.field("Select all").check()
    tab.press("Approve…")
    expect_all_arguments(tab.dialog)
    tab.page.keyboard.press("Control+Enter")
    assert tab.dialog.evaluate("it => it.scrollTop") > 0
    expect(tab.button("Approve 1 hold")).to_be_enabled()
    expect_all_arguments(tab.open_hold(approval["id"]).card)
    tab.press("Approve")
    expect(tab.card.locator(".output mark")).to_have_text("⟦U+202E⟧")
    tab.open_hold(question["id"]).page.get_by_role("radio").check()
    expect_only_text()
    tab.press("Send answer")
    model.wait_for_requests(2)
    for path in ["/threads", f"/threads/{approval['thread_id']}", "/audit"]:
        tab.go(path)
        expect_only_text()
    tab.go(f"/chat?thread={approval['thread_id']}").expect_text("Done.")
    expect_only_text()
    assert (bank.calls[0].arguments, model.requests[-1].results[1]) == (wire.arguments, MARKUP)


def test_markup_that_got_into_a_page_could_not_run(console, holdpoint):
    tab = console().go("/")

    tab.page.evaluate("document.body.setAttribute('style', 'color: red')")
    with pytest.raises(Error, match="TrustedHTML"):
        tab.page.evaluate("document.body.innerHTML = '<b></b>'")

    eventually(lambda: tab.page.title() and len(tab.complaints) == 2, "both violations to be reported")
    tab.complaints.clear()
