"""Schemas in other dialects, and tools that a provider refuses."""

import json
import re
from contextlib import closing

from harness import config
from harness.dialects import MessagesModel
from harness.items import approval_requests, approve_all, outline
from harness.replies import Reply, call, calls, says
from harness.server import run_holdpoint

WRITTEN = {
    "$schema": "http://json-schema.org/draft-04/schema#",
    "type": "object",
    "properties": {
        "to": {"type": "string", "required": True, "description": None, "pattern": r"^[\w-.]+$"},
        "amount": {"type": "integer", "minimum": 0, "exclusiveMinimum": True},
        "note": {"type": "string", "nullable": True},
        "span": {"type": "array", "items": [{"type": "integer"}]},
        "tint": {"type": "colour"},
    },
}
MEANT = {
    "type": "object",
    "properties": {
        "to": {"type": "string", "pattern": r"^[\w\-.]+$"},
        "amount": {"type": "integer", "exclusiveMinimum": 0},
        "note": {"type": ["string", "null"]},
        "span": {"type": "array", "prefixItems": [{"type": "integer"}], "items": {}},
        "tint": {},
    },
    "required": ["to"],
}
FITTING = {"to": "ann", "amount": 1, "note": None, "span": [1], "tint": "red"}
MISFITS = [{"amount": 1}, {"to": "a,b"}, {"to": "bob", "amount": 0}, {"to": "eve", "span": ["x"]}]


def parameters(request):
    return {tool["function"]["name"]: tool["function"]["parameters"] for tool in request.body["tools"]}


def test_a_servers_and_a_clients_schema_are_read_as_they_were_meant(serve_agent, model, bank):
    bank.offer("wire", lambda _: "sent", WRITTEN)
    app = serve_agent()
    function = {"type": "function", "name": "own", "parameters": WRITTEN}
    model.script(calls(*(call("wire", **each) for each in [*MISFITS, FITTING])))

    paused = app.send("Pay.", tools=[function])

    assert [parameters(model.requests[0])[name] for name in ("wire", "own")] == [MEANT, MEANT]
    (asked,) = approval_requests(paused)
    edit = app.holdpoint.decide(asked.id, "approve", arguments=MISFITS[2])
    assert "/amount" in edit.json()["error"]["message"]
    app.holdpoint.restart()
    model.script(calls(call("own", **MISFITS[2]), call("own", **FITTING)))
    done = app.send(approve_all(paused), after=paused, tools=[function])
    assert [each.arguments for each in bank.calls] == [FITTING]
    assert [json.loads(item.arguments) for item in done.output if item.type == "function_call"] == [FITTING]

    path = app.holdpoint.config_path
    checked = run_holdpoint("check", "--config", path, cwd=path.parent)
    assert "schema of `bank/wire` is skipped: `/properties/tint/type` has a value" in checked.stdout
    assert "0 errors, 1 warning" in checked.stdout


def test_a_chats_tool_is_read_as_it_was_meant(tab, model):
    model.script(calls(call("own", **MISFITS[2])))

    tab.parameters["tools"] = [{"name": "own", "description": "Pays.", "parameters": WRITTEN}]
    tab.say("Pay.")

    assert parameters(model.requests[0])["own"] == MEANT
    assert "/amount" in model.requests[1].results[0]


def test_the_gate_checks_a_schema_as_it_was_meant_and_lists_it_as_it_was_written(open_gate, bank):
    bank.offer("wire", lambda _: "sent", WRITTEN)
    gate = open_gate(config.rule("bank/wire", "allow"))
    client, bot = gate.client(), gate.caller()

    assert client.tools()["wire"]["inputSchema"] == WRITTEN
    for misfit in MISFITS:
        assert client.call("wire", misfit)["isError"]
        assert bot.propose(schema=WRITTEN, arguments=misfit).status_code == 400
    client.call("wire", FITTING)
    assert [each.arguments for each in bank.calls] == [FITTING]
    assert bot.propose(schema=WRITTEN, arguments=FITTING).json()["status"] == "waiting"


def test_only_anthropic_sees_the_alias_of_an_argument(serve_agent, bank):
    bank.offer("find", lambda _: "found", {"type": "object", "properties": {"$top": {"type": "integer"}}})
    rule = config.rule("bank/find", "deny", when="args['$top'] > 100")
    aliases = []

    def find(request):
        (tool,) = [tool for tool in request.body["tools"] if tool["name"] == "find"]
        aliases.extend(tool["input_schema"]["properties"])
        return claude.reply("Looking.", *(call("find", **{aliases[0]: top}) for top in (500, 5)))(request)

    with closing(MessagesModel()) as claude:
        app = serve_agent(config.provider(api=claude.api, base_url=claude.url), rule)
        claude.script(find)
        paused = app.send("Hello.")
        assert [hold["arguments"] for hold in app.holdpoint.holds()] == [{"$top": 5}]
        app.holdpoint.restart()
        assert app.send(approve_all(paused), after=paused).output_text == "Done."

    assert re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", aliases[0])
    assert [each.arguments for each in bank.calls] == [{"$top": 5}]
    # The mock refuses a history in which its own reply has changed.
    assert (claude.refusals, claude.stale_signatures, len(claude.requests)) == ([], 0, 2)


def test_a_refused_tool_is_left_out_and_the_operator_is_told(serve_agent, model, threads):
    def answer(request):
        if "lookup" not in request.tool_names:
            return says("Hi.")
        param = f"tools[{request.tool_names.index('lookup')}].function.parameters"
        error = {"message": "Not <b>that</b>.", "code": "invalid_function_parameters", "param": param}
        return Reply([json.dumps({"error": error}).encode()], status=400)

    app, model.otherwise = serve_agent(), answer

    first = app.send("Hello.")
    refusals = len(model.requests) - 1
    assert outline(app.send("Again.", after=first)) == ["say Hi."]

    assert len(model.requests) == refusals + 2
    assert model.requests[-1].tool_names == ["pay", "slow_pay", "bounce_pay"]
    page = app.holdpoint.http.get(f"/threads/{threads.newest()}").text
    assert re.search("tool_left_out.*bank/lookup.*answered 400 Bad Request: Not &#60;b", page, re.DOTALL)
    metrics = app.holdpoint.http.get("/metrics").text
    assert re.search(r'holdpoint_request_changes_total\{.*change="tool_left_out"\} 2', metrics)
    app.holdpoint.stop()
    assert len(re.findall("a request was changed.*tool_left_out.*bank/lookup", app.holdpoint.stderr)) == 1
