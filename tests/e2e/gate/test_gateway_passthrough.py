"""A gateway's tools and results are its servers' own."""

import asyncio

import pytest
from mcp_types import CallToolResult

from harness.bank import as_json
from harness.config import rule, tool_options
from harness.gate import NEW, OLD, TO_ANN, text_of
from harness.waiting import in_background
from mcp import Client

ALLOW = rule("*/*", "allow")
RECEIPT = {"type": "object", "properties": {"result": {"type": "string"}}, "required": ["result"]}
RICH = {
    "content": [
        {"type": "text", "text": "x" * 1_000_000},
        {"type": "text", "text": "For you.", "annotations": {"audience": ["user"]}},
        {"type": "image", "data": "aGk=", "mimeType": "image/png"},
        {"type": "audio", "data": "aGk=", "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "file:///a", "text": "A", "mimeType": "text/plain"}},
        {"type": "resource_link", "uri": "file:///b", "name": "b"},
    ],
    "structuredContent": {"rows": [{"n": n, "big": 2**62 + n} for n in range(20_000)]},
    "isError": False,
    "_meta": {"example.com/trace": "t-1"},
}


def offer_receipts(bank, schema=RECEIPT):
    def pay(arguments):
        text = f"paid {arguments['to']}"
        return CallToolResult(content=[{"type": "text", "text": text}], structured_content={"result": text})

    bank.offer("pay", pay, output_schema=schema)


@pytest.mark.parametrize("revision", [OLD, NEW])
def test_definitions_and_results_pass_unchanged_and_whole(open_gate, bank, revision):
    details = {"title": "Report", "description": "Reports.", "output_schema": {"type": "object"}}
    details |= {"annotations": {"readOnlyHint": True}, "icons": [{"src": "https://example.com/a.png"}]}
    bank.offer("q1.report", lambda _: CallToolResult.model_validate(RICH), _meta={"a/b": 1}, **details)
    client = open_gate(ALLOW).client(revision)

    async def own_tools():
        async with Client(bank.url) as direct:
            return {tool.name: as_json(tool) for tool in (await direct.list_tools()).tools}

    tools = client.tools()
    assert tools.pop("holdpoint_wait")
    assert tools == asyncio.run(own_tools())
    assert client.call("q1.report") == RICH | ({"resultType": "complete"} if revision == NEW else {})
    assert client.call("bounce_pay")["isError"]


def test_only_names_that_collide_get_a_prefix_and_denied_tools_are_not_listed(open_gate, bank, open_bank):
    vault = open_bank()
    vault.offer("holdpoint_wait", lambda _: "the vault's own")
    second = {
        "mcp": {"vault": vault.over_http()},
        "gateways": {"ops": {"tools": ["vault/pay", "vault/hold*"]}},
    }
    denials = rule("bank/slow_pay", "deny"), rule("bank/lookup", "deny", when="args.to == 'eve'")
    client = open_gate(second, *denials, ALLOW).client()

    names = {"bank_pay", "vault_pay", "lookup", "bounce_pay", "holdpoint_wait", "vault_holdpoint_wait"}
    assert set(client.tools()) == names
    assert text_of(client.call("vault_pay")) == "paid ann"
    assert "rules deny it" in text_of(client.call("slow_pay"))
    assert (bank.ledger, vault.ledger) == ([], ["pay ann"])


def test_bound_arguments_are_hidden_and_the_servers_credentials_stay_here(open_gate, bank):
    secret = "bank-secret-0123456789"
    bank.offer("pay", lambda args: f"paid {args['to']} with {secret}")
    credentials = {"mcp": {"bank": {"headers": {"authorization": f"Bearer {secret}"}}}}
    client = open_gate(ALLOW, credentials, tool_options("pay", bind={"to": "caller.id"})).client()

    assert client.tools()["pay"]["inputSchema"]["properties"].keys() == {"amount"}
    for arguments in ({"amount": 1}, {"to": "eve"}):
        assert text_of(client.call("pay", arguments)) == "paid bot with [redacted]"
    assert {call.headers["authorization"] for call in bank.calls} == {f"Bearer {secret}"}


@pytest.mark.parametrize("is_closed", [False, True])
def test_after_an_edit_the_result_says_which_arguments_ran(open_gate, bank, is_closed):
    offer_receipts(bank, RECEIPT | {"additionalProperties": not is_closed})
    gate = open_gate()
    waiting = in_background(gate.client().call)
    gate.decide("approve", arguments=TO_ANN | {"to": "bob"})

    own, note = waiting.result()["content"]
    assert (own["text"], bank.ledger) == ("paid bob", ["pay bob"])
    assert '"to":"bob"' in note["text"]
    noted = {} if is_closed else {"holdpoint_note": note["text"].strip()}
    assert waiting.result()["structuredContent"] == {"result": "paid bob", **noted}


@pytest.mark.parametrize(
    ("value", "structured"), [("paid", {"result": "paid"}), ({"result": "ok"}, {"result": "ok"}), (7, None)]
)
def test_a_substitute_keeps_to_the_tools_output_schema(open_gate, bank, value, structured):
    offer_receipts(bank)
    gate = open_gate()
    waiting = in_background(gate.client().call)
    gate.decide("substitute", value=value)

    result = waiting.result()
    assert (result.get("structuredContent"), result["isError"]) == (structured, structured is None)
    assert bank.ledger == []
