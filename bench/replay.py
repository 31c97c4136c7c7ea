"""`holdpoint rules replay` on an audit trail of a million calls.

Three calls are made through the server, and the rest are copies of their entries under new ids.
The candidate has a budget for each customer, and every call has a customer of its own. That is the most
that a replay can have to remember.
"""

import asyncio
import json
import re
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from campaign.wire import LOOPBACK

from . import require
from .figures import Figure, Result
from .servers import AS_AGENT, AS_REVIEWER, DECLARED_KEYS, KEYS, Lab, Server

_CONFIG = """
[[rules]]
tool = "app/pay"
when = "args.amount < 10"
effect = "allow"
"""
_CANDIDATE = """
[[rules]]
name = "small"
tool = "app/pay"
when = "args.amount < 100"
effect = "allow"
budget = { sum = "args.amount", by = "args.customer", max = 500, per = "7d" }
"""
_CALLS = [(5, None), (50, "deny"), (500, "approve")]
_STEM_LENGTH = 24
# The command shows its progress this often, where no terminal watches.
_PROGRESS_SECONDS = 5


async def measure(lab: Lab) -> Result:
    copies = 1_000 if lab.is_quick else 333_334
    calls = copies * len(_CALLS)
    async with lab.holdpoint("replay", DECLARED_KEYS + _CONFIG) as server:
        for amount, action in _CALLS:
            await _call(server, amount, action)
    _multiply(lab.store("replay"), copies - 1)
    candidate = lab.folder / "candidate.toml"
    candidate.write_text(_CANDIDATE)

    async with lab.holdpoint("replay", DECLARED_KEYS + _CONFIG) as server:
        began = time.perf_counter()
        printed, progress, peak_mib = await _replay(lab.binary, candidate, server)
        seconds, server_mib = time.perf_counter() - began, server.peak_mib()

    report = json.loads(printed)
    found = report["calls"], report["denied_now_allowed"]
    require(found == (calls, copies), f"the replay found {found} calls and denied ones")
    require(progress or seconds < 2 * _PROGRESS_SECONDS, "the replay showed no progress")
    name = f"Replay of {calls:,} calls"
    figures = [
        Figure(f"{name}: memory of the command", peak_mib, "MiB", 128),
        Figure(f"{name}: memory of the server", server_mib, "MiB", 128),
        Figure(f"{name}: time", seconds, "s"),
    ]
    return Result(figures, {"outcomes": report["outcomes"], "progress": progress.splitlines()})


async def _call(server: Server, amount: int, action: str | None) -> None:
    arguments = {"amount": amount, "customer": f"CUSTOMER-{amount}"}
    body = {"key": f"k{amount}", "tool": "app/pay", "arguments": arguments, "worker": "w"}
    call = (await server.send("/api/v1/calls", body, AS_AGENT)).json()
    if action:
        await server.send(f"/api/v1/holds/{call['hold_id']}/decision", {"action": action}, AS_REVIEWER)


def _multiply(store: Path, copies: int) -> None:
    """Every id begins with its thread's stem. The copies' signatures are void, which no replay checks."""
    stem = f"substr(thread, 8, {_STEM_LENGTH})"
    changed = {
        name: f"replace({name}, {stem}, printf('%016d%08d', n, number))"
        for name in ("thread", "hold", "call")
    }
    changed |= {"number": "NULL", "content": "replace(content, 'CUSTOMER', n)"}
    with closing(sqlite3.connect(store)) as database, database:
        columns = [name for (name,) in database.execute("SELECT name FROM pragma_table_info('audit')")]
        database.execute("CREATE TEMP TABLE originals AS SELECT * FROM audit WHERE content IS NOT NULL")
        database.execute(
            f"""WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?)
            INSERT INTO audit SELECT {", ".join(changed.get(name, name) for name in columns)}
            FROM copies CROSS JOIN originals""",
            [copies],
        )


async def _replay(binary: Path, candidate: Path, server: Server) -> tuple[str, str, float]:
    """Its stdout, its stderr and its peak memory."""
    environment = {
        "HOLDPOINT_URL": f"http://{LOOPBACK}:{server.port}",
        "HOLDPOINT_API_KEY": KEYS["REVIEWER_KEY"],
    }
    arguments = ["rules", "replay", "--json", "--config", str(candidate)]
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        binary, *arguments, env=environment, stdout=pipe, stderr=pipe
    )
    finished, peak_kib = asyncio.ensure_future(process.communicate()), 0
    # The kernel's figure for an ended child would include this process, from which it was forked.
    while not finished.done():
        with suppress(OSError, IndexError):
            peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0])
        await asyncio.wait([finished], timeout=0.01)
    printed, remarks = (each.decode() for each in finished.result())
    require(process.returncode == 0 and peak_kib, f"the replay failed: {remarks[-400:]}")
    return printed, remarks, peak_kib / 1024
