"""The table of switches and steps, and the one of regions."""

from typing import Any

import numpy as np
import pandas as pd

from explorer.cliffs.causes import cause
from explorer.cliffs.jumps import Times, judge
from explorer.cliffs.maps import Floats, Maps, Pairs, Walk, origins
from explorer.model.grid import Grid
from explorer.model.measurements import OK
from explorer.model.problem import SIZES
from explorer.model.run import Key, Run

CLIFF, STEP, HARMLESS, UNCLEAR, NOT_TIMED = VERDICTS = ("cliff", "step", "harmless", "unclear", "not timed")
COLUMNS = (
    *(*SIZES, "axis", "exact", "kernel_before", "kernel_after", "us_before", "us_after", "verdict", "ratio"),
    *("work_ratio", "factor", "noise", "cause", "bits_changed", "before", "after", "x_floor_before", "x_floor_after"),
    *("dtype", "layout", "label", "grid", "point_before", "point_after"),
)


def switches_table(run: Run, maps: Maps, points: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """Return a row for each switch or step. Sizes are those of the first point after it."""
    timed = dict(list(points.groupby("grid")))
    parts, options = [], run.spec.option_axes
    for number, grid in enumerate(run.spec.grids):
        if grid.axes:
            us, noise, x_floor = (spread(grid, timed.get(number), name) for name in ("us", "noise", "x_floor"))
            for axis in range(len(grid.axes)):
                part = _along(grid, number, axis, maps, Times(us, noise), x_floor, threshold)
                fields = grid.columns(part["point_after"])
                parts.append(part | {name: fields[name] for name in (*SIZES, *options)})
    table = pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]} if parts else {})
    table = table.reindex(columns=[*COLUMNS, *options])
    # As categories, since a large map has a million rows and a kernel's name 200 characters.
    for name, words in (("kernel_before", maps.signatures), ("kernel_after", maps.signatures), ("verdict", VERDICTS)):
        table[name] = _words(table[name], list(words))
    grids = run.spec.grids
    width = max((len(grid.axes) for grid in grids), default=0)
    names = [grid.axes[axis].name if axis < len(grid.axes) else "" for grid in grids for axis in range(width)]
    table["axis"] = _words(table["grid"] * width + table["axis"], names)
    table["label"] = _words(table["grid"], [grid.label for grid in grids])
    for name in ("dtype", "layout"):
        table[name] = _words(table["grid"], [getattr(grid.first, name) for grid in grids])
    table["cause"] = _causes(run, table)
    table["bits_changed"] = _bits_changed(run, table)
    return table


def regions_table(run: Run, maps: Maps) -> pd.DataFrame:
    """Return a row for each region along each grid's last axis. Sizes are those of its first point."""
    parts, options = [], run.spec.option_axes
    for number, grid in enumerate(run.spec.grids):
        signatures, axis = maps.of_grid[number], len(grid.axes) - 1
        if grid.axes:
            first, last = Walk(grid, signatures, axis).regions()
            fields = grid.columns(first)
            columns: dict[str, Any] = {name: fields[name] for name in SIZES}
            columns |= {
                "axis": grid.axes[axis].name,
                "first": grid.values(axis, first),
                "last": grid.values(axis, last),
            }
            columns |= {"kernel": _words(signatures[first], maps.signatures), "label": grid.label, "grid": number}
            parts.append(pd.DataFrame(columns | {name: fields[name] for name in options}))
    names = [*SIZES, "axis", "first", "last", "kernel", "label", "grid"]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=names)


def _along(
    grid: Grid, number: int, axis: int, maps: Maps, times: Times, x_floor: Floats, threshold: float
) -> dict[str, Any]:
    signatures = maps.of_grid[number]
    walk = Walk(grid, signatures, axis)
    switches, inside = walk.switches(), walk.within_regions(times.us)
    is_step = judge(grid, axis, inside, times, threshold).certain
    before, after = (np.concatenate([ours, theirs[is_step]]) for ours, theirs in zip(switches, inside, strict=True))
    values = grid.values(axis, after)
    order = np.lexsort((values, origins(grid, after, axis)))
    pairs = before, after = Pairs(before[order], after[order])
    jumps = judge(grid, axis, pairs, times, threshold)
    conditions = [signatures[before] == signatures[after], jumps.certain, jumps.large, np.isnan(jumps.ratio)]
    verdicts = [VERDICTS.index(verdict) for verdict in (STEP, CLIFF, UNCLEAR, NOT_TIMED)]
    return {
        "axis": np.full(len(after), axis),
        "exact": values[order] - grid.values(axis, before) == 1,
        "kernel_before": signatures[before],
        "kernel_after": signatures[after],
        "us_before": times.us[before],
        "us_after": times.us[after],
        "verdict": np.select(conditions, verdicts, VERDICTS.index(HARMLESS)),
        "ratio": jumps.ratio,
        "work_ratio": jumps.work_ratio,
        "factor": jumps.factor,
        "noise": jumps.noise,
        "before": grid.values(axis, before),
        "after": values[order],
        "x_floor_before": x_floor[before],
        "x_floor_after": x_floor[after],
        "grid": np.full(len(after), number),
        "point_before": before,
        "point_after": after,
    }


def spread(grid: Grid, points: pd.DataFrame | None, column: str) -> Floats:
    values = np.full(grid.size, np.nan)
    if points is not None:
        values[points["point"].to_numpy()] = points[column].to_numpy()
    return values


def _words(numbers: Any, words: list[str]) -> "pd.Categorical[str]":
    return pd.Categorical(words).take(np.asarray(numbers, dtype=np.int64))


def _bits_changed(run: Run, table: pd.DataFrame) -> Any:
    if not run.bits:
        return pd.Series(pd.NA, table.index, "boolean")
    place = ["grid", "point_before", "point_after"]
    rows = [(key.grid, key.before, key.point, bits.changed) for key, bits in run.bits.items() if bits.status == OK]
    checked = pd.DataFrame(rows, columns=[*place, "changed"])
    return table[place].merge(checked, how="left")["changed"].astype("boolean")


def _causes(run: Run, table: pd.DataFrame) -> "pd.Categorical[str]":
    causes = np.full(len(table), "", dtype=object)
    jumps = table.loc[table["verdict"].isin([CLIFF, STEP]), ["grid", "point_before", "point_after", "ratio"]]
    for row, grid, before, after, ratio in jumps.itertuples():
        causes[row] = cause(run, Key(grid, before), Key(grid, after), slower_after=ratio > 1)
    return pd.Categorical(causes)
