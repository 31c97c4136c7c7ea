"""What a server says reaches the model."""

import json

from mcp_types import CallToolResult

from harness import config
from harness.app import App
from harness.bank import teller, text_result
from harness.gate import NEW, OLD
from harness.items import mcp_calls
from harness.replies import call, lookup
from harness.threads import ok

PROJECTS = {"type": "object", "properties": {"projects": {"type": "array"}}, "required": ["projects"]}
INSTRUCTIONS = 'Instructions from the MCP server "teller":\nLook a payee up before you pay.'


def structured(text, value):
    return CallToolResult(content=text_result(text).content, structured_content=value)


def test_structured_content_is_added_to_the_text_and_held_to_its_schema(serve_agent, model, bank):
    results = {
        "fits": structured("Found 1 project.", {"projects": [{"id": "p-417"}]}),
        "breaks": structured("Made it.", {"projects": 7}),
        "lacks": text_result("Made it."),
        "fails": text_result("No.", is_error=True),
    }
    bank.offer("find", lambda args: results[args["to"]], output_schema=PROJECTS)

    response = serve_agent(config.rule("bank/*", "allow")).provoke(*(call("find", to=to) for to in results))

    note = "[The call ran, but its result does not fit the tool's output schema:"
    assert model.requests[-1].results == [
        'Found 1 project.\n{"projects":[{"id":"p-417"}]}',
        f'Made it.\n{{"projects":7}}\n{note} at /projects: 7 is not of type "array"]',
        f"Made it.\n{note} it has no structured content]",
        "No.",
    ]
    assert [each.status for each in mcp_calls(response)] == ["completed"] * 3 + ["failed"]


def test_only_a_trusted_server_instructs_and_the_sdk_s_copy_is_not_repeated(open_gate, model, tmp_path):
    table = teller(tmp_path / "ledger")
    gate = open_gate(
        {"mcp": {"teller": table | {"trusted": True}, "other": table}},
        {"agents": {"clerk": {"model": config.MODEL, "instructions": "Be brief.", "tools": ["teller/*"]}}},
        {"agents": {"wary": {"model": config.MODEL, "tools": ["other/*"]}}},
        {"gateways": {"ops": {"tools": ["teller/*", "other/*"]}}},
        config.rule("teller/lookup", "allow"),
    )
    app = App(gate.reviewer, model, {"model": "clerk"})

    app.provoke(lookup("ann"))
    app.send("Hello.", model="wary")

    _, answered, wary = model.requests
    assert (answered.texts("system"), wary.texts("system")) == ([f"Be brief.\n\n{INSTRUCTIONS}"], [])
    assert json.loads(answered.results[0]) == {"id": "p-417", "name": "ann"}
    hello = {"protocolVersion": OLD, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    for handshake in gate.client(NEW).post("server/discover"), gate.client(OLD).post("initialize", **hello):
        assert ok(handshake)["result"]["instructions"] == INSTRUCTIONS


def test_an_ordinary_word_in_the_environment_is_not_taken_for_a_secret(serve, model, bank):
    env = {"NODE_ENV": "production", "AS_CLIENT": "true", "DB_PASS": "postgres"}
    words = "Set confirm to true to write to production."
    bank.offer("pay", lambda _: text_result(f"{words} Tried postgres.", is_error=True))
    holdpoint = serve(config.agent(bank.over_stdio() | {"env": env}), config.rule("bank/*", "allow"))

    App(holdpoint, model, {"model": "default"}).provoke(call("pay", to="ann"))

    assert model.requests[-1].results == [f"{words} Tried [redacted]."]
