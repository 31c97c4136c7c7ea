"""Conversations that outgrow their model's window. The model refuses a call without its result."""

import json
from contextlib import closing

from openresponses_types.types import CompactResource

from harness import config
from harness.app import error_in, refused
from harness.dialects import MessagesModel
from harness.items import (
    approval_requests,
    approve_all,
    assistant,
    deny,
    function,
    function_calls,
    function_output,
    hold_id,
    replay,
    user,
)
from harness.replies import Reply, call, calls, fails, pay, says
from harness.team import ledger, magentic
from harness.threads import conversation, ok, said
from harness.windows import Window, page, recap


def initials(request):
    return "".join(text[0] for text in request.texts("user") if "word" in text)


def test_a_refusal_leads_to_a_summary_that_is_made_once_and_counted(serve_agent, model, bank, threads):
    app, window = serve_agent(instructions="Be brief."), Window(model, 8000)
    paused = app.provoke(pay("ann"), pay("bob"))
    _, bob = approval_requests(paused)
    response = app.send([approve_all(paused)[0], deny(bob, "Not Bob.")], after=paused)
    tokens = paused.usage.input_tokens + response.usage.input_tokens

    for name in "abcdefghij":
        response = app.send(page(name), after=response)
        tokens += response.usage.input_tokens

    assert 1 <= len(window.refused) <= 2
    last, summaries = model.requests[-1], len(window.summaries)
    assert f"summary {summaries}" in recap(last)
    assert 'pay({"to":"ann"}): ran' in recap(last)
    assert 'pay({"to":"bob"}): denied, and did not run (reason: "Not Bob.")' in recap(last)
    assert not any("summary 1" in text for text in last.texts("system") + last.texts("user"))
    assert [request.tool_names for request in window.summaries] == [[]] * summaries
    [usage] = ok(app.holdpoint.http.get("/api/v1/usage", params={"by": "agent"}))["data"]
    assert usage["input_tokens"] == tokens == 10 * (12 + summaries)

    thread = threads.newest()
    assert len([text for text in said(threads.show(thread)) if "word" in text]) == 10
    assert f"summary {summaries}" in app.holdpoint.http.get(f"/threads/{thread}").text
    app.holdpoint.restart()
    app.send("Thanks.", after=response)
    assert (recap(model.requests[-1]), len(window.summaries)) == (recap(last), summaries)
    assert bank.ledger == ["pay ann"]


def test_a_summary_follows_forks_and_exports_and_gives_way_to_a_deletion(
    serve_agent, model, threads, elsewhere
):
    app, window = serve_agent(config.provider(context_window=4000)), Window(model)
    client = app.holdpoint.client
    chat = client.conversations.create().id
    for name in "abcdef":
        app.send(page(name), conversation=chat)
    thread, shown, summaries = threads.newest(), recap(model.requests[-1]), len(window.summaries)
    assert "summary" in shown

    app.send("A fork.", conversation=conversation(threads.fork(thread)))
    assert recap(model.requests[-1]) == shown
    early = threads.fork(thread, threads.checkpoint(thread, "ended"))
    app.send("An early fork.", conversation=conversation(early))
    assert (recap(model.requests[-1]), initials(model.requests[-1])) == ("", "a")

    other = elsewhere()
    other.take(threads.export(thread))
    other.holdpoint.client.responses.create(model="default", input="Elsewhere.", conversation=chat)
    assert (recap(model.requests[-1]), len(window.summaries)) == (shown, summaries)

    first = client.conversations.items.list(chat, order="asc").data[0]
    client.conversations.items.delete(first.id, conversation_id=chat)
    app.send(page("g"), conversation=chat)
    again = "".join(request.texts("user")[0] for request in window.summaries[summaries:])
    assert ('"b word' in again, '"a word' in again, 'summary 1"' in again) == (True, False, False)


def test_a_rewind_falls_back_to_the_messages_before_it(open_chat, model):
    tab, window = open_chat(context_budget=3000), Window(model)
    for name in "abcdef":
        tab.say(page(name))
    assert "summary" in recap(model.requests[-1])
    summaries = len(window.summaries)

    tab.messages = tab.messages[:2]
    tab.say("Instead.")

    assert model.requests[-1].transcript == [f"user: {page('a')}", "assistant: Done.", "user: Instead."]
    assert len(window.summaries) == summaries


def test_a_long_turn_keeps_its_task_and_an_oversized_result_is_cut(serve_agent, model, bank):
    bank.offer("pay", lambda arguments: page(arguments["to"]) * (50 if arguments["to"] == "big" else 1))
    app, window = serve_agent(config.rule("bank/pay", "allow"), context_budget=3000), Window(model)
    model.script(*[calls(pay(name)) for name in "abcdefgh"])

    done = app.send("Pay them all.")

    last = model.requests[-1]
    assert last.texts("user")[0] == "Pay them all."
    listed = [name for name in "abcdefgh" if f'pay({{"to":"{name}"}}): ran' in recap(last)]
    assert listed
    assert listed + [result[0] for result in last.results] == list("abcdefgh")
    assert len(window.summaries) <= 4

    done = app.provoke(pay("big"), after=done)
    cut = model.requests[-1].results[-1]
    assert 3000 < len(cut) < 8000
    assert cut.endswith("left out to save space.]")
    assert next(item.output for item in done.output if item.type == "mcp_call") == page("big") * 50


def test_no_failure_ends_the_conversation_and_an_outage_loses_nothing(serve_agent, model):
    app, window = serve_agent(config.provider(max_retries=0)), Window(model, 8000)
    app = app.using(conversation=app.holdpoint.client.conversations.create().id)
    for name in "ab":
        app.send(page(name))

    window.summary = fails(500)
    model.script(fails(500))
    error_in(app.post(page("c") * 2), 502)
    window.summary = None
    app.send("Again.")
    assert "summary" in recap(model.requests[-1])
    assert '"a word' in window.summaries[1].texts("user")[0]

    window.summary = fails(400, "No summaries.")
    for name in "defg":
        app.send(page(name))
    assert "user: e word" in recap(model.requests[-1])

    window.summary = None
    for _ in range(4):
        with refused(400, code="context_length_exceeded"):
            app.send(page("h") * 10)
    assert app.send("Sorry.").output_text == "Done."

    # An oversized message says nothing about how much the model can read.
    app.send([user(page("a")), assistant("Yes."), user("Well?")], conversation=None)
    assert initials(model.requests[-1]) == "a"


def test_a_refused_request_or_a_rate_limit_leaves_no_mark(serve_agent, model):
    app, window = serve_agent(), Window(model, 20_000)
    client = app.holdpoint.client
    chat = client.conversations.create().id
    for name in "abcdef":
        app.send(page(name), conversation=chat)

    for fields in [{"code": "invalid_value", "param": "response_format"}, {}]:
        error = {"message": "'prompt is too long > 256' is not a valid schema", **fields}
        model.script(Reply([json.dumps({"error": error}).encode()], 400))
        error_in(app.post(page("x") * 2), 400)
    with refused(400, code="context_length_exceeded"):
        app.send(page("x") * 40, conversation=chat)
    oversized = client.conversations.items.list(chat, order="desc").data[0]
    client.conversations.items.delete(oversized.id, conversation_id=chat)
    app.send("Next.", conversation=chat)
    assert (initials(model.requests[-1]), window.summaries) == ("abcdef", [])

    window.summary = fails(429)
    app.send(page("g") * 4, conversation=chat)
    assert "user: " in recap(model.requests[-1])
    window.summary, failed = None, len(window.summaries)
    app.send("Again.", conversation=chat)
    assert page("a")[:500] in window.summaries[failed].texts("user")[0]


def test_a_compacted_response_lists_its_calls_from_the_log(serve_agent, model):
    app, _ = serve_agent(), Window(model)
    paused = app.provoke(pay("ann"), pay("bob"))
    ann, bob = approval_requests(paused)
    ok(app.holdpoint.decide(hold_id(ann), "substitute", value="Skipped."))
    done = app.send([deny(bob, "Not Bob.")], after=paused)

    compacted = app.holdpoint.client.responses.compact(model="default", previous_response_id=done.id)
    app.send([*compacted.output, user("Go on.")])

    assert 'pay({"to":"ann"}): answered by a person' in recap(model.requests[-1])
    assert 'pay({"to":"bob"}): denied, and did not run (reason: "Not Bob.")' in recap(model.requests[-1])


def test_a_request_chooses_what_happens_to_old_messages(serve_agent, model):
    app, window = serve_agent().using(store=False), Window(model, 8000)
    history = [{"role": "system", "content": "Be kind."}, *[user(page(name)) for name in "abcdef"]]

    with refused(400, code="context_length_exceeded"):
        app.send(history, truncation="disabled")
    assert app.send(history, truncation="auto").truncation == "auto"
    assert (window.summaries, initials(model.requests[-1])[-1]) == ([], "f")
    assert model.requests[-1].texts("system")[0].startswith("The start of this conversation")
    assert "Be kind." in model.requests[-1].texts("system")[0]

    app.send(history)
    summaries = len(window.summaries)
    app.send([*history, assistant("Done."), user("Thanks.")])
    assert 1 < len(window.summaries) == summaries

    managed = app.using(context_management=[{"type": "compaction", "compact_threshold": 1000}])
    response = managed.send([*history[:3], assistant("Done."), user("Next.")])
    assert [item.type for item in response.output] == ["compaction", "message"]
    sent = model.requests[-1].transcript
    for earlier in ([], history[:3]):
        app.send([*earlier, *replay(response), user("More.")])
        assert model.requests[-1].transcript == [*sent, "assistant: Done.", "user: More."]

    error_in(app.post("Hi.", truncation="middle"), 400, param="truncation")
    error_in(app.post("Hi.", context_management=[{"type": "other"}]), 400, param="context_management[0].type")


def test_a_client_compacts_and_counts_its_own_history(serve_agent, model, bank):
    app, window = serve_agent(config.provider(max_retries=0)), Window(model)
    responses, post = app.holdpoint.client.responses, app.holdpoint.http.post
    paused = app.provoke(pay("ann"), input=[{"role": "developer", "content": "Be kind."}, user(page("a"))])
    with refused(400, "waits"):
        responses.compact(model="default", previous_response_id=paused.id)
    asked = app.send(approve_all(paused), after=paused)
    asked = app.provoke(call("beep"), input="Beep.", after=asked, tools=[function("beep")])
    result = function_output(function_calls(asked)[0], "Beeped.")

    request = {"model": "default", "previous_response_id": asked.id, "input": [result]}
    first = CompactResource.model_validate(ok(post("/v1/responses/compact", json=request)))
    assert first.usage.input_tokens == 10
    assert "Beeped." in window.summaries[0].texts("user")[0]
    items = [item.model_dump(mode="json", exclude_none=True) for item in first.output]
    second = responses.compact(
        model="default", input=[*items, user("Go on."), assistant("Yes."), user("Well?")]
    )
    app.send(second.output)

    last = model.requests[-1]
    assert "summary 1" in window.summaries[1].texts("user")[0]
    assert all(words in recap(last) for words in ["summary 2", 'pay({"to":"ann"}): ran', "beep({}): ran"])
    assert ("Be kind." in last.texts("system")[0], last.texts("user")[-1]) == (True, "Well?")
    assert bank.ledger == ["pay ann"]

    asked_before = len(model.requests)
    short = responses.input_tokens.count(model="default", input=second.output).input_tokens
    assert 0 < short < responses.input_tokens.count(**request).input_tokens < 2000
    assert len(model.requests) == asked_before

    error_in(post("/v1/responses/compact", json={"input": "Hi."}), 400, param="model")
    for route in ("compact", "input_tokens"):
        error_in(post(f"/v1/responses/{route}", json={"model": None}), 400, "is required", param="model")
    foreign = {"type": "compaction", "encrypted_content": "gAAAAA"}
    error_in(app.post([foreign]), 400, param="input[0].encrypted_content")
    window.summary = fails(500)
    error_in(
        post("/v1/responses/compact", json={"model": "default", "input": [user("A."), assistant("B.")]}), 502
    )


def test_signatures_go_stale_only_at_a_compaction(serve_agent):
    with closing(MessagesModel()) as model:
        app = serve_agent(config.provider(api=model.api, base_url=model.url), context_budget=4000)
        response = None
        for number in range(30):
            response = app.send(f"Message {number}.{' word' * 100}", after=response, truncation="auto")

    assert "Message 0." not in json.dumps(model.requests[-1].body)
    assert 1 <= model.stale_signatures <= 3
    assert model.refusals == []


def test_a_team_shares_one_summary_and_each_member_keeps_its_own_calls(serve_workflow, team, model):
    window = Window(model)
    reports = [says(page(f"Report {number}")) for number in range(8)]
    clerk = team.agent("clerk", calls(pay("ann")), *reports, tools=["bank/*"], context_budget=3000)
    team.manager.script(*[ledger("clerk")] * 8)
    flow = magentic("clerk", context_budget=3000)

    serve_workflow(flow, config.rule("bank/pay", "allow")).send("Audit the books.")

    last = team.manager.asked_for("progress")[-1]
    task, plan, *_ = last.texts("user")
    assert (task, plan.endswith("plan 1")) == ("Audit the books.", True)
    assert ["Report 0" in str(last.messages), "Report 7" in str(last.messages)] == [False, True]
    assert ["pay(" in recap(request) for request in (clerk.requests[-1], last)] == [True, False]
    material = [request.texts("user")[0] for request in window.summaries]
    assert sum("Report 0" in text for text in material) == 1
    assert not any("paid ann" in text for text in material)
