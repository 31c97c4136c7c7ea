"""Who may use the gate, and what it refuses. A refusal names its cause and stores nothing."""

import json
from contextlib import closing

import pytest

from harness.app import error_in
from harness.bank import ACCOUNT_SCHEMA
from harness.config import rule
from harness.gate import ANN, BOT, NEW, OLD, Caller, Gate, McpClient, gateway, text_of
from harness.identity import bearer, key, make_key, secrets
from harness.issuer import AUDIENCE, ROLES, Issuer
from harness.server import Holdpoint, run_holdpoint
from harness.threads import ok
from harness.waiting import eventually, in_background

BAD_PROPOSALS = [
    ({"key": None}, "key", "required"),
    ({"key": "k", "join": True}, "join", "only one"),
    ({"key": ""}, "key", "1 to 512"),
    ({"tool": "pay"}, "tool", "LABEL/NAME"),
    ({"tool": "b\u0430nk/pay"}, "tool", "LABEL/NAME"),
    ({"tool": "app/pay\u200b"}, "tool", "visible"),
    ({"tool": "bank/pay"}, "tool", "configured here"),
    ({"tool": "Bank/pay"}, "tool", "configured here"),
    ({"tool": "builtin/ask_user"}, "tool", "configured here"),
    ({"tool": "client/pay"}, "tool", "configured here"),
    ({"agent": "ops"}, "agent", "configured here"),
    ({"agent": "a\nb"}, "agent", "visible"),
    ({"arguments": [1]}, "arguments", "expected a map"),
    ({"arguments": {"n": 2**70}}, "arguments", "64 bits"),
    ({"arguments": {"to": 1}, "schema": ACCOUNT_SCHEMA}, "arguments", "/to"),
    ({"schema": {"pattern": "a" * 40_000}}, "schema", "unusable"),
    ({"timeout": "soon"}, "timeout", "timeout: expected a duration"),
    ({"context": {"note": "x" * 20_000}}, "context", "larger than"),
    ({"wroker": "w"}, "wroker", "unknown field"),
]


def test_a_faulty_proposal_changes_nothing(open_gate):
    gate = open_gate()
    bot = gate.caller()

    for fields, param, problem in BAD_PROPOSALS:
        error_in(bot.propose(**fields), 400, problem, param=param)
    assert gate.threads() == []

    call = ok(bot.propose())
    for change in ({"arguments": {"to": "bob"}}, {"tool": "app/refund"}):
        error_in(bot.propose(**change), 409, code="idempotency_key_reused")
    error_in(bot.get(call, wait=301), 400, "0 to 300", param="wait")
    assert ok(bot.get(call)) == call


def test_a_near_miss_of_a_gateways_address_is_told_its_form(open_gate):
    gate = open_gate()
    for path in ["/mcp", "/mcp/", "/mcp/ops/", "/mcp/ops/sse"]:
        error_in(gate.client(path=path).post("tools/list"), 404, "/mcp/NAME")


@pytest.mark.parametrize("revision", [OLD, NEW])
def test_a_faulty_call_to_a_gateway_changes_nothing(open_gate, bank, revision):
    gate = open_gate(rule("bank/*", "allow"))
    client = gate.client(revision)

    unknown = client.post("tools/call", name="steal", arguments={}).json()["error"]
    assert (unknown["code"], unknown["message"]) == (-32602, 'the gateway ops has no tool "steal"')
    misfit = client.call("pay", {"to": 5})
    assert misfit["isError"]
    assert "did not run" in text_of(misfit)
    assert "/to" in text_of(misfit)
    assert (
        "64 bits"
        in client.post("tools/call", name="pay", arguments={"amount": 2**70}).json()["error"]["message"]
    )
    assert "is not the id of a call" in text_of(client.call("holdpoint_wait", {"id": "call_1"}))
    for body, code in [(b"{", -32700), (b"[]", -32600), (b'{"a":' + b"[" * 100 + b"]" * 100 + b"}", -32600)]:
        reply = gate.server.http.post("/mcp/ops", content=body, headers=BOT.headers)
        assert (reply.status_code, reply.json()["error"]["code"]) == (400, code)
    assert gate.client(revision, path="/mcp/other").post("tools/list").status_code == 404
    assert (gate.threads(), bank.ledger) == ([], [])


def knock(server, headers):
    """The status at each door."""
    return Caller(server, headers).propose().status_code, McpClient(server, headers).post(
        "tools/list"
    ).status_code


def test_a_server_without_sign_in_lets_no_agent_in(serve, bank):
    server = serve(gateway(bank.over_http()))

    assert knock(server, {}) == (401, 401)
    error_in(Caller(server, bearer("anything")).propose(), 401, "could approve its own calls")


def test_a_credential_that_could_decide_is_refused_and_a_callers_decides_nothing(serve, bank):
    deciders = [key("a", ["run"]), key("b", ["review"]), key("c", ["call", "review"]), ANN]
    server = serve(gateway(bank.over_http()), BOT, *deciders, env=secrets(BOT, *deciders))
    assert {knock(server, each.headers) for each in deciders} == {(403, 403)}
    assert knock(server, {}) == (401, 401)
    assert knock(server, bearer(make_key(ANN.on(server), "made", "call")["secret"])) == (200, 200)
    assert knock(server, BOT.headers | {"origin": "https://evil.example"})[1] == 403

    hold, bot = ok(Caller(server, BOT.headers).propose())["hold_id"], BOT.on(server)
    error_in(bot.decide(hold, "approve"), 403)
    paths = [
        "/api/v1/holds",
        "/api/v1/threads",
        "/api/v1/audit",
        "/api/v1/keys",
        "/v1/models",
        "/metrics",
        "/",
    ]
    assert {path: bot.http.get(path).status_code for path in paths} == dict.fromkeys(paths, 403)


@pytest.fixture
def issuer():
    with closing(Issuer()) as issuer:
        yield issuer


def test_a_token_for_a_gateway_can_call_that_gateway_and_do_nothing_else(open_gate, issuer):
    server = open_gate(
        issuer.config(), {"gateways": {"other": {"tools": ["bank/lookup"]}}}, wait="1ms"
    ).server
    challenge = McpClient(server, {}).post("tools/list").headers["www-authenticate"]
    address = f"{server.url}/.well-known/oauth-protected-resource/mcp/ops"
    assert challenge == f'Bearer resource_metadata="{address}"'
    metadata = ok(server.http.get(address))
    assert (metadata["resource"], metadata["authorization_servers"]) == (
        f"{server.url}/mcp/ops",
        [issuer.url],
    )

    for audience in (metadata["resource"], [metadata["resource"], AUDIENCE]):
        token = bearer(issuer.token(aud=audience, groups=["operators"]))
        assert "has not run" in text_of(McpClient(server, token).call())
        assert McpClient(server, token, path="/mcp/other").post("tools/list").status_code == 401
        assert server.http.get("/api/v1/holds", headers=token).status_code == 401
    assert [hold["requested_by"] for hold in Gate(server).reviewer.holds()] == ["ann@example.com"]
    assert knock(server, bearer(issuer.token(groups=["operators"]))) == (403, 403)
    assert knock(server, bearer(issuer.token(aud=metadata["resource"], groups=[])))[1] == 403
    assert knock(server, bearer(issuer.token(aud="https://elsewhere.example/mcp/ops")))[1] == 401


def test_where_the_role_call_is_handed_out_a_gateway_needs_it(open_gate, issuer):
    server = open_gate(issuer.config(roles=ROLES | {"call": ["agents"]})).server
    resource = f"{server.url}/mcp/ops"

    assert knock(server, bearer(issuer.token(aud=resource, groups=["operators"])))[1] == 403
    assert knock(server, bearer(issuer.token(aud=resource, groups=["agents", "operators"])))[1] == 200
    assert knock(server, bearer(issuer.token(groups=["agents"]))) == (200, 200)


def test_a_caller_has_only_so_many_waiting_requests(open_gate):
    gate = open_gate({"limits": {"waiting_per_caller": 1}})
    bot, client = gate.caller(), gate.client()
    call = ok(bot.propose())

    with closing(client.open_call()):
        gate.hold_whose_caller_is("waiting")
        error_in(bot.get(call, wait=5), 429, "`limits.waiting_per_caller` is 1", code="too_many_waiting")
        assert "did not run" in text_of(client.call("pay", {"to": "bob"}))
        assert len(gate.threads()) == 2
    gate.hold_whose_caller_is("gone")
    waiting = in_background(eventually, lambda: bot.get(call, wait=25).is_success, "a free place")
    ok(gate.reviewer.decide(call["hold_id"], "deny"))
    assert waiting.result()


def test_a_gateway_needs_no_model(tmp_path, bank):
    with closing(Holdpoint(tmp_path)) as server:
        server.configure(gateway(bank.over_http()), rule("bank/*", "allow"), BOT)
        server.env = BOT.env
        checked = run_holdpoint("check", "--config", server.config_path, cwd=tmp_path, env=BOT.env)
        assert (checked.returncode, "0 warnings" in checked.stdout + checked.stderr) == (0, True)
        server.start()

        assert text_of(McpClient(server, BOT.headers).call()) == "paid ann"
        eventually(lambda: f"{server.url}/mcp/ops" in server.stdout, "the gateway's address")
        assert "demo" not in server.stdout


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ({}, "tools"),
        ({"tools": []}, "offers no tool"),
        ({"tools": ["builtin/*"]}, "only the tools of servers"),
        ({"tools": ["bank/py"]}, "did you mean `bank/pay`"),
        ({"tools": ["bank/*"], "wait": "0s"}, "above zero"),
    ],
    ids=json.dumps,
)
def test_check_names_what_is_wrong_with_a_gateway(tmp_path, bank, table, problem):
    with closing(Holdpoint(tmp_path)) as server:
        server.configure({"mcp": {"bank": bank.over_http()}, "gateways": {"ops": table}})
        checked = run_holdpoint("check", "--config", server.config_path, cwd=tmp_path)

    assert checked.returncode != 0
    assert problem in checked.stdout + checked.stderr
