"""Tunes a workload, first what promises the most gain for each second of search."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, takewhile

from explorer.model.span import Line, Span
from explorer.model.workload import Varying, rough_us
from explorer.plans.values import KEEP_DEFAULT, LENDS_ALGO, LITTLE_GAIN, NOT_TUNED, Entry
from explorer.tune import budget as clock
from explorer.tune.axis.tuner import Seed
from explorer.tune.axis.varying import Work
from explorer.tune.budget import Budget, search_s
from explorer.tune.remembered import Remembered
from explorer.tune.task import Task

MAX_CALL_SIZES = 128  # that a range keeps of a recording
MIN_TIMING_S = 1.0
COSTLY = 0.05  # of all GEMM time


@dataclass
class Tuning:
    """`baselines` and `tunings` answer lazily and in order, from one GPU or from many."""

    baselines: Callable[[list[Entry]], Iterator[Entry]]
    tunings: Callable[[list[Task]], Iterator[list[Entry]]]
    expected_gain_us: Callable[[Entry], float]
    work: Work
    budget: Budget
    remembered: Remembered | None
    progress: Callable[[str, float, float], None]

    def __post_init__(self) -> None:
        self._lines = {axis.line: axis for axis in self.work.axes}
        self._lenders = {use.problem for use in self.work.uses if use.lends_algo}

    def run(self, earlier: Sequence[Entry]) -> Iterator[list[Entry]]:
        """Yield entries as they are made or improved; those of a list belong together."""
        entries, new = self._resumed(earlier)
        self.budget.earlier_s = math.fsum(entry.seconds for entry in entries)
        unsearched = [entry for entry in entries if _is_waiting(entry) and not entry.pick]
        entries = [entry for entry in entries if entry.pick or not _is_waiting(entry)]
        yield from ([entry] for entry in entries)
        recalled, new = self._recalled([*unsearched, *new])
        for stage, some in ((self._verify, recalled), (self._time, new)):
            for entry in stage(some):
                entries.append(entry)
                yield [entry]
        yield from self._search(entries, earlier)

    def _resumed(self, earlier: Sequence[Entry]) -> tuple[list[Entry], list[Entry]]:
        """Return what the plan has of the work, and entries for the rest."""
        done = {x.problem: x for x in earlier if not x.ranged and (x.is_finished or _is_waiting(x))}
        entries = [replace(done[x.problem], count=x.count, name=x.name) for x in self.work.uses if x.problem in done]
        new = [Entry(use.problem, use.count, use.name) for use in self.work.uses if use.problem not in done]
        planned = defaultdict[Line | None, list[Entry]](list)
        for entry in earlier:
            planned[entry.line].append(entry)
        for axis in self.work.axes:
            kept = [x for x in planned[axis.line] if x.is_finished and not _is_waiting(x)]
            entries += [_counted(x, axis) for x in kept]
            new += _untuned(axis, axis.span, kept)
        return [self._unless_lent(entry) for entry in entries], new

    def _recalled(self, new: list[Entry]) -> tuple[list[Entry], list[Entry]]:
        """Return what the cache has of these entries, and what remains."""
        recalled, rest = list[Entry](), list[Entry]()
        for entry in new:
            found = self.remembered.recall(entry) if self.remembered and entry.problem not in self._lenders else []
            if entry.line and entry.range:
                axis, found = self._lines[entry.line], [x for x in found if _is_free(x, entry, self._lines[entry.line])]
                recalled += [_counted(replace(each, name=entry.name), axis) for each in found]
                rest += _untuned(axis, entry.range, found)
            else:
                recalled += [replace(each, count=entry.count, name=entry.name) for each in found]
                rest += [] if found else [entry]
        return recalled, rest

    def _verify(self, recalled: list[Entry]) -> Iterator[Entry]:
        """Verify remembered entries. One that the budget does not reach is not tuned."""
        recalled = sorted(recalled, key=lambda x: -x.count * x.default_us)
        results = self.tunings([Task(entry) for entry in recalled])
        for number, entry in enumerate(recalled):
            self.progress("verify", number, len(recalled))
            yield from next(results) if self.budget.left_s > 0 else [entry.untuned()]

    def _time(self, new: list[Entry]) -> Iterator[Entry]:
        """Time the default calls. Should that take half the budget, the cheapest are left for the next command."""
        ranked = [at for at, entry in enumerate(new) if not entry.default_us > 0]
        ranked.sort(key=lambda at: -new[at].count * rough_us(new[at].problem))
        timed, results, began = {}, self.baselines([new[at] for at in ranked]), clock.now()
        for number, at in enumerate(ranked):
            if self.budget.seconds and clock.now() - began > max(self.budget.left_s, MIN_TIMING_S):
                break
            self.progress("baseline", number, len(ranked))
            timed[at] = self._unless_lent(next(results))
        return (timed.get(at, entry) for at, entry in enumerate(new))

    def _search(self, entries: list[Entry], earlier: Sequence[Entry]) -> Iterator[list[Entry]]:
        total_us = math.fsum(x.count * x.default_us for x in entries if x.default_us > 0) or math.inf
        waiting = [(self.expected_gain_us(entry), entry) for entry in entries if _is_waiting(entry)]
        waiting.sort(key=lambda each: (-each[0] / search_s(each[1]), -each[1].count * each[1].default_us))
        least_us = total_us * self.budget.stop_at / 100 if self.work.is_a_program else 0
        little = sum(rest < least_us for rest in accumulate(gain for gain, _ in reversed(waiting)))
        waiting, passed_over = waiting[: len(waiting) - little], waiting[len(waiting) - little :]
        yield from ([replace(x, verdict=KEEP_DEFAULT, reason=LITTLE_GAIN)] for _, x in passed_over if not x.pick)

        gain_us, tasks = math.fsum(gain for gain, _ in waiting) or math.inf, []
        for gain, entry in waiting:
            shares = max(gain / gain_us, 1 / len(waiting)), gain / total_us if self.work.is_a_program else None
            is_costly = self.work.is_a_program and entry.count * entry.default_us >= COSTLY * total_us
            fresh = replace(entry, verdict=NOT_TUNED, reason="")
            tasks.append(Task(fresh, _seeds(entry, earlier), self.budget.effort(*shares), is_costly))
        self.budget.counted_s, results = clock.now() - self.budget.began, self.tunings(tasks)
        for number, task in enumerate(
            takewhile(lambda each: self.budget.left_s > 0 and clock.now() < each.effort.until, tasks)
        ):
            self.progress("tune", number, len(tasks))
            axis = self._lines.get(task.entry.line or ())
            tuned = [_counted(entry, axis) if axis else entry for entry in next(results)]
            self.budget.counted_s += math.fsum(entry.seconds for entry in tuned)
            if self.remembered:
                self.remembered.keep(tuned)
            yield tuned

    def _unless_lent(self, entry: Entry) -> Entry:
        """Keep the default for a problem whose algo the program reuses. Its first call cannot show that at run time."""
        if entry.ranged or entry.problem not in self._lenders or math.isnan(entry.default_us):
            return entry
        return replace(entry, verdict=KEEP_DEFAULT, reason=LENDS_ALGO, best=None, best_cublas=None, span=None, times=())


def _is_waiting(entry: Entry) -> bool:
    """Return whether the default call was timed, and the search was put off or cut short."""
    return (entry.awaits_budget or entry.reason == LITTLE_GAIN) and entry.default_us > 0


def _is_free(found: Entry, gap: Entry, axis: Varying) -> bool:
    """Return whether a remembered range stays clear of those that the plan has on either side of a gap."""
    assert found.span
    assert gap.span
    fits_below = found.span.first >= gap.span.first or gap.span.first == axis.span.first
    return fits_below and (found.span.last <= gap.span.last or gap.span.last == axis.span.last)


def _untuned(axis: Varying, span: Span, covered: Sequence[Entry]) -> Iterator[Entry]:
    """Yield an entry for each part of the span that these ranges leave."""
    first, spans = span.first, sorted((entry.span for entry in covered if entry.span), key=lambda x: x.first)
    for each in [*spans, replace(span, first=span.last + 1)]:
        if (gap := span.within(first, min(each.first - 1, span.last))).sizes:
            # A problem forgets a leading dimension or stride that happens to be the packed one.
            problems = [gap.at(axis.problem, size) for size in (gap.sizes[len(gap.sizes) // 2], gap.first, gap.last)]
            problem = next((x for x in problems if gap.line_of(x) == axis.line), problems[0])
            yield _counted(Entry(problem, name=axis.name, span=gap, ranged=True), axis)
        first = max(first, each.last + 1)


def _counted(entry: Entry, axis: Varying) -> Entry:
    """Count a range's calls. One that the axis does not reach keeps its count."""
    assert entry.span
    if entry.span.last < axis.span.first or entry.span.first > axis.span.last:
        return entry
    counts = {size: count for size, count in axis.counts.items() if count and size in entry.span.sizes}
    entry = replace(entry, count=sum(counts.values()), calls=_binned(counts) if axis.is_recorded else ())
    return entry.averaged() if entry.times else entry


def _binned(counts: dict[int, int]) -> tuple[tuple[int, int], ...]:
    """Return the calls by size. Of very many sizes, neighbours are counted as the one among them with the most."""
    sizes, binned = sorted(counts), Counter[int]()
    length = math.ceil(len(sizes) / MAX_CALL_SIZES) or 1
    for some in (sizes[at : at + length] for at in range(0, len(sizes), length)):
        binned[max(some, key=counts.__getitem__)] = sum(counts[size] for size in some)
    return tuple(binned.items())


def _seeds(entry: Entry, earlier: Sequence[Entry]) -> tuple[Seed, ...]:
    """Return the winners that the plan has on a range's line."""
    if not (span := entry.range):
        return ()
    return tuple(
        (span.size_of(each.problem), pick.candidate)
        for each in earlier
        if (each.best or each.best_cublas) and span.has(entry.problem, each.problem)
        for pick in filter(None, (each.best, each.best_cublas))
    )
