"""What requests may cost: 400 MiB for one and 512 MiB for all, by the peak of the real process."""

import base64
import json
import select

import pytest

from harness import config
from harness.app import error_in
from harness.items import approval_requests, approve_all, outline
from harness.memory import MIB, chains, needs_proc, peak_mib, stalled_uploads
from harness.replies import after, call, calls, pay, says
from harness.stores import ON_BOTH_STORES
from harness.threads import ok, sealed
from harness.waiting import Gate, at_once, eventually, in_background

pytestmark = needs_proc

FULL = 32 * MIB - 1000
RESPONSES, AGUI = "/v1/responses", "/agui/agent/default/run"


def asking(**fields):
    return {"model": config.MODEL, "input": "Hello.", **fields}


def running(content="Hello.", **fields):
    message = {"id": "m", "role": "user", "content": content}
    return {"threadId": "t", "runId": "r", "messages": [message], **fields}


def function(name="f", **fields):
    return {"type": "function", "name": name, **fields}


def past_call(arguments, number=0):
    made = {"type": "function_call", "call_id": f"c{number}", "name": "f", "arguments": json.dumps(arguments)}
    return [made, {"type": "function_call_output", "call_id": f"c{number}", "output": "ok"}]


def carried(state):
    text = json.dumps({"provider": "local", "reasoning": "", "reply": state, "calls": {}})
    encoded = base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")
    return {"type": "reasoning", "encrypted_content": f"holdpoint1.{encoded}"}


def post(holdpoint, path, body):
    content = body if isinstance(body, str) else json.dumps(body, separators=(",", ":"), ensure_ascii=False)
    return holdpoint.http.post(path, content=content, timeout=120)


HEAVIEST = {
    "a text and values": lambda: (RESPONSES, asking(input="x" * (FULL - MIB), ignored=chains(8.5))),
    "instructions": lambda: (RESPONSES, asking(instructions="x" * int(26.6 * MIB))),
    "items": lambda: (RESPONSES, asking(input=[{"role": "user", "content": "x"}] * 60_000)),
    "tools": lambda: (RESPONSES, asking(tools=[function(f"f{n}") for n in range(58_000)])),
    "a schema": lambda: (RESPONSES, asking(tools=[function(parameters={"default": chains(38.5)})])),
    "a chat's state": lambda: (AGUI, running(state={"a": chains(39)})),
}


@pytest.mark.parametrize("shape", HEAVIEST)
def test_the_heaviest_request_is_served_and_read_back_in_400_mib(serve_agent, model, threads, shape):
    holdpoint = serve_agent().holdpoint

    reply = post(holdpoint, *HEAVIEST[shape]())
    served, thread = peak_mib(holdpoint), threads.newest()
    holdpoint.restart()
    holdpoint.http.get(f"/api/v1/threads/{thread}", timeout=120).raise_for_status()

    assert (reply.status_code, "Done." in reply.text, len(model.requests)) == (200, True, 1), reply.text[:500]
    assert max(served, peak_mib(holdpoint)) < 400


def test_the_heaviest_decision_takes_less_than_400_mib(app, bank):
    app.provoke(pay("ann"))
    path = f"/api/v1/holds/{app.holdpoint.holds()[0]['id']}/decision"

    def edit(mib):
        return post(
            app.holdpoint, path, {"action": "approve", "arguments": {"to": "ann", "memo": chains(mib)}}
        )

    error_in(edit(20.5), 413)
    ok(edit(19.5))

    eventually(lambda: bank.ledger == ["pay ann"], "the call")
    assert peak_mib(app.holdpoint) < 400


def test_a_file_that_would_grow_sixfold_as_text_takes_less_than_400_mib(holdpoint, model):
    data = base64.b64encode(b"\1" * 22 * MIB).decode()
    part = {"type": "input_file", "file_data": f"data:text/plain;base64,{data}"}

    reply = post(holdpoint, RESPONSES, asking(input=[{"role": "user", "content": [part]}]))

    assert (reply.status_code, model.requests) == (400, [])
    assert peak_mib(holdpoint) < 400


def test_an_error_about_a_huge_value_takes_less_than_400_mib(holdpoint):
    # Where an error quotes it, this character becomes six.
    error_in(post(holdpoint, RESPONSES, asking(temperature="\x7f" * 8 * MIB)), 413)
    error_in(post(holdpoint, RESPONSES, asking(temperature="\x7f" * 6 * MIB)), 400, param="temperature")
    error_in(post(holdpoint, RESPONSES, asking(model="x" * MIB)), 400, param="model")

    assert peak_mib(holdpoint) < 400


def test_too_many_values_get_413_at_every_door_and_are_never_parsed(serve_agent, model, bank, threads):
    app = serve_agent()
    paused = app.provoke(pay("ann"))
    hold = app.holdpoint.holds()[0]["id"]
    flood = '{"ignored":[' + "0," * 2_000_000 + "0]}"
    decision = {"type": "function_call_output", "call_id": hold, "output": flood}
    namespace = {"type": "namespace", "name": "n", "description": "x" * MIB}
    doors = [RESPONSES, AGUI, "/v1/conversations", f"/api/v1/holds/{hold}/decision", "/api/v1/threads/import"]
    inside_strings = [
        (RESPONSES, asking(input=[item for n in range(20) for item in past_call({"a": chains(3)}, n)])),
        ("/v1/conversations", {"items": past_call({"a": chains(50)})}),
        (RESPONSES, asking(input=[decision], previous_response_id=paused.id)),
        (RESPONSES, asking(input=[carried(chains(50))])),
        (RESPONSES, asking(tools=[namespace | {"tools": [function(f"f{n}") for n in range(1000)]}])),
        ("/api/v1/threads/import", {"definitions": {"a": flood}}),
        ("/api/v1/threads/import", {"records": [flood]}),
    ]

    for path, body in [*((door, flood) for door in doors), *inside_strings]:
        error_in(post(app.holdpoint, path, body), 413, "so many values", code="request_too_large")

    assert peak_mib(app.holdpoint) < 128
    assert (len(threads.ids()), len(model.requests), bank.ledger) == (1, 1, [])
    assert outline(app.send(approve_all(paused), after=paused)) == ["completed pay ann", "say Done."]


COSTLY_SCHEMAS = {
    "patterns": lambda: {"properties": {f"p{n}": {"pattern": f"^\\p{{L}}{{100}}{n}$"} for n in range(500)}},
    "a long pattern": lambda: {"properties": {"p": {"pattern": "\\p{L}" * 1_000_000}}},
    "long paths": lambda: {"properties": {"x" * MIB: {"allOf": [{"type": "object"}] * 2000}}},
    "a cycle": lambda: {"$ref": "#", "properties": {"a": {"enum": chains(20)}}},
    "references": lambda: {
        "properties": {"a": {"$ref": "#/$defs/d0"}},
        "$defs": {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": {}},
    },
}


@pytest.mark.parametrize("schema", COSTLY_SCHEMAS)
def test_a_schema_that_grows_as_it_is_compiled_takes_less_than_400_mib(holdpoint, model, schema):
    model.script(calls(call("f")))

    reply = post(holdpoint, RESPONSES, asking(tools=[function(parameters=COSTLY_SCHEMAS[schema]())]))

    assert [item["type"] for item in ok(reply)["output"]] == ["function_call"]
    assert peak_mib(holdpoint) < 400


@ON_BOTH_STORES
@pytest.mark.parametrize("shape", ["text", "values"])
def test_the_heaviest_import_takes_less_than_400_mib(holdpoint, threads, shape):
    ok(post(holdpoint, "/v1/conversations", {"items": past_call({"a": "PLACE"})}))
    small = json.dumps(threads.export(threads.newest()))
    threads.delete(threads.newest())
    filling = json.dumps("x" * (48 * MIB - 10_000) if shape == "text" else chains(95))

    reply = post(holdpoint, "/api/v1/threads/import", sealed(json.loads(small.replace('"PLACE"', filling))))

    assert reply.status_code == 201, reply.text[:500]
    assert peak_mib(holdpoint) < 400


def test_the_tools_that_requests_bring_do_not_pile_up(holdpoint):
    schema = {"default": chains(8)}

    def peak_after(numbers):
        for number in numbers:
            ok(post(holdpoint, RESPONSES, asking(tools=[function(f"f{number}", parameters=schema)])))
        return peak_mib(holdpoint)

    warm = peak_after(range(4))
    assert peak_after(range(4, 16)) - warm < 45


def test_stalled_uploads_are_bounded_and_keep_no_decision_out(app, bank):
    first, second = app.provoke(pay("ann")), app.provoke(pay("bob"))
    holdpoint = app.holdpoint
    # Ever smaller ones take up whatever room the larger have left.
    sizes = [size for size in (30 * MIB, 4 * MIB, MIB, MIB // 8, MIB // 50) for _ in range(80)]

    with stalled_uploads(holdpoint, sizes) as connections:
        refused = select.select(connections[:80], [], [], 0)[0]
        error_in(app.post("x" * 4 * MIB), 503, "limits.body_memory", code="too_many_bodies")
        ok(holdpoint.decide(approval_requests(first)[0].id, "approve"))
        eventually(lambda: bank.ledger == ["pay ann"], "the first call")
        assert outline(app.send(approve_all(second), after=second)) == ["completed pay bob", "say Done."]

    assert len(refused) > 70
    assert peak_mib(holdpoint) < 512
    eventually(lambda: app.post("x" * 4 * MIB).status_code == 200, "the room to be free again")


@pytest.mark.parametrize("shape", ["text", "values"])
def test_many_large_requests_at_once_are_served_or_told_to_try_again(holdpoint, model, shape):
    gate, statuses = Gate(), []
    model.otherwise = after(gate, says("Done."))
    schema = {"properties": {"a": {"enum": chains(10)}}}
    body = json.dumps(
        asking(input="x" * 8 * MIB) if shape == "text" else asking(tools=[function(parameters=schema)])
    )

    def send():
        statuses.append(post(holdpoint, RESPONSES, body).status_code)

    everyone = in_background(at_once, *[send] * 40)
    eventually(lambda: gate.arrivals + len(statuses) == 40, "each to be refused or reach the model")
    gate.open()
    everyone.result()

    assert (set(statuses), statuses.count(200)) == ({200, 503}, len(model.requests))
    assert peak_mib(holdpoint) < 512


def test_two_large_files_may_wait_on_the_model_and_a_third_is_told_when_to_try_again(holdpoint, model):
    gate = Gate()
    model.otherwise = after(gate, says("Done."))
    data = "data:application/pdf;base64," + base64.b64encode(b"%PDF-" + bytes(18 * MIB)).decode()
    content = [{"type": "input_file", "filename": "a.pdf", "file_data": data}]
    body = json.dumps(asking(input=[{"role": "user", "content": content}]))
    waiting = []
    for count in (1, 2):
        waiting.append(in_background(post, holdpoint, RESPONSES, body))
        gate.wait_until_reached(count)

    third = post(holdpoint, RESPONSES, body)
    gate.open()

    assert (third.status_code, third.headers["retry-after"]) == (503, "1")
    assert [reply.result().status_code for reply in waiting] == [200, 200]
    assert peak_mib(holdpoint) < 512


def test_a_body_of_unknown_length_meets_the_same_limit(holdpoint):
    def pieces(count):
        yield b'{"model": "local/scripted", "input": "Hello."'
        yield from [b" " * MIB] * count
        yield b"}"

    ok(holdpoint.http.post(RESPONSES, content=pieces(31)))
    error_in(holdpoint.http.post(RESPONSES, content=pieces(32)), 413, "server.max_body")
