"""Widens one problem's pick to the batch counts around it at which it is right and faster."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from explorer.model.device import TuningDevice
from explorer.model.measurements import OK
from explorer.model.problem import MAX_SIZE, Problem
from explorer.model.rules import Rules
from explorer.model.span import Span
from explorer.model.trial import Trial
from explorer.plans.values import FASTER, KEEP_DEFAULT, Entry, Timed
from explorer.tune.choose import CHOOSING_ROUNDS

RANGE_FACTOR, RANGE_STEPS = 4, 3
MAX_RANGE_BYTES = 2 << 30


def widened(device: TuningDevice, entry: Entry, rules: Rules) -> Entry:
    """Give the entry a span that reaches outward for as long as its pick is right and beats the default call."""
    problem, pick = entry.problem, entry.best
    if not (pick and entry.verdict == FASTER and pick.kind.serves_batch_ranges):
        return entry
    times = [Timed(problem.batch, pick.default_us, pick.us)]

    def serves(batch: int) -> bool:
        trial = Trial(replace(problem, batch=batch), pick.candidate)
        if trial.problem.bytes > max(MAX_RANGE_BYTES, problem.bytes) or next(device.verify([trial])).status != OK:
            return False
        default, ours = device.time_interleaved(trial.problem, [None, pick.candidate], rules.cache, CHOOSING_ROUNDS)
        there = replace(pick, samples_us=ours.samples_us, default_samples_us=default.samples_us)
        if gains := ours.status == OK and there.gains(rules.min_gain):
            times.append(Timed(batch, default.us, ours.us))
        return gains

    return replace(entry, span=_widest(problem, serves), times=tuple(sorted(times)))


def narrowed(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Yield the entries whose span reaches a count that keeps the default, each cut back to the step before it."""
    kept = defaultdict(list)
    for entry in entries:
        if entry.verdict == KEEP_DEFAULT and not entry.ranged:
            kept[entry.problem.apart_from("batch")].append(entry.problem.batch)
    for entry in entries:
        if entry.span and not entry.ranged and (counts := kept[entry.problem.apart_from("batch")]):
            first = max([entry.span.first, *(count + 1 for count in counts if count < entry.problem.batch)])
            last = min([entry.span.last, *(count - 1 for count in counts if count > entry.problem.batch)])
            yield replace(entry, span=_widest(entry.problem, range(first, last + 1).__contains__))


def _widest(problem: Problem, holds: Callable[[int], bool]) -> Span:
    ends = []
    for factor in (1 / RANGE_FACTOR, RANGE_FACTOR):
        end = problem.batch
        for _ in range(RANGE_STEPS):
            batch = min(max(int(end * factor), 1), MAX_SIZE)
            if batch == end or not (problem.takes_batch(batch) and holds(batch)):
                break
            end = batch
        ends.append(end)
    return Span("batch", ends[0], ends[1])
