"""Searches at a few sizes of an axis, carries the winners along it, and re-measures the resulting ranges."""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, product, takewhile

from explorer.candidates.kinds import program_of
from explorer.candidates.spans import guards_over, left_out, sizes_to_test
from explorer.model.grid import Axis, Grid
from explorer.model.measurements import LAUNCH_US, OK, Answer
from explorer.model.problem import SIZES, Problem
from explorer.model.span import Span
from explorer.model.trial import Candidate, Trial
from explorer.model.workload import Use
from explorer.plans.values import CUT_SHORT, FASTER, KEEP_DEFAULT, NOT_TUNED, Entry, Pick, Timed, mean_over
from explorer.tune import budget
from explorer.tune.axis.ranges import Range, ranges_of
from explorer.tune.axis.sizes import (
    RIVAL,
    lattice,
    rivals_at,
    size_to_search,
    sizes_in_gaps,
    sizes_to_time,
    switch_sides,
)
from explorer.tune.axis.times import AxisTimes
from explorer.tune.budget import Effort
from explorer.tune.choose import remeasure
from explorer.tune.tuner import Tuner

Seed = tuple[int, Candidate]  # a size that has been searched, and a winner there

MAX_PROBED, PROBED_AT_ONCE = 1 << 16, 1024  # beyond those that were probed, only generated kernels serve
MAX_SEARCHES, MAX_REMEASUREMENTS = 24, 12
BUSIEST = 16  # so many of a recording's sizes are timed themselves
LARGE_GAIN, MAX_IN_GAPS = 1.3, 32
ROUNDS, COMPILED_AHEAD = 3, 16
UNLIMITED = Effort()
LOSSES_IN_A_ROW = 2  # after which a winner is carried no further
PROBING, SEARCHING, REFINING = 0.2, 0.5, 0.8  # each ends at this share of the axis's seconds


def axis_baseline(tuner: Tuner, entry: Entry) -> Entry:
    """Time the default call at a few sizes of the entry's span, to tell how much time is lost there."""
    assert entry.span
    every = [size for size, _ in entry.calls] or entry.span.sizes
    sizes = sorted({every[round((len(every) - 1) * share)] for share in (0, 0.03, 0.25, 1)})
    found = {size: tuner.baseline(Use(entry.span.at(entry.problem, size))) for size in sizes}
    ran = {size: each for size, each in found.items() if each.verdict == NOT_TUNED}
    if not ran:
        return replace(entry, verdict=found[sizes[0]].verdict, reason=found[sizes[0]].reason)
    times = [Timed(size, x.default_us, x.floor_us) for size, x in ran.items()]
    default_us, floor_us = mean_over(times, entry.span, entry.calls)
    return replace(entry, default_us=default_us, floor_us=floor_us, default_kernel=ran[max(ran)].default_kernel)


class AxisTuner:
    """Its times count a span's sizes in steps, so that neighbours differ by 1: with a step of 8, size 24 is place 3."""

    def __init__(self, tuner: Tuner, entry: Entry, effort: Effort = UNLIMITED, searches: int = MAX_SEARCHES) -> None:
        assert entry.span
        self._tuner, self._device, self._rules = tuner, tuner.device, tuner.rules
        self._entry, self._span, self._effort, self._began = entry, entry.span, effort, budget.now()
        self._seconds, self._ran_out = min(effort.seconds, effort.until - self._began), False
        self._deadline = self._began + REFINING * (effort.until - self._began)  # the budget's rest is for verifying
        self._candidates, self._transient_failures, self._advice = 0, list[str](), ""
        self._searches_left = searches
        self._remeasured: dict[Range, Entry | None] = {}
        places = Span(self._span.axis, self._place(self._span.first), self._place(self._span.last))
        self._last_probed = places.first - 1
        self._sets_alignment = self._span.sets_alignment(entry.problem)
        self.times = AxisTimes(places, *self._regions(places), calls={self._place(x): n for x, n in entry.calls})

    def tune(self, seeds: Sequence[Seed] = ()) -> list[Entry]:
        """Return entries that cover the span. Where the time runs out before a pick is verified, the default stays."""
        times, sown = self.times, [(self._place(size), candidate) for size, candidate in seeds]
        busiest = sorted(times.calls, key=lambda place: -times.calls[place])[:BUSIEST]
        for place in sorted({*lattice(times.span), *busiest, *(x for x, _ in sown if x in times.span.sizes)}):
            self._time(place, [])
        for place, candidate in sown:
            times.searched |= {place} & times.us.keys()
            self._carry([candidate], place)
        self._search()
        sides = sorted(switch_sides(times), key=lambda place: -times.weight(place) if times.calls else place)
        for place in self._while_refining(sides):
            self._time(place, rivals_at(times, place, self._rules.min_gain) if place not in times.us else [])
        self._refine()
        self._search()
        self._close_gaps()
        entries = self._confirmed()
        is_worth_more = self._seconds < self._effort.seconds or not self._effort.is_enough
        if self._transient_failures:
            entries = [
                x if x.pick else replace(x, verdict=NOT_TUNED, reason=self._transient_failures[0]) for x in entries
            ]
        elif self._ran_out and is_worth_more:
            entries = [replace(each, reason=CUT_SHORT) for each in entries]
        seconds = round(budget.now() - self._began, 3)
        return [replace(entries[0], candidates=self._candidates, seconds=seconds, advice=self._advice), *entries[1:]]

    def _place(self, size: int) -> int:
        return -(-size // self._span.step)

    def _size(self, place: int) -> int:
        return self._span.first + (place - self._place(self._span.first)) * self._span.step

    def _at(self, place: int) -> Problem:
        return self._span.at(self._entry.problem, self._size(place))

    def _has_time(self, share: float) -> bool:
        has_time = budget.now() - self._began < share * self._seconds
        self._ran_out |= not has_time
        return has_time

    def _while_refining(self, places: Iterable[int]) -> Iterator[int]:
        return takewhile(lambda _: self._has_time(REFINING), places)

    def _regions(self, places: Span) -> tuple[list[int], list[str]]:
        """Probe from the first size on, for as long as the time allows, and return where each kernel begins."""
        kernels: list[str] = []
        for start in places.sizes[:MAX_PROBED:PROBED_AT_ONCE]:
            if not kernels or self._has_time(PROBING):
                kernels += self._probe(range(start, min(start + PROBED_AT_ONCE, places.last + 1)))
        self._last_probed += len(kernels)
        numbered = enumerate([*kernels, ""][: len(places.sizes)], places.first)
        regions = [next(same) for _, same in groupby(numbered, key=lambda each: each[1])]
        return [start for start, _ in regions], [kernel for _, kernel in regions]

    def _probe(self, places: range) -> list[str]:
        if self._span.ties or self._span.axis not in SIZES:
            return [each.signature for each in self._device.inspect([Trial(self._at(place)) for place in places])]
        fields = {name: x for name, x in self._entry.problem.as_dict().items() if name != self._span.axis}
        grid = Grid(fields, (Axis(self._span.axis, tuple(map(self._size, places))),))
        stretches = (stretch for some in self._device.probe(grid, 0, grid.size) for stretch in some)
        return [selection.signature for length, selection in stretches for _ in range(length)]

    def _search(self) -> None:
        """Search at the most promising sizes."""
        while self._searches_left and (place := size_to_search(self.times)):
            if self.times.searched and not self._has_time(SEARCHING):
                return
            self.times.searched.add(place)
            self._searches_left -= 1
            baseline = self._tuner.baseline(Use(self._at(place)))
            found = self._tuner.tune(baseline, False, self._deadline) if baseline.verdict == NOT_TUNED else baseline
            self._candidates += found.candidates
            self._transient_failures += [found.reason] if found.verdict == NOT_TUNED else []
            self._ran_out |= found.reason == CUT_SHORT
            if found.advice and not self._advice:
                self._advice = f"at {self._span.axis} {self._size(place)}, {found.advice}"
            if winners := [pick.candidate for pick in (found.best, found.best_cublas) if pick]:
                together = [*dict.fromkeys([winners[0], *self._tuner.rivals])]
                for some in (together, *([each] for each in winners if each not in together)):
                    self._carry(some, place)

    def _carry(self, candidates: list[Candidate], place: int) -> None:
        """Time candidates outward from a size in both directions, for as long as one stays close to the best."""
        times, places = self.times, self.times.sizes
        for direction in ([each for each in reversed(places) if each <= place], [x for x in places if x > place]):
            losses = 0
            for number, each in enumerate(takewhile(lambda _: budget.now() < self._effort.until, direction)):
                if number % COMPILED_AHEAD == 0:
                    ahead = product(direction[number : number + COMPILED_AHEAD], candidates)
                    self._device.expect((Trial(self._at(x), candidate) for x, candidate in ahead), at_once=True)
                self._time(each, candidates)
                is_close = min(times.us[each][x] for x in candidates) <= RIVAL * times.best_us(each)
                losses = 0 if is_close else losses + 1
                if losses >= LOSSES_IN_A_ROW:
                    break

    def _refine(self) -> None:
        while (places := sizes_to_time(self.times, self._rules.min_gain)) and self._has_time(REFINING):
            for place in self._while_refining(places):
                self._time(place, rivals_at(self.times, place, self._rules.min_gain))

    def _close_gaps(self) -> None:
        """Time what it takes to use a large gain. That may take more than the axis's share, but not than the budget."""
        for _ in range(MAX_IN_GAPS):
            places = sizes_in_gaps(self.times, self._rules.min_gain, LARGE_GAIN)
            if not places or budget.now() > self._deadline:
                return
            self._time(places[0], rivals_at(self.times, places[0], self._rules.min_gain))

    def _time(self, place: int, candidates: Sequence[Candidate]) -> None:
        """Time a size. Where it sets the alignment, time the odd one below too: that bounds the sizes before it."""
        if self._sets_alignment and place % 2 == 0 and place > self.times.span.first:
            self._time(place - 1, candidates)
        problem, known = self._at(place), self.times.us.setdefault(place, {})
        fresh = [each for each in candidates if each not in known]
        known |= dict.fromkeys(fresh, math.inf)
        fresh = [each for each in fresh if self._may_run(place, each) and known.get(None) != math.inf]
        self._device.expect((Trial(problem, each) for each in fresh), at_once=True)
        if fresh and not self._interleave(place, fresh) and len(fresh) > 1:  # one that fails takes the others with it
            for each in fresh:
                self._interleave(place, [each])
        if None not in known and not self._interleave(place, []):
            known[None] = math.inf
        self.times.ideal_us[place] = self._tuner.floor(problem) + LAUNCH_US

    def _interleave(self, place: int, candidates: list[Candidate]) -> bool:
        """Time candidates in turns with the default. Later rounds are scaled to the first, so drift cancels."""
        default, *timings = self._device.time_interleaved(
            self._at(place), [None, *candidates], self._rules.cache, ROUNDS
        )
        if self._noted(default).status == OK:
            own = self.times.us[place]
            scale = own.setdefault(None, default.us) / default.us
            own |= {each: round(scale * x.us, 3) for each, x in zip(candidates, timings, strict=True)}
        return default.status == OK

    def _noted(self, answer: Answer) -> Answer:
        if answer.is_transient:
            self._transient_failures.append(f"a part of the search failed ({answer.status}: {answer.reason})")
        return answer

    def _may_run(self, place: int, candidate: Candidate) -> bool:
        problem = self._at(place)
        if not self._tuner.allows(problem, candidate):
            return False
        return place <= self._last_probed or not self._calls_library(problem, candidate)

    def _calls_library(self, problem: Problem, candidate: Candidate) -> bool:
        return bool(program_of(self._tuner.target, problem, candidate).matmuls)

    def _confirmed(self) -> list[Entry]:
        """Re-measure the ranges' picks, the most useful first. After a failure the ranges are chosen again."""
        for _ in range(MAX_REMEASUREMENTS):
            self._refine()
            ranges = ranges_of(self.times, self._rules.min_gain)
            picked = sorted((each for each in ranges if each.choice is not None), key=self._saving, reverse=True)
            for each in picked:
                if each not in self._remeasured and self._may_confirm(each):
                    self._remeasured[each] = self._remeasure(each)
            if all(self._remeasured.get(each, True) for each in picked):
                break
        entries: list[Entry] = []
        for entry, same in groupby(ranges, key=self._remeasured.get):
            own = list(same)
            entries.append(entry or self._entry_of(Range(own[0].first, own[-1].last, None)))
        return entries

    def _saving(self, chosen: Range) -> float:
        """Return what a range saves on the recorded calls, and a little for all its sizes."""
        entry = self._entry_of(chosen)
        assert entry.span
        default_us, us = mean_over(entry.times, entry.span, entry.calls)
        return (default_us - us) * (entry.count + len(entry.span.sizes) / len(self._span.sizes))

    def _may_confirm(self, chosen: Range) -> bool:
        """Return whether there is time. A large gain may take more than the axis's share, but not than the budget."""
        default_us, us = (self.times.us[chosen.last][choice] for choice in (None, chosen.choice))
        return (default_us > LARGE_GAIN * us and budget.now() < self._effort.until) or self._has_time(1)

    def _remeasure(self, chosen: Range) -> Entry | None:
        entry, candidate = self._entry_of(chosen), chosen.choice
        assert entry.span
        assert candidate is not None
        span = entry.span
        guards = guards_over(self._tuner.target, entry.problem, candidate, span)
        if refused := left_out(guards, span) or self._refusals(entry.problem, candidate, span):
            self.times.refuse(candidate, list(map(self._place, refused)))
            return None
        trials = [Trial(span.at(entry.problem, size), candidate) for size in sizes_to_test(guards, span, seed=span)]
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
        return [*answer.values, *(size for size in span.sizes if not self._may_run(self._place(size), candidate))]

    def _entry_of(self, chosen: Range) -> Entry:
        span = replace(self._span, first=self._size(chosen.first), last=self._size(chosen.last))
        timed = sorted(place for place in self.times.us if chosen.first <= place <= chosen.last)
        own = {place: self.times.us[place] for place in timed if self.times.us[place][None] < math.inf}
        times = tuple(Timed(self._size(place), us[None], us[chosen.choice]) for place, us in own.items())
        # A problem forgets a leading dimension or stride that happens to be the packed one, so such a size is avoided.
        places = [place for place in own if span.line_of(self._at(place)) == self._entry.line] or [chosen.last]
        floors = [Timed(self._size(place), 1, self.times.ideal_us[place] - LAUNCH_US) for place in own]
        calls = tuple(each for each in self._entry.calls if each[0] in span.sizes)
        return Entry(
            self._at(place := statistics.median_high(places)),
            sum(count for _, count in calls),
            self._entry.name,
            KEEP_DEFAULT,
            default_kernel=self.times.kernel_at(place),
            default_us=mean_over(times, span, calls)[0] if times else math.nan,
            floor_us=mean_over(floors, span, calls)[1] if times else math.nan,
            span=span,
            ranged=True,
            times=times,
            calls=calls,
        )
