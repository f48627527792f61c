"""What a sweep is asked to measure."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from explorer.model.axis import format_axis, parse_axis
from explorer.model.errors import unknown
from explorer.model.grid import OPTION_AXES, Grid

SMALL_GRID = 1024  # one this small is timed at every point
CACHES = ("cold", "hot")
TRACES = ("auto", "regions", "none")
CONVENTIONS = ("blas", "torch")

Points = tuple[tuple[int, ...], ...]  # for each grid, some of its points, ascending


@dataclass(frozen=True)
class Spec:
    """What a sweep measures, without its budget. A run can resume another that has an equal spec."""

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
    points: Points | None = None  # to be timed, and no others; with None, the schedule chooses
    plan: str = ""  # under which the calls were made: its file's name and a digest

    def __post_init__(self) -> None:
        if self.cache not in CACHES:
            raise unknown("cache state", self.cache, CACHES)
        if self.trace not in TRACES:
            raise unknown("choice of points to trace", self.trace, TRACES)
        if self.points is not None and not _fit(self.points, self.grids):
            raise ValueError("the points to be timed are not those of its grids")

    @property
    def size(self) -> int:
        return sum(grid.size for grid in self.grids)

    @property
    def option_axes(self) -> tuple[str, ...]:
        """The options that some grid has as an axis. Without them, sizes do not tell two points apart."""
        varied = {axis.name for grid in self.grids for axis in grid.axes}
        return tuple(name for name in OPTION_AXES if name in varied)

    def as_json(self) -> dict[str, Any]:
        values = {
            field.name: getattr(self, field.name) for field in fields(self) if field.name not in ("points", "plan")
        }
        values |= {"plan": self.plan} if self.plan else {}
        if self.points is not None:
            values["points"] = [format_axis(points) for points in self.points]
        return values | {"grids": [grid.as_json() for grid in self.grids]}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Spec":
        grids = tuple(Grid.from_json(grid) for grid in data["grids"])
        if not grids and data["kind"] != "peaks":
            raise ValueError("the sweep has no points")
        for grid in grids:
            grid.check()
        texts = data.get("points")
        points = None if texts is None else tuple(parse_axis(text, "points", least=0) if text else () for text in texts)
        return cls(**{**data, "grids": grids, "points": points})


def _fit(points: Points, grids: tuple[Grid, ...]) -> bool:
    return len(points) == len(grids) and all(
        max(own, default=0) < grid.size for own, grid in zip(points, grids, strict=True)
    )
