"""The audit trail: the export of a large batch of calls, and searching and verifying a million entries."""

import asyncio
import os
import statistics
import subprocess
import time
from pathlib import Path

from campaign.wire import LOOPBACK

from . import require
from .figures import Figure, Result
from .servers import Lab, Server, memory_mib

_CONFIG = """
[mcp.bank]
url = "{url}"

[agents.default]
model = "stage/batch"
tools = ["bank/*"]

[[rules]]
tool = "bank/pay"
effect = "{effect}"
"""
# Ten times the calls. An export that grew with their square would give 100.
_LINEAR = 12
_MIB = 128


async def measure(lab: Lab) -> Result:
    return Result([await _export(lab), *await _long_trail(lab)], {})


async def _make_calls(server: Server, count: int, reference: str) -> None:
    await server.send("/v1/responses", {"model": "default", "input": f"{count} {reference}"})


async def _export(lab: Lab) -> Figure:
    few, many = (10, 100) if lab.is_quick else (100, 1_000)
    config = _CONFIG.format(url=lab.stage.bank_url, effect="allow")
    times: dict[int, list[float]] = {few: [], many: []}
    async with lab.holdpoint("export-few", config) as small, lab.holdpoint("export-many", config) as large:
        servers = {few: small, many: large}
        for count, server in servers.items():
            await _make_calls(server, count, f"export-{count}")
        for _ in range(45):
            for count, server in servers.items():
                began = time.perf_counter()
                exported = (await server.send("/api/v1/audit/export?action=allow")).body
                times[count].append((time.perf_counter() - began) * 1e3)
                require(exported.count(b'"outcome":"succeeded"') == count, "the export lacks calls")
    medians = {count: statistics.median(each) for count, each in times.items()}
    name = f"Audit export of a batch of {many:,} calls"
    return Figure(name, medians[many], "ms", _LINEAR, "times at most", medians[few], f"{few} calls")


async def _long_trail(lab: Lab) -> list[Figure]:
    """Its calls are refused, since that is the quickest way to have a real server sign entries."""
    entries, batch = 5_000 if lab.is_quick else 1_000_000, 250
    config = _CONFIG.format(url=lab.stage.bank_url, effect="deny")
    async with lab.holdpoint("trail", config) as server:
        await _make_calls(server, batch, "needle")
        for _ in range(entries // batch - 1):
            await _make_calls(server, batch, "hay")
    # A new process, whose peak is that of the search alone. It looks for the oldest, so it reads every entry.
    async with lab.holdpoint("trail", config) as server:
        began = time.perf_counter()
        page = (await server.send("/api/v1/audit?q=NEEDLE")).json()
        search = time.perf_counter() - began, server.peak_mib()
        require(len(page["data"]) == 20 and page["has_more"], "the search did not find a page")
        url, export = f"http://{LOOPBACK}:{server.port}", lab.folder / "signed.jsonl"
        seconds, _ = await _run(lab, export, "audit", "--export", "signed", "--url", url)
        exporting = seconds, server.peak_mib()
    said, store = lab.folder / "said", lab.store("trail")
    costs = {"a search's first page": search, "the signed export": exporting}
    for name, arguments in {
        "audit verify": ["audit", "verify", str(export), "--key", f"{store}.audit-key.pub"],
        "store verify": ["store", "verify", "--store", str(store)],
    }.items():
        costs[f"`{name}`"] = await _run(lab, said, *arguments)
        verified = int(said.read_text().partition("audit entries ")[2].split()[0])
        require(verified >= entries, f"{name} saw only {verified} entries")
    return [
        figure
        for name, (seconds, mib) in costs.items()
        for figure in (
            Figure(f"{entries:,} audit entries: peak memory of {name}", mib, "MiB", _MIB),
            Figure(f"{entries:,} audit entries: time of {name}", seconds, "s"),
        )
    ]


async def _run(lab: Lab, output: Path, *arguments: str) -> tuple[float, float]:
    """The seconds and peak memory of a command."""
    began, peak = time.perf_counter(), 0.0
    with output.open("wb") as file:
        process = subprocess.Popen([lab.binary, *arguments], stdout=file, env={"PATH": os.environ["PATH"]})
    # What `wait4` reports would include this process's memory, from before the `exec`.
    while process.poll() is None:
        peak = max(peak, memory_mib(process.pid, "VmHWM"))
        await asyncio.sleep(0.01)
    require(process.returncode == 0, f"`holdpoint {' '.join(arguments)}` failed")
    return time.perf_counter() - began, peak
