"""`/metrics`, as the official parser reads it."""

import time

from harness import config
from harness.app import error_in
from harness.identity import key, secrets, signed_in
from harness.items import approval_requests, approve, approve_all, deny
from harness.replies import calls, fails, pay, says, slow_pay
from harness.server import ROOT
from harness.telemetry import Metrics
from harness.waiting import at_once

TOKEN = "a-token-for-the-scraper"
WITH_TOKEN = {"server": {"metrics_token_env": "SCRAPER"}}
AWKWARD_RULE = 'bank/pay when args.to != "a\\\\b"'


def test_an_approval_cycle_is_counted(serve_agent):
    app = serve_agent(config.rule("bank/pay", "ask", when=AWKWARD_RULE.partition(" when ")[2]))
    paused = app.provoke(pay("ann"), pay("bob"))
    first, second = approval_requests(paused)
    assert Metrics(app.holdpoint).sum("open_holds", kind="approval") == 2

    for _repeat in range(2):
        app.send([approve(first), deny(second)], after=paused)

    seen = Metrics(app.holdpoint)
    assert seen.values("open_holds") == [0] * 4
    assert seen.values("oldest_open_hold_age_seconds") == seen.values("runs") == [0]
    assert seen.values("holds_opened_total", kind="approval", rule=AWKWARD_RULE) == [2]
    for action in "approve", "deny":
        assert seen.values("decisions_total", action=action, rule=AWKWARD_RULE) == [1]
    assert seen.values("hold_wait_seconds_count", status="decided") == [2]
    assert seen.values("model_request_seconds_count", provider="local", model="scripted", outcome="ok") == [2]
    assert [seen.sum("tokens_total", agent="default", type=each) for each in ("input", "output")] == [20, 10]
    assert seen.values("tool_call_seconds_count", tool="bank/pay", outcome="ok") == [1]
    assert seen.sum("commit_seconds_count", outcome="ok") >= 4
    manual = (ROOT / "docs/operations.md").read_text()
    assert [family.name for family in seen.families if f"`{family.name}" not in manual] == []


def test_a_dispatch_takes_no_commit_of_its_own(serve_agent):
    app = serve_agent(config.rule("bank/pay", "allow"))
    app.provoke(pay("ann"))
    before = Metrics(app.holdpoint).sum("commit_seconds_count")

    app.provoke(pay("bob"))

    # The message, the reply with its dispatch, the result and the answer.
    assert Metrics(app.holdpoint).sum("commit_seconds_count") - before == 4


def test_open_holds_and_their_age_are_right_after_a_restart(serve_agent, threads):
    app, before = serve_agent(), time.time()
    app.provoke(pay("ann"))
    between, oldest = time.time(), threads.newest()
    app.provoke(pay("bob"), pay("cyd"))
    app.holdpoint.restart()

    least = time.time() - between
    seen = Metrics(app.holdpoint)
    assert least - 0.002 <= seen.sum("oldest_open_hold_age_seconds") <= time.time() - before + 0.002
    assert seen.sum("open_holds") == 3

    threads.delete(oldest)
    seen = Metrics(app.holdpoint)
    assert seen.sum("oldest_open_hold_age_seconds") <= time.time() - between + 0.002
    assert seen.sum("open_holds") == 2


def test_failures_and_unknown_outcomes_are_counted(serve_agent, model):
    app = serve_agent(config.tool_options("slow_pay", timeout="50ms"))
    paused = app.provoke(slow_pay("ann"))
    app.send(approve_all(paused), after=paused)
    model.script(fails(429))
    app.post("Hello.")

    seen = Metrics(app.holdpoint)
    assert seen.values("unknown_outcomes_total", tool="bank/slow_pay") == [1]
    assert seen.values("tool_call_seconds_count", outcome="timeout") == [1]
    assert seen.values("open_holds", kind="unknown_outcome") == [1]
    assert seen.values("model_request_seconds_count", outcome="rate_limited") == [1]


def test_names_that_requests_choose_make_no_new_series(app, bank):
    for number in range(3):
        tools = [bank.as_tool("never", server_label=f"chosen{number}")]
        app.provoke(pay("ann"), model=f"local/chosen{number}", tools=tools)

    seen = Metrics(app.holdpoint)
    assert "chosen" not in seen.text
    assert seen.values("model_request_seconds_count", model="other") == [6]
    assert seen.values("tool_call_seconds_count", tool="other") == [3]


def test_with_sign_in_only_the_operators_token_reads_them(serve):
    admin = key("root", ["admin"])
    holdpoint = serve(WITH_TOKEN, admin, env=secrets(admin) | {"SCRAPER": TOKEN})
    scraper = signed_in(holdpoint, TOKEN)

    assert Metrics(scraper).values("store_up") == [1]
    error_in(scraper.http.get("/api/v1/holds"), 401)
    error_in(signed_in(holdpoint, f"{TOKEN}x").http.get("/metrics"), 401)
    error_in(admin.on(holdpoint).http.get("/metrics"), 403, "server.metrics_token_env")


def test_a_token_that_is_set_is_needed_even_without_sign_in(serve):
    holdpoint = serve(WITH_TOKEN, env={"SCRAPER": TOKEN})

    error_in(holdpoint.http.get("/metrics"), 401)
    assert Metrics(signed_in(holdpoint, TOKEN)).values("store_up") == [1]


def test_every_node_counts_all_open_holds_and_answers_without_the_store(open_cluster, model):
    model.otherwise = lambda request: says("Done.") if request.results else calls(pay("ann"), pay("bob"))
    cluster = open_cluster(WITH_TOKEN)
    nodes = [cluster.add(), cluster.add()]
    for node in nodes:
        node.env = {"SCRAPER": TOKEN}
    at_once(*(node.start for node in nodes))
    scrapers = [signed_in(node, TOKEN) for node in nodes]
    pauses = at_once(*(lambda node=node: node.app.send("Pay.") for node in nodes * 6))
    at_once(*(lambda each=each: nodes[1].app.send(approve_all(each), after=each) for each in pauses[:7]))
    assert [Metrics(scraper).sum("open_holds") for scraper in scrapers] == [10, 10]

    nodes[0].link.cut()

    seen = Metrics(scrapers[0])
    assert (seen.values("store_up"), seen.values("open_holds"), seen.values("runs")) == ([0], [], [0])
