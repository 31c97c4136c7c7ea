"""A server that needs a sign-in. Calls are counted at the bank, and refreshes at its issuer."""

import re
import time
from contextlib import closing
from functools import partial

import pytest
from httpx2 import URL

from harness.app import App, error_in, refused
from harness.cli import FAILED, INVALID, NOT_FOUND, Cli
from harness.config import MODEL, agent, rule
from harness.gate import ANN, OTHER_BOT, text_of
from harness.hosted_bank import AuthorizationServer, HostedBank, begin, consent, return_to, sign_in, status_of
from harness.items import approve_all, ending, outline
from harness.manual import block
from harness.replies import lookup, pay
from harness.server import run_holdpoint
from harness.stores import change_rows
from harness.threads import Threads, ok
from harness.waiting import Gate, at_once, eventually, in_background

LOGIN = "holdpoint mcp login bank"


@pytest.fixture
def bank(hosted_bank):
    return hosted_bank


@pytest.fixture
def issuer(bank):
    return bank.issuer


@pytest.fixture
def teller(serve, model, bank):
    holdpoint = serve(
        agent(bank.over_http()), rule("bank/lookup", "allow"), env={"HOLDPOINT_LOG_LEVEL": "debug"}
    )
    return App(holdpoint, model, {"model": "default"})


def check(holdpoint):
    options = ["--config", holdpoint.config_path, "--store", holdpoint.store]
    return run_holdpoint("check", *options, cwd=holdpoint.folder).stdout


def log_in(cli, answer="yes"):
    """Runs the manual's command, and gives its status and what it printed."""
    with cli.running(*block("mcp-sign-in.md", LOGIN).text.split()[1:]) as login:
        url = eventually(lambda: re.search(r"(http://\S+)\n", login.screen), "the address")[1]
        return_to(cli.holdpoint, consent(url, answer))
        return login.status(), login.screen


def test_a_sign_in_from_first_to_last(teller, model, bank, issuer):
    holdpoint, cli = teller.holdpoint, Cli(teller.holdpoint)
    bank.offer("lookup", lambda _: f"found with {' and '.join(issuer.secrets[-2:])}")
    eventually(lambda: LOGIN in holdpoint.stderr, "the log to say what to run")
    assert LOGIN in check(holdpoint)
    with refused(424, LOGIN):
        teller.send("Hello.")
    assert "did you mean `bank`" in cli("mcp", "login", "bnak", status=INVALID).err
    status, screen = log_in(cli, "no")
    assert (status, "access_denied" in screen, status_of(holdpoint)) == (FAILED, True, ["needed"])
    with cli.running(*LOGIN.split()[1:]) as login:
        eventually(lambda: "http://" in login.screen, "the address")
        holdpoint.stop()
        eventually(lambda: "cannot be reached" in login.screen, "word of the outage")
        holdpoint.start()
        assert "nothing to revoke" in cli("mcp", "logout", "bank").out
        assert (login.status(), "someone has signed out" in login.screen) == (FAILED, True)

    assert log_in(cli)[0] == 0
    holdpoint.restart()

    listed = cli(*block("mcp-sign-in.md", "mcp list").text.split()[1:])
    assert listed.rows[0][:3] == ["bank", "signed_in", "local"]
    assert "4 tools, 0 errors, 0 warnings" in check(holdpoint)
    issuer.access.clear()
    assert outline(teller.provoke(lookup("ann"))) == ["completed lookup ann", "say Done."]
    assert model.requests[-1].results == ["found with [redacted] and [redacted]"]
    assert [form["resource"] for form in issuer.token_requests] == [bank.url] * 2

    assert "revoked." in cli(*block("mcp-sign-in.md", "mcp logout").text.split()[1:]).out
    assert (issuer.refresh, status_of(holdpoint)) == ({}, ["signed_out"])
    cli("mcp", "logout", "bank", status=NOT_FOUND)
    assert outline(teller.provoke(lookup("bob")))[0] == "failed lookup bob"
    assert bank.tokens_seen[-1] is None
    entries = [each for each in cli.json("audit")["data"] if each["action"].startswith("mcp_")]
    assert [
        (each["action"], each["principal"], each["via"], each["detail"]["server"]) for each in entries
    ] == [
        ("mcp_logout", "local", "cli", "bank"),
        ("mcp_login", "local", "cli", "bank"),
    ]
    threads = Threads(holdpoint)
    exports = [threads.request("GET", f"/{each}/export").text for each in threads.ids()]
    seen = str([exports, cli("audit", "--export", "signed").out, holdpoint.stored_bytes()])
    holdpoint.stop()
    assert [each for each in issuer.secrets if each in seen + holdpoint.stderr] == []


def test_an_approved_call_waits_through_a_lapse_and_a_kill_and_then_for_a_scope(teller, model, bank, issuer):
    holdpoint, threads = teller.holdpoint, Threads(teller.holdpoint)
    sign_in(holdpoint)
    paused = teller.provoke(pay("ann"))
    issuer.revoke_all()
    bank.scopes["pay"] = "write"

    waiting = teller.send(approve_all(paused), after=paused)
    assert (ending(waiting), status_of(holdpoint)) == ("incomplete needs_credentials", ["lapsed"])
    holdpoint.restart()
    sign_in(holdpoint)
    eventually(lambda: status_of(holdpoint) == ["needs_scope"], "the call to be refused for its scope")
    assert bank.ledger == []
    sign_in(holdpoint)

    eventually(lambda: threads.ids(status="idle"), "the turn to end")
    assert (bank.ledger, model.requests[-1].results) == (["pay ann"], ["paid ann"])
    assert (len(holdpoint.holds()), issuer.refreshes) == (1, 1)
    assert ok(holdpoint.http.get("/api/v1/sign-ins"))["data"][0]["scopes"] == ["read", "write"]


def test_a_call_that_waits_outlasts_a_sign_out_but_not_a_cancellation(teller, bank, issuer):
    holdpoint, threads, cli = teller.holdpoint, Threads(teller.holdpoint), Cli(teller.holdpoint)
    sign_in(holdpoint)
    teller.provoke(pay("ann"))
    issuer.revoke_all()
    # After this long, the approval lists the tools again before it sends the call.
    time.sleep(0.25)
    holdpoint.decide(holdpoint.holds()[0]["id"], "approve")
    (thread,) = eventually(lambda: threads.ids(status="needs_credentials"), "the call to wait")
    with refused(424, LOGIN):
        teller.send("Hello.")

    cli("mcp", "logout", "bank")
    assert threads.ids(status="needs_credentials") == [thread]
    cli("threads", "cancel", thread)
    sign_in(holdpoint)

    assert (threads.ids(status="idle"), bank.ledger) == ([thread], [])


def test_a_call_that_was_answered_with_a_wish_for_a_scope_is_not_sent_again(teller, model, bank):
    sign_in(teller.holdpoint)
    bank.scopes["pay"], bank.answers_refusals = "write", True
    paused = teller.provoke(pay("ann"))

    assert teller.send(approve_all(paused), after=paused).status == "completed"
    assert "insufficient_scope" in model.requests[-1].results[0]
    assert status_of(teller.holdpoint) == ["needs_scope"]

    sign_in(teller.holdpoint)
    paused = teller.provoke(pay("bob"))
    teller.send(approve_all(paused), after=paused)
    assert bank.ledger == ["pay bob"]


def test_a_gateways_call_goes_after_the_renewal_if_its_caller_was_told_to_wait(open_gate, bank, issuer):
    gate = open_gate(wait="200ms")
    sign_in(gate.reviewer)
    client = gate.client()
    pending = client.call()
    issuer.revoke_all()
    gate.server.restart()
    gate.decide("approve")
    eventually(lambda: gate.threads()[0]["status"] == "needs_credentials", "the call to wait")
    assert "waits for an administrator" in text_of(client.collect(pending))

    sign_in(gate.reviewer)

    gate.wait_until_idle()
    assert (bank.ledger, text_of(client.collect(pending))) == (["pay ann"], "paid ann")
    assert [each["principal"] for each in gate.audit() if each["action"] == "mcp_login"] == [
        ANN.principal
    ] * 2


def test_a_gateways_call_stays_unsent_after_the_renewal_until_a_caller_that_left_asks_again(open_gate, bank):
    gate = open_gate()
    sign_in(gate.reviewer)
    bank.scopes["pay"] = "write"
    client = gate.client()
    with client.open_call():
        gate.decide("approve")
        eventually(lambda: status_of(gate.reviewer) == ["needs_scope"], "the call to be refused")
    gate.hold_whose_caller_is("gone")
    patient = in_background(gate.client(who=OTHER_BOT).call, "pay", {"to": "bob"})
    gate.decide("approve")
    eventually(
        lambda: [each["status"] for each in gate.threads()] == ["needs_credentials"] * 2, "both to wait"
    )

    sign_in(gate.reviewer)

    assert (text_of(patient.result()), bank.ledger) == ("paid bob", ["pay bob"])
    assert "paid ann" in text_of(client.call())
    assert (bank.ledger, len(gate.reviewer.holds())) == (["pay bob", "pay ann"], 2)


def test_a_token_goes_only_to_the_configured_server_that_it_was_issued_for(teller, bank, issuer):
    holdpoint = teller.holdpoint
    sign_in(holdpoint)
    teller.send("Hello.")
    with refused(424, "401"):
        teller.send("Hello.", model=MODEL, tools=[bank.as_tool()])
    assert (bank.tokens_seen[-1], status_of(holdpoint)) == (None, ["signed_in"])

    callback = consent(begin(holdpoint)["url"])
    with closing(HostedBank(issuer)) as other:
        holdpoint.configure(agent(other.over_http()))
        ok(holdpoint.http.post("/api/v1/reload", json={}))
        with refused(424, LOGIN):
            teller.send("Hello.")
        assert status_of(holdpoint) == ["needed", "unused"]
        assert "settings have changed" in return_to(holdpoint, callback)

        # Someone who can write to the store gives the old server's tokens to the new one.
        change_rows(
            holdpoint, "UPDATE mcp_sign_ins SET revision = 1, tokens = (SELECT max(tokens) FROM mcp_sign_ins)"
        )
        assert status_of(holdpoint) == ["unreadable", "unused"]
        with refused(424, "cannot decrypt"):
            teller.send("Hello.")
        assert set(other.tokens_seen) == {None}


def test_a_callback_counts_once_and_only_with_its_state(serve, bank, open_bank, issuer):
    servers = {"bank": bank.over_http(), "open": open_bank().over_http()}
    servers["keyed"] = bank.over_http() | {"headers": {"Authorization": "Bearer fixed"}}
    holdpoint = serve({"mcp": servers}, {"server": {"public_url": "http://127.0.0.1/tools/"}})
    error_in(holdpoint.http.post("/api/v1/sign-ins/keyed/attempts"), 400, "has other credentials")
    error_in(
        holdpoint.http.post("/api/v1/sign-ins/open/attempts"), 424, "`open`: the server asks for no sign-in"
    )
    callback = consent(begin(holdpoint)["url"])
    assert callback.path == "/tools/auth/mcp/bank/callback"

    assert "is not known" in return_to(holdpoint, callback.copy_set_param("state", "guessed"))
    assert issuer.token_requests == []
    at_once(*[partial(return_to, holdpoint, callback)] * 4)

    assert "<h1>Signed in to bank" in return_to(holdpoint, callback)
    assert len(issuer.token_requests) == 1


def test_a_code_that_comes_to_another_servers_redirect_uri_is_not_exchanged(serve, bank, issuer):
    with closing(AuthorizationServer()) as other_issuer, closing(HostedBank(other_issuer)) as other:
        holdpoint = serve({"mcp": {"bank": bank.over_http(), "büro": other.over_http()}})
        at_bank, at_other = (URL(begin(holdpoint, name)["url"]) for name in ("bank", "büro"))
        # The other issuer sends the browser on to the bank's, which names itself in no `iss`.
        forwarded = at_bank.copy_merge_params(
            {key: at_other.params[key] for key in ("state", "code_challenge")}
        )
        callback = consent(str(forwarded))

        assert "came back to the redirect URI of" in return_to(holdpoint, callback)
        assert "<h1>Not signed in" in return_to(holdpoint, callback.copy_with(path="/auth/mcp/büro/callback"))
        assert (issuer.token_requests, other_issuer.token_requests) == ([], [])

        assert "<h1>Signed in to büro" in return_to(holdpoint, consent(begin(holdpoint, "büro")["url"]))


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ({"sign_in": {"client_id": "a", "client_secret_env": "PATH"}}, "`issuer` is missing"),
        ({"sign_in": {"client_secret_env": "PATH"}}, "`client_id` is missing"),
        ({"sign_in": {"client_metadata_url": "http://127.0.0.1/client.json"}}, "needs an https URL"),
        ({"sign_in": {}, "headers": {"Authorization": "Bearer a"}}, "`sign_in` does not go with"),
    ],
)
def test_settings_that_cannot_work_or_would_expose_a_secret_are_refused(unstarted, table, problem):
    unstarted.configure(agent({"url": unstarted.url} | table))

    assert problem in run_holdpoint("check", "--config", unstarted.config_path, cwd=unstarted.folder).stderr


def test_holdpoint_serves_each_servers_client_metadata_at_an_https_address(serve, bank):
    base = "https://holdpoint.example/tools"
    servers = {name: bank.over_http() for name in ("bank", "shop")}
    http = serve({"server": {"public_url": base}, "mcp": servers}, ANN, env=ANN.env).http

    for name in servers:
        document = ok(http.get(f"/tools/auth/mcp/{name}/client.json"))
        assert document["client_id"] == f"{base}/auth/mcp/{name}/client.json"
        assert document["client_name"] == f"Holdpoint for {name}"
        assert document["redirect_uris"] == [f"{base}/auth/mcp/{name}/callback"]
    assert http.get("/tools/auth/mcp/nobody/client.json").status_code == 404


def test_a_call_outlasts_an_outage_of_the_issuer_with_no_new_sign_in(teller, bank, issuer):
    sign_in(teller.holdpoint)
    paused = teller.provoke(pay("ann"))
    issuer.is_up = False
    issuer.access.clear()

    assert ending(teller.send(approve_all(paused), after=paused)) == "incomplete needs_credentials"
    assert status_of(teller.holdpoint) == ["refresh_failed"]
    issuer.is_up = True

    eventually(lambda: Threads(teller.holdpoint).ids(status="idle"), "the turn to end")
    assert (bank.ledger, status_of(teller.holdpoint)) == (["pay ann"], ["signed_in"])


def test_a_sign_in_survives_the_rotation_of_the_key_but_not_its_loss(serve, bank, issuer, tmp_path):
    old, new = tmp_path / "old-key", tmp_path / "new-key"

    def start_with(file):
        return serve(agent(bank.over_http()), {"server": {"audit_key_file": str(file)}})

    first = start_with(old)
    sign_in(first)
    sign_in(first)
    assert status_of(start_with(new)) == ["unreadable"]
    (tmp_path / "both").write_text(new.read_text() + old.read_text())
    assert status_of(start_with(tmp_path / "both")) == ["signed_in"]

    assert status_of(start_with(old)) == ["unreadable"]
    last = start_with(new)
    assert (status_of(last), len(issuer.refresh)) == (["signed_in"], 2)

    # The tokens that the second sign-in replaced have come through too, and go with its own.
    issuer.revokes_grants = False
    assert [each for each in issuer.secrets if each in str(last.stored_bytes())] == []
    assert (ok(last.http.delete("/api/v1/sign-ins/bank"))["revoked"], issuer.refresh) == (True, {})


@pytest.mark.parametrize("open_store", ["sqlite"], indirect=True)
def test_a_copied_store_keeps_its_sign_ins(teller, open_cluster, bank):
    holdpoint, node = teller.holdpoint, open_cluster(rule("bank/lookup", "allow")).add()
    sign_in(holdpoint)
    holdpoint.stop()

    copied = run_holdpoint(
        "store", "copy", "--store", holdpoint.store, node.database.url, cwd=holdpoint.folder
    )
    assert copied.returncode == 0, copied.stderr
    node.env = {"HOLDPOINT_AUDIT_KEY_FILE": f"{holdpoint.store}.audit-key"}
    node.start()

    node.app.provoke(lookup("ann"))
    assert bank.ledger == ["lookup ann"]


def test_three_nodes_share_a_sign_in_and_refresh_it_once(open_nodes, bank, issuer):
    gates = open_nodes(rule("bank/lookup", "allow"))
    first, second, third = gates
    sign_in(first.reviewer, returning_to=second.server)

    def look_up_at(nodes, name):
        calls = [partial(gate.client().call, "lookup", {"to": f"{name}{n}"}) for n, gate in enumerate(nodes)]
        assert [text_of(each) for each in at_once(*calls)] == [f"found {name}{n}" for n in range(len(nodes))]

    look_up_at(gates, "first")
    for done in range(3):
        issuer.access.clear()
        issuer.gate, seen = Gate(), len(bank.tokens_seen)
        early = in_background(look_up_at, gates, f"early{done}-")
        eventually(lambda seen=seen: len(bank.tokens_seen) >= seen + 3, "every node to be refused")
        late = in_background(look_up_at, gates * 3, f"late{done}-")
        issuer.gate.open()
        early.result()
        late.result()
        assert issuer.refreshes == done + 1
    assert len(bank.ledger) == len(set(bank.ledger)) == 39

    ok(third.reviewer.http.delete("/api/v1/sign-ins/bank"))
    seen = len(bank.tokens_seen)
    assert all(gate.client().call("lookup")["isError"] for gate in gates)
    assert set(bank.tokens_seen[seen:]) == {None}


def test_tokens_that_expire_are_refreshed_once_each_and_a_killed_nodes_refresh_is_taken_over(
    open_nodes, bank, issuer
):
    gates = first, second, _ = open_nodes(rule("bank/lookup", "allow"), wait="200ms")
    issuer.life = 2
    sign_in(first.reviewer)

    def look_up_until_refreshed(gate):
        client = gate.client()
        while issuer.refreshes < 3:
            assert text_of(client.call("lookup")) == "found ann"

    at_once(*(partial(look_up_until_refreshed, gate) for gate in gates * 2))
    spent = [form["refresh_token"] for form in issuer.token_requests[1:]]
    assert len(spent) == len(set(spent))

    issuer.life = 3600
    sign_in(first.reviewer)
    pending = second.client().call()
    issuer.access.clear()
    issuer.gate = Gate()
    in_background(first.client().call, "lookup")
    issuer.gate.wait_until_reached()
    first.server.kill()
    issuer.gate.open()
    second.decide("approve")

    eventually(
        lambda: second.reviewer.http.get("/api/v1/threads?status=needs_credentials").json()["data"], "a wait"
    )
    eventually(lambda: "pay ann" in bank.ledger, "another node to refresh the token")
    eventually(lambda: text_of(second.client().collect(pending)) == "paid ann", "its result")
    assert bank.ledger.count("pay ann") == 1


def test_a_node_with_another_key_says_so(open_cluster, bank):
    cluster = open_cluster()
    first, second = cluster.add(), cluster.add()
    second.env = {"HOLDPOINT_AUDIT_KEY_FILE": str(second.folder / "key")}
    at_once(first.start, second.start)

    assert "server.audit_key_file" in return_to(second, consent(begin(first)["url"]))
    sign_in(first)

    assert (status_of(first), status_of(second)) == (["signed_in"], ["unreadable"])
    with refused(424, "server.audit_key_file"):
        second.app.send("Hello.")
