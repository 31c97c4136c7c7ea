"""The official conformance suite, with a gateway as the server under test and the suite's tools behind it."""

import json
import re
from fnmatch import fnmatch

import pytest
from mcp_types import CallToolResult

from harness.config import rule
from harness.gate import BOT, NEW, REVISIONS
from harness.nginx import behind_nginx
from harness.official import newer_node, start_official
from harness.waiting import PATIENCE

# What a gateway does not offer. A server's question goes to a reviewer, and never to the client.
NOT_OFFERED = [
    "completion-*",
    "elicitation-*",
    "input-required-*",
    "logging-*",
    "prompts-*",
    "resources-*",
    "sep-2164-resource-not-found",
    "sep-2640-skills-*",
    "tasks-*",
    "tools-call-elicitation",
    "tools-call-sampling",
    "tools-call-with-logging",
]

# Each of these must fail, and no other check may.
EXPECTED_FAILURES = {
    NEW: {
        # The scenario on caching asks for these lists too, although the gateway does not declare them.
        *(f"sep-2549-{kind}-list-caching-hints" for kind in ("prompts", "resources", "resources-templates")),
        # These need a tool that demands a capability of its client, and a gateway demands none.
        "sep-2575-server-rejects-undeclared-capability",
        "sep-2575-missing-capability-http-400",
    }
}

IMAGE = {"type": "image", "data": "aGk=", "mimeType": "image/png"}
TEXT = {"type": "text", "text": "Done."}
RESOURCE = {"type": "resource", "resource": {"uri": "test://a", "mimeType": "text/plain", "text": "A"}}
RESULTS = {
    "test_simple_text": {"content": [TEXT]},
    "test_image_content": {"content": [IMAGE]},
    "test_audio_content": {"content": [{"type": "audio", "data": "aGk=", "mimeType": "audio/wav"}]},
    "test_embedded_resource": {"content": [RESOURCE]},
    "test_multiple_content_types": {"content": [TEXT, IMAGE, RESOURCE]},
    "test_error_handling": {"content": [TEXT], "isError": True},
    "test_tool_with_progress": {"content": [TEXT]},
    "test_reconnection": {"content": [TEXT]},
    "test_logging_tool": {"content": [TEXT]},
    "test_streaming_elicitation": {"content": [TEXT]},
}
WITH_HEADER = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
WITH_KEYWORDS = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


@pytest.mark.parametrize("revision", REVISIONS)
def test_every_scenario_for_what_a_gateway_offers_passes(open_gate, bank, tmp_path, revision):
    bank.tools.clear()
    for name, result in RESULTS.items():
        reply = CallToolResult.model_validate(result)
        bank.offer(name, lambda _, reply=reply: reply, {"type": "object"}, description="A test.")
    bank.offer("with_header", lambda _: "Done.", WITH_HEADER, description="A test.")
    bank.offer("json_schema_2020_12_tool", lambda _: "Done.", WITH_KEYWORDS, description="A test.")
    bank.progress_steps["test_tool_with_progress"] = 25
    server = open_gate(rule("bank/*", "allow")).server

    # The suite cannot sign in, so a proxy adds the key.
    directives = f"""proxy_set_header Authorization "{BOT.headers["Authorization"]}";
        proxy_set_header Host $http_host; proxy_http_version 1.1; proxy_buffering off;"""
    with behind_nginx(server.url, tmp_path, directives) as proxy:
        options = ["--url", f"{proxy.base_url}/mcp/ops", "--suite", "all", "--spec-version", revision]
        options += ["--output-dir", "results"]
        with start_official("conformance", "server", *options, node=newer_node(), cwd=tmp_path) as suite:
            suite.communicate(timeout=3 * PATIENCE)

    scenarios = {
        re.match(r"server-(.*)-\d{4}-\d\d-\d\dT", file.parent.name)[1]: json.loads(file.read_text())
        for file in tmp_path.glob("results/*/checks.json")
    }
    offered = [name for name in scenarios if not any(fnmatch(name, other) for other in NOT_OFFERED)]
    assert {"tools-list", "tools-call-with-progress"} < set(offered)
    assert ("server-stateless" if revision == NEW else "server-initialize") in offered
    checks = [check for name in offered for check in scenarios[name]]
    failed = {check["id"]: check for check in checks if check["status"] in ("FAILURE", "WARNING")}
    assert failed.keys() == EXPECTED_FAILURES.get(revision, set()), failed
