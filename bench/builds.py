"""The approval cycle on two builds. Many short rounds keep the machine's drift out of the ratio."""

import statistics
from dataclasses import replace
from pathlib import Path

from . import dialects
from .cycles import CLIENTS, Contender
from .figures import Figure, Result, Round
from .servers import Lab


async def measure(lab: Lab, other_binary: Path) -> Result:
    own: list[Round] = []
    other: list[Round] = []
    # Two processes of one binary differ by a few percent, so each build is started many times.
    for _ in range(1 if lab.is_quick else 16):
        own_rounds, other_rounds = await _take_turns(lab, replace(lab, binary=other_binary))
        own += own_rounds
        other += other_rounds

    def compare(name: str, key: str) -> Figure:
        value, baseline = (statistics.fmean(each[key] for each in rounds) for rounds in (own, other))
        return Figure(name, value, "ms", None, "times at most", baseline, "The other build")

    figures = [
        compare(f"CPU per cycle, {CLIENTS} clients", "cpu_ms"),
        compare("Median cycle time, 1 client", "alone_ms"),
    ]
    return Result(figures, {"own": own, "other": other})


async def _take_turns(lab: Lab, other_lab: Lab) -> tuple[list[Round], list[Round]]:
    rounds, seconds = (2, 0.2) if lab.is_quick else (6, 0.6)
    async with lab.holdpoint("own") as own_server, other_lab.holdpoint("other") as other_server:
        own, other = Contender(own_server, dialects.responses), Contender(other_server, dialects.responses)
        turns = [own, other]
        for contender in turns:
            await contender.load(lab.stage, CLIENTS, seconds)
        for _ in range(rounds):
            for contender in turns:
                await contender.play_round(lab.stage, seconds)
            turns.reverse()
    return own.rounds, other.rounds
