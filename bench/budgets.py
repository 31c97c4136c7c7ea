"""What a budget's check costs as its window fills."""

import asyncio
import itertools

from . import require
from .figures import Figure, Result, Round, medians
from .servers import AS_AGENT, AS_REVIEWER, DECLARED_KEYS, Lab, Server, cpu_seconds

_CONFIG = """
[[rules]]
name = "small"
tool = "app/pay"
effect = "allow"
budget = { sum = "args.amount", by = "args.to", max = 1_000_000, per = "1d" }
"""
_AT_ONCE = 20
_keys = itertools.count()


async def measure(lab: Lab) -> Result:
    """Both sizes are accounts in one store, so that only their windows differ."""
    few, many, count, calls = (20, 100, 2, 20) if lab.is_quick else (1_000, 100_000, 7, 300)
    rounds: dict[str, list[Round]] = {"few": [], "many": []}
    async with lab.holdpoint("budgets", DECLARED_KEYS + _CONFIG) as server:
        await _fill(server, "many", many)
        for number in range(count):
            await _fill(server, f"few-{number}", few)
            rounds["few"].append(await _round(server, f"few-{number}", calls))
            rounds["many"].append(await _round(server, "many", calls))
        [budget] = (await server.send("/api/v1/budgets?key=many", None, AS_REVIEWER)).json()["data"]
        used = budget["accounts"][0]["used"]
        require(float(used) == (many + count * calls) / 4, f"the budget has counted {used}")
    small, large = (medians(rounds[name])["cpu_ms"] for name in rounds)
    name = f"A call under a budget with {many:,} in its window: CPU"
    return Result(
        [Figure(name, large, "ms", 1.5, "times at most", small, f"With {few:,}")], {"rounds": rounds}
    )


async def _pay(server: Server, to: str, calls: int) -> None:
    for _ in range(calls):
        call = {"key": str(next(_keys)), "tool": "app/pay", "arguments": {"to": to, "amount": 0.25}}
        answer = (
            await server.send("/api/v1/calls", call | {"worker": "w", "timeout": "1h"}, AS_AGENT)
        ).json()
        require(answer.get("claimed") is True, f"a call within the budget gave {answer}")


async def _fill(server: Server, to: str, calls: int) -> None:
    await asyncio.gather(*(_pay(server, to, calls // _AT_ONCE) for _ in range(_AT_ONCE)))


async def _round(server: Server, to: str, calls: int) -> Round:
    before = cpu_seconds(server.pid)
    await _pay(server, to, calls)
    return {"cpu_ms": (cpu_seconds(server.pid) - before) * 1e3 / calls}
