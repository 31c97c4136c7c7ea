"""What a node needs of its sessions: commits that wait for the standby, and no pooler that shares them."""

import os
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from harness.app import error_in
from harness.items import approve_all, outline
from harness.postgres import Postgres, find_binaries
from harness.replication import find_pgbouncer, pgbouncer
from harness.replies import pay
from harness.server import run_holdpoint
from harness.waiting import eventually

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1/postgres.sql"


@pytest.fixture
def needs_pgbouncer():
    if not find_pgbouncer():
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing("needs PgBouncer (Debian: apt-get install pgbouncer)")


@pytest.fixture
def own_postgres(postgres):
    with closing(Postgres()) as server:
        yield server


@pytest.mark.parametrize(("before", "later"), [("local", "local"), ("on", "off")])
def test_no_call_is_sent_while_the_synchronous_standby_lacks_its_dispatch(
    own_postgres, open_cluster, bank, before, later
):
    def set_for_all(name, value):
        own_postgres.sql(f"ALTER SYSTEM SET {name} = '{value}'; SELECT pg_reload_conf()")
        eventually(lambda: own_postgres.sql(f"SHOW {name}") == value, f"{name} to change")

    set_for_all("synchronous_commit", before)
    (node,) = open_cluster({"node": {"query_timeout": "1s"}}, on=own_postgres).start(1)
    paused = node.app.provoke(pay("ann"))
    set_for_all("synchronous_commit", later)
    set_for_all("synchronous_standby_names", "absent")
    # A commit waits only once the server has taken the name in.
    probe = "SET synchronous_commit = on; CREATE ROLE probe"
    psql = [find_binaries() / "psql", "--quiet", "--command", probe, own_postgres.url("postgres")]
    with subprocess.Popen(psql, stderr=subprocess.DEVNULL) as waiting:
        is_waiting = "SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        eventually(lambda: waiting.poll() is not None or own_postgres.sql(is_waiting) == "t", "the probe")

        reply, sent = node.app.post(approve_all(paused), after=paused), bank.ledger

        set_for_all("synchronous_standby_names", "")
    error_in(reply, 503)
    assert sent == []


@pytest.mark.usefixtures("needs_pgbouncer")
@pytest.mark.parametrize(
    "settings",
    [
        {"pool_mode": "transaction"},
        {"pool_mode": "transaction", "server_round_robin": 1, "min_pool_size": 2},
        {"pool_mode": "statement"},
    ],
    ids=["transaction", "round robin", "statement"],
)
def test_a_pooler_that_shares_sessions_is_named_and_refused(postgres, open_database, tmp_path, settings):
    database = open_database()
    with pgbouncer(postgres, **settings) as port:
        for command in (["serve", "--listen", "127.0.0.1:0"], ["store", "verify"], ["store", "rewound"]):
            done = run_holdpoint(*command, "--store", database.url_through(port), cwd=tmp_path)

            assert done.returncode == 1
            assert "PgBouncer, in transaction or statement mode" in done.stderr
    assert database.sql("SELECT to_regnamespace('holdpoint')") == ""


@pytest.mark.usefixtures("needs_pgbouncer")
def test_a_pooler_in_session_mode_works(postgres, open_cluster, bank):
    node = open_cluster().add()
    with pgbouncer(postgres, pool_mode="session") as port:
        node.link.redirect(port)
        node.start()
        paused = node.app.provoke(pay("ann"))
        node.restart()

        assert outline(node.app.send(approve_all(paused), after=paused)) == ["completed pay ann", "say Done."]
    assert bank.ledger == ["pay ann"]


def test_a_schema_is_not_upgraded_under_a_node_that_could_not_read_it(open_cluster):
    node = open_cluster().add()
    node.database.sql(FORMAT_1.read_text())
    # All that the database knows of a node is that it listens.
    psql = [find_binaries() / "psql", "--quiet", node.database.url]
    with subprocess.Popen(psql, stdin=subprocess.PIPE, text=True) as older:
        older.stdin.write("LISTEN holdpoint\n\\g\n")
        older.stdin.flush()
        listens = (
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query ^@ 'LISTEN'"
        )
        eventually(lambda: node.database.sql(listens) == "1", "the older node to listen")

        done = run_holdpoint(*node.serve_arguments(), cwd=node.folder)

    assert (done.returncode, node.database.sql("SELECT version FROM deployment")) == (1, "1")
    assert "stop them all first" in done.stderr
