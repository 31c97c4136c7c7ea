"""The TypeScript SDK's wrapper: values that are not JSON, keys, and cancellation."""

import json

import pytest

from harness.outside_clients import edit_in, in_node
from harness.waiting import PATIENCE, in_background

pytest_plugins = ["harness.outside_fixtures"]

SMALL, HELD = {"to": "ann", "amount": 5}, {"to": "ann", "amount": 50}


@pytest.fixture
def start(gate_js, stage):
    def start(arguments, **options):
        future = in_background(in_node, gate_js, "plain", stage, args=arguments, handle="it", **options)
        return lambda: future.result(PATIENCE)

    return start


def test_aborting_a_waiting_call_withdraws_it(start, stage, gate_js):
    answer = start(HELD)
    stage.held()

    gate_js.call("abort", handle="it")

    assert (answer().split(":")[0], stage.statuses(), stage.payments) == (
        "raised AbortError",
        ["cancelled"],
        [],
    )


def test_aborting_leaves_a_call_with_a_key_waiting(start, stage, gate_js):
    answer = start(HELD, key="order-1")
    stage.held()
    gate_js.call("abort", handle="it")
    assert answer().startswith("raised AbortError")

    stage.decide("approve")

    assert start(HELD, key="order-1")() == "paid ann 50"


def test_unusual_uses_work_or_name_their_fault(stage, gate_js):
    endings = in_node(gate_js, "unusual", stage, args=SMALL)

    assert [endings.pop(name) for name in ["stream", "body", "method"]] == ["ab", "ab", "ann"]
    causes = {"generator": "generator", "wrappedGenerator": "generator", "noName": "name", "port": "port"}
    causes |= {"fixedKey": "be a function", "noKey": "must return", "twoKeys": "not both"}
    for name, cause in (causes | {"wait": "`waitMs`", "retry": "`retryForMs`"}).items():
        assert (endings[name].startswith("raised TypeError"), cause in endings[name]) == (True, True), name


def test_an_input_that_changes_during_the_wait_runs_as_it_was_approved(start, stage, gate_js):
    answer = start(HELD)
    stage.held()

    gate_js.call("change", handle="it", to={"amount": 900})
    stage.decide("approve")

    assert answer() == "paid ann 50"


def test_what_a_reviewer_cannot_be_shown_is_not_proposed(start, stage):
    assert start(SMALL, input="map")() == "raised TypeError: `extra` cannot be written as JSON"
    assert start(SMALL, input="nan")() == "raised TypeError: `amount` cannot be written as JSON"
    assert stage.payments == []


def test_a_schema_parses_an_edit(start, stage):
    assert start(SMALL, input="date", ending="day")() == "1970-01-01T00:00:00.000Z"
    answer = start(HELD, input="date", schema="dated", ending="day")

    stage.decide("approve", arguments=HELD | {"on": "2030-01-02T00:00:00.000Z"})

    assert json.loads(answer())["result"] == "2030-01-02T00:00:00.000Z"


def test_an_edit_that_would_not_run_as_it_is_does_not_run(start, stage):
    for options, edit, why in [
        ({"input": "date"}, {"on": "2030-01-02"}, "no schema"),
        ({"schema": "doubling"}, {"amount": 30}, "would change"),
        ({"schema": "doubling"}, {"amount": 30, "to": 7}, "expected string"),
        ({}, {"account": 2**53 + 1}, "too large"),
    ]:
        answer = start(HELD, **options)
        stage.decide("approve", arguments=HELD | edit)
        assert (answer().startswith("raised Refused: The call did not run"), why in answer()) == (True, True)
    assert stage.payments == []


def test_a_failure_after_an_edit_tells_of_the_edit(start, stage):
    answer = start(HELD, ending="throws")
    stage.decide("approve", arguments=HELD | {"amount": 30})

    assert ("the receipt is lost" in answer(), edit_in(answer())) == (True, HELD | {"amount": 30})


def test_only_the_same_step_of_the_same_run_is_a_replay(start, stage):
    for run, messages in [("a", ["one"]), ("a", ["one"]), ("a", ["one", "two"]), ("b", ["one"])]:
        assert start(SMALL, runId=run, messages=messages, ending="stream")() == "paid ann 5"
    assert len(stage.payments) == 3


def test_a_preview_reaches_the_reviewer_and_one_that_fails_stops_nothing(start, stage):
    for to, text in [("ann", "70"), ("bob", "There is no preview: it failed with TypeError.")]:
        answer = start(HELD | {"to": to}, previewed=True)
        assert (stage.decide("approve")["preview"]["text"], answer()) == (text, f"paid {to} 50")
