"""What a request can ask for: tool choices, limits, namespaces, files, formats and reasoning."""

import base64

import pytest
from openresponses_types import types
from pydantic import BaseModel, TypeAdapter

from harness.app import refused
from harness.config import MODEL, rule
from harness.events import kinds, read
from harness.items import (
    approve_all,
    ending,
    function,
    function_calls,
    function_output,
    outline,
    replay,
    user,
)
from harness.replies import DONE, Reply, call, calls, chunk, fails, lookup, pay, says, thinks

CRM = {"type": "namespace", "name": "crm", "description": "Customers.", "tools": [function("notify")]}


def test_choosing_a_server_forces_one_of_its_tools_for_the_first_reply_only(app, model, bank):
    tools = [bank.as_tool("never"), function("notify")]

    app.provoke(lookup("ann"), tools=tools, tool_choice={"type": "mcp", "server_label": "bank"})

    first, second = model.requests
    assert (first.tool_names, first.body["tool_choice"]) == (list(bank.tools), "required")
    assert (second.tool_names, second.body.get("tool_choice")) == ([*bank.tools, "notify"], None)


def test_a_tool_that_the_choice_does_not_allow_cannot_run(app, model, bank):
    allowed = [
        {"type": "mcp", "server_label": "bank", "name": "lookup"},
        {"type": "function", "name": "notify"},
    ]
    choice = {"type": "allowed_tools", "mode": "required", "tools": allowed}
    tools = [bank.as_tool("never"), function("notify"), function("other")]

    response = app.provoke(pay("ann"), lookup("bob"), call("other"), tools=tools, tool_choice=choice)

    assert (model.requests[0].tool_names, model.requests[0].body["tool_choice"]) == (
        ["lookup", "notify"],
        "required",
    )
    assert (outline(response), bank.ledger) == (["completed lookup bob", "say Done."], ["lookup bob"])
    assert response.to_dict()["tool_choice"] == choice


def test_calls_past_max_tool_calls_are_ignored_and_the_model_is_told(app, model, bank):
    model.script(
        calls(lookup("ann"), call("lookup")), calls(lookup("bob"), lookup("cy")), calls(lookup("di"))
    )

    response = app.send("Look.", tools=[bank.as_tool("never")], max_tool_calls=2)

    assert outline(response) == ["completed lookup ann", "failed lookup", "completed lookup bob", "say Done."]
    assert (response.max_tool_calls, bank.ledger) == (2, ["lookup ann", "lookup bob"])
    assert ["used up" in result for result in model.requests[-1].results] == [False, False, False, True, True]


def test_max_tool_calls_holds_across_a_pause_and_starts_again_with_the_next_turn(app, model, bank):
    app = app.using(max_tool_calls=1, tools=[bank.as_tool(), function("notify")])
    paused = app.provoke(pay("ann"), pay("bob"))
    assert outline(paused) == ["ask pay ann"]
    app.holdpoint.restart()

    done = app.provoke(pay("cy"), input=approve_all(paused), after=paused)

    assert (outline(done), bank.ledger) == (["completed pay ann", "say Done."], ["pay ann"])
    assert outline(app.provoke(pay("di"), call("notify", to="di"), after=done)) == [
        "ask pay di",
        "function notify di",
    ]


def test_max_tool_calls_counts_the_calls_of_delegates(serve_agent, model, bank):
    boss = {"agents": {"boss": {"model": MODEL, "tools": ["agents/default", "bank/*"]}}}
    app = serve_agent(boss, rule("bank/*", "allow"))
    model.script(
        calls(lookup("ann")), calls(call("default", task="Look.")), calls(lookup("bob"), lookup("cy"))
    )

    app.send("Look.", model="boss", max_tool_calls=2)

    assert bank.ledger == ["lookup ann", "lookup bob"]


def test_a_workflow_refuses_a_limit_or_a_format_that_it_would_not_keep(serve_agent):
    app = serve_agent({"workflows": {"team": {"kind": "sequential", "participants": ["default"]}}})

    for param, options in [
        ("max_tool_calls", {"max_tool_calls": 1}),
        ("text.format", {"text": {"format": {"type": "json_object"}}}),
    ]:
        with refused(400, "workflow", param=param):
            app.send("Hello.", model="team", **options)


def test_max_infer_iters_tightens_the_agents_limit_and_never_lifts_it(serve_agent, model):
    app = serve_agent(max_turns=2)
    for asked, replies in [(1, 1), (9, 2)]:
        model.requests.clear()
        model.script(*[calls(call("absent"))] * replies)

        response = app.send("Go.", extra_body={"max_infer_iters": asked})

        assert (ending(response), len(model.requests)) == ("incomplete max_turns", replies)


@pytest.mark.parametrize("store", [True, False])
def test_a_namespaced_function_is_called_under_its_namespace(app, model, store):
    app = app.using(tools=[CRM, function("notify")], store=store)
    choice = {"type": "function", "namespace": "crm", "name": "notify"}

    paused = app.provoke(call("crm__notify", to="ann"), call("notify", to="bob"), tool_choice=choice)

    assert model.requests[0].body["tool_choice"]["function"] == {"name": "crm__notify"}
    assert model.requests[0].body["tools"][0]["function"]["description"] == "Customers."
    made = function_calls(paused)
    assert [(each.namespace, each.name) for each in made] == [("crm", "notify"), (None, "notify")]
    app.send([user("Pay."), *replay(paused), *(function_output(each, "sent") for each in made)])
    assert model.requests[1].transcript[1] == "assistant: crm__notify(to=ann) notify(to=bob)"


@pytest.mark.parametrize(
    ("param", "tool"),
    [
        ("tools[0].name", function("crm::notify")),
        ("tools[0].tools[1].name", CRM | {"tools": [function("notify")] * 2}),
        ("tools[0].tools[0].type", CRM | {"tools": [{"type": "web_search"}]}),
    ],
)
def test_a_bad_namespace_is_named(app, param, tool):
    with refused(400, param=param):
        app.send("Hello.", tools=[tool])


@pytest.mark.parametrize("prefix", ["data:text/csv;base64,", ""])
def test_a_file_reaches_the_model_and_is_listed_again(app, model, prefix):
    data = base64.b64encode(b"ann,12").decode()
    part = {"type": "input_file", "filename": "due.csv", "file_data": prefix + data}

    response = app.send([{"role": "user", "content": [part]}])

    assert "ann,12" in model.requests[0].texts("user")[0]
    (listed,) = app.holdpoint.client.responses.input_items.list(response.id).data[0].content
    assert (listed.filename, listed.file_data.split(",")[1]) == ("due.csv", data)


def test_structured_output_is_asked_of_the_model_and_parsed_by_the_sdk(app, model):
    class Invoice(BaseModel):
        total: int

    model.script(says('{"total": 12}'))

    response = app.holdpoint.client.responses.parse(input="Sum.", text_format=Invoice, **app.options)

    assert response.output_parsed == Invoice(total=12)
    asked = model.requests[0].body["response_format"]["json_schema"]
    assert (asked["name"], asked["strict"], asked["schema"]["required"]) == ("Invoice", True, ["total"])


def test_reasoning_is_an_item_that_can_be_sent_back(app, model, bank):
    model.script(thinks("Ann is owed.", calls(pay("ann"), text="On it.")))
    events = read(app.post("Pay.", stream=True))
    paused = app.retrieve(events[0]["response"]["id"])
    assert kinds(events) == ["mcp_list_tools", "reasoning", "message", "mcp_approval_request"]
    assert paused.to_dict() == events[-1]["response"]
    assert paused.output[1].summary[0].text == "Ann is owed."

    references = [{"type": "item_reference", "id": item.id} for item in paused.output]
    for echo in (replay(paused), references):
        assert app.send([user("Pay."), *echo, *approve_all(paused)]).output_text == "Done."

    assert bank.ledger == ["pay ann"]


STREAM_EVENT = {
    next(iter(model.model_fields["type"].annotation)).value: model
    for name, model in vars(types).items()
    if name.endswith("StreamingEvent")
}
SCHEMA_CASES = {
    "text": (thinks("Hm.", says("One ", "two.")), {"reasoning": {"effort": "low"}, "metadata": {"a": "b"}}),
    "functions": (
        calls(call("crm__notify", to="ann"), text="On it."),
        {
            "tools": [CRM],
            "tool_choice": {
                "type": "allowed_tools",
                "tools": [{"type": "function", "namespace": "crm", "name": "notify"}],
            },
        },
    ),
    "forced": (
        calls(call("notify")),
        {"tools": [function("notify")], "tool_choice": {"type": "function", "name": "notify"}},
    ),
    "json_schema": (says("{}"), {"text": {"format": {"type": "json_schema", "name": "a", "schema": {}}}}),
    "json_object": (says("{}"), {"text": {"format": {"type": "json_object"}}, "background": True}),
    "cut_off": (
        Reply([chunk({"reasoning_content": "Hm"}), chunk({}, "length"), DONE]),
        {"max_output_tokens": 16},
    ),
    "failed": (fails(500), {"max_tool_calls": 1}),
}


@pytest.mark.parametrize(("reply", "options"), SCHEMA_CASES.values(), ids=SCHEMA_CASES)
def test_what_has_no_mcp_items_fits_the_open_responses_schema(app, model, reply, options):
    model.script(reply)

    events = read(app.using(tools=[]).post("Hello.", stream=True, **options))

    for event in events:
        TypeAdapter(STREAM_EVENT[event["type"]]).validate_python(event)
    stored = app.holdpoint.http.get(f"/v1/responses/{events[0]['response']['id']}")
    assert types.ResponseResource.model_validate(stored.json()).status == events[-1]["response"]["status"]
