"""Switches that moved, came, went, or stayed and changed their kernels."""

import numpy as np
import pandas as pd

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.compare.matching import match_grids
from explorer.cliffs.maps import Walk, origins
from explorer.model.measurements import NOT_RECORDED
from explorer.model.problem import SIZES
from explorer.model.run import UNPROBED

MOVED, CAME, WENT, CHANGED = CHANGES = ("moved", "came", "went", "changed")
_KERNELS = ["kernel_before", "kernel_after"]
COLUMNS = (
    *(*SIZES, "axis", "change", "at_a", "at_b"),
    *(f"{name}_{side}" for side in "ab" for name in _KERNELS),
    "label",
)


def comparable_grids(a: Analysis, b: Analysis) -> list[tuple[int, int]]:
    """Return the grids with axes that both runs probed whole, since a switch may hide where nobody looked."""
    return [
        (ours, theirs)
        for ours, theirs in match_grids(a.run, b.run)
        if a.run.spec.grids[ours].axes and _probed(a, ours) and _probed(b, theirs)
    ]


def moves_table(a: Analysis, b: Analysis, grids: list[tuple[int, int]]) -> pd.DataFrame:
    """Return the switches that changed. `at_a` and `at_b` are the axis's first value after the switch."""
    parts = []
    for ours, theirs in grids:
        grid = a.run.spec.grids[ours]
        for number, axis in enumerate(grid.axes):
            rows = _changes(_switches(a, ours, number), _switches(b, theirs, number))
            sizes = grid.columns(rows["point_a"].fillna(rows["point_b"]).to_numpy(np.int64))
            parts.append(rows.assign(axis=axis.name, label=grid.label, **{name: sizes[name] for name in SIZES}))
    table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    return table.reindex(columns=list(COLUMNS)).astype({"at_a": "Int64", "at_b": "Int64"})


def _probed(analysis: Analysis, grid: int) -> bool:
    found = np.unique(analysis.run.maps[grid]).tolist()
    return all(index != UNPROBED and analysis.run.selections[index].status != NOT_RECORDED for index in found)


def _switches(analysis: Analysis, number: int, axis: int) -> pd.DataFrame:
    grid, codes = analysis.run.spec.grids[number], analysis.maps.of_grid[number]
    before, after = Walk(grid, codes, axis).switches()
    names = np.array(analysis.maps.signatures, dtype=object)
    return pd.DataFrame(
        {
            "point": after,
            "line": origins(grid, after, axis),
            "at": grid.values(axis, after),
            "kernel_before": pd.Series(names[codes[before]], dtype=object),
            "kernel_after": pd.Series(names[codes[after]], dtype=object),
        }
    )


def _changes(a: pd.DataFrame, b: pd.DataFrame) -> pd.DataFrame:
    stayed = a.merge(b)["point"]
    a, b = (side[~side["point"].isin(stayed)].set_index("point", drop=False).rename_axis(None) for side in (a, b))
    moved = _nearest(a, b).merge(_nearest(b, a), left_on=["point", "other"], right_on=["other", "point"])
    from_a, to_b = pd.Index(moved["point_x"]), pd.Index(moved["point_y"])
    left_a, left_b = a.drop(index=from_a), b.drop(index=to_b)
    both = left_a.index.intersection(left_b.index)
    parts = [
        _beside(MOVED, a.loc[from_a], b.loc[to_b]),
        _beside(CAME, a[:0], left_b.drop(index=both)),
        _beside(WENT, left_a.drop(index=both), b[:0]),
        _beside(CHANGED, left_a.loc[both], left_b.loc[both]),
    ]
    return pd.concat(parts, ignore_index=True)


def _nearest(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """Return for each of our switches the nearest of theirs on its line that lies between the same kernels."""
    ours, theirs = ours.sort_values("at"), theirs.rename(columns={"point": "other"}).sort_values("at")
    found = pd.merge_asof(ours, theirs, on="at", by=["line", *_KERNELS], direction="nearest")
    return found[["point", "other"]].dropna().astype("int64")


def _beside(change: str, a: pd.DataFrame, b: pd.DataFrame) -> pd.DataFrame:
    sides = [side.reset_index(drop=True).add_suffix(suffix) for side, suffix in ((a, "_a"), (b, "_b"))]
    return pd.concat(sides, axis=1).assign(change=change)
