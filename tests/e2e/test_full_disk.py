"""While nothing can be written, nothing is announced or dispatched. A file size limit is the full disk."""

import resource
from contextlib import contextmanager

import openai
import pytest

from harness.app import error_in, refused
from harness.items import approval_requests, approve_all, outline
from harness.replies import after, calls, lookup, pay, says, slow_pay
from harness.waiting import Gate, eventually, in_background

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")


@contextmanager
def full_disk(holdpoint):
    limits = resource.prlimit(holdpoint.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(holdpoint.process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    yield
    resource.prlimit(holdpoint.process.pid, resource.RLIMIT_FSIZE, limits)


def status_of(holdpoint, path):
    return holdpoint.http.get(path).status_code


def test_a_request_is_503_and_the_server_is_not_ready_until_there_is_room(app, model):
    with full_disk(app.holdpoint):
        with refused(503):
            app.send("Hello.")
        assert (status_of(app.holdpoint, "/healthz"), status_of(app.holdpoint, "/readyz")) == (200, 503)
        assert model.requests == []

    # A load balancer sends no request to a server that is not ready, so it must find out by itself.
    eventually(lambda: status_of(app.holdpoint, "/readyz") == 200, "the server to be ready")
    assert outline(app.send("Hello.")) == ["say Done."]


def test_an_approval_that_cannot_be_stored_runs_nothing_and_can_be_sent_again(app, model, bank):
    paused = app.provoke(pay("ann"))
    (request,) = approval_requests(paused)

    with full_disk(app.holdpoint):
        with refused(503):
            app.send(approve_all(paused), after=paused)
        error_in(app.holdpoint.decide(request.id, "approve"), 503)
        assert app.holdpoint.hold(request.id)["status"] == "open"
        assert app.retrieve(paused.id) == paused
        assert bank.ledger == []

    assert outline(app.send(approve_all(paused), after=paused)) == ["completed pay ann", "say Done."]
    assert bank.ledger == ["pay ann"]
    assert len(model.requests) == 2


def test_calls_that_cannot_be_stored_are_neither_announced_nor_sent(mixed_app, model, bank):
    app, announced = mixed_app, []
    reply = calls(lookup("ann"), pay("bob"))
    model.script(after(gate := Gate(), reply), *[reply] * 50)

    with app.open_stream("Pay.") as stream:
        gate.wait_until_reached()
        with full_disk(app.holdpoint):
            gate.open()
            with pytest.raises(openai.APIError):
                announced.extend(event.item.type for event in stream if hasattr(event, "item"))
            assert set(announced) == {"mcp_list_tools"}
            assert app.holdpoint.holds() == bank.ledger == []

    assert app.holdpoint.wait_for_hold("approval")["arguments"] == {"to": "bob"}
    eventually(lambda: bank.ledger == ["lookup ann"], "the ungated call")


def test_a_result_that_cannot_be_stored_is_never_fetched_by_paying_again(app, model, bank):
    paused = app.provoke(slow_pay("ann"))
    resumed = in_background(app.post, approve_all(paused), after=paused)
    bank.gate.wait_until_reached()

    with full_disk(app.holdpoint):
        bank.gate.open()
        error_in(resumed.result(), 424)
        assert len(model.requests) == 1

    assert outline(app.send(approve_all(paused), after=paused)) == ["completed slow_pay ann", "say Done."]
    assert bank.ledger == ["slow_pay ann"]


def test_a_kill_while_the_disk_is_full_loses_no_pause(app, bank):
    paused = app.provoke(pay("ann"))

    with full_disk(app.holdpoint):
        error_in(app.post(approve_all(paused), after=paused), 503)
        app.holdpoint.restart()

    assert len(app.holdpoint.holds(status="open")) == 1
    assert outline(app.send(approve_all(paused), after=paused)) == ["completed pay ann", "say Done."]
    assert bank.ledger == ["pay ann"]


def test_a_background_stream_shows_no_text_that_is_not_stored_and_can_be_resumed(app, model):
    model.script(says("One ", gate := Gate(), "two."))
    with app.open_stream("Hello.", background=True) as stream:
        started = next(stream).response
        last = next(event for event in stream if event.type == "response.output_text.delta")
        with full_disk(app.holdpoint):
            gate.open()
            with pytest.raises(openai.APIError, match="store"):
                next(stream)

    eventually(lambda: status_of(app.holdpoint, "/readyz") == 200, "the server to be ready")
    rest = list(
        app.holdpoint.client.responses.retrieve(started.id, stream=True, starting_after=last.sequence_number)
    )
    assert (rest[0].sequence_number, rest[0].delta) == (last.sequence_number + 1, "two.")
    assert outline(rest[-1].response) == ["say One two."]
