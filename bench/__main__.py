"""Measures Holdpoint against its targets, beside LangGraph and AgentBarrier. See docs/performance.md."""

import argparse
import asyncio
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

from . import Failure, Json, audit, budgets, builds, chart, cycles, gate, paused, replay, streams, turns
from .figures import Result, table
from .servers import ROOT, Lab
from .stage import Stage

TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
PAGE = ROOT / "docs/performance.md"

Measure = Callable[[Lab], Awaitable[Result]]
SCALES: dict[str, Measure] = {
    "paused": paused.measure,
    "turns": turns.measure,
    "streams": streams.measure,
    "replay": replay.measure,
    "audit": audit.measure,
    "budgets": budgets.measure,
}
NAMES = [*cycles.NAMES, "gate", *SCALES]


def parse_options() -> argparse.Namespace:
    epilog = "HOLDPOINT_BIN names a binary to measure in place of a fresh build with the dist profile."
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__, epilog=epilog)
    parser.add_argument("measures", nargs="*", help=f"any of {', '.join(NAMES)}; all by default")
    parser.add_argument("--quick", action="store_true", help="short rounds and small sizes")
    parser.add_argument("--no-peer", action="store_true", help="leave LangGraph and AgentBarrier out")
    parser.add_argument("--docs", action="store_true", help="put this run's table and chart in docs/")
    parser.add_argument("--out", type=Path, default=TARGET / "bench", help="for the stores and the results")
    parser.add_argument("--against", type=Path, metavar="BINARY", help="compare the cycle with another build")
    options = parser.parse_args()
    if options.against:
        options.against = resolve_program(options.against, "--against")
    options.measures = options.measures or ([] if options.against else NAMES)
    if unknown := [name for name in options.measures if name not in NAMES]:
        parser.error(f"no measure is called {unknown[0]}; choose from {', '.join(NAMES)}")
    if options.docs and (options.quick or options.no_peer or "cycle" not in options.measures):
        parser.error("--docs needs `cycle` at full size, with the peer")
    if sys.platform != "linux":
        parser.error("CPU and memory are read from /proc, so this needs Linux")
    return options


def resolve_program(path: Path, setting: str) -> Path:
    if not (path.is_file() and os.access(path, os.X_OK)):
        sys.exit(f"{setting} names {path}, which is not a program")
    return path.resolve()


def find_binary() -> Path:
    if named := os.environ.get("HOLDPOINT_BIN"):
        return resolve_program(Path(named), "HOLDPOINT_BIN")
    if subprocess.run(
        ["cargo", "build", "--profile=dist", "--locked", "--bin=holdpoint"], cwd=ROOT
    ).returncode:
        sys.exit("the build failed")
    return TARGET / "dist/holdpoint"


def describe_machine() -> str:
    processor = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else os.uname().machine}, "
        f"{memory:.0f} GiB, Linux, load average {os.getloadavg()[0]:.1f} at the start"
    )


async def run(options: argparse.Namespace, binary: Path) -> tuple[dict[str, Result], dict[str, str]]:
    """The results and the failures. One measure's failure does not cost the others their figures."""
    measures = {name: measure for name, measure in SCALES.items() if name in options.measures}
    if "gate" in options.measures:
        measures = {"gate": partial(gate.measure, has_peer=not options.no_peer), **measures}
    if variants := [name for name in cycles.NAMES if name in options.measures]:
        has_peer = "cycle" in variants and not options.no_peer
        measures = {"cycle": partial(cycles.measure, names=variants, has_peer=has_peer), **measures}
    if options.against:
        measures["builds"] = partial(builds.measure, other_binary=options.against)
    results, failures = {}, {}
    for name, measure in measures.items():
        print(f"Measuring {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=options.out, prefix="stores-") as folder:
            stage = Stage()
            await stage.listen()
            try:
                results[name] = await measure(Lab(binary, Path(folder), stage, options.quick))
            except Failure as failure:
                failures[name] = str(failure)
                print(f"{name} failed: {failure}", file=sys.stderr)
    return results, failures


def update_page(text: str) -> None:
    start, end = "<!-- bench/run --docs writes from here -->", "<!-- to here -->"
    before, _, rest = PAGE.read_text().partition(start)
    PAGE.write_text(f"{before}{start}\n{text}\n{rest[rest.index(end) :]}")


def main() -> int:
    options = parse_options()
    options.out = options.out.resolve()
    options.out.mkdir(parents=True, exist_ok=True)
    binary = find_binary()
    # Each stream takes two sockets here and two in the server, which inherits the limit.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    machine, began = describe_machine(), time.monotonic()
    results, failures = asyncio.run(run(options, binary))
    seconds = round(time.monotonic() - began)
    figures = [figure for result in results.values() for figure in result.figures]
    summary = f"{table(figures)}\n\nMeasured on {time.strftime('%Y-%m-%d')} in {seconds} s: {machine}."
    print(summary)

    report: Json = {
        "machine": machine,
        "seconds": seconds,
        "quick": options.quick,
        "failures": failures,
        "figures": [{**asdict(figure), "is_met": figure.is_met} for figure in figures],
        "raw": {name: result.raw for name, result in results.items()},
    }
    (options.out / "results.json").write_text(json.dumps(report, indent=1) + "\n")
    print(f"Every round is in {options.out / 'results.json'}", file=sys.stderr)
    if "cycle" in results:
        picture = chart.draw(results["cycle"].bars)
        (options.out / "performance.svg").write_text(picture)
        if options.docs and not failures:
            PAGE.with_suffix(".svg").write_text(picture)
            update_page(summary)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
