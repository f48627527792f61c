"""One problem: what runs, how well it fits the GPU, where cuBLAS's choice changes, and what would be faster."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from explorer.candidates.algos.tiles import Tiling, tiling
from explorer.candidates.kind import GENERATED, RECIPE
from explorer.model.errors import ExplorerError
from explorer.model.grid import Axis, Grid
from explorer.model.kernels import kernels_of
from explorer.model.measurements import OK
from explorer.model.problem import Problem
from explorer.model.trial import Trial
from explorer.model.workload import Use
from explorer.plans.values import NOT_TUNED, Entry, Pick
from explorer.tune.remedies import NO_COPY, Remedy, grown, remedies, room_along, single
from explorer.tune.tuner import Tuner

REACH = {"m": 128, "n": 128, "k": 64, "batch": 4096}  # points probed on either side
LARGER_TRIED = 6  # on each axis


class Option(NamedTuple):
    option: str
    kernel: str
    us: float
    speedup: float
    asks: str = ""
    by: str = "user"  # who can bring it about: "user", or "plan"; nothing for the default call


class Switch(NamedTuple):
    axis: str
    at: int  # the nearest value that gets another kernel
    kernel: str


@dataclass(frozen=True)
class Findings:
    entry: Entry
    tiling: Tiling | None
    switches: list[Switch]
    options: list[Option]  # the default call, then the best first


def explain(tuner: Tuner, problem: Problem) -> Findings:
    entry = tuner.baseline(Use(problem))
    if entry.verdict != NOT_TUNED:
        raise ExplorerError(f"the default call does not run ({entry.verdict}): {entry.reason}")
    if problem.groups:
        return _of_a_group(tuner, entry)
    lines = {name: _line(tuner, problem, name) for name in REACH}
    options = [*user_options(tuner, entry), *_nearest_larger(tuner, entry, lines)]
    # Before tuning times it again, since the remedies were held against this time.
    default = Option("default", entry.default_kernel, entry.default_us, 1.0, by="")
    entry = tuner.tune(entry, widens=False)
    options += _picks(entry)
    switches = [switch for name, line in lines.items() for switch in _nearest_switches(problem, name, line)]
    return Findings(entry, _tiling(tuner, entry), switches, [default, *sorted(options, key=lambda x: -x.speedup)])


def _picks(entry: Entry) -> Iterator[Option]:
    for pick in filter(None, (entry.best, entry.best_cublas)):
        flag = " --only cublas" if pick is entry.best_cublas else ""
        copies = "Any copies are counted" if pick.kind.category == RECIPE else "No data moves"
        asks = f"Apply a plan from tune{flag}. {copies}."
        yield Option(_option(entry.problem, pick), pick.kernel, pick.us, pick.speedup, asks, "plan")


def _of_a_group(tuner: Tuner, entry: Entry) -> Findings:
    """Explain a grouped call, in which no size can vary by itself."""
    options, tuned = user_options(tuner, entry), tuner.tune(entry, widens=False)
    (((_, selection),),) = tuner.device.probe(Grid(entry.problem.as_dict()), 0, 1)  # last, since it takes a trace
    default = Option("default", selection.signature, entry.default_us, 1.0, by="")
    return Findings(tuned, None, [], [default, *sorted([*options, *_picks(tuned)], key=lambda x: -x.speedup)])


def _tiling(tuner: Tuner, entry: Entry) -> Tiling | None:
    tile = kernels_of(entry.default_kernel)[0].tile
    return tiling(entry.problem, tile, entry.problem.sm_count or tuner.device.environment.sm_count) if tile else None


def _line(tuner: Tuner, problem: Problem, name: str) -> dict[int, str]:
    """Return the signature at each size near the problem's."""
    size = getattr(problem, name)
    largest = min(size + REACH[name], room_along(problem, name))
    values = tuple(range(max(size - REACH[name], 1), largest + 1))
    fields = grown(problem, name, size).as_dict()
    grid = Grid({field: value for field, value in fields.items() if field != name}, (Axis(name, values),))
    stretches = [stretch for some in tuner.device.probe(grid, 0, grid.size) for stretch in some]
    signatures = np.repeat([selection.signature for _, selection in stretches], [length for length, _ in stretches])
    return dict(zip(values, signatures.tolist(), strict=True))


def _nearest_switches(problem: Problem, name: str, line: dict[int, str]) -> Iterator[Switch]:
    size = getattr(problem, name)
    others = [value for value, signature in line.items() if signature and signature != line[size]]
    for value in [x for x in others if x < size][-1:] + [x for x in others if x > size][:1]:
        yield Switch(name, value, line[value])


def _nearest_larger(tuner: Tuner, entry: Entry, lines: dict[str, dict[int, str]]) -> Iterator[Option]:
    """Yield, along each axis, the first size at which a new kernel takes less time for more work."""
    for name, line in lines.items():
        size, firsts = getattr(entry.problem, name), {"": 0, entry.default_kernel: 0}
        for value in (value for value in line if value > size):
            firsts.setdefault(line[value], value)
        for value in [value for value in firsts.values() if value][:LARGER_TRIED]:
            asks = (
                f"Run the larger problem{', with zeros along k,' if name == 'k' else ''} and ignore the rest. {NO_COPY}"
            )
            option = _measured(tuner, entry, single(f"grow {name} to {value}", grown(entry.problem, name, value), asks))
            if option and option.speedup > 1 + max(tuner.rules.min_gain, 0.05):
                yield option
                break


def user_options(tuner: Tuner, entry: Entry) -> list[Option]:
    """Measure the changes that the user could make, and return the best of each kind."""
    best: dict[str, Option] = {}
    for remedy in remedies(entry.problem):
        kind, option = remedy.kind or remedy.option, _measured(tuner, entry, remedy)
        if option and (kind not in best or option.speedup > 1.02 * best[kind].speedup):  # a tie goes to the milder one
            best[kind] = option
    return list(best.values())


def _measured(tuner: Tuner, entry: Entry, remedy: Remedy) -> Option | None:
    """Measure a remedy. Return None if a call does not run, or gives a wrong result."""
    trials: list[Trial] = [trial for _, trial in remedy.calls]
    timings = list(tuner.device.time(trials, tuner.rules.cache))
    if any(timing.status != OK for timing in timings) or any(x.status != OK for x in tuner.device.verify(trials)):
        return None
    us = math.fsum(count * timing.us for (count, _), timing in zip(remedy.calls, timings, strict=True))
    kernel = next(tuner.device.inspect(trials[:1])).signature
    return Option(remedy.option, kernel, us, entry.default_us / us, remedy.asks)


def _option(problem: Problem, pick: Pick) -> str:
    if pick.kind.category == GENERATED:
        return "generated kernel"
    return pick.label(problem) if pick.kind.category == RECIPE else pick.kind.label(problem, pick.candidate)
