"""OIDC bearer tokens, from an issuer that signs whatever a test asks for."""

import base64
import time
from contextlib import closing

import jwt
import pytest

from harness.app import error_in
from harness.identity import key, secrets, whoami
from harness.issuer import AUDIENCE, Issuer, jwk, private_key
from harness.waiting import eventually


@pytest.fixture
def issuer():
    with closing(Issuer()) as issuer:
        yield issuer


def test_groups_give_roles_and_an_address_has_one_spelling(serve, issuer):
    holdpoint = serve(issuer.config())
    token = issuer.token(email="Ann@Example.COM", groups=["finance", "chess", "staff"], aud=["x", AUDIENCE])

    assert whoami(holdpoint, token).json() == {
        "principal": "ann@example.com",
        "tenant": "default",
        "groups": ["finance", "chess", "staff"],
        "roles": ["run", "review"],
    }
    assert whoami(holdpoint, issuer.token(groups="operators")).json()["roles"] == ["admin"]
    assert whoami(holdpoint, issuer.token(groups=None)).json()["roles"] == []
    kelvin = "\u212aim@example.com"
    assert whoami(holdpoint, issuer.token(email=kelvin)).json()["principal"] == kelvin
    assert issuer.requests == ["/.well-known/openid-configuration", "/jwks"]


def test_the_operator_chooses_the_claims(serve, issuer):
    claims = {
        "principal_claim": "sub",
        "groups_claim": "realm.roles",
        "tenant_claim": "https://id.example/org",
    }
    holdpoint = serve(issuer.config(**claims, roles={"run": ["*"], "review": ["audit"]}))
    own = {"email": None, "realm": {"roles": ["audit"]}, "https://id.example/org": "acme"}

    me = whoami(holdpoint, issuer.token(sub="U-7", **own)).json()

    assert me == {"principal": "U-7", "tenant": "acme", "groups": ["audit"], "roles": ["run", "review"]}
    error_in(whoami(holdpoint, issuer.token()), 401, "no `https://id.example/org` claim")
    error_in(whoami(holdpoint, issuer.token(sub="local", **own)), 401, "reserved")
    trusting = serve(issuer.config(require_verified_email=False))
    assert whoami(trusting, issuer.token(email_verified=None)).status_code == 200


def test_each_asymmetric_algorithm_works_beside_keys_that_cannot_be_used(serve, issuer):
    algorithms = ["RS256", "PS256", "ES256", "EdDSA"]
    issuer.keys = [
        {"kty": "new"},
        {"kty": "RSA", "n": "!", "e": "!"},
        *(jwk(name, name) for name in algorithms),
    ]
    holdpoint = serve(issuer.config())

    for name in algorithms:
        assert whoami(holdpoint, issuer.token(name, name)).status_code == 200, name


def test_a_faulty_token_is_refused_with_the_cause(serve, issuer):
    shared = b"a secret that everyone can read!"
    issuer.keys += [
        {"kty": "oct", "kid": "shared", "k": base64.urlsafe_b64encode(shared).decode().rstrip("=")},
        jwk("encrypts", use="enc"),
    ]
    holdpoint = serve(issuer.config(), env={"HOLDPOINT_LOG_LEVEL": "debug"})
    now, (head, _, signature) = int(time.time()), issuer.token().split(".")
    forger = private_key("forger", "ES256")
    faulty = [
        *(
            (issuer.token(**{name: None}), f"no `{name}` claim")
            for name in ("iss", "aud", "exp", "sub", "email")
        ),
        (issuer.token(iss=f"{issuer.url}/"), "another issuer"),
        (issuer.token(aud="billing"), "another audience"),
        (issuer.token(exp=now - 60), "expired"),
        (issuer.token(nbf=now + 600), "not valid yet"),
        (issuer.token(email_verified=False), "not verified"),
        (issuer.token(email_verified=None), "not verified its e-mail address; if it never sends"),
        (issuer.token(groups=None, _claim_names={"groups": "src1"}), "its groups are left out"),
        (issuer.token(groups=None, hasgroups=True), "its groups are left out"),
        (issuer.token(email="ann@example.com\u200b"), "invisible"),
        (issuer.token(padding="x" * 30_000), "longer than"),
        (jwt.encode(issuer.claims(), None, "none"), "asymmetric"),
        (jwt.encode(issuer.claims(), shared, "HS256", {"kid": "shared"}), "asymmetric"),
        (issuer.token("encrypts"), "not signed"),
        (jwt.encode(issuer.claims(), forger, "ES256", {"kid": "first", "jwk": jwk("forger")}), "not signed"),
        (f"{head}.{issuer.token(groups=['operators']).split('.')[1]}.{signature}", "not signed"),
    ]
    for token, cause in faulty:
        error_in(whoami(holdpoint, token), 401, cause, code="invalid_api_key")

    assert whoami(holdpoint, issuer.token()).status_code == 200
    holdpoint.stop()
    assert "eyJ" not in holdpoint.stderr


def test_a_new_signing_key_is_found_though_unknown_ones_cause_few_fetches(serve, issuer):
    holdpoint = serve(issuer.config())
    old, new, began = issuer.token(), issuer.token("second"), time.monotonic()
    assert whoami(holdpoint, old).status_code == 200
    for number in range(30):
        error_in(whoami(holdpoint, issuer.token(f"unknown{number}")), 401)

    issuer.keys = [jwk("second")]

    eventually(lambda: whoami(holdpoint, new).status_code == 200, "the new key to be fetched")
    error_in(whoami(holdpoint, old), 401)
    assert 2 <= issuer.requests.count("/jwks") <= 1 + (time.monotonic() - began) / 3


def test_while_the_provider_is_down_keys_work_and_so_do_signing_keys_that_are_known(serve, issuer):
    root = key("root", ["admin"])
    issuer.is_up = False
    holdpoint = serve(issuer.config(), root, env=secrets(root))

    error_in(whoami(holdpoint, issuer.token()), 503, "identity provider")
    assert whoami(holdpoint, root.secret).status_code == 200

    issuer.is_up = True
    eventually(lambda: whoami(holdpoint, issuer.token()).status_code == 200, "the provider to be tried again")
    issuer.is_up, asked = False, len(issuer.requests)
    unknown = issuer.token("unknown")
    eventually(lambda: whoami(holdpoint, unknown) and len(issuer.requests) > asked, "a fetch to fail")
    assert whoami(holdpoint, issuer.token()).status_code == 200


def test_a_provider_that_calls_itself_something_else_is_not_believed(serve, issuer):
    issuer.metadata["issuer"] = f"{issuer.url}/other"
    holdpoint = serve(issuer.config())

    error_in(whoami(holdpoint, issuer.token()), 503)

    eventually(lambda: "`auth.oidc.issuer` must match" in holdpoint.stderr, "the cause to be logged")
    assert "/jwks" not in issuer.requests
