"""A second payment that Holdpoint turned away is never answered with the first one's response."""

import openai

from harness import config
from harness.app import error_in, refused
from harness.lossy import pays
from harness.replies import pay, slow_pay
from harness.waiting import eventually, in_background

ALLOW = config.rule("bank/*", "allow")


def attempt(app, number):
    headers = {"x-stainless-retry-count": str(number)}
    return app.holdpoint.http.post(
        "/v1/responses", json={"model": "default", "input": "Pay."}, headers=headers
    )


def test_the_retry_of_a_request_that_met_a_limit_is_not_joined_to_a_like_one(serve_agent, model, bank):
    model.otherwise = pays(pay("ann"))
    app = serve_agent(ALLOW, {"limits": {"runs": 1}})
    first = attempt(app, 0).json()
    slow = in_background(app.provoke, slow_pay("bob"), input="Pay Bob.")
    bank.gate.wait_until_reached()
    error_in(attempt(app, 0), 429)
    bank.gate.open()
    slow.result()

    error_in(attempt(app, 1), 409, first["id"], code="ambiguous_retry")

    assert attempt(app, 0).json()["id"] != first["id"]
    assert bank.ledger == ["pay ann", "slow_pay bob", "pay ann"]


def test_a_server_that_is_stopping_keeps_the_sdk_from_retrying_a_second_like_request(
    serve_agent, model, bank
):
    model.otherwise = pays(pay("ann"))
    app = serve_agent(ALLOW)
    server = app.holdpoint
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", http_client=server.http)
    client.responses.create(model="default", input="Pay.")
    in_background(app.provoke, slow_pay("bob"), input="Pay Bob.")
    bank.gate.wait_until_reached()
    server.process.terminate()
    eventually(lambda: "calls in flight to finish" in server.stderr, "the stop to begin")

    with refused(409, "the server is stopping", code="ambiguous_retry"):
        client.responses.create(model="default", input="Pay.")

    error_in(app.post("Something else."), 503)
    assert bank.ledger == ["pay ann", "slow_pay bob"]
