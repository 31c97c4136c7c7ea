"""Every route against every kind of caller."""

import re
from contextlib import closing

import pytest

from harness import config
from harness.agui import new_id
from harness.app import App, error_in
from harness.identity import key, make_key, secrets, signed_in, with_cookies
from harness.issuer import Issuer
from harness.items import approval_requests, hold_id, user
from harness.replies import pay
from harness.threads import Threads
from harness.waiting import eventually

PRIVATE = "a-private-payee"
KEYS = {
    "neighbour": key("bob", ["run"]),
    # An administrator, and the owner's namesake, so that only the tenant keeps her out.
    "foreigner": key("ann", ["admin"], tenant="acme"),
    "reviewer": key("cyd", ["review"]),
    "owner": key("ann", ["run"]),
    "admin": key("root", ["admin"]),
}
CALLERS = ["stranger", "roleless", *KEYS]

# One status for each of CALLERS. `~` marks a success that neither shows nor touches the owner's things.
OPEN = "~200 ~200 ~200 ~200 ~200 ~200 ~200"
REDIRECT = "303 303 303 303 303 303 303"
RUN = "401 403 ~200 ~200 403 200 200"
RUN_OWN = "401 403 404 404 403 200 200"
REVIEW_LIST = "401 403 ~200 ~200 200 200 200"
REVIEW_OWN = "401 403 404 404 200 200 200"
AUDIT = "401 403 403 ~200 200 403 200"
ADMIN_OWN = "401 403 403 404 403 403 200"
OPERATOR = "401 403 403 403 403 403 ~200"
PAGE_LIST = "303 403 ~200 ~200 200 200 200"
PAGE_OWN = "303 403 404 404 200 200 200"

# An agent, who is the owner's namesake too, is treated as one without a role, but for these.
AGENT = key("ann", ["call"])
AGENTS_ROUTES = {
    "POST /api/v1/calls": "400",
    "GET /api/v1/calls/{call}": "404",
    "POST /api/v1/calls/{call}/claim": "404",
    "POST /api/v1/calls/{call}/result": "404",
    "POST /api/v1/calls/{call}/cancel": "404",
    "POST /mcp/none": "404",
}

ROUTES = {
    "GET /healthz": OPEN,
    "GET /readyz": OPEN,
    "GET /metrics": "401 403 403 403 403 403 403",
    "GET /openapi.json": OPEN,
    "POST /slack/interactions": "403 403 403 403 403 403 403",
    "GET /nowhere": "401 404 404 404 404 404 404",
    "GET /v1/nowhere": "401 404 404 404 404 404 404",
    "GET /agui/nowhere": "401 404 404 404 404 404 404",
    "PUT /api/v1/holds": "401 405 405 405 405 405 405",
    "GET /v1/models": RUN,
    "POST /v1/responses": RUN,
    "GET /v1/responses/{response}": RUN_OWN,
    "DELETE /v1/responses/{response}": RUN_OWN,
    "POST /v1/responses/{response}/cancel": RUN_OWN,
    "GET /v1/responses/{response}/input_items": RUN_OWN,
    "POST /v1/conversations": RUN,
    "GET /v1/conversations/{conversation}": RUN_OWN,
    "POST /v1/conversations/{conversation}": RUN_OWN,
    "DELETE /v1/conversations/{conversation}": RUN_OWN,
    "GET /v1/conversations/{conversation}/items": RUN_OWN,
    "POST /v1/conversations/{conversation}/items": RUN_OWN,
    "GET /v1/conversations/{conversation}/items/{item}": RUN_OWN,
    "DELETE /v1/conversations/{conversation}/items/{item}": RUN_OWN,
    "GET /agui/info": RUN,
    "POST /agui/agent/default/run": RUN,
    "POST /agui/agent/default/connect": RUN,
    "POST /agui/agent/default/stop/{paused}": RUN,
    "GET /agui/holds/{remembered}/closed": RUN_OWN,
    "GET /api/v1/me": "401 ~200 ~200 ~200 200 200 200",
    "GET /api/v1/holds": REVIEW_LIST,
    "GET /api/v1/holds/count": REVIEW_LIST,
    "GET /api/v1/holds/events": REVIEW_LIST,
    "GET /api/v1/holds/{hold}": REVIEW_OWN,
    "POST /api/v1/holds/{hold}/decision": REVIEW_OWN,
    "POST /api/v1/holds/{remembered}/revoke": REVIEW_OWN,
    "GET /api/v1/threads": REVIEW_LIST,
    "GET /api/v1/threads/{paused}": REVIEW_OWN,
    "DELETE /api/v1/threads/{paused}": RUN_OWN,
    "POST /api/v1/threads/{paused}/cancel": RUN_OWN,
    "GET /api/v1/threads/{thread}/checkpoints": REVIEW_OWN,
    "GET /api/v1/threads/{thread}/checkpoints/{position}": REVIEW_OWN,
    "GET /api/v1/threads/{thread}/export": RUN_OWN,
    "POST /api/v1/threads/{thread}/fork": "401 403 404 404 403 201 201",
    "POST /api/v1/threads/{thread}/move": ADMIN_OWN,
    "POST /api/v1/threads/{thread}/erase": ADMIN_OWN,
    "POST /api/v1/threads/import": "401 403 403 400 403 403 200",
    "GET /api/v1/audit": AUDIT,
    "GET /api/v1/audit/export": AUDIT,
    "GET /api/v1/audit/checkpoints": AUDIT.replace(" 200", " ~200"),
    "GET /api/v1/audit/keys": AUDIT.replace(" 200", " ~200"),
    "GET /api/v1/keys": "401 403 403 ~200 403 403 200",
    "POST /api/v1/keys": "401 403 403 ~201 403 403 201",
    "DELETE /api/v1/keys/{key}": ADMIN_OWN,
    "GET /api/v1/grants": REVIEW_LIST,
    "DELETE /api/v1/grants/{remembered}": REVIEW_OWN,
    "POST /api/v1/holds/{hold}/describe-grant": REVIEW_OWN,
    "GET /api/v1/budgets": AUDIT,
    "GET /api/v1/freezes": REVIEW_LIST,
    "POST /api/v1/freezes": "401 403 403 ~201 201 403 201",
    "POST /api/v1/freezes/{freeze}/cancel": ADMIN_OWN,
    "DELETE /api/v1/freezes/{freeze}": ADMIN_OWN,
    "GET /api/v1/usage": AUDIT,
    "POST /api/v1/rules/test": "401 403 403 ~200 403 403 200",
    "POST /api/v1/rules/replay": "401 403 403 ~200 403 403 200",
    "GET /api/v1/nodes": OPERATOR,
    "POST /api/v1/reload": OPERATOR,
    "GET /api/v1/sign-ins": OPERATOR,
    "POST /api/v1/sign-ins/{unknown}/attempts": OPERATOR.replace("~200", "400"),
    "GET /api/v1/sign-ins/{unknown}/attempts/{unknown}": "401 403 403 404 403 403 404",
    "DELETE /api/v1/sign-ins/{unknown}": OPERATOR.replace("~200", "404"),
    "GET /api/v1/gateways": REVIEW_LIST,
    **dict.fromkeys(AGENTS_ROUTES, "401 403 403 403 403 403 403"),
    "GET /": PAGE_LIST,
    "GET /holds/batch?action=approve&holds={hold}": PAGE_LIST,
    "GET /holds/{hold}": PAGE_OWN,
    "GET /holds/{hold}/card": PAGE_OWN,
    "GET /holds/{hold}/next": PAGE_OWN.replace("200", "303"),
    "POST /holds/{hold}/changes": PAGE_OWN,
    "GET /nodes": "303 403 403 403 403 403 ~200",
    "GET /sign-ins": "303 403 403 403 403 403 ~200",
    "GET /sign-ins/none": "404 404 404 404 404 404 404",
    "GET /grants": PAGE_LIST,
    "GET /freezes": PAGE_LIST,
    "GET /budgets": "303 403 403 ~200 200 403 200",
    "GET /usage": "303 403 403 ~200 200 403 200",
    "GET /rules": "303 403 403 ~200 403 403 200",
    "GET /threads": PAGE_LIST,
    "GET /threads/{thread}": PAGE_OWN,
    "GET /chat": "303 403 ~200 ~200 403 200 200",
    "POST /chat/markdown": "303 403 ~400 ~400 403 400 400",
    "GET /audit": "303 403 403 ~200 200 403 200",
    "GET /sign-in": "~200 303 303 303 303 303 303",
    "GET /assets/icon.svg": OPEN,
    "POST /auth/key": REDIRECT,
    "GET /auth/oidc": REDIRECT,
    "GET /auth/callback": REDIRECT,
    "GET /auth/mcp/bank/callback": REDIRECT,
    "POST /auth/sign-out": OPEN.replace("200", "204"),
}


class Scene:
    """The owner's things: a finished conversation with a remembered approval, and a paused thread."""

    def __init__(self, callers, model):
        owner, admin = callers["owner"], callers["admin"]
        # A thread of the scene before this one could take a reply that is scripted here.
        eventually(lambda: not Threads(admin).ids(status="running"), "earlier threads to rest")
        app, self._threads = App(owner, model, {"model": "default"}), Threads(owner)
        conversation = owner.client.conversations.create(items=[user(PRIVATE)]).id
        (asked,) = approval_requests(app.provoke(pay(PRIVATE), conversation=conversation))
        thread = owner.decide(asked.id, "approve", remember=True).json()["thread_id"]
        self._threads.wait_until(thread, "idle")
        response = app.send(PRIVATE, conversation=conversation).id
        (waiting,) = approval_requests(app.provoke(pay(PRIVATE), input=PRIVATE))
        self.ids = {
            "conversation": conversation,
            "item": owner.client.conversations.items.list(conversation, order="asc").data[0].id,
            "response": response,
            "thread": thread,
            "remembered": hold_id(asked),
            "hold": hold_id(waiting),
            "paused": owner.hold(waiting.id)["thread_id"],
            "call": owner.hold(waiting.id)["call_id"],
            "key": make_key(admin, PRIVATE, "run")["id"],
        }
        # Apart from the owner's things, since everyone in the tenant may see a freeze.
        drill = {"tool": f"bank/{new_id()}", "reason": "A drill."}
        self.freeze = admin.http.post("/api/v1/freezes", json=drill).json()["id"]
        self.position = self._threads.checkpoints(thread)[-1]["position"]
        self.logs = self.read_logs()

    def read_logs(self):
        exports = (self._threads.request("GET", f"/{self.ids[name]}/export") for name in ("thread", "paused"))
        return [export.json() for export in exports]

    def send(self, caller, route):
        method, path = route.split()
        chat = {"threadId": self.ids["paused"], "runId": "r", "messages": []}
        bodies = {
            "/v1/responses": {"model": "default", "input": "Hello."},
            "/v1/conversations/{conversation}": {"metadata": {"a": "b"}},
            "/v1/conversations/{conversation}/items": {"items": [user("Hello.")]},
            "/agui/agent/default/run": chat | {"threadId": new_id()},
            "/agui/agent/default/connect": chat,
            "/api/v1/holds/{hold}/decision": {"action": "deny"},
            "/api/v1/holds/{hold}/describe-grant": {"action": "approve", "grant": {}},
            "/api/v1/threads/import": self.logs[0],
            "/api/v1/calls/{call}/claim": {"worker": "w"},
            "/api/v1/calls/{call}/result": {"worker": "w", "value": 1},
            "/api/v1/freezes": {"tool": f"bank/{new_id()}", "reason": "A drill."},
            "/api/v1/rules/test": {"cases": '[[cases]]\nname = "a"\ntool = "bank/pay"\neffect = "ask"\n'},
            "/api/v1/rules/replay": {"since": "2026-01-01T00:00:00Z"},
            "/api/v1/keys": {"principal": "dee", "roles": ["run"]},
        }
        body = bodies.get(path, {}) if method == "POST" else None
        with caller.http.stream(
            method,
            path.format(**self.ids, position=self.position, freeze=self.freeze, unknown="none"),
            json=body,
        ) as reply:
            is_endless = path.endswith("/events") and reply.is_success
            return reply, "" if is_endless else reply.read().decode()


@pytest.fixture
def callers(serve, bank):
    with closing(Issuer()) as issuer:
        pieces = [config.agent(bank.over_http()), issuer.config(), AGENT, *KEYS.values()]
        holdpoint = serve(*pieces, env=secrets(AGENT, *KEYS.values()))
        yield {
            "stranger": with_cookies(holdpoint),
            "roleless": signed_in(holdpoint, issuer.token(email="eve@example.com", groups=[])),
            "agent": AGENT.on(holdpoint),
            **{name: each.on(holdpoint) for name, each in KEYS.items()},
        }


def test_the_table_has_every_route_of_the_openapi_document(holdpoint):
    def shape(route):
        return re.sub(r"\{\w+\}", "{}", route)

    paths = holdpoint.http.get("/openapi.json").json()["paths"]
    described = {shape(f"{method.upper()} {path}") for path, methods in paths.items() for method in methods}

    assert "GET /api/v1/holds/{}" in described
    assert described - set(map(shape, ROUTES)) == set()


def test_each_route_serves_only_those_it_is_for(callers, model):
    scene, wrong = Scene(callers, model), []
    for route, statuses in ROUTES.items():
        expectations = dict(zip(CALLERS, statuses.split(), strict=True))
        expectations["agent"] = AGENTS_ROUTES.get(route, expectations["roleless"])
        for name, expected in expectations.items():
            reply, text = scene.send(callers[name], route)
            if reply.status_code != int(expected.lstrip("~")):
                wrong.append(f"{route} as {name}: {reply.status_code}, not {expected}: {text[:200]}")
            elif reply.status_code == 401:
                error_in(reply, 401, code="invalid_api_key")
            is_entitled = expected.startswith("2")
            if not is_entitled:
                unasked = [each for each in scene.ids.values() if each not in str(reply.url)]
                assert not [each for each in [PRIVATE, *unasked] if each in text], f"{route} told {name}"
            if not route.startswith("GET") and scene.read_logs() != scene.logs:
                assert is_entitled, f"{route} let {name} change a thread"
                scene = Scene(callers, model)

    assert wrong == []
