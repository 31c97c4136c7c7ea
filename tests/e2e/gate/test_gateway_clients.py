"""The main scenarios, for each real MCP client of the gateway. docs/clients.md tells the results."""

import re
import threading

import pytest
from mcp_types import CallToolResult, TextContent

from harness.outside import SLOW
from harness.outside_clients import PYTHON_MCP, call_and_stay, in_node
from harness.waiting import PATIENCE, eventually, in_background

pytest_plugins = ["harness.outside_fixtures"]

pytestmark = pytest.mark.filterwarnings("ignore:`langchain.mcp` is in beta")

JAVASCRIPT = {
    "typescript-sdk-1": ("mcpSdk1", {}),
    "typescript-client-2": ("mcpClient2", {}),
    "typescript-client-2-auto": ("mcpClient2", {"versionNegotiation": {"mode": "auto"}}),
    "ai-sdk": ("aiSdkMcp", {}),
}
ANN = {"to": "ann", "amount": 50}


@pytest.fixture(params=[*PYTHON_MCP, *JAVASCRIPT])
def client(request):
    return request.param


@pytest.fixture
def wait():
    return "45s"


@pytest.fixture
def stage(unstarted_stage, bank, wait):
    gateways = {"ops": {"tools": ["bank/pay"], "wait": wait}}
    return unstarted_stage.start({"mcp": {"bank": bank.over_http()}, "gateways": gateways})


@pytest.fixture
def start(client, stage, request):
    """Connects and calls, and gives a function that waits for what the model or the program is told."""
    url, leave, ends = f"{stage.url}/mcp/ops", threading.Event(), []
    node = request.getfixturevalue("gate_js") if client in JAVASCRIPT else None

    def start(arguments, name="pay", timeout=None):
        if node:
            method, options = JAVASCRIPT[client]
            options = options | ({"timeoutMs": timeout * 1000} if timeout else {})
            answer = in_background(
                in_node, node, method, stage, url=url, name=name, args=arguments, **options
            )
        else:
            answer, end = call_and_stay(PYTHON_MCP[client](stage, url, timeout), name, arguments, leave)
            ends.append(end)
        return lambda: answer.result(PATIENCE)

    yield start
    leave.set()
    for end in ends:
        end.result(PATIENCE)
    if node:
        node.call("disconnect")


def is_told(client, words, answer):
    """By default, Agent Framework keeps the text of every error from the model."""
    return answer == "Error: Function failed." if client == "agent-framework" else words in answer


def wait_until_gone(stage):
    eventually(lambda: stage.held()["origin"]["caller_state"] == "gone", "Holdpoint to see the caller go")


def test_an_allowed_call_runs_each_time(start, stage):
    for _ in range(2):
        assert "paid ann 5" in start({"to": "ann", "amount": 5})()
    assert (stage.payments, stage.statuses()) == ([("ann", 5)] * 2, [])


def test_an_approval_in_time_gives_the_result(start, stage):
    answer = start(ANN)
    assert (stage.held()["arguments"], stage.payments) == (ANN, [])

    stage.decide("approve")

    assert ("paid ann 50" in answer(), stage.payments) == (True, [("ann", 50)])


def test_an_approval_after_the_client_s_timeout_waits_for_a_repeat(start, stage):
    assert "paid" not in start(ANN, timeout=3)()
    wait_until_gone(stage)

    stage.decide("approve")
    assert "paid bob 5" in start({"to": "bob", "amount": 5})()
    assert stage.payments == [("bob", 5)]

    assert "paid ann 50" in start(ANN)()
    assert (stage.payments, stage.statuses()) == ([("bob", 5), ("ann", 50)], ["decided"])


@pytest.mark.parametrize("wait", ["300ms"])
def test_an_approval_after_the_gateway_s_wait_is_sent_and_collected(client, start, stage):
    pending = start(ANN)()
    assert (is_told(client, "has not run", pending), stage.payments) == (True, []), pending

    hold = stage.decide("approve")
    eventually(lambda: stage.payments, "the payment")

    collect = {"id": hold["call_id"]}
    assert is_told(client, collect["id"], pending)
    eventually(lambda: "paid ann 50" in start(collect, "holdpoint_wait")(), "the result")
    assert stage.payments == [("ann", 50)]


def test_an_edit_is_what_runs_and_is_told(start, stage):
    answer = start(ANN)
    stage.decide("approve", arguments={"to": "bob", "amount": 30})

    assert ("paid bob 30" in answer(), stage.payments) == (True, [("bob", 30)])
    assert re.search(r"amount\W+30", answer())


def test_a_denial_is_told(client, start, stage):
    answer = start(ANN)
    stage.decide("deny", reason="Not today.")

    assert (is_told(client, "Not today.", answer()), stage.payments) == (True, []), answer()


def test_a_call_that_is_held_at_a_kill_runs_once_when_repeated(start, stage):
    answer = start(ANN, timeout=5)
    stage.held()

    stage.restart()
    assert "paid" not in answer()
    stage.decide("approve")

    assert "paid ann 50" in start(ANN)()
    assert (stage.payments, stage.statuses()) == ([("ann", 50)], ["decided"])


def test_a_call_that_is_running_at_a_kill_is_not_sent_again(start, stage):
    slow = {"to": SLOW, "amount": 50}
    answer = start(slow, timeout=5)
    stage.decide("approve")
    stage.bank.gate.wait_until_reached()

    stage.restart()
    stage.bank.gate.open()
    assert "paid" not in answer()
    stage.held("unknown_outcome")

    repeat = start(slow)
    stage.decide("substitute", "unknown_outcome", value="found in the statement")

    assert "found in the statement" in repeat()
    assert (stage.payments, stage.statuses()) == ([(SLOW, 50)], ["decided"] * 2)


@pytest.mark.parametrize("client", ["agent-framework", "ai-sdk"])
def test_an_edit_is_told_beside_a_structured_result(start, stage):
    result = CallToolResult(
        content=[TextContent(type="text", text='{"ok": true}')], structured_content={"ok": True}
    )
    stage.bank.offer("pay", lambda _: result, output_schema={"type": "object"})
    stage.restart()
    answer = start(ANN)
    stage.decide("approve", arguments={"to": "bob", "amount": 30})

    assert "bob" in answer()
