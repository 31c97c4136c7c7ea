"""The console's session: how a key opens one, what the cookie may do, and what ends it."""

from http.cookies import SimpleCookie

import pytest

from harness import config
from harness.app import App, error_in
from harness.audit import trail
from harness.identity import bearer, csrf_header, key, make_key, secrets, whoami, with_cookies
from harness.items import approval_requests
from harness.replies import pay
from harness.waiting import eventually

ROOT = key("root", ["admin"])


@pytest.fixture
def holdpoint(serve, bank):
    return serve(ROOT, config.agent(bank.over_http()), env=secrets(ROOT))


def post_key(holdpoint, secret, headers=None, **fields):
    return with_cookies(holdpoint).http.post("/auth/key", data={"key": secret, **fields}, headers=headers)


def sign_in(holdpoint, secret):
    return with_cookies(holdpoint, post_key(holdpoint, secret).cookies)


def status(browser):
    return with_cookies(browser, browser.http.cookies).http.get("/api/v1/me").status_code


def test_a_key_opens_a_session_that_outlives_the_process(holdpoint):
    reply = post_key(holdpoint, f" {ROOT.secret}\n", next="/holds?status=open")
    holdpoint.restart()

    assert (reply.status_code, reply.headers["location"]) == (303, "/holds?status=open")
    cookie = SimpleCookie(reply.headers["set-cookie"])["holdpoint_session"]
    assert [cookie[name] for name in ("httponly", "samesite", "path", "max-age")] == [
        True,
        "Lax",
        "/",
        "43200",
    ]
    browser = with_cookies(holdpoint, reply.cookies)
    me = browser.http.get("/api/v1/me")
    assert (me.json()["principal"], me.headers["cache-control"]) == ("root", "no-store")
    assert browser.http.get("/agui/info").status_code == 200


def test_neither_secret_stands_in_for_the_other(holdpoint):
    stored = make_key(ROOT.on(holdpoint), "ann", "run")["secret"]
    browser = sign_in(holdpoint, stored)
    session = browser.http.cookies["holdpoint_session"]

    error_in(whoami(holdpoint, session), 401)
    error_in(holdpoint.http.get("/api/v1/me", headers={"Cookie": f"holdpoint_session={stored}"}), 401)
    error_in(browser.http.get("/v1/models"), 401)
    error_in(browser.http.get("/api/v1/me", headers=bearer("wrong")), 401)
    for wrong in (session, "", "wrong"):
        reply = post_key(holdpoint, wrong, next="/threads")
        assert reply.headers["location"] == "/sign-in?error=bad_key&next=%2Fthreads"
        assert "set-cookie" not in reply.headers
    beside_others = b"theme=d\xe9j\xe0; junk; holdpoint_session=" + session.encode()
    assert holdpoint.http.get("/api/v1/me", headers={"Cookie": beside_others}).status_code == 200


def test_the_cookie_is_secure_behind_https(serve, holdpoint):
    assert "Secure" in post_key(holdpoint, ROOT.secret, {"X-Forwarded-Proto": "https"}).headers["set-cookie"]

    public = serve(ROOT, {"server": {"public_url": "https://holdpoint.example"}}, env=secrets(ROOT))
    reply = post_key(public, ROOT.secret, {"Origin": "https://holdpoint.example"})

    cookie = SimpleCookie(reply.headers["set-cookie"])["__Host-holdpoint_session"]
    assert (cookie["secure"], cookie["domain"]) == (True, "")
    for name, expected in [(cookie.key, 200), ("holdpoint_session", 401)]:
        assert (
            public.http.get("/api/v1/me", headers={"Cookie": f"{name}={cookie.value}"}).status_code
            == expected
        )


def test_a_change_needs_the_token_of_its_own_session(holdpoint, model, bank):
    (asked,) = approval_requests(App(ROOT.on(holdpoint), model, {"model": "default"}).provoke(pay("ann")))
    browser, other = sign_in(holdpoint, ROOT.secret), sign_in(holdpoint, ROOT.secret)
    decision = f"/api/v1/holds/{asked.id}/decision"

    for headers in ({}, {"x-csrf-token": ""}, csrf_header(other)):
        for path in (decision, "/agui/agent/default/run", "/auth/sign-out"):
            reply = browser.http.post(path, json={"action": "approve"}, headers=headers)
            error_in(reply, 403, code="invalid_csrf_token")
    assert (browser.hold(asked.id)["status"], bank.ledger) == ("open", [])

    assert browser.http.post(decision, json={"action": "approve"}, headers=csrf_header(browser)).is_success
    (entry,) = trail(browser)
    assert (entry["principal"], entry["via"]) == ("root", "console")


def test_another_site_can_sign_nobody_in_or_out(holdpoint):
    foreign = [
        {"Origin": "https://pages.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ]
    for headers in foreign:
        for reply in (
            post_key(holdpoint, ROOT.secret, headers),
            holdpoint.http.post("/auth/sign-out", headers=headers),
        ):
            error_in(reply, 403)
            assert "set-cookie" not in reply.headers

    assert post_key(holdpoint, ROOT.secret, {"Origin": holdpoint.url}).cookies
    error_in(post_key(holdpoint, "k" * 20_000), 413)


def test_signing_in_leads_only_to_this_server(holdpoint):
    elsewhere = ["https://pages.example", "//pages.example", "/\\pages.example", "/\t/pages.example"]
    elsewhere += [
        "/.//pages.example",
        "javascript:alert(1)",
        "pages.example",
        "",
        "/auth/oidc",
        "/" + "a" * 3000,
    ]

    for next in elsewhere:
        assert post_key(holdpoint, ROOT.secret, next=next).headers["location"] == "/", next
    assert post_key(holdpoint, ROOT.secret, next="/a b\r\nX: é").headers["location"] == "/a%20bX:%20%C3%A9"


def test_a_session_ends_with_signing_out_signing_in_anew_or_its_stored_key(holdpoint):
    stored = make_key(ROOT.on(holdpoint), "ann", "run")
    leaving, returning, staying = (sign_in(holdpoint, stored["secret"]) for _ in range(3))
    copies = [with_cookies(holdpoint, each.http.cookies) for each in (leaving, returning, staying)]

    assert leaving.http.post("/auth/sign-out", headers=csrf_header(leaving)).status_code == 204
    returning.http.post("/auth/key", data={"key": stored["secret"]})

    assert not leaving.http.cookies
    assert [status(each) for each in [*copies, returning]] == [401, 401, 200, 200]
    ROOT.on(holdpoint).http.delete(f"/api/v1/keys/{stored['id']}")
    assert [status(each) for each in (returning, staying)] == [401, 401]


def test_a_session_follows_its_declared_key(serve, holdpoint):
    browser = sign_in(holdpoint, ROOT.secret)
    demoted = key("root", ["run"])

    serve(demoted, env=dict.fromkeys(demoted.env, ROOT.secret))
    assert with_cookies(holdpoint, browser.http.cookies).http.get("/api/v1/me").json()["roles"] == ["run"]

    serve(demoted, env=secrets(demoted))
    assert status(browser) == 401


@pytest.mark.parametrize("shorter", ["session", "key"])
def test_a_session_expires_by_itself_or_with_its_key(serve, shorter):
    lifetime = {"auth": {"session_lifetime": "1s" if shorter == "session" else "1h"}}
    holdpoint = serve(ROOT, lifetime, env=secrets(ROOT))
    stored = make_key(ROOT.on(holdpoint), "ann", "run", expires_in_seconds=4 if shorter == "key" else None)
    # As a header, since a jar would drop the cookie whatever the server thinks of it.
    cookie = {"Cookie": post_key(holdpoint, stored["secret"]).headers["set-cookie"].split(";")[0]}

    eventually(lambda: holdpoint.http.get("/api/v1/me", headers=cookie).status_code == 401, "it to expire")
