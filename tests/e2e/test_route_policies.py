"""What a group of routes declares also holds for its unknown paths, and comes before any costly work."""

import socket

from harness import config
from harness.app import error_in
from harness.identity import key, secrets, with_cookies
from harness.replies import after, says
from harness.waiting import PATIENCE, Gate, eventually

ROOT = key("root", ["admin"])
ORIGIN = "http://localhost:5173"


def test_an_unknown_path_takes_the_cookie_and_an_origin_only_where_its_group_does(serve):
    holdpoint = serve(ROOT, {"server": {"cors_origins": [ORIGIN]}}, env=secrets(ROOT))
    browser = with_cookies(holdpoint)
    browser.http.post("/auth/key", data={"key": ROOT.secret})
    paths = ["/v1", "/v1/", "/v1/nowhere", "/v1x", "/api/nowhere", "/agui/nowhere"]

    of_browser = [browser.http.get(path) for path in paths]
    of_stranger = [with_cookies(holdpoint).http.get(path, headers={"origin": ORIGIN}) for path in paths]

    assert [reply.status_code for reply in of_browser] == [401, 401, 401, 404, 404, 404]
    assert {reply.status_code for reply in of_stranger} == {401}
    allowed = [reply.headers.get("access-control-allow-origin") for reply in of_stranger]
    assert allowed == [None] * 5 + [ORIGIN]


def test_a_sign_in_form_that_stalls_is_refused(serve):
    host, port = serve({"limits": {"body_timeout": "100ms"}}).address.split(":")

    with socket.create_connection((host, int(port)), timeout=PATIENCE) as connection:
        connection.sendall(b"POST /auth/key HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nk")
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408")


def test_a_request_that_meets_a_limit_contacts_no_mcp_server(serve, model, bank):
    http, gate = serve({"limits": {"runs": 1}}).http, Gate()
    model.script(after(gate, says("Late.")))
    request = {"model": config.MODEL, "input": "Hello."}
    http.post("/v1/responses", json=request | {"background": True})
    gate.wait_until_reached()

    error_in(http.post("/v1/responses", json=request | {"tools": [bank.as_tool()]}), 429)

    assert bank.request_headers == []


def test_faulty_requests_for_a_turn_are_held_to_the_rate_too(serve):
    holdpoint = serve({"limits": {"requests_per_second": 1}})

    def send():
        return holdpoint.http.post("/agui/agent/nobody/run", json={})

    assert send().status_code == 404
    [refused] = eventually(lambda: [reply for reply in [send()] if reply.status_code != 404], "a refusal")
    error_in(
        refused, 429, "`limits.requests_per_second`", type="rate_limit_error", code="rate_limit_exceeded"
    )
