"""The Messages and Responses APIs, on providers that refuse a history with its reasoning amiss."""

import json
from contextlib import closing
from dataclasses import replace

import pytest
from mcp_types import CallToolResult, ImageContent

from harness import config
from harness.app import App, refused
from harness.dialects import THOUGHT, MessagesModel, ResponsesModel
from harness.items import (
    approval_requests,
    approve,
    approve_all,
    deny,
    function,
    function_calls,
    function_output,
    outline,
    replay,
    user,
)
from harness.model import Model
from harness.replies import HangUp, Reply, after, calls, pay
from harness.waiting import Gate


@pytest.fixture(params=[MessagesModel, ResponsesModel], ids=lambda kind: kind.api)
def thinker(request):
    with closing(request.param()) as thinker:
        yield thinker
    assert thinker.refusals == []


def provider(model: Model, **options):
    return config.provider(api=model.api, base_url=model.url, **options)


@pytest.fixture
def app(serve_agent, thinker) -> App:
    return serve_agent(provider(thinker))


def actions(response):
    return [line for line in outline(response) if line != "reasoning"]


@pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
def test_reasoning_goes_back_whole_after_a_crash_during_the_pause(app, thinker, bank, streams):
    app = replace(app, streams=streams)
    thinker.script(thinker.reply("Paying.", pay("ann"), pay("bob")))
    paused = app.send("Pay.")
    assert actions(paused) == ["say Paying.", "ask pay ann", "ask pay bob"]
    assert (paused.usage.input_tokens, paused.usage.output_tokens) == (10, 5)
    ann, bob = approval_requests(paused)

    app.holdpoint.restart()
    done = app.send([approve(ann), deny(bob), user("Is it done?")], after=paused)
    app.holdpoint.restart()
    app.send("Thanks.", after=done)

    assert (done.output_text, bank.ledger) == ("Done.", ["pay ann"])
    assert [json.dumps(request.body).count(THOUGHT) for request in thinker.requests] == [0, 1, 2]


def test_reasoning_is_kept_from_another_model_of_the_same_provider(app, thinker):
    thinker.script(thinker.reply("Paying.", pay("ann")))
    paused = app.send("Pay.")

    other = app.send("Thanks.", after=app.send(approve_all(paused), after=paused), model="local/other")

    assert other.output_text == "Done."
    assert THOUGHT not in json.dumps(thinker.requests[-1].body)


def test_a_pause_outlives_a_change_of_api_in_either_direction(serve_agent, app, thinker, model, bank):
    thinker.script(thinker.reply("Paying.", pay("ann")))
    first = app.send("Pay.")

    model.script(calls(replace(pay("bob"), id="pay:0")))
    second = serve_agent().send(approve_all(first), after=first)
    assert model.requests[0].transcript[1:] == ["assistant: Paying. pay(to=ann)", "tool: paid ann"]
    assert model.requests[0].messages[1].keys() == {"role", "content", "tool_calls"}

    done = serve_agent(provider(thinker)).send(approve_all(second), after=second)
    assert (done.output_text, bank.ledger) == ("Done.", ["pay ann", "pay bob"])


@pytest.mark.parametrize("thinker", [MessagesModel], indirect=True)
def test_a_signature_that_has_gone_stale_costs_one_refusal_and_not_one_each_turn(serve_agent, app, thinker):
    response = app.send("One.")
    for text in ["Two.", "Three.", "Four."]:
        response = serve_agent(provider(thinker), instructions="Be brief.").send(text, after=response)

    assert thinker.stale_signatures == 1
    assert [json.dumps(request.body).count(THOUGHT) for request in thinker.requests] == [0, 1, 0, 1, 2]


def test_a_tools_image_reaches_the_model_as_an_image(app, thinker, bank):
    image = ImageContent(type="image", data="BwcH", mime_type="image/png")
    bank.offer("pay", lambda _: CallToolResult(content=[image]))
    thinker.script(thinker.reply("Paying.", pay("ann")))
    paused = app.send("Pay.")

    app.send(approve_all(paused), after=paused)

    match thinker.requests[1].body:
        case {"messages": [*_, {"content": [{"content": [sent]}]}]}:
            assert sent["source"] == {"type": "base64", "media_type": "image/png", "data": "BwcH"}
        case body:
            assert body["input"][-1]["output"][0]["image_url"] == "data:image/png;base64,BwcH"


@pytest.mark.parametrize("thinker", [MessagesModel], indirect=True)
def test_anthropics_variables_are_enough_to_set_up_the_messages_api(unstarted, thinker):
    unstarted.config_path.write_text("")
    unstarted.env = {"ANTHROPIC_API_KEY": "sk-ant-1", "ANTHROPIC_BASE_URL": thinker.url.removesuffix("v1")}
    unstarted.start()

    assert unstarted.client.responses.create(model="claude", input="Hi").output_text == "Done."

    assert thinker.requests[0].headers["x-api-key"] == "sk-ant-1"
    assert "anthropic/scripted" in [model.id for model in unstarted.client.models.list()]


@pytest.mark.parametrize("kind", [Model, MessagesModel, ResponsesModel], ids=lambda kind: kind.api)
def test_a_bad_stream_ends_with_its_cause_and_the_thread_goes_on(serve_agent, bank, kind):
    with closing(kind()) as model:

        def payment(to):
            return (lambda _: calls(pay(to))) if kind is Model else model.reply("Paying.", pay(to))

        def unfinished(*ending):
            return lambda request: Reply([*payment("eve")(request).parts[:-3], *ending])

        app = serve_agent(provider(model))
        model.script(payment("ann"))
        paused, healthy = app.send("Pay."), model.otherwise

        def fails_with(step, words):
            # Not a script, in which a request that timed out before it was sent would leave its step.
            model.otherwise = step
            with refused(424, words):
                app.send(approve_all(paused), after=paused)

        fails_with(unfinished(), "ended its stream in mid-reply")
        fails_with(unfinished(HangUp()), "broke off its reply")
        fails_with(unfinished(b'data: {"type": \n\n'), "cannot be read")
        fails_with(unfinished(b"data: ", *[b"x" * 2**20] * 17), "an event of more than 16 MiB")
        serve_agent(provider(model, idle_timeout="300ms"))
        fails_with(after(Gate(), Reply([])), "was silent for 300ms")
        fails_with(unfinished(Gate()), "was silent for 300ms")
        serve_agent(provider(model, timeout="300ms"))
        fails_with(unfinished(*[b":\n\n"] * 10**6), "did not finish within 300ms")

        model.otherwise = healthy
        done = serve_agent(provider(model)).send(approve_all(paused), after=paused)

    assert (done.output_text, bank.ledger, model.refusals) == ("Done.", ["pay ann"], [])
    assert "eve" not in json.dumps(model.requests[-1].body)


@pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
def test_a_client_that_stores_nothing_carries_the_reasoning_itself(serve, thinker, streams):
    options = {"tools": [function("pay")], "store": False, "include": ["reasoning.encrypted_content"]}
    app = App(serve(provider(thinker)), thinker, {"model": config.MODEL, **options}, streams)
    thinker.script(thinker.reply("Paying.", pay("ann")))
    paused = app.send("Pay.")

    app.send([user("Pay."), *replay(paused), function_output(function_calls(paused)[0], "paid")])

    assert [json.dumps(request.body).count(THOUGHT) for request in thinker.requests] == [0, 1]
    assert b"Paying." not in app.holdpoint.stored_bytes()
