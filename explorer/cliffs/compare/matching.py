"""Which point of one run is which of another."""

from bisect import bisect_left
from collections.abc import Iterator

from explorer.cliffs.points import LEADING
from explorer.model.grid import Grid
from explorer.model.measurements import WRONG
from explorer.model.problem import FIELDS, Problem
from explorer.model.run import Key, Run

LIMITS = ("workspace", "sm_count")  # they change how a GEMM is computed, not which GEMM it is
_MATCHED = tuple(name for name in FIELDS if name not in LIMITS)

Match = tuple[Key | None, Key | None]


def identity(problem: Problem) -> tuple[object, ...]:
    return tuple(getattr(problem, name) for name in _MATCHED)


def match_points(a: Run, b: Run) -> list[Match]:
    """Return each point that either run timed or found wrong, with its place in the other run's grids if it has one."""
    in_a, in_b = _Finder(a), _Finder(b)
    matches: list[Match] = [(key, in_b.find(a.trial(key).problem, key.grid)) for key in _measured(a)]
    taken = {key for _, key in matches}
    return matches + [(in_a.find(b.trial(key).problem, key.grid), key) for key in _measured(b) if key not in taken]


def match_grids(a: Run, b: Run) -> list[tuple[int, int]]:
    """Return the grids that have the same axes and problems."""
    theirs: dict[object, list[int]] = {}
    for number, grid in enumerate(b.spec.grids):
        theirs.setdefault(_outline(grid), []).append(number)
    return [(number, left.pop(0)) for number, grid in enumerate(a.spec.grids) if (left := theirs.get(_outline(grid)))]


def _outline(grid: Grid) -> object:
    return grid.axes, identity(grid.first), identity(grid.problem(grid.size - 1))


def _measured(run: Run) -> list[Key]:
    wrong = (key for key, check in run.checks.items() if check.status == WRONG)
    return sorted({key for key in (*run.timings, *wrong) if key.algo is None})


class _Finder:
    """Finds a problem in a run. A workload has thousands of grids, so they are indexed by their fixed sizes."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._grids: dict[tuple[str, ...], dict[tuple[object, ...], list[int]]] = {}
        for number, grid in enumerate(run.spec.grids):
            fixed = tuple(name for name in LEADING if not any(name in axis.fields for axis in grid.axes))
            values = tuple(getattr(grid.first, name) for name in fixed)
            self._grids.setdefault(fixed, {}).setdefault(values, []).append(number)

    def find(self, problem: Problem, grid: int) -> Key | None:
        """Return the problem's point. Of several, prefer the same limits, and then the grid of the same number."""
        run = self._run
        return min(
            self._places(problem),
            key=lambda key: (run.trial(key).problem != problem, key.grid != grid, key not in run.timings),
            default=None,
        )

    def _places(self, problem: Problem) -> Iterator[Key]:
        for fixed, grids in self._grids.items():
            for number in grids.get(tuple(getattr(problem, name) for name in fixed), ()):
                if (point := _point(self._run.spec.grids[number], problem)) is not None:
                    yield Key(number, point)


def _point(grid: Grid, problem: Problem) -> int | None:
    point = 0
    for number, axis in enumerate(grid.axes):
        value = getattr(problem, axis.fields[0])
        if value is None:  # a packed leading dimension
            value = problem.matrices["abc".index(axis.name[-1])].ld
        index = bisect_left(axis.values, value)
        if axis.values[index : index + 1] != (value,):
            return None
        point += index * grid.step(number)
    return point if identity(grid.problem(point)) == identity(problem) else None
