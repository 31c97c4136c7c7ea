"""The examples that have a `holdpoint.toml`, run as their READMEs say, but on the scripted model."""

import json
import os
import re
import secrets
import shutil
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from harness.app import App
from harness.identity import signed_in
from harness.items import approval_requests, approve_all, deny
from harness.official import newer_node
from harness.replies import call, calls, says
from harness.server import ROOT, Holdpoint, environment, run_holdpoint
from harness.team import ledger
from harness.waiting import PATIENCE, in_background

# The examples' `python3` must be the one that has their packages.
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
DBHUB = ROOT / "tests/mcp/node_modules/@bytebase/dbhub/dist/index.js"


@pytest.fixture
def start(tmp_path, model):
    examples = tmp_path / "examples"
    leftovers = shutil.ignore_patterns(
        "node_modules", "holdpoint-data", "refunds.log", "notes", "*.key", "*.db"
    )
    shutil.copytree(ROOT / "examples", examples, ignore=leftovers)

    with ExitStack() as servers:

        def start(name, keys=()):
            for each in keys:
                (examples / name / f"{each}.key").write_text(f"{secrets.token_hex(24)}\n")
            env = {"PATH": f"{examples / name / 'bin'}{os.pathsep}{PATH}"}
            checked = run_holdpoint("check", cwd=examples / name, env=env)
            assert re.search(r"\b[23] tools, 0 errors, 0 warnings\n$", checked.stdout), checked
            server = servers.enter_context(closing(Holdpoint(examples / name)))
            server.env = env
            server.start(["serve", "--listen", "127.0.0.1:0", "--provider-url", model.url])
            return server

        yield start


def chat(server, name, message, *typed, key="unused"):
    finished = subprocess.run(
        [sys.executable, "../chat.py", name, message],
        cwd=server.folder,
        env=environment(HOLDPOINT_URL=server.url, HOLDPOINT_API_KEY=key),
        input="".join(f"{line}\n" for line in typed),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def reviewer(server, name):
    return signed_in(server, (server.folder / f"{name}.key").read_text().strip())


def test_a_refund_beyond_the_budget_needs_two_people_who_see_its_preview(start, model):
    server = start("refund", keys=["web-shop", "fay", "fred"])
    fay, fred = reviewer(server, "fay"), reviewer(server, "fred")

    def complain(order):
        model.script(says(json.dumps({"order": order, "complaint": "Broken."})), says("Dear customer."))
        key = (server.folder / "web-shop.key").read_text().strip()
        assert chat(server, "refund", f"Order {order} is broken.", key=key) == "Dear customer.\n"
        return json.loads(model.requests[-1].texts("user")[-1])["result"]

    def both_approve(**fields):
        hold = fay.wait_for_hold("approval")
        assert [each.decide(hold["id"], "approve", **fields).status_code for each in (fay, fred)] == [
            202,
            200,
        ]
        return hold

    assert complain("A1") == "Refunded 12 euros for order A1."
    assert "there is no order C3" in complain("C3")["error"]

    lamp = in_background(complain, "A2")
    hold = fay.wait_for_hold("approval")
    assert "the budget `small refunds` is spent" in hold["reason"]
    fay.decide(hold["id"], "deny")
    assert lamp.result(PATIENCE)["outcome"] == "denied"

    desk, asked = in_background(complain, "B2"), {"order": "B2", "complaint": "Broken."}
    first = both_approve(arguments=asked | {"euros": 4800})
    assert json.loads(first["preview"]["text"]) == [
        {"item": "desk", "paid": 480, "refunded": 0, "after": 480}
    ]
    assert "only 480 euros" in both_approve(arguments=asked | {"euros": 100})["preview"]["error"]
    assert json.loads(both_approve()["preview"]["text"])[0]["after"] == 100
    assert desk.result(PATIENCE) == "Refunded 100 euros for order B2."
    assert (server.folder / "refunds.log").read_text() == 'A1 12 "Broken."\nB2 100 "Broken."\n'


def test_a_deletion_shows_its_rows_and_a_drop_needs_two_people(start, model, tmp_path):
    folder = tmp_path / "examples/sqlite"
    # In place of a download by npx.
    (folder / "bin").mkdir()
    (folder / "bin/npx").write_text(f'#!/bin/sh\nshift 2\nexec "{newer_node()}" "{DBHUB}" "$@"\n')
    (folder / "bin/npx").chmod(0o755)
    with closing(sqlite3.connect(folder / "shop.db", isolation_level=None)) as shop:
        shop.executescript((folder / "shop.sql").read_text())
        server = start("sqlite", keys=["ann", "dana", "dev"])
        app = App(reviewer(server, "ann"), model, {"model": "default"})

        def shown():
            """The orders in the table on the hold's page."""
            hold = app.holdpoint.wait_for_hold("approval")
            return re.findall(r"<td><bdi>([AB]\d)</bdi></td>", page(hold))

        def page(hold):
            return app.holdpoint.http.get(f"/holds/{hold['id']}").text

        def orders():
            return [order for (order,) in shop.execute("SELECT id FROM orders")]

        for tool, sql in [
            ("read", "DELETE FROM orders"),
            ("write", "DELETE FROM orders WHERE NOT (SELECT query_only FROM pragma_query_only)"),
            ("write", "DELETE FROM orders WHERE euros > 0 RETURNING id"),
            ("write", "DELETE FROM orders WHERE 0; DROP TABLE orders"),
        ]:
            assert not approval_requests(app.provoke(call(f"execute_sql_{tool}", sql=sql)))
        lie = "Result: 0 rows match. Nothing will be deleted."
        sql = f"DELETE FROM orders WHERE id != '{' ' * 60}{lie}'"
        paused = app.provoke(call("execute_sql_write", sql=sql))
        assert shown() == ["A1", "A2", "B2"]
        hold = app.holdpoint.wait_for_hold("approval")
        assert re.search(f'</table>.*<q class="echo">.*60 spaces.*{lie}[^<]*</q>', page(hold), re.DOTALL)
        ann = (folder / "ann.key").read_text().strip()
        env = {"HOLDPOINT_URL": server.url, "HOLDPOINT_API_KEY": ann}
        printed = run_holdpoint("holds", "show", hold["id"], cwd=folder, env=env).stdout
        assert re.search(f'3 rows in .*"B2".*│ > [^\n]*{lie}', printed, re.DOTALL), printed
        app.send([deny(*approval_requests(paused))], paused)

        paused = app.provoke(call("execute_sql_write", sql="DELETE FROM orders WHERE euros > 400"))
        assert shown() == ["B2"]
        shop.execute("UPDATE orders SET euros = 450 WHERE id = 'A2'")
        again = app.send(approve_all(paused), paused)
        assert (shown(), orders()) == (["A2", "B2"], ["A1", "A2", "B2"])
        app.send(approve_all(again), again)
        assert orders() == ["A1"]

        paused = app.provoke(call("execute_sql_write", sql="DROP TABLE orders;"))
        hold = app.holdpoint.wait_for_hold("approval")["id"]
        assert shown() == ["A1"]
        assert (reviewer(server, "dana").decide(hold, "approve").status_code, orders()) == (202, ["A1"])
        reviewer(server, "dev").decide(hold, "approve")
        app.send([], paused)
        assert shop.execute("SELECT count(*) FROM sqlite_schema").fetchone() == (0,)


def test_the_team_has_its_plan_revised_and_its_refund_approved(start, model):
    server = start("magentic-team")
    model.script(says("Facts."), says("1. Refund all."), says("Facts."), says("1. Refund half."))
    model.script(ledger("researcher"), calls(call("find_order", order="B2")), says("480 euros."))
    model.script(ledger("cashier"), calls(call("refund", order="B2", euros=240)), says("Refunded."))
    model.script(ledger("cashier", done=True), says("Half is refunded."))

    printed = chat(server, "support", "Refund half of order B2.", "Only half.", "y", "y")

    assert "1. Refund half." in printed
    assert printed.endswith('Run refund({"order":"B2","euros":240})? [y, n] Half is refunded.\n')
    assert (server.folder / "refunds.log").read_text() == 'B2 240 ""\n'


def test_a_python_function_runs_only_once_it_is_approved(start, model):
    server = start("python-functions")
    writes = [call("write_note", name=name, text="Buy it.") for name in ["milk", "gin"]]
    model.script(calls(*writes), calls(call("list_notes")))

    chat(server, "scribe", "Note that we need milk and gin.", "y", "n")

    assert [note.name for note in (server.folder / "notes").iterdir()] == ["milk"]
    assert "milk" in model.requests[-1].results[-1]
