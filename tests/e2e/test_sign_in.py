"""The console's code flow, against npm's `oidc-provider`, and against an issuer that misbehaves."""

import base64
import hashlib
import re
from contextlib import closing
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from harness import config
from harness.app import App
from harness.browser import chromium
from harness.identity import csrf_header, key, secrets, signed_in, with_cookies
from harness.issuer import AUDIENCE, ROLES, Issuer
from harness.node import Driver
from harness.replies import pay
from harness.waiting import PATIENCE, eventually

# Its reserved characters must survive both of the ways in which a secret is sent.
CLIENT_SECRET = "s3cret:of+the%console/&="
CUSTOMER = key("customer", ["run"], tenant="acme")
FAY = key("fay@example.com", ["review"], ["finance"], "acme")
PEOPLE = {
    "fay": {"email": "Fay@Example.com", "email_verified": True, "groups": ["finance"], "org": "acme"},
    "gus": {"email": "gus@example.com", "email_verified": True, "groups": ["finance"], "org": "acme"},
    "guest": {"email": "guest@example.com", "email_verified": True, "groups": [], "org": "acme"},
    "unverified": {"email": "fay@example.com", "email_verified": False, "groups": ["finance"], "org": "acme"},
}


@pytest.fixture(scope="module")
def provider():
    with closing(Driver("oidc.js")) as driver:
        yield driver


@pytest.fixture
def serve_console(serve, provider, bank):
    """Gives Holdpoint and its issuer, which also knows a public client `tool`."""

    def serve_console(*pieces, confidential=True):
        issuer = provider.call("listen")
        oidc = {"issuer": issuer, "audience": AUDIENCE, "client_id": "console", "tenant_claim": "org"}
        oidc |= {"roles": ROLES} | ({"client_secret_env": "CLIENT_SECRET"} if confidential else {})
        env = secrets(CUSTOMER, FAY) | {"CLIENT_SECRET": CLIENT_SECRET, "HOLDPOINT_LOG_LEVEL": "debug"}
        agent = config.agent(bank.over_http())
        holdpoint = serve({"auth": {"oidc": oidc}}, CUSTOMER, FAY, agent, *pieces, env=env)
        public = {"token_endpoint_auth_method": "none"}
        console = {"client_id": "console", "redirect_uris": [f"{holdpoint.url}/auth/callback"]}
        console |= {"client_secret": CLIENT_SECRET} if confidential else public
        tool = {"client_id": "tool", "redirect_uris": [f"{holdpoint.url}/tool"], **public}
        provider.call("open", issuer=issuer, clients=[console, tool], people=PEOPLE, audience=AUDIENCE)
        return holdpoint, issuer

    return serve_console


def query(url):
    return dict(parse_qsl(urlsplit(str(url)).query))


def challenge(verifier):
    return base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")


def log_in(browser, name, start="/auth/oidc?next=/threads"):
    """Goes through the provider's page, and gives the address that it sends the browser back to."""
    page = browser.http.get(start, follow_redirects=True)
    assert "Provider" in page.text, page.text
    return browser.http.send(browser.http.get(page.url, params={"login": name}).next_request).headers[
        "location"
    ]


def sign_in(holdpoint, name):
    browser = with_cookies(holdpoint)
    browser.http.get(log_in(browser, name))
    return browser


def access_token(holdpoint, issuer, name):
    browser, verifier = with_cookies(holdpoint), "v" * 43
    client = {"client_id": "tool", "redirect_uri": f"{holdpoint.url}/tool"}
    asked = {"response_type": "code", "scope": "openid api", "resource": "urn:holdpoint"}
    asked |= {"code_challenge": challenge(verifier), "code_challenge_method": "S256"}
    start = browser.http.build_request("GET", f"{issuer}/auth", params=client | asked).url
    grant = {"grant_type": "authorization_code", "code": query(log_in(browser, name, start))["code"]}
    reply = browser.http.post(f"{issuer}/token", data=client | grant | {"code_verifier": verifier})
    return reply.json()["access_token"]


def raise_hold(holdpoint, model):
    app = App(CUSTOMER.on(holdpoint), model, {"model": "default"})
    app.provoke(pay("ann"))
    return app.holdpoint.wait_for_hold("approval")["id"]


@pytest.mark.parametrize("confidential", [True, False])
def test_one_process_can_finish_the_sign_in_that_another_began(serve_console, confidential):
    holdpoint, _ = serve_console(confidential=confidential)
    browser = with_cookies(holdpoint)
    callback = log_in(browser, "fay")
    holdpoint.restart()
    browser = with_cookies(holdpoint, browser.http.cookies)

    assert browser.http.get(callback).headers["location"] == "/threads", holdpoint.stderr

    me = browser.http.get("/api/v1/me").json()
    assert me == {
        "principal": "fay@example.com",
        "tenant": "acme",
        "groups": ["finance"],
        "roles": ["review"],
    }
    assert "holdpoint_sign_in" not in browser.http.cookies
    holdpoint.stop()
    written = holdpoint.stored_bytes() + holdpoint.stderr.encode()
    for secret in (CLIENT_SECRET, query(callback)["code"], browser.http.cookies["holdpoint_session"]):
        assert secret.encode() not in written
    # The audit trail's signatures look like tokens, but none of them names an issuer.
    for part in re.findall(rb"eyJ(?:[\w-]{4})*[\w-]", written):
        assert b'"iss"' not in base64.urlsafe_b64decode(part)


def test_those_whom_the_provider_does_not_vouch_for_are_sent_back(serve_console):
    holdpoint, _ = serve_console()

    for name, error in [("guest", "no_role"), ("unverified", "oidc_failed"), ("", "oidc_failed")]:
        browser = with_cookies(holdpoint)
        reply = browser.http.get(log_in(browser, name))

        assert reply.headers["location"] == f"/sign-in?error={error}&next=%2Fthreads"
        assert "holdpoint_session" not in browser.http.cookies
    eventually(lambda: "has not verified" in holdpoint.stderr, "the cause to be logged")


def test_a_code_works_once_and_only_in_the_browser_that_asked_for_it(serve_console):
    holdpoint, _ = serve_console()
    own, other = with_cookies(holdpoint), with_cookies(holdpoint)
    callback = log_in(own, "fay")
    replaying = with_cookies(holdpoint, own.http.cookies)

    assert "error=expired" in other.http.get(callback).headers["location"]
    others_state = query(other.http.get("/auth/oidc").headers["location"])["state"]
    assert "error=expired" in other.http.get(callback).headers["location"]
    injected = callback.replace(query(callback)["state"], others_state)
    assert "error=oidc_failed" in other.http.get(injected).headers["location"]
    assert own.http.get(callback).headers["location"] == "/threads"
    assert "error=oidc_failed" in replaying.http.get(callback).headers["location"]

    assert [each.http.get("/api/v1/me").status_code for each in (own, other, replaying)] == [200, 401, 401]


def test_a_person_has_one_vote_by_cookie_token_and_key(serve_console, model, bank):
    holdpoint, issuer = serve_console(config.rule("bank/pay", "ask", approvers=["group:finance"], quorum=2))
    hold = raise_hold(holdpoint, model)
    browser = sign_in(holdpoint, "fay")
    browser.http.headers.update(csrf_header(browser))

    for fay in (browser, signed_in(holdpoint, access_token(holdpoint, issuer, "fay")), FAY.on(holdpoint)):
        reply = fay.decide(hold, "approve")
        assert (reply.status_code, len(reply.json()["votes"])) == (202, 1)
    assert bank.ledger == []

    assert (
        signed_in(holdpoint, access_token(holdpoint, issuer, "gus")).decide(hold, "approve").status_code
        == 200
    )
    eventually(lambda: bank.ledger == ["pay ann"], "the call")


def test_a_link_leads_through_the_provider_and_back_in_chromium(serve_console, model, bank):
    holdpoint, _ = serve_console()
    address = f"{holdpoint.url}/holds/{raise_hold(holdpoint, model)}"
    with chromium() as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.goto(address)
        page.get_by_role("link", name="single sign-on").click()
        page.get_by_label("Name").fill("fay")
        page.get_by_role("button", name="Continue").click()

        expect(page).to_have_url(address)
        page.get_by_role("button", name="Approve").first.click()
        eventually(lambda: bank.ledger == ["pay ann"], "the call")
        assert "holdpoint" not in page.evaluate("document.cookie")

        page.get_by_role("button", name="Sign out").click()
        page.get_by_label("API key").fill(FAY.secret)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()


@pytest.fixture
def issuer():
    with closing(Issuer()) as issuer:
        yield issuer


def answer(holdpoint, issuer, parameters=None, **claims):
    """Comes back with a code for an ID token that has these claims, and gives the browser and its way on."""
    browser = with_cookies(holdpoint)
    asked = query(browser.http.get("/auth/oidc?next=//pages.example").headers["location"])
    claims = {"aud": "console", "nonce": asked["nonce"], **claims}
    issuer.tokens = {"id_token": issuer.token(**claims), "access_token": "opaque"}
    reply = browser.http.get(
        "/auth/callback", params={"code": "c", "state": asked["state"], **(parameters or {})}
    )
    return browser, reply.headers["location"]


def test_an_answer_that_is_not_for_this_sign_in_is_refused(serve, issuer):
    issuer.metadata["token_endpoint_auth_methods_supported"] = ["client_secret_post"]
    holdpoint = serve(issuer.config(client_id="console", client_secret_env="S"), env={"S": CLIENT_SECRET})
    assert answer(holdpoint, issuer)[1] == "/"
    assert dict(parse_qsl(issuer.form))["client_secret"] == CLIENT_SECRET

    for claims in ({"nonce": "other"}, {"nonce": None}, {"aud": AUDIENCE}, {"azp": "other"}):
        assert "error=oidc_failed" in answer(holdpoint, issuer, **claims)[1], claims
    assert "error=oidc_failed" in answer(holdpoint, issuer, {"iss": "https://other.example"})[1]


def test_userinfo_vouches_only_for_the_same_person_and_address(serve, issuer):
    holdpoint = serve(issuer.config(client_id="console"))
    ann = {"sub": "u-1", "email": "ann@example.com", "email_verified": True}

    for userinfo, claims, works in [
        (ann, {"email_verified": None}, True),
        (ann | {"sub": "u-2"}, {"email_verified": None}, False),
        (ann | {"email": "own@example.com"}, {"email_verified": None}, False),
        ({"sub": "u-1", "email": "ann@example.com"}, {"email": None}, False),
    ]:
        issuer.userinfo = userinfo
        assert (answer(holdpoint, issuer, **claims)[1] == "/") == works, userinfo


def test_a_session_has_the_roles_and_the_provider_of_todays_configuration(serve, issuer):
    holdpoint = serve(issuer.config(client_id="console"))
    cookies = answer(holdpoint, issuer)[0].http.cookies

    serve(issuer.config(roles={"review": ["staff"]}))
    assert with_cookies(holdpoint, cookies).http.get("/api/v1/me").json()["roles"] == ["review"]
    assert "error=oidc_failed" in holdpoint.http.get("/auth/oidc").headers["location"]

    serve(issuer.config(issuer=f"{issuer.url}/other"))
    assert with_cookies(holdpoint, cookies).http.get("/api/v1/me").status_code == 401
