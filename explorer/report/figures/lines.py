"""A grid with one axis, in the form that the figures draw."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.findings import Finding
from explorer.cliffs.maps import NO_KERNEL, Floats
from explorer.model.grid import Axis, Indices
from explorer.model.run import UNPROBED
from explorer.report.figures.canvas import PIXEL, WIDTH
from explorer.report.figures.scale import REGULAR_FROM, Scale, usual_step

NOT_PROBED = NO_KERNEL - 1
CLEAR_CELL = 10 * PIXEL
MARK = 2 * PIXEL  # half the width of a point that stands alone


@dataclass(frozen=True)
class Line:
    analysis: Analysis
    number: int
    label: str
    axis: Axis

    @property
    def values(self) -> Indices:
        return self.axis.array

    @cached_property
    def codes(self) -> NDArray[np.int32]:
        """For each point, its signature's number, NO_KERNEL or NOT_PROBED."""
        unprobed = self.analysis.run.maps[self.number] == UNPROBED
        return np.where(unprobed, np.int32(NOT_PROBED), self.analysis.maps.of_grid[self.number])

    @cached_property
    def step(self) -> int:
        return usual_step(self.values)

    @cached_property
    def timed(self) -> pd.DataFrame:
        points = self.analysis.points
        return points[(points["grid"] == self.number) & (points["us"] > 0)]

    @cached_property
    def resolved(self) -> bool:
        """Whether every point has a cell wide enough to see, so that a band needs neither hatching nor a zoom."""
        scale = Scale.of(self.axis.name, self.values, 0, WIDTH)
        return bool((np.diff(scale(self.values)) > CLEAR_CELL).all())

    @cached_property
    def bands(self) -> list[tuple[int, int, list[str]]]:
        """Each band's first value, last value and signatures; none if the line is resolved."""
        if self.resolved:
            return []
        bands = self.analysis.bands[self.analysis.bands["grid"] == self.number]
        return list(zip(bands["first"], bands["last"], bands["kernels"], strict=True))

    @cached_property
    def findings(self) -> list[Finding]:
        return [finding for finding in self.analysis.findings if finding.grid == self.number]

    @cached_property
    def switches(self) -> tuple[Indices, Indices, NDArray[np.bool_]]:
        """The values before and after each switch, and whether they lie so close that its place is known."""
        rows = self.analysis.switches
        rows = rows[(rows["grid"] == self.number) & (rows["kernel_before"] != rows["kernel_after"])]
        before, after = (rows[side].to_numpy(np.int64) for side in ("before", "after"))
        return before, after, after - before <= self.step

    @cached_property
    def _joined(self) -> NDArray[np.bool_]:
        return np.asarray(np.diff(self.values) <= self.step)

    def cells(self, scale: Scale) -> tuple[Floats, Floats]:
        """Return each point's left and right edge. Where values were skipped, a gap stays."""
        x, middles = scale(self.values), scale((self.values[:-1] + self.values[1:]) / 2)
        mark = MARK * (4 if len(x) < REGULAR_FROM else 1)
        reach = np.minimum(mark, 0.3 * np.diff(x, prepend=-np.inf, append=np.inf))
        left = np.minimum(scale(self.values - 0.5), x - reach[:-1])
        right = np.maximum(scale(self.values + 0.5), x + reach[1:])
        left[1:][self._joined] = right[:-1][self._joined] = middles[self._joined]
        return left, right

    def stretches(self) -> tuple[Indices, Indices]:
        """Return the first and last point of each stretch that has one code and no gap."""
        breaks = np.flatnonzero((np.diff(self.codes) != 0) | ~self._joined)
        return np.append(0, breaks + 1), np.append(breaks, len(self.values) - 1)


def lines_of(analysis: Analysis, most: int) -> list[Line]:
    """Return the grids with at most one axis. If there are too many, keep those with the worst findings."""
    grids = analysis.run.spec.grids
    ranked = dict.fromkeys([*(finding.grid for finding in analysis.findings), *range(len(grids))])
    chosen = sorted([number for number in ranked if len(grids[number].axes) <= 1][:most])
    axes = {number: (grids[number].axes or (Axis("batch", (grids[number].first.batch,)),))[0] for number in chosen}
    return [Line(analysis, number, grids[number].label, axis) for number, axis in axes.items()]


def distinct(*columns: Floats) -> Indices:
    """Return the first row of each set that falls on the same pixels. The others would only swell the file."""
    pixels = np.round(np.column_stack(columns) / PIXEL)
    return np.sort(np.unique(pixels, axis=0, return_index=True)[1])
