"""A plan's entries, verified and measured again on another GPU or library."""

from collections.abc import Iterator
from dataclasses import replace

from explorer.model.workload import Use
from explorer.plans.values import FASTER, NOT_TUNED, ONE_ALGO, Entry, Pick
from explorer.tune.axis.tuner import AxisTuner, axis_baseline
from explorer.tune.choose import remeasure
from explorer.tune.ranges import widened
from explorer.tune.tuner import Tuner


def adopted(tuner: Tuner, entry: Entry) -> Iterator[Entry]:
    """Yield the entry with the picks that hold here. All else is not tuned, so the next `tune` searches it."""
    if entry.ranged:
        yield from _range(tuner, entry)
        return
    fresh = tuner.baseline(Use(entry.problem, entry.count, entry.name))
    if fresh.verdict != NOT_TUNED:
        yield fresh
        return
    picks = [pick for old in entry.picks_in_use(tuner.rules.min_gain) if (pick := _held(tuner, entry, old))]
    if not picks:
        yield fresh
        return
    best, algo, *_ = *picks, None
    assert best
    held = replace(fresh, verdict=entry.verdict, default_us=best.default_us, best=best, best_cublas=algo)
    yield widened(tuner.device, held, tuner.rules) if entry.span else held


def _held(tuner: Tuner, entry: Entry, old: Pick) -> Pick | None:
    """Return the pick measured again, if it still gains. One algo for an axis may be slower by design."""
    if not tuner.allows(entry.problem, old.candidate):
        return None
    pick = remeasure(tuner.device, entry.problem, old.candidate, tuner.rules.cache)
    return pick if isinstance(pick, Pick) and (entry.verdict == ONE_ALGO or pick.gains(tuner.rules.min_gain)) else None


def _range(tuner: Tuner, entry: Entry) -> Iterator[Entry]:
    """Time a range's pick along it afresh, since the default has other switches here."""
    assert entry.span
    parts = [entry]
    if entry.pick:
        parts = AxisTuner(tuner, entry, searches=0).tune([(entry.span.size_of(entry.problem), entry.pick.candidate)])
    for part in parts:
        assert part.span
        count = entry.count * len(part.span.sizes) // len(entry.span.sizes)
        if entry.pick and part.verdict == FASTER:
            yield replace(part, count=count)
        else:
            yield axis_baseline(tuner, Entry(part.problem, count, entry.name, span=part.span, ranged=True))
