"""Guesses at a short declared key are slowed down, and no other key is locked out by them."""

import pytest

from harness.app import error_in
from harness.identity import key, secrets, whoami
from harness.waiting import eventually

ROOT = key("root", ["admin"])
SHORT = "correct-horse-battery"
ANN = {"auth": {"keys": [{"principal": "ann", "secret_env": "SHORT", "roles": ["admin"]}]}}


def as_bearer(server, secret):
    return whoami(server, secret)


def in_the_form(server, secret):
    return server.http.post("/auth/key", data={"key": secret})


@pytest.mark.parametrize("attempt", [as_bearer, in_the_form])
def test_after_many_wrong_guesses_even_the_right_one_is_not_answered(serve, attempt):
    server = serve(ROOT, ANN, env=secrets(ROOT) | {"SHORT": SHORT})
    assert {attempt(server, SHORT).status_code for _ in range(30)} <= {200, 303}

    def refusal_of_the_right_key():
        for number in range(20):
            attempt(server, f"wrong-horse-battery-{number}")
        reply = attempt(server, SHORT)
        return reply if reply.status_code == 429 else None

    error_in(eventually(refusal_of_the_right_key, "a refusal"), 429, code="too_many_wrong_keys")
    assert attempt(server, ROOT.secret).status_code in (200, 303)
    eventually(lambda: attempt(server, SHORT).status_code != 429, "the allowance to come back")


def test_a_server_with_only_long_keys_answers_every_wrong_one_alike(serve):
    server = serve(ROOT, env=secrets(ROOT))

    assert {whoami(server, f"wrong-horse-battery-{number}").status_code for number in range(100)} == {401}
