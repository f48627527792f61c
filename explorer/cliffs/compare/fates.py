"""What became of each cliff along a line."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from explorer.cliffs.analysis import Analysis

WENT, REMAINS, CAME, UNKNOWN = FATES = ("went", "remains", "came", "unknown")
COLUMNS = ("label", "axis", "before", "after", "fate", "factor_a", "factor_b", "grid_a", "grid_b")


def fates_table(a: Analysis, b: Analysis, grids: list[tuple[int, int]]) -> pd.DataFrame:
    """Return a row for each cliff or step of either run, on the grids that have one axis."""
    lines = [(ours, theirs) for ours, theirs in grids if len(a.run.spec.grids[ours].axes) == 1]
    return pd.DataFrame([row for pair in lines for row in _fates(a, b, *pair)], columns=list(COLUMNS))


def _fates(a: Analysis, b: Analysis, ours: int, theirs: int) -> Iterator[tuple[Any, ...]]:
    """Yield each cliff's fate. It went only if B was timed on both its sides, and around any switch of B's there."""
    grid = a.run.spec.grids[ours]
    old, new = a.cliffs[a.cliffs["grid"] == ours], b.cliffs[b.cliffs["grid"] == theirs]
    timed = b.points.loc[(b.points["grid"] == theirs) & b.points["us"].notna(), "point"]
    untimed = b.switches[(b.switches["grid"] == theirs) & b.switches["ratio"].isna()]
    for row in old.to_dict("records"):
        there = new.loc[_overlapping(new, row), "factor"]
        is_around = timed.min() <= row["point_before"] and row["point_after"] <= timed.max()
        fate = REMAINS if len(there) else WENT if is_around and not _overlapping(untimed, row).any() else UNKNOWN
        yield grid.label, row["axis"], row["before"], row["after"], fate, row["factor"], there.max(), ours, theirs
    for row in new.to_dict("records"):
        if not _overlapping(old, row).any():
            yield grid.label, row["axis"], row["before"], row["after"], CAME, np.nan, row["factor"], ours, theirs


def _overlapping(rows: pd.DataFrame, row: dict[Any, Any]) -> "np.typing.NDArray[np.bool_]":
    return np.asarray((rows["before"].to_numpy() < row["after"]) & (rows["after"].to_numpy() > row["before"]))
