"""Custom tools, refusals, and references to a client's own items."""

import json
from contextlib import closing

import pytest

from harness import config, events
from harness.app import App, refused
from harness.dialects import MessagesModel, ResponsesModel, named_event
from harness.items import approve_all, assistant, replay, user
from harness.model import Model
from harness.replies import DONE, Reply, call, calls, chunk, pay

PATCH = '*** Begin Patch\n+print("hi")\n*** End Patch'
GRAMMAR = {"type": "grammar", "syntax": "lark", "definition": 'start: "*** Begin Patch" /(.|\\n)+/'}
TOOL = {"type": "custom", "name": "apply_patch", "description": "Edits files.", "format": GRAMMAR}


def output_of(made):
    return {"type": "custom_tool_call_output", "call_id": made.call_id, "output": "Patched."}


def reference(item_id):
    return {"type": "item_reference", "id": item_id}


def inputs_of(app, response):
    return list(app.holdpoint.client.responses.input_items.list(response.id, order="asc"))


@pytest.mark.parametrize("kind", [Model, MessagesModel, ResponsesModel], ids=lambda kind: kind.api)
def test_a_custom_tool_takes_plain_text_with_every_provider_api(serve, kind):
    with closing(kind()) as model:
        holdpoint = serve(config.provider(api=model.api, base_url=model.url))
        app = App(holdpoint, model, {"model": config.MODEL, "tools": [TOOL]}, streams=True)
        for store in (True, False):
            patch = call("apply_patch", input=PATCH)
            model.script(calls(patch) if kind is Model else model.reply("Patching.", patch))
            asked = app.send("Fix it.", store=store, include=["reasoning.encrypted_content"])
            made = asked.output[-1]
            assert (made.type, made.name, made.input) == ("custom_tool_call", "apply_patch", PATCH)
            assert asked.tools[0].to_dict() == TOOL

            history, after = ([], asked) if store else ([user("Fix it."), *replay(asked)], None)
            done = app.send([*history, output_of(made)], after=after)

            sent = model.requests[-1].body
            assert (done.output_text, "Patched." in json.dumps(sent)) == ("Done.", True)
            assert json.dumps(GRAMMAR["definition"])[1:-1] in json.dumps(sent["tools"])
            called, result = inputs_of(app, done)[-2:]
            assert (called.type, called.input, result.type) == (made.type, PATCH, "custom_tool_call_output")
    assert model.refusals == []


def test_a_call_that_lacks_its_text_or_that_a_rule_denies_goes_back_to_the_model(serve, model):
    holdpoint = serve(config.rule("client/files::apply_patch", "deny", when='args.input.contains("Delete")'))
    tools = [{"type": "namespace", "name": "files", "tools": [TOOL]}]
    choice = {"type": "custom", "namespace": "files", "name": "apply_patch"}
    app = App(holdpoint, model, {"model": config.MODEL, "tools": tools})
    for arguments in [{"patch": PATCH}, {"input": "*** Delete File: a"}, {"input": PATCH}]:
        model.script(calls(call("files__apply_patch", **arguments)))

    (made,) = events.read(app.post("Fix it.", tool_choice=choice, stream=True))[-1]["response"]["output"]

    assert model.requests[0].body["tool_choice"]["function"]["name"] == "files__apply_patch"
    assert len(model.requests[2].results) == 2
    assert (made["type"], made["namespace"], made["input"]) == ("custom_tool_call", "files", PATCH)
    with refused(400, param="tools[0].format"):
        app.send("Fix it.", tools=[TOOL | {"format": {"type": "grammar", "syntax": "bnf", "definition": ""}}])


def test_a_refusal_stays_one_on_the_way_out_and_back_in(serve, model):
    part = {"type": "refusal", "refusal": "I cannot help."}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}
    with closing(ResponsesModel()) as second:
        model.otherwise = Reply([chunk({"refusal": "I cannot"}), chunk({"refusal": " help."}, "stop"), DONE])
        second.otherwise = Reply(
            [
                named_event("response.refusal.delta", delta="I cannot"),
                named_event("response.completed", response={"status": "completed", "output": [message]}),
            ]
        )
        app = App(serve({"providers": {"second": {"api": second.api, "base_url": second.url}}}), model)
        for name in (config.MODEL, "second/scripted"):
            for background in (False, True):
                streamed = events.read(app.post("Help.", model=name, stream=True, background=background))
                declined = app.retrieve(streamed[-1]["response"]["id"])
                assert [each.to_dict() for each in declined.output[0].content] == [part]
                assert (declined.status, replay(declined)) == (
                    "completed",
                    streamed[-1]["response"]["output"],
                )

    app = app.using(model=config.MODEL)
    for later in (app.send("Why?", after=declined), app.send([user("Help."), message, user("Why?")])):
        assert model.requests[-1].transcript == ["user: Help.", "assistant: I cannot help.", "user: Why?"]
        assert inputs_of(app, later)[1].content[0].to_dict() == part


def test_a_client_refers_to_the_items_that_it_brought(app, model, bank):
    found = {"type": "function_call", "call_id": "mine", "name": "find", "arguments": '{"to": "ann"}'}
    result = {"type": "function_call_output", "call_id": "mine", "output": "Here."}
    first = app.provoke(
        pay("ann"),
        input=[user("Find Ann.") | {"id": "msg_mine"}, found, result, assistant("Found."), user("Pay.")],
    )
    paid = app.send(approve_all(first), after=first)
    last = app.send("Thanks.", after=paid)
    told = model.requests[-1].transcript

    app.send([reference(item.id) for item in inputs_of(app, last)])
    assert (model.requests[-1].transcript, bank.ledger) == (told, ["pay ann"])

    app.send([reference("msg_mine")], after=last)
    assert model.requests[-1].texts("user") == ["Find Ann.", "Pay.", "Thanks.", "Find Ann."]
    conversation = app.holdpoint.client.conversations.create(items=[reference(inputs_of(app, last)[0].id)])
    app.send([], conversation=conversation.id)
    assert model.requests[-1].transcript == ["user: Find Ann."]

    with refused(400, "no stored item", param="input[0].id"):
        app.send([reference("msg_mine")])
    large = app.send("x" * (1 << 20))
    with refused(413):
        app.send([reference(inputs_of(app, large)[0].id)] * 100)
