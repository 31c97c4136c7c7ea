"""The main scenarios, for each way of using the SDKs. docs/clients.md tells the results."""

import pytest

from harness.outside import SLOW
from harness.outside_clients import PYTHON_SDK, edit_in, in_node, payer, told
from harness.waiting import PATIENCE, in_background
from holdpoint_sdk import Client, Holdpoint

pytest_plugins = ["harness.outside_fixtures"]


@pytest.fixture(params=[*PYTHON_SDK, "ai-sdk"])
def client(request):
    return request.param


@pytest.fixture
def start(client, stage, request):
    """Starts a payment, and gives a function that waits for what the model or the program is told."""

    def start(arguments, **options):
        if client == "ai-sdk":
            names = {"wait": "waitMs", "retry_for": "retryForMs"}
            options = {names[name]: seconds * 1000 for name, seconds in options.items()}
            node = request.getfixturevalue("gate_js")
            future = in_background(in_node, node, "aiSdk", stage, args=arguments, options=options)
        else:
            holdpoint = Holdpoint("shop", **options)
            future = in_background(told, PYTHON_SDK[client], stage, holdpoint, payer(stage), arguments)
        return lambda: future.result(PATIENCE)

    return start


def test_an_allowed_call_runs_each_time_although_the_model_repeats_its_id(start, stage):
    assert [start({"to": "ann", "amount": 5})() for _ in range(2)] == ["paid ann 5"] * 2
    assert (stage.payments, stage.statuses()) == ([("ann", 5)] * 2, [])


def test_a_held_call_shows_its_defaults_and_runs_once_for_each_approval(start, stage):
    for earlier in range(2):
        answer = start({"to": "ann"})
        hold = stage.held()
        assert (hold["server"], hold["tool"], hold["description"]) == ("shop", "pay", "Send money.")
        assert (hold["arguments"], len(stage.payments)) == ({"to": "ann", "amount": 50}, earlier)

        stage.decide("approve")

        assert answer() == "paid ann 50"
    assert stage.payments == [("ann", 50)] * 2


def test_an_approval_after_the_wait_runs_nothing(client, start, stage):
    answer = start({"to": "ann"}, wait=0)
    if client == "langgraph-pausing":
        # A paused graph is not waiting, so it has no limit.
        stage.decide("approve")
        assert (answer(), stage.payments) == ("paid ann 50", [("ann", 50)])
        return

    assert "did not run, because nobody approved it in time" in answer()
    (hold,) = stage.reviewer.holds()
    assert (stage.reviewer.decide(hold["id"], "approve").status_code, stage.payments) == (409, [])


def test_an_edit_is_what_runs(client, start, stage):
    answer = start({"to": "ann"})
    for unfit in [{"to": "bob", "amount": "all"}, {"to": "bob"}, {"to": "bob", "amount": 30, "amont": 3}]:
        assert stage.reviewer.decide(stage.held()["id"], "approve", arguments=unfit).status_code == 400

    stage.decide("approve", arguments={"to": "bob", "amount": 30})

    assert ("paid bob 30" in answer(), stage.payments) == (True, [("bob", 30)])
    if "decorator" not in client:
        assert edit_in(answer()) == {"to": "bob", "amount": 30}


def test_a_denial_and_a_forbidden_call_are_told(client, start, stage):
    answer = start({"to": "ann"})
    stage.decide("deny", reason="Not today.")
    forbidden = start({"to": "ann", "amount": 1000})()

    assert ("Not today." in answer(), "rule" in forbidden or "policy" in forbidden) == (True, True), forbidden
    assert {each.startswith("raised Refused") for each in [answer(), forbidden]} == {"decorator" in client}
    assert (stage.payments, stage.statuses()) == ([], ["decided"])


def test_a_substitute_is_the_result(start, stage):
    answer = start({"to": "ann"})
    stage.decide("substitute", value="paid by hand")
    assert answer() == "paid by hand"

    answer = start({"to": "ann"})
    stage.decide("substitute", error="The account is closed.")
    assert ("The account is closed." in answer(), stage.payments) == (True, [])


def test_a_held_call_outlasts_a_kill(start, stage):
    answer = start({"to": "ann"})
    stage.held()

    stage.restart()
    stage.decide("approve")

    assert (answer(), stage.payments, stage.statuses()) == ("paid ann 50", [("ann", 50)], ["decided"])


def test_a_running_call_outlasts_a_kill(start, stage):
    answer = start({"to": SLOW})
    hold = stage.decide("approve")
    stage.bank.gate.wait_until_reached()

    stage.server.kill()
    stage.bank.gate.open()
    stage.restart()

    assert (answer(), stage.payments) == (f"paid {SLOW} 50", [(SLOW, 50)])
    assert Client().get(hold["call_id"]).result == {"value": f"paid {SLOW} 50"}
    assert stage.statuses() == ["decided"]


def test_nothing_runs_while_holdpoint_is_down(client, start, stage):
    stage.server.kill()

    answer = start({"to": "ann", "amount": 5}, retry_for=0)()

    assert ("is unavailable" in answer, stage.payments) == (True, [])
    # The AI SDK passes every error of a tool to the model.
    assert answer.startswith("raised") == (client != "ai-sdk")
