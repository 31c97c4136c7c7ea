"""`holdpoint store copy`, `backup` and `verify`."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from harness import config
from harness.app import App
from harness.identity import key, secrets, signed_in
from harness.items import approval_requests, approve_all, outline
from harness.replies import pay, slow_pay
from harness.restores import store_command
from harness.server import Holdpoint, run_holdpoint
from harness.threads import Threads, ok
from harness.waiting import eventually
from harness.webhooks import Receiver, new_secret


def store(*arguments, server: Holdpoint, status: int = 0) -> str:
    return store_command(server, *arguments, status=status)


def refusal_to_serve(server: Holdpoint) -> str:
    done = run_holdpoint(*server.serve_arguments(), cwd=server.folder, env=server.env)
    assert done.returncode == 1
    return done.stderr


def test_a_copy_brings_holds_forks_keys_audit_and_notices_and_retires_the_file(
    serve, model, bank, open_database
):
    admin, database = key("ad\\0min", ["admin"]), open_database()
    with closing(Receiver()) as receiver:
        hook = {
            "webhooks": {"main": {"url": receiver.url, "secret_env": "SECRET", "events": ["hold.opened"]}}
        }
        env = secrets(admin) | {"SECRET": new_secret()}
        server = serve(config.agent(bank.over_http()), admin, hook, env=env)
        old = admin.on(server)
        app = App(old, model, {"model": "default"})
        first = app.provoke(pay("a\0nn"))
        app.send(approve_all(first), after=first)
        fork = Threads(old).fork(Threads(old).newest())
        paused = app.provoke(pay("bob"))
        made = old.http.post("/api/v1/keys", json={"principal": "eve", "roles": ["admin"]}).json()
        routes = ["/api/v1/holds", "/api/v1/audit", "/api/v1/keys", "/api/v1/threads"]
        before = [ok(old.http.get(route)) for route in [*routes, f"/api/v1/threads/{fork['id']}"]]

        assert "another Holdpoint process is using it" in store("copy", database.url, server=server, status=1)
        server.kill()
        with closing(sqlite3.connect(server.store_path)) as file, file:
            file.execute("UPDATE outbox SET due_at = 0")
        said = store("copy", database.url, server=server)

        assert "holds: 2 of 2 rows" in said
        assert "threads 3, running 0, open holds 1, problems 0" in said
        assert database.server.password not in said
        assert "has been copied to postgres://127.0.0.1" in refusal_to_serve(server)
        for again in (database, open_database()):
            assert "already" in store("copy", again.url, server=server, status=1)

        server.store = database.url
        receiver.start()
        server.start()
        new = signed_in(server, made["secret"])
        assert [ok(admin.on(server).http.get(route)) for route in routes] == before[:-1]
        assert Threads(admin.on(server)).show(fork["id"]) == before[-1]
        assert len({delivery.hold["id"] for delivery in receiver.wait_for(2)}) == 2
        app = App(new, model, {"model": "default"})
        assert outline(app.send(approve_all(paused), after=paused)) == ["completed pay bob", "say Done."]
        (newest,) = approval_requests(app.provoke(pay("cy")))
        assert new.holds()[0] == new.hold(newest.id)
        assert bank.ledger == ["pay a\0nn", "pay bob"]


def test_a_copy_to_a_database_in_use_is_refused_and_changes_neither(app, open_cluster):
    paused = app.provoke(pay("ann"))
    (node,) = open_cluster().start(1)
    node.app.send("Hello.")
    rows = node.database.dump()
    app.holdpoint.kill()

    assert "copy to an empty one" in store("copy", node.store, server=app.holdpoint, status=1)

    app.holdpoint.start()
    assert (app.retrieve(paused.id), node.database.dump()) == (paused, rows)


def test_a_copy_that_is_cut_off_at_its_commit_is_live_nowhere_and_can_be_run_again(app, open_cluster):
    app.provoke(pay("ann"))
    app.holdpoint.kill()
    node = open_cluster().add()
    # The first is the migration's.
    node.link.lose("request", b"COMMIT", skip=1)

    assert "run this again" in store("copy", node.store, server=app.holdpoint, status=1)

    assert node.database.dump() == b""
    assert "has been copied" in refusal_to_serve(app.holdpoint)
    assert "open holds 1, problems 0" in store("copy", node.store, server=app.holdpoint)


def test_a_backup_of_a_live_store_can_be_served(app, bank, tmp_path):
    server, backup = app.holdpoint, tmp_path / "backup.db"
    paused = app.provoke(pay("ann"))
    server.decide(approval_requests(app.provoke(slow_pay("bob")))[0].id, "approve")
    bank.gate.wait_until_reached()

    assert "threads 2, running 1, open holds 1, problems 0" in store("backup", backup, server=server)

    assert backup.stat().st_mode & 0o077 == 0
    assert "exists already" in store("backup", backup, server=server, status=1)
    server.kill()
    server.store = shutil.copy(backup, tmp_path / "restored.db")
    server.start()
    assert app.retrieve(paused.id) == paused
    eventually(
        lambda: len(server.holds(status="open", kind="unknown_outcome")) == 2, "both calls to be unknown"
    )
    assert bank.ledger == ["slow_pay bob"]


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["verify"], "there is no store there"),
        (["backup", "backup.db"], "there is no store there"),
        (["backup", "postgres://me:hunter2@127.0.0.1/a"], "a backup is a file"),
        (["copy", "other.db"], "from a SQLite file to a postgres:// URL"),
    ],
)
def test_a_mistake_is_named_and_creates_nothing(unstarted, arguments, saying):
    said = store(*arguments, server=unstarted, status=1)

    assert saying in said
    assert "hunter2" not in said
    assert list(unstarted.folder.iterdir()) == [unstarted.config_path]


DAMAGE = {
    "UPDATE holds SET status = 'decided' WHERE status = 'open'": "approval open",
    "UPDATE threads SET status = 'idle'": 'the index lacks "status waiting"',
    "DELETE FROM audit": "the audit trail lacks",
    "DELETE FROM names": 'the index lacks "name ',
    "UPDATE definitions SET body = '{}'": "is missing or damaged",
    "DELETE FROM pins": "is not pinned",
    "UPDATE records SET body = '[' WHERE position = 0": "its records are damaged",
    "DELETE FROM threads": "the table records has rows of",
}


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_verify_passes_a_live_store_and_names_each_kind_of_damage(request, unstarted, model, bank, kind):
    database = request.getfixturevalue("open_database")() if kind == "postgres" else None
    unstarted.store = database.url if database else unstarted.store_path
    app = request.getfixturevalue("serve_agent")(config.rule("bank/pay", "ask", expires_after="1d"))
    first = app.provoke(pay("ann"), pay("bob"), extra_headers={"Idempotency-Key": "once"})
    app.send(approve_all(first)[:1], after=first)

    assert "threads 1, running 0, open holds 1, problems 0" in store("verify", server=unstarted)

    unstarted.kill()
    for statement, saying in DAMAGE.items():
        if database:
            database.sql(statement)
        else:
            with closing(sqlite3.connect(unstarted.store_path)) as file, file:
                file.execute(statement)
        assert saying in store("verify", server=unstarted, status=1), statement
