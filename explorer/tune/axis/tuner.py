"""Searches at a few sizes of an axis, carries the winners along it, and re-measures the resulting ranges."""

import math
import statistics
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate

from explorer.candidates.kinds import program_of
from explorer.candidates.spans import guards_over, left_out, sizes_to_test
from explorer.model.grid import Axis, Grid
from explorer.model.measurements import LAUNCH_US, OK, Answer
from explorer.model.problem import Problem
from explorer.model.span import Span
from explorer.model.trial import Candidate, Trial
from explorer.model.workload import Use
from explorer.plans.values import CUT_SHORT, FASTER, KEEP_DEFAULT, NOT_TUNED, Entry, Pick, Timed, mean_over
from explorer.tune.axis.ranges import Range, ranges_of
from explorer.tune.axis.sizes import RIVAL, lattice, rivals_at, size_to_search, sizes_to_time, switch_sides
from explorer.tune.axis.times import AxisTimes
from explorer.tune.choose import remeasure
from explorer.tune.tuner import Tuner

Seed = tuple[int, Candidate]  # a size that has been searched, and a winner there

MAX_PROBED = 1 << 16  # from the first size on. Beyond them no algo is checked, so only generated kernels serve
MAX_SEARCHES, MAX_SEARCHES_BETWEEN = 24, 5  # the latter where no size of the span has been asked for or met
MAX_REMEASUREMENTS = 12
ROUNDS = 3
LOSSES_IN_A_ROW = 2  # after which a winner is carried no further


def axis_baseline(tuner: Tuner, entry: Entry) -> Entry:
    """Time the default call at a few sizes of the entry's span, to tell how much time is lost there."""
    span = entry.span
    assert span
    sizes = sorted({round(span.first + (span.last - span.first) * share) for share in (0, 0.03, 0.25, 1)})
    found = {size: tuner.baseline(Use(span.at(entry.problem, size))) for size in sizes}
    ran = {size: each for size, each in found.items() if each.verdict == NOT_TUNED}
    if not ran:
        return replace(entry, verdict=found[span.first].verdict, reason=found[span.first].reason)
    default_us, floor_us = mean_over([Timed(size, x.default_us, x.floor_us) for size, x in ran.items()], span)
    return replace(entry, default_us=default_us, floor_us=floor_us, default_kernel=ran[max(ran)].default_kernel)


class AxisTuner:
    def __init__(self, tuner: Tuner, entry: Entry, searches: int | None = None) -> None:
        assert entry.span
        self._tuner, self._device, self._rules = tuner, tuner.device, tuner.rules
        self._entry, self._span, self._began = entry, entry.span, time.perf_counter()
        self._checked = replace(self._span, last=min(self._span.last, self._span.first + MAX_PROBED - 1))
        self._candidates, self._transient_failures = 0, list[str]()
        usual = MAX_SEARCHES if entry.count else MAX_SEARCHES_BETWEEN
        self._searches_left = usual if searches is None else searches
        self._remeasured: dict[Range, Entry | None] = {}
        self.times = AxisTimes(self._span, *self._regions())

    def tune(self, seeds: Sequence[Seed] = (), seconds: float = math.inf) -> list[Entry]:
        """Return entries that cover the span. After `seconds` the search ends, but picks are still verified."""
        times = self.times
        for size in sorted({*lattice(self._span), *(size for size, _ in seeds if size in self._span.sizes)}):
            self._time(size, [])
        for size, candidate in seeds:
            times.searched |= {size} & times.us.keys()
            self._carry(candidate, size)
        is_whole = self._search(seconds)
        for size in switch_sides(times):
            self._time(size, rivals_at(times, size, self._rules.min_gain) if size not in times.us else [])
        self._refine()
        is_whole = self._search(seconds) and is_whole
        entries = self._confirmed()
        if self._transient_failures:
            entries = [
                x if x.pick else replace(x, verdict=NOT_TUNED, reason=self._transient_failures[0]) for x in entries
            ]
        elif not is_whole:
            entries = [replace(each, reason=CUT_SHORT) for each in entries]
        spent = {"candidates": self._candidates, "seconds": round(time.perf_counter() - self._began, 3)}
        return [replace(entries[0], **spent), *entries[1:]]  # type: ignore[arg-type]

    def _at(self, size: int) -> Problem:
        return self._span.at(self._entry.problem, size)

    def _regions(self) -> tuple[list[int], list[str]]:
        span, fields = self._checked, self._entry.problem.as_dict()
        del fields[span.axis]
        grid = Grid(fields, (Axis(span.axis, tuple(span.sizes)),))
        stretches = [stretch for some in self._device.probe(grid, 0, grid.size) for stretch in some]
        starts = accumulate((length for length, _ in stretches), initial=span.first)
        regions: list[tuple[int, str]] = []
        for start, kernel in zip(starts, [*(selection.signature for _, selection in stretches), ""], strict=True):
            if start <= self._span.last and (not regions or kernel != regions[-1][1]):
                regions.append((start, kernel))
        return [start for start, _ in regions], [kernel for _, kernel in regions]

    def _search(self, seconds: float) -> bool:
        """Search at the most promising sizes, and return whether the time lasted."""
        while self._searches_left and (size := size_to_search(self.times)):
            if self.times.searched and time.perf_counter() - self._began > seconds:
                return False
            self.times.searched.add(size)
            self._searches_left -= 1
            baseline = self._tuner.baseline(Use(self._at(size)))
            found = self._tuner.tune(baseline, widens=False) if baseline.verdict == NOT_TUNED else baseline
            self._candidates += found.candidates
            self._transient_failures += [found.reason] if found.verdict == NOT_TUNED else []
            for pick in filter(None, (found.best, found.best_cublas)):
                self._carry(pick.candidate, size)
        return True

    def _carry(self, candidate: Candidate, size: int) -> None:
        """Time a candidate outward from a size in both directions, for as long as it stays close to the best."""
        times, sizes = self.times, self.times.sizes
        self._device.expect((Trial(self._at(each), candidate) for each in sizes), at_once=True)
        for direction in ([each for each in reversed(sizes) if each <= size], [each for each in sizes if each > size]):
            losses = 0
            for each in direction:
                self._time(each, [candidate])
                losses = 0 if times.us[each][candidate] <= RIVAL * times.best_us(each) else losses + 1
                if losses >= LOSSES_IN_A_ROW:
                    break

    def _refine(self) -> None:
        while sizes := sizes_to_time(self.times, self._rules.min_gain):
            for size in sizes:
                self._time(size, rivals_at(self.times, size, self._rules.min_gain))

    def _time(self, size: int, candidates: Iterable[Candidate]) -> None:
        problem, known = self._at(size), self.times.us.setdefault(size, {})
        fresh = [each for each in candidates if each not in known]
        known |= dict.fromkeys(fresh, math.inf)
        fresh = [each for each in fresh if self._may_run(problem, each) and known.get(None) != math.inf]
        self._device.expect((Trial(problem, each) for each in fresh), at_once=True)
        if fresh and not self._interleave(size, fresh) and len(fresh) > 1:  # one that fails takes the others with it
            for each in fresh:
                self._interleave(size, [each])
        if None not in known and not self._interleave(size, []):
            known[None] = math.inf
        self.times.ideal_us[size] = self._tuner.floor(problem) + LAUNCH_US

    def _interleave(self, size: int, candidates: list[Candidate]) -> bool:
        """Time candidates in turns with the default. Later rounds are scaled to the first, so drift cancels."""
        default, *timings = self._device.time_interleaved(
            self._at(size), [None, *candidates], self._rules.cache, ROUNDS
        )
        if self._noted(default).status == OK:
            scale = self.times.us[size].setdefault(None, default.us) / default.us
            self.times.us[size] |= {each: round(scale * x.us, 3) for each, x in zip(candidates, timings, strict=True)}
        return default.status == OK

    def _noted(self, answer: Answer) -> Answer:
        if answer.is_transient:
            self._transient_failures.append(f"a part of the search failed ({answer.status}: {answer.reason})")
        return answer

    def _may_run(self, problem: Problem, candidate: Candidate) -> bool:
        is_checked = self._span.size_of(problem) <= self._checked.last
        return self._tuner.allows(problem, candidate) and (is_checked or not self._calls_library(problem, candidate))

    def _calls_library(self, problem: Problem, candidate: Candidate) -> bool:
        return bool(program_of(self._tuner.target, problem, candidate).matmuls)

    def _confirmed(self) -> list[Entry]:
        """Re-measure the ranges' picks. What that finds goes into the times, and the ranges are chosen again."""
        for _ in range(MAX_REMEASUREMENTS):
            self._refine()
            ranges = ranges_of(self.times, self._rules.min_gain)
            for each in ranges:
                if each not in self._remeasured:
                    self._remeasured[each] = self._remeasure(each)
            if all(self._remeasured[each] for each in ranges):
                break
        return [self._remeasured[each] or self._entry_of(each._replace(choice=None)) for each in ranges]

    def _remeasure(self, chosen: Range) -> Entry | None:
        entry, candidate = self._entry_of(chosen), chosen.choice
        if candidate is None:
            return entry
        span = replace(self._span, first=chosen.first, last=chosen.last)
        guards = guards_over(self._tuner.target, entry.problem, candidate, span)
        if refused := left_out(guards, span) or self._refusals(entry.problem, candidate, span):
            self.times.refuse(candidate, refused)
            return None
        trials = [Trial(self._at(size), candidate) for size in sizes_to_test(guards, span, seed=span)]
        self._device.expect(trials, at_once=True)
        failed = next((check for check in self._device.verify(trials) if check.status != OK), None)
        pick = failed or remeasure(self._device, entry.problem, candidate, self._rules.cache)
        if isinstance(pick, Pick):
            return replace(entry, verdict=FASTER, best=pick)
        self._noted(pick)
        self.times.drop(candidate)  # what is wrong at one size is trusted at none
        return None

    def _refusals(self, problem: Problem, candidate: Candidate, span: Span) -> list[int]:
        """Return the sizes that the library's own check or a known fault rules out."""
        if not self._calls_library(problem, candidate):
            return []
        answer = self._device.refusals(problem, candidate, span)
        if self._noted(answer).status != OK:
            return list(span.sizes)
        return [*answer.values, *(size for size in span.sizes if not self._may_run(self._at(size), candidate))]

    def _entry_of(self, chosen: Range) -> Entry:
        span = replace(self._span, first=chosen.first, last=chosen.last)
        own = {size: us for size, us in sorted(self.times.us.items()) if size in span.sizes and us[None] < math.inf}
        times = tuple(Timed(size, us[None], us[chosen.choice]) for size, us in own.items())
        # A problem forgets a leading dimension or stride that happens to be the packed one, so such a size is avoided.
        family = self._entry.problem.apart_from(span.axis)
        sizes = [size for size in own if self._at(size).apart_from(span.axis) == family] or [span.last]
        problem = self._at(statistics.median_high(sizes))
        floors = [Timed(size, 1, self.times.ideal_us[size] - LAUNCH_US) for size in own]
        return Entry(
            problem,
            0,
            self._entry.name,
            KEEP_DEFAULT,
            default_kernel=self.times.kernel_at(span.size_of(problem)),
            default_us=mean_over(times, span)[0] if times else math.nan,
            floor_us=mean_over(floors, span)[1] if times else math.nan,
            span=span,
            ranged=True,
            times=times,
        )
