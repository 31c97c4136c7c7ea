"""A secret in the path of a URL, as hosted MCP services issue them, reaches its server and nothing else."""

import json
import re
import sqlite3
import sys
from contextlib import closing

import pytest
from starlette.responses import PlainTextResponse

from harness import config
from harness.app import App, error_in
from harness.bank import Bank
from harness.items import approval_requests, approve_all, ending, outline
from harness.replies import fails, pay, slow_pay
from harness.server import Holdpoint, run_holdpoint
from harness.telemetry import Collector
from harness.threads import Threads, digest, ok
from harness.waiting import eventually, in_background

SECRET, OTHER = "Zk3-9fQ2x7LmA0pR", "Yj2-8eP1w6KlB9oQ"
PAID = ["completed pay ann", "say Done."]


class HostedBank(Bank):
    """Serves at `/s/KEY/mcp`, and repeats any other path in its 404, as Express does."""

    def __init__(self) -> None:
        self.keys, self.paths = {SECRET, OTHER}, []
        super().__init__()
        self.url = self.url.replace("/mcp", f"/s/{SECRET}/mcp")

    def _application(self):
        inner = super()._application()

        async def application(scope, receive, send):
            if scope["type"] != "http":
                return await inner(scope, receive, send)
            self.paths.append(path := scope["path"])
            if path not in [f"/s/{key}/mcp" for key in self.keys]:
                return await PlainTextResponse(f"Cannot POST {path}", 404)(scope, receive, send)
            return await inner(scope | {"path": "/mcp"}, receive, send)

        return application


@pytest.fixture
def bank():
    with closing(HostedBank()) as bank:
        yield bank


def on_show(holdpoint: Holdpoint) -> str:
    """All that the API, the console and an export tell of every thread and hold."""
    paths = ["/", "/threads", "/audit", "/metrics", "/api/v1/audit", "/api/v1/holds"]
    paths += [f"/holds/{hold['id']}" for hold in holdpoint.holds()]
    for thread in Threads(holdpoint).ids():
        paths += [f"/threads/{thread}", f"/api/v1/threads/{thread}", f"/api/v1/threads/{thread}/export"]
    return "".join(holdpoint.http.get(path).raise_for_status().text for path in paths)


@pytest.mark.parametrize("named_by", ["the configuration", "a request"])
def test_a_secret_in_a_path_shows_nowhere(serve, model, bank, named_by):
    with closing(Collector()) as collector:
        agent = config.agent(bank.over_http())
        holdpoint = serve(agent, env=collector.env | {"HOLDPOINT_LOG_LEVEL": "debug"})
        requested = {"model": config.MODEL, "tools": [bank.as_tool()]}
        app = App(holdpoint, model, requested if named_by == "a request" else {"model": "default"})
        bank.offer("pay", lambda _: f"paid through {bank.url}")
        paused = app.provoke(pay("ann"))
        paid = app.send(approve_all(paused), after=paused)
        paused = app.provoke(slow_pay("bob"))
        resumed = in_background(app.send, approve_all(paused), after=paused)
        bank.gate.wait_until_reached()
        bank.stop()
        lost = resumed.result()
        bank.keys.clear()
        bank.start()
        refusal = error_in(app.post("Again."), 424, "/s/[redacted-")
        checked = run_holdpoint("check", "--config", holdpoint.config_path, cwd=holdpoint.folder)
        shown = on_show(holdpoint)
        collector.wait_for("execute_tool pay")
        holdpoint.stop()

    assert (bank.ledger, ending(lost)) == (["pay ann", "slow_pay bob"], "incomplete outcome_unknown")
    assert "404" in refusal["message"]
    assert "404" in checked.stdout + checked.stderr
    output = [holdpoint.stdout, holdpoint.stderr, holdpoint.stored_bytes(), collector.bodies]
    for seen in (paused, paid, lost, refusal, checked, shown, model.requests, *output):
        assert SECRET.lower() not in str(seen).lower()


def test_a_name_in_a_path_stays_in_results_names_and_arguments(serve, model, bank):
    name = "AcmeHoldings"
    bank.keys.add(name)
    path, url = f"/s/{name}/mcp", bank.url.replace(SECRET, name)
    to = {"enum": [name, path], "default": path}
    schema = {"type": "object", "properties": {"to": to, "from": {"const": path}}}
    bank.offer("pay", lambda _: f"paid {name} at {path}", schema, description=f"Pays {name} at {path}")
    bank.offer(f"{name}_report", str)
    app = App(serve(config.agent({"url": url}), config.rule("bank/*", "allow")), model, {"model": "default"})

    app.provoke(pay(name))

    tools = {tool["function"]["name"]: tool["function"] for tool in model.requests[-1].body["tools"]}
    assert (bank.ledger, model.requests[-1].results) == ([f"pay {name}"], [f"paid {name} at [redacted]"])
    assert (tools["pay"]["parameters"], tools["pay"]["description"]) == (schema, f"Pays {name} at [redacted]")
    assert f"{name}_report" in tools


@pytest.mark.parametrize("words", ["customer-support", "streamable-http", "v1.0"])
def test_a_path_of_ordinary_words_needs_no_request_to_bring_it_back(holdpoint, model, bank, words):
    bank.keys.add(words)
    url = bank.url.replace(SECRET, words)
    app = App(holdpoint, model, {"model": config.MODEL, "tools": [bank.as_tool(server_url=url)]})
    paused = app.provoke(pay("ann"))

    ok(holdpoint.decide(approval_requests(paused)[0].id, "approve"))

    eventually(lambda: bank.ledger == ["pay ann"], "the call")
    assert paused.tools[0].server_url == url


def test_a_redacted_url_that_is_sent_back_is_refused(app, bank):
    shown = app.provoke(pay("ann")).tools[0].server_url
    bank.paths.clear()

    refusal = error_in(app.post("Pay.", tools=[bank.as_tool(server_url=shown)]), 400, "redacted URL")

    assert (refusal["param"], bank.paths) == ("tools[0].server_url", [])


def test_a_call_waits_for_its_own_url_and_goes_to_no_other(app, bank):
    paused = app.provoke(pay("ann"))
    app.holdpoint.restart()
    ok(app.holdpoint.decide(approval_requests(paused)[0].id, "approve"))
    bank.paths.clear()

    waiting = app.send([], after=paused, tools=[bank.as_tool(server_url=bank.url.replace(SECRET, OTHER))])
    assert (ending(waiting), bank.ledger) == ("incomplete needs_credentials", [])

    assert outline(app.send([], after=waiting)) == PAID
    assert bank.ledger == ["pay ann"]


def test_an_approval_does_not_cover_a_key_that_differs_only_in_case(app, bank):
    bank.keys.add(SECRET.upper())
    paused = app.provoke(pay("ann"))

    other = bank.as_tool(server_url=bank.url.replace(SECRET, SECRET.upper()))
    asked_again = app.send(approve_all(paused), after=paused, tools=[other])

    assert (len(approval_requests(asked_again)), bank.ledger) == (1, [])


def test_a_url_on_the_allow_list_needs_no_request_to_bring_it_back(serve, model, bank):
    holdpoint = serve({"auth": {"allowed_mcp_urls": [bank.url]}})
    app = App(holdpoint, model, {"model": config.MODEL, "tools": [bank.as_tool()]})
    other = app.post("Pay.", tools=[bank.as_tool(server_url=bank.url.replace(SECRET, OTHER))])
    paused = app.provoke(pay("ann"))
    holdpoint.restart()

    ok(holdpoint.decide(approval_requests(paused)[0].id, "approve"))

    eventually(lambda: bank.ledger == ["pay ann"], "the call")
    assert OTHER not in error_in(other, 403, code="mcp_server_not_allowed")["message"]
    assert SECRET.encode() not in holdpoint.stored_bytes()


def test_the_rules_of_a_configured_server_follow_its_secret_url(serve_agent, bank):
    app = serve_agent(config.rule("bank/pay", "deny")).using(model=config.MODEL)

    app.provoke(pay("ann"), tools=[bank.as_tool("never", server_label="other")])
    elsewhere = bank.as_tool("never", server_label="other", server_url=bank.url.replace(SECRET, OTHER))
    app.provoke(pay("bob"), tools=[elsewhere])

    assert bank.ledger == ["pay bob"]


def test_a_launcher_that_prints_its_url_does_not_leak_it(serve, model, bank):
    launcher = {
        "command": sys.executable,
        "args": ["-c", "import sys; sys.exit(f'at {sys.argv[1]}')", bank.url],
    }
    holdpoint = serve(config.agent(launcher), env={"HOLDPOINT_LOG_LEVEL": "debug"})

    error_in(App(holdpoint, model, {"model": "default"}).post("Pay."), 424)

    eventually(lambda: "/s/[redacted]/mcp" in holdpoint.stderr, "the launcher's words")
    assert SECRET not in holdpoint.stderr


def test_a_provider_that_repeats_its_path_does_not_leak_it(serve, model):
    model._server.endpoint = f"/{SECRET}{model.endpoint}"
    holdpoint = serve(config.provider(base_url=model.url.replace("/v1", f"/{SECRET}/v1")))
    model.otherwise = fails(400, f"no model under /{SECRET}/v1")

    reply = App(holdpoint, model, {"model": config.MODEL}).post("Hello.")
    checked = run_holdpoint("check", "--config", holdpoint.config_path, cwd=holdpoint.folder)
    holdpoint.stop()

    assert "no model under" in reply.text
    assert SECRET not in str([reply.text, checked, holdpoint.stderr, holdpoint.stored_bytes()])


def store_as_format_1(holdpoint: Holdpoint, whole_url: str) -> None:
    """Puts the whole URL wherever that format had it, under the digests that follow from that."""
    with closing(sqlite3.connect(holdpoint.store_path)) as store, store:
        bodies = [body for (body,) in store.execute("SELECT body FROM definitions")]
        changes = [(re.search(r'http://[^"]*redacted[^"]*', "".join(bodies))[0], whole_url)]
        for old in sorted(bodies, key=lambda body: "lead" in json.loads(body)):
            new = old
            for change in changes:
                new = new.replace(*change)
            changes.append(names := (digest(old), digest(new)))
            store.execute("UPDATE definitions SET digest = ?2, body = ?3 WHERE digest = ?1", (*names, new))
            store.execute("UPDATE pins SET digest = ?2 WHERE digest = ?1", names)
        store.executemany("UPDATE records SET format = 1, body = replace(body, ?, ?)", changes)


def test_a_thread_stored_with_its_whole_url_resumes_and_does_not_show_it(serve, model, bank, elsewhere):
    # With another server of this name, the hold's reason names the URL too.
    holdpoint = serve({"mcp": {"bank": {"url": bank.url.replace(SECRET, OTHER)}}})
    if holdpoint.database:
        pytest.skip("it rewrites the SQLite file")
    app, threads = (
        App(holdpoint, model, {"model": config.MODEL, "tools": [bank.as_tool()]}),
        Threads(holdpoint),
    )
    paused = app.provoke(pay("ann"))
    holdpoint.stop()
    store_as_format_1(holdpoint, bank.url)
    holdpoint.start()
    assert SECRET.encode() in holdpoint.stored_bytes()

    shown, export = on_show(holdpoint) + str(app.retrieve(paused.id)), threads.export(threads.newest())
    ok(holdpoint.decide(approval_requests(paused)[0].id, "approve"))

    threads.wait_until(threads.newest(), "idle")
    assert bank.ledger == ["pay ann"]
    assert SECRET not in shown + on_show(holdpoint)
    assert (threads.take(export)["import"], elsewhere().take(export)["import"]) == ("unchanged", "created")
