"""Which of a kind's settings to compile: the likeliest by a model, and then those nearest to whatever measured well."""

import math
from collections.abc import Callable, Iterable
from itertools import zip_longest

from explorer.candidates.pruner import Pruner
from explorer.candidates.tiled.source import Tiled, blocks_an_sm, fits, panels, shared_bytes, shares, stages_used
from explorer.model.environment import Target
from explorer.model.problem import Problem

A_ROUND = 16  # they are compiled side by side
MORE_ROUNDS, FAR_FROM_IDEAL = 2, 1.12  # the last round is made only so far from it
BYTES_A_CLOCK = 13  # that one SM gets of the memory's rate
BYTES_IN_FLIGHT, WARPS_WANTED = 48 << 10, 12  # of an SM, to hide the memory's latency and its own


def search(pruner: Pruner, settings: Iterable[Tiled], is_favourite: Callable[[Tiled], bool]) -> None:
    problem, target = pruner.problem, pruner.target
    valid = (each for each in dict.fromkeys(settings) if fits(problem, each))
    costs = {x: _cost(target, problem, x) for x in valid if shared_bytes(problem, x) <= target.shared_bytes}
    if not costs or pruner.is_at_ideal():
        return
    ranked = sorted(costs, key=costs.__getitem__)
    pruner.measure(_spread(ranked, [each for each in ranked if is_favourite(each)][: A_ROUND // 2]))
    for number in range(MORE_ROUNDS):
        leaders = pruner.ranked(type(ranked[0]))[:2]
        is_hopeless = not leaders or pruner.times[leaders[0]] > 1.5 * pruner.leader_us
        if is_hopeless or pruner.is_at_ideal(FAR_FROM_IDEAL if number else 1.03):
            return
        fresh = [each for each in ranked if each not in pruner.times]
        pruner.measure(sorted(fresh, key=lambda x: min(_apart(x, y) for y in leaders) + math.log2(costs[x]))[:A_ROUND])


def _spread(ranked: list[Tiled], favourites: list[Tiled]) -> list[Tiled]:
    """Choose settings that differ from one another, with and without tensor cores, since the model is rough."""
    sides = ([each for each in ranked if each.on_tensor_cores == side] for side in (True, False))
    found = list(favourites)
    for each in (each for pair in zip_longest(*sides) for each in pair if each):
        if len(found) < A_ROUND and all(_apart(each, other) >= 1.5 for other in found):
            found.append(each)
    return found


def _apart(one: Tiled, other: Tiled) -> float:
    ours, theirs = ((*x.tile, *x.workers, x.stages, x.splits) for x in (one, other))
    steps = sum(abs(math.log2(x / y)) for x, y in zip(ours, theirs, strict=True))
    return steps + (0 if one.on_tensor_cores == other.on_tensor_cores else 100)


def _cost(target: Target, problem: Problem, setting: Tiled) -> float:
    """Estimate a setting's time as a multiple of the memory's."""
    (m, n, k), (rows, cols), dtype = setting.tile, shares(problem, setting), problem.matrices[0].dtype
    (a, b, d), warps = panels(problem, setting), setting.threads / 32
    if setting.on_tensor_cores:
        halves, step = 1 if dtype.is_complex else 2, 8 if dtype.size == 2 else 4
        reads = (halves * rows * a.passes + cols * b.passes) * (1.5 if dtype.size == 2 else 1)
        widening = 2 * (halves * rows + cols) if dtype.precision == 24 else 0
        arithmetic: float = max(rows * cols * (1 if dtype.size == 2 else 8 // halves), widening)
        outputs = rows * cols * 2 * halves
    else:
        step, reads, outputs = 1, rows * a.passes + cols * b.passes, rows * cols
        multiplies = rows * cols * (4 if dtype.is_complex else 1) * (2 if dtype.precision > 24 else 1)
        arithmetic = (multiplies + (rows + cols) * (2 if dtype.size == 2 else 1)) / 4
    chunks = problem.k / k / setting.splits
    steps = math.ceil(k / step / setting.workers[2]) * chunks
    clocks = warps * (
        steps * (max(reads, arithmetic) + 0.3 * min(reads, arithmetic)) + outputs * (d.passes + 1) + 8 * chunks + 15
    )
    tiles = math.ceil(problem.m / m) * math.ceil(problem.n / n) * problem.batch * setting.splits
    busy = clocks / (problem.bytes / tiles / BYTES_A_CLOCK)
    resident = blocks_an_sm(target, problem, setting)
    in_flight = resident * (a.bytes + b.bytes) * (min(setting.stages - 1, stages_used(problem, setting)) or 0.5)
    starved = max(BYTES_IN_FLIGHT / in_flight, 1) ** 0.25 * max(WARPS_WANTED / (resident * warps), 1) ** 0.3
    return float((max(busy, 1) + 0.3 * min(busy, 1)) * starved * (1 + 0.3 / resident))
