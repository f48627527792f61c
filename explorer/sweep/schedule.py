"""Which points to time, trace and verify. Pure: the same spec, regions and samples give the same points."""

import json
from collections.abc import Iterator, Mapping

import numpy as np

from explorer.candidates.algos.faults import known_fault
from explorer.cliffs.bands import SHORT
from explorer.cliffs.jumps import Times, judge
from explorer.cliffs.maps import NO_KERNEL, Maps, Pairs, Walk
from explorer.model.environment import Environment
from explorer.model.grid import GRID_MARK, Grid, Indices
from explorer.model.measurements import Timing
from explorer.model.run import Key
from explorer.model.spec import SMALL_GRID, Spec

# Each level's points a decade along a lone axis, and its intervals along each of two.
PER_DECADE = (2, 4, 20)
INTERVALS = (8, 32, 64)
LEADING_SWITCHES = 512
VERIFY_BYTES = 2 << 30

_NONE: Indices = np.zeros(0, np.int64)


def timing_rounds(spec: Spec, maps: Maps, timings: Mapping[Key, Timing]) -> Iterator[list[Key]]:
    """Yield rounds of points, coarse to fine. The caller adds each round's results to `timings` before the next.

    Only the results of earlier rounds are read, so a resumed or replayed run asks for the very same points.
    Points that the spec lists come in the usual order too, so that each meets the GPU about as warm as it first did.
    """
    listed = spec.points or (None,) * len(spec.grids)
    grids = [_Schedule(*each) for each in zip(spec.grids, maps.of_grid, listed, strict=True)]
    for grid in grids if spec.plan else ():
        grid.want_switches()  # a plan has switches of its own, and none may hide a cliff
    for stage in ("coarse", "medium", "leading", "fine", "steps", "switches", "rest", "steps", "listed"):
        while keys := [Key(number, point) for number, grid in enumerate(grids) for point in grid.ask(stage)]:
            yield keys
            for key in keys:
                if key in timings:
                    times = grids[key.grid].times
                    times.us[key.point], times.noise[key.point] = timings[key].us, timings[key].noise
            if stage != "steps":
                break


def trace_points(spec: Spec, maps: Maps, environment: Environment) -> list[Key]:
    """Return each region's first and last point; in a map of several axes, by default one point a signature."""
    if spec.trace == "none":
        return []
    keys = []
    for number, (grid, signatures) in enumerate(zip(spec.grids, maps.of_grid, strict=True)):
        if _traces_regions(spec, grid):
            points = np.union1d(*Walk(grid, signatures, len(grid.axes) - 1).regions())
        else:
            found, firsts = np.unique(signatures, return_index=True)
            points = np.sort(firsts[found != NO_KERNEL])
        keys += [Key(number, point) for point in points.tolist()]
        if grid.algo and not grid.kernel and not known_fault(grid.first, grid.algo, environment):
            keys.append(Key(number, 0, grid.algo))  # to learn which kernel it is
    return keys


def step_points(spec: Spec, maps: Maps, timings: Mapping[Key, Timing]) -> list[Key]:
    """Return both sides of each step along a line, whose launches may tell its cause."""
    keys = []
    for number, grid in enumerate(spec.grids):
        if len(grid.axes) == 1 and spec.trace != "none":
            times = Times.empty(grid)
            for key in (key for key in timings if key.grid == number and key.algo is None):
                times.us[key.point], times.noise[key.point] = timings[key].us, timings[key].noise
            pairs = Walk(grid, maps.of_grid[number], 0).within_regions(times.us)
            is_step = judge(grid, 0, pairs, times).certain
            keys += [Key(number, point) for point in np.union1d(*(side[is_step] for side in pairs)).tolist()]
    return keys


def trace_marks(spec: Spec) -> list[str]:
    """Return marks that tell a reader of the sweep's profile which points lie between a region's two ends."""
    return [GRID_MARK + json.dumps(grid.as_json()) for grid in spec.grids if _traces_regions(spec, grid)]


def _traces_regions(spec: Spec, grid: Grid) -> bool:
    return len(grid.axes) == 1 or (bool(grid.axes) and spec.trace == "regions")


def verify_points(spec: Spec, maps: Maps) -> list[Key]:
    """Return a point for each signature: a late one, with the most tiles and batch entries, unless that is huge."""
    keys = []
    for number, (grid, signatures) in enumerate(zip(spec.grids, maps.of_grid, strict=True)):
        order = np.argsort(signatures, kind="stable")
        for points in np.split(order, np.flatnonzero(np.diff(signatures[order])) + 1):
            if signatures[points[0]] != NO_KERNEL:
                choices = points[[-1, len(points) // 2, 0]].tolist()
                fitting = (point for point in choices if grid.problem(point).bytes <= VERIFY_BYTES)
                keys.append(Key(number, next(fitting, choices[-1])))
    return keys


def bits_points(spec: Spec, maps: Maps, timings: Mapping[Key, Timing]) -> list[Key]:
    """Return every switch of a line; in a map of several axes, those whose two sides were timed."""
    return [
        Key(number, after, before=before)
        for number, grid in enumerate(spec.grids)
        for axis in range(len(grid.axes))
        for before, after in np.stack(Walk(grid, maps.of_grid[number], axis).switches(), axis=1).tolist()
        if len(grid.axes) == 1 or (Key(number, before) in timings and Key(number, after) in timings)
    ]


class _Schedule:
    def __init__(self, grid: Grid, signatures: np.typing.NDArray[np.int32], listed: tuple[int, ...] | None) -> None:
        self._grid = grid
        self._walks = [Walk(grid, signatures, axis) for axis in range(len(grid.axes))]
        self._listed: Indices = np.array(listed or (), np.int64)
        self._wanted = np.full(grid.size, listed is None)
        self._wanted[self._listed] = True
        self.times = Times.empty(grid)

    def want_switches(self) -> None:
        for walk in self._walks:
            self._wanted[np.concatenate(walk.switches())] = True

    def ask(self, stage: str) -> list[int]:
        """Return the stage's points that no earlier one asked for."""
        points = self._points(stage)
        points = points[self._wanted[points]]
        self._wanted[points] = False
        return list(dict.fromkeys(points.tolist()))

    def _points(self, stage: str) -> Indices:
        if stage == "listed":
            return _scattered(self._listed)
        if stage == "rest":
            return _scattered(np.arange(self._grid.size)) if self._grid.size <= SMALL_GRID else _NONE
        if stage == "steps":
            return np.concatenate([_NONE, *(self._midpoints(axis) for axis in range(len(self._walks)))])
        if stage in ("leading", "switches"):
            choose = self._leading_switches if stage == "leading" else lambda axis: self._walks[axis].switches()
            sides = [np.stack(choose(axis), axis=1) for axis in range(len(self._walks))]
            pairs = _scattered(np.concatenate(sides)) if sides else _NONE
            return (pairs[:LEADING_SWITCHES] if stage == "leading" else pairs).ravel()  # the two sides back to back
        return _scattered(self._lattice(("coarse", "medium", "fine").index(stage)))

    def _lattice(self, level: int) -> Indices:
        points = np.zeros(1, np.int64)
        for axis in range(len(self._walks)):
            points = (points[:, None] + self._marks(axis, level) * self._grid.step(axis)).ravel()
        return points

    def _marks(self, axis: int, level: int) -> Indices:
        """Return indices along the axis: a log grid, or in a map, whose picture is linear, an even one."""
        values = self._grid.axes[axis].array
        long_axes = sum(length > INTERVALS[0] for length in self._grid.shape)
        if len(values) <= INTERVALS[0]:
            return np.arange(len(values))
        if long_axes == 1:
            wanted = np.round(10 ** (np.arange(10 * PER_DECADE[level]) / PER_DECADE[level]))
            return np.union1d(np.searchsorted(values, wanted).clip(max=len(values) - 1), [0])
        # Counted back from the end, which on an axis like 8:2048:8 lands on the round sizes.
        intervals = INTERVALS[level] ** (2 / long_axes)
        stride = max(2 ** round(np.log2(len(values) / intervals)), 1)
        return np.union1d(np.arange(len(values) - 1, -1, -stride), [0])

    def _leading_switches(self, axis: int) -> Pairs:
        """Return the switches on the coarse lattice's lines; on a lone line, mainly those beside a long region."""
        before, after = self._walks[axis].switches()
        if len(self._walks) == 1:
            beside_long = np.maximum(np.diff(after, prepend=0), np.diff(after, append=self._grid.size)) > SHORT
            kept = beside_long | (np.arange(len(after)) % 8 == 0)
        else:
            kept = np.ones(len(after), bool)
            for other in set(range(len(self._walks))) - {axis}:
                kept &= np.isin(after // self._grid.step(other) % self._grid.shape[other], self._marks(other, 0))
        return Pairs(before[kept], after[kept])

    def _midpoints(self, axis: int) -> Indices:
        """Return points between timed ones of a region whose times jump. A step stays in one half; a slope fades."""
        pairs, step = self._walks[axis].within_regions(self.times.us), self._grid.step(axis)
        before, after = (side[judge(self._grid, axis, pairs, self.times).certain] for side in pairs)
        middle: Indices = before + (after - before) // step // 2 * step
        return middle


def _scattered(rows: Indices) -> Indices:
    """Order rows so that every beginning is spread over the whole, since the budget may end anywhere."""
    return rows[np.argsort(np.arange(len(rows)) * 2654435761 % 2**32)]
