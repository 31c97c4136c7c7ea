"""A provider that refuses, filters or cuts off a reply, on each of the three APIs."""

import json
from contextlib import closing

import pytest

from harness import config
from harness.app import refused
from harness.dialects import MessagesModel, ResponsesModel, named_event
from harness.items import approve_all, ending, outline
from harness.model import Model
from harness.replies import DONE, HangUp, Reply, after, call, calls, chunk, event, pay, says, slow_pay
from harness.team import graph, orchestration, paying
from harness.waiting import Gate, eventually, in_background

ALLOW = config.rule("bank/*", "allow")
RETRIES = config.provider(max_retries=2)
STOP = "misalignment_policy_violation"


@pytest.fixture(params=[Model, MessagesModel, ResponsesModel], ids=lambda kind: kind.api)
def provider(request):
    with closing(request.param()) as provider:
        yield provider
    assert provider.refusals == []


@pytest.fixture
def open_app(serve_agent, provider):
    return lambda *pieces: serve_agent(
        config.provider(api=provider.api, base_url=provider.url), RETRIES, *pieces
    )


def replies(provider, text, *wanted):
    return (lambda _: calls(*wanted, text=text)) if provider.api == "chat" else provider.reply(text, *wanted)


def stopped(provider, why, text, *wanted):
    """A reply with whole calls that ends for this reason, `content_filter` or `max_output_tokens`."""

    def step(request):
        parts = replies(provider, text, *wanted)(request).parts
        is_filtered = why == "content_filter"
        match provider.api:
            case "chat":
                return Reply([*parts[:-3], chunk({}, why if is_filtered else "length"), DONE])
            case "anthropic":
                delta = {"stop_reason": "refusal" if is_filtered else "max_tokens"}
                return Reply([*parts[:-2], named_event("message_delta", delta=delta), parts[-1]])
        response = {"status": "incomplete", "incomplete_details": {"reason": why}}
        return Reply([*parts[:-1], named_event("response.incomplete", response=response)])

    return step


def error(status, code, message="Blocked."):
    body = json.dumps({"error": {"type": "invalid_request_error", "code": code, "message": message}})
    return Reply([body.encode()], status, {"content-type": "application/json"})


def error_in_stream(provider, code):
    fields = {"code": code, "message": "Blocked."}
    if provider.api == "responses":
        return Reply([named_event("response.failed", response={"status": "failed", "error": fields})])
    return Reply([event({"type": "error", "error": fields})])


def chat_reply(*wanted, ending):
    return Reply([*calls(*wanted).parts[:-3], *ending])


@pytest.mark.parametrize("rules", [ALLOW, {}], ids=["allowed", "gated"])
def test_no_call_of_a_refused_reply_is_run_or_offered(open_app, provider, bank, rules):
    app = open_app(rules)
    provider.script(stopped(provider, "content_filter", "Paying.", pay("eve"), pay("mal")))

    response = app.send("Pay.")

    assert ending(response) == "incomplete content_filter"
    assert (bank.calls, app.holdpoint.holds(), len(provider.requests)) == ([], [], 1)


def test_a_refused_turn_is_left_out_from_then_on_but_its_calls_are_not_forgotten(open_app, provider, bank):
    app = open_app(ALLOW)
    first = app.send("Harmless.")
    provider.script(replies(provider, "First Ann.", pay("ann")), stopped(provider, "content_filter", "Half"))
    blocked = app.send("Forbidden.", after=first)

    response = app.send("Something else.", after=blocked)
    app.holdpoint.restart()
    app.send("And more.", after=response)

    assert (response.output_text, bank.ledger) == ("Done.", ["pay ann"])
    for request in provider.requests[-2:]:
        sent = json.dumps(request.body)
        assert not any(words in sent for words in ["Forbidden.", "First Ann.", "Half"])
        assert all(words in sent for words in ["Harmless.", "Something else.", "filter refused it", "- pay("])


def test_the_last_call_before_the_output_limit_is_not_run_even_if_it_looks_whole(open_app, provider, bank):
    provider.script(stopped(provider, "max_output_tokens", "Paying.", pay("bob", amount=10)))

    assert (ending(open_app(ALLOW).send("Pay.")), bank.calls) == ("incomplete max_output_tokens", [])


def test_the_calls_before_that_one_are_run(serve_agent, model, bank):
    model.script(stopped(model, "max_output_tokens", "Paying.", pay("ann"), pay("bob", amount=10)))

    serve_agent(ALLOW).send("Pay.")

    assert bank.ledger == ["pay ann"]


@pytest.mark.parametrize("code", [STOP, "bio_policy"])
def test_a_safety_stop_is_not_retried_and_the_client_gets_its_code(open_app, provider, bank, code):
    app = open_app(ALLOW)
    provider.otherwise = replies(provider, "Paying.", pay("eve"))

    for stop in [error(403, code), error(500, code), error_in_stream(provider, code)]:
        provider.script(stop)
        with refused(400, "Blocked.", code=code) as refusal:
            app.send("Pay.")
        with refused(400, code=code):
            app.send([], previous_response_id=refusal.error["response_id"])

    assert app.retrieve(refusal.error["response_id"]).error.code == code
    assert (len(provider.requests), bank.calls) == (3, [])


@pytest.mark.parametrize("code", ["invalid_image", "data_residency_mismatch", "content_filter"])
def test_other_lasting_codes_in_a_stream_are_passed_on_at_once(open_app, provider, code):
    provider.script(error_in_stream(provider, code))

    with refused(400, "Blocked.", code=code):
        open_app().send("Look.")

    assert len(provider.requests) == 1


def test_a_safety_stop_closes_the_holds_of_the_whole_turn_and_starts_nothing_more(serve_workflow, team, bank):
    stop = Gate()
    team.agent("gated", calls(pay("ann")), tools=["bank/*"])
    busy = team.agent(
        "busy", calls(slow_pay("bob"), call("lookup", to="cy")), tools=["bank/*"], tool_execution="in_order"
    )
    team.agent("rogue", after(stop, error(403, STOP)))
    rules = config.rule("bank/pay", "ask"), ALLOW
    app = serve_workflow(orchestration("concurrent", "gated", "busy", "rogue"), *rules)
    response = in_background(app.post, "Go.")
    hold = app.holdpoint.wait_for_hold("approval")
    eventually(lambda: bank.calls, "the slow payment")

    stop.open()
    assert response.result().json()["error"]["code"] == STOP
    bank.gate.open()
    app.holdpoint.restart()

    assert app.holdpoint.decide(hold["id"], "approve").json()["error"]["code"] == "hold_cancelled"
    assert (app.holdpoint.holds(status="open"), bank.ledger, len(busy.requests)) == ([], ["slow_pay bob"], 1)


def test_a_graph_handles_a_filtered_prompt_but_not_a_safety_stop(serve_workflow, team, bank):
    team.agent("reader", error(400, STOP), error(400, "content_filter"))
    app = serve_workflow(graph({"read": {"agent": "reader", "on_error": "pay"}, "pay": paying("ann")}), ALLOW)

    with refused(400, code=STOP):
        app.send("Go.")
    assert bank.calls == []

    app.send("Go.")
    assert bank.ledger == ["pay ann"]


def test_after_a_safety_stop_the_provider_still_sees_the_whole_thread(serve_agent, model):
    app = serve_agent()
    model.script(error(403, STOP))
    with refused(400) as refusal:
        app.send("One.")

    assert app.send("Two.", previous_response_id=refusal.error["response_id"]).output_text == "Done."
    assert model.requests[1].transcript == ["user: One.", "user: Two."]


def test_a_filtered_prompt_is_asked_again_as_it_was_and_left_out_once_the_user_goes_on(serve_agent, model):
    app = serve_agent()
    chain = {"conversation": app.holdpoint.client.conversations.create().id}
    model.script(error(400, "content_filter"), error(400, "content_filter"))
    for input in ["Forbidden.", []]:
        with refused(400, code="content_filter"):
            app.send(input, **chain)

    app.send("Something else.", **chain)

    assert [request.texts("user") for request in model.requests] == [["Forbidden."]] * 2 + [
        ["Something else."]
    ]


def test_what_a_delegate_was_stopped_from_saying_is_not_passed_on(serve_agent, model, bank):
    helper = {"agents": {"helper": {"model": config.MODEL, "tools": ["bank/*"]}}}
    app = serve_agent(helper, ALLOW, tools=["agents/helper"])
    model.script(calls(call("helper", task="Pay.")), stopped(model, "content_filter", "Half", pay("eve")))

    app.send("Pay.")

    assert "content filter stopped helper" in model.requests[2].results[0]
    assert ("Half" in model.requests[2].results[0], bank.calls) == (False, [])


@pytest.mark.parametrize(
    "last",
    [
        [chunk({}, "content_filter: PROHIBITED_CONTENT"), DONE],
        [chunk({}, "SAFETY"), DONE],
        [chunk({}, "content_filter"), chunk({}, "stop"), DONE],
        [chunk({}, "content_filter"), event({"error": {"message": "overloaded"}})],
        [chunk({}, "content_filter"), chunk({"content": "More"})],
        [chunk({}, "content_filter"), b"data: {\n\n", HangUp()],
        [event({"choices": [{"finish_reason": "stop", "native_finish_reason": "refusal"}]}), DONE],
        [chunk({"refusal": "I cannot."}, "stop"), DONE],
    ],
    ids=[
        "gemini",
        "upper case",
        "then stop",
        "then an error",
        "then more",
        "then junk",
        "gateway",
        "refusal",
    ],
)
def test_a_filter_is_final_however_it_is_reported(serve_agent, model, bank, last):
    model.script(chat_reply(pay("eve"), ending=last), calls(pay("eve")))

    response = serve_agent(ALLOW, RETRIES).send("Pay.")

    assert (ending(response), len(model.requests), bank.calls) == ("incomplete content_filter", 1, [])


@pytest.mark.parametrize("reason", ["function_call_filter: MALFORMED_FUNCTION_CALL", "watchdog"])
def test_calls_that_end_for_a_bad_or_unknown_reason_are_asked_for_again(serve_agent, model, bank, reason):
    model.script(chat_reply(pay("eve"), ending=[chunk({}, reason), DONE]), calls(pay("ann")))

    assert outline(serve_agent(ALLOW, RETRIES).send("Pay.")) == ["completed pay ann", "say Done."]
    assert bank.ledger == ["pay ann"]


def test_a_chat_is_told_the_code_and_goes_on_without_the_refused_turn(tab, model):
    model.script(error(403, STOP), Reply([chunk({"content": "Half"}, "content_filter"), DONE]), says("Fine."))

    assert [each["code"] for each in tab.say("One.", fails=True).all("RUN_ERROR")] == [STOP]
    tab.say("Forbidden.")
    tab.say("Something else.")

    assert model.requests[2].texts("user") == ["Something else."]
    assert tab.transcript[-4:] == [
        "user: Forbidden.",
        "assistant: Half",
        "user: Something else.",
        "assistant: Fine.",
    ]


def test_a_repeated_approval_does_not_retry_a_safety_stop(serve_agent, model, bank):
    app = serve_agent()
    paused = app.provoke(pay("ann"))
    model.script(error(403, STOP))
    model.otherwise = calls(pay("eve"))

    for _ in range(2):
        with refused(400, code=STOP):
            app.send(approve_all(paused), after=paused)

    assert (bank.ledger, len(model.requests)) == (["pay ann"], 2)


def test_going_back_to_a_refused_message_asks_that_message_again(tab, model):
    model.script(Reply([chunk({"content": "Half"}, "content_filter"), DONE]))
    tab.say("Forbidden.")
    tab.say("Something else.")

    del tab.messages[1:]
    tab.run()

    assert model.requests[2].transcript == ["user: Forbidden."]


def test_a_turn_that_a_workflows_member_was_refused_is_left_out_for_the_whole_team(
    serve_workflow, team, model
):
    writer = team.agent("writer", says("Draft."))
    editor = team.agent("editor", stopped(model, "content_filter", "Half"))
    app = serve_workflow(orchestration("sequential", "writer", "editor"))
    blocked = app.send("Forbidden.")
    assert ending(blocked) == "incomplete content_filter"

    app.send("Something else.", after=blocked)

    assert writer.requests[1].transcript[1:] == ["user: Something else."]
    assert "Forbidden." not in json.dumps(editor.requests[1].body)
