"""At which sizes to time and to search. Pure: the same times give the same sizes."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from explorer.model.span import Span
from explorer.model.trial import Candidate
from explorer.tune.axis.ranges import CLOSE, Cell, assigned, gains
from explorer.tune.axis.times import AxisTimes, Choice

MAX_SWITCHES = 64  # whose two sides are timed in any case
MAX_TIMED = 400
STEP = 1.1  # a rise by so much more than the work's is a wave or an alignment step
FALL = 1.06  # a size that takes so much more than a larger one can do better
RIVAL, MAX_RIVALS = 1.12, 3
FULL_GPU_US = 100  # a call this long fills the GPU, and is still quick to search
UNKNOWN_BEYOND = 4  # a search tells nothing of sizes so many times larger or smaller
APART, APART_BY_AXIS = (
    3.0,
    {"m": 1.1, "n": 1.1, "k": 1.5},
)  # between two searches; tiles follow m and n
WORTH_SHARE, WORTH_US = 0.04, 0.4  # the least that a search must promise


def lattice(span: Span) -> list[int]:
    """Return both ends, and four sizes to each doubling. They are round, as tiles are, or lie just below."""
    octaves = range(span.last.bit_length())
    sizes = {quarters << octave >> 2 for octave in octaves for quarters in (4, 5, 6, 7)}
    return sorted({span.first, span.last, *(x for x in (*sizes, *((1 << x) - 1 for x in octaves)) if x in span.sizes)})


def switch_sides(times: AxisTimes) -> list[int]:
    """Return where each default kernel first comes, and both sides of its switches, beside long regions first."""
    starts, ends = times.starts, [*times.starts[1:], times.span.last + 1]
    firsts = {kernel: start for start, kernel in reversed(list(zip(starts, times.kernels, strict=True)))}
    widths = [math.log(end / start) for start, end in zip(starts, ends, strict=True)]
    by_width = sorted(range(1, len(starts)), key=lambda at: -max(widths[at - 1], widths[at]))
    chosen = {*firsts.values(), *(starts[at] for at in by_width[:MAX_SWITCHES])}
    return sorted({size for start in chosen for size in (start - 1, start) if size >= times.span.first})


def sizes_to_time(times: AxisTimes, min_gain: float) -> list[int]:
    """Return sizes inside the uncertain cells, wide and busy ones first, or else the start of each pick's range."""
    cells = assigned(times, min_gain)
    wide = [(before, cell) for before, cell in pairwise(cells) if cell.first < cell.last]
    uncertain = [cell for before, cell in wide if _is_uncertain(times, before.choice, cell, min_gain)]
    uncertain.sort(key=lambda x: (x.first / x.last - 1) * (times.weight(x.last) if times.calls else 1))
    sizes = [size for cell in uncertain for size in _inside(times, cell)]
    sizes = sizes or [cell.first for before, cell in wide if cell.choice is not None and cell.choice != before.choice]
    return [size for size in sizes if size not in times.us][: max(MAX_TIMED - len(times.us), 0)]


def sizes_in_gaps(times: AxisTimes, min_gain: float, large_gain: float) -> list[int]:
    """Return sizes to time where a large gain is passed up, since a default kernel's time there is not known."""
    sizes: list[int] = []
    for cell in assigned(times, min_gain):
        is_far_slower = math.inf > times.us[cell.last][None] > large_gain * times.best_us(cell.last)
        if cell.choice is None and cell.first < cell.last and is_far_slower:
            known = {times.kernel_at(size) for size in times.us if size < cell.first}
            starts = reversed([cell.first, *times.switches_in(cell.first, cell.last - 1)])
            firsts = {kernel: start for start in starts if (kernel := times.kernel_at(start)) not in known}
            sizes += firsts.values() or _inside(times, cell)
    return sorted({*sizes} - times.us.keys(), key=lambda size: -times.weight(size))


def rivals_at(times: AxisTimes, size: int, min_gain: float) -> list[Candidate]:
    """Return the candidates that lead at the timed sizes on either side, and the one that serves it so far."""
    sizes = times.sizes
    at = int(np.searchsorted(sizes, size))
    found = [cell.choice for cell in assigned(times, min_gain) if cell.first <= size <= cell.last]
    for neighbour in sizes[max(at - 1, 0) : at + 1]:
        usable = times.usable(neighbour)
        leaders = [choice for choice, us in usable.items() if choice is not None and us <= RIVAL * min(usable.values())]
        found += leaders[:MAX_RIVALS]
    return [choice for choice in dict.fromkeys(found) if choice is not None]


def size_to_search(times: AxisTimes) -> int | None:
    """Return the size where earlier winners lose the most time, if a search there is worth it."""
    sizes = [size for size in times.sizes if times.us[size][None] < math.inf]
    if times.calls and not times.searched:
        return max(sizes, key=lambda x: times.weight(x) * (times.us[x][None] - times.ideal_us[x]), default=None)
    if not times.searched:
        return next((size for size in sizes if times.us[size][None] >= FULL_GPU_US), sizes[-1]) if sizes else None
    return max([*_losses(times, sizes), *_falls(times, sizes)], default=(0, None))[1]


def _is_uncertain(times: AxisTimes, choice_before: Choice, cell: Cell, min_gain: float) -> bool:
    before, at_end = times.us[cell.first - 1], times.us[cell.last]
    if at_end[None] == math.inf:
        return False
    best = next(iter(times.usable(cell.last)))
    is_passed_over = at_end[cell.choice] > CLOSE * at_end[best] and gains(times, cell.last, best, min_gain)
    may_have_crossed = (
        choice_before != cell.choice and before.get(cell.choice, math.inf) > CLOSE * before[choice_before]
    )
    rise = at_end[cell.choice] / before.get(cell.choice, at_end[cell.choice])
    has_step = cell.choice is not None and not 1 / STEP < rise < STEP * cell.last / (cell.first - 1)
    return is_passed_over or may_have_crossed or has_step


def _inside(times: AxisTimes, cell: Cell) -> list[int]:
    """Return both sides of the switch nearest to a cell's middle, or else its roundest size, where a tile ends."""
    middle = (cell.first + cell.last - 1) // 2
    if switches := times.switches_in(cell.first + 1, cell.last):
        start = min(switches, key=lambda each: abs(each - middle))
        return [start - 1, start]
    unit = 1 << max((cell.last - cell.first).bit_length() - 2, 0)
    return [max(middle // unit * unit, cell.first)]


def _losses(times: AxisTimes, sizes: list[int]) -> Iterator[tuple[float, int]]:
    """Yield the time lost around each size, against what the searches on either side have reached."""
    known = [size for size in sizes if size in times.searched]
    over_ideal = [times.best_us(size) / times.ideal_us[size] for size in known]
    over_default = [times.best_us(size) / times.us[size][None] for size in known]
    for size in sizes if known else ():
        apart = min(max(size / other, other / size) for other in times.searched)
        ideal_us, place, places = times.ideal_us[size], math.log(size), np.log(known)
        hoped_us = min(
            ideal_us * (1 if apart > UNKNOWN_BEYOND else float(np.interp(place, places, over_ideal))),
            max(ideal_us, times.us[size][None] * float(np.interp(place, places, over_default))),
        )
        lost_us = times.best_us(size) - hoped_us
        if apart >= APART_BY_AXIS.get(times.span.axis, APART) and lost_us > max(WORTH_SHARE * hoped_us, WORTH_US):
            yield lost_us * min(apart - 1, 1) * times.weight(size), size


def _falls(times: AxisTimes, sizes: list[int]) -> Iterator[tuple[float, int]]:
    """Yield the sizes at which a larger one is faster. Those are cliffs, so they are searched first."""
    fastest = sizes[-1]
    for size in reversed(sizes):
        lost_us = times.best_us(size) - times.best_us(fastest)
        if lost_us <= 0:
            fastest = size
        elif lost_us > max((FALL - 1) * times.best_us(fastest), WORTH_US):
            is_the_defaults = times.us[fastest][None] <= CLOSE * times.best_us(fastest)
            wanted = [each for each in ((fastest, size) if is_the_defaults else (size,)) if each not in times.searched]
            yield from (
                (lost_us * UNKNOWN_BEYOND * (times.weight(size) if times.calls else size), each) for each in wanted[:1]
            )
