"""Generated kernels as candidates: their settings, and the batch counts that one kernel is proven to serve."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from explorer.candidates.algos.search import Screen
from explorer.candidates.small.settings import first_settings, other_banks, other_blocks, other_loads
from explorer.candidates.small.source import declines
from explorer.model.algo import Generated, Trial
from explorer.model.device import TuningDevice
from explorer.model.measurements import OK
from explorer.model.problem import MAX_SIZE, Problem
from explorer.model.rules import Rules
from explorer.plans.values import KEEP_DEFAULT, Entry, Pick
from explorer.tune.choose import CHOOSING_ROUNDS

LEADERS = 2
RANGE_FACTOR, RANGE_STEPS = 4, 3
MOST_RANGE_BYTES = 2 << 30


def search_settings(screen: Screen) -> None:
    """The tile first, then the matrices a block, their places in the banks, and how they are loaded."""
    problem = screen.problem
    if declines(problem):
        return
    screen.measure(first_settings(problem))
    for vary in (other_blocks, other_banks, other_loads):
        leaders = [way for way in screen.ranked() if isinstance(way, Generated)][:LEADERS]
        screen.measure(other for way in leaders for other in vary(problem, way))


def batch_range(device: TuningDevice, problem: Problem, way: Generated, rules: Rules) -> tuple[int, int]:
    """Outward in steps, for as long as the kernel is right and beats the default call at each."""
    return _widest(problem, lambda batch: _serves(device, replace(problem, batch=batch), problem, way, rules))


def narrowed(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Those whose range reaches a count that was tuned itself and keeps the default, cut back to the step before it."""
    kept = defaultdict(list)
    for entry in entries:
        if entry.verdict == KEEP_DEFAULT:
            kept[entry.problem.apart_from("batch")].append(entry.problem.batch)
    for entry in entries:
        if entry.batches and (counts := kept[entry.problem.apart_from("batch")]):
            yield replace(entry, batches=_without(entry.problem, entry.batches, counts))


def _without(problem: Problem, batches: tuple[int, int], counts: list[int]) -> tuple[int, int]:
    least = max([batches[0], *(count + 1 for count in counts if count < problem.batch)])
    most = min([batches[1], *(count - 1 for count in counts if count > problem.batch)])
    return _widest(problem, lambda batch: least <= batch <= most)


def _widest(problem: Problem, holds: Callable[[int], bool]) -> tuple[int, int]:
    ends = []
    for factor in (1 / RANGE_FACTOR, RANGE_FACTOR):
        end = problem.batch
        for _ in range(RANGE_STEPS if problem.api != "gemm" else 0):
            batch = min(max(int(end * factor), 1), MAX_SIZE)
            if batch == end or not holds(batch):
                break
            end = batch
        ends.append(end)
    return ends[0], ends[1]


def _serves(device: TuningDevice, other: Problem, tuned: Problem, way: Generated, rules: Rules) -> bool:
    if other.bytes > max(MOST_RANGE_BYTES, tuned.bytes) or next(device.verify([Trial(other, way)])).status != OK:
        return False
    default, ours = device.race(other, [None, way], rules.cache, CHOOSING_ROUNDS)
    return ours.status == OK and Pick(way, "", 0, ours.samples_us, default.samples_us).gains(rules.min_gain)
