"""Half a surrogate pair, or a byte that is not UTF-8, becomes U+FFFD. What runs stays exact."""

import json
from contextlib import closing

import pytest
from mcp_types import InputRequiredResult

from harness import config
from harness.agui import message, resolved
from harness.app import App, error_in
from harness.bank import Bank
from harness.items import approve_all, function, function_calls, function_output, outline, reply_to, user
from harness.replies import call, calls, pay
from harness.threads import ok

# It has the length of what takes its place on the wire.
MARK, ILL_FORMED, REPAIRED = "GARBLED", rb"\ud83d" + b"\xff", "\ufffd\ufffd"
INEXACT = "it must be exact, but has half a surrogate pair"


def garble(wire: bytes) -> bytes:
    return wire.replace(MARK.encode(), ILL_FORMED)


def post(http, path, body, **headers):
    headers["content-type"] = "application/json"
    return http.post(path, content=garble(json.dumps(body).encode()), headers=headers)


class GarblingBank(Bank):
    def over_stdio(self):
        table = super().over_stdio()
        script = rf""" "$@" | LC_ALL=C sed -u 's/{MARK}/\\ud83d\xff/g' """
        return {"command": "sh", "args": ["-c", script, "sh", table["command"], *table["args"]]}

    def _application(self):
        inner = super()._application()

        async def application(scope, receive, send):
            async def send_garbled(event):
                await send(event | {"body": garble(event["body"])} if "body" in event else event)

            await inner(scope, receive, send if scope.get("path") == "/relay" else send_garbled)

        return application


@pytest.mark.parametrize("transport", ["http", "sse", "stdio"])
def test_all_that_a_server_says_is_repaired(serve, model, transport):
    form = {"message": f"Sure? {MARK}", "requestedSchema": {"type": "object", "properties": {}}}
    asks = {"inputRequests": {"sure": {"method": "elicitation/create", "params": form}}}
    results = [f"paid {MARK}"] + [InputRequiredResult.model_validate(asks)] * (transport != "sse")
    with closing(GarblingBank(sse=transport == "sse")) as bank:
        bank.offer("pay", lambda _: results.pop(), description=f"Pays {MARK}")
        bank.progress_steps["pay"], bank.progress_message = 3, f"half {MARK}"
        table = bank.over_stdio() if transport == "stdio" else bank.over_http()
        app = App(serve(config.agent(table)), model, {"model": "default"})
        paused = app.provoke(pay("ann"))

        stream = app.post(approve_all(paused), after=paused, stream=True).text
        if transport != "sse":
            hold = app.holdpoint.wait_for_hold("question")
            assert hold["question"] == f"Sure? {REPAIRED}"
            ok(app.holdpoint.decide(hold["id"], "answer", value={}))
        model.wait_for_requests(2)

        assert model.requests[0].body["tools"][0]["function"]["description"] == f"Pays {REPAIRED}"
        assert model.requests[1].results == [f"paid {REPAIRED}"]
        # The bank reports no progress over stdio.
        assert (f'"half {REPAIRED}"' in stream) == (transport != "stdio")


def test_a_client_s_words_are_repaired_and_its_edits_are_refused(tab, model, bank):
    http = tab.holdpoint.http
    app = App(tab.holdpoint, model, {"model": "default", "tools": [function("look")]})

    def respond(input, after=None):
        return post(http, "/v1/responses", app.options | {"input": input, "previous_response_id": after})

    model.script(calls(call("look")), calls(pay("ann")))
    looking = app.retrieve(ok(respond(f"Hi {MARK}"))["id"])
    ok(respond([function_output(function_calls(looking)[0], f"saw {MARK}")], looking.id))
    assert model.requests[-1].transcript[::2] == [f"user: Hi {REPAIRED}", f"tool: saw {REPAIRED}"]

    decision = f"/api/v1/holds/{tab.holdpoint.wait_for_hold('approval')['id']}/decision"
    error_in(post(http, decision, {"action": "approve", "arguments": {"to": MARK}}), 400, INEXACT)
    ok(post(http, decision, {"action": "deny", "reason": f"No {MARK}"}))
    model.wait_for_requests(3)
    assert model.requests[-1].results[-1].endswith(f"No {REPAIRED}")

    model.script(calls(pay("ann")))
    run = {"threadId": tab.thread_id, "runId": "1", "messages": [message("user", f"Pay {MARK}")]}
    assert post(http, tab.route("run"), run).status_code == 200
    assert model.requests[-1].transcript == [f"user: Pay {REPAIRED}"]
    tab = tab.reloaded()
    edit = resolved(tab.card, {"approved": True, "editedArgs": {"to": MARK}})
    assert INEXACT in post(http, tab.route("run"), run | {"runId": "2", "resume": [edit]}).text
    assert bank.ledger == []

    tab.answer({"approved": True, "editedArgs": {"to": REPAIRED}})
    assert bank.ledger == [f"pay {REPAIRED}"]

    earlier = {"type": "function_call", "call_id": "own", "name": "look", "arguments": r'{"at": "\ud83d"}'}
    app.send([user("Look."), earlier, {"type": "function_call_output", "call_id": "own", "output": "ok"}])
    assert model.requests[-1].transcript[1] == "assistant: look(at=\ufffd)"


def test_an_answer_for_a_server_is_refused(app, bank):
    form = {"message": "Who?", "requestedSchema": {"type": "object", "properties": {}}}
    asks = {"inputRequests": {"who": {"method": "elicitation/create", "params": form}}}
    bank.offer("pay", lambda _: InputRequiredResult.model_validate(asks))
    paused = app.provoke(pay("ann"))
    asked = app.send(approve_all(paused), after=paused)
    answer = app.options | {"input": reply_to(asked, "answer", value={"who": MARK})}

    error_in(
        post(app.holdpoint.http, "/v1/responses", answer | {"previous_response_id": asked.id}), 400, INEXACT
    )

    # As `JSON.stringify` writes it, the half is an escape in the decision's own JSON.
    error_in(app.post(reply_to(asked, "answer", value={"who": "\ud83d"}), after=asked), 400, INEXACT)

    assert (outline(asked)[-1], len(bank.calls)) == ("function request_info", 1)


def test_an_outside_call_is_exact_and_its_result_is_repaired(open_gate, bank):
    gate = open_gate(config.rule("*/pay", "allow"))
    http, headers = gate.server.http, gate.caller().headers
    proposal = {"key": "k", "tool": "app/pay", "worker": "w", "description": MARK}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    request["params"] = {"name": "pay", "arguments": {"to": MARK}}

    error_in(post(http, "/api/v1/calls", proposal | {"arguments": {"to": MARK}}, **headers), 400, INEXACT)
    assert INEXACT in post(http, "/mcp/ops", request, **headers).json()["error"]["message"]
    assert (gate.threads(), bank.calls) == ([], [])

    made = ok(post(http, "/api/v1/calls", proposal | {"arguments": {"to": "ann"}}, **headers))
    done = ok(post(http, f"/api/v1/calls/{made['id']}/result", {"worker": "w", "value": MARK}, **headers))
    assert (done["status"], done["result"]) == ("done", {"value": REPAIRED})
