"""The table of two runs' points, side by side."""

from typing import Any

import pandas as pd

from explorer.cliffs.compare.matching import LIMITS, Match
from explorer.cliffs.compare.sides import Side, Sides, launch_change
from explorer.cliffs.compare.verdicts import VERDICTS, judge
from explorer.cliffs.points import OPTIONAL_INTEGERS
from explorer.model.problem import FIELDS, SIZES
from explorer.model.run import Key, Run

_OF_EACH = ("noise", "status", "sm_mhz", "throttle", *LIMITS, "grid", "point")
COLUMNS = (
    *(*SIZES, "kernel_a", "kernel_b", "us_a", "us_b", "verdict", "ratio", "doubt", "same_kernel", "count", "lost_us"),
    "reason",
    *(name for name in FIELDS if name not in (*SIZES, *LIMITS)),
    "label",
    *(f"{name}_{side}" for name in _OF_EACH for side in "ab"),
    "launch_change",
)
_INTEGERS = {f"{name}_{side}": "Int64" for name in ("sm_mhz", *LIMITS, "grid", "point") for side in "ab"}


def compared_table(a: Run, b: Run, matches: list[Match], threshold: float) -> pd.DataFrame:
    """Return a row for each point: the gravest verdict first, and within one, the most count × time lost."""
    sides_a, sides_b = Sides(a), Sides(b)
    rows = []
    for key_a, key_b in matches:
        side_a, side_b = sides_a.at(key_a), sides_b.at(key_b)
        row = _subject(a, key_a) or _subject(b, key_b)
        row |= _columns(side_a, key_a, "a") | _columns(side_b, key_b, "b") | judge(side_a, side_b, threshold)._asdict()
        row["launch_change"] = launch_change(side_a, side_b)
        rows.append(row | {"same_kernel": side_a.kernel == side_b.kernel if side_a.kernel and side_b.kernel else None})
    table = pd.DataFrame(rows, columns=list(COLUMNS)).astype(OPTIONAL_INTEGERS | _INTEGERS | {"same_kernel": "boolean"})
    table["lost_us"] = (table["count"] * (table["us_b"] - table["us_a"])).where(table["ratio"].notna())
    order = pd.DataFrame({"verdict": table["verdict"].map(VERDICTS.index), "gained": -table["lost_us"]})
    return table.loc[order.sort_values(["verdict", "gained"], kind="stable").index].reset_index(drop=True)


def _subject(run: Run, key: Key | None) -> dict[str, Any]:
    if key is None:
        return {}
    grid = run.spec.grids[key.grid]
    return grid.problem(key.point).as_dict() | {"count": grid.count, "label": grid.label}


def _columns(side: Side, key: Key | None, letter: str) -> dict[str, Any]:
    timing = side.timing
    values: dict[str, Any] = {"kernel": side.kernel, "status": side.status, "us": timing.us, "noise": timing.noise}
    values |= {"sm_mhz": timing.sm_mhz or None, "throttle": timing.throttle}
    if key:
        values |= {name: getattr(side.problem, name) for name in LIMITS} | {"grid": key.grid, "point": key.point}
    return {f"{name}_{letter}": value for name, value in values.items()}
