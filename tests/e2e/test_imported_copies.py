"""An import that is not a move counts as rewound, since its source may have gone on."""

from dataclasses import replace

from harness import config
from harness.app import error_in
from harness.items import approval_requests, approve_all
from harness.replies import pay
from harness.team import graph, paying
from harness.threads import ok


def test_an_exported_approval_cannot_be_given_in_both_stores(serve_agent, bank, threads, elsewhere):
    app = serve_agent()
    paused, there = app.provoke(pay("ann")), elsewhere()
    (unknown,) = there.take(threads.export(threads.newest()))["holds"]

    app.send(approve_all(paused), after=paused)
    repeat = replace(app, holdpoint=there.holdpoint).post(approve_all(paused), after=paused)

    error_in(repeat, 409, unknown["id"], code="hold_rewound")
    assert (unknown["kind"], bank.ledger) == ("unknown_outcome", ["pay ann"])
    assert "imported" in unknown["reason"]


def test_a_copy_does_not_go_on_to_an_allowed_call_after_its_unknown_outcome(
    serve_workflow, bank, threads, elsewhere
):
    flow = graph({"first": paying("ann", "lookup", next="pay"), "pay": paying("bob")})
    app = serve_workflow(flow, config.rule("bank/pay", "allow"))
    paused, there = app.send("Go."), elsewhere()
    copy = there.take(threads.export(threads.newest()))
    app.send(approve_all(paused), after=paused)

    ok(there.holdpoint.decide(copy["holds"][0]["id"], "substitute", value="found ann"))

    assert "imported copy" in there.holdpoint.wait_for_hold("approval")["notice"]
    assert bank.ledger == ["lookup ann", "pay bob"]


def test_a_move_that_is_imported_a_second_time_is_only_a_copy(serve_agent, bank, threads, elsewhere):
    (request,) = approval_requests(serve_agent().provoke(pay("ann")))
    there, export = elsewhere(), threads.move(thread := threads.newest())
    there.take(export)
    ok(there.holdpoint.decide(request.id, "approve"))
    there.wait_until(thread, "idle")
    there.delete(thread)

    there.take(export)

    error_in(there.holdpoint.decide(request.id, "approve"), 409, code="hold_rewound")
    assert bank.ledger == ["pay ann"]
