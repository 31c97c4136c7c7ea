"""The blocks of docs/gateway.md and docs/calls-api.md, run as they are written."""

import json
import sys
from contextlib import closing

import pytest

from harness.gate import ANN, BOT
from harness.manual import block
from harness.shell import Shell
from harness.waiting import eventually, in_background

KEYS = {"BOT_KEY": BOT.secret, "OPS_KEY": ANN.secret}


@pytest.fixture
def shell(tmp_path):
    with closing(Shell(tmp_path)) as shell:
        shell.env |= KEYS | {"no_proxy": "*"}
        yield shell


def test_the_gateways_guide_has_a_payment_approved(shell, bank):
    toml = block("gateway.md", "[gateways.ops]").aimed_at(
        {"http://127.0.0.1:9000": bank.url.removesuffix("/mcp")}
    )
    (shell.folder / "holdpoint.toml").write_text(toml)
    url = shell.serve(block("gateway.md", "holdpoint serve").text)
    (shell.folder / "pay.py").write_text(
        block("gateway.md", "asyncio.run").aimed_at({"http://127.0.0.1:8321": url})
    )

    paying = in_background(shell.run, f"'{sys.executable}' pay.py")
    listing = 'curl $HOLDPOINT_URL/api/v1/holds -H "Authorization: Bearer $OPS_KEY"'
    [hold] = eventually(lambda: json.loads(shell.run(listing))["data"], "a hold")
    assert bank.ledger == []
    shell.run(block("gateway.md", "holds approve").text, ID=hold["id"])

    assert (paying.result(), bank.ledger) == ("paid ann\n", ["pay ann"])


def test_a_call_is_proposed_claimed_and_reported_with_curl(open_gate, shell):
    gate = open_gate()
    propose = block("calls-api.md", "order-17").aimed_at({"127.0.0.1:8321": gate.server.address})
    call = json.loads(shell.run(propose))
    assert call["status"] == "waiting"
    gate.decide("approve")

    replies = shell.run(propose + block("calls-api.md", "/claim").text, ID=call["id"])

    statuses = [json.loads(reply)["status"] for reply in replies.replace('}{"id"', '}\n{"id"').splitlines()]
    assert statuses == ["ready", "ready", "running", "done"]
