"""Bands: stretches of short regions in which the same kernels keep coming back."""

from collections import Counter
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.model.grid import Indices

SHORT = 16  # points in a region
MIN_SWITCHES = 6
RETURN_WITHIN = 8  # regions
MAX_KERNELS_WITHOUT_PERIOD = 4  # with more, and no period, it is a busy stretch and its cliffs stand alone


class Band(NamedTuple):
    first: int  # the axis's value after its first switch, or at its start
    last: int  # and after its last switch
    period: int  # in the axis's unit; 0 if it has none
    signatures: tuple[int, ...]  # the commonest first


class FastSizes(NamedTuple):
    """The sizes of a band that get a kernel which wins at its cliffs and never loses."""

    kernels: tuple[str, ...]
    remainders: tuple[int, ...]  # by the period, of those that always do; none if they drift
    share: float
    reach: int  # from any size, the next one is no further than this


def fast_sizes(kernels: tuple[str, ...], stretches: list[tuple[Indices, NDArray[np.bool_]]], period: int) -> FastSizes:
    """Find a band's fast sizes. `stretches` has each band's values, and whether they get one of the kernels."""
    values, is_fast = (np.concatenate(parts) for parts in zip(*stretches, strict=True))
    always = set((values[is_fast] % period).tolist()) - set((values[~is_fast] % period).tolist()) if period else set()
    reach = 0
    for own, fast in stretches:
        ends = np.union1d(own[fast], own[-1:])
        reach = max(reach, int((ends[np.searchsorted(ends, own)] - own).max()))
    return FastSizes(kernels, tuple(sorted(always)), float(is_fast.mean()), reach)


def find_bands(values: Indices, signatures: NDArray[np.int32], kinds: NDArray[np.int32] | None = None) -> list[Band]:
    """Return the bands of one line, given its points that have a kernel.

    `kinds` numbers each signature by its family and alignment, in which a pattern repeats though its tiles change.
    """
    starts = np.flatnonzero(np.diff(signatures, prepend=-1))
    if len(starts) <= MIN_SWITCHES:
        return []
    # A region is as long as the gap to the next, so on a sparse stretch of the axis none is short.
    spacing = int(np.diff(values).min())
    lengths = np.diff(values[starts], append=values[-1] + spacing)
    short = lengths <= SHORT * spacing
    bands = []
    for is_short, group in groupby(range(len(starts)), key=short.__getitem__):
        regions = list(group)
        if is_short and (inside := _repeating(signatures[starts[regions]].tolist())):
            first, stop = regions[inside.start], regions[inside.stop - 1] + 1
            after = min(stop, len(starts) - 1)  # the region that its last switch leads to
            kernels = signatures[starts[first:stop]]
            points = slice(starts[first], starts[stop] if stop < len(starts) else None)
            period = _period(
                values[starts[first:stop]],
                kernels,
                (signatures if kinds is None else kinds[signatures])[points],
                spacing,
            )
            commonest = tuple(kernel for kernel, _ in Counter(signatures[points].tolist()).most_common())
            if period or len(commonest) <= MAX_KERNELS_WITHOUT_PERIOD:
                bands.append(Band(int(values[starts[first]]), int(values[starts[after]]), period, commonest))
    return bands


def _repeating(kernels: list[int]) -> range:
    """Return the regions from the first whose kernel comes back to the last, if at least half of them are such."""
    returning = [
        index
        for index, kernel in enumerate(kernels)
        if kernels[max(index - RETURN_WITHIN, 0) : index + RETURN_WITHIN + 1].count(kernel) > 1
    ]
    if len(returning) < MIN_SWITCHES - 1:
        return range(0)
    # One odd region at either end belongs to the pattern, as n = 2 does when the kernel for even n changes along it.
    first, stop = returning[0], returning[-1] + 1
    inside = range(first - (first == 1), stop + (stop == len(kernels) - 1))
    return inside if 2 * len(returning) >= len(inside) else range(0)


def _period(starts: Indices, kernels: NDArray[np.int32], each_point: NDArray[np.int32], spacing: int) -> int:
    """Return the commonest distance at which a kernel comes back, or its multiple at which the pattern repeats."""
    order = np.argsort(kernels, kind="stable")
    distances = np.diff(starts[order])[np.diff(kernels[order]) == 0]
    period, count = Counter(distances.tolist()).most_common(1)[0]
    if 2 * count < len(distances):
        return 0
    for multiple in (1, 2, 4, 8):
        shift = multiple * period // spacing
        if 3 * shift <= len(each_point) and np.mean(each_point[shift:] == each_point[:-shift]) >= 0.9:
            return int(multiple * period)
    return int(period)
