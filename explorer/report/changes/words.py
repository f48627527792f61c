"""A comparison in sentences, for the terminal, the figure and the page alike."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from explorer.cliffs.compare.comparison import Comparison
from explorer.cliffs.compare.fates import CAME, REMAINS, UNKNOWN, WENT
from explorer.cliffs.compare.moves import CHANGES, MOVED
from explorer.cliffs.compare.sides import UNTIMED
from explorer.cliffs.compare.verdicts import FASTER, REGRESSIONS, SLOWER, UNCLEAR
from explorer.cliffs.switches import NOT_TIMED
from explorer.report.text import counted, durations, listed, multiple, number, slow_over_fast

Row = dict[Any, Any]


def sources(comparison: Comparison) -> list[tuple[str, bool]]:
    """Return whose measurements each run holds, and whether it is a replay."""
    runs = {"A": comparison.a, "B": comparison.b}
    return [(f"{side} ({each.folder.name}): {each.run.source}", each.replayed) for side, each in runs.items()]


def differences(comparison: Comparison) -> str:
    rows = {name: f"{a or '–'} → {b or '–'}" for name, a, b in comparison.differences.itertuples(index=False)}
    for library in ("cublas", "cublaslt"):
        if f"{library}_version" in rows:  # the files' paths would say no more
            rows.pop(f"{library}_file", None)
    told = [f"{name} {text}" for name, text in rows.items()]
    return f"Differs: {listed(told, 8)}." if told else "The environments and settings are the same."


def gate(comparison: Comparison) -> str:
    """Return what --fail-on-regression would say."""
    share = f"{len(comparison.compared):,} of {counted(len(comparison.points), 'point')} compared"
    if count := len(comparison.regressions):
        return f"The gate fails: {count:,} got worse, with {share}."
    if comparison.shortfall:
        return f"The gate fails, since {comparison.shortfall}."
    return f"The gate passes: none got worse, with {share}."


def verdict_counts(comparison: Comparison) -> str:
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in comparison.counts.items() if count)
    some = f", of which {len(comparison.compared):,} have two times to compare"
    some *= len(comparison.compared) < len(comparison.points)
    return f"{counted(len(comparison.points), 'point')}{some}: {counts} (threshold {comparison.threshold:g}%)."


def total(comparison: Comparison) -> str:
    if comparison.compared.empty:
        return "No two times can be compared."
    a, b = comparison.total_us
    points = counted(len(comparison.compared), "compared point")
    return f"Count × time over {points}: {durations(a, b)} ({b / a - 1:+.1%})."


def kernels(comparison: Comparison) -> str:
    points = comparison.points
    same, relaunched = points["same_kernel"].dropna(), points["launch_change"] != ""
    told = [f"Another kernel at {(~same).sum():,} of {counted(len(same), 'common point')}."] if not same.all() else []
    told += [f"The same name with another launch at {counted(relaunched.sum(), 'point')}."] if relaunched.any() else []
    if not told:
        return "Same kernel at every common point." if len(same) else ""
    unchanged = points.loc[(points["verdict"] == SLOWER) & ~relaunched, "same_kernel"].sum()
    return " ".join([*told, *([f"Same kernel at {unchanged:,} of the slower ones."] if unchanged else [])])


def switches(comparison: Comparison) -> str:
    if not comparison.grids:
        has_axes = any(grid.axes for grid in comparison.a.run.spec.grids)
        return "Switches are not compared: the runs did not probe the same grids." if has_axes else ""
    counts = comparison.switches["change"].value_counts()
    told = ", ".join(f"{counts[change]:,} {change}" for change in CHANGES if change in counts)
    grids = sum(bool(grid.axes) for grid in comparison.a.run.spec.grids)
    where = f" in the {both} of {grids} grids that both probed" if (both := len(comparison.grids)) < grids else ""
    return f"Switches{where}: {told}." if told else f"No switch moved, came or went{where}."


def cliffs(comparison: Comparison, grids: list[tuple[int, int]] | None = None) -> list[str]:
    """Sum up the cliffs of some grids, or of all: a sentence on their fates, and one on the worst in each run."""
    if not (grids := comparison.grids if grids is None else grids):
        return []
    rows = comparison.cliffs[comparison.cliffs["grid_a"].isin([ours for ours, _ in grids])]
    counts, worst = rows["fate"].value_counts().to_dict(), []
    for at, (run, name, gone) in enumerate([(comparison.a, "factor_a", CAME), (comparison.b, "factor_b", WENT)]):
        factors = rows.loc[rows["fate"] != gone, name]
        verdicts = run.switches.loc[run.switches["grid"].isin([pair[at] for pair in grids]), "verdict"]
        known = multiple(factors.max()) if factors.notna().any() else ""
        if factors.isna().any() or (verdicts == NOT_TIMED).any():
            known = f"unknown (at least {known})" if known else "unknown"
        worst.append(known or "none")
    if worst == ["none", "none"]:
        return ["Neither run has a cliff."]
    left = counts.get(REMAINS, 0)
    told = [f"{counts.get(WENT, 0):,} went", "1 remains" if left == 1 else f"{left:,} remain"]
    told += [f"{counts[fate]:,} {fate}" for fate in (CAME, UNKNOWN) if fate in counts]
    return [f"Cliffs: {', '.join(told)}.", f"The worst: {' → '.join(worst)}."]


def cliff(row: Row) -> str:
    """Describe a row of the folded cliffs."""
    jumps = " → ".join("not timed" if math.isnan(x) else multiple(x) for x in (row["factor_a"], row["factor_b"]))
    return f"{row['where']}{', ' + counted(row['count'], 'cliff') if row['count'] > 1 else ''}: {jumps}"


def switch(comparison: Comparison, row: Row) -> str:
    side = "b" if row["change"] == CAME else "a"
    between = " | ".join(comparison.labels[row[f"kernel_{end}_{side}"]] for end in ("before", "after"))
    place = f"from {row['at_a']} to {row['at_b']}" if row["change"] == MOVED else f"at {row[f'at_{side}']}"
    return f"{_sizes(row)}: {between} {row['change']} {place} along {row['axis']}"


ORDER = "What got worse comes first, by count × time lost, and then the gains, by count × time saved."


def worst(comparison: Comparison, most: int) -> list[Row]:
    """Return a share of each kind of regression, or else the unclear changes; and then the gains."""
    points = comparison.points
    if kinds := sum(comparison.counts[verdict] > 0 for verdict in REGRESSIONS):
        worse = comparison.regressions.groupby("verdict").head(max(most // kinds, 1))
    else:
        is_longer = points["ratio"] >= 1 + comparison.threshold / 100
        worse = points[(points["verdict"] == UNCLEAR) & is_longer].head(most // 2)
    return pd.concat([worse, points[points["verdict"] == FASTER][::-1].head(most // 2)]).to_dict("records")


def mark(row: Row) -> str:
    ratio = row["ratio"]
    return "" if math.isnan(ratio) else ("↑" if ratio > 1 else "↓") + slow_over_fast(ratio)


def point(row: Row) -> str:
    calls = f", {counted(row['count'], 'call')}" if row["count"] > 1 else ""
    times = f"{number(row['us_a'])} → {number(row['us_b'])} µs"
    reason = f" ({row['reason']})" if row["reason"] else ""
    return f"{_sizes(row)} {row['dtype']} {row['layout']}{calls}: {times}{reason}"


def point_kernels(comparison: Comparison, row: Row) -> str:
    a, b = (comparison.labels[row[name]] or "no kernel" for name in ("kernel_a", "kernel_b"))
    if row["launch_change"]:
        return f"{a}, launched differently: {row['launch_change']}"
    return f"same kernel: {a}" if row["kernel_a"] and a == b else f"{a} → {b}"


def warnings(comparison: Comparison) -> Iterator[str]:
    points = comparison.points
    if lone := int(points[["status_a", "status_b"]].eq(UNTIMED).any(axis=1).sum()):
        advice = "" if comparison.b.run.spec.points else "; sweep again gives a run the points of its baseline"
        yield f"Only one run timed {counted(lone, 'point')}{advice}."
    both = points[points["ratio"].isna() & points["us_a"].notna() & points["us_b"].notna()]
    for reason, count in both.loc[both["verdict"] == UNCLEAR, "reason"].value_counts().head(2).items():
        yield f"Unclear at {counted(count, 'point')}: {reason}."
    if comparison.a.run.spec.cap or comparison.b.run.spec.cap:
        yield "Of an algo sweep, only the default call is compared."
    for side, analysis in (("A", comparison.a), ("B", comparison.b)):
        yield from (f"{side}: {warning}" for warning in analysis.quality.warnings)


def _sizes(row: Row) -> str:
    return f"{row['m']}×{row['n']}×{row['k']}" + (f" batch {row['batch']}" if row["batch"] > 1 else "")
