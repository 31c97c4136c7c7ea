"""Each client, with its retries as they come, when a reply is lost and when a run fails after a call."""

import json
from contextlib import closing
from functools import partial

import pytest

from harness import config
from harness.app import refused
from harness.codex import run_codex
from harness.lossy import hang_up, lose_reply, pays, relay
from harness.node import Driver
from harness.replies import after, calls, fails, pay, says
from harness.stores import ON_BOTH_STORES
from harness.waiting import PATIENCE, Gate, at_once, eventually, in_background

ALLOW = config.rule("bank/*", "allow")
DONE = {"text": "Done."}
FINAL = "do not start over"
plain_and_streamed = pytest.mark.parametrize("streams", [False, True], ids=["plain", "streamed"])


@pytest.fixture(scope="module")
def node():
    with closing(Driver("retries.js")) as driver:
        yield driver


@pytest.fixture(autouse=True)
def _paying(model):
    model.otherwise = pays(pay("ann"))


@pytest.fixture
def server(serve_agent):
    return serve_agent(ALLOW).holdpoint


# A reply that is lost


@plain_and_streamed
def test_the_node_sdk_joins_its_run(server, bank, behind, node, streams):
    proxy = behind(server)
    proxy.script(lose_reply)

    assert node.call("openai", baseURL=proxy.url, streams=streams) == DONE
    assert (len(proxy.requests), bank.ledger) == (2, ["pay ann"])


@ON_BOTH_STORES
@pytest.mark.parametrize(
    ("streams", "store"), [(False, True), (True, False)], ids=["plain", "unstored stream"]
)
def test_the_ai_sdk_joins_a_run_that_it_was_cut_off_from(server, model, bank, behind, node, streams, store):
    proxy = behind(server)
    model.script(after(gate := Gate(), calls(pay("ann"))))
    proxy.script(hang_up(gate))
    send = partial(node.call, "aiSdk", baseURL=proxy.url, streams=streams, store=store)
    request = in_background(send)
    eventually(lambda: b"reply_lost" in server.stored_bytes(), "the loss to be recorded")
    gate.open()

    assert request.result(PATIENCE) == DONE
    assert (len(proxy.requests), bank.ledger) == (2, ["pay ann"])
    assert [send(), *at_once(send, send)] == [DONE] * 3
    assert bank.ledger == ["pay ann"] * 4


def test_the_ai_sdk_joins_its_run_after_a_kill(server, model, bank, behind, node):
    model.script(calls(pay("ann")), says(gate := Gate(), "Never heard."))
    request = in_background(node.call, "aiSdk", baseURL=behind(server).url)
    gate.wait_until_reached()

    server.restart()

    assert request.result(PATIENCE) == DONE
    assert bank.ledger == ["pay ann"]


def test_the_ai_sdk_joins_the_run_of_a_node_that_was_killed(open_cluster, model, bank, behind, node):
    dying, survivor = open_cluster(ALLOW, {"node": {"lease": "4s"}}).start(2)
    model.script(calls(pay("ann")), says(gate := Gate(), "Never heard."))
    request = in_background(node.call, "aiSdk", baseURL=behind(dying, survivor).url)
    gate.wait_until_reached()

    dying.kill()

    assert request.result(PATIENCE) == DONE
    assert bank.ledger == ["pay ann"]


def test_codex_joins_its_run_although_it_sends_part_of_the_reply_back(server, model, bank, behind, tmp_path):
    proxy = behind(server)
    model.script(calls(pay("ann"), text="Paying."), after(gate := Gate(), says("Done.")))
    proxy.script(
        partial(relay, cut_after=b"response.mcp_call.completed"), lambda each: (gate.open(), relay(each))
    )

    status, events = run_codex(tmp_path, proxy.url, "default", "Pay.")

    assert (status, events[-2]["item"]["text"]) == (0, "Done."), events
    assert (len(proxy.requests), bank.ledger) == (2, ["pay ann"])


# A run that fails


def ask(client, node, proxy, tmp_path):
    """Gives the message of the error that the client reports."""
    match client.split():
        case ["codex"]:
            return json.dumps(run_codex(tmp_path, proxy.url, "default", "Pay.")[1][-1])
        case ["python"]:
            with refused(424) as refusal:
                proxy.creator()()
            return refusal.error["message"]
        case [name, *streams]:
            return node.call(name, baseURL=proxy.url, streams=bool(streams))["error"]


CLIENTS = ["python", "openai", "openai stream", "aiSdk", "aiSdk stream", "codex"]


@pytest.mark.parametrize("status", [503, 429])
def test_no_client_repeats_a_request_whose_model_failed_after_a_call(
    server, model, bank, behind, node, tmp_path, status
):
    model.otherwise = lambda request: fails(status) if request.roles[-1] == "tool" else calls(pay("ann"))
    proxy = behind(server)

    for count, client in enumerate(CLIENTS, 1):
        assert FINAL in ask(client, node, proxy, tmp_path), client
        assert (len(proxy.requests), len(bank.ledger)) == (count, count), client


@pytest.mark.parametrize("client", ["python", "aiSdk", "aiSdk stream", "codex"])
def test_no_client_repeats_a_request_whose_call_a_stop_has_put_off(
    server, model, bank, behind, node, tmp_path, client
):
    proxy = behind(server)
    model.script(after(gate := Gate(), calls(pay("ann"))))
    request = in_background(ask, client, node, proxy, tmp_path)
    gate.wait_until_reached()
    server.process.terminate()
    eventually(lambda: "stopping" in server.stderr, "the stop to begin")
    gate.open()

    assert FINAL in request.result(PATIENCE)
    assert server.process.wait(PATIENCE) == 0
    server.restart()
    model.wait_for_requests(2)
    assert (len(proxy.requests), bank.ledger) == (1, ["pay ann"])


def test_a_stop_that_runs_out_of_time_still_answers(serve_agent, model, bank, behind, node, tmp_path):
    server = serve_agent(ALLOW, {"node": {"grace_period": "1s"}}).holdpoint
    model.script(calls(pay("ann")), says(gate := Gate(), "Never heard."))
    request = in_background(ask, "aiSdk", node, behind(server), tmp_path)
    gate.wait_until_reached()

    server.process.terminate()

    assert FINAL in request.result(PATIENCE)
    assert bank.ledger == ["pay ann"]


@pytest.mark.parametrize("commit", [b"run_started", b"call_settled"])
def test_the_ai_sdk_does_not_repeat_a_request_whose_commit_failed(
    open_cluster, model, bank, behind, node, tmp_path, commit
):
    (unlucky,) = open_cluster(ALLOW).start(1)
    unlucky.link.lose("reply", commit)
    proxy = behind(unlucky)

    assert FINAL in ask("aiSdk", node, proxy, tmp_path)
    model.wait_for_requests(2)
    assert (len(proxy.requests), bank.ledger) == (1, ["pay ann"])


def test_the_ai_sdk_joins_its_run_if_it_is_told_to_retry_any_stream(server, model, bank, behind, node):
    model.script(calls(pay("ann")), fails(503))
    proxy = behind(server)

    node.call("aiSdk", baseURL=proxy.url, streams=True, streamRetries=1)

    assert (len(proxy.requests), len(model.requests), bank.ledger) == (2, 3, ["pay ann"])


def test_a_failure_before_any_call_may_be_retried(server, model, bank, behind, node):
    model.script(fails(503))

    assert node.call("aiSdk", baseURL=behind(server).url) == DONE
    assert bank.ledger == ["pay ann"]
