"""What a sweep is asked to measure."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from explorer.model.errors import unknown
from explorer.model.grid import Grid

CACHES = ("cold", "hot")
TRACES = ("auto", "regions", "none")
CONVENTIONS = ("blas", "torch")


@dataclass(frozen=True)
class Spec:
    """Two runs with equal specs measure the same thing, so one can resume the other. The budget is no part of it."""

    kind: str  # the command: batched, shape, ...
    grids: tuple[Grid, ...]
    cache: str = "cold"
    convention: str = "blas"  # in which the sizes were given; the grids are always blas
    name: str = ""  # of the spec file
    pivot: bool = False  # the grids are series to be compared size by size
    cap: int = 0  # configurations to try of each algo ID; with 0, only the default call is measured
    host: bool = False
    bits: bool = False
    trace: str = "auto"

    def __post_init__(self) -> None:
        if self.cache not in CACHES:
            raise unknown("cache state", self.cache, CACHES)
        if self.trace not in TRACES:
            raise unknown("choice of points to trace", self.trace, TRACES)

    @property
    def size(self) -> int:
        return sum(grid.size for grid in self.grids)

    def as_json(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return values | {"grids": [grid.as_json() for grid in self.grids]}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Spec":
        grids = tuple(Grid.from_json(grid) for grid in data["grids"])
        if not grids and data["kind"] != "peaks":
            raise ValueError("the sweep has no points")
        for grid in grids:
            grid.check()
        return cls(**{**data, "grids": grids})
