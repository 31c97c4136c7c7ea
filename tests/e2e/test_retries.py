"""A stock client sends a request again when its reply is lost. The tool must still run once."""

import json
from functools import partial

import openai
import pytest

from harness import config
from harness.app import refused
from harness.identity import key, secrets
from harness.items import approve_all, assistant, outline, user
from harness.lossy import lose_reply, lose_request, pays, relay, stall_request, time_out
from harness.replies import after, calls, fails, lookup, pay, says, slow_pay
from harness.stores import ON_BOTH_STORES
from harness.waiting import PATIENCE, Gate, at_once, eventually, in_background

pytestmark = ON_BOTH_STORES

ALLOW = config.rule("bank/*", "allow")
PAID = ["completed pay ann", "say Done."]


@pytest.fixture
def app(serve_agent, model):
    model.otherwise = pays(pay("ann"))
    return serve_agent(ALLOW)


def options_for(kind, app):
    match kind:
        case "chained" | "branch":
            app.model.script(says("Hello."), *[says("Elsewhere.")] * (kind == "branch"))
            first = app.send("Hello.")
            if kind == "branch":
                app.send("Elsewhere.", after=first)
            return {"previous_response_id": first.id}
        case "conversation":
            return {"conversation": app.holdpoint.client.conversations.create().id}
        case "stateless":
            return {"input": [user("Hello."), assistant("Hello."), user("Pay.")]}
    named = {"unstored": {"store": False}, "streamed": {"stream": True}, "background": {"background": True}}
    return named.get(kind, {})


def finish(app, reply):
    """The response as it is in the end."""
    if isinstance(reply, openai.Stream):
        return list(reply)[-1].response
    if reply.background:
        eventually(lambda: app.retrieve(reply.id).status != "in_progress", "the response to end")
        return app.retrieve(reply.id)
    return reply


def test_a_retry_gets_the_response_that_was_lost(app, bank, behind):
    proxy = behind(app.holdpoint)
    create = proxy.creator()
    kinds = ["new", "chained", "branch", "conversation", "stateless", "unstored", "streamed", "background"]

    for count, kind in enumerate(kinds, 1):
        options = options_for(kind, app)
        proxy.script(lose_reply, lose_reply)

        assert outline(finish(app, create(**options))) == PAID, kind
        assert bank.ledger == ["pay ann"] * count, kind


@pytest.mark.parametrize("kind", ["new", "chained", "conversation", "unstored", "streamed"])
def test_a_retry_joins_a_run_that_is_still_at_work(app, model, bank, behind, kind):
    proxy = behind(app.holdpoint)
    create = proxy.creator()
    options, model.otherwise = options_for(kind, app), pays(slow_pay("ann"))
    proxy.script(time_out(bank.gate))

    request = in_background(create, **options)
    eventually(lambda: "taken for a retry" in app.holdpoint.stderr, "the retry to join")
    bank.gate.open()

    assert outline(finish(app, request.result(PATIENCE))) == ["completed slow_pay ann", "say Done."]
    assert bank.ledger == ["slow_pay ann"]


@pytest.mark.parametrize("kind", ["new", "conversation", "unstored"])
def test_a_retry_joins_its_run_after_a_kill(app, model, bank, behind, kind):
    create = behind(app.holdpoint).creator()
    options = options_for(kind, app)
    model.script(calls(pay("ann")), says(gate := Gate(), "Never heard."))
    request = in_background(create, **options)
    gate.wait_until_reached()

    app.holdpoint.restart()

    assert outline(request.result(PATIENCE)) == PAID
    assert bank.ledger == ["pay ann"]


def test_a_retry_brings_back_the_credentials_that_a_kill_took(holdpoint, model, bank, behind):
    create = behind(holdpoint).creator()
    model.script(says(gate := Gate(), "Never heard."))
    model.otherwise = pays(pay("ann"))
    request = in_background(create, model=config.MODEL, tools=[bank.as_tool("never", authorization="t0ken")])
    gate.wait_until_reached()

    holdpoint.restart()

    assert outline(request.result(PATIENCE))[-2:] == PAID
    assert bank.ledger == ["pay ann"]


@pytest.mark.parametrize("kind", ["new", "chained", "conversation", "unstored"])
def test_a_first_attempt_that_its_retry_has_overtaken_runs_nothing(app, bank, behind, kind):
    proxy = behind(app.holdpoint)
    create = proxy.creator()
    options, late = options_for(kind, app), []
    proxy.script(stall_request(gate := Gate(), late))
    response = create(**options)

    gate.open()

    eventually(lambda: late, "the first attempt's reply")
    assert outline(response) == PAID
    assert bank.ledger == ["pay ann"]


def test_an_unstored_run_that_was_not_written_yet_gives_way_to_its_retry(app, model, bank):
    send = partial(app.send, "Pay.", store=False)
    model.script(after(gate := Gate(), calls(pay("ann"))))
    first = in_background(send)
    gate.wait_until_reached()
    assert outline(send(extra_headers={"x-stainless-retry-count": "1"})) == PAID

    gate.open()

    with refused(503):
        first.result(PATIENCE)
    assert bank.ledger == ["pay ann"]


def test_a_retry_writes_no_unstored_request_that_could_send_no_call(holdpoint, behind):
    proxy = behind(holdpoint)
    create = proxy.creator()
    proxy.script(lose_reply)

    assert outline(create(model=config.MODEL, input="A secret.", store=False)) == ["say Done."]
    assert b"A secret." not in holdpoint.stored_bytes()


def test_a_retry_after_a_failed_model_request_repeats_only_that(app, model, bank, behind):
    proxy = behind(app.holdpoint)
    create = proxy.creator()
    model.script(calls(pay("ann")), fails(503))
    proxy.script(lose_reply, lose_reply)

    assert outline(create()) == PAID
    assert bank.ledger == ["pay ann"]


def test_deliberate_like_requests_stay_apart(app, bank, behind):
    create = behind(app.holdpoint).creator()

    responses = [create(), create(), *at_once(create, create, create)]

    assert len({response.id for response in responses}) == len(bank.ledger) == 5


@pytest.mark.parametrize("loss", [lose_request, lose_reply], ids=lambda loss: loss.__name__)
def test_like_requests_that_are_each_retried_stay_apart(app, bank, behind, loss):
    proxy = behind(app.holdpoint)
    create = proxy.creator()
    proxy.script(loss, relay, loss, relay)

    assert create().id != create().id
    assert bank.ledger == ["pay ann"] * 2


def test_a_retry_that_fits_two_runs_is_refused_and_not_sent_again(app, bank, behind):
    proxy = behind(app.holdpoint)
    create = proxy.creator()
    first = create()
    proxy.script(lose_reply)

    with refused(409, first.id, code="ambiguous_retry") as refusal:
        create()

    assert refusal.error["message"].count("resp_") == 2
    assert (len(proxy.requests), bank.ledger) == (3, ["pay ann"] * 2)


def test_a_run_that_its_client_has_gone_on_from_is_not_joined(serve_agent, model, bank, behind):
    app = serve_agent(config.rule("bank/lookup", "allow"))
    proxy = behind(app.holdpoint)
    create = proxy.creator()
    model.script(calls(pay("ann")), says("Done."), calls(lookup("ann")))
    paused = create()
    app.send(approve_all(paused), after=paused)
    proxy.script(lose_reply)

    assert outline(create()) == ["completed lookup ann", "say Done."]
    assert bank.ledger == ["pay ann", "lookup ann"]


def test_in_a_conversation_a_retry_is_of_the_latest_like_request_or_is_refused(app, bank, behind):
    proxy = behind(app.holdpoint)
    create = proxy.creator()
    create = partial(create, **options_for("conversation", app))
    first = create()
    proxy.script(lose_reply)
    assert create().id != first.id

    proxy.script(lose_request)
    with refused(409, first.id, code="ambiguous_retry"):
        create()
    assert bank.ledger == ["pay ann"] * 2


def test_a_run_is_joined_only_by_its_own_caller_with_the_same_credentials(serve, model, bank, behind):
    ann, bob = key("ann", ["run"]), key("bob", ["run"])
    server = serve(config.agent(bank.over_http()), ALLOW, ann, bob, env=secrets(ann, bob))
    model.otherwise = pays(pay("ann"))
    ids = set()

    for caller, token in [(ann, "one"), (bob, "one"), (ann, "two")]:
        proxy = behind(server)
        create = proxy.creator(caller.secret)
        proxy.script(*[lose_request] * bool(ids))
        ids.add(create(extra_headers={"x-ogx-provider-data": json.dumps({"token": token})}).id)

    assert len(ids) == len(bank.ledger) == 3


def test_a_count_or_a_timeout_of_any_size_is_taken(app, bank):
    for count, timeout in [("4294967295", "1e300"), ("-1", "NaN"), ("many", "-5"), ("4294967295", "1e18")]:
        headers = {"x-stainless-retry-count": count, "x-stainless-read-timeout": timeout}
        body = {"model": "default", "input": f"Pay within {timeout}."}
        assert app.holdpoint.http.post("/v1/responses", json=body, headers=headers).status_code == 200

    assert len(bank.ledger) == 4
