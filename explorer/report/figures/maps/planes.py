"""A grid's two longest axes, at one value of each of its others. On the page a lone axis is a plane too."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.findings import Finding
from explorer.cliffs.maps import origins
from explorer.model.grid import Axis, Grid, Indices
from explorer.model.run import UNPROBED
from explorer.report.figures.lines import NOT_PROBED
from explorer.report.figures.scale import value_label

MAX_PLANES = 12


@dataclass(frozen=True, order=True)
class Plane:
    analysis: Analysis
    number: int
    origin: int  # its first point

    @property
    def grid(self) -> Grid:
        return self.analysis.run.spec.grids[self.number]

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The horizontal axis, and then the vertical one."""
        return tuple(self.grid.axes[axis] for axis in drawn_axes(self.grid))

    @property
    def label(self) -> str:
        drawn = {axis.name for axis in self.axes}
        fixed = [(name, value) for name, value in self.grid.coordinates(self.origin).items() if name not in drawn]
        return ", ".join(filter(None, [self.grid.label, *(f"{name} {value_label(name, at)}" for name, at in fixed)]))

    @cached_property
    def points(self) -> Indices:
        """The plane's points, with a row for each value of the vertical axis."""
        steps = [np.arange(self.grid.shape[axis]) * self.grid.step(axis) for axis in reversed(drawn_axes(self.grid))]
        return np.asarray(self.origin + sum(np.ix_(*steps)))

    @cached_property
    def codes(self) -> Indices:
        """For each point, its signature's number, NO_KERNEL or NOT_PROBED."""
        unprobed = self.analysis.run.maps[self.number][self.points] == UNPROBED
        return np.where(unprobed, NOT_PROBED, self.analysis.maps.of_grid[self.number][self.points])

    @cached_property
    def timed(self) -> pd.DataFrame:
        points = self.analysis.points
        return self.own(points[points["us"] > 0], "point")

    @cached_property
    def findings(self) -> list[Finding]:
        return [finding for finding in self.analysis.findings if plane_at(self.analysis, finding.worst) == self]

    def own(self, rows: pd.DataFrame, column: str = "point_after") -> pd.DataFrame:
        """Return the rows whose point lies in this plane."""
        rows = rows[rows["grid"] == self.number]
        return rows.iloc[np.flatnonzero(_origins(self.grid, rows[column].to_numpy(np.int64)) == self.origin)]

    def cells(self, points: Indices) -> tuple[Indices, Indices]:
        """Return each point's column and row."""
        across, up = (points // self.grid.step(axis) % self.grid.shape[axis] for axis in drawn_axes(self.grid))
        return across, up


def planes_of(analysis: Analysis) -> list[Plane]:
    """Return the planes to draw. If there are too many, keep those with the worst findings."""
    return sorted(ranked_planes(analysis, MAX_PLANES, 2))


def ranked_planes(analysis: Analysis, most: int, least_axes: int) -> list[Plane]:
    worst = (plane_at(analysis, finding.worst) for finding in analysis.findings)
    wanted = (plane for plane in chain(worst, _planes(analysis)) if len(plane.grid.axes) >= least_axes)
    return list(dict.fromkeys(islice(wanted, len(analysis.findings) + most)))[:most]


def count_planes(analysis: Analysis) -> int:
    return sum(math.prod(sorted(grid.shape)[:-2]) for grid in analysis.run.spec.grids if len(grid.axes) > 1)


def _planes(analysis: Analysis) -> Iterator[Plane]:
    for number, grid in enumerate(analysis.run.spec.grids):
        shape = [1 if axis in drawn_axes(grid) else length for axis, length in enumerate(grid.shape)]
        for index in np.ndindex(*shape) if grid.axes else ():
            yield Plane(analysis, number, int(np.ravel_multi_index(index, grid.shape)))


def plane_at(analysis: Analysis, switch: dict[str, Any]) -> Plane:
    number, point = int(switch["grid"]), np.array(switch["point_after"])
    return Plane(analysis, number, int(_origins(analysis.run.spec.grids[number], point)))


def drawn_axes(grid: Grid) -> list[int]:
    """Return the numbers of the horizontal axis and of the vertical one."""
    return sorted(range(len(grid.axes)), key=lambda axis: -grid.shape[axis])[:2]


def _origins(grid: Grid, points: Indices) -> Indices:
    return origins(grid, points, *drawn_axes(grid))
