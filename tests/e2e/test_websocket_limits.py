"""A WebSocket has the sign-in, the origin checks and the limits of HTTP, for as long as it is open."""

import json
import time
from contextlib import closing
from http.client import HTTPConnection

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect as connect_raw

from harness import config
from harness.app import App, error_in
from harness.identity import bearer, key, make_key, secrets, signed_in, whoami
from harness.issuer import Issuer
from harness.items import approve_all, outline
from harness.replies import after, calls, pay, says, slow_pay
from harness.sockets import connect
from harness.telemetry import wait_for_metric
from harness.waiting import PATIENCE, Gate, eventually

ROOT, ANN, BOB = key("root", ["admin"]), key("ann", ["run"]), key("bob", ["review"])
LAPSED, POLICY, GOING_AWAY = (401, "invalid_api_key"), 1008, 1001


def handshake_status(holdpoint, **arguments):
    try:
        with connect_raw(f"ws://{holdpoint.address}/v1/responses", proxy=None, **arguments):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


def client_of(holdpoint, model, **options):
    return App(holdpoint, model, {"model": config.MODEL, **options})


def test_without_keys_pages_and_proxies_are_refused_and_the_first_key_ends_a_connection(app):
    server = app.holdpoint
    assert handshake_status(server, origin=server.url) == 101
    assert handshake_status(server, origin="https://evil.example") == 403
    assert handshake_status(server, additional_headers={"X-Forwarded-For": "10.0.0.1"}) == 403
    error_in(server.http.get("/v1/responses", headers={"Upgrade": "websocket"}), 400, "handshake")

    with connect(app) as socket:
        make_key(server, "ann", "admin")
        assert (socket.refusal("Hello."), socket.close_code()) == (LAPSED, POLICY)
    assert app.model.requests == []


def test_each_request_is_signed_in_anew(serve, model, bank):
    with closing(Issuer()) as issuer:
        server = serve(ROOT, ANN, BOB, issuer.config(), env=secrets(ROOT, ANN, BOB))
        admin = ROOT.on(server)
        assert handshake_status(server) == 401
        assert handshake_status(server, additional_headers=bearer("wrong")) == 401
        assert handshake_status(server, additional_headers=BOB.headers) == 403
        assert handshake_status(server, additional_headers=ANN.headers, origin="https://evil.example") == 403

        stored = make_key(admin, "eve", "run")
        # Tokens have 30 seconds' leeway.
        token = issuer.token(groups=["staff"], exp=int(time.time()) + 2 - 30)
        with_token, eve = (
            client_of(signed_in(server, secret), model) for secret in (token, stored["secret"])
        )
        with (
            connect(with_token) as expiring,
            connect(eve) as revoked,
            connect(client_of(ANN.on(server), model)) as ann,
        ):
            theirs = revoked.send("Hello.")
            assert ann.refusal("Hello.", after=theirs) == (400, "previous_response_not_found")

            model.script(after(gate := Gate(), says("Late.")))
            revoked.begin("Hello.")
            gate.wait_until_reached()
            admin.http.delete(f"/api/v1/keys/{stored['id']}")
            gate.open()
            assert revoked.response().output_text == "Late."
            assert (revoked.refusal("Hello."), revoked.close_code()) == (LAPSED, POLICY)

            eventually(lambda: whoami(server, token).status_code == 401, "the token to expire")
            assert (expiring.refusal("Hello."), expiring.close_code()) == (LAPSED, POLICY)

            def reload(*pieces):
                server.configure(ROOT, *pieces)
                assert admin.http.post("/api/v1/reload").status_code == 200

            reload(ANN, config.agent(bank.over_http()))
            assert ann.send("Hello.", model="default").output_text == "Done."
            reload({"auth": {"keys": [ANN["auth"]["keys"][0] | {"principal": "dan"}]}})
            assert (ann.refusal("Hello."), ann.close_code()) == (LAPSED, POLICY)


def test_a_message_has_the_limits_of_a_body(serve, model):
    server = serve({"server": {"max_body": "2MiB"}, "limits": {"body_timeout": "2s"}})
    app = client_of(server, model, store=False)
    with connect(app) as stalled, connect(app) as begun, connect(app) as idle:
        assert idle.connection._connection.ping().wait(PATIENCE)
        begun.connection._connection.socket.sendall(bytes([0x81]))
        # The header of a masked text frame of 100 bytes, and no more.
        stalled.connection._connection.socket.sendall(bytes([0x81, 0x80 | 100, 0, 0, 0, 0]))

        with connect(app) as socket:
            raw = socket.connection._connection
            raw.send(json.dumps({"type": "response.create", "input": [{"a": {}}] * 150_000}))
            assert socket.error() == (413, "request_too_large")
            raw.send('{"type": "response.create", "input": ' + "[" * 100 + "]" * 100 + "}")
            assert socket.error()[0] == 400
            large = socket.send("x" * (1 << 20))
            assert socket.send("And again.", after=large).output_text == "Done."
            assert (socket.refusal("x" * (3 << 20)), socket.close_code()) == (
                (413, "request_too_large"),
                1009,
            )

        with connect(app) as socket:
            socket.connection._connection.send(["x" * (1 << 20)] * 3)
            assert socket.error() == (413, "request_too_large")

        assert (stalled.error(), stalled.close_code()) == ((408, "request_timeout"), POLICY)
        assert (begun.error(), begun.close_code()) == ((408, "request_timeout"), POLICY)
        assert idle.send("Hello.").output_text == "Done."


def test_an_answer_that_repeats_its_request_keeps_its_memory_counted(serve, model):
    server, size = serve({"limits": {"body_memory": "384MiB"}}), 20 << 20
    header = bytes([0x82, 0x80 | 127]) + size.to_bytes(8) + bytes(4)
    handshake = {"Host": server.address, "Upgrade": "websocket", "Connection": "Upgrade"}
    handshake |= {"Sec-WebSocket-Key": "A" * 22 + "==", "Sec-WebSocket-Version": "13"}
    with closing(HTTPConnection(server.address, timeout=PATIENCE)) as deaf:
        deaf.request("GET", "/v1/responses", headers=handshake)
        assert deaf.getresponse().status == 101
        deaf.sock.sendall(header + b'{"type": "response.steer", "input": "'.ljust(size - 2, b"x") + b'"}')
        assert deaf.sock.recv(1) == bytes([0x81])

        with connect(client_of(server, model)) as socket:
            socket.connection._connection.socket.sendall(header)
            assert socket.error() == (503, "too_many_bodies")


def test_a_reader_that_has_stopped_is_dropped_and_its_turn_is_finished(serve, model):
    server = serve({"limits": {"body_timeout": "200ms"}})
    model.script(says("x" * (3 << 20)))
    with connect_raw(
        f"ws://{server.address}/v1/responses", proxy=None, max_queue=0, max_size=None, close_timeout=0
    ) as raw:
        raw.send(json.dumps({"type": "response.create", "model": config.MODEL, "input": "Go on."}))
        model.wait_for_requests(1)
        wait_for_metric(server, "followers", 0)

    assert [thread["status"] for thread in server.http.get("/api/v1/threads").json()["data"]] == ["idle"]


def test_each_turn_is_admitted_and_a_decision_gets_past_the_limit(serve, model, bank):
    server = serve({"limits": {"runs": 1, "followers": 3}})
    app = client_of(server, model, tools=[bank.as_tool()])
    model.script(calls(pay("ann")), after(gate := Gate(), says("Late.")))
    with connect(app) as socket, connect(app) as busy:
        paused = socket.send("Pay.")
        busy.begin("Think.")
        gate.wait_until_reached()

        assert handshake_status(server) == 429
        socket.begin("Hello.")
        error = socket.next()["error"]
        assert (error["code"], error["headers"]) == ("too_many_runs", {"retry-after": "1"})
        assert outline(socket.send(approve_all(paused), after=paused)) == ["completed pay ann", "say Done."]


@pytest.mark.parametrize("request_", [{"generate": False}, {"model": None}], ids=["sound", "faulty"])
def test_each_message_counts_against_the_rate(serve, model, request_):
    with connect(client_of(serve({"limits": {"requests_per_second": 2}}), model)) as socket:
        for _ in range(8):
            socket.begin("Hello.", **request_)
        assert 429 in [socket.events()[-1].get("status") for _ in range(8)]


def test_steering_counts_against_the_rate(serve, model):
    with connect(client_of(serve({"limits": {"requests_per_second": 2}}), model)) as socket:
        for _ in range(8):
            socket.connection.response.steer(previous_response_id="resp_1", input="Faster.")
        assert 429 in [socket.next().get("status") for _ in range(8)]


def test_an_old_connection_finishes_its_response_and_ends(serve, model):
    app = client_of(serve({"limits": {"socket_lifetime": "1s"}}), model)
    model.script(after(gate := Gate(), says("Late.")))
    too_old = ((400, "websocket_connection_limit_reached"), GOING_AWAY)
    with connect(app) as busy:
        busy.begin("Hello.")
        with connect(app) as idle:
            assert (idle.error(), idle.close_code()) == too_old
        gate.open()
        assert busy.response().output_text == "Late."
        assert (busy.error(), busy.close_code()) == too_old


def test_a_stop_finishes_the_response_in_progress_and_then_closes_every_connection(serve_agent, model, bank):
    app = serve_agent()
    server = app.holdpoint
    model.script(calls(slow_pay("ann")))
    with connect(app) as busy, connect(app) as idle:
        paused = busy.send("Pay.")
        busy.begin(approve_all(paused), after=paused)
        bank.gate.wait_until_reached()
        server.process.terminate()
        eventually(lambda: "calls in flight to finish" in server.stderr, "the stop to begin")

        assert idle.refusal("Hello.") == (503, "unavailable")
        bank.gate.open()
        assert outline(busy.response()) == ["completed slow_pay ann", "say Done."]
        assert (busy.close_code(), idle.close_code()) == (GOING_AWAY, GOING_AWAY)

    assert server.process.wait(PATIENCE) == 0
    assert "did not finish in time" not in server.stderr
