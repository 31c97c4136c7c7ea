"""A decision that arrives twice is harmless, and one that contradicts the first is a conflict."""

from functools import partial

import pytest

from harness.app import refused
from harness.items import approval_requests, approve, approve_all, deny, hold_id, outline
from harness.replies import fails, pay, slow_pay
from harness.waiting import at_once, in_background


def test_a_repeated_approval_gets_the_recorded_response(app, model, bank):
    paused = app.provoke(pay("ann"))
    done = app.send(approve_all(paused), after=paused)

    assert app.send(approve_all(paused), after=paused) == done
    app.holdpoint.restart()
    assert app.send(approve_all(paused), after=paused) == done
    assert bank.ledger == ["pay ann"]
    assert len(model.requests) == 2


def test_a_repeat_gets_the_recorded_response_after_the_thread_has_moved_on(app, model, bank):
    paused = app.provoke(pay("ann"))
    done = app.send(approve_all(paused), after=paused)
    app.provoke(pay("bob"), after=done)

    assert app.send(approve_all(paused), after=paused) == done
    assert bank.ledger == ["pay ann"]
    assert len(model.requests) == 3


def test_a_repeat_joins_the_run_that_is_still_going(app, model, bank):
    paused = app.provoke(slow_pay("ann"))
    original = in_background(app.send, approve_all(paused), after=paused)
    bank.gate.wait_until_reached()

    with app.open_stream(approve_all(paused), after=paused) as repeat:
        joined = next(repeat).response
        bank.gate.open()
        finished = list(repeat)[-1].response

    assert joined.id == finished.id
    assert finished == original.result()
    assert bank.ledger == ["slow_pay ann"]
    assert len(model.requests) == 2


def test_a_repeated_partial_answer_runs_nothing_more(app, bank):
    paused = app.provoke(pay("ann"), pay("bob"))
    first, _ = approval_requests(paused)
    partly = app.send([approve(first)], after=paused)

    assert app.send([approve(first)], after=paused) == partly
    assert bank.ledger == ["pay ann"]


def test_one_approval_listed_twice_in_a_request_acts_once(app, bank):
    paused = app.provoke(pay("ann"))

    done = app.send(approve_all(paused) * 2, after=paused)

    assert outline(done) == ["completed pay ann", "say Done."]
    assert bank.ledger == ["pay ann"]


def test_a_request_that_both_approves_and_denies_decides_nothing(app, bank):
    paused = app.provoke(pay("ann"))
    (request,) = approval_requests(paused)

    with refused(400, "twice"):
        app.send([approve(request), deny(request)], after=paused)

    assert app.holdpoint.hold(request.id)["status"] == "open"
    assert bank.ledger == []


@pytest.mark.parametrize(
    ("first", "second", "ledger"), [(approve, deny, ["pay ann"]), (deny, approve, [])], ids=["yes", "no"]
)
def test_the_opposite_answer_is_a_conflict_that_names_the_first(app, model, bank, first, second, ledger):
    paused = app.provoke(pay("ann"))
    (request,) = approval_requests(paused)
    app.send([first(request)], after=paused)

    with refused(409, first.__name__) as refusal:
        app.send([second(request)], after=paused)

    assert refusal.headers["x-should-retry"] == "false"
    assert bank.ledger == ledger
    assert len(model.requests) == 2


def test_a_conflict_consumes_none_of_the_requests_other_answers(app, bank):
    paused = app.provoke(pay("ann"), pay("bob"))
    first, second = approval_requests(paused)
    app.send([deny(first)], after=paused)

    with refused(409):
        app.send([approve(second), approve(first)], after=paused)

    assert app.holdpoint.hold(second.id)["status"] == "open"
    assert bank.ledger == []


def test_of_simultaneous_opposite_answers_only_one_kind_wins(app, model, bank):
    paused = app.provoke(pay("ann"))
    (request,) = approval_requests(paused)

    replies = at_once(*[partial(app.post, [answer(request)], after=paused) for answer in [approve, deny] * 4])

    was_approved = app.holdpoint.hold(request.id)["decision"]["action"] == "approve"
    assert [reply.status_code for reply in replies] == ([200, 409] if was_approved else [409, 200]) * 4
    assert bank.ledger == (["pay ann"] if was_approved else [])
    assert len(model.requests) == 2


def test_an_approval_sent_through_both_apis_at_once_acts_once(app, model, bank):
    paused = app.provoke(pay("ann"))
    by_responses = partial(app.post, approve_all(paused), after=paused)
    by_holds = partial(app.holdpoint.decide, hold_id(*approval_requests(paused)), "approve")

    replies = at_once(*[by_responses, by_holds] * 4)

    assert [reply.status_code for reply in replies] == [200] * 8
    assert bank.ledger == ["pay ann"]
    assert len(model.requests) == 2


@pytest.mark.parametrize("retry", ["the same request", "empty input"])
def test_a_model_failure_after_the_approval_is_retried_without_the_tool(app, model, bank, retry):
    paused = app.provoke(pay("ann"))
    model.script(fails(500))
    with refused(424) as refusal:
        app.send(approve_all(paused), after=paused)
    failed = app.retrieve(refusal.error["response_id"])
    assert refusal.headers["x-should-retry"] == "false"
    assert (failed.status, outline(failed)) == ("failed", ["completed pay ann"])
    app.holdpoint.restart()

    if retry == "empty input":
        assert outline(app.send([], after=failed)) == ["say Done."]
    else:
        assert outline(app.send(approve_all(paused), after=paused)) == ["completed pay ann", "say Done."]

    assert bank.ledger == ["pay ann"]
    assert [request.results for request in model.requests] == [[], ["paid ann"], ["paid ann"]]
    assert app.retrieve(failed.id) == failed


def test_a_repeated_first_request_is_a_new_run(app, model):
    assert app.send("Hello.").id != app.send("Hello.").id
    assert len(model.requests) == 2
