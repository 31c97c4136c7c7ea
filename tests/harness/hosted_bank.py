"""A bank that needs a sign-in, with the official SDK's authorization server beside it."""

import json
import secrets
import time
from urllib.parse import parse_qsl

import httpx2
from anyio import to_thread
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    TokenError,
    construct_redirect_uri,
)
from mcp.server.auth.routes import create_auth_routes
from mcp.server.auth.settings import ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthToken
from pydantic import AnyHttpUrl
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse
from starlette.routing import Route

from harness import Json
from harness.asgi import AsgiServer
from harness.bank import Bank
from harness.ports import reserve_port
from harness.server import NO_ROOTS, Holdpoint
from harness.threads import ok
from harness.waiting import PATIENCE, Gate

CONSENT_PAGE = """<!doctype html><title>Consent</title><link rel="icon" href="data:,">
<form method="post"><button name="answer" value="yes">Allow</button>
<button name="answer">Refuse</button></form>"""


class AuthorizationServer:
    """Rotates refresh tokens. As strict providers do, it voids every token if one is used twice."""

    def __init__(self) -> None:
        socket = reserve_port()
        self.url = f"http://127.0.0.1:{socket.getsockname()[1]}"
        self.life = 3600
        self.is_up = True
        # Whether revoking one token voids them all.
        self.revokes_grants = True
        # If there is one, each refresh waits at it before its token is spent.
        self.gate: Gate | None = None
        self.token_requests: list[Json] = []
        self.secrets: list[str] = []
        self.access: dict[str, AccessToken] = {}
        self.refresh: dict[str, RefreshToken] = {}
        self._clients, self._asked, self._codes = {}, {}, {}
        routes = create_auth_routes(
            self,
            AnyHttpUrl(self.url),
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        self._inner = Starlette(
            routes=[*routes, Route("/consent/{id}", self._consent, methods=["GET", "POST"])]
        )
        self._server = AsgiServer(self._application(), socket)

    @property
    def refreshes(self) -> int:
        return sum(form["grant_type"] == "refresh_token" for form in self.token_requests)

    def revoke_all(self) -> None:
        self.access.clear()
        self.refresh.clear()

    def close(self) -> None:
        if self.gate:
            self.gate.open()
        self._server.stop()

    async def get_client(self, client_id):
        return self._clients.get(client_id)

    async def register_client(self, client):
        self._clients[client.client_id] = client

    async def authorize(self, client, params):
        self._asked[key := secrets.token_hex()] = client, params
        return f"{self.url}/consent/{key}"

    async def load_authorization_code(self, _client, code):
        return self._codes.pop(code, None)

    async def exchange_authorization_code(self, _client, code):
        return self._issue(code)

    async def load_refresh_token(self, _client, token):
        if token not in self.refresh and token.startswith("refresh-"):
            self.revoke_all()
        return self.refresh.get(token)

    async def exchange_refresh_token(self, _client, token, _scopes):
        if not self.refresh.pop(token.token, None):
            raise TokenError("invalid_grant")
        return self._issue(token)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.pop(token.token, None)
        self.refresh.pop(token.token, None)
        if self.revokes_grants:
            self.revoke_all()

    def _issue(self, grant):
        access, refresh = (f"{kind}-{secrets.token_hex()}" for kind in ("access", "refresh"))
        fields = {"client_id": grant.client_id, "scopes": grant.scopes, "resource": grant.resource}
        self.access[access] = AccessToken(token=access, expires_at=int(time.time()) + self.life + 1, **fields)
        self.refresh[refresh] = RefreshToken(token=refresh, **fields)
        self.secrets += [access, refresh]
        scope = " ".join(grant.scopes)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.life, scope=scope)

    async def _consent(self, request):
        if request.method == "GET":
            return HTMLResponse(CONSENT_PAGE)
        client, params = self._asked.pop(request.path_params["id"])
        answer = {"error": "access_denied"}
        if await request.body() == b"answer=yes":
            answer = {"code": f"code-{secrets.token_hex()}"}
            fields = params.model_dump(exclude={"state"}) | {"scopes": params.scopes or []}
            self._codes[answer["code"]] = AuthorizationCode(
                client_id=client.client_id, expires_at=time.time() + 600, **answer, **fields
            )
            self.secrets += [answer["code"], params.state]
        return RedirectResponse(
            construct_redirect_uri(str(params.redirect_uri), state=params.state, **answer), 303
        )

    def _application(self):
        async def application(scope, receive, send):
            if scope.get("path") != "/token":
                return await self._inner(scope, receive, send)
            body, replay = await _read(scope, receive)
            self.token_requests.append(dict(parse_qsl(body.decode())))
            if gate := self.gate:
                await to_thread.run_sync(gate.pass_through)
                # Its sender has been killed.
                if await Request(scope, receive).is_disconnected():
                    return None
            handler = self._inner if self.is_up else JSONResponse({"error": "temporarily_unavailable"}, 503)
            return await handler(scope, replay, send)

        return application


class HostedBank(Bank):
    """Takes only tokens that were issued for its URL. `scopes` has what some tools need besides `read`."""

    def __init__(self, issuer: AuthorizationServer, **options) -> None:
        self.issuer = issuer
        self.scopes: dict[str, str] = {}
        # Whether a refusal for a scope is a JSON-RPC answer, as when the tool itself meets it.
        self.answers_refusals = False
        self.tokens_seen: list[str | None] = []
        super().__init__(**options)

    def _application(self):
        inner, metadata = super()._application(), f"http://127.0.0.1:{self.port}/metadata"

        def refusal(status, error, scope, request_id=None):
            challenge = f'Bearer error="{error}", scope="{scope}", resource_metadata="{metadata}"'
            answer = {"jsonrpc": "2.0", "id": request_id, "error": {"code": -32000, "message": error}}
            body = {"error": error} if request_id is None else answer
            return JSONResponse(body, status, {"www-authenticate": challenge})

        async def application(scope, receive, send):
            handler = inner
            if scope.get("path") == "/metadata":
                handler = JSONResponse(
                    {"resource": self.url, "authorization_servers": [f"{self.issuer.url}/"]}
                )
            elif scope["type"] == "http":
                sent = Request(scope).headers.get("authorization")
                self.tokens_seen.append(sent)
                token = self.issuer.access.get((sent or "").removeprefix("Bearer "))
                body, receive = await _read(scope, receive)
                needed = self.scopes.get(json.loads(body or "{}").get("params", {}).get("name"), "read")
                if not token or token.resource != self.url or token.expires_at < time.time():
                    handler = refusal(401, "invalid_token", "read")
                elif needed not in token.scopes:
                    request_id = json.loads(body or "{}").get("id") if self.answers_refusals else None
                    handler = refusal(403, "insufficient_scope", needed, request_id)
            await handler(scope, receive, send)

        return application


async def _read(scope, receive):
    """A request's body, and a `receive` that gives it again."""
    body = await Request(scope, receive).body()
    pending = [{"type": "http.request", "body": body}]

    async def replay():
        return pending.pop() if pending else await receive()

    return body, replay


def consent(url: str, answer: str = "yes") -> httpx2.URL:
    """Does what a person does at the authorization server, and gives the address that they return to."""
    with httpx2.Client(trust_env=False, timeout=PATIENCE, verify=NO_ROOTS) as browser:
        asked = browser.get(url)
        assert asked.is_redirect, asked.text
        return browser.post(asked.headers["location"], data={"answer": answer}).next_request.url


def begin(admin: Holdpoint, server: str = "bank") -> Json:
    return ok(admin.http.post(f"/api/v1/sign-ins/{server}/attempts", json={}))


def return_to(node: Holdpoint, callback: httpx2.URL) -> str:
    """Brings a browser with no cookies back to this node, and gives the page that it ends on."""
    with httpx2.Client(base_url=node.url, trust_env=False, timeout=PATIENCE, verify=NO_ROOTS) as browser:
        return browser.get(callback.raw_path.decode(), follow_redirects=True).text


def sign_in(admin: Holdpoint, returning_to: Holdpoint | None = None) -> None:
    page = return_to(returning_to or admin, consent(begin(admin)["url"]))
    assert "<h1>Signed in to bank" in page, page


def status_of(admin: Holdpoint) -> list[str]:
    return [each["status"] for each in ok(admin.http.get("/api/v1/sign-ins"))["data"]]
