"""Tunes a workload, first what loses the most time."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from explorer.model.problem import Problem
from explorer.model.span import AXES, Line, Span, line_of
from explorer.model.workload import Use, Varying
from explorer.plans.values import KEEP_DEFAULT, LENDS_ALGO, NOT_TUNED, Entry
from explorer.tune.axis.tuner import AxisTuner, Seed, axis_baseline
from explorer.tune.tuner import Tuner


class Task(NamedTuple):
    """What one GPU tunes: a problem, or an axis."""

    entry: Entry
    seeds: tuple[Seed, ...] = ()
    seconds: float = math.inf


def baselines(tuner: Tuner, entries: Sequence[Entry]) -> Iterator[Entry]:
    for entry in entries:
        yield (
            axis_baseline(tuner, entry) if entry.ranged else tuner.baseline(Use(entry.problem, entry.count, entry.name))
        )


def tunings(tuner: Tuner, tasks: Sequence[Task]) -> Iterator[list[Entry]]:
    for (entry, seeds, seconds), following in zip_longest(tasks, tasks[1:]):
        if following and not following.entry.ranged:
            tuner.expect(following.entry)
        yield AxisTuner(tuner, entry).tune(seeds, seconds) if entry.ranged else [tuner.tune(entry)]


def tune_all(
    baselines: Callable[[list[Entry]], Iterator[Entry]],
    tunings: Callable[[list[Task]], Iterator[list[Entry]]],
    uses: Sequence[Use],
    axes: Sequence[Varying],
    earlier: Sequence[Entry],
    budget_s: float,
    progress: Callable[[str, float, float], None],
) -> Iterator[list[Entry]]:
    """Yield entries as they are made or improved; those of a list belong together. `earlier` time counts.

    `baselines` and `tunings` answer lazily and in order, from one GPU or from many.
    """
    done = {x.problem: x for x in earlier if not x.ranged and (x.is_finished or _only_waits(x))}
    entries = [replace(done[x.problem], count=x.count, name=x.name) for x in uses if x.problem in done]
    new = [Entry(use.problem, use.count, use.name) for use in uses if use.problem not in done]
    lines, planned = {axis.line: axis for axis in axes}, _by_line(earlier)
    for axis in axes:
        kept = [x for x in planned[axis.line] if x.ranged and x.is_finished]
        entries += [_counted(x, axis) for x in kept]
        new += [_counted(_untuned(axis, span), axis) for span in _gaps(axis.span, [x.span for x in kept if x.span])]
    lenders = {use.problem for use in uses if use.lends_algo}
    entries = [_unless_lent(entry, lenders) for entry in entries]
    yield from ([entry] for entry in entries)
    for number, timed in enumerate(baselines(new)):
        progress("baseline", number, len(new))
        entries.append(entry := _unless_lent(timed, lenders))
        yield [entry]

    spent_s, known = math.fsum(entry.seconds for entry in entries), list(earlier)
    waiting = sorted((entry for entry in entries if entry.verdict == NOT_TUNED), key=lambda entry: -entry.lost_us)
    # What only lies between a recording's sizes comes last, and begins with their winners.
    between = [entry for entry in waiting if entry.ranged and not entry.count]
    first = [entry for entry in waiting if entry.count or not entry.ranged]
    for some, before in ((first, 0), (between, len(first))):
        lost_us = math.fsum(entry.lost_us for entry in some) or math.inf
        shares = [max(entry.lost_us / lost_us, 1 / len(some)) for entry in some]
        along = _by_line(known)
        tasks = [
            Task(x, _seeds(x, lines, along), (budget_s - spent_s) * share)
            for x, share in zip(some, shares, strict=True)
        ]
        results = tunings(tasks)
        for number, task in enumerate(tasks):
            if spent_s >= budget_s:
                return
            progress("tune", before + number, len(waiting))
            own = lines.get(task.entry.line) if task.entry.line else None
            known += (tuned := [_counted(entry, own) if own else entry for entry in next(results)])
            spent_s += math.fsum(entry.seconds for entry in tuned)
            yield tuned


def _unless_lent(entry: Entry, lenders: set[Problem]) -> Entry:
    """Keep the default for a problem whose algo the program reuses. Its first call cannot show that at run time."""
    if entry.ranged or entry.problem not in lenders or math.isnan(entry.default_us):
        return entry
    return replace(entry, verdict=KEEP_DEFAULT, reason=LENDS_ALGO, best=None, best_cublas=None, span=None, times=())


def _only_waits(entry: Entry) -> bool:
    """Return whether the default call was timed, and then the budget ran out."""
    return entry.verdict == NOT_TUNED and not entry.reason


def _by_line(entries: Sequence[Entry]) -> dict[Line, list[Entry]]:
    """Return the problems and ranges that lie on each line."""
    found = defaultdict[Line, list[Entry]](list)
    for entry in entries:
        for axis in [entry.range.axis] if entry.range else AXES:
            found[line_of(entry.problem, axis)].append(entry)
    return found


def _gaps(span: Span, covered: list[Span]) -> Iterator[Span]:
    first = span.first
    for each in [*sorted(covered, key=lambda x: x.first), replace(span, first=span.last + 1)]:
        if first <= min(each.first - 1, span.last):
            yield replace(span, first=first, last=min(each.first - 1, span.last))
        first = max(first, each.last + 1)


def _untuned(axis: Varying, span: Span) -> Entry:
    sizes = ((span.first + span.last + 1) // 2, span.first, span.last)
    problems = [span.at(axis.problem, size) for size in sizes]
    return Entry(next(filter(axis.has, problems), problems[0]), name=axis.name, span=span, ranged=True)


def _counted(entry: Entry, axis: Varying) -> Entry:
    """Count a range's calls. One that the axis does not reach keeps its count."""
    assert entry.span
    if entry.span.last < axis.span.first or entry.span.first > axis.span.last:
        return entry
    return replace(entry, count=axis.calls_in(entry.span))


def _seeds(entry: Entry, axes: dict[Line, Varying], known: dict[Line, list[Entry]]) -> tuple[Seed, ...]:
    if not entry.line or (axis := axes.get(entry.line)) is None:
        return ()
    return tuple(
        (axis.span.size_of(each.problem), pick.candidate)
        for each in known[axis.line]
        for pick in filter(None, (each.best, each.best_cublas))
    )
