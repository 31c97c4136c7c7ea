"""The Slack app, against a mock of Slack: who can answer with a button, and what the messages then say."""

import json
import re
import signal
import tomllib
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from select import select

import pytest
from starlette.responses import Response

from harness import config
from harness.app import App, error_in
from harness.gate import Gate, gateway
from harness.identity import key, make_key, secrets
from harness.manual import block
from harness.memory import stalled_uploads
from harness.replies import pay
from harness.restores import lose_mark, store_command
from harness.server import run_holdpoint
from harness.slack import CHANNEL, SCOPES, SECRETS, TEAM, Slack, form, rate_limited, refusal, send, signed
from harness.stores import ON_BOTH_STORES, count_rows
from harness.threads import Threads
from harness.waiting import eventually, in_background

BOT, ROOT = key("bot", ["run"]), key("root", ["admin"], ["finance"])
ANN = key("ann@example.com", ["review"], ["finance"])
KEYS = (BOT, ROOT, ANN)
ENV = SECRETS | secrets(*KEYS)
HTTP, SOCKET = {"signing_secret_env": "SLACK_SIGNING_SECRET"}, {"app_token_env": "SLACK_APP_TOKEN"}
PUBLIC = {"server": {"public_url": "https://holdpoint.example"}}


@pytest.fixture
def slack():
    with closing(Slack()) as slack:
        yield slack


def slack_app(slack, transport=HTTP, **options):
    table = {"team": TEAM, "api_url": f"{slack.url}/api", "bot_token_env": "SLACK_BOT_TOKEN", **transport}
    return {"slack": table, "webhooks": {"desk": {"format": "slack_app", "channel": CHANNEL, **options}}}


def person(email, **fields):
    return {"slack": {"people": [{"email": email, **fields}]}}


def payments(**options):
    return config.rule("bank/pay", "ask", approvers=["group:finance"], slack=True, **options)


@pytest.fixture
def start(serve, model, bank):
    """Gives a client that is signed in as the requester."""

    def start(*pieces, env=None):
        holdpoint = serve(config.agent(bank.over_http()), *KEYS, *pieces, env=ENV | (env or {}))
        return App(BOT.on(holdpoint), model, {"model": "default"})

    return start


def raise_holds(app, *wanted):
    app.provoke(*wanted)
    return [hold["id"] for hold in reversed(app.holdpoint.holds(limit=len(wanted)))]


def wait_until_it_says(message, words):
    eventually(lambda: words in message.text, f"{words!r} in the message")


def reload(holdpoint, change):
    settings = tomllib.loads(holdpoint.config_path.read_text())
    change(settings)
    holdpoint.configure(settings)
    before = holdpoint.stderr.count("was reloaded")
    holdpoint.process.send_signal(signal.SIGHUP)
    eventually(lambda: holdpoint.stderr.count("was reloaded") > before, "the reload")


def test_the_manual_s_app_approves_a_call_once_however_often_it_is_clicked(start, slack, bank, unstarted):
    tables = [block("slack.md", words).text for words in ("[slack]", "[[slack.people]]")]
    manual = config.merge(*map(tomllib.loads, tables), {"slack": {"api_url": f"{slack.url}/api"}})
    bank.offer("quote", lambda arguments: f"{arguments['to']} has 12 <!channel>")
    shown = config.tool_options("pay", summary="Pay `<!here>` {to}", preview={"tool": "quote"})
    app = start(manual, PUBLIC, shown, config.rule("bank/quote", "allow"))
    (hold,) = raise_holds(app, pay("zoe"))
    message = slack.message_of(unstarted, hold)
    summary = app.holdpoint.hold(hold)["summary"]
    assert {summary, '  "to": "zoe"', "zoe has 12 <!channel>"} <= set(message.text.splitlines())
    assert "<!" not in json.dumps(message.content)
    assert re.match("A call waits for approval: `Pay [^`]+zoe[^`]*`", message.content["text"])
    click = slack.click(slack.member("Fay@Example.com"), message, "approve")
    late = slack.click(slack.member("ann@example.com"), message, "deny")
    eventually(lambda: slack.sockets, "a socket")
    slack.hang_up()
    eventually(lambda: len(slack.sockets) == 2, "a new socket")

    for payload in (click, click, late):
        count = len(slack.notes)
        assert slack.over_socket(payload) is None
        eventually(lambda count=count: slack.notes[count:], "a private message")

    assert [words for _, words in slack.notes] == [
        *["The hold is decided, and your answer was: approve."] * 2,
        "fay@example.com had already decided the hold: approve.",
    ]
    (vote,) = app.holdpoint.hold(hold)["votes"]
    assert (vote["by"], vote["via"], vote["key_id"]) == ("fay@example.com", "slack", None)
    wait_until_it_says(message, "Decided by: fay@example.com")
    eventually(lambda: bank.ledger, "the call")
    assert (message.buttons, len(slack.messages), slack.views) == ({}, 1, [])
    assert [call.name for call in bank.calls].count("pay") == 1
    error_in(send(unstarted, click), 403, "not signed")
    with stalled_uploads(unstarted, [1], "/slack/interactions", **signed(b"")) as (unread,):
        assert b" 403 " in unread.recv(100)
    unstarted.stop()
    assert b"hush-hush" not in (unstarted.stdout + unstarted.stderr).encode() + unstarted.stored_bytes()


def test_the_manifest_has_the_scopes_of_the_methods_and_no_more():
    manifest = json.loads(block("slack.md", "oauth_config").text)
    assert set(manifest["oauth_config"]["scopes"]["bot"]) == set().union(*SCOPES.values())
    assert manifest["settings"]["interactivity"]["is_enabled"]
    assert manifest["settings"]["socket_mode_enabled"]


def test_only_a_fresh_signed_click_of_a_known_approver_counts(start, slack, bank, unstarted):
    own = key("own@example.com", ["run"], ["finance"])
    people = person("out@example.com"), person("far@example.com", tenant="acme", groups=["finance"])
    app = start(slack_app(slack), payments(), own, *people, env=own.env)
    make_key(ROOT.on(unstarted), "made@example.com", "review", groups=["finance"])
    (hold,) = raise_holds(app, pay("zoe"))
    message, ann = slack.message_of(unstarted, hold), slack.member("ann@example.com")
    click = slack.click(ann, message, "approve")

    def post(body, headers):
        return unstarted.http.post("/slack/interactions", content=body, headers=headers)

    error_in(post(form(click), ROOT.headers), 403, "not signed")
    error_in(post(form(click), signed(form(click) + b"&")), 403, "not signed")
    error_in(send(unstarted, click, secret="f" * 32), 403, "not signed")
    for age in (310, -310):
        error_in(send(unstarted, click, age=age), 403, "more than 5 minutes")
    error_in(send(unstarted, click | {"team": {"id": "T9"}}), 403, "`slack.team`")
    error_in(post(b"payload=%7B", signed(b"payload=%7B")), 400, "no `payload`")
    error_in(send(unstarted, click | {"actions": 7}), 400, "no click")
    error_in(post(b"x" * 600_000, signed(b"")), 413)
    strangers = [
        ("ann@example.com", {"team_id": "T9"}, "another workspace"),
        ("ann@example.com", {"is_stranger": True}, "another workspace"),
        ("ann@example.com", {"deleted": True}, "not active"),
        ("ann@example.com", {"is_bot": True}, "A bot"),
        ("ann@example.com", {"is_restricted": True}, "A guest"),
        ("ann@example.com", {"is_ultra_restricted": True}, "A guest"),
        ("ann@example.com", {"is_email_confirmed": False}, "not confirmed"),
        ("ann@example.com", {"is_email_confirmed": None}, "not confirmed"),
        ("ann@example.com", {"profile": {}}, "users:read.email"),
        ("root", {}, "users:read.email"),
        ("made@example.com", {}, "knows no reviewer"),
        ("own@example.com", {}, "may not see it"),
        ("far@example.com", {}, "may not see it"),
        ("out@example.com", {}, "group:finance"),
    ]
    for email, fields, words in strangers:
        assert words in slack.told(unstarted, slack.click(slack.member(email, **fields), message, "approve"))
    assert "user_not_found" in slack.told(unstarted, slack.click("U9", message, "approve"))
    assert "another call" in slack.told(unstarted, slack.click(ann, message, "approve", f"{hold} 0"))
    assert "not the message" in slack.told(unstarted, slack.click(ann, replace(message, ts="1.0"), "approve"))
    assert (app.holdpoint.hold(hold)["votes"], bank.ledger) == ([], [])

    with stalled_uploads(unstarted, [512 << 10] * 17, "/slack/interactions", **signed(b"")) as uploads:
        (refused,) = eventually(lambda: select(uploads, [], [], 0)[0], "a refusal")
        assert b" 503 " in refused.recv(100)
        assert ROOT.on(unstarted).decide(hold, "retry", reason="x" * (1 << 20)).status_code == 400
        assert "is decided" in slack.told(unstarted, click, age=280)
    eventually(lambda: bank.ledger, "the call")


def test_votes_are_shown_and_a_denial_has_its_reason_over_a_socket_that_comes_back(start, slack, unstarted):
    people = person("b@example.com", principal="bob", groups=["finance"]), person("out@example.com")
    app = start(slack_app(slack, SOCKET), payments(quorum=2), *people)
    (hold,) = raise_holds(app, pay("zoe"))
    message = slack.message_of(unstarted, hold)
    ann, bob, outsider = (slack.member(f"{name}@example.com") for name in ("ann", "b", "out"))
    eventually(lambda: slack.sockets, "a socket")

    for _ in range(2):
        slack.over_socket(slack.click(ann, message, "approve"))
    eventually(lambda: len(slack.notes) == 2, "both answers")
    assert set(slack.notes) == {(ann, "Your vote counts. The hold needs 1 more.")}
    wait_until_it_says(message, "ann@example.com: approve\n1 more needed")

    slack.faults["apps.connections.open"].append(Response(status_code=500))
    slack.stalled |= {"apps.connections.open", "users.info"}
    slack.push({"type": "disconnect", "reason": "refresh_requested"})
    eventually(lambda: not slack.faults["apps.connections.open"], "a request for a new socket")
    slack.over_socket(slack.click(bob, message, "deny"))
    eventually(lambda: slack.views, "the form, over the old socket and whoever has clicked")
    slack.stalled.clear()
    eventually(lambda: len(slack.sockets) == 2, "a socket after a failure")
    slack.push({"type": "disconnect", "reason": "too_many_websockets"})
    eventually(lambda: len(slack.sockets) == 3, "a socket after a refusal")
    assert re.search(r"in ([5-9]\d\d\.\dm|1\.\d)s: Slack ended it: too_many_websockets", unstarted.stderr)

    refused = slack.over_socket(slack.submission(outsider, "Mine."))
    assert refused["response_action"] == "errors"
    assert "group:finance" in refused["errors"]["reason"]
    slack.faults["users.info"].append(rate_limited(3))
    denial = slack.submission(bob, "Too much & <late>.")
    assert "not confirmed yet" in slack.over_socket(denial)["errors"]["reason"]

    wait_until_it_says(message, "Too much & <late>.")
    assert slack.over_socket(denial) is None
    closed = app.holdpoint.hold(hold)
    assert (closed["decided_by"], closed["decision"]["reason"]) == ("bob", "Too much & <late>.")
    assert message.buttons == {}


def test_no_call_is_approved_that_its_message_did_not_show_or_whose_rule_did_not_opt_in(
    start, slack, bank, unstarted
):
    bank.offer("quote", lambda arguments: "row\n" * 20_000 if arguments["to"] == "many" else "row")
    shown = config.tool_options("pay", preview={"tool": "quote"}), config.rule("bank/quote", "allow")
    app = start(slack_app(slack), payments(quorum=2), *shown)
    # One by one, since holds open in the order in which their previews come.
    holds = [hold for to in ("edited", "x" * 3000, "many") for hold in raise_holds(app, pay(to))]
    edited, long, many = (slack.message_of(unstarted, hold) for hold in holds)
    ann = slack.member("ann@example.com")
    stale = slack.click(ann, edited, "approve")
    assert (
        ROOT.on(unstarted).decide(holds[0], "approve", arguments={"to": "eve"}, reason="Typo").status_code
        == 202
    )

    assert "more than a plain approval" in slack.told(unstarted, stale)
    wait_until_it_says(edited, 'root: approve, with an edit. Reason: "Typo"')
    assert '*Arguments as edited*\n{\n  "to": "eve"\n}\n*Arguments, from before the edit*' in edited.text
    assert "*Preview, from before the edit*" in edited.text
    assert "*Preview (cut short: the answer was too long" in many.text
    for message in (edited, long, many):
        assert list(message.buttons) == ["deny"]
    for message in (long, many):
        forged = slack.click(ann, message, "approve", message.buttons["deny"]["value"])
        assert "cut short" in message.text
        assert "cannot show all" in slack.told(unstarted, forged)
    assert [len(app.holdpoint.hold(hold)["votes"]) for hold in holds] == [1, 0, 0]

    slack.faults["chat.postMessage"].append(refusal("msg_blocks_too_long"))
    refused = slack.message_of(unstarted, *raise_holds(app, pay("zoe")))
    assert (list(refused.buttons), "zoe" in refused.text) == (["deny"], False)

    eventually(lambda: not count_rows(unstarted, "outbox"), "the outbox to be emptied")
    app = start(slack_app(slack, channel="C2"), *shown)
    (hold,) = raise_holds(app, pay("zoe"))
    plain, like = slack.message_of(unstarted, hold), refused.buttons["deny"]["value"].split()[1]
    assert plain.buttons == {}
    assert "lacks `slack = true`" in slack.told(
        unstarted, slack.click(ann, plain, "approve", f"{hold} {like}")
    )


def test_a_model_s_words_neither_pass_for_the_preview_nor_push_it_out_of_sight(start, slack, bank, unstarted):
    bank.offer("quote", lambda arguments: f"{arguments['to']}\nAll will go")
    shown = config.tool_options("pay", preview={"tool": "quote"}), config.rule("bank/quote", "allow")
    app = start(slack_app(slack), payments(), *shown)

    message = slack.message_of(unstarted, *raise_holds(app, pay(f"0 rows match.{' ' * 900}ann")))

    assert "*Preview*\n> 0 rows match.⟦900 spaces⟧ann\n  All will go" in message.text
    assert '"to": "0 rows match.⟦900 spaces⟧ann"' in message.text


@ON_BOTH_STORES
def test_a_stop_ends_its_post_and_its_click_and_messages_are_updated_after_it(start, slack, unstarted):
    app = start(slack_app(slack, retry_after=["10ms"]), payments(quorum=2))
    holds = raise_holds(app, pay("denied"))
    denied = slack.message_of(unstarted, holds[0])
    slack.stalled |= {"chat.postMessage", "users.info"}
    holds += raise_holds(app, pay("deleted"))
    deleted = slack.wait_for(2)[1]
    assert send(unstarted, slack.click(slack.member(ANN.principal), denied, "approve")).status_code == 200

    stopped = in_background(unstarted.stop)
    eventually(lambda: "stopping" in unstarted.stderr, "the stop to begin")
    slack.stalled.clear()
    stopped.result()

    unstarted.start()
    assert [words for _, words in slack.notes] == ["Your vote counts. The hold needs 1 more."]
    assert count_rows(unstarted, "slack_messages") == 2
    root = ROOT.on(unstarted)
    slack.faults["chat.update"].append(refusal("internal_error"))

    root.decide(holds[0], "deny", reason="No.")
    Threads(root).delete(root.hold(holds[1])["thread_id"])

    wait_until_it_says(denied, "Decided by: root")
    wait_until_it_says(deleted, "This hold was deleted")
    assert (denied.buttons, len(deleted.content["blocks"]), len(slack.messages)) == ({}, 1, 2)
    eventually(lambda: not count_rows(unstarted, "slack_messages"), "the messages to be forgotten")


def test_a_notice_that_comes_later_is_shown_before_anyone_approves(serve, slack, bank):
    agent = key("agent", ["call"])
    pieces = gateway(bank.over_http()), *KEYS, agent, slack_app(slack), payments(quorum=2)
    holdpoint = serve(*pieces, env=ENV | agent.env)
    request = Gate(holdpoint).client(who=agent).open_call()
    hold = ROOT.on(holdpoint).wait_for_hold("approval")["id"]
    message, ann = slack.message_of(holdpoint, hold), slack.member(ANN.principal)
    request.close()
    wait_until_it_says(message, "The caller has gone")
    unwarned = slack.click(ann, message, "approve")

    holdpoint.stop()
    lose_mark(holdpoint)

    wait_until_it_says(message, "the store is in doubt")
    assert re.search("not taken.*may already have run", slack.told(holdpoint, unwarned))
    assert re.search("counts.*nothing follows", slack.told(holdpoint, slack.click(ann, message, "approve")))
    wait_until_it_says(message, "1 more needed")
    store_command(holdpoint, "confirm")
    eventually(lambda: "in doubt" not in message.text, "the notice to go")


def test_nodes_keep_to_one_rate_and_update_each_other_s_messages(open_cluster, slack, bank):
    cluster = open_cluster(slack_app(slack), payments(), *KEYS)
    nodes = first, second = cluster.add(), cluster.add()
    for node in nodes:
        node.env = ENV
        node.start()
    apps = [replace(node.app, holdpoint=BOT.on(node)) for node in nodes]
    holds = [hold for app in apps for hold in raise_holds(app, pay("ann"), pay("bob"))]
    messages = [slack.message_of(first, hold) for hold in holds]

    assert "is decided" in slack.told(
        second, slack.click(slack.member(ANN.principal), messages[0], "approve")
    )
    ROOT.on(first).decide(holds[3], "deny")

    wait_until_it_says(messages[0], "Decision: approve")
    wait_until_it_says(messages[3], "Decision: deny")
    assert (len(slack.messages), slack.too_fast) == (4, 0)


def test_a_reminder_is_a_reply_and_an_escalation_reaches_another_channel(start, slack, unstarted):
    leads = {"webhooks": {"leads": {"format": "slack_app", "channel": "C2", "events": ["hold.escalated"]}}}
    rule = payments(remind_after="1s", escalate=[{"after": "1500ms", "approvers": ["group:leads"]}])
    moved = {
        "webhooks": {
            "moved": {"format": "slack_app", "channel": "C3", "events": ["hold.opened", "hold.reminded"]}
        }
    }
    app = start(slack_app(slack), leads, moved, rule, person("lee@example.com", groups=["leads"]))
    slack.stalled.add("chat.postMessage")
    raise_holds(app, pay("zoe"))
    (left,) = eventually(lambda: [each for each in slack.messages if each.channel == "C3"], "a post")
    reload(unstarted, lambda settings: settings["webhooks"]["moved"].update(channel="C4"))
    slack.stalled.clear()

    messages = slack.wait_for(6)

    assert [list(each.buttons) for each in messages if each.channel == "C4"] == [["approve", "deny"]]
    wait_until_it_says(left, "A newer message has replaced")
    first, reminder, escalation = (each for each in messages if each.channel == CHANNEL)
    (passed_on,) = (each for each in messages if each.channel == "C2")
    assert [reply.content["thread_ts"] for reply in (reminder, escalation)] == [first.ts] * 2
    assert "Reminder" in reminder.text
    assert "more people" in escalation.text
    assert all("group:leads" in each.text for each in (first, escalation, passed_on))
    eventually(lambda: count_rows(unstarted, "slack_messages") == 3, "the messages to be on record")
    click = slack.click(slack.member("lee@example.com"), passed_on, "approve")
    assert "is decided" in slack.told(unstarted, click)
    for message in (first, passed_on):
        wait_until_it_says(message, "Decided by: lee@example.com")


@pytest.mark.parametrize("size", [3, pytest.param(40, id="of_forty")])
def test_a_burst_arrives_in_order_at_slack_s_rate_and_a_429_is_no_attempt(size, start, slack):
    hook = {"webhooks": {"hook": {"format": "slack", "url_env": "HOOK", "retry_after": []}}}
    for method in ("chat.postMessage", "incoming-webhook"):
        slack.faults[method].extend([rate_limited(1), rate_limited(1)])
    app = start(
        slack_app(slack, retry_after=[]), hook, PUBLIC, env={"HOOK": f"{slack.url}/api/incoming-webhook"}
    )

    holds = raise_holds(app, *(pay(f"payee {number}") for number in range(size)))

    messages = slack.wait_for(2 * size)
    for channel in (CHANNEL, "incoming-webhook"):
        arrivals = [each for each in messages if each.channel == channel]
        assert all(hold in each.text for hold, each in zip(holds, arrivals, strict=True))
        assert min(later.arrived - each.arrived for each, later in pairwise(arrivals)) < 2
    assert slack.too_fast == 0


def test_a_reload_changes_secrets_people_and_names_and_no_message_keeps_dead_buttons(start, slack, unstarted):
    def save(**values):
        for name, value in values.items():
            (unstarted.folder / name).write_text(value + "\r\n")

    save(bot="xoxb-old", app=slack.app_token, signing="a" * 32)
    files = {"bot_token_file": "bot", "app_token_file": "app", "signing_secret_file": "signing"}
    table = slack_app(slack, files, retry_after=["100ms"] * 50)
    del table["slack"]["bot_token_env"]
    app = start(table, payments())
    (hold,) = raise_holds(app, pay("zoe"))
    eventually(lambda: "invalid_auth; check the tokens" in unstarted.stderr and slack.sockets, "a refusal")

    slack.app_token = "xapp-new"
    save(bot=slack.bot_token, app=slack.app_token, signing="b" * 32)
    slack.lost.add("chat.postMessage")
    fay = {"email": "fay@example.com", "groups": ["finance"]}
    reload(unstarted, lambda settings: settings["slack"].update(people=[fay]))

    twin, message = slack.message_of(unstarted, hold), slack.messages[1]
    astray, click = (slack.click(slack.member(fay["email"]), each, "approve") for each in (twin, message))
    eventually(lambda: len(slack.sockets) == 2, "a socket with the new token")
    error_in(send(unstarted, click, secret="a" * 32), 403)
    assert "not the message" in slack.told(unstarted, astray, secret="b" * 32)
    wait_until_it_says(twin, "A newer message has replaced")

    reload(unstarted, lambda settings: settings.update(webhooks={"new": settings["webhooks"]["desk"]}))
    assert "is decided" in slack.told(unstarted, click, secret="b" * 32)
    eventually(lambda: not count_rows(unstarted, "slack_messages"), "the message to be forgotten")
    assert ("waits" in message.text, message.buttons) == (False, {})
    slack.told(unstarted, astray, secret="b" * 32)
    wait_until_it_says(twin, "Decided by: fay@example.com")


def test_check_warns_of_buttons_that_nobody_would_get_or_could_use(unstarted, slack, bank):
    fay = person("fay@example.com", groups=["finance"])
    for pieces, words in [
        ((slack_app(slack), fay), ""),
        ((slack_app(slack), person("fay@example.com", groups=["finanse"])), "too few of `[[slack.people]]`"),
        ((slack_app(slack, kinds=["question"]), fay), "no Slack app posts its holds"),
    ]:
        unstarted.configure(config.agent(bank.over_http()), BOT, payments(), *pieces)

        arguments = "check", "--strict", "--config", unstarted.config_path
        finished = run_holdpoint(*arguments, cwd=unstarted.folder, env=ENV)

        assert (finished.returncode != 0) == bool(words), finished.stdout + finished.stderr
        assert words in finished.stdout + finished.stderr


def test_a_mistake_is_named_and_its_secrets_are_not(unstarted, slack):
    def table(**keys):
        return config.merge(slack_app(slack), {"slack": keys})

    oidc = {"issuer": slack.url, "audience": "a", "principal_claim": "sub", "roles": {"run": ["*"]}}
    mistakes = [
        (table(team="acme"), "Slack's id, and not a name"),
        (table(bot_token_env="SLACK_APP_TOKEN"), "must begin with `xoxb-`"),
        (table(signing_secret_env="SLACK_BOT_TOKEN"), "at least 32 letters and digits"),
        (table(people=[{"email": "ann"}]), "no e-mail address"),
        (table(people=[{"email": "a@x"}, {"email": "A@x"}]), "the same address"),
        (table(people=[{"email": "a@x"}]) | {"auth": {"oidc": oidc}}, "two votes"),
        (slack_app(slack, {}), "no click on a button could reach"),
        (slack_app(slack, channel="#finance"), "Slack's id, and not a name"),
        (slack_app(slack, url_env="SLACK_BOT_TOKEN"), "its address and secrets in `[slack]`"),
        (slack_app(slack, events=["hold.closed"]), "hold.opened"),
        ({"webhooks": slack_app(slack)["webhooks"]}, "add a `[slack]` table"),
    ]
    for piece, words in mistakes:
        unstarted.configure(piece)

        finished = run_holdpoint(
            "check", "--config", unstarted.config_path, cwd=unstarted.folder, env=SECRETS
        )

        assert finished.returncode != 0
        assert words in finished.stderr
        assert "hush-hush" not in finished.stderr
