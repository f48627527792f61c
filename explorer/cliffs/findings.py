"""The few things worth telling: cliffs, steps and bands, with repeats folded into one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from explorer.cliffs.bands import Band, find_bands
from explorer.cliffs.maps import NO_KERNEL, Maps, origins
from explorer.cliffs.switches import CLIFF, STEP
from explorer.model.kernels import kernels_of
from explorer.model.run import Run

BAND = "band"
BAND_COLUMNS = ("axis", "first", "last", "period", "switches", "kernels", "label", "grid", "line")
OUTLIER = 1.5  # a cliff this many times deeper than most in its band is a finding of its own
MOST_OUTLIERS = 2  # more of them are part of the pattern


@dataclass(frozen=True)
class Finding:
    kind: str  # cliff, step or band
    worst: dict[str, Any]  # a row of the switches table
    repeats: int = 1  # the switches of a band, or the lines of a map on which the same place jumps
    spans: tuple[tuple[int, int], ...] = ()
    period: int = 0
    kernels: tuple[str, ...] = ()

    @property
    def grid(self) -> int:
        return int(self.worst["grid"])

    @property
    def factor(self) -> float:
        return float(np.nan_to_num(self.worst["factor"], nan=1))


def find(run: Run, maps: Maps, switches: pd.DataFrame) -> tuple[list[Finding], pd.DataFrame]:
    """The findings, worst first, and the table of bands."""
    jumps = switches["verdict"].isin([CLIFF, STEP])
    findings, bands, absorbed = [], [], np.zeros(len(switches), bool)
    firsts = (kernels_of(signature)[0] for signature in maps.signatures)
    kinds = pd.Series([f"{kernel.family} {kernel.alignment}" for kernel in firsts]).factorize()[0].astype(np.int32)
    for number, axis, line, rows in _lines_worth_a_look(run, switches, jumps):
        alike: dict[tuple[int, frozenset[int]], list[tuple[Band, pd.DataFrame]]] = {}
        grid = run.spec.grids[number]
        signatures = maps.of_grid[number][line + np.arange(grid.shape[axis]) * grid.step(axis)]
        known = signatures != NO_KERNEL
        for band in find_bands(grid.axes[axis].array[known], signatures[known], kinds):
            inside = rows[rows["after"].between(band.first, band.last) & (rows["verdict"] != STEP)]
            kernels = [maps.signatures[signature] for signature in band.signatures]
            bands.append((grid.axes[axis].name, *band[:3], len(inside), kernels, grid.label, number, line))
            alike.setdefault((band.period, frozenset(band.signatures)), []).append((band, inside))
        for members in alike.values():
            finding, told = _band_finding(maps, members)
            findings.append(finding)
            absorbed[told] = True
    findings += _lone_findings(switches[jumps & ~absorbed])
    return sorted(findings, key=lambda finding: -finding.factor), pd.DataFrame(bands, columns=list(BAND_COLUMNS))


def _lines_worth_a_look(
    run: Run, switches: pd.DataFrame, jumps: "pd.Series[bool]"
) -> Iterator[tuple[int, int, int, pd.DataFrame]]:
    """Grid, axis, the line's first point, and its switches. In a map of many lines, only those with several cliffs."""
    columns = switches[["grid", "axis", "point_after"]]
    for (number, name), rows in columns.groupby(["grid", "axis"], observed=True):
        grid = run.spec.grids[int(str(number))]
        axis = [each.name for each in grid.axes].index(str(name))
        lines = origins(grid, rows["point_after"].to_numpy(), axis)
        for line, index in rows.groupby(lines).groups.items():
            if grid.size <= 16 * grid.shape[axis] or jumps.to_numpy()[index].sum() >= 3:
                yield int(str(number)), axis, int(str(line)), switches.loc[index]


def _band_finding(maps: Maps, members: list[tuple[Band, pd.DataFrame]]) -> tuple[Finding, "pd.Index[int]"]:
    rows = pd.concat([inside for _, inside in members])
    typical = rows.loc[rows["verdict"] == CLIFF, "factor"].quantile(0.75)
    outliers = rows["factor"] > OUTLIER * typical
    told = rows if outliers.sum() > MOST_OUTLIERS else rows[~outliers]
    finding = Finding(
        BAND,
        _records(told.loc[[told["factor"].fillna(0).idxmax()]])[0],
        repeats=len(rows),
        spans=tuple((band.first, band.last) for band, _ in members),
        period=members[0][0].period,
        kernels=tuple(maps.signatures[signature] for signature in members[0][0].signatures),
    )
    return finding, told.index


def _lone_findings(rows: pd.DataFrame) -> list[Finding]:
    place = ["grid", "axis", "before", "after"]
    rows = rows.assign(repeats=rows.groupby(place, observed=True)["factor"].transform("size"))
    worst = rows.sort_values("factor", ascending=False, kind="stable").drop_duplicates(place)
    return [Finding(row["verdict"], row, row.pop("repeats")) for row in _records(worst)]


def _records(rows: pd.DataFrame) -> list[dict[str, Any]]:
    return rows.to_dict("records")  # type: ignore[return-value]
