"""What `/api/v1` refuses because it could not keep it whole."""

import json

import pytest

from harness.app import error_in
from harness.items import approval_requests, hold_id
from harness.replies import calls, pay, says

MAX_BODY = 2048
SMALL = {"server": {"max_body": f"{MAX_BODY}B"}}


@pytest.mark.parametrize("field", ["arguments", "value"])
def test_a_decision_with_an_integer_that_would_be_rounded_is_refused(app, field):
    hold = hold_id(*approval_requests(app.provoke(pay("ann"))))
    action = {"arguments": "approve", "value": "substitute"}[field]

    error_in(
        app.holdpoint.decide(hold, action, **{field: {"to": "a", "amount": 2**64 + 1}}),
        400,
        "64 bits",
        param=field,
    )

    exact = {"to": str(2**64 + 1), "amount": 2**64 - 1}
    assert app.holdpoint.decide(hold, action, **{field: exact}).json()["decision"][field] == exact


def paused_after(app, length):
    """A thread that waits, whose model has written this much."""
    app.model.script(says("x" * length), calls(pay("ann")))
    app.send("Pay.", after=app.send("Talk."))
    return app.holdpoint.holds()[0]


def test_an_import_takes_eight_times_the_usual_body(serve_agent, threads, elsewhere):
    hold = paused_after(serve_agent(SMALL), 3 * MAX_BODY)
    export, there = json.dumps(threads.move(hold["thread_id"])), elsewhere()

    too_large = there.request("POST", "/import", content=export.ljust(8 * MAX_BODY + 1))
    error_in(too_large, 413, f"{8 * MAX_BODY} bytes", code="request_too_large")

    assert there.request("POST", "/import", content=export.ljust(8 * MAX_BODY)).status_code == 201
    assert there.holdpoint.hold(hold["id"])["status"] == "open"


def test_a_move_freezes_nothing_that_could_not_be_imported(serve_agent, threads):
    app = serve_agent(SMALL)
    small = paused_after(app, 1)["thread_id"]
    room = 8 * MAX_BODY - len(threads.request("GET", f"/{small}/export").content)
    # It fits as it is, but not with the record of its move.
    hold = paused_after(app, room - 10)
    before = threads.request("GET", f"/{hold['thread_id']}/export").content
    assert len(before) <= 8 * MAX_BODY

    refusal = threads.request("POST", f"/{hold['thread_id']}/move")

    error_in(refusal, 409, "server.max_body", code="export_too_large")
    assert threads.request("GET", f"/{hold['thread_id']}/export").content == before
    assert app.holdpoint.decide(hold["id"], "approve").status_code == 200
