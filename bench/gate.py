"""The gate: allowed calls beside AgentBarrier, a long session, thousands of waiting requests, and a hook."""

import asyncio
import itertools
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import AsyncExitStack

from campaign.wire import LOOPBACK

from . import Json, require
from .figures import Figure, Result, Round, medians
from .servers import AS_AGENT, AS_REVIEWER, DECLARED_KEYS, KEYS, PATIENCE, Lab, Server, cpu_seconds
from .stage import Stage

_CONFIG = """
[mcp.bank]
url = "{url}"

[gateways.ops]
tools = ["bank/*"]
wait = "10m"

[limits]
holds_per_caller = 10_000
waiting_per_caller = 10_000

[[rules]]
tool = "bank/pay"
effect = "allow"

[[rules]]
tool = "claude-code/Read"
effect = "allow"
"""
_REVISION = "2026-07-28"
_META = {
    "io.modelcontextprotocol/protocolVersion": _REVISION,
    "io.modelcontextprotocol/clientInfo": {"name": "bench", "version": "1"},
    "io.modelcontextprotocol/clientCapabilities": {},
}
# Few enough for any listen queue.
_AT_ONCE = 100

_serials = itertools.count()


async def measure(lab: Lab, has_peer: bool) -> Result:
    config = DECLARED_KEYS + _CONFIG.format(url=lab.stage.bank_url)
    parts = [
        await _allowed_calls(lab, config, has_peer),
        await _long_session(lab, config),
        await _waiting_requests(lab, config),
        await _hook(lab, config),
    ]
    raw = {name: value for part in parts for name, value in part.raw.items()}
    return Result([figure for part in parts for figure in part.figures], raw)


async def _call(server: Server, path: str, stage: Stage, tool: str = "pay", session: str = "bench") -> float:
    """Makes one call, checks that it ran once and brought its own receipt, and gives its milliseconds."""
    serial = next(_serials)
    params = {"name": tool, "arguments": {"reference": f"call-{serial}", "to": "alice"}, "_meta": _META}
    headers = (
        f"{AS_AGENT}accept: application/json, text/event-stream\r\n"
        f"mcp-protocol-version: {_REVISION}\r\nmcp-method: tools/call\r\nmcp-name: {tool}\r\n"
        f"holdpoint-session: {session}\r\n"
    )
    body = {"jsonrpc": "2.0", "id": serial, "method": "tools/call", "params": params}
    began = time.perf_counter()
    response = await server.send(path, body, headers)
    milliseconds = (time.perf_counter() - began) * 1e3
    answer: Json = response.json() if response.body.startswith(b"{") else response.events(b'"result"')[0]
    receipts = [payment.receipt for payment in stage.ledger.pop(f"call-{serial}", [])]
    texts = [block["text"] for block in answer.get("result", {}).get("content", [])]
    require(len(receipts) == 1 and texts == receipts, f"a call made {receipts}, and gave {answer}")
    return milliseconds


async def _round(server: Server, path: str, stage: Stage, calls: int, session: str = "bench") -> Round:
    before = cpu_seconds(server.pid)
    times = [await _call(server, path, stage, session=session) for _ in range(calls)]
    return {"cpu_ms": (cpu_seconds(server.pid) - before) * 1e3 / calls, "median_ms": statistics.median(times)}


async def _allowed_calls(lab: Lab, config: str, has_peer: bool) -> Result:
    count, calls = (2, 10) if lab.is_quick else (9, 150)
    async with AsyncExitStack() as stack:
        doors = {"holdpoint": (await stack.enter_async_context(lab.holdpoint("gateway", config)), "/mcp/ops")}
        if has_peer:
            doors["agentbarrier"] = await stack.enter_async_context(lab.agentbarrier()), "/mcp"
        rounds: dict[str, list[Round]] = {name: [] for name in doors}
        for _ in range(1 + count):
            for name, (server, path) in doors.items():
                rounds[name].append(await _round(server, path, lab.stage, calls))
    # The first round warms up.
    ours, peer = medians(rounds["holdpoint"][1:]), medians(rounds["agentbarrier"][1:]) if has_peer else {}
    targets = [("CPU", "cpu_ms", 5), ("median time", "median_ms", 3)]
    figures = [
        Figure(
            f"Gateway, an allowed call: {name}",
            ours[key],
            "ms",
            times,
            "times less",
            peer.get(key),
            "AgentBarrier",
        )
        for name, key, times in targets
    ]
    return Result(figures, {"allowed_calls": rounds})


async def _long_session(lab: Lab, config: str) -> Result:
    """Each short session has a new store, so that the long one also pays for the size of its own."""
    early, late, count, calls = (5, 30, 1, 5) if lab.is_quick else (100, 10_000, 7, 50)
    rounds: dict[str, list[Round]] = {"early": [], "late": []}
    async with lab.holdpoint("long-session", config) as long:
        await _round(long, "/mcp/ops", lab.stage, late)
        for number in range(count):
            async with lab.holdpoint(f"short-session-{number}", config) as short:
                await _round(short, "/mcp/ops", lab.stage, early)
                rounds["early"].append(await _round(short, "/mcp/ops", lab.stage, calls))
                rounds["late"].append(await _round(long, "/mcp/ops", lab.stage, calls))
    first, last = (medians(rounds[name])["cpu_ms"] for name in rounds)
    name = f"Gateway, a session's call {late:,}: CPU"
    return Result(
        [Figure(name, last, "ms", 1.5, "times at most", first, f"Call {early}")], {"session": rounds}
    )


async def _waiting_requests(lab: Lab, config: str) -> Result:
    """Each waits for a hold of its own. All are then approved, and each must get its own receipt."""
    size = 50 if lab.is_quick else 5_000
    async with lab.holdpoint("waiting", config) as server:
        await _call(server, "/mcp/ops", lab.stage)
        idle_mib, waiting, holds = server.resident_mib(), [], list[str]()
        for first in range(0, size, _AT_ONCE):
            count = min(_AT_ONCE, size - first)
            waiting += [
                asyncio.create_task(_call(server, "/mcp/ops", lab.stage, "refund")) for _ in range(count)
            ]
            holds += await _next_holds(server, holds[-1:], count)
        peak_mib = server.peak_mib()
        require(not lab.stage.ledger, "a call ran before its approval")
        for hold in holds:
            await server.send(f"/api/v1/holds/{hold}/decision", {"action": "approve"}, AS_REVIEWER)
        await asyncio.gather(*waiting)
    each = Figure(
        f"Gateway, {size:,} waiting requests: memory of each", (peak_mib - idle_mib) * 1024 / size, "KiB", 50
    )
    return Result([each], {"waiting": {"idle_mib": idle_mib, "peak_mib": peak_mib}})


async def _next_holds(server: Server, after: list[str], count: int) -> list[str]:
    path = f"/api/v1/holds?order=oldest&limit={count}" + "".join(f"&after={hold}" for hold in after)
    deadline = time.monotonic() + PATIENCE
    while len(holds := (await server.send(path, None, AS_REVIEWER)).json()["data"]) < count:
        require(time.monotonic() < deadline, "a request's call was never held")
        await asyncio.sleep(0.05)
    return [hold["id"] for hold in holds]


async def _hook(lab: Lab, config: str) -> Result:
    runs = 3 if lab.is_quick else 300
    async with lab.holdpoint("hook", config) as server:
        home = str(server.store.parent)
        environment = {"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": home}
        environment |= {
            "HOLDPOINT_URL": f"http://{LOOPBACK}:{server.port}",
            "HOLDPOINT_API_KEY": KEYS["AGENT_KEY"],
        }

        def timed(arguments: list[str], text: str, is_right: Callable[[str], bool]) -> float:
            began = time.perf_counter()
            done = subprocess.run(
                [lab.binary, *arguments], input=text, env=environment, capture_output=True, text=True
            )
            milliseconds = (time.perf_counter() - began) * 1e3
            require(
                done.returncode == 0 and is_right(done.stdout),
                f"{arguments} printed {done.stdout}{done.stderr}",
            )
            return milliseconds

        versions, hooks = [], []
        for number in range(runs):
            event = {"hook_event_name": "PreToolUse", "session_id": "bench", "cwd": home, "tool_name": "Read"}
            call = {"tool_input": {"file_path": f"{home}/{number}"}, "tool_use_id": f"toolu_{number}"}
            versions.append(timed(["--version"], "", lambda printed: printed.startswith("holdpoint")))
            hooks.append(
                timed(
                    ["hook", "claude-code"], json.dumps(event | call), lambda printed: "deny" not in printed
                )
            )
        calls = (await server.send("/api/v1/threads?limit=3", None, AS_REVIEWER)).json()["data"]
        require(len(calls) == 3, "the hook's calls did not reach the server")
    hook, version = statistics.median(hooks), statistics.median(versions)
    figure = Figure(
        "A hook for an allowed call: time", hook, "ms", 3, "times at most", version, "`--version`"
    )
    return Result([figure], {"hook": {"hook_ms": hook, "version_ms": version}})
