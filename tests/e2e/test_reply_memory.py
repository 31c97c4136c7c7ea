"""What replies from outside may cost, and what becomes of a call whose reply costs more."""

import itertools
import json
import sys
from contextlib import closing
from pathlib import Path

import pytest
from mcp_types import CallToolResult, ImageContent, TextContent
from starlette.requests import Request
from starlette.responses import JSONResponse, StreamingResponse

from harness import config
from harness.app import App, error_in, refused
from harness.awkward_bank import AwkwardBank
from harness.identity import whoami
from harness.issuer import Issuer
from harness.items import ending, outline
from harness.memory import MIB, chains, needs_proc, peak_mib
from harness.replies import Reply, calls, chunk, lookup, pay, says
from harness.waiting import Gate, eventually, in_background

pytestmark = needs_proc

ALLOWED = config.merge(config.rule("bank/*", "allow"), config.tool_options("pay", on_unknown="ask"))
PAID = ["completed pay ann", "say Done."]
FLOOD = [0] * 400_000


@pytest.fixture(params=["http", "legacy", "sse", "stdio"])
def anywhere(request, serve, model, open_bank):
    """A bank on each transport, and a client whose calls need no approval."""
    bank = open_bank(legacy=request.param == "legacy", sse=request.param == "sse")
    table = bank.over_stdio() if request.param == "stdio" else bank.over_http()
    return bank, App(serve(config.agent(table), ALLOWED), model, {"model": "default"})


@pytest.fixture
def awkward(serve, model):
    with closing(AwkwardBank(legacy=True)) as bank:
        yield bank, App(serve(config.agent(bank.over_http()), ALLOWED), model, {"model": "default"})


def reasons(app):
    return [hold["reason"] for hold in app.holdpoint.holds() if hold["kind"] == "unknown_outcome"]


def test_too_many_values_fail_a_list_and_leave_a_result_as_text_or_unknown(anywhere, model):
    bank, app = anywhere
    bank.offer("heavy", str, {"type": "object", "default": FLOOD})
    # It may have listed the tools already.
    app.holdpoint.restart()
    error_in(app.post("Pay."), 424, "so many values")
    del bank.tools["heavy"]
    found = [TextContent(type="text", text="found")]
    bank.offer("lookup", lambda _: CallToolResult(content=found, structured_content={"rows": FLOOD}))
    bank.offer(
        "pay",
        lambda args: CallToolResult(content=found, _meta={"rows": FLOOD}) if args["to"] == "bob" else "paid",
    )

    assert ending(app.provoke(lookup("ann"))) == "completed"
    assert model.requests[-1].results[0].replace(" ", "").startswith('found\n{"rows":[0,0,')
    assert ending(app.provoke(pay("bob"))) == "incomplete outcome_unknown"

    assert "so many values" in reasons(app)[0]
    assert outline(app.provoke(pay("ann"))) == PAID
    assert bank.ledger == ["lookup ann", "pay bob", "pay ann"]
    assert peak_mib(app.holdpoint) < 128


def test_the_heaviest_list_and_result_take_less_than_400_mib(awkward):
    bank, app = awkward
    bank.offer("heavy", str, {"type": "object", "properties": {"a": {"enum": chains(11)}}})
    bank.offer("heavier", str, {"type": "object", "properties": {"a": {"enum": chains(11)}}})
    bank.offer("pay", lambda _: CallToolResult(content=[], _meta={"a": chains(23)}))

    assert (ending(app.provoke(pay("ann"))), bank.ledger) == ("completed", ["pay ann"])
    assert peak_mib(app.holdpoint) < 400


@pytest.mark.parametrize("data", [FLOOD, "x" * 17 * MIB], ids=["heavy", "large"])
def test_an_error_too_costly_to_read_never_passes_for_a_refusal(awkward, data):
    bank, app = awkward

    async def not_found(scope, receive, send):
        error = {"code": 1, "message": "no such payee", "data": data}
        answer = {"jsonrpc": "2.0", "id": (await Request(scope, receive).json())["id"], "error": error}
        await JSONResponse(answer, 404)(scope, receive, send)

    bank.intercept("tools/call", not_found)

    assert ending(app.provoke(pay("ann"))) == "incomplete outcome_unknown"
    assert len(bank.paths_of("tools/call")) == 1


@pytest.mark.parametrize("piece", [b"x" * MIB, (b"x" * 1000 + b"\ndata: ") * 1000], ids=["line", "event"])
def test_an_endless_event_loses_its_call_and_no_other(awkward, piece):
    bank, app = awkward
    endless = itertools.chain([b"data: "], itertools.repeat(piece))
    bank.intercept("tools/call", StreamingResponse(endless, media_type="text/event-stream"))

    assert ending(app.provoke(pay("bob"))) == "incomplete outcome_unknown"

    assert "larger than 16 MiB" in reasons(app)[0]
    assert (outline(app.provoke(pay("ann"))), len(bank.paths_of("tools/call"))) == (PAID, 2)
    assert peak_mib(app.holdpoint) < 160


def test_many_large_replies_wait_their_turn_and_none_is_lost(serve_agent, bank):
    app = serve_agent(ALLOWED)
    bank.offer("pay", lambda _: "x" * 15 * MIB)

    done = app.provoke(*(pay(f"p{n}") for n in range(16)), timeout=120)

    assert (ending(done), len(bank.calls)) == ("completed", 16)
    assert peak_mib(app.holdpoint) < 400


def test_a_batch_keeps_heavy_structured_content_as_text(awkward, model):
    bank, app = awkward
    rows = {"a": [[0]] * 20_000}
    bank.offer("pay", lambda _: CallToolResult(content=[], structured_content=rows))

    done = app.provoke(*(pay(f"p{n}") for n in range(40)), timeout=120)

    assert ending(done) == "completed"
    assert [json.loads(result) == rows for result in model.requests[-1].results] == [True] * 40
    assert peak_mib(app.holdpoint) < 200


def test_a_batch_keeps_as_many_images_as_it_has_room_for(awkward):
    bank, app = awkward
    image = ImageContent(type="image", mime_type="image/png", data="QUJD" * 1_500_000)
    bank.offer("pay", lambda _: CallToolResult(content=[image]))

    done = app.provoke(*(pay(f"p{n}") for n in range(40)), timeout=120)

    outputs = [item.output for item in done.output if item.type == "mcp_call"]
    assert (ending(done), len(bank.calls)) == ("completed", 40)
    assert sum("results are too large" in output for output in outputs) == 36
    assert peak_mib(app.holdpoint) < 400


def test_a_turn_whose_results_keep_coming_is_stopped_below_400_mib(awkward, model):
    bank, app = awkward
    image = ImageContent(type="image", mime_type="image/png", data="QUJD" * 1_500_000)
    bank.offer("pay", lambda _: CallToolResult(content=[image]))
    model.otherwise = lambda asked: calls(*(pay(f"p{len(asked.results)}-{n}") for n in range(4)))

    with refused(400, "start a new thread", code="thread_too_large"):
        app.send("Pay.", timeout=120)

    assert len(bank.calls) == 16
    assert peak_mib(app.holdpoint) < 400


def test_stalled_replies_do_not_hold_up_a_prompt_one(awkward):
    bank, app = awkward
    gate, stalled = Gate(), []

    def stall():
        yield b'{"result": "' + b"x" * 400_000
        gate.pass_through()

    for count in (1, 2, 3):
        bank.intercept("tools/call", StreamingResponse(stall(), media_type="application/json"))
        stalled.append(in_background(app.provoke, pay("bob")))
        eventually(lambda count=count: gate.arrivals == count, "the reply to stall")
    bank.offer("pay", lambda _: "x" * 400_000)

    assert ending(app.provoke(pay("ann"), timeout=20)) == "completed"
    assert [response.done() for response in stalled] == [False] * 3
    gate.open()
    assert [ending(response.result()) for response in stalled] == ["incomplete outcome_unknown"] * 3


def test_the_lists_of_many_servers_are_bounded_in_a_request_and_in_the_pool(app, bank):
    bank.offer("heavy", str, {"type": "object", "properties": {"a": {"enum": chains(11)}}})
    servers = [bank.as_tool(server_label=f"s{n}", server_url=f"{bank.url}?n={n}") for n in range(5)]
    for server in servers:
        app.send("Hello.", tools=[server | {"allowed_tools": []}])
    bank.request_headers.clear()

    app.send("Hello.", tools=[servers[0] | {"allowed_tools": []}])

    assert bank.request_headers[0]["mcp-method"] == "server/discover", "the pool kept the oldest server"
    error_in(app.post("Hello.", tools=servers), 413, "so many values")
    assert peak_mib(app.holdpoint) < 400


@pytest.fixture
def endless(request, serve, model, tmp_path):
    """A client of a child that misbehaves, and a way to read whom that has paid."""
    ledger, program = tmp_path / "ledger", Path(__file__).parents[1] / "harness/endless_stdio.py"
    ledger.touch()
    child = {"command": sys.executable, "args": [str(program), str(ledger)]}
    timeout = config.tool_options("pay", timeout=getattr(request, "param", "5m"))
    app = App(serve(config.agent(child), ALLOWED, timeout), model, {"model": "default"})
    return app, lambda: ledger.read_text().split()


@pytest.mark.parametrize("endless", ["2s"], indirect=True)
def test_a_child_that_is_in_a_slow_line_when_a_call_times_out_is_replaced(endless):
    app, ledger = endless

    assert ending(app.provoke(pay("drip"))) == "incomplete outcome_unknown"

    assert (outline(app.provoke(pay("ann"))), ledger()) == (PAID, ["drip", "ann"])


@pytest.mark.parametrize("fault", ["stdout", "stalled"])
def test_a_child_that_writes_an_endless_line_is_replaced(endless, fault):
    app, ledger = endless
    bystander = in_background(app.provoke, pay("silent"))
    eventually(ledger, "the first call")

    lost = [app.provoke(pay(fault)), bystander.result()]

    assert [ending(response) for response in lost] == ["incomplete outcome_unknown"] * 2
    assert ["wrote a line of more than 16 MiB" in reason for reason in reasons(app)] == [True, True]
    assert (outline(app.provoke(pay("ann"))), ledger()) == (PAID, ["silent", fault, "ann"])
    assert peak_mib(app.holdpoint) < 160


def test_a_long_line_that_ends_and_an_endless_stderr_cost_no_other_call(endless):
    app, ledger = endless
    bystander = in_background(app.provoke, pay("silent"))
    eventually(ledger, "the first call")

    assert ending(app.provoke(pay("long"))) == "incomplete outcome_unknown"
    assert ending(app.provoke(pay("stderr"))) == "completed"

    assert (outline(app.provoke(pay("ann"))), ledger()) == (PAID, ["silent", "long", "stderr", "ann"])
    assert (len(reasons(app)), bystander.done()) == (1, False)
    assert peak_mib(app.holdpoint) < 160


def as_json(body, status=200):
    return Reply(
        [json.dumps(body, separators=(",", ":")).encode()], status, {"content-type": "application/json"}
    )


def state_in_every_event(delta):
    return Reply([*(chunk(delta(n)) for n in range(20)), *calls(pay("bob")).parts])


TOO_COSTLY = {
    "an event": lambda: Reply([chunk({"ignored": FLOOD}), *calls(pay("bob")).parts]),
    "a document": lambda: as_json({"choices": [], "usage": FLOOD}),
    "an error": lambda: as_json({"error": FLOOD}, 500),
    "arguments": lambda: calls(*(pay("bob", memo=chains(5)) for _ in range(20))),
    "reasoning": lambda: state_in_every_event(lambda _: {"reasoning_details": [{"data": chains(4)}]}),
    "a call's state": lambda: state_in_every_event(
        lambda n: {"tool_calls": [{"index": 0, "extra_content": {f"k{n}": chains(4)}, f"k{n}": chains(4)}]}
    ),
    "an endless line": lambda: Reply([b"data: ", *[b"x" * MIB] * 200]),
    "an endless event": lambda: Reply([(b"data: " + b"x" * 1000 + b"\n") * 1000] * 200),
}


@pytest.mark.parametrize("reply", TOO_COSTLY)
def test_a_providers_reply_that_costs_too_much_fails_and_runs_nothing(serve_agent, model, bank, reply):
    app = serve_agent(ALLOWED)
    model.script(TOO_COSTLY[reply]())

    failure = app.post("Pay.")

    assert (failure.status_code, bank.ledger) == (502, [])
    assert outline(app.provoke(pay("ann"))) == PAID
    assert peak_mib(app.holdpoint) < 160


@pytest.mark.parametrize("shape", ["text", "arguments"])
def test_the_heaviest_reply_of_a_provider_takes_less_than_400_mib(serve_agent, model, bank, shape):
    app = serve_agent(ALLOWED)
    model.script(says("x" * (16 * MIB - 1000)) if shape == "text" else calls(pay("ann", memo=chains(23))))

    reply = app.post("Pay.")

    assert (reply.json()["status"], len(bank.calls)) == ("completed", shape == "arguments")
    assert peak_mib(app.holdpoint) < 400


def test_an_oidc_document_of_too_many_values_is_not_parsed(serve):
    with closing(Issuer()) as issuer:
        issuer.metadata["ignored"] = FLOOD
        holdpoint = serve(issuer.config())

        assert not whoami(holdpoint, issuer.token()).is_success

    eventually(lambda: "sent too many values" in holdpoint.stderr, "the warning")
    assert peak_mib(holdpoint) < 128
