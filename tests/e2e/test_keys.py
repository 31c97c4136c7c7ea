"""API keys: those that the configuration declares, and those that the store keeps."""

from datetime import datetime

import pytest

from harness.app import error_in, refused
from harness.identity import bearer, key, make_key, secrets, signed_in, whoami, with_cookies
from harness.server import run_holdpoint
from harness.waiting import eventually, in_background

ROOT = key("root", ["admin"])
ORIGIN = "http://localhost:5173"


@pytest.fixture
def admin(serve):
    return ROOT.on(serve(ROOT, {"server": {"cors_origins": [ORIGIN]}}, env=secrets(ROOT)))


def revoke(admin, stored):
    return admin.http.delete(f"/api/v1/keys/{stored['id']}")


def test_a_declared_key_has_its_principal_tenant_roles_and_groups(serve):
    ann = key("Ann@Example.com", ["run", "review"], ["finance"], "acme")
    holdpoint = serve(ann, env=secrets(ann))

    assert whoami(holdpoint, ann.secret).json() == {
        "principal": "ann@example.com",
        "tenant": "acme",
        "roles": ["run", "review"],
        "groups": ["finance"],
    }
    # With keys the Host guard is gone, and the scheme's case never mattered.
    headers = {"Authorization": f"bearer  {ann.secret}", "Host": "holdpoint.example"}
    assert holdpoint.http.get("/api/v1/me", headers=headers).status_code == 200


def test_a_wrong_key_is_a_401_that_the_sdk_knows_and_that_does_not_quote_it(admin):
    with refused(401, "wrong, revoked or expired", code="invalid_api_key") as refusal:
        signed_in(admin, ROOT.secret[:-1]).client.models.list()

    assert refusal.headers["www-authenticate"] == "Bearer"
    assert ROOT.secret[:-1] not in str(refusal.error)
    for header in (b"Bearer", b"Basic cm9vdA==", ROOT.secret.encode(), b"Bearer \xff", b"Bearer ey.a.b"):
        error_in(admin.http.get("/v1/models", headers={"Authorization": header}), 401)


def test_a_refusal_that_leaves_the_body_unread_warns_that_the_connection_ends(admin):
    assert admin.http.post("/v1/responses", json={}, headers=bearer("wrong")).headers["connection"] == "close"
    assert "connection" not in admin.http.get("/v1/models", headers=bearer("wrong")).headers


def test_a_listed_origin_gets_its_preflight_and_can_read_a_401(admin):
    stranger = with_cookies(admin).http
    asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}

    preflight = stranger.options("/agui/agent/default/run", headers={"Origin": ORIGIN, **asked})
    refusal = stranger.get("/agui/info", headers={"Origin": ORIGIN, **bearer("wrong")})
    answer = admin.http.get("/agui/info", headers={"Origin": ORIGIN})

    assert [reply.status_code for reply in (preflight, refusal, answer)] == [200, 401, 200]
    assert preflight.headers["access-control-allow-headers"] == "authorization"
    for reply in (preflight, refusal, answer):
        assert reply.headers.get_list("access-control-allow-origin") == [ORIGIN]
    for path, origin in [("/agui/info", "https://pages.example"), ("/api/v1/holds", ORIGIN)]:
        assert "access-control-allow-origin" not in stranger.get(path, headers={"Origin": origin}).headers


def test_the_first_key_must_be_a_lasting_administrators_and_makes_everyone_sign_in(holdpoint):
    assert whoami(holdpoint, "anything").json()["principal"] == "local"
    for fields in ({"roles": ["run", "review"]}, {"roles": ["admin"], "expires_in_seconds": 60}):
        error_in(holdpoint.http.post("/api/v1/keys", json={"principal": "ann", **fields}), 400, "first key")

    first = make_key(holdpoint, "ann", "admin")

    for _ in ("at once", "after a restart"):
        error_in(whoami(holdpoint, "anything"), 401)
        assert whoami(holdpoint, first["secret"]).json()["principal"] == "ann"
        holdpoint.restart()


def test_the_last_lasting_administrators_key_cannot_be_revoked(holdpoint):
    first = make_key(holdpoint, "ann", "admin")
    ann = signed_in(holdpoint, first["secret"])
    make_key(ann, "bob", "admin", expires_in_seconds=600)

    error_in(revoke(ann, first), 400, "make another first")

    second = make_key(ann, "ann", "admin")
    assert revoke(ann, first).status_code == 200
    error_in(whoami(holdpoint, first["secret"]), 401)
    assert whoami(holdpoint, second["secret"]).status_code == 200


@pytest.mark.parametrize("ending", ["revoked", "expired"])
def test_the_server_stays_closed_when_its_last_key_is_gone(serve, admin, ending):
    stored = make_key(admin, "ann", "admin", expires_in_seconds=1 if ending == "expired" else None)
    if ending == "revoked":
        assert revoke(admin, stored).status_code == 200
        assert admin.http.get("/api/v1/keys").json()["data"] == []
    eventually(lambda: whoami(admin, stored["secret"]).status_code == 401, "the key to stop working")

    undeclared = serve()

    for secret in (stored["secret"], ROOT.secret, "anything"):
        error_in(whoami(undeclared, secret), 401)


def test_a_feed_ends_when_its_key_is_revoked(admin):
    stored = make_key(admin, "bob", "review")
    with signed_in(admin, stored["secret"]).http.stream("GET", "/api/v1/holds/events") as feed:
        lines = feed.iter_lines()
        assert "event: ready" in lines
        rest = in_background(list, lines)
        assert not rest.done()

        revoke(admin, stored)

        eventually(rest.done, "the feed to end")
        rest.result()


def test_a_bad_request_for_a_key_names_the_field_and_makes_none(admin):
    mistakes = [
        ({"principal": ""}, "principal: this is empty"),
        ({"principal": "ann "}, "principal: this begins or ends with a space"),
        ({"principal": "a\u200bnn"}, "principal: this has an invisible character"),
        ({"principal": "a" * 257}, "principal: this is longer"),
        ({"name": "a\nb"}, "name: "),
        ({"roles": []}, "roles: "),
        ({"roles": ["owner"]}, "roles"),
        ({"groups": ["finance", ""]}, "groups[1]: "),
        ({"groups": [str(number) for number in range(101)]}, "at most 100"),
        ({"expires_in_seconds": 0}, "expires_in_seconds: "),
        ({"tenant": "acme"}, "tenant"),
    ]
    for fields, problem in mistakes:
        reply = admin.http.post("/api/v1/keys", json={"principal": "ann", "roles": ["run"], **fields})
        error_in(reply, 400, problem)

    assert admin.http.get("/api/v1/keys").json()["data"] == []


def test_keys_are_listed_newest_first_and_belong_to_their_makers_tenant(serve):
    acme = key("root", ["admin"], tenant="acme")
    holdpoint = serve(ROOT, acme, env=secrets(ROOT, acme))
    admin = acme.on(holdpoint)
    made = [make_key(admin, f"user{number}", "run") for number in range(50)]

    listed = admin.http.get("/api/v1/keys", params={"limit": 100}).json()["data"]

    times = [each["created_at"] for each in listed]
    assert {each["id"] for each in listed} == {each["id"] for each in made}
    assert times == sorted(times, key=datetime.fromisoformat, reverse=True)
    assert {len(time) for time in times} == {len("2026-12-25T11:35:34.120Z")}
    assert not any("secret" in each for each in listed)
    assert whoami(holdpoint, made[0]["secret"]).json()["tenant"] == "acme"
    assert ROOT.on(holdpoint).http.get("/api/v1/keys").json()["data"] == []


def test_no_key_or_session_reaches_the_store_or_the_log(serve):
    holdpoint = serve(ROOT, env=secrets(ROOT) | {"HOLDPOINT_LOG_LEVEL": "debug"})
    stored = make_key(ROOT.on(holdpoint), "ann", "run")
    hidden = [ROOT.secret, stored["secret"]]
    for secret in list(hidden):
        signed_in(holdpoint, secret).client.responses.create(model="scripted", input="Hello.")
        browser = with_cookies(holdpoint)
        browser.http.post("/auth/key", data={"key": secret})
        assert browser.http.get("/api/v1/me").status_code == 200
        hidden.append(browser.http.cookies["holdpoint_session"])
    error_in(whoami(holdpoint, "a-mistyped-secret"), 401)
    holdpoint.stop()

    written = holdpoint.stored_bytes() + (holdpoint.stdout + holdpoint.stderr).encode()

    assert stored["id"] in holdpoint.stderr
    assert stored["id"].encode() in holdpoint.stored_bytes()
    for secret in [*hidden, "a-mistyped-secret"]:
        assert secret[4:].encode() not in written


def test_a_mistake_in_the_auth_table_is_refused_with_its_fix(unstarted):
    env = {"GOOD": "0123456789abcdef", "SHORT": "hunter2"}
    ann = {"principal": "ann", "secret_env": "GOOD", "roles": ["run"]}
    oidc = {"issuer": "https://id.example", "audience": "api", "roles": {"run": ["*"]}}
    mistakes = [
        ({"keys": [ann | {"secret_env": "UNSET"}]}, "UNSET is empty or not set"),
        ({"keys": [ann | {"secret_env": "SHORT"}]}, "at least 16"),
        ({"keys": [ann | {"secret": env["SHORT"]}]}, "unknown key `secret`"),
        ({"keys": [ann, ann | {"principal": "bob"}]}, "the same secret"),
        ({"keys": [ann | {"roles": []}]}, "has no role"),
        ({"keys": [ann | {"roles": ["reviewer"]}]}, "did you mean `review`?"),
        ({"keys": [ann | {"tenant": ""}]}, "this name is empty"),
        ({"keys": [ann | {"trusted_key_maker": True}]}, "only an administrator makes keys"),
        ({"keys": [ann], "insecure_allow_anonymous": True}, "makes every caller sign in"),
        ({"oidc": oidc | {"issuer": "http://id.example"}}, "use https"),
        ({"oidc": oidc | {"audience": []}}, "nobody could sign in"),
        ({"oidc": oidc | {"roles": {"runs": ["*"]}}}, "did you mean `run`?"),
        ({"oidc": oidc | {"scopes": ["email"]}}, "add `client_id`"),
        ({"allowed_mcp_urls": ["https://*.example/mcp"]}, "last part of the path"),
        ({"allowed_mcp_urls": ["https://tools.example/mcp?a=1"]}, "are compared"),
    ]
    rule = {"tool": "*/*", "effect": "ask", "approvers": ["user:a\u200bnn"]}
    pieces = [({"auth": auth}, advice) for auth, advice in mistakes]
    for piece, advice in [*pieces, ({"rules": [rule]}, "invisible character")]:
        unstarted.configure(piece)

        finished = run_holdpoint(*unstarted.serve_arguments(), cwd=unstarted.folder, env=env)

        assert (finished.returncode != 0, advice in finished.stderr) == (True, True), finished.stderr
        assert not any(secret in finished.stderr for secret in env.values())
