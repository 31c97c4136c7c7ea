"""The Responses API over a WebSocket."""

import json
import socket as tcp
import threading
from contextlib import closing, contextmanager, suppress

import pytest

from harness import config
from harness.app import App, refused
from harness.codex import run_codex
from harness.dialects import MessagesModel
from harness.items import (
    approval_requests,
    approve,
    approve_all,
    deny,
    function,
    function_calls,
    function_output,
    hold_id,
    outline,
    user,
)
from harness.replies import after, call, calls, fails, pay, says, slow_pay
from harness.sockets import connect
from harness.stores import count_rows
from harness.waiting import Gate

NOT_FOUND = (400, "previous_response_not_found")


@pytest.mark.parametrize("store", [True, False])
def test_calls_are_approved_and_the_conversation_goes_on(app, model, bank, store):
    model.script(calls(pay("ann"), pay("bob")), says("Paid."), calls(pay("eve")))
    with connect(app.using(store=store), extra_headers={"Idempotency-Key": "of the handshake"}) as socket:
        paused = socket.send("Pay.")
        ann, bob = approval_requests(paused)
        half = socket.send([approve(ann)], after=paused)
        done = socket.send([deny(bob, "No.")], after=half)
        again = socket.send("And Eve.", after=done)
        assert [outline(each) for each in (half, done, again)] == [
            ["completed pay ann", "ask pay bob"],
            ["say Paid."],
            ["ask pay eve"],
        ]

        app.holdpoint.decide(hold_id(approval_requests(again)[0]), "approve")
        assert outline(socket.send([], after=again)) == ["completed pay eve", "say Done."]
        assert socket.refusal([deny(ann)]) == (409, "already_decided")

    assert bank.ledger == ["pay ann", "pay eve"]
    assert model.requests[-1].texts("user") == ["Pay.", "And Eve."]
    assert count_rows(app.holdpoint, "threads") == 1
    assert app.post("Hello.", after=again).status_code == (200 if store else 400)


def test_an_unstored_response_is_continued_on_its_own_connection_alone(serve):
    with closing(MessagesModel()) as model:
        holdpoint = serve(config.provider(api=model.api, base_url=model.url))
        app = App(holdpoint, model, {"model": config.MODEL, "store": False, "tools": [function("find")]})
        model.script(model.reply("Looking.", call("find", to="ann")))
        with connect(app) as socket, connect(app) as other:
            prepared = socket.send("I am Bob.", generate=False)
            assert (prepared.output, model.requests) == ([], [])
            asked = socket.send("Find Ann.", after=prepared)
            assert other.refusal("Hello.", after=asked) == NOT_FOUND
            found = socket.send([function_output(function_calls(asked)[0], "Here.")], after=asked)
            beside = socket.send("Elsewhere.", after=found, stream_id="second")
            last = socket.send("Thanks.", after=found)
            sent = json.dumps(model.requests[-1].messages)
            assert all(text in sent for text in ("I am Bob.", "Find Ann.", "Here.", "Thanks."))
            assert "Elsewhere." not in sent
            assert last.previous_response_id == found.id

            assert socket.refusal("Too old.", after=asked) == NOT_FOUND
            stray = {"type": "function_call_output", "call_id": "call_1", "output": "?"}
            assert socket.refusal([stray], after=last) == (400, "invalid_request_error")
            assert socket.refusal("Forgotten.", after=last) == NOT_FOUND
            socket.begin("Still there.", after=beside, stream_id="second")
            assert {event["stream_id"] for event in socket.events()} == {"second"}

    assert (model.refusals, model.stale_signatures) == ([], 0)
    assert count_rows(holdpoint, "threads") == 0


def test_requests_are_answered_in_turn_and_a_bad_one_harms_no_other(app, model, bank):
    model.script(after(gate := Gate(), says("One.")), fails(500), says("Two."))
    with connect(app) as socket:
        raw = socket.connection._connection
        socket.begin("First.")
        gate.wait_until_reached()
        for bad in ["{", "[]", '{"type": "session.update"}', '{"type": "response.create"}']:
            raw.send(bad)
        socket.begin("In the background.", background=True)
        socket.connection.response.steer(previous_response_id="resp_1", input="Faster.")
        socket.begin("Fails.")
        raw.send(iter(['{"type": "response.create", "input": "In pieces.",', f'"model": "{config.MODEL}"}}']))
        assert raw.ping().wait(10)
        assert len(model.requests) == 1
        gate.open()

        assert socket.response().output_text == "One."
        assert [socket.error()[1] for _ in range(5)] == [
            "invalid_json",
            "invalid_request_error",
            "unsupported_parameter",
            "missing_required_parameter",
            "unsupported_parameter",
        ]
        assert socket.next()["error"]["code"] == "steering_not_supported"
        assert socket.response().error.code == "server_error"
        assert socket.response().output_text == "Two."

        # Preparing a request decides nothing, and opens no way to another connection's response.
        paused = app.provoke(pay("ann"), store=False)
        assert socket.refusal(approve_all(paused), generate=False)[0] == 400
        assert socket.refusal("Hello.", after=paused, generate=False) == NOT_FOUND
    assert bank.ledger == []


def test_a_disconnect_cancels_nothing_and_the_decision_can_be_repeated(app, model, bank):
    model.script(calls(slow_pay("ann")))
    with connect(app.using(store=False)) as socket:
        paused = socket.send("Pay.")
        socket.begin(approve_all(paused), after=paused)
        bank.gate.wait_until_reached()
    bank.gate.open()
    model.wait_for_requests(2)

    with connect(app.using(store=False)) as socket:
        assert socket.refusal(approve_all(paused), after=paused) == NOT_FOUND
        socket.begin(approve_all(paused), after=paused)
        assert "send a decision alone" in socket.next()["error"]["message"]
        done = socket.send([user("Pay."), *approve_all(paused)])
        assert socket.send(approve_all(paused)).id == done.id

    assert (outline(done), bank.ledger) == (["completed slow_pay ann", "say Done."], ["slow_pay ann"])
    with refused(404):
        app.retrieve(done.id)


@contextmanager
def cutting_once(holdpoint, marker):
    """A TCP proxy that cuts the first connection on which the server sends `marker`."""
    cuts = []

    def pump(source, sink, is_watched):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if is_watched and marker in data and not cuts:
                    cuts.append(data)
                    break
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(tcp.SHUT_RDWR)
        source.close()

    def accept(listener):
        host, port = holdpoint.address.split(":")
        with suppress(OSError):
            while True:
                client, server = listener.accept()[0], tcp.create_connection((host, port))
                for ends in [(client, server, False), (server, client, True)]:
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with tcp.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, args=[listener], daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1", cuts


def test_codex_takes_a_turn_and_its_retry_on_a_new_connection_pays_nobody_twice(
    serve_agent, model, bank, tmp_path
):
    app = serve_agent(config.rule("bank/pay", "allow"))
    plan = call("update_plan", plan=[{"step": "Pay Ann", "status": "completed"}])

    def reply(request):
        return [calls(plan), calls(pay("ann")), says("Paid.")][len(request.results)]

    model.otherwise = reply
    with cutting_once(app.holdpoint, b"response.mcp_call.completed") as (url, cuts):
        status, events = run_codex(tmp_path, url, "default", "Pay.", supports_websockets=True)

    said = [event["item"]["text"] for event in events if event.get("item", {}).get("type") == "agent_message"]
    assert (status, said) == (0, ["Paid."]), events
    assert (bank.ledger, len(model.requests)) == (["pay ann"], 3)
    # This is how a WebSocket's text frame begins.
    assert cuts[0].startswith(b"\x81")
