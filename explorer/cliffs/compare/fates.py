"""What became of each cliff. Only a time at both of its points can show that a cliff went."""

from typing import Any

import numpy as np
import pandas as pd

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.jumps import Jumps, Times, judge
from explorer.cliffs.maps import Floats, Pairs, origins
from explorer.cliffs.switches import CLIFF, STEP, spread
from explorer.model.grid import Grid, Indices

REMAINS, CAME, UNKNOWN, WENT = FATES = ("remains", "came", "unknown", "went")
COLUMNS = ("label", "axis", "before", "after", "fate", "factor_a", "factor_b", "band", "grid_a", "grid_b", "point")


class _Lines:
    """One run's switches and steps along one axis of a grid."""

    def __init__(self, analysis: Analysis, number: int, axis: int) -> None:
        self._analysis, self._number, self._axis = analysis, number, axis
        self._grid = grid = analysis.run.spec.grids[number]
        self.switches, self._bands = (
            table[(table["grid"] == number) & (table["axis"] == grid.axes[axis].name)]
            for table in (analysis.switches, analysis.bands)
        )
        self.cliffs = self.switches[self.switches["verdict"].isin([CLIFF, STEP])]

    def jumps_at(self, rows: pd.DataFrame) -> Jumps:
        """Judge this run's times at the very points of another run's cliffs."""
        points = self._analysis.points
        times = Times(*(spread(self._grid, points[points["grid"] == self._number], x) for x in ("us", "noise")))
        pairs = Pairs(*(rows[end].to_numpy(np.int64) for end in ("point_before", "point_after")))
        return judge(self._grid, self._axis, pairs, times, self._analysis.threshold / 100)

    def overlapping(self, own: pd.DataFrame, rows: pd.DataFrame) -> list[Floats]:
        """Return for each of another run's rows the factors of those of `own` that share a stretch with it."""
        starts, stops = (self._places(own, end) for end in ("point_before", "point_after"))
        first = np.searchsorted(stops, self._places(rows, "point_before"), "right")
        last = np.searchsorted(starts, self._places(rows, "point_after"), "left")
        factors = own["factor"].to_numpy()
        return [factors[a:b] for a, b in zip(first, last, strict=True)]

    def bands_of(self, rows: pd.DataFrame) -> Any:
        names, lines = np.full(len(rows), "", object), origins(self._grid, rows["point_after"].to_numpy(), self._axis)
        for first, last, line in self._bands[["first", "last", "line"]].itertuples(index=False):
            names[(lines == line) & rows["after"].between(first, last).to_numpy()] = f"{first}–{last}"
        return names

    def _places(self, rows: pd.DataFrame, end: str) -> Indices:
        """Number the points line after line, which is the order of the switches."""
        points = rows[end].to_numpy(np.int64)
        return origins(self._grid, points, self._axis) * self._grid.size + points


def fates_table(a: Analysis, b: Analysis, grids: list[tuple[int, int]]) -> pd.DataFrame:
    """Return a row for each cliff or step of either run. A factor is NaN where that run lacks the times."""
    parts = [
        part.assign(grid_a=ours, grid_b=theirs)
        for ours, theirs in grids
        for axis in range(len(a.run.spec.grids[ours].axes))
        for part in _fates(_Lines(a, ours, axis), _Lines(b, theirs, axis))
        if len(part)
    ]
    table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    return table.rename(columns={"point_after": "point"}).reindex(columns=list(COLUMNS))


def _fates(a: _Lines, b: _Lines) -> list[pd.DataFrame]:
    old, jumps = a.cliffs, b.jumps_at(a.cliffs)
    there = np.array([each.max() if len(each) else np.nan for each in b.overlapping(b.cliffs, old)])
    fate = np.select([~np.isnan(there) | jumps.certain, _is_smooth(jumps)], [REMAINS, WENT], UNKNOWN)
    old = old.assign(fate=fate, factor_a=old["factor"], factor_b=np.fmax(there, jumps.factor), band=a.bands_of(old))

    new = b.cliffs.loc[np.array([not len(each) for each in a.overlapping(a.cliffs, b.cliffs)], bool)]
    jumps = a.jumps_at(new)
    # A cliff needs a switch, and A's map has them all. Only a step could hide between A's timed points.
    is_new = (new["verdict"] == CLIFF) & np.array([not len(each) for each in a.overlapping(a.switches, new)], bool)
    fate = np.select([jumps.certain, _is_smooth(jumps) | is_new.to_numpy()], [REMAINS, CAME], UNKNOWN)
    return [old, new.assign(fate=fate, factor_a=jumps.factor, factor_b=new["factor"], band=b.bands_of(new))]


def _is_smooth(jumps: Jumps) -> Any:
    return ~np.isnan(jumps.factor) & ~jumps.large


def folded(cliffs: pd.DataFrame, grids: tuple[Grid, ...]) -> pd.DataFrame:
    """Return the cliffs with one row for each band or place and fate: those of B first, then the deepest."""
    span = cliffs["before"].astype(str) + " → " + cliffs["after"].astype(str)
    rows = cliffs.assign(place=span.where(cliffs["band"] == "", cliffs["band"]), order=cliffs["fate"].map(FATES.index))
    rows = rows.assign(depth=rows[["factor_a", "factor_b"]].max(axis=1))
    rows = rows.sort_values(["order", "depth"], ascending=[True, False], kind="stable")
    groups = rows.groupby(["grid_a", "axis", "place", "fate"], observed=True)
    rows = rows.assign(count=groups["fate"].transform("size"), **groups[["factor_a", "factor_b"]].transform("max"))
    rows = rows.loc[groups.head(1).index]
    return rows.assign(where=[_where(grids[row["grid_a"]], row) for row in rows.to_dict("records")])


def _where(grid: Grid, row: dict[Any, Any]) -> str:
    others = [f"{name} {value}" for name, value in grid.coordinates(row["point"]).items() if name != row["axis"]]
    line = f" (the deepest at {', '.join(others)})" if row["count"] > 1 else f" at {', '.join(others)}"
    place = f"{'the band of ' if row['band'] else ''}{row['axis']} {row['place']}{line if others else ''}"
    return f"{grid.label}, {place}" if grid.label else place
