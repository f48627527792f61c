"""The grids on which a profile's problems lie: those that a sweep marked, and those that the problems suggest."""

import json
import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from explorer.model.axis import MAX_POINTS
from explorer.model.errors import NONSENSE, InputError
from explorer.model.grid import GRID_MARK, NUMERIC_FIELDS, OPTION_AXES, Axis, Grid
from explorer.model.problem import DERIVED, FIELDS, SIZES, Problem
from explorer.readers.nsys.calls import Subject

# Of axes that do equally well, the first is taken.
_AXES = ("batch", "dim", "n", "m", "k", *OPTION_AXES)
_STORAGE = tuple(name for name in FIELDS if name.startswith(("ld", "stride")))


class Placed(NamedTuple):
    grid: Grid
    points: dict[int, Subject]
    marked: bool = False


def marked_grids(marks: Iterable[str], subjects: Iterable[Subject]) -> list[Placed]:
    placed = [Placed(grid, {}, True) for grid in _read_marks(marks)]
    alike: dict[tuple[str, ...], dict[tuple[Any, ...], list[Placed]]] = {}
    for each in placed:
        fixed = tuple(name for name in FIELDS if name not in (*_STORAGE, *_varied(each.grid.axes)))
        alike.setdefault(fixed, {}).setdefault(_values(each.grid.first, fixed), []).append(each)
    for subject in subjects:
        for fixed, grids in alike.items() if subject.ours and not subject.series else ():
            for each in grids.get(_values(subject.problem, fixed), ()):
                point = _point(each.grid, subject.problem)
                if point is not None and each.grid.problem(point) == subject.problem:
                    each.points[point] = subject
    return placed


def suggested_grids(subjects: Iterable[Subject]) -> list[Placed]:
    families: dict[tuple[Any, ...], list[Subject]] = {}
    for subject in subjects:
        words = _values(subject.problem, [name for name in FIELDS if name not in (*NUMERIC_FIELDS, *_STORAGE)])
        families.setdefault((subject.series, subject.unstated, subject.ours, words), []).append(subject)
    parts = [part for family in families.values() for part in _split(family)]
    fixed = [_fixed(members[0].problem, axes) for axes, members in parts]
    told = [name for name in FIELDS if len({fields[name] for fields in fixed if name in fields}) > 1]
    placed = []
    for (axes, members), fields in zip(parts, fixed, strict=True):
        grid = Grid(fields, axes, *_labels(members[0], fields, told))
        points = ((_point(grid, each.problem), each) for each in members)
        placed.append(Placed(grid, {point: each for point, each in points if point is not None}))
    return placed


def _read_marks(marks: Iterable[str]) -> list[Grid]:
    grids, points = [], 0
    for mark in dict.fromkeys(mark for mark in marks if mark.startswith(GRID_MARK)):
        try:
            grid = Grid.from_json(json.loads(mark.removeprefix(GRID_MARK)))
            grid.check()
            if not grid.axes or not isinstance(grid.label, str) or not isinstance(grid.series, str):
                raise ValueError("it has no axis, or its label is no text")
        except NONSENSE as error:
            raise InputError(f"its mark {mark[:80]!r} is damaged or from a newer explorer: {error}") from error
        if (points := points + grid.size) > MAX_POINTS:
            raise InputError(f"its marks name more than {MAX_POINTS:,} points, the limit for a sweep")
        grids.append(grid)
    return grids


def _split(family: Sequence[Subject]) -> list[tuple[tuple[Axis, ...], Sequence[Subject]]]:
    """Return one map if two of m, n and k were crossed, and else lines along the axis that needs the fewest."""
    problems = [subject.problem for subject in family]
    square = family[0].unstated.isdisjoint({"m", "n", "k"}) and all(each.m == each.n == each.k for each in problems)
    names = [name for name in _AXES if name not in (("m", "n", "k") if square else ("dim",))]
    axes = [_axis(name, problems) for name in names]
    varied = [axis for axis in axes if len(axis.values) > 1]
    if _is_map(varied, problems):
        return [(tuple(sorted(varied, key=lambda axis: "mnk".index(axis.name))), family)]
    stated = [axis for axis in axes if axis.values and family[0].unstated.isdisjoint(axis.fields)]
    ways = {axis.name: _lines(family, axis) for axis in varied or stated[:1]}
    along, lines = min(ways.items(), key=lambda way: len(way[1]))
    return [((_axis(along, [each.problem for each in line]),), line) for line in lines]


def _is_map(varied: Sequence[Axis], problems: Sequence[Problem]) -> bool:
    crossed = len(varied) == 2 and all(axis.name in ("m", "n", "k") and len(axis.values) > 3 for axis in varied)
    packed = all(value is None for each in problems for value in _values(each, _STORAGE))
    return crossed and packed and 2 * len(problems) > math.prod(len(axis.values) for axis in varied)


def _lines(family: Sequence[Subject], axis: Axis) -> list[list[Subject]]:
    lines: dict[tuple[Any, ...], list[Subject]] = {}
    others = [name for name in FIELDS if name not in axis.fields]
    for subject in family:
        lines.setdefault(_values(subject.problem, others), []).append(subject)
    return list(lines.values())


def _axis(name: str, problems: Sequence[Problem]) -> Axis:
    """Return an axis. A packed leading dimension follows the sizes, so it makes no axis by itself."""
    if name in _STORAGE and all(getattr(each, name) is None for each in problems):
        return Axis(name, ())
    return Axis(name, tuple(sorted({_coordinate(each, name) for each in problems})))


def _coordinate(problem: Problem, axis: str) -> int:
    if axis.startswith("ld"):
        return problem.matrices["abc".index(axis[-1])].ld
    return int(getattr(problem, "m" if axis == "dim" else axis))


def _point(grid: Grid, problem: Problem) -> int | None:
    point = 0
    for axis in grid.axes:
        value = _coordinate(problem, axis.name)
        index = bisect_left(axis.values, value)
        if axis.values[index : index + 1] != (value,):
            return None
        point = point * len(axis.values) + index
    return point


def _labels(subject: Subject, fields: Mapping[str, Any], told: Sequence[str]) -> tuple[str, str]:
    """Return the label and the series, from the stated fields in which the grids differ."""
    plain = Problem(1, 1, 1, dtype=fields["dtype"]).as_dict()
    shown = {
        name: fields[name]
        for name in told
        if fields.get(name) is not None
        and name not in subject.unstated
        and (name not in DERIVED or fields[name] != plain[name])
    }
    sizes: dict[str, Any] = {name: shown.pop(name) for name in SIZES if name in shown}
    if sizes.keys() >= {*"mnk"} and sizes["m"] == sizes["n"] == sizes["k"]:
        sizes = {"dim": sizes["m"]} | {name: size for name, size in sizes.items() if name == "batch"}
    series = " ".join(filter(None, [subject.series, _words(shown)]))
    return " ".join(filter(None, [series, _words(sizes)])), series


def _words(fields: Mapping[str, Any]) -> str:
    return " ".join(str(value) if name in ("dtype", "layout") else f"{name} {value}" for name, value in fields.items())


def _fixed(problem: Problem, axes: Sequence[Axis]) -> dict[str, Any]:
    return {name: value for name, value in problem.as_dict().items() if name not in _varied(axes)}


def _varied(axes: Sequence[Axis]) -> list[str]:
    return [name for axis in axes for name in axis.fields]


def _values(problem: Problem, names: Iterable[str]) -> tuple[Any, ...]:
    return tuple(getattr(problem, name) for name in names)
