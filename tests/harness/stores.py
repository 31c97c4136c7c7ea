"""Both kinds of store behind one server, and ways to change their rows."""

import sqlite3
from contextlib import closing

import pytest

from harness.server import Holdpoint

ON_BOTH_STORES = pytest.mark.parametrize("open_store", ["sqlite", "postgres"], indirect=True)


def change_rows(holdpoint: Holdpoint, statement: str) -> None:
    if holdpoint.database:
        holdpoint.database.sql(statement)
        return
    with closing(sqlite3.connect(holdpoint.store_path, timeout=30)) as store, store:
        store.execute(statement)
