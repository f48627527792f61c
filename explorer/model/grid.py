"""A grid of problems: fixed fields, and numeric axes along which switches are looked for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from explorer.model.algo import Algo
from explorer.model.axis import format_axis, parse_axis
from explorer.model.problem import SIZES, Problem, stored_problem

Indices = NDArray[np.int64]

GRID_MARK = "grid "  # followed by its JSON: the NVTX mark of a grid whose regions are traced
SIZE_AXES = ("dim", *SIZES)
OPTION_AXES = ("workspace", "sm_count", "align", "lda", "ldb", "ldc")
NUMERIC_FIELDS = (*SIZES, *OPTION_AXES)


@dataclass(frozen=True)
class Axis:
    name: str
    values: tuple[int, ...]

    @property
    def fields(self) -> tuple[str, ...]:
        """The fields of a problem that it sets."""
        return ("m", "n", "k") if self.name == "dim" else (self.name,)

    @cached_property
    def array(self) -> Indices:
        return np.array(self.values, dtype=np.int64)

    @cached_property
    def text(self) -> str:
        return format_axis(self.values)


@dataclass(frozen=True)
class Grid:
    """Problems over some axes. A point is an index into the flattened grid, and the last axis runs fastest."""

    fields: Mapping[str, Any]  # arguments of Problem
    axes: tuple[Axis, ...] = ()
    label: str = ""  # what tells it from the other grids of its sweep, as in "dim 10"
    series: str = ""  # the part of the label that is no size: grids that share it are one curve or row
    count: int = 1  # of a workload: the calls,
    kernel: str = ""  # and the signature
    algo: Algo | None = None  # or the algo that its file names
    is_stored: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        """Drop fields that are None, the default, so a stored spec equals today's even if it lacks a field."""
        object.__setattr__(self, "fields", {name: x for name, x in self.fields.items() if x is not None})

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.values) for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def first(self) -> Problem:
        """The problem at point 0, which has the types and the call that all points share."""
        return self.problem(0)

    def step(self, axis: int) -> int:
        """Return the distance between two points that are neighbours along the axis."""
        return math.prod(self.shape[axis + 1 :])

    def coordinates(self, point: int) -> dict[str, int]:
        found = {}
        for axis in reversed(self.axes):
            point, index = divmod(point, len(axis.values))
            found[axis.name] = axis.values[index]
        return dict(reversed(found.items()))

    def problem(self, point: int) -> Problem:
        return self._problem(self.coordinates(point))

    def _problem(self, coordinates: Mapping[str, int]) -> Problem:
        varied: dict[str, Any] = {name: coordinates[axis.name] for axis in self.axes for name in axis.fields}
        return (stored_problem if self.is_stored else Problem)(**self.fields, **varied)

    def check(self) -> None:
        """Raise InputError unless every point is a valid problem."""
        hardest = {axis.name: axis.values[0 if axis.name.startswith("ld") else -1] for axis in self.axes}
        self._problem(hardest)
        self.problem(self.size - 1)
        for axis in self.axes:
            for value in axis.values if axis.name == "align" else axis.values[:1]:
                self._problem({**hardest, axis.name: value})

    def columns(self, points: Indices) -> dict[str, Indices]:
        """Return each numeric field at these points. A leading dimension that was not given is 0."""
        found = {
            name: np.full(len(points), self.fields.get(name) or getattr(self.first, name) or 0)
            for name in NUMERIC_FIELDS
        }
        for number, axis in enumerate(self.axes):
            found |= dict.fromkeys(axis.fields, self.values(number, points))
        return found

    def values(self, axis: int, points: Indices) -> Indices:
        """Return the axis's value at each of these points."""
        return self.axes[axis].array[points // self.step(axis) % self.shape[axis]]

    def as_json(self) -> dict[str, Any]:
        axes = {axis.name: axis.text for axis in self.axes}
        given = {"count": self.count, "kernel": self.kernel, "algo": self.algo and self.algo.numbers}
        use = {name: value for name, value in given.items() if value != getattr(Grid, name)}
        return {"fields": dict(self.fields), "axes": axes, "label": self.label, "series": self.series} | use

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Grid":
        axes = tuple(Axis(name, parse_axis(text, name, least=0)) for name, text in data["axes"].items())
        return cls(**{**data, "axes": axes, "algo": Algo(*data["algo"]) if "algo" in data else None}, is_stored=True)
