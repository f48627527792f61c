"""The few things worth telling: cliffs, steps and bands, with repeats folded into one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from explorer.cliffs.bands import Band, FastSizes, fast_sizes, find_bands
from explorer.cliffs.maps import NO_KERNEL, Maps, origins
from explorer.cliffs.switches import CLIFF, STEP
from explorer.model.grid import Indices
from explorer.model.kernels import kernels_of
from explorer.model.run import Run

BAND = "band"
BAND_COLUMNS = ("axis", "first", "last", "period", "switches", "kernels", "label", "grid", "line")
OUTLIER = 1.5  # a cliff this many times deeper than most in its band is a finding of its own
MAX_OUTLIERS = 2  # more of them are part of the pattern


@dataclass(frozen=True)
class Finding:
    kind: str  # cliff, step or band
    worst: dict[str, Any]  # a row of the switches table
    repeats: int = 1  # the switches of a band, or the lines of a map on which the same place jumps
    spans: tuple[tuple[int, int], ...] = ()
    period: int = 0
    kernels: tuple[str, ...] = ()
    fast: FastSizes | None = None
    fast_sides: tuple[int, ...] = ()  # of a band's cliffs, the deepest first

    @property
    def grid(self) -> int:
        return int(self.worst["grid"])

    @property
    def factor(self) -> float:
        """The one number that ranks, badges and colours it."""
        return float(np.nan_to_num(self.worst["factor"], nan=1))


def find(run: Run, maps: Maps, switches: pd.DataFrame) -> tuple[list[Finding], pd.DataFrame]:
    """Return the findings, worst first, and the table of bands."""
    jumps = switches["verdict"].isin([CLIFF, STEP])
    findings, bands, absorbed = [], [], np.zeros(len(switches), bool)
    firsts = (kernels_of(signature)[0] for signature in maps.signatures)
    kinds = pd.Series([f"{kernel.family} {kernel.alignment}" for kernel in firsts]).factorize()[0].astype(np.int32)
    for number, axis, line, rows in _lines_worth_a_look(run, switches, jumps):
        alike: dict[tuple[int, frozenset[int]], list[tuple[Band, pd.DataFrame]]] = {}
        grid = run.spec.grids[number]
        signatures = maps.of_grid[number][line + np.arange(grid.shape[axis]) * grid.step(axis)]
        known = signatures != NO_KERNEL
        values, signatures = grid.axes[axis].array[known], signatures[known]
        for band in find_bands(values, signatures, kinds):
            inside = rows[rows["after"].between(band.first, band.last) & (rows["verdict"] != STEP)]
            kernels = [maps.signatures[signature] for signature in band.signatures]
            bands.append((grid.axes[axis].name, *band[:3], len(inside), kernels, grid.label, number, line))
            alike.setdefault((band.period, frozenset(band.signatures)), []).append((band, inside))
        for members in alike.values():
            finding, told = _band_finding(maps, members, values, signatures)
            # Flipping that costs nothing is no finding. What was never timed may cost anything.
            if finding.worst["verdict"] == CLIFF or np.isnan(finding.worst["factor"]):
                findings.append(finding)
                absorbed[told] = True
    findings += _lone_findings(switches[jumps & ~absorbed])
    return sorted(findings, key=lambda finding: -finding.factor), pd.DataFrame(bands, columns=list(BAND_COLUMNS))


def _lines_worth_a_look(
    run: Run, switches: pd.DataFrame, jumps: "pd.Series[bool]"
) -> Iterator[tuple[int, int, int, pd.DataFrame]]:
    """Yield a grid, an axis, a line's first point and its switches. Of a map, only lines with several cliffs."""
    columns = switches[["grid", "axis", "point_after"]]
    for (number, name), rows in columns.groupby(["grid", "axis"], observed=True):
        grid = run.spec.grids[int(str(number))]
        axis = [each.name for each in grid.axes].index(str(name))
        lines = origins(grid, rows["point_after"].to_numpy(), axis)
        for line, index in rows.groupby(lines).groups.items():
            if grid.size <= 16 * grid.shape[axis] or jumps.to_numpy()[index].sum() >= 3:
                yield int(str(number)), axis, int(str(line)), switches.loc[index]


def _band_finding(
    maps: Maps, members: list[tuple[Band, pd.DataFrame]], values: Indices, signatures: NDArray[np.int32]
) -> tuple[Finding, "pd.Index[int]"]:
    rows = pd.concat([inside for _, inside in members])
    typical = rows.loc[rows["verdict"] == CLIFF, "factor"].quantile(0.75)
    outliers = rows["factor"] > OUTLIER * typical
    told = rows if outliers.sum() > MAX_OUTLIERS else rows[~outliers]
    cliffs, period = told[told["verdict"] == CLIFF], members[0][0].period
    winners = _winners(cliffs)
    is_fast = np.isin(signatures, [maps.signatures.index(each) for each in winners])
    # A band's last value is the first of the region that it leads to, which need not follow the pattern.
    insides = [(values >= band.first) & (values < band.last) for band, _ in members]
    finding = Finding(
        BAND,
        _records(told.loc[[(cliffs if len(cliffs) else told)["factor"].fillna(0).idxmax()]])[0],
        repeats=len(rows),
        spans=tuple((band.first, band.last) for band, _ in members),
        period=period,
        kernels=tuple(maps.signatures[signature] for signature in members[0][0].signatures),
        fast=fast_sizes(winners, [(values[at], is_fast[at]) for at in insides], period) if winners else None,
        fast_sides=tuple(_side(cliffs.sort_values("factor", ascending=False), "", fast=True).unique()),
    )
    return finding, told.index


def _winners(cliffs: pd.DataFrame) -> tuple[str, ...]:
    """Return the signatures that are on the fast side of a cliff, and on the slow side of none.

    One that gains far less than another is only the better of the slow ones, as align2 is beside align1.
    """
    gains = cliffs["factor"].groupby(_side(cliffs, "kernel_", fast=True)).median()
    gains = gains[~gains.index.isin(_side(cliffs, "kernel_", fast=False))]
    return tuple(gains.index[gains * OUTLIER >= gains.max()])


def _side(cliffs: pd.DataFrame, prefix: str, fast: bool) -> "pd.Series[Any]":
    before, after = (cliffs[prefix + side].astype(object) for side in ("before", "after"))
    return before.where((cliffs["ratio"] > 1) == fast, after)


def _lone_findings(rows: pd.DataFrame) -> list[Finding]:
    place = ["grid", "axis", "before", "after"]
    rows = rows.assign(repeats=rows.groupby(place, observed=True)["factor"].transform("size"))
    worst = rows.sort_values("factor", ascending=False, kind="stable").drop_duplicates(place)
    return [Finding(row["verdict"], row, row.pop("repeats")) for row in _records(worst)]


def _records(rows: pd.DataFrame) -> list[dict[str, Any]]:
    return rows.to_dict("records")  # type: ignore[return-value]
