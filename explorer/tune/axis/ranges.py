"""Which candidate serves which sizes. The same times always give the same ranges.

The timed sizes cut the axis into cells, each of which ends at one. A kernel takes no less time on more work, so a
pick is safe throughout a cell if its time at the end is no more than each of the default's kernels took before it.
"""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from explorer.tune.axis.times import AxisTimes, Choice

LEVEL = 1.01  # of the default's time: a range goes on through sizes where its pick only ties
CLOSE = 1.03  # of the best time: a range goes on while its pick is so close, which keeps ranges few


class Cell(NamedTuple):
    first: int
    last: int  # it was timed, and so was the size before the first
    min_default_us: float  # that any size before the last can take
    choice: Choice = None


class Range(NamedTuple):
    first: int
    last: int
    choice: Choice


def ranges_of(times: AxisTimes, min_gain: float) -> list[Range]:
    """Return ranges that cover the axis."""
    return [Range(own[0].first, own[-1].last, own[0].choice) for own in _runs(assigned(times, min_gain))]


def assigned(times: AxisTimes, min_gain: float) -> list[Cell]:
    """Assign the cells from the top down, since a pick for one size is often as good for the smaller ones."""
    cells: list[Cell] = []
    for cell in reversed(list(_cells(times))):
        us = {
            choice: each
            for choice, each in times.usable(cell.last).items()
            if choice is not None and is_safe(times, cell, choice)
        }
        best, current = next(iter(us), None), cells[-1].choice if cells else None
        if current in us and us[current] <= CLOSE * min(us.values()):
            best = current
        cells.append(cell._replace(choice=best))
    return [cell for own in _runs(cells[::-1]) for cell in _trimmed(times, own, min_gain)]


def is_safe(times: AxisTimes, cell: Cell, choice: Choice) -> bool:
    at_end, before = times.us[cell.last], times.us.get(cell.first - 1, {})
    if times.is_refused(choice, cell.first, cell.last) or not at_end[choice] <= LEVEL * at_end[None] < math.inf:
        return False
    return cell.first == cell.last or max(at_end[choice], before.get(choice, 0)) <= LEVEL * cell.min_default_us


def gains(times: AxisTimes, size: int, choice: Choice, min_gain: float) -> bool:
    return times.us[size][None] > (1 + min_gain) * times.us[size][choice]


def _cells(times: AxisTimes) -> Iterator[Cell]:
    latest: dict[str, float] = {}  # each of the default's kernels, at the largest size so far
    first = times.span.first
    for size in times.sizes:
        inside = {times.kernel_at(each) for each in (first, *times.switches_in(first, size - 1))}
        yield Cell(first, size, min(latest.get(kernel, 0) for kernel in inside))
        latest[times.kernel_at(size)], first = times.us[size][None], size + 1


def _runs(cells: list[Cell]) -> Iterator[list[Cell]]:
    return (list(own) for _, own in groupby(cells, key=lambda cell: cell.choice))


def _trimmed(times: AxisTimes, run: list[Cell], min_gain: float) -> list[Cell]:
    """Keep the default where it is as good, at a range's ends or throughout."""
    choice, ends = run[0].choice, [run[0].first - 1, *(cell.last for cell in run)]
    gaining = [choice in times.us.get(size, ()) and gains(times, size, choice, min_gain) for size in ends]
    # A cell counts if it gains at its end, or holds sizes that follow one where it gains.
    kept = [at for at, cell in enumerate(run) if gaining[at + 1] or (at and gaining[at] and cell.first < cell.last)]
    return [cell if kept and kept[0] <= at <= kept[-1] else cell._replace(choice=None) for at, cell in enumerate(run)]
