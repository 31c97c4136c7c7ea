"""A store with a million paused threads, against one with a thousand.

The thousand are made through the server. The rest are copies of their rows under new thread ids. Every id
in a log begins with its thread's, so replacing that stem gives a whole, independent thread.
"""

import asyncio
import base64
import os
import random
import shutil
import sqlite3
import statistics
import time
from collections.abc import Awaitable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from . import dialects, require
from .dialects import Pause
from .figures import Figure, Result, Round, medians
from .servers import Lab
from .stage import PAYEES

T = TypeVar("T")

_STEM_LENGTH = 24
_AT_ONCE = 25
_PAGE = 20


async def measure(lab: Lab) -> Result:
    few, many, rounds, resumes = (50, 2_000, 2, 5) if lab.is_quick else (1_000, 1_000_000, 9, 10)
    originals: list[Pause] = []
    async with lab.holdpoint("few") as server:
        while len(originals) < few:
            originals += await asyncio.gather(*(dialects.pause(server, lab.stage) for _ in range(_AT_ONCE)))
    shutil.copytree(lab.store("few").parent, lab.store("many").parent)
    began = time.perf_counter()
    stems = _new_stems(many - few)
    _multiply(lab.store("many"), [_stem(each) for each in originals], stems)
    fill_seconds = time.perf_counter() - began

    picked = random.sample(range(len(stems)), rounds * resumes)
    samples = {
        "few": random.sample(originals, rounds * resumes),
        "many": [_renamed(originals[number % few], stems[number]) for number in picked],
    }
    played: dict[str, list[Round]] = {name: [] for name in samples}
    for number in range(rounds):
        for name, pauses in samples.items():
            played[name].append(await _play_round(lab, name, pauses[number::rounds]))
    small, large = medians(played["few"]), medians(played["many"])

    def compared(what: str, key: str, unit: str) -> Figure:
        name = f"{many:,} paused threads: {what}"
        return Figure(name, large[key], unit, 1.5, "times at most", small[key], f"{few:,} threads")

    ready = f"{many:,} paused threads: time to ready"
    figures = [
        Figure(ready, large["ready_ms"], "ms", 1000, "at most", small["ready_ms"], f"{few:,} threads"),
        compared("memory", "peak_mib", "MiB"),
        compared("first inbox page, API", "inbox_ms", "ms"),
        compared("first page of the holds for me, API", "for_me_ms", "ms"),
        compared("first inbox page, console", "console_ms", "ms"),
        compared("threads by last activity", "active_ms", "ms"),
        Figure(
            f"{many:,} paused threads: a search that finds none",
            large["search_ms"],
            "ms",
            1000,
            "at most",
            small["search_ms"],
            f"{few:,} threads",
        ),
        compared("a resume", "resume_ms", "ms"),
    ]
    raw = {"fill_seconds": fill_seconds, "store_bytes": lab.store("many").stat().st_size, "rounds": played}
    return Result(figures, raw)


async def _play_round(lab: Lab, name: str, pauses: list[Pause]) -> Round:
    async with lab.holdpoint(name) as server:
        inbox, inbox_ms = await _timed(server.send(f"/api/v1/holds?status=open&limit={_PAGE}"))
        holds = inbox.json()["data"]
        require([hold["status"] for hold in holds] == ["open"] * _PAGE, f"the inbox shows {holds}")
        mine, for_me_ms = await _timed(server.send(f"/api/v1/holds?for=me&limit={_PAGE}"))
        require(mine.json()["data"] == holds, "other holds wait for the caller")
        console, console_ms = await _timed(server.send("/"))
        require(b"/holds/hold_" in console.body, "the console's inbox shows no hold")
        active, active_ms = await _timed(server.send(f"/api/v1/threads?order=active&limit={_PAGE}"))
        require(len(active.json()["data"]) == _PAGE, "the list of threads is short")
        found, search_ms = await _timed(server.send("/api/v1/threads?q=unheard-of"))
        require(found.json()["data"] == [], "a search found what no thread has")
        resume_ms = [(await _timed(dialects.resume(server, lab.stage, each)))[1] for each in pauses]
        dialects.check_nothing_else_ran(lab.stage)
        return {
            "ready_ms": server.seconds_to_ready * 1e3,
            "inbox_ms": inbox_ms,
            "for_me_ms": for_me_ms,
            "console_ms": console_ms,
            "active_ms": active_ms,
            "search_ms": search_ms,
            "resume_ms": statistics.median(resume_ms),
            "peak_mib": server.peak_mib(),
        }


async def _timed(work: Awaitable[T]) -> tuple[T, float]:
    began = time.perf_counter()
    return await work, (time.perf_counter() - began) * 1e3


def _stem(pause: Pause) -> str:
    return pause.response_id.partition("_")[2][:_STEM_LENGTH]


def _renamed(pause: Pause, stem: str) -> Pause:
    response_id, *approval_ids = (
        each.replace(_stem(pause), stem) for each in (pause.response_id, *pause.approval_ids)
    )
    return Pause(pause.reference, response_id, approval_ids)


def _new_stems(count: int) -> list[str]:
    """As the server mints them, and in the order of their time: 48 bits of it, then 72 random ones."""
    now = time.time_ns() // 10**6
    ids = b"".join((now - count + number).to_bytes(6) + random.randbytes(9) for number in range(count))
    text = base64.b32hexencode(ids).decode().lower()
    return [text[at : at + _STEM_LENGTH] for at in range(0, len(text), _STEM_LENGTH)]


def _multiply(store: Path, originals: list[str], stems: list[str]) -> None:
    """Copies the threads in rotation, in every table that has rows of theirs, with the indexes in place."""
    with closing(sqlite3.connect(store)) as database:
        database.executescript("""
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -262144;
            PRAGMA temp_store = MEMORY; CREATE TEMP TABLE copies (old TEXT, new TEXT);
        """)
        pairs = ((originals[number % len(originals)], stem) for number, stem in enumerate(stems))
        database.executemany("INSERT INTO copies VALUES (?, ?)", pairs)
        for (table,) in database.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
            _copy_rows(database, table)
        database.commit()
        (open_holds,) = database.execute("SELECT count(*) FROM holds WHERE status = 'open'").fetchone()
        require(open_holds == (len(originals) + len(stems)) * len(PAYEES), f"{open_holds} holds are open")
        database.execute("PRAGMA journal_mode = WAL")
    # Otherwise the kernel would write it out during the rounds.
    with store.open("rb") as file:
        os.fsync(file.fileno())


def _copy_rows(database: sqlite3.Connection, table: str) -> None:
    columns = database.execute("SELECT name, type, pk FROM pragma_table_info(?)", [table]).fetchall()
    thread = "id" if table == "threads" else "thread"
    if thread not in [name for name, _, _ in columns]:
        return
    has_own_numbers = [kind for _, kind, key in columns if key] == ["INTEGER"]
    values = [
        "NULL"
        if key and has_own_numbers
        else f"replace(t.{name}, old, new)"
        if kind == "TEXT"
        else f"t.{name}"
        for name, kind, key in columns
    ]
    source = f"copies CROSS JOIN originals t ON t.{thread} = 'thread_' || old"
    database.execute(f"CREATE TEMP TABLE originals AS SELECT * FROM {table}")
    database.execute(f"CREATE INDEX temp.originals_by_thread ON originals ({thread})")
    database.execute(f"INSERT INTO {table} SELECT {', '.join(values)} FROM {source}")
    database.execute("DROP TABLE originals")
