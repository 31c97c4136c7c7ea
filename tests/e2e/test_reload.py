"""A reload: what it applies, what it leaves running, and what it refuses."""

import json
import os
import signal
import time
from contextlib import closing

import pytest

from harness import config
from harness.app import App, error_in
from harness.cli import FAILED, FORBIDDEN, Cli
from harness.feed import feed
from harness.gate import ANN, KEY_SECRETS, KEYS, Gate, gateway
from harness.identity import bearer, key, secrets, signed_in, whoami, with_cookies
from harness.issuer import Issuer
from harness.items import approval_requests, hold_id
from harness.manual import block
from harness.replies import calls, lookup, pay, says, slow_pay
from harness.server import run_holdpoint
from harness.shell import Shell
from harness.stores import ON_BOTH_STORES
from harness.threads import ok
from harness.waiting import PATIENCE, eventually, in_background
from harness.waiting import Gate as Pause
from harness.webhooks import Receiver, new_secret

DENY, ALLOW = config.rule("bank/pay", "deny", name="stop"), config.rule("bank/*", "allow")
OLD_SECRET, NEW_SECRET = "old-" * 10, "new-" * 10


def reload(holdpoint, *pieces, by=None):
    holdpoint.configure(*pieces)
    reply = ok((by or holdpoint).http.post("/api/v1/reload"))
    assert reply["is_complete"]
    return reply


def trail(holdpoint):
    """The entries about the configuration, oldest first."""
    entries = ok(holdpoint.http.get("/api/v1/audit"))["data"]
    return [each for each in reversed(entries) if each["action"].endswith("_config")]


def digest(holdpoint):
    return ok(holdpoint.http.get("/api/v1/nodes"))["data"][0]["digest"]


def key_in(file, principal="ops", roles=("admin",)):
    return {"auth": {"keys": [{"principal": principal, "secret_file": file, "roles": list(roles)}]}}


@ON_BOTH_STORES
def test_a_new_rule_stops_a_waiting_call_and_each_configuration_is_recorded(serve_agent, bank, model):
    app = serve_agent()
    holdpoint, agent = app.holdpoint, config.agent(bank.over_http())
    (request,) = approval_requests(app.provoke(pay("ann")))
    first = digest(holdpoint)

    holdpoint.configure(agent, DENY, {"agents": {"late": {"model": config.MODEL}}})
    assert Cli(holdpoint)("reload").rows[0][1:3] == ["reloaded", digest(holdpoint)[:12]]
    model.script(says("It was refused."), says("Hello."))
    holdpoint.decide(hold_id(request), "approve")
    model.wait_for_requests(2)

    assert bank.ledger == []
    assert app.send("Hi.", model="late").output_text == "Hello."
    second = digest(holdpoint)
    # Only the second start has a configuration that is not the last one recorded.
    holdpoint.restart()
    holdpoint.configure(agent)
    holdpoint.restart()
    assert [(e["action"], e["principal"], e["via"], e["detail"]["digest"]) for e in trail(holdpoint)] == [
        ("load_config", None, None, first),
        ("reload_config", "local", "cli", second),
        ("load_config", None, None, first),
    ]
    assert first != second


def test_a_stream_and_a_call_outlast_a_change_of_their_provider_and_server(serve, bank, model, tmp_path):
    # The child notes its process id, and only its variable tells one edition of it from the next.
    stdio = bank.over_stdio()
    args = ["-c", 'echo $$ >> pids; exec "$@"', "sh", stdio["command"], *stdio["args"]]
    first, second = (config.agent({"command": "sh", "args": args, "env": {"EDITION": n}}) for n in "12")
    app = App(holdpoint := serve(first, ALLOW), model, {"model": "default"})
    model.script(calls(slow_pay("ann")))
    paying = in_background(app.send, "Pay.")
    bank.gate.wait_until_reached()
    model.script(says("Half", pause := Pause(), " and half."), says("Paid."))
    talking = in_background(App(holdpoint, model, {"model": "default"}, streams=True).send, "Talk.")
    pause.wait_until_reached()

    def children():
        return [os.path.exists(f"/proc/{pid}") for pid in (tmp_path / "pids").read_text().split()]

    reload(holdpoint, first, DENY, ALLOW)
    assert children() == [True]
    reload(holdpoint, second, config.provider(timeout="1h"))
    eventually(lambda: children() == [True, True], "the new child, beside the busy one")
    pause.open()
    assert talking.result(PATIENCE).output_text == "Half and half."
    bank.gate.open()

    assert paying.result(PATIENCE).output_text == "Paid."
    assert model.requests[-1].results == ["paid ann"]
    eventually(lambda: children() == [False, True], "the old child to end")
    reload(holdpoint)
    eventually(lambda: children() == [False, False], "the removed child to end")
    assert bank.ledger == ["slow_pay ann"]


def test_an_approved_call_that_waits_for_its_server_is_sent_with_the_new_credentials(serve, bank, model):
    def agent(token):
        return config.agent(bank.over_http() | {"headers": {"x-token": token}})

    app = App(holdpoint := serve(agent("old")), model, {"model": "default"})
    (request,) = approval_requests(app.provoke(pay("ann")))
    bank.stop()
    # The listing that the hold was opened on is too old for an approval once this has returned.
    reload(holdpoint, agent("old"))
    model.script(says("Paid."))
    ok(holdpoint.decide(hold_id(request), "approve"))

    reload(holdpoint, agent("new"))
    bank.start()

    model.wait_for_requests(2)
    assert [call.headers["x-token"] for call in bank.calls] == ["new"]


def test_a_bad_file_changes_nothing_and_says_why(serve, bank, model):
    listed = {"auth": {"allowed_mcp_urls": []}}
    pieces = config.agent(bank.over_http()), config.rule("bank/lookup", "allow")
    holdpoint = serve(*pieces, ANN, listed, env=secrets(ANN))
    ann, good, path = ANN.on(holdpoint), holdpoint.config_path.read_text(), holdpoint.config_path
    before, line = digest(ann), good.count("\n") + 2
    spoilers = {
        f"config.toml:{line}: ": lambda: path.write_text(f"{good}[gateways.ops]\ntools = 'hunter2"),
        "sets nothing": lambda: path.write_text("# Nothing yet.\n"),
        "cannot read": path.unlink,
        "switch sign-in off": lambda: holdpoint.configure(*pieces, listed),
        "any MCP server": lambda: holdpoint.configure(*pieces, ANN),
        "secret's file: No such file": lambda: holdpoint.configure(*pieces, key_in("hunter2"), listed),
    }

    for words, spoil in spoilers.items():
        spoil()
        error_in(ann.http.post("/api/v1/reload"), 422, words, code="invalid_configuration")
        eventually(lambda words=words: words in holdpoint.stderr, "the log to say why")

    assert "secret's file" in Cli(holdpoint).of(ANN)("reload", status=FAILED).err
    assert (digest(ann), holdpoint.http.get("/api/v1/holds").status_code) == (before, 401)
    model.script(calls(lookup("ann")), says("Found."))
    assert App(ann, model, {"model": "default"}).send("Look.").output_text == "Found."
    assert [each["action"] for each in trail(ann)] == ["load_config", *["refuse_config"] * 7]
    assert "hunter2" not in holdpoint.stderr + json.dumps(trail(ann))


def test_a_reload_does_not_open_a_server_that_has_no_sign_in(holdpoint):
    holdpoint.configure({"auth": {"insecure_allow_anonymous": True}})
    error_in(holdpoint.http.post("/api/v1/reload"), 422, "anonymous callers")


def test_a_hangup_waits_for_a_file_that_is_being_written(serve_agent, bank, model):
    app = serve_agent()
    holdpoint = app.holdpoint

    with holdpoint.config_path.open("a") as file:
        file.write('[[rules]]\ntool = "bank/pay"\neffect = "allow"\n')
        file.flush()
        signalled = time.monotonic()
        holdpoint.process.send_signal(signal.SIGHUP)
        # Long enough for the signal to be handled, and far shorter than the file must be at rest.
        digest(holdpoint)
        file.write('when = "args.amount > 0 && args.amount < 10"\n')
    if time.monotonic() - signalled >= 0.2:
        pytest.skip("this machine stalled for as long as a file must be at rest")
    eventually(lambda: "the configuration was reloaded" in holdpoint.stderr, "the reload")

    assert len(approval_requests(app.provoke(pay("ann", amount=500)))) == 1
    model.script(calls(pay("bob", amount=5)), says("Paid."))
    app.send("Pay.")
    assert (bank.ledger, trail(holdpoint)[-1]["principal"]) == (["pay bob"], None)


def test_what_needs_a_restart_is_named_and_the_rest_applies(serve_agent, bank):
    holdpoint, agent = serve_agent().holdpoint, config.agent(bank.over_http())
    boot = {"server": {"max_body": "1KiB", "listen": "127.0.0.1:1"}, "limits": {"runs": 5}}
    misspelt = config.rule("bank/pya", "deny")
    without = reload(holdpoint, agent, misspelt)["digest"]

    holdpoint.configure(agent, misspelt, boot)
    printed = Cli(holdpoint)("reload")

    # --listen overrides the file, so a restart would not change the address either.
    assert "need a restart: limits.runs, server.max_body\n" in printed.err
    assert "bank/pya" in printed.err
    assert digest(holdpoint) == without
    assert reload(holdpoint, agent)["nodes"][0]["needs_restart"] == []


def test_the_digest_ignores_layout_and_secrets(holdpoint, bank):
    def server(secret, **options):
        url = bank.url.replace("//", f"//me:{secret}@") + f"?key={secret}"
        child = {"command": "false", "args": [secret], "env": {"KEY": secret}}
        return {"mcp": {"bank": {"url": url, "headers": {"x-key": secret}, **options}, "child": child}}

    first = reload(holdpoint, server("one"))["digest"]
    assert reload(holdpoint, server("two"))["digest"] == first
    path = holdpoint.config_path
    path.write_text(f"# Saved on Windows.\n{path.read_text()}", "utf-16", newline="\r\n")
    assert ok(holdpoint.http.post("/api/v1/reload"))["digest"] == first
    assert reload(holdpoint, server("two", trusted=True))["digest"] != first


def test_a_rotated_key_ends_at_once_with_its_session_and_its_feed(serve, tmp_path):
    (tmp_path / "key").write_text(f"{OLD_SECRET}\r\n", "utf-8-sig")
    holdpoint = serve(ANN, key_in("key"), env=secrets(ANN))
    browser = with_cookies(holdpoint)
    browser.http.post("/auth/key", data={"key": OLD_SECRET})
    assert browser.http.get("/api/v1/me").status_code == 200

    with feed(signed_in(holdpoint, OLD_SECRET)) as events:
        (tmp_path / "key").write_text(NEW_SECRET, "utf-16")
        reload(holdpoint, ANN, key_in("key"), by=ANN.on(holdpoint))
        assert [whoami(holdpoint, each).status_code for each in (OLD_SECRET, NEW_SECRET)] == [401, 200]
        assert browser.http.get("/api/v1/me").status_code == 401
        assert list(events) == []
    with feed(signed_in(holdpoint, NEW_SECRET)) as events:
        reload(holdpoint, ANN, key_in("key", roles=["run"]), by=ANN.on(holdpoint))
        assert list(events) == []
    holdpoint.stop()
    for secret in OLD_SECRET, NEW_SECRET:
        assert secret not in holdpoint.stderr
        assert secret.encode() not in holdpoint.stored_bytes()


def test_a_reload_can_switch_sign_in_on_and_change_who_has_a_role(holdpoint):
    with closing(Issuer()) as issuer:
        reload(holdpoint, issuer.config(roles={"admin": ["staff"]}))
        assert holdpoint.http.get("/api/v1/me").status_code == 401
        ann = signed_in(holdpoint, issuer.token())
        reload(holdpoint, issuer.config(roles={"run": ["staff"]}), by=ann)

        assert ok(ann.http.get("/api/v1/me"))["roles"] == ["run"]
        assert issuer.requests.count("/jwks") == 1


def test_secrets_rotate_as_kubernetes_mounts_them_and_a_waiting_notice_is_kept(serve, bank, model, tmp_path):
    def mount(edition):
        values = {
            "model": f"m{edition}",
            "bank": f"b{edition}",
            "metrics": f"{edition}" * 20,
            "hook": new_secret(),
        }
        (tmp_path / f"..{edition}").mkdir()
        for name, value in values.items():
            (tmp_path / f"..{edition}" / name).write_text(value)
        (tmp_path / "..next").symlink_to(f"..{edition}")
        (tmp_path / "..next").replace(tmp_path / "..data")
        return values

    def pieces(receiver):
        hook = {"url": receiver.url, "secret_file": ["hook"], "retry_after": ["200ms"] * 100}
        return (
            config.agent(bank.over_http() | {"headers_file": {"x-token": "bank"}}),
            config.provider(api_key_file="model"),
            {"webhooks": {"main": hook}, "server": {"metrics_token_file": "metrics"}},
        )

    old = mount(1)
    for name in old:
        (tmp_path / name).symlink_to(f"..data/{name}")
    with closing(Receiver()) as down, closing(Receiver().start()) as up:
        app = App(holdpoint := serve(*pieces(down)), model, {"model": "default"})
        (request,) = approval_requests(app.provoke(pay("ann")))
        eventually(lambda: "a notification failed" in holdpoint.stderr, "the first attempt")
        new = mount(2)
        reload(holdpoint, *pieces(up))
        (delivery,) = up.wait_for(1)

    assert delivery.is_signed_with(new["hook"])
    assert not delivery.is_signed_with(old["hook"])
    model.script(says("Paid."))
    ok(holdpoint.decide(hold_id(request), "approve"))
    model.wait_for_requests(2)
    assert [each.headers["authorization"] for each in model.requests] == ["Bearer m1", "Bearer m2"]
    assert [call.headers["x-token"] for call in bank.calls] == ["b2"]
    scrapes = [holdpoint.http.get("/metrics", headers=bearer(each["metrics"])) for each in (old, new)]
    assert [reply.status_code for reply in scrapes] == [401, 200]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b" \n", "is empty"),
        (b"a\nb\n", "more than one line"),
        (b"\xe9", "neither UTF-8"),
        (b"a" * 70_000, "64 KiB"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_faulty_secret_file_is_named_by_its_line(content, words, tmp_path):
    (tmp_path / "key").write_bytes(content)
    (tmp_path / "holdpoint.toml").write_text("[providers.ollama]\napi_key_file = 'key'\n")
    refusal = run_holdpoint("check", cwd=tmp_path).stderr
    assert words in refusal
    assert "holdpoint.toml:2" in refusal


def test_a_gateway_offers_what_the_new_file_says(serve, bank):
    gate = Gate(holdpoint := serve(*KEYS, env=KEY_SECRETS))
    client = gate.client()

    reload(holdpoint, *KEYS, gateway(bank.over_http()), by=gate.reviewer)
    assert {"pay", "lookup"} <= client.tools().keys()
    reload(holdpoint, *KEYS, gateway(bank.over_http()), DENY, by=gate.reviewer)
    assert {"pay", "lookup"} & client.tools().keys() == {"lookup"}
    reload(holdpoint, *KEYS, by=gate.reviewer)
    assert client.post("tools/list").status_code == 404


def test_only_the_default_tenants_administrator_reloads_or_sees_the_configuration(serve):
    others = key("bob", ["review"]), key("eve", ["admin"], tenant="other")
    holdpoint = serve(ANN, *others, env=secrets(ANN, *others))

    for person in others:
        for command in "reload", "nodes":
            Cli(holdpoint).of(person)(command, status=FORBIDDEN)
        assert person.on(holdpoint).http.get("/nodes").status_code == 403
    Cli(holdpoint).of(ANN)("reload")

    assert [each["principal"] for each in trail(ANN.on(holdpoint))] == [None, "ann"]
    assert trail(others[1].on(holdpoint)) == []


def test_every_node_reads_its_own_file_and_those_that_differ_are_shown(open_cluster, bank, model):
    first, second, third = nodes = open_cluster(ALLOW).start(3)
    cli, deny = Cli(first), "rules = [{ tool = 'bank/pay', effect = 'deny' },"

    def edit(node, text=deny):
        node.configure()
        node.config_path.write_text(node.config_path.read_text().replace("rules = [", text))

    def states(reply):
        by_port = {each["name"].rpartition(":")[2]: each for each in reply["nodes"]}
        found = (by_port[node.address.rpartition(":")[2]] for node in nodes)
        return [(each["result"], each["differs"]) for each in found]

    edit(first)
    edit(second, "rules = oops [")
    partial = cli.json("reload", status=FAILED)
    assert states(partial) == [("reloaded", False), ("refused", True), ("reloaded", True)]
    assert "config.toml:1: invalid TOML" in cli("nodes").err
    eventually(lambda: "nodes-differ" in third.http.get("/").text, "the console's warning")

    edit(second)
    edit(third)
    assert states(cli.json("reload")) == [("reloaded", False)] * 3
    for node in nodes:
        model.script(calls(pay("ann")), says("It was refused."))
        node.app.send("Pay.")
    assert bank.ledger == []
    assert "nodes-differ" not in first.http.get("/").text
    assert [(each["action"], each["via"]) for each in trail(first)[-3:]] == [("reload_config", "cli")] * 3

    third.stop()
    assert len(cli("nodes").rows) == 2


def test_a_node_that_missed_a_reload_sends_nothing_under_its_old_rules(open_cluster, bank, model):
    first, second = open_cluster().start(2)
    for node in first, second:
        node.configure(ALLOW)
    Cli(first)("reload")
    for node in first, second:
        node.configure(DENY)
    model.script(calls(pay("ann")), says("It was refused."))

    with second.frozen():
        request = in_background(second.app.send, "Pay.")
        assert [row[1] for row in Cli(first)("reload").rows] == ["reloaded", "silent"]

    assert request.result(PATIENCE).output_text == "It was refused."
    assert (bank.ledger, digest(second)) == ([], digest(first))


def test_the_manuals_commands_from_a_start_without_a_file(tmp_path):
    with closing(Shell(tmp_path)) as shell:
        shell.serve("holdpoint serve")
        (tmp_path / "secrets").mkdir()
        (tmp_path / "secrets/ops-key").write_text(OLD_SECRET)
        (tmp_path / "holdpoint.toml").write_text(block("reload.md", "secret_file").text)

        assert "reloaded" in shell.run(block("reload.md", "holdpoint reload\n").text)
        shell.run(block("reload.md", "openssl rand").text)

        assert (tmp_path / "secrets/ops-key").read_text() != OLD_SECRET
        listed = shell.run(
            block("reload.md", "holdpoint nodes").text, HOLDPOINT_API_KEY_FILE="secrets/ops-key"
        )
        assert "live" in listed
