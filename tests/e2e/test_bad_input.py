"""Bad input gets a 4xx that names the field, and changes nothing."""

import json

import pytest

from harness.app import error_in
from harness.config import MODEL
from harness.items import approval_requests, approve_all, function, outline, user
from harness.replies import pay

JSON = {"content-type": "application/json"}


@pytest.fixture
def paused(app, model, bank):
    """A pause that must come through the test untouched, with nothing else stored or asked."""
    paused = app.provoke(pay("ann"))
    stored = app.holdpoint.stored_rows()
    yield paused
    assert app.holdpoint.stored_rows() == stored
    assert (len(model.requests), bank.ledger) == (1, [])
    assert outline(app.send(approve_all(paused), after=paused)) == ["completed pay ann", "say Done."]


def check_fields(app, cases):
    """Each case is the field that must be named, and the options that spoil a good request."""
    replies = [app.post(**{"input": "Hello."} | options) for _, options in cases]
    found = [(reply.status_code, (reply.json()["error"] or {}).get("param")) for reply in replies]
    assert found == [(400, param) for param, _ in cases]
    for reply in replies:
        error_in(reply, 400, type="invalid_request_error")


def nested(depth):
    return "[" * depth + "]" * depth


def test_a_body_that_is_not_a_json_object_is_refused_on_every_route(holdpoint, paused):
    decision = f"/api/v1/holds/{approval_requests(paused)[0].id}/decision"
    bodies = [b"{", b'{"model": "a",}', b"[]", b"7", b'"text"', b'{"input": \xff}', b"{} {}"]

    for path in ("/v1/responses", "/v1/conversations", decision):
        for body in bodies:
            error_in(holdpoint.http.post(path, content=body, headers=JSON), 400)


@pytest.mark.usefixtures("paused")
def test_an_option_of_the_wrong_type_is_named(app):
    options = {
        "model": 7,
        "input": 7,
        "instructions": 7,
        "tools": "all",
        "tool_choice": "sometimes",
        "temperature": "warm",
        "max_output_tokens": -1,
        "stream": "yes",
        "store": 0,
        "metadata": [],
        "previous_response_id": 7,
        "conversation": 7,
    }

    check_fields(app, [(name, {name: value}) for name, value in options.items()])


@pytest.mark.usefixtures("paused")
def test_an_option_that_is_missing_or_out_of_bounds_is_named(app):
    check_fields(
        app,
        [
            ("model", {"model": None}),
            ("input", {"input": None}),
            ("input", {"input": []}),
            ("background", {"background": True, "store": False}),
            ("prompt", {"prompt": {"id": "pmpt_1"}}),
            ("max_tool_calls", {"max_tool_calls": -1}),
            ("max_infer_iters", {"max_infer_iters": 0}),
            ("tool_choice", {"tool_choice": {"type": "web_search"}}),
            ("tool_choice", {"tool_choice": {"type": "mcp", "server_label": "absent"}}),
            ("tool_choice.tools", {"tool_choice": {"type": "allowed_tools"}}),
            ("tool_choice.mode", {"tool_choice": {"type": "allowed_tools", "mode": "any", "tools": []}}),
            ("metadata", {"metadata": {str(number): "" for number in range(17)}}),
            ("metadata", {"metadata": {"note": "x" * 513}}),
            ("tool_choice", {"tool_choice": {"type": "function", "name": "absent"}}),
        ],
    )


@pytest.mark.usefixtures("paused")
def test_a_bad_item_is_named(app):
    items = [
        ("input[1]", 7),
        ("input[1].type", {"type": "telegram"}),
        ("input[1].role", {"role": "boss", "content": "Hi."}),
        ("input[1].content", {"role": "user", "content": 7}),
        ("input[1].content[0].text", {"role": "user", "content": [{"type": "input_text", "text": 7}]}),
        (
            "input[1].content[0].file_id",
            {"role": "user", "content": [{"type": "input_file", "file_id": "f"}]},
        ),
        (
            "input[1].content[0].file_data",
            {"role": "user", "content": [{"type": "input_file", "file_data": "?"}]},
        ),
        ("input[1].id", {"type": "item_reference", "id": "msg_nope"}),
        ("input[1].call_id", {"type": "function_call_output", "call_id": "call_nope", "output": ""}),
    ]

    check_fields(app, [(param, {"input": [user("Hello."), item]}) for param, item in items])


def test_only_the_json_value_true_approves(app, paused):
    (approval,) = approve_all(paused)
    spoiled = [approval | {"approve": value} for value in ("true", "false", 1, None, [True])]
    spoiled.append({key: value for key, value in approval.items() if key != "approve"})

    check_fields(app, [("input[0].approve", {"input": [item], "after": paused}) for item in spoiled])


def test_a_good_approval_in_a_bad_request_is_not_consumed(app, paused):
    (approval,) = approve_all(paused)
    unknown = approval | {"approval_request_id": "mcpr_nope"}

    check_fields(
        app.using(previous_response_id=paused.id),
        [
            ("input[1].approval_request_id", {"input": [approval, unknown]}),
            ("input[1].role", {"input": [approval, {"role": "boss", "content": "Hi."}]}),
            ("temperature", {"input": [approval], "temperature": "warm"}),
            ("tool_choice", {"input": [approval], "tool_choice": "sometimes"}),
            ("input[1].id", {"input": [approval, {"type": "item_reference", "id": "msg_nope"}]}),
        ],
    )


@pytest.mark.usefixtures("paused")
def test_a_bad_tool_is_named(app, bank):
    tools = [
        ("tools[0].server_url", [bank.as_tool(server_url=None)]),
        ("tools[0].server_url", [bank.as_tool(server_url="not a url")]),
        ("tools[0].server_url", [bank.as_tool(server_url=bank.url.replace("http", "ftp"))]),
        ("tools[0].server_label", [bank.as_tool(server_label=None)]),
        ("tools[1].server_label", [bank.as_tool(), bank.as_tool("never")]),
        ("tools[0].require_approval", [bank.as_tool("nevre")]),
        ("tools[0].headers", [bank.as_tool(headers={"X-Team": "two\nlines"})]),
        ("tools[0].name", [{"type": "function"}]),
        ("tools[1].name", [function("notify"), function("notify")]),
    ]

    check_fields(app, [(param, {"tools": each}) for param, each in tools])


def test_an_unknown_id_or_route_is_not_found(holdpoint, paused):
    near_miss = paused.id[:-8] + "00000000"

    for path in ("responses/resp_nope", f"responses/{near_miss}", "responses/%00%F0%9F%92%B8", "nothing"):
        error_in(holdpoint.http.get(f"/v1/{path}"), 404)


@pytest.mark.usefixtures("paused")
def test_a_body_over_32_mib_is_too_large(app):
    error_in(app.post("x" * 32 * 2**20), 413, "32")


def test_the_limit_on_size_is_configurable_and_covers_a_body_of_unstated_length(serve, model):
    http = serve({"server": {"max_body": "1KiB"}}).http
    body = json.dumps({"model": MODEL, "input": "Hello."}).encode().ljust(1024)

    assert http.post("/v1/responses", content=body, headers=JSON).status_code == 200
    error_in(http.post("/v1/responses", content=body + b" ", headers=JSON), 413)
    error_in(http.post("/v1/responses", content=iter([body, b" "]), headers=JSON), 413)
    assert len(model.requests) == 1


def test_deep_nesting_is_refused_wherever_it_is(app, paused):
    decision = f"/api/v1/holds/{approval_requests(paused)[0].id}/decision"
    tool = function("notify") | {"parameters": {"default": "HERE"}}
    bodies = [
        ("/v1/responses", {"model": MODEL, "input": "Hello.", "tools": [tool]}),
        (decision, {"action": "substitute", "value": "HERE"}),
        (decision, {"action": "approve", "arguments": {"to": "ann", "note": "HERE"}}),
    ]

    for path, body in bodies:
        for depth in (100, 30_000):
            content = json.dumps(body).replace('"HERE"', nested(depth))
            error_in(app.holdpoint.http.post(path, content=content, headers=JSON), 400, "deep")


def test_nesting_within_the_limit_can_be_read_back_after_a_kill(app, model):
    paused = app.provoke(pay("ann"))

    app.holdpoint.decide(approval_requests(paused)[0].id, "substitute", value=json.loads(nested(60)))
    app.holdpoint.restart()

    assert app.send([], after=paused).output_text == "Done."
    assert model.requests[-1].results == [nested(60)]
