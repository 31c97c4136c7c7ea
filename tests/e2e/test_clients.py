"""Unmodified clients: each has two calls approved, and then carries the conversation on."""

import asyncio
from contextlib import closing
from dataclasses import replace

import openai
import pytest

from harness.app import refused
from harness.codex import run_codex
from harness.config import MODEL
from harness.items import approve_all, mcp_calls
from harness.node import Driver
from harness.replies import call, calls, lookup, pay, says, thinks

# ogx-client warns about its own request types.
pytestmark = pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")

PROMPTS = ["Pay both.", "Thanks."]
ANSWERS = ["Both paid.", "Welcome."]

either_way = pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])


def script_payments(model):
    model.script(thinks("Two are due.", calls(pay("ann"), pay("bob"), text="On it.")), *map(says, ANSWERS))


def check_payments(answers, model, bank):
    assert answers == ANSWERS
    assert sorted(bank.ledger) == ["pay ann", "pay bob"]
    history = [
        "user: Pay both.",
        "assistant: On it. pay(to=ann) pay(to=bob)",
        "tool: paid ann",
        "tool: paid bob",
        "assistant: Both paid.",
        "user: Thanks.",
    ]
    assert [request.transcript for request in model.requests] == [history[:1], history[:4], history]


@pytest.fixture(scope="module")
def node():
    with closing(Driver("responses.js")) as driver:
        yield driver


@either_way
def test_openai_for_python(app, model, bank, streams):
    app = replace(app, streams=streams)
    script_payments(model)

    paused = app.send(PROMPTS[0])
    assert bank.ledger == []
    paid = app.send(approve_all(paused), after=paused)

    check_payments([paid.output_text, app.send(PROMPTS[1], after=paid).output_text], model, bank)


@either_way
@pytest.mark.parametrize(
    ("client", "options"),
    [("openai", {}), ("aiSdk", {"store": True}), ("aiSdk", {"store": False})],
    ids=["openai", "ai_sdk", "ai_sdk_unstored"],
)
def test_a_javascript_client(node, holdpoint, model, bank, client, options, streams):
    script_payments(model)
    address = {"baseURL": f"{holdpoint.url}/v1", "model": MODEL, "serverUrl": bank.url}

    answers = node.call(client, prompts=PROMPTS, streams=streams, **address, **options)

    check_payments(answers, model, bank)
    assert [hold["status"] for hold in holdpoint.holds()] == ["decided"] * 2


@either_way
def test_openai_agents(holdpoint, model, bank, streams, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    # It takes seconds to import, which no other test should wait for.
    import agents

    agents.set_tracing_disabled(True)
    script_payments(model)

    async def run(agent, input):
        if not streams:
            return await agents.Runner.run(agent, input)
        result = agents.Runner.run_streamed(agent, input)
        async for _ in result.stream_events():
            pass
        return result

    async def converse():
        async with openai.AsyncOpenAI(
            base_url=f"{holdpoint.url}/v1", api_key="unused", max_retries=0
        ) as client:
            agent = agents.Agent(
                name="Clerk",
                model=agents.OpenAIResponsesModel(MODEL, client),
                tools=[agents.HostedMCPTool(tool_config=bank.as_tool())],
            )
            paused = await run(agent, PROMPTS[0])
            assert (len(paused.interruptions), bank.ledger) == (2, [])
            state = paused.to_state()
            for interruption in paused.interruptions:
                state.approve(interruption)
            paid = await run(agent, state)
            thanked = await run(agent, [*paid.to_input_list(), {"role": "user", "content": PROMPTS[1]}])
            return [paid.final_output, thanked.final_output]

    check_payments(asyncio.run(converse()), model, bank)


def ogx(holdpoint, streams=False, **options):
    """Gives a function that sends one request through `ogx-client`."""
    from ogx_client import OgxClient

    client = OgxClient(base_url=holdpoint.url, **options)

    def send(input, **request):
        reply = client.responses.create(model=MODEL, input=input, stream=streams, **request)
        return list(reply)[-1].response if streams else reply

    return send


@either_way
def test_ogx_client_with_a_legacy_sse_server(holdpoint, model, open_bank, streams):
    bank, send = open_bank(sse=True), ogx(holdpoint, streams)
    tools = [bank.as_tool({"always": ["pay"], "never": ["lookup"]})]
    script_payments(model)

    paused = send(PROMPTS[0], tools=tools, max_infer_iters=10)
    assert bank.ledger == []
    paid = send(approve_all(paused), tools=tools, previous_response_id=paused.id)
    thanked = send(PROMPTS[1], tools=tools, previous_response_id=paid.id)

    check_payments([paid.output_text, thanked.output_text], model, bank)


@either_way
def test_ogx_client_gets_a_failed_calls_error_as_text(app, model, bank, streams):
    model.script(calls(call("bounce_pay", to="ann")))

    response = ogx(app.holdpoint, streams)("Pay.", tools=[bank.as_tool("never")])

    assert mcp_calls(response)[0].error == "ann is closed"
    assert mcp_calls(app.retrieve(response.id))[0].to_dict()["error"]["type"] == "mcp_tool_execution_error"


def test_ogx_provider_data_reaches_only_its_server_and_is_not_stored(holdpoint, model, bank, open_bank):
    other, secret = open_bank(), "a-secret-for-the-bank"
    send = ogx(
        holdpoint, provider_data={"mcp_headers": {bank.url: {"X-Token": secret}}, "other_api_key": "k"}
    )
    model.script(calls(call("bank_lookup", to="ann")))

    send("Look.", tools=[bank.as_tool("never"), other.as_tool("never", server_label="other")])

    assert bank.calls[0].headers["x-token"] == secret
    assert {headers.get("x-token") for headers in other.request_headers} == {None}
    assert secret.encode() not in holdpoint.stored_bytes()


def test_unreadable_provider_data_is_refused_without_being_quoted(app):
    with refused(400, param="X-OGX-Provider-Data") as refusal:
        app.provoke(lookup("ann"), extra_headers={"X-OGX-Provider-Data": '{"mcp_headers": "a-secret"}'})

    assert "a-secret" not in refusal.error["message"]


def test_codex_completes_a_turn_with_one_of_its_functions(holdpoint, model, tmp_path):
    plan = call("update_plan", plan=[{"step": "Pay Ann", "status": "completed"}])
    model.script(thinks("A plan.", calls(plan)), says("Planned."))
    no_retries = {"request_max_retries": 0, "stream_max_retries": 0}

    status, events = run_codex(tmp_path, f"{holdpoint.url}/v1", MODEL, "Make a plan.", **no_retries)

    assert (status, events[-1]["type"]) == (0, "turn.completed"), events
    items = [event["item"] for event in events if event["type"] == "item.completed"]
    assert [item["text"] for item in items if item["type"] == "agent_message"] == ["Planned."]
    assert [request.results for request in model.requests] == [[], ["Plan updated"]]
