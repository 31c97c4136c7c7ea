"""A thread of ten thousand turns against one of a hundred, with a context that holds a few dozen."""

import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from . import Json, require
from .dialects import output_text
from .figures import Figure, Result, Round, medians
from .servers import Lab, Server, cpu_seconds
from .stage import Stage

_CONFIG = """
[mcp.bank]
url = "{bank_url}"

[agents.default]
model = "stage/talker"
tools = ["bank/pay"]
context_budget = 2000
"""
# Storage that grew with the square of the turns would give 100. The margin is for partly filled pages.
_LINEAR = 1.2
_COSTS = {
    "turn_ms": "CPU of a turn",
    "list_ms": "CPU of listing the thread",
    "decide_ms": "CPU of a decision, with the rest of its turn",
}


@dataclass
class Thread:
    server: Server
    stage: Stage
    turns: int = 0
    last_response: str | None = None

    async def grow_to(self, turns: int) -> None:
        while self.turns < turns:
            await self.talk()

    async def talk(self) -> None:
        message = f"This is message {self.turns + 1}. It is about as long as most are, or a little shorter."
        answer = output_text(await self._send(message))
        require(answer == f"You said: {message}", f"turn {self.turns} was answered {answer!r}")

    async def show(self) -> None:
        [listed] = (await self.server.send("/api/v1/threads?limit=1")).json()["data"]
        require(listed["turn"] == self.turns, f"a thread of {self.turns} turns is listed as {listed}")

    async def cpu_ms_to_decide(self) -> float:
        reference = f"Pay {uuid.uuid4().hex}"
        [asked] = (await self._send(reference))["output"]
        decision = f"/api/v1/holds/{asked['id']}/decision"
        before = cpu_seconds(self.server.pid)
        await self.server.send(decision, {"action": "approve"})
        # It follows the turn to its end, where polling would cost more the longer that takes.
        output_text(await self._send([]))
        spent = cpu_seconds(self.server.pid) - before
        require(len(self.stage.ledger.pop(reference, ())) == 1, "the approved call did not run once")
        return spent * 1e3

    async def costs(self, times: int) -> Round:
        """Each is a mean over enough turns to take in several summaries and snapshots."""

        async def mean(work: Callable[[], Awaitable[object]]) -> float:
            before = cpu_seconds(self.server.pid)
            for _ in range(times):
                await work()
            return (cpu_seconds(self.server.pid) - before) * 1e3 / times

        turn, listing = await mean(self.talk), await mean(self.show)
        decisions = [await self.cpu_ms_to_decide() for _ in range(times // 4)]
        return {"turn_ms": turn, "list_ms": listing, "decide_ms": sum(decisions) / len(decisions)}

    async def _send(self, message: object) -> Json:
        self.turns += bool(message)
        request = {"model": "default", "input": message, "previous_response_id": self.last_response}
        response: Json = (await self.server.send("/v1/responses", request)).json()
        self.last_response = response["id"]
        return response


async def measure(lab: Lab) -> Result:
    few, many, rounds, times = (10, 60, 1, 4) if lab.is_quick else (100, 10_000, 7, 48)
    config = _CONFIG.format(bank_url=lab.stage.bank_url)
    played: dict[str, list[Round]] = {"short": [], "long": []}
    async with lab.holdpoint("long", config) as server, lab.holdpoint("short", config) as other:
        long, empty, kib_per_turn = Thread(server, lab.stage), server.stored_bytes(), {}
        for turns in (few, many):
            await long.grow_to(turns)
            kib_per_turn[turns] = (server.stored_bytes() - empty) / turns / 1024
        for _ in range(rounds):
            # A new one each round, or it would soon be well over its length.
            short = Thread(other, lab.stage)
            await short.grow_to(few)
            played["short"].append(await short.costs(times))
            played["long"].append(await long.costs(times))
    small, large = medians(played["short"]), medians(played["long"])
    rows = [(what, large[key], "ms", 2.0, small[key]) for key, what in _COSTS.items()]
    rows.append(("stored per turn", kib_per_turn[many], "KiB", _LINEAR, kib_per_turn[few]))
    figures = [
        Figure(f"{many:,} turns: {what}", value, unit, limit, "times at most", baseline, f"{few} turns")
        for what, value, unit, limit, baseline in rows
    ]
    return Result(figures, {"rounds": played, "kib_per_turn": kib_per_turn})
