"""The Response object, the options that reach the model, and the routes that only read."""

import pytest
from openai.types.responses import Response

from harness.app import refused
from harness.config import MODEL
from harness.items import approval_requests, approve, approve_all, deny, function, outline, user
from harness.replies import call, calls, fails, lookup, pay

PIXEL = "data:image/gif;base64,R0lGODlhAQABAAAAACw="


def test_retrieve_gives_what_create_gave_whatever_happens_later(mixed_app, model):
    app = mixed_app.using(metadata={"order": "7"}, instructions="Be brief.", temperature=0.5)
    model.script(calls(lookup("ann"), pay("ann"), pay("bob"), call("bounce_pay", to="cy"), text="On it."))
    paused = app.send("Pay.")
    ann, bob, cy = approval_requests(paused)
    partly = app.send([approve(cy)], after=paused)
    done = app.send([approve(ann), deny(bob)], after=partly)
    responses = [paused, partly, done, app.send("More.", after=done), app.send("Other.", after=done)]

    assert [app.retrieve(each.id) for each in responses] == responses
    app.holdpoint.restart()
    assert [app.retrieve(each.id) for each in responses] == responses


def test_mcp_items_fit_the_official_sdks_types(mixed_app):
    paused = mixed_app.provoke(lookup("ann"), pay("ann"), call("bounce_pay", to="bob"))
    done = mixed_app.send(approve_all(paused), after=paused)

    for response in (paused, done):
        assert Response.model_validate(response.to_dict()).id == response.id


def test_a_servers_tools_are_listed_once_and_without_nulls(app, bank):
    first = app.send("Hello.")
    second = app.send("Again.", after=first)

    listing = first.output[0].to_dict()
    assert (listing["type"], listing["server_label"]) == ("mcp_list_tools", "bank")
    assert [tool["name"] for tool in listing["tools"]] == list(bank.tools)
    assert all(None not in fields.values() for fields in [listing, *listing["tools"]])
    assert [item.type for item in second.output] == ["message"]


def test_a_server_that_cannot_be_listed_is_424_and_nothing_is_stored(app, model, bank):
    bank.stop()
    stored = app.holdpoint.stored_rows()

    with refused(424, "bank", type="external_connector_error", code="http_error"):
        app.send("Pay.")

    assert model.requests == []
    assert app.holdpoint.stored_rows() == stored


def test_options_reach_the_model_and_are_echoed(app, model):
    options = {"temperature": 0.25, "top_p": 0.5, "parallel_tool_calls": False, "tool_choice": "required"}

    response = app.send("Hello.", instructions="Be brief.", metadata={"order": "7"}, **options).to_dict()

    assert model.requests[0].body.items() >= (options | {"model": "scripted"}).items()
    assert model.requests[0].transcript == ["system: Be brief.", "user: Hello."]
    assert response.items() >= (options | {"instructions": "Be brief.", "metadata": {"order": "7"}}).items()


@pytest.mark.parametrize(
    ("choice", "alias"),
    [({"type": "function"}, "pay"), ({"type": "mcp", "server_label": "bank"}, "bank_pay")],
    ids=["function", "mcp"],
)
def test_a_chosen_tool_is_forced_by_the_name_that_the_model_knows(app, model, bank, choice, alias):
    app.send("Pay.", tools=[bank.as_tool(), function("pay")], tool_choice=choice | {"name": "pay"})

    assert model.requests[0].body["tool_choice"] == {"type": "function", "function": {"name": alias}}


def test_usage_sums_the_model_requests_of_this_response_alone(mixed_app, model):
    model.script(calls(lookup("ann")), calls(pay("ann")))

    paused = mixed_app.send("Pay.")
    done = mixed_app.send(approve_all(paused), after=paused)

    usages = [(each.usage.input_tokens, each.usage.total_tokens) for each in (paused, done)]
    assert usages == [(20, 30), (10, 15)]


def test_every_form_of_message_reaches_the_model(app, model):
    parts = [{"type": "input_text", "text": "Look: "}, {"type": "input_image", "image_url": PIXEL}]
    said = {"type": "message", "id": "msg_theirs", "role": "assistant", "phase": "final_answer"}

    app.send(
        [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": parts},
            said | {"content": [{"type": "output_text", "text": "A dot.", "annotations": []}]},
            user("Sure?"),
        ]
    )

    (request,) = model.requests
    assert request.transcript == ["system: Be brief.", "user: Look: ", "assistant: A dot.", "user: Sure?"]
    assert request.messages[1]["content"][1]["image_url"]["url"] == PIXEL


def test_unknown_fields_and_web_search_are_passed_over(app, model):
    extras = {"client_metadata": {"a": "b"}, "include": ["reasoning.encrypted_content"], "next_year": [1]}
    tools = [{"type": "web_search"}, function("notify")]

    response = app.send(
        "Hello.", tools=tools, reasoning={"summary": "auto"}, extra_body=extras, extra_query={"beta": "true"}
    )

    assert outline(response) == ["say Done."]
    assert model.requests[0].tool_names == ["notify"]


@pytest.mark.parametrize(("theirs", "ours"), [(500, 502), (401, 502), (400, 400), (429, 429)])
def test_a_model_failure_is_an_error_that_names_the_failed_response(app, model, theirs, ours):
    model.script(fails(theirs))

    with refused(ours) as refusal:
        app.send("Hello.")

    failed = app.retrieve(refusal.error["response_id"])
    assert (failed.status, failed.error.message) == ("failed", refusal.error["message"])
    assert refusal.headers["x-should-retry"] == "false"


def test_models_lists_what_a_request_may_name(serve_agent):
    app = serve_agent()

    models = app.holdpoint.client.models.list().data

    assert {"default", MODEL} <= {each.id for each in models}
    for each in models:
        assert each.to_dict().keys() >= {"id", "object", "created", "owned_by"}
        assert app.send("Hello.", model=each.id).model == each.id


def test_a_bare_model_goes_to_the_only_provider(app, model):
    app.send("Hello.", model="org/some-model")

    assert model.requests[0].body["model"] == "org/some-model"


def test_a_running_server_is_healthy_and_ready(holdpoint):
    assert [holdpoint.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
