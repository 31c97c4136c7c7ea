"""Overload: what is refused, what never is, and that a refusal changes nothing."""

import resource
import socket
import sys
from contextlib import closing

import pytest

from harness import config
from harness.agui import message, new_id
from harness.app import App, error_in
from harness.identity import key, secrets
from harness.items import approval_requests, approve_all, hold_id, outline, user
from harness.replies import after, calls, pay, says, slow_pay
from harness.server import run_holdpoint
from harness.telemetry import Metrics, wait_for_metric
from harness.waiting import PATIENCE, Gate, eventually

ORIGIN = "http://localhost:5173"
CORS = {"server": {"cors_origins": [ORIGIN]}}


def limits(**keys):
    return {"limits": keys}


def overloaded(reply, code):
    error_in(reply, 429, "`limits.", type="rate_limit_error", code=code)
    assert reply.headers["retry-after"] == "1"


def occupy(app) -> Gate:
    """Starts a run that nobody follows, and that lasts until the gate is opened."""
    gate = Gate()
    app.model.script(after(gate, says("Late.")))
    app.send("Wait.", background=True)
    gate.wait_until_reached()
    return gate


def chat(holdpoint, route="run", **fields):
    body = {"threadId": new_id(), "runId": new_id(), "messages": [message("user", "Hello.")]} | fields
    return holdpoint.http.post(f"/agui/agent/default/{route}", json=body, headers={"origin": ORIGIN})


def test_a_run_beyond_the_limit_is_refused_and_leaves_nothing(serve_agent, model, threads):
    app = serve_agent(limits(runs=1), CORS)
    earlier = app.send("One.")
    finished = threads.newest()
    gate = occupy(app)
    stored = app.holdpoint.stored_rows()

    from_page = chat(app.holdpoint)
    fork = threads.request("POST", f"/{finished}/fork")
    for reply in app.post("New."), app.post("Two.", after=earlier, stream=True), from_page, fork:
        overloaded(reply, "too_many_runs")

    assert from_page.headers["access-control-allow-origin"] == ORIGIN
    assert (app.holdpoint.stored_rows(), len(model.requests)) == (stored, 2)
    assert Metrics(app.holdpoint).sum("refusals_total", limit="runs") == 4
    gate.open()
    wait_for_metric(app.holdpoint, "runs", 0)
    assert outline(app.send("Two.", after=earlier)) == ["say Done."]


def test_a_place_is_free_by_the_time_that_its_client_has_an_answer(serve_agent):
    app = serve_agent(limits(runs=1, followers=1))
    for _ in range(10):
        assert app.provoke(pay("ann")).status == "completed"
        assert app.post(7).status_code == 400
        assert app.send("Hello.", store=False).status == "completed"


def test_a_run_counts_after_its_client_has_gone_and_after_a_restart(serve_agent, model):
    app, gate = serve_agent(limits(runs=1)), Gate()
    model.otherwise = after(gate, says("Late."))
    with app.open_stream("Wait."):
        gate.wait_until_reached()
    wait_for_metric(app.holdpoint, "followers", 0)
    overloaded(app.post("New."), "too_many_runs")

    app.holdpoint.restart()
    gate.wait_until_reached(2)
    overloaded(app.post("New."), "too_many_runs")


def test_a_cancelled_run_counts_until_its_call_has_ended(serve_agent, bank, threads):
    app = serve_agent(limits(runs=1), config.rule("bank/*", "allow"))
    running = app.provoke(slow_pay("ann"), background=True)
    bank.gate.wait_until_reached()

    assert app.holdpoint.client.responses.cancel(running.id).status == "cancelled"

    overloaded(app.post("New."), "too_many_runs")
    bank.gate.open()
    wait_for_metric(app.holdpoint, "runs", 0)


def test_people_decide_and_cancel_while_every_place_is_taken(open_chat, model, bank):
    tab = open_chat(limits(runs=1, followers=1))
    holdpoint = tab.holdpoint
    app = App(holdpoint, model, {"model": "default"})
    by_sdk, by_api, dropped = (app.provoke(pay(name)) for name in ("ann", "bob", "eve"))
    model.script(calls(pay("cyd")))
    tab.say("Pay.")
    wait_for_metric(holdpoint, "followers", 0)
    occupy(app)

    with holdpoint.http.stream("GET", "/api/v1/holds/events"):
        assert outline(app.send(approve_all(by_sdk), after=by_sdk)) == ["completed pay ann", "say Done."]
        tab.answer()
        assert holdpoint.decide(approval_requests(by_api)[0].id, "approve").status_code == 200
        thread = holdpoint.hold(approval_requests(dropped)[0].id)["thread_id"]
        assert holdpoint.cancel(thread).status_code == 200
        assert [holdpoint.http.get(path).status_code for path in ("/healthz", "/readyz", "/")] == [200] * 3
        overloaded(app.post([*approve_all(by_sdk), user("An old answer is no ticket.")]), "too_many_runs")

    eventually(lambda: bank.ledger == ["pay ann", "pay cyd", "pay bob"], "the approved calls")


def test_only_the_answer_to_an_open_hold_gets_a_further_place(serve_agent, model):
    app = serve_agent(limits(runs=1), CORS)
    decided, waiting = app.provoke(pay("ann")), app.provoke(pay("bob"))
    app.send(approve_all(decided), after=decided)
    (request,) = approval_requests(waiting)
    occupy(app)
    asked = len(model.requests)

    for reply in (
        app.post("New.", resume=[1]),
        app.post([user("New."), *approve_all(decided)]),
        app.post([user("New."), {"type": "reasoning", "summary": [], "approval_request_id": request.id}]),
        chat(app.holdpoint, resume=[{"interruptId": "hold_x", "status": "cancelled"}]),
        chat(app.holdpoint, resume=[{"interruptId": hold_id(request), "status": "cancelled"}]),
    ):
        overloaded(reply, "too_many_runs")

    assert len(model.requests) == asked
    assert outline(app.send(approve_all(waiting), after=waiting)) == ["completed pay bob", "say Done."]


def test_streams_and_feeds_share_the_limit_on_followers(serve_agent, model):
    app = serve_agent(limits(followers=2), CORS)
    http, gate, done = app.holdpoint.http, Gate(), app.send("One.", background=True, store=True)
    wait_for_metric(app.holdpoint, "runs", 0)
    model.script(after(gate, says("Late.")))

    with http.stream("GET", "/api/v1/holds/events"), app.open_stream("Wait."):
        gate.wait_until_reached()
        from_page = chat(app.holdpoint, "connect")
        again = http.get(f"/v1/responses/{done.id}", params={"stream": "true"})
        for reply in http.get("/api/v1/holds/events"), app.post("New.", stream=True), again, from_page:
            overloaded(reply, "too_many_followers")
        assert from_page.headers["access-control-allow-origin"] == ORIGIN
        assert app.retrieve(done.id).status == "completed"

    wait_for_metric(app.holdpoint, "followers", 0)
    assert app.post("New.", stream=True).status_code == 200


def test_one_principals_flood_stops_neither_others_nor_its_own_decisions(serve, model, bank):
    ann, bob = key("ann", ["run"]), key("bob", ["run"])
    namesake = key("ann", ["run"], tenant="acme")
    pieces = config.agent(bank.over_http()), limits(requests_per_second=1), ann, bob, namesake
    holdpoint = serve(*pieces, env=secrets(ann, bob, namesake))
    app = App(ann.on(holdpoint), model, {"model": "default"})
    paused = app.provoke(pay("ann"), pay("bob"))
    first, second = approve_all(paused)

    def flood():
        replies = (app.holdpoint.http.get("/v1/models") for _ in range(100))
        overloaded(next(reply for reply in replies if reply.status_code != 200), "rate_limit_exceeded")

    flood()
    assert [each.on(holdpoint).http.get("/v1/models").status_code for each in (bob, namesake)] == [200, 200]
    flood()
    assert len(app.holdpoint.holds(status="open")) == 2
    assert app.holdpoint.decide(first["approval_request_id"], "deny").status_code == 200
    assert app.post([second], after=paused).status_code == 200
    assert bank.ledger == ["pay bob"]
    eventually(lambda: app.holdpoint.http.get("/v1/models").is_success, "the allowance to come back")


def connect(holdpoint):
    host, port = holdpoint.address.split(":")
    return closing(socket.create_connection((host, int(port)), timeout=PATIENCE))


@pytest.mark.parametrize("sent", [b"", b"GET /healthz HTTP/1.1\r\nHost: loc"])
def test_a_connection_that_brings_no_whole_head_is_closed(serve, sent):
    with connect(serve(limits(head_timeout="100ms"))) as connection:
        connection.sendall(sent)
        assert connection.recv(1024) == b""


def test_a_body_that_stalls_is_refused(serve):
    with connect(serve(limits(body_timeout="100ms"))) as connection:
        connection.sendall(b"POST /v1/responses HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        reply = connection.makefile("rb").read()

    assert reply.startswith(b"HTTP/1.1 408")
    assert b"limits.body_timeout" in reply


def test_the_timeouts_do_not_cut_a_slow_answer_short(serve, model):
    holdpoint, gate = serve(limits(head_timeout="3s", body_timeout="3s")), Gate()
    model.script(says("Slow", gate, "ly."))

    with App(holdpoint, model, {"model": config.MODEL}).open_stream("Hello.") as stream:
        with connect(holdpoint) as idle:
            assert idle.recv(1) == b""
        gate.open()
        assert list(stream)[-1].response.output_text == "Slowly."


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows another process's limits")
def test_the_soft_limit_on_open_files_is_raised(serve):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft, 1024), hard))
    try:
        holdpoint = serve()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))

    assert resource.prlimit(holdpoint.process.pid, resource.RLIMIT_NOFILE)[0] >= min(hard, 20_000)


@pytest.mark.parametrize(
    ("piece", "complaint"),
    [
        (limits(runs=0), "runs"),
        (limits(folowers=5), "followers"),
        (limits(head_timeout="400d"), "longer than a day"),
        ({"server": {"retention": "0s"}}, "above zero"),
        ({"server": {"metrics_token_env": "SHORT"}}, "shorter than 16"),
    ],
)
def test_a_wrong_setting_stops_the_start(unstarted, piece, complaint):
    unstarted.configure(piece)

    finished = run_holdpoint(*unstarted.serve_arguments(), cwd=unstarted.folder, env={"SHORT": "abc"})

    assert finished.returncode == 1
    assert complaint in finished.stderr
