"""A retry that reaches another node than its first attempt did."""

from functools import partial

import pytest

from harness import config
from harness.items import outline
from harness.lossy import lose_reply, pays, time_out
from harness.replies import calls, pay, says, slow_pay
from harness.waiting import PATIENCE, Gate, at_once, eventually, in_background

ALLOW = config.rule("bank/*", "allow")
PAID = ["completed pay ann", "say Done."]


@pytest.fixture(autouse=True)
def _paying(model):
    model.otherwise = pays(pay("ann"))


def test_it_joins_a_run_that_has_ended_and_one_that_has_not(open_cluster, model, bank, behind):
    first, second = open_cluster(ALLOW).start(2)
    proxy = behind(first, second)
    proxy.script(lose_reply)
    assert outline(proxy.creator()()) == PAID

    model.otherwise = pays(slow_pay("bob"))
    proxy.script(time_out(bank.gate))
    request = in_background(proxy.creator(), input="Pay Bob.")
    eventually(lambda: second.stderr.count("taken for a retry") >= 2, "the retry to join")
    bank.gate.open()

    assert outline(request.result(PATIENCE)) == ["completed slow_pay bob", "say Done."]
    assert bank.ledger == ["pay ann", "slow_pay bob"]


def test_it_follows_the_run_of_a_node_that_was_killed(open_cluster, model, bank, behind):
    dying, survivor = open_cluster(ALLOW, {"node": {"lease": "2s"}}).start(2)
    model.script(calls(pay("ann")), says(gate := Gate(), "Never heard."))
    request = in_background(behind(dying, survivor).creator())
    gate.wait_until_reached()

    dying.kill()

    assert outline(request.result(PATIENCE)) == PAID
    assert bank.ledger == ["pay ann"]


def test_it_overtakes_a_commit_that_is_on_its_way(open_cluster, bank):
    slow, other = open_cluster(ALLOW).start(2)
    slow.link.hold_back(b"run_started")
    first = in_background(slow.app.send, "Pay.")
    assert slow.link.sprung.wait(PATIENCE)
    retried = other.app.send("Pay.", extra_headers={"x-stainless-retry-count": "1"})

    slow.link.deliver()

    assert first.result(PATIENCE) == retried
    assert bank.ledger == ["pay ann"]


def test_it_joins_a_run_whose_commit_was_not_acknowledged(open_cluster, bank, behind):
    unlucky, other = open_cluster(ALLOW).start(2)
    unlucky.link.lose("reply", b"run_started")
    proxy = behind(unlucky, other)

    assert outline(proxy.creator()()) == PAID
    assert (len(proxy.requests), bank.ledger) == (2, ["pay ann"])


def test_retries_that_race_are_one_run(open_cluster, bank):
    nodes = open_cluster(ALLOW).start(2)

    def attempt(node, number, text):
        return node.app.send(text, extra_headers={"x-stainless-retry-count": str(number)}).id

    for round in range(10):
        slow = nodes[round % 2]
        slow.link.hold_back(b"run_started")
        first = in_background(attempt, slow, 1, f"Pay {round}.")
        assert slow.link.sprung.wait(PATIENCE)
        _, second = at_once(slow.link.deliver, partial(attempt, nodes[1 - round % 2], 2, f"Pay {round}."))
        assert first.result(PATIENCE) == second

    assert bank.ledger == ["pay ann"] * 10
