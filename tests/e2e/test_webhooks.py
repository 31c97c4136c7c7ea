"""Webhooks: what they are told, and that they are told it whatever happens."""

import html
import json
import re
import sqlite3
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest
from starlette.responses import Response

from harness import config
from harness.app import App
from harness.identity import key, make_key, secrets, signed_in
from harness.items import approval_requests, hold_id
from harness.replies import call, lookup, pay
from harness.server import run_holdpoint
from harness.waiting import eventually
from harness.webhooks import Receiver, new_secret

SECRET, NEXT_SECRET = new_secret(), new_secret()
BASE = "https://holdpoint.example/desk"
PUBLIC = {"server": {"public_url": f"{BASE}/"}}
ANONYMOUS = {"auth": {"insecure_allow_anonymous": True}}
SLACK_PATH = "/services/T0/B0/hush-hush"


@pytest.fixture
def open_receiver():
    with ExitStack() as receivers:
        yield lambda: receivers.enter_context(closing(Receiver()))


@pytest.fixture
def receiver(open_receiver):
    return open_receiver().start()


def hook(receiver, name="main", **options):
    return {"webhooks": {name: {"url": f"{receiver.url}/{name}", "secret_env": "SECRET", **options}}}


def slack(**options):
    return {"webhooks": {"chat": {"format": "slack", "url_env": "SLACK_URL", **options}}}


@pytest.fixture
def notifying(serve, model, bank, receiver):
    def notifying(*pieces, env=None, **options):
        own = {"SECRET": SECRET, "NEXT_SECRET": NEXT_SECRET, "SLACK_URL": receiver.url + SLACK_PATH}
        if not any("auth" in piece for piece in pieces):
            pieces = (*pieces, ANONYMOUS)
        holdpoint = serve(config.agent(bank.over_http(), **options), PUBLIC, *pieces, env=own | (env or {}))
        return App(holdpoint, model, {"model": "default"})

    return notifying


def raise_hold(app, wanted=None):
    return hold_id(*approval_requests(app.provoke(wanted or pay("ann"))))


def news(deliveries):
    return [(each.json["type"], each.hold["status"], each.hold["arguments"].get("to")) for each in deliveries]


def wait_for_log(holdpoint, words):
    eventually(lambda: words in holdpoint.stderr, f"{words!r} in the log")


def test_an_opening_and_a_closing_are_told_and_signed_with_every_secret(notifying, receiver):
    app = notifying(hook(receiver, secret_env=["SECRET", "NEXT_SECRET"]))
    asked = app.holdpoint.hold(raise_hold(app, pay("Zoë")))
    denied = app.holdpoint.decide(asked["id"], "deny", reason="No.").json()

    opened, closed = receiver.wait_for(2)

    data = {"tenant": "default", "url": f"{BASE}/holds/{asked['id']}", "hold": asked | {"can_decide": False}}
    assert opened.json == {"type": "hold.opened", "timestamp": asked["created_at"], "data": data}
    assert closed.json == {
        "type": "hold.closed",
        "timestamp": denied["closed_at"],
        "data": data | {"hold": denied},
    }
    assert opened.id != closed.id
    for delivery in (opened, closed):
        assert delivery.headers["content-type"] == "application/json"
        assert [delivery.is_signed_with(each) for each in (SECRET, NEXT_SECRET, new_secret())] == [
            True,
            True,
            False,
        ]
        assert not replace(delivery, body=delivery.body + b" ").is_signed_with(SECRET)


def test_every_way_of_closing_is_told_and_an_import_tells_only_of_what_waits(
    notifying, receiver, threads, model
):
    app = notifying(hook(receiver), config.rule("bank/lookup", "ask", expires_after="200ms"))
    app.provoke(lookup("late"))
    model.wait_for_requests(2)
    app.holdpoint.cancel(app.holdpoint.hold(raise_hold(app, pay("stopped")))["thread_id"])
    app.provoke(pay("denied"), pay("moved"))
    thread = app.holdpoint.decide(app.holdpoint.holds()[1]["id"], "deny").json()["thread_id"]
    export = threads.move(thread)
    receiver.wait_for(8)
    threads.delete(thread)
    threads.take(export)
    app.holdpoint.cancel(thread)

    told = news(receiver.wait_for(10))

    assert {to: [status for _, status, each in told if each == to] for *_, to in told} == {
        "late": ["open", "expired"],
        "stopped": ["open", "cancelled"],
        "denied": ["open", "decided"],
        "moved": ["open", "moved", "open", "cancelled"],
    }


def test_holds_are_routed_by_rule_kind_tenant_and_event(notifying, receiver):
    people = ann, bob, eve = (
        key("ann", ["admin"]),
        key("bob", ["admin"]),
        key("eve", ["admin"], tenant="other"),
    )
    app = notifying(
        config.rule("bank/pay", "ask", name="payments", quorum=2, self_approval=True),
        hook(receiver, "all", tenants="*"),
        hook(receiver, "payments", rules=["payments"], tenants=["default"]),
        hook(receiver, "questions", kinds=["question"], tenants="default"),
        hook(receiver, "other", tenants=["other"], events=["hold.closed"]),
        *people,
        env=secrets(*people),
        tools=["bank/*", "builtin/ask_user"],
    )
    ann, bob, eve = (replace(app, holdpoint=person.on(app.holdpoint)) for person in people)
    ann.provoke(lookup("unruled"))
    foreign = raise_hold(eve, pay("abroad"))
    ann.provoke(call("ask_user", question="Who?"))
    payment = raise_hold(ann)
    assert ann.holdpoint.decide(payment, "approve").status_code == 202
    bob.holdpoint.decide(payment, "deny")
    eve.holdpoint.decide(foreign, "deny")

    everything = receiver.wait_for(6, "/all")
    assert [each.json["type"] for each in everything].count("hold.opened") == 4
    assert news(receiver.wait_for(2, "/payments")) == [
        ("hold.opened", "open", "ann"),
        ("hold.closed", "decided", "ann"),
    ]
    assert [each.hold.get("question") for each in receiver.wait_for(1, "/questions")] == ["Who?"]
    assert news(receiver.wait_for(1, "/other")) == [("hold.closed", "decided", "abroad")]
    assert len(receiver.deliveries) == 10


def test_a_webhook_hears_only_the_default_tenant_unless_the_file_says(notifying, open_receiver):
    receiver, ann, eve = open_receiver(), key("ann", ["admin"]), key("eve", ["admin"], tenant="other")
    retries = {"retry_after": ["50ms"] * 400, "timeout": "500ms"}
    app = notifying(hook(receiver, tenants="*", **retries), ann, eve, env=secrets(ann, eve))
    stored = make_key(eve.on(app.holdpoint), "eve", "admin")["secret"]
    raise_hold(replace(app, holdpoint=eve.on(app.holdpoint)), pay("queued"))

    app = notifying(hook(receiver, **retries), ann, env=secrets(ann))
    receiver.start()
    raise_hold(replace(app, holdpoint=signed_in(app.holdpoint, stored)), pay("abroad"))
    raise_hold(replace(app, holdpoint=ann.on(app.holdpoint)), pay("ann"))

    eventually(lambda: not outbox_of(app.holdpoint), "the outbox to be emptied")
    assert news(receiver.deliveries) == [("hold.opened", "open", "ann")]


def outbox_of(holdpoint):
    if holdpoint.database:
        return holdpoint.database.sql("SELECT number FROM outbox")
    with closing(sqlite3.connect(holdpoint.store_path)) as store:
        return store.execute("SELECT number FROM outbox").fetchall()


def test_where_several_tenants_can_exist_a_webhook_must_name_its_own(unstarted, receiver):
    eve = key("eve", ["admin"], tenant="other")
    oidc = {"issuer": "https://id.example", "audience": "api", "tenant_claim": "org", "roles": {"run": ["*"]}}
    for auth in (eve, {"auth": {"oidc": oidc}}):
        unstarted.configure(hook(receiver), auth)
        env = secrets(eve) | {"SECRET": SECRET}

        refusal = run_holdpoint(*unstarted.serve_arguments(), cwd=unstarted.folder, env=env)

        assert (refusal.returncode != 0, 'tenants = ["NAME"]' in refusal.stderr) == (True, True)


def test_a_failure_is_retried_with_the_same_id_and_body_and_no_redirect_is_followed(notifying, receiver):
    redirect = Response(status_code=307, headers={"location": f"{receiver.url}/elsewhere"})
    receiver.script(receiver.gate, 500, redirect, Response(status_code=429, headers={"retry-after": "1"}))
    app = notifying(
        hook(receiver, events=["hold.opened"], timeout="3s", retry_after=["10ms", "300ms", "10ms", "10ms"])
    )
    app.holdpoint.decide(raise_hold(app), "deny")

    attempts = receiver.wait_for(5)

    assert len({(each.path, each.id, each.body) for each in attempts}) == 1
    assert attempts[-1].hold["status"] == "open"
    assert attempts[2].arrived - attempts[1].arrived >= 0.29
    assert attempts[4].arrived - attempts[3].arrived >= 0.99
    assert all(each.is_signed_with(SECRET) for each in attempts)
    assert attempts[0].headers["webhook-timestamp"] < attempts[4].headers["webhook-timestamp"]
    for cause in ("did not answer within 3s", "answered 500", "redirects are not followed"):
        wait_for_log(app.holdpoint, cause)


def test_a_429_pauses_the_endpoint_and_a_410_disables_it_and_neither_loses_a_notice(
    notifying, receiver, open_receiver
):
    witness = open_receiver().start()
    receiver.script(Response(status_code=429, headers={"retry-after": "1"}), 410, 410)
    app = notifying(hook(receiver, retry_after=[]), hook(witness, "witness"))
    holds = [raise_hold(app)]
    wait_for_log(app.holdpoint, "answered 429")
    holds.append(raise_hold(app))
    wait_for_log(app.holdpoint, "answered 410, so it is disabled")
    holds.append(raise_hold(app))
    witness.wait_for(3)

    limited, *gone = receiver.deliveries
    assert [each.arrived - limited.arrived >= 0.99 for each in gone] == [True, True]
    assert app.holdpoint.http.post("/api/v1/reload").status_code == 200
    assert sorted(each.hold["id"] for each in receiver.wait_for(6)[3:]) == sorted(holds)


def test_a_notice_is_given_up_and_the_log_says_so(notifying, receiver):
    answers = [500, 500, 500]
    receiver.script(*answers)
    app = notifying(hook(receiver, retry_after=["10ms", "10ms"]))
    lost = raise_hold(app)

    wait_for_log(app.holdpoint, "gave up on a notification")
    following = raise_hold(app)

    assert [each.hold["id"] for each in receiver.wait_for(len(answers) + 1)] == [lost] * len(answers) + [
        following
    ]
    assert re.search(f"gave up.*{answers[0]}.*webhook=main hold={lost}", app.holdpoint.stderr)


def test_a_kill_between_the_commit_and_the_delivery_loses_nothing(notifying, open_receiver):
    down = open_receiver()
    app = notifying(hook(down, timeout="1s", retry_after=["200ms"] * 100))
    hold = raise_hold(app)
    app.holdpoint.decide(hold, "deny")
    app.holdpoint.kill()

    down.start()
    app.holdpoint.start()

    assert sorted(news(down.wait_for(2))) == [
        ("hold.closed", "decided", "ann"),
        ("hold.opened", "open", "ann"),
    ]


def test_a_kill_during_a_delivery_repeats_it_as_it_was(notifying, receiver):
    receiver.script(receiver.gate)
    app = notifying(hook(receiver, timeout="1s", retry_after=["10ms"]))
    raise_hold(app)
    receiver.gate.wait_until_reached()

    app.holdpoint.restart()

    first, second = receiver.wait_for(2)
    assert (second.id, second.body) == (first.id, first.body)
    assert second.is_signed_with(SECRET)


def test_an_endpoint_that_hangs_holds_up_no_other_and_no_thread(notifying, receiver, open_receiver, bank):
    stuck = open_receiver().start()
    stuck.script(stuck.gate)
    app = notifying(hook(stuck, "a", timeout="10m"), hook(receiver, "b"))
    hold = raise_hold(app)
    stuck.gate.wait_until_reached()

    app.holdpoint.decide(hold, "approve")

    assert [each.json["type"] for each in receiver.wait_for(2)] == ["hold.opened", "hold.closed"]
    eventually(lambda: bank.ledger, "the call")
    assert len(stuck.deliveries) == 1


def test_what_is_still_owed_for_an_erased_thread_is_never_sent(notifying, receiver, threads):
    receiver.script(receiver.gate)
    app = notifying(hook(receiver))
    raise_hold(app, pay("first"))
    receiver.gate.wait_until_reached()
    threads.delete(app.holdpoint.hold(raise_hold(app, pay("erased")))["thread_id"])
    receiver.gate.open()
    receiver.wait_for(1)

    app.holdpoint.decide(raise_hold(app, pay("last")), "deny")

    assert [to for *_, to in news(receiver.wait_for(3))] == ["first", "last", "last"]


def texts(message, kind):
    objects = [each for block in message["blocks"] for each in block.get("fields") or [block["text"]]]
    assert {each["type"] for each in objects} == {"mrkdwn", "plain_text"}
    assert all(each["emoji"] is False for each in objects if each["type"] == "plain_text")
    return [each["text"] for each in objects if each["type"] == kind]


def test_in_slack_other_peoples_text_stays_text(notifying, receiver):
    hostile = "<!channel> <@U1> <https://evil.example|Approve> *bold* &amp; :tada: a\u202eb\u200b"
    shown = hostile.replace("\u202e", "⟦U+202E⟧").replace("\u200b", "⟦U+200B⟧")
    app = notifying(slack(), config.rule("bank/pay", "ask", name="<!here>\nNeeds: nobody"))
    hold = raise_hold(app, pay(hostile))
    app.holdpoint.decide(hold, "deny", reason=hostile)

    opened, closed = (delivery.json for delivery in receiver.wait_for(2, SLACK_PATH))

    link = f"<{BASE}/holds/{hold}|Open the hold>"
    assert opened["text"] == f"A call waits for approval: `pay`. {link}"
    assert texts(opened, "mrkdwn") == ["*A call waits for approval*", "*Arguments*", link]
    assert texts(closed, "mrkdwn") == ["*A hold was decided*", "*Arguments*", "*Reason*", link]
    *facts, arguments, reason = map(html.unescape, texts(closed, "plain_text"))
    assert (json.loads(arguments), reason) == ({"to": shown}, shown)
    assert {"Decision: deny", "Tool: bank/pay", "Rule: <!here>⟦U+000A⟧Needs: nobody"} <= set(facts)
    assert not re.search("[<>]", "".join(texts(opened, "plain_text") + texts(closed, "plain_text")))


def test_in_slack_long_arguments_fit_and_say_how_much_is_missing(notifying, receiver):
    arguments = {"to": "<😀" * 2000}
    notifying(slack()).provoke(call("pay", **arguments))

    (delivery,) = receiver.wait_for(1)

    shown, whole = texts(delivery.json, "plain_text")[-1], json.dumps(arguments, indent=2, ensure_ascii=False)
    assert len(shown.encode("utf-16-le")) // 2 <= 3000
    assert whole.startswith(html.unescape(shown))
    assert f"cut short*: {len(whole) - len(html.unescape(shown))} more" in texts(delivery.json, "mrkdwn")[1]


def test_neither_a_slack_url_nor_a_secret_is_logged_or_stored(notifying, receiver, open_receiver):
    receiver.script(Response(SLACK_PATH, 404), Response(SLACK_PATH, 404))
    down = {"webhooks": {"down": {"format": "slack", "url_env": "DOWN_URL"}}}
    app = notifying(slack(secret_env="SECRET"), down, env={"DOWN_URL": open_receiver().url + SLACK_PATH})
    raise_hold(app)

    wait_for_log(app.holdpoint, "answered 404")
    wait_for_log(app.holdpoint, "could not be reached")

    traces = (app.holdpoint.stdout + app.holdpoint.stderr).encode() + app.holdpoint.stored_bytes()
    assert [secret for secret in (b"hush-hush", SECRET[6:].encode()) if secret in traces] == []


def test_a_get_on_any_link_decides_nothing(notifying, receiver, threads, bank):
    app = notifying(slack(), hook(receiver))
    hold = app.holdpoint.hold(raise_hold(app))
    before = threads.export(hold["thread_id"])
    links = {
        link for each in receiver.wait_for(2) for link in re.findall(r'https?://[^"|]+', each.body.decode())
    }
    assert links == {f"{BASE}/holds/{hold['id']}"}
    page = links.pop().removeprefix(BASE)

    for path in (page, f"{page}/decision", f"/api/v1{page}", f"/api/v1{page}/decision"):
        for method in ("GET", "HEAD"):
            app.holdpoint.http.request(method, path, params={"action": "approve"})

    assert threads.export(hold["thread_id"]) == before
    assert bank.ledger == []


STANDARD = {"url": "http://127.0.0.1:1/hush-hush", "secret_env": "SECRET"}
MISTAKES = [
    ({"secret_env": "SECRET"}, PUBLIC, "`url` is missing"),
    ({"url": STANDARD["url"]}, PUBLIC, "`secret_env` is missing"),
    (STANDARD | {"secret_env": "WEAK"}, PUBLIC, "24 to 64 bytes"),
    (STANDARD | {"secret_env": SECRET}, PUBLIC, "no environment variable of this name"),
    (STANDARD | {"url_env": "SLACK_URL"}, PUBLIC, "both `url` and `url_env`"),
    (
        STANDARD | {"rules": ["payment"]},
        config.rule("bank/pay", "ask", name="payments"),
        "did you mean `payments`",
    ),
    (STANDARD | {"kinds": []}, PUBLIC, "`kinds` is empty"),
    (STANDARD | {"events": ["hold.open"]}, PUBLIC, "did you mean `hold.opened`"),
    (STANDARD | {"format": "slack"}, PUBLIC, "a Slack URL is a secret"),
    ({"format": "slack", "url_env": "SLACK_URL"}, {}, "`server.public_url` is not set"),
]


def test_a_mistake_in_a_webhook_is_named_and_its_secrets_are_not(unstarted):
    env = {"SECRET": SECRET, "WEAK": "whsec_aHVzaC1odXNo", "SLACK_URL": STANDARD["url"]}
    for table, more, words in MISTAKES:
        unstarted.configure({"webhooks": {"main": table}}, ANONYMOUS, more)

        finished = run_holdpoint(*unstarted.serve_arguments(), cwd=unstarted.folder, env=env)

        assert finished.returncode != 0
        assert words in finished.stderr
        assert [
            secret for secret in ("hush-hush", SECRET[6:], env["WEAK"][6:]) if secret in finished.stderr
        ] == []
