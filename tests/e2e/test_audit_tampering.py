"""Whoever can write to the store, or to an export, cannot change the audit trail unseen."""

import base64
import hashlib
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import jwt
import pytest

from harness import config
from harness.audit import erase, trail
from harness.cli import FAILED, INVALID, Cli
from harness.replies import pay
from harness.restores import back_up, restore, store_command
from harness.server import run_holdpoint
from harness.stores import ON_BOTH_STORES, change_rows, select
from harness.threads import Threads, ok
from harness.waiting import at_once, eventually
from harness.webhooks import Receiver, new_secret

ALLOW = config.rule("bank/pay", "allow", when="args.amount < 50")
COLUMNS = (
    "tenant, thread, position, time, action, is_vote, principal, via, hold, kind, tool, rule, key_id, call"
)
COLUMNS += ", outcome, attempt, is_migrated, digest, serial, last_seal, signed_by, signature, salt, content"


def sealed(server):
    """Waits until the server has sealed its entries unasked."""
    unsealed = "SELECT count(*) FROM audit WHERE number > (SELECT coalesce(max(last), 0) FROM audit_seals)"
    eventually(lambda: select(server, unsealed) == 0, "a seal")


def approve(app, amount=980):
    """Gives the id of the approval's entry."""
    app.provoke(pay("ann", amount=amount))
    hold = app.holdpoint.decide(app.holdpoint.holds()[0]["id"], "approve").json()
    Threads(app.holdpoint).wait_until(hold["thread_id"], "idle")
    return trail(app.holdpoint, hold_id=hold["id"])[0]["id"]


def three_seals(app):
    """Gives the id of an approval in the middle one. An outcome of it is the next entry."""
    ids = []
    for amount in 100, 980, 300:
        ids.append(approve(app, amount))
        Cli(app.holdpoint)("audit", "checkpoint")
    return ids[1]


def copy_of(number, as_number):
    original = f"SELECT {as_number}, {COLUMNS} FROM audit WHERE number = {number}"
    return f"INSERT INTO audit (number, {COLUMNS}) {original}"


def edits(n):
    """Statements that tamper with entry `n` or its thread's log, and what `store verify` says of each."""
    row, changed = f"WHERE number = {n}", f"audit entry {n} has been changed"
    of_thread = f"WHERE thread = (SELECT thread FROM audit {row})"
    log = ("UPDATE records SET body = replace(body, '{}', '{}') " + of_thread).format
    swap = [(n, -1), (n + 1, n), (-1, n + 1)]
    return {
        f"UPDATE audit SET principal = 'mallory' {row}": changed,
        f"UPDATE audit SET tenant = 'other' {row}": changed,
        f"UPDATE audit SET thread = 'thread_' || upper(substr(thread, 8)) {row}": changed,
        f"UPDATE audit SET outcome = 'lost', hold = 'x' {row}": changed,
        f"UPDATE audit SET content = replace(content, '980', '98') {row}": f"{changed}: its content",
        f"UPDATE audit SET content = NULL, salt = NULL {row}": f"audit entry {n} has lost its content",
        f"UPDATE audit SET signature = NULL, is_migrated = true {row}": f"audit entry {n} is not signed",
        f"DELETE FROM audit {row}": f"audit entry {n} has been removed",
        f"DELETE FROM audit_seals WHERE {n} BETWEEN first AND last": "the chain is broken between",
        ";".join(
            f"UPDATE audit SET number = {to} WHERE number = {at}" for at, to in swap
        ): f"sealed as entry {n}",
        copy_of(n, 0): "audit entry 0 was inserted",
        copy_of(n, 99): "audit entry 99 was inserted: it is a copy",
        log('"amount":980', '"amount":98'): f"audit entry {n} differ in the arguments",
        log(
            '"principal":"local","via":"api"', '"principal":"ann","via":"api"'
        ): f"entry {n} differ in who acted",
    }


@ON_BOTH_STORES
def test_store_verify_names_each_edit(serve_agent):
    app = serve_agent()
    server, n = app.holdpoint, three_seals(app)
    assert "unsealed 0" in store_command(server, "verify")
    server.stop()
    tables = "audit", "audit_seals", "records"
    change_rows(server, ";".join(f"CREATE TABLE old_{table} AS SELECT * FROM {table}" for table in tables))
    undo = ";".join(f"DELETE FROM {table}; INSERT INTO {table} SELECT * FROM old_{table}" for table in tables)

    for statement, saying in edits(n).items():
        change_rows(server, statement)
        assert saying in store_command(server, "verify", status=1), statement
        change_rows(server, undo)

    assert "problems 0" in store_command(server, "verify")


@ON_BOTH_STORES
def test_store_verify_names_a_grant_that_was_widened(serve_agent, threads):
    app = serve_agent()
    app.provoke(pay("ann", amount=5))
    server, grant = app.holdpoint, {"scope": "caller", "vary": {"amount": "at_most"}}
    hold = ok(server.decide(server.holds()[0]["id"], "approve", grant=grant))
    threads.wait_until(hold["thread_id"], "idle")
    assert "problems 0" in store_command(server, "verify")
    widen = """UPDATE {} SET body = replace(body, '"at_most",5]', '"at_most",5000]')""".format

    change_rows(server, widen("grants"))
    assert f"the index and the log differ in the grant {hold['id']}" in store_command(
        server, "verify", status=1
    )
    change_rows(server, widen("records"))
    assert "differ in the grant\n" in store_command(server, "verify", status=1)
    for table in "grants", "records":
        change_rows(server, f"""UPDATE {table} SET body = replace(body, '"at_most",5000]', '"at_most",5]')""")


@ON_BOTH_STORES
def test_retention_erases_nothing_on_the_word_of_an_edited_row(serve_agent, threads):
    app = serve_agent({"server": {"unstored_retention": "50ms"}})
    server, numbers = app.holdpoint, [approve(app) for _ in range(3)]
    live, deleted, removed = (entry["thread_id"] for entry in trail(server))
    threads.delete(deleted)
    remove = [
        f"DELETE FROM {table} WHERE thread = '{removed}'" for table in ("records", "holds", "names", "pins")
    ]
    change_rows(
        server,
        f"""{";".join(remove)}; DELETE FROM threads WHERE id = '{removed}';
        INSERT INTO deleted_threads VALUES ('{removed}', 'default', true, 0);
        UPDATE threads SET unstored = true, updated_at = 0;
        UPDATE deleted_threads SET unstored = true, updated_at = 0""",
    )
    app.provoke(pay("bob"), store=False)

    eventually(lambda: not server.holds(status="open"), "a sweep of the threads")
    eventually(lambda: not select(server, "SELECT count(*) FROM deleted_threads WHERE unstored"), "a sweep")

    assert [entry["id"] for entry in trail(server, action="approve") if not entry["erased"]] == numbers
    found = store_command(server, "verify", status=1)
    assert f'{live}: the index has "unstored"' in found
    assert (f"{removed}: it is gone" in found, deleted in found) == (True, False)
    # A database is verified after each test.
    threads.delete(live)
    ok(erase(server, removed))


def test_retention_does_not_excuse_an_entry_that_was_disguised_from_it(serve_agent, threads):
    app = serve_agent({"server": {"unstored_retention": "50ms"}})
    server, n = app.holdpoint, approve(app)
    threads.delete(threads.newest())
    change_rows(
        server,
        f"""UPDATE audit SET detail = '{{"unstored":true}}' WHERE number = {n};
        UPDATE deleted_threads SET unstored = true""",
    )
    eventually(lambda: trail(server, action="erase"), "the erasure")
    change_rows(server, f"UPDATE audit SET detail = NULL WHERE number = {n}")

    assert f"audit entry {n} has lost its content" in store_command(server, "verify", status=1)


def test_the_saved_bodies_of_the_routes_serve_as_keys_and_checkpoints(app):
    approve(app)
    server, cli = app.holdpoint, Cli(app.holdpoint)
    keys, checkpoints, export = (server.folder / name for name in ("keys", "checkpoints", "export"))
    for file in keys, checkpoints, export:
        query = {"format": "signed"} if file == export else {}
        file.write_bytes(server.http.get(f"/api/v1/audit/{file.name}", params=query).content)
    trust = "--key", keys, "--checkpoint", checkpoints

    assert "checkpoints 1, problems 0" in cli("audit", "verify", export, *trust).out
    keys.write_text(keys.read_text(), encoding="utf-16")
    assert "it is UTF-16; save it as UTF-8" in cli("audit", "verify", export, *trust, status=INVALID).err


def test_a_server_blesses_nothing_that_was_done_while_it_was_down(serve_agent):
    app = serve_agent()
    server, n = app.holdpoint, three_seals(app)
    server.kill()
    # Without their seals, the rows look as if they were still waiting for one.
    change_rows(
        server,
        f"""DELETE FROM audit_seals WHERE last >= {n};
        DELETE FROM audit WHERE number = {n + 1};
        UPDATE audit SET principal = 'mallory' WHERE number = {n};
        INSERT INTO audit (number, tenant, thread, position, time, action, is_vote, principal, is_migrated)
            VALUES (50, 'default', 'thread_{"0" * 24}', 1, 1, 'approve', 0, 'mallory', 1);
        INSERT INTO audit_backlog VALUES ('thread_{"0" * 24}', 'default')""",
    )
    assert "upgrade of the audit trail is unfinished" in store_command(server, "verify", status=1)

    server.start()
    sealed(server)

    said = store_command(server, "verify", status=1)
    assert f"audit entry {n} has been changed" in said
    assert "follows a seal of" in said
    assert "audit entry 50 was inserted: it poses as one from before the upgrade" in said


def verify_export(server, lines, *flags, status=FAILED):
    """It gets an address at which nothing listens."""
    key = ["--key", f"{server.store_path}.audit-key.pub"]
    printed = Cli(server, {"HOLDPOINT_URL": "none"})(
        "audit", "verify", "-", *flags or key, input="".join(lines), status=status
    )
    return printed.out + printed.err


@pytest.fixture
def local(serve_agent):
    return serve_agent(ALLOW)


def test_an_export_verifies_offline_even_after_an_erasure_and_names_each_edit(local):
    server, n = local.holdpoint, three_seals(local)
    local.provoke(pay("x" * 20_000 + "\u202e", amount=1))
    erase(server, trail(server, action="approve")[0]["thread_id"])
    cli = Cli(server)
    lines = cli("audit", "--export", "signed").out.splitlines(True)
    (checkpoints := server.folder / "checkpoints").write_text(cli("audit", "checkpoint").out)
    flags = "--key", cli("audit", "key").out.strip(), "--checkpoint", checkpoints
    at = next(index for index, line in enumerate(lines) if json.loads(line).get("id") == n)
    before, entry, outcome, after = lines[:at], lines[at], lines[at + 1], lines[at + 2 :]

    resaved = ["\ufeff", *(json.dumps(json.loads(line), sort_keys=True) + "\r\n" for line in lines)]
    assert "erased 1, unsealed 0" in verify_export(server, resaved, *flags, status=0)
    blanked = json.dumps(
        json.loads(entry)
        | {
            "content": None,
            "erased_by": next(filter(None, (json.loads(line).get("erased_by") for line in lines))),
        }
    )
    for edited, saying in [
        ([entry.replace('"local"', '"ann"'), outcome], f"entry {n} has been changed or forged"),
        ([entry.replace(":980", ":98"), outcome], f"entry {n} has been changed: its content"),
        ([blanked + "\n", outcome], f"entry {n} has lost its content"),
        ([outcome], f"entry {n} has been removed"),
        ([outcome, entry], f"entry {n} is out of order"),
        ([entry, entry, outcome], f"entry {n} is out of order"),
        ([entry[:50] + "\n", outcome], f"line {at + 1} is neither"),
    ]:
        assert saying in verify_export(server, before + edited + after), saying
    cut_off = lines[: max(index for index, line in enumerate(lines) if "seal" in json.loads(line))]
    assert "Only --checkpoint" in verify_export(server, cut_off, status=0)
    assert "is cut off: a checkpoint covers entry" in verify_export(server, cut_off, *flags)
    assert "--export signed" in verify_export(server, cli("audit", "--export").out, status=INVALID)
    assert "takes no filter" in cli("audit", "--export", "signed", "--action", "deny", status=INVALID).err


def test_another_jose_library_verifies_seals_and_entries(local):
    server = local.holdpoint
    approve(local)
    key = jwt.PyJWKSet.from_dict(server.http.get("/api/v1/audit/keys").json()).keys[0]
    lines = [json.loads(line) for line in server.http.get("/api/v1/audit/export?format=signed").iter_lines()]

    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    def compact(value):
        return encode(json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode())

    listed = dict(
        each for line in lines if "seal" in line for each in jwt.decode(line["seal"], key)["entries"]
    )
    (line,) = (line for line in lines if "content" in line)
    header = {"alg": "EdDSA", "kid": line["signed_by"]}
    entry = jwt.decode(f"{compact(header)}.{compact(line['entry'])}.{line['signature']}", key)
    assert entry["digest"] == encode(hashlib.sha256((line["salt"] + line["content"]).encode()).digest())
    assert listed[line["id"]] == encode(hashlib.sha256(line["signature"].encode()).digest())


def test_keys_are_rotated_or_lost_and_a_strangers_is_not_trusted(local, tmp_path):
    server, key_file = local.holdpoint, Path(f"{local.holdpoint.store_path}.audit-key")
    approve(local)
    assert key_file.stat().st_mode & 0o077 == 0
    assert key_file.read_text().splitlines()[1].encode() not in server.stored_bytes()

    # Killed before its seal, and the key is gone too.
    server.kill()
    key_file.unlink()
    server.start()
    approve(local)
    assert len(Cli(server)("audit", "key").out.split()) == 2
    assert "problems 0" in store_command(server, "verify")

    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", tmp_path / "other"], check=True)
    server.env = {"HOLDPOINT_AUDIT_KEY_FILE": str(tmp_path / "other")}
    server.kill()
    change_rows(server, "DELETE FROM audit_seals; DELETE FROM audit; DELETE FROM threads")
    server.start()
    approve(local)
    assert f"the key {Cli(server)('audit', 'key').out.strip()} is not trusted" in store_command(
        server, "verify", status=1
    )

    server.kill()
    (tmp_path / "other").write_text("not a key")
    refusal = run_holdpoint(*server.serve_arguments(), cwd=tmp_path, env=server.env).stderr
    assert "other: it is not an Ed25519 private key" in refusal


def test_a_restore_verifies_but_not_against_the_checkpoint_that_a_webhook_got(serve_agent, serve, bank):
    app = serve_agent()
    approve(app)
    server = app.holdpoint
    backup = back_up(server)
    approve(app)
    server.stop()
    lost = select(server, "SELECT max(number) FROM audit")
    with closing(Receiver().start()) as receiver:
        hooks = {"holds": {"url": f"{receiver.url}/holds", "secret_env": "SECRET"}}
        hooks["log"] = hooks["holds"] | {"url": receiver.url, "events": ["audit.checkpoint"]}
        serve(config.agent(bank.over_http()), {"webhooks": hooks}, env={"SECRET": (secret := new_secret())})
        delivery = eventually(
            lambda: next((each for each in receiver.at("/") if each.json["data"]["tenant"]), None),
            "a checkpoint",
        )
        assert (delivery.json["data"]["last_id"], delivery.is_signed_with(secret)) == (lost, True)
        assert not [each for each in receiver.at("/holds") if each.json["type"] == "audit.checkpoint"]
    (checkpoint := server.folder / "checkpoint.json").write_bytes(delivery.body)
    assert "checkpoints 1" in store_command(server, "verify", "--checkpoint", checkpoint)

    restore(server, backup)

    assert "problems 0" in store_command(server, "verify")
    assert f"covers entry {lost}" in store_command(server, "verify", "--checkpoint", checkpoint, status=1)


def start_apart(cluster, count):
    """Nodes that share no disk."""
    nodes = [cluster.add() for _ in range(count)]
    for node in nodes:
        node.env = {"HOME": str(node.folder), "XDG_STATE_HOME": ""}
    at_once(*(node.start for node in nodes))
    return nodes


def test_three_nodes_with_a_key_each_keep_one_chain(open_cluster):
    nodes = start_apart(open_cluster(ALLOW), 3)
    keys = [Cli(node)("audit", "key").out.strip() for node in nodes]
    flags = [flag for key in keys for flag in ("--key", key)]
    for node in nodes:
        node.app.provoke(pay("ann", amount=1))
    at_once(
        *(lambda node=node: node.http.get("/api/v1/audit/checkpoints").raise_for_status() for node in nodes)
    )
    nodes[2].app.provoke(pay("bob", amount=1))
    nodes[2].kill()

    lines = Cli(nodes[0])("audit", "--export", "signed").out

    assert len(set(keys)) == 3
    assert {json.loads(line).get("signed_by") for line in lines.splitlines()} == {None, *keys}
    assert "problems 0" in verify_export(nodes[0], lines, *flags, status=0)
    assert "unsealed 0" in store_command(nodes[0], "verify", *flags)
    assert f"the key {keys[2]} is not trusted" in store_command(nodes[0], "verify", *flags[:4], status=1)


def test_a_number_that_commits_late_is_sealed_in_its_place_and_holds_up_no_commit(open_cluster):
    cluster = open_cluster(ALLOW)
    (node,) = cluster.start(1)
    # One commit draws its number, and then waits for as long as the table `gate` has a row.
    cluster.database.sql("""
        CREATE TABLE gate AS SELECT 1 AS closed;
        CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            WHILE EXISTS (TABLE gate) LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN NULL;
        END $$;
        CREATE TRIGGER slow AFTER INSERT ON audit FOR EACH ROW
            WHEN (new.content LIKE '%slow%') EXECUTE FUNCTION wait()
    """)
    node.app.provoke(pay("slow", amount=1), background=True)
    waiting = (
        "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    )
    eventually(lambda: select(node, waiting), "the slow commit")

    node.app.provoke(pay("quick", amount=1))
    assert node.http.get("/api/v1/audit/checkpoints").status_code == 503
    cluster.database.sql("DELETE FROM gate")

    eventually(
        lambda: [entry["outcome"] for entry in trail(node, action="allow")] == ["succeeded"] * 2, "both"
    )
    assert [entry["arguments"]["to"] for entry in trail(node, action="allow")] == ["slow", "quick"]
    node.http.get("/api/v1/audit/checkpoints").raise_for_status()
    assert "unsealed 0" in store_command(node, "verify")


FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"


def test_nodes_that_upgrade_together_fill_each_old_call_in_once(open_cluster):
    cluster = open_cluster()
    cluster.database.sql((FORMAT_1 / "postgres.sql").read_text())

    nodes = cluster.start(3)

    assert select(nodes[0], "SELECT count(*) FROM audit WHERE action = 'allow' AND is_migrated") == 1
    assert "problems 0" in store_command(nodes[0], "verify")


def test_a_file_of_format_1_is_backed_up_and_copied(unstarted, open_database):
    unstarted.store = shutil.copy(FORMAT_1 / "sqlite.db", unstarted.store_path)

    assert "Format 1 does not sign it" in store_command(unstarted, "backup", unstarted.folder / "old.db")
    assert "audit entries " in store_command(unstarted, "copy", open_database().url)

    # The copy upgraded only the file's tables, as does a start that crashes just then.
    with closing(sqlite3.connect(unstarted.store_path)) as file, file:
        file.execute("DELETE FROM successor")
    assert "unfinished" in store_command(unstarted, "verify", status=1)
    unstarted.start()
    assert "problems 0" in store_command(unstarted, "verify")
