"""The data of the maps: a number for each cell, and one table that says what the numbers mean."""

import math

import numpy as np
from matplotlib.colors import to_hex

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.points import x_ideal
from explorer.model.grid import SIZE_AXES, Axis, Indices
from explorer.model.measurements import OK, Selection
from explorer.model.run import UNPROBED
from explorer.report.figures import palette
from explorer.report.figures.heat import Heat
from explorer.report.figures.legend import group_label
from explorer.report.figures.maps.planes import Plane, count_planes, plane_at, ranked_planes
from explorer.report.figures.maps.rulers import Ruler
from explorer.report.figures.scale import Scale, usual_step
from explorer.report.page.parts import Json, Note, Section, finite
from explorer.report.text import multiple, number, printable

MIN_FACETS, MAX_FACETS = 12, 200
MAX_CELLS = 1_000_000  # beyond the least number of maps; the page grows by some bytes for each
PLANE_PIXELS = 1024
_HOW = "Point at or tap a cell for its sizes, kernel and time. Drag to zoom; Back undoes it, a double click shows all."


class Atlas:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._total = count_planes(analysis) + sum(len(grid.axes) == 1 for grid in analysis.run.spec.grids)
        ranked = ranked_planes(analysis, MAX_FACETS, 1)
        cells = np.cumsum([math.prod(len(axis.values) for axis in plane.axes) for plane in ranked])
        self._facets = sorted(ranked[: max(int((cells <= MAX_CELLS).sum()), MIN_FACETS)])

    def place(self, switch: Json, spans: tuple[tuple[int, int], ...] = ()) -> str:
        """Return the facet of a switch, then its first and last column and row; those of all `spans` for a band."""
        if (facet := plane_at(self._analysis, switch)) not in self._facets:
            return ""
        ends, place = [self._facets.index(facet)], facet.grid.coordinates(switch["point_after"])
        for axis in facet.axes:
            values = (spans[0][0], spans[-1][1]) if spans and axis.name == switch["axis"] else [place[axis.name]] * 2
            ends += np.searchsorted(axis.array, values).tolist()
        return ",".join(map(str, ends))

    def section(self) -> Section | None:
        if not self._facets:
            return None
        notes = [Note(_HOW)]
        if self._total > len(self._facets):
            text = f"Showing {len(self._facets)} of {self._total:,} maps, those with the worst findings among them."
            notes.append(Note(text, "warning"))
        # The last entry serves the points that were not probed.
        selections = [*self._analysis.run.selections, Selection(status="not probed")]
        points = self._analysis.points
        heat = Heat.of([points[(points["us"] > 0) & points["grid"].isin([facet.number for facet in self._facets])]])
        data = {
            "heat": heat and {"ideal": heat.column != "us", "ends": heat[1:], "ticks": heat.ticks(7).tolist()},
            "kernels": [self._kernel(selection) for selection in selections],
            "slowness": [[float(at), to_hex(palette.slowness()(at))] for at in np.linspace(0, 1, 17)],
            "unknown": palette.UNKNOWN,
            "facets": [self._data(facet, len(selections)) for facet in self._facets],
        }
        return Section("maps", "Maps", notes, atlas=data)

    def _kernel(self, selection: Selection) -> Json:
        if selection.status != OK or not selection.signature:
            colour = palette.UNKNOWN if selection.status == "not probed" else palette.NO_KERNEL
            status = printable(selection.status)
            return {"label": status, "group": status, "name": printable(selection.reason), "colours": [colour]}
        return {
            "known": True,
            "group": printable(group_label(selection.signature)),
            "label": printable(self._analysis.labels[selection.signature]),
            "name": printable(selection.signature),
            "colours": palette.signature_colours(selection.signature),
        }

    def _data(self, facet: Plane, kernels: int) -> Json:
        grid, points, axes = facet.grid, facet.points.ravel(), facet.axes
        names = [axis.name for axis in axes]
        fixed = {name: value for name, value in grid.coordinates(facet.origin).items() if name not in names}
        problem = grid.problem(facet.origin)
        cells = self._analysis.run.maps[facet.number][points]
        return {
            "title": printable(facet.label),
            "axes": [_axis(axis, len(axes) > 1) for axis in axes],
            "sizes": {name: getattr(problem, name) for name in SIZE_AXES[1:]}
            | {name: value for name, value in fixed.items() if name not in SIZE_AXES},
            "cells": np.where(cells == UNPROBED, kernels - 1, cells).tolist(),
            "timed": self._timed(facet.number, points),
            "cliffs": np.flatnonzero(np.isin(points, facet.own(self._analysis.cliffs)["point_after"])).tolist(),
        }

    def _timed(self, grid: int, points: Indices) -> list[tuple[int, float | None, float | None, str]]:
        """Return each timed point's cell, µs and multiple of the ideal, and those in words."""
        table = self._analysis.points
        table = table[table["grid"] == grid].set_index("point")
        table = table.assign(x_ideal=x_ideal(table))
        cells = np.flatnonzero(np.isin(points, table.index))
        rows = table.loc[points[cells], ["us", "x_ideal", "status", "reason"]].itertuples(index=False, name=None)
        return [(int(cell), finite(row[0]), finite(row[1]), _time(*row)) for cell, row in zip(cells, rows, strict=True)]


def _axis(axis: Axis, in_plane: bool) -> Json:
    """Describe an axis, scaled as in the figures. `ordinal` gives each value a cell of one width."""
    if in_plane:
        ruler = Ruler(axis, PLANE_PIXELS)
        scale = "log" if ruler.log else "linear" if ruler.even else "ordinal"
        step = int(np.diff(axis.array).max(initial=1)) if ruler.even else usual_step(axis.array)
    else:
        scale, step = "log" if Scale.of(axis.name, axis.array, 0, 1).log else "linear", usual_step(axis.array)
    scale = "ordinal" if scale == "log" and axis.values[0] == 0 else scale
    return {"name": axis.name, "fields": axis.fields, "values": axis.values, "scale": scale, "step": step}


def _time(us: float, times: float, status: str, reason: str) -> str:
    words = ["not timed" if math.isnan(us) else f"{number(us)} µs"]
    if not math.isnan(times):
        words.append(f"{multiple(times)} the ideal")
    if status != OK:
        words.append(f"{status}: {reason}" if reason else status)
    return printable(", ".join(words))
