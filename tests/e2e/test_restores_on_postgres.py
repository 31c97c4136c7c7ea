"""A database that has gone back in time, or may have: dumps, recovery to a point, and failovers."""

from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from harness.app import error_in
from harness.cluster import Node
from harness.items import approve_all, outline
from harness.postgres import Postgres
from harness.replication import BaseBackup, dump
from harness.replies import pay
from harness.restores import is_in_doubt, store_actions, store_command
from harness.waiting import eventually


@pytest.fixture
def servers(postgres):
    """It closes the servers that it is given."""
    with ExitStack() as stack:
        yield lambda server: stack.enter_context(closing(server))


@pytest.fixture
def primary(servers) -> Postgres:
    return servers(Postgres(wal_keep_size="64MB"))


def fail_over(nodes: list[Node], primary: Postgres, successor: Postgres) -> None:
    primary.stop(crash=True)
    for node in nodes:
        node.link.redirect(successor.port)


def wait_until_acquainted(nodes: list[Node]) -> None:
    for node in nodes:
        eventually(lambda node=node: "another node is running" in node.stderr, "the nodes to meet")


def assert_is_rewound(node: Node, paused, bank) -> None:
    unknown = node.wait_for_hold("unknown_outcome")
    error_in(node.app.post(approve_all(paused), after=paused), 409, unknown["id"], code="hold_rewound")
    assert (bank.ledger, is_in_doubt(node)) == (["pay ann"], False)
    assert "problems 0" in store_command(node, "verify")


def assert_is_in_doubt_until_declared_rewound(node: Node, paused, bank) -> None:
    assert is_in_doubt(node)
    assert node.app.send(approve_all(paused), after=paused).incomplete_details.reason == "suspended"
    store_command(node, "rewound")
    assert "gone back in time" in node.wait_for_hold("unknown_outcome")["reason"]
    assert (bank.ledger, is_in_doubt(node)) == (["pay ann"], False)
    assert store_actions(node) == ["store_in_doubt", "store_rewound"]


@pytest.mark.parametrize(
    ("target", "options"),
    [("another database", []), ("the same database", ["--clean"]), ("the same tables", ["--data-only"])],
)
def test_a_restored_dump_is_in_doubt(open_cluster, open_database, bank, target, options):
    (node,) = open_cluster().start(1)
    database, paused = node.database, node.app.provoke(pay("ann"))
    backup = dump(database, *options)
    node.app.send(approve_all(paused), after=paused)
    node.kill()

    if target == "another database":
        database = open_database()
        node.store = database.url
    elif target == "the same tables":
        tables = database.sql(
            "SELECT string_agg(tablename, ',') FROM pg_tables WHERE schemaname = 'holdpoint'"
        )
        backup = f"TRUNCATE {tables}; SET session_replication_role = replica; {backup}"
    database.sql(backup)
    node.start()

    assert_is_in_doubt_until_declared_rewound(node, paused, bank)


def test_a_node_that_runs_while_a_dump_is_restored_under_it_sees_the_loss(open_cluster, bank):
    (node,) = open_cluster().start(1)
    paused = node.app.provoke(pay("ann"))
    backup = dump(node.database, "--clean")
    node.app.send(approve_all(paused), after=paused)

    node.link.cut()
    node.database.sql(backup)
    node.link.mend()

    eventually(lambda: node.readiness() == 200, "the node to be back")
    assert_is_rewound(node, paused, bank)


def test_a_recovery_to_a_point_in_time_is_in_doubt(primary, servers, open_cluster, bank):
    (node,) = open_cluster(on=primary).start(1)
    recovered = servers(BaseBackup(primary))
    paused = node.app.provoke(pay("ann"))
    primary.sql("SELECT pg_create_restore_point('before')")
    node.app.send(approve_all(paused), after=paused)
    node.kill()

    recovered.recover_to("before")
    fail_over([node], primary, recovered)
    node.start()

    assert_is_in_doubt_until_declared_rewound(node, paused, bank)


def test_a_base_backup_that_is_started_without_recovery_is_in_doubt(primary, servers, open_cluster, bank):
    (node,) = open_cluster(on=primary).start(1)
    paused = node.app.provoke(pay("ann"))
    backup = servers(BaseBackup(primary))
    node.app.send(approve_all(paused), after=paused)
    node.kill()

    backup.start()
    fail_over([node], primary, backup)
    node.start()

    assert_is_in_doubt_until_declared_rewound(node, paused, bank)


@pytest.mark.parametrize("witness", ["stays", "dies"])
def test_a_replica_that_lagged_is_rewound_if_a_node_saw_more_and_else_in_doubt(
    primary, servers, open_cluster, bank, witness
):
    payer, other = nodes = open_cluster(on=primary).start(2)
    replica, paused = servers(BaseBackup(primary)), payer.app.provoke(pay("ann"))
    replica.follow()
    replica.fall_behind()
    wait_until_acquainted(nodes)
    # So that it alone cannot tell that anything is lost.
    other.link.cut()
    payer.app.send(approve_all(paused), after=paused)
    if witness == "dies":
        payer.kill()

    replica.promote()
    fail_over(nodes, primary, replica)
    other.link.mend()

    eventually(lambda: other.readiness() == 200, "the node to be back")
    if witness == "dies":
        assert_is_in_doubt_until_declared_rewound(other, paused, bank)
    else:
        assert_is_rewound(other, paused, bank)
        assert store_actions(other) == ["store_in_doubt", "store_rewound"]


def test_a_failover_that_lost_nothing_needs_no_operator(primary, servers, open_cluster, bank):
    first, second = nodes = open_cluster(on=primary).start(2)
    replica, paused = servers(BaseBackup(primary)), first.app.provoke(pay("ann"))
    replica.follow()
    wait_until_acquainted(nodes)
    replica.catch_up()

    replica.promote()
    fail_over(nodes, primary, replica)

    eventually(lambda: second.readiness() == 200 and not is_in_doubt(second), "the nodes to agree")
    assert outline(second.app.send(approve_all(paused), after=paused)) == ["completed pay ann", "say Done."]
    assert (bank.ledger, store_actions(second)) == (["pay ann"], ["store_in_doubt", "store_confirmed"])


def test_every_node_obeys_the_operator_at_once(open_cluster, bank):
    first, second = open_cluster().start(2)
    paused = first.app.provoke(pay("ann"))

    store_command(first, "rewound")

    for node in (second, first):
        error_in(node.app.post(approve_all(paused), after=paused), 409, code="hold_rewound")
    assert (len(first.holds(status="open")), bank.ledger) == (1, [])


def test_restarts_crashes_and_vacuums_raise_no_alarm_even_without_privileges(primary, open_cluster, bank):
    node = open_cluster(on=primary).add()
    primary.sql(f"CREATE ROLE plain LOGIN PASSWORD '{primary.password}'")
    primary.sql(f"ALTER DATABASE {node.database.name} OWNER TO plain")
    node.store = node.store.replace("//holdpoint:", "//plain:")
    node.start()
    paused = node.app.provoke(pay("ann"))
    assert (
        node.database.sql("SELECT place[1] IS NOT NULL, place[2], place[3] FROM continuity") == "t|00000001|"
    )

    primary.restart(crash=True)
    node.database.sql("VACUUM FREEZE; VACUUM FULL")
    eventually(lambda: node.readiness() == 200, "the node to be back")
    node.kill()
    primary.restart()
    node.start()

    assert outline(node.app.send(approve_all(paused), after=paused)) == ["completed pay ann", "say Done."]
    assert (bank.ledger, store_actions(node)) == (["pay ann"], [])


def test_a_copy_from_sqlite_raises_no_alarm(serve_agent, open_cluster, bank):
    app, node = serve_agent(), open_cluster().add()
    paused = app.provoke(pay("ann"))
    app.holdpoint.kill()

    store_command(app.holdpoint, "copy", node.store)

    node.start()
    replace(app, holdpoint=node).send(approve_all(paused), after=paused)
    assert (bank.ledger, store_actions(node)) == (["pay ann"], [])
