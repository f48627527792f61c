"""Signatures over a grid, and the neighbouring points between which something may change."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.model.grid import Grid, Indices
from explorer.model.measurements import OK
from explorer.model.run import Run

NO_KERNEL = -1  # not probed, refused or lost: a gap, across which a switch is at best bracketed

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Maps:
    signatures: list[str]
    of_grid: list[NDArray[np.int32]]  # for each point, an index into `signatures`, or NO_KERNEL

    @classmethod
    def of(cls, run: Run) -> "Maps":
        signatures = sorted({selection.signature for selection in run.selections if selection.status == OK})
        numbers = {signature: number for number, signature in enumerate(signatures)}
        table = np.array([*(numbers.get(each.signature, NO_KERNEL) for each in run.selections), NO_KERNEL], np.int32)
        return cls(signatures, [table[selections] for selections in run.maps])


def origins(grid: Grid, points: Indices, *axes: int) -> Indices:
    """Return for each point the first point of its line along one axis, or of its plane along two."""
    return np.asarray(points - sum(points // grid.step(axis) % grid.shape[axis] * grid.step(axis) for axis in axes))


class Pairs(NamedTuple):
    before: Indices
    after: Indices


class Walk:
    """The points that have a kernel, line after line along one axis, cut into regions."""

    def __init__(self, grid: Grid, signatures: NDArray[np.int32], axis: int) -> None:
        points = np.moveaxis(np.arange(grid.size).reshape(grid.shape), axis, -1).ravel()
        kept = np.flatnonzero(signatures[points] != NO_KERNEL)
        self.points: Indices = points[kept]
        self._new_line = np.diff(kept // grid.shape[axis], prepend=-1) != 0
        self._new_region = self._new_line | (np.diff(signatures[self.points], prepend=NO_KERNEL) != 0)

    def regions(self) -> Pairs:
        """Return each region's first and last point."""
        return Pairs(self.points[self._new_region], self.points[np.roll(self._new_region, -1)])

    def switches(self) -> Pairs:
        after = np.flatnonzero(self._new_region & ~self._new_line)
        return Pairs(self.points[after - 1], self.points[after])

    def within_regions(self, us: Floats) -> Pairs:
        """Return consecutive timed points that have no switch between them."""
        timed = np.flatnonzero(~np.isnan(us[self.points]))
        joined = np.diff(np.cumsum(self._new_region)[timed]) == 0
        return Pairs(self.points[timed[:-1][joined]], self.points[timed[1:][joined]])
