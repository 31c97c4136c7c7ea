"""A proxy makes everyone look like a caller on loopback, so without sign-in its requests are refused."""

import pytest

from harness import config
from harness.app import App, error_in
from harness.identity import key, secrets
from harness.nginx import behind_nginx, nginx_version
from harness.replies import pay
from harness.server import run_holdpoint

ROOT = key("root", ["admin"])
ANONYMOUS = {"auth": {"insecure_allow_anonymous": True}}
PUBLIC = {"server": {"public_url": "https://holdpoint.example"}}
APPROVE = {"action": "approve"}


def decision_path(app):
    app.provoke(pay("ann"))
    return f"/api/v1/holds/{app.holdpoint.holds()[0]['id']}/decision"


@pytest.mark.parametrize(
    ("directives", "sign"),
    [
        ("", "HTTP/1.0"),
        ("proxy_http_version 1.1; proxy_set_header X-Forwarded-For $remote_addr;", "x-forwarded-for"),
    ],
    ids=["bare", "forwarding"],
)
def test_nobody_gets_in_through_nginx_without_signing_in(serve_agent, bank, tmp_path, directives, sign):
    if not directives and nginx_version() >= (1, 29, 7):
        pytest.skip("from this version on, a bare `proxy_pass` leaves no sign")
    app = serve_agent()
    path = decision_path(app)

    with behind_nginx(app.holdpoint.url, tmp_path, directives) as outside:
        error_in(outside.post(path, json=APPROVE), 403, sign)
        error_in(outside.post("/api/v1/keys", json={"principal": "eve", "roles": ["admin"]}), 403)
        error_in(outside.post("/v1/responses", json={"model": "default", "input": "Pay."}), 403)
        for page in ("/", "/api/v1/holds", "/api/v1/holds/events", "/agui/info", "/metrics"):
            error_in(outside.get(page), 403, "through a proxy")
        assert outside.get("/healthz").status_code == 200

    assert ([hold["status"] for hold in app.holdpoint.holds()], bank.ledger) == (["open"], [])


@pytest.mark.parametrize("auth", [ROOT, ANONYMOUS], ids=["a key", "opted out"])
def test_nginx_works_with_sign_in_or_the_operators_leave(serve, model, bank, tmp_path, auth):
    holdpoint = serve(config.agent(bank.over_http()), PUBLIC, auth, env=secrets(ROOT))
    path = decision_path(App(ROOT.on(holdpoint), model, {"model": "default"}))

    with behind_nginx(holdpoint.url, tmp_path) as outside:
        assert outside.get("/api/v1/holds").status_code == (401 if auth is ROOT else 200)
        assert outside.post(path, json=APPROVE, headers=ROOT.headers).status_code == 200

    model.wait_for_requests(2)
    assert bank.ledger == ["pay ann"]


def test_a_caller_behind_a_proxy_cannot_have_any_url_contacted(serve, bank, tmp_path):
    request = {"model": config.MODEL, "input": "Hello.", "tools": [bank.as_tool()]}
    holdpoint = serve(ROOT, env=secrets(ROOT))

    with behind_nginx(holdpoint.url, tmp_path, "proxy_set_header X-Real-IP $remote_addr;") as outside:
        refusal = outside.post("/v1/responses", json=request, headers=ROOT.headers)
        error_in(refusal, 403, code="mcp_server_not_allowed")
        assert bank.request_headers == []

        serve(ROOT, {"auth": {"allowed_mcp_urls": [bank.url]}}, env=secrets(ROOT))
        assert outside.post("/v1/responses", json=request, headers=ROOT.headers).status_code == 200


def test_each_header_that_a_proxy_adds_is_refused(serve_agent, bank):
    app = serve_agent()
    path = decision_path(app)

    for name in ("Forwarded", "Via", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP"):
        error_in(app.holdpoint.http.post(path, json=APPROVE, headers={name: "x"}), 403, name.lower())

    assert ([hold["status"] for hold in app.holdpoint.holds()], bank.ledger) == (["open"], [])


def test_a_public_address_without_sign_in_is_refused_at_the_start(unstarted):
    unstarted.configure(PUBLIC)
    for arguments in (unstarted.serve_arguments(), ["check", "--config", unstarted.config_path]):
        refusal = run_holdpoint(*arguments, cwd=unstarted.folder)

        assert refusal.returncode != 0
        assert "public_url" in refusal.stderr
        assert "auth.required = true" in refusal.stderr

    unstarted.configure({"server": {"public_url": "http://localhost:8321"}})
    unstarted.start()
    assert unstarted.holds() == []
