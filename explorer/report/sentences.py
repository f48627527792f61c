"""A run and its findings in plain sentences, for the terminal and the figures alike."""

import math
from typing import Any

import numpy as np
import pandas as pd

from explorer.cliffs import causes
from explorer.cliffs.analysis import Analysis
from explorer.cliffs.findings import BAND, Finding
from explorer.cliffs.maps import NO_KERNEL
from explorer.cliffs.points import side_x_ideal, x_ideal
from explorer.cliffs.switches import STEP
from explorer.model.grid import SIZE_AXES, Grid
from explorer.model.groups import groups_label
from explorer.model.imported import ImportedRun
from explorer.model.problem import CHUNK, Problem
from explorer.model.run import Key
from explorer.report.text import counted, listed, multiple, number

_CAUSES = {
    causes.LAUNCHES: "the call is cut into more launches",
    causes.WAVE: "the tiles need one more wave",
    causes.L2: "the operands no longer fit the L2",
    "launch": "the same kernel is launched differently, as with another split of k",
}


def subject(analysis: Analysis) -> str:
    """Return what all the run's problems have in common, as in `f32 NN, strided call, cold cache`."""
    spec = analysis.run.spec
    if not spec.grids or spec.kind == "dot":
        return f"Dot product, {spec.cache} cache" if spec.grids else "The GPU's ceilings"
    varied = {field for grid in spec.grids for axis in grid.axes for field in axis.fields}
    state = f"{spec.cache} cache"
    if isinstance(analysis.run, ImportedRun):
        varied, state = varied | analysis.run.ever_unstated, "as profiled"
    each = [grid.first.as_dict() for grid in spec.grids]
    common = {name: x for name, x in each[0].items() if name not in varied and all(one[name] == x for one in each)}
    plain = Problem(1, 1, 1, dtype=each[0]["dtype"]).as_dict()
    sizes = "×".join(str(common[name]) for name in "mnk") if common.keys() >= {*"mnk"} else ""
    words = [" ".join(filter(None, [sizes, common.pop("dtype", ""), common.pop("layout", "")]))]
    call = f"{common.pop('api')} call" if "api" in common else ""
    told = {name: value for name, value in common.items() if not (sizes and name in ("m", "n", "k"))}
    told |= {"groups": groups_label(told["groups"])} if told.get("groups") else {}
    words += [f"{name.replace('_', '-')} {value}" for name, value in told.items() if value != plain[name]]
    return ", ".join(filter(None, [*words, call, state])) if any(words) or call else f"GEMMs, {state}"


def convention(analysis: Analysis) -> str:
    if isinstance(analysis.run, ImportedRun):
        return "Sizes are as the ranges state them, and taken as blas (column-major)."
    if analysis.run.spec.convention == "torch":
        return "Sizes were read in the torch convention, and are shown in blas: m is its N, n is its M."
    return "Sizes are in the blas convention (column-major)."


def coverage(analysis: Analysis) -> str:
    quality = analysis.quality
    if isinstance(analysis.run, ImportedRun):
        return f"The profile names the kernel at {counted(quality.probed, 'point')} and times {quality.timed:,}."
    parts = [f"Probed {counted(quality.probed, 'point')} and timed {quality.timed:,}"]
    if quality.traced:
        parts.append(f"CUPTI confirmed {quality.confirmed:,} of {quality.traced:,}")
    if quality.verified:
        parts.append(f"{quality.right:,} of {quality.verified:,} results were right")
    return "; ".join(parts) + "."


def overview(analysis: Analysis, index: int) -> str:
    """Sum up one grid: its switches, its kernels, and how far its largest timed point is from the ideal."""
    grid, signatures = analysis.run.spec.grids[index], np.unique(analysis.maps.of_grid[index])
    kernels = [analysis.labels[analysis.maps.signatures[each]] for each in signatures[signatures != NO_KERNEL]]
    if not kernels:
        selection = analysis.run.selection(Key(index, 0))
        return f"{selection.status if selection else 'not probed'}."
    reach = "wherever a kernel is known" if NO_KERNEL in signatures else "throughout"
    text = f"{kernels[0]} {reach}" if len(kernels) == 1 else _switch_count(analysis, index, len(kernels))
    timed = analysis.points[(analysis.points["grid"] == index) & analysis.points["us"].notna()]
    if timed.empty:
        return f"{text}."
    last = timed.iloc[-1]
    where = _place(grid.coordinates(int(last["point"])))
    return f"{text}; {where + ' takes ' if where else ''}{number(last['us'])} µs{_ideal(x_ideal(timed).iloc[-1])}."


def _switch_count(analysis: Analysis, index: int, signatures: int) -> str:
    switches, axes = analysis.switches, analysis.run.spec.grids[index].axes
    batches = switches.loc[(switches["grid"] == index) & (switches["verdict"] != STEP), "batch"]
    beyond = int((batches > CHUNK).sum())
    if [axis.name for axis in axes] == ["batch"] and axes[0].values[0] < CHUNK and beyond:
        return f"{counted(len(batches) - beyond, 'switch', 'switches')} up to batch {CHUNK} and {beyond} beyond"
    return f"{counted(len(batches), 'switch', 'switches')} among {signatures:,} signatures"


def mark(finding: Finding, space: str = "") -> str:
    """Return a finding's factor, as in ↑2.4×, or an empty string for a band that was not timed."""
    ratio = finding.worst["ratio"]
    arrow = "↕" if finding.kind == BAND else "↑" if ratio > 1 else "↓"
    return "" if math.isnan(ratio) else arrow + space + multiple(finding.factor)


def is_severe(finding: Finding) -> bool:
    return finding.factor >= 1.5


def sentence(analysis: Analysis, finding: Finding) -> str:
    row, grid = finding.worst, analysis.run.spec.grids[finding.grid]
    others = {name: value for name, value in grid.coordinates(row["point_after"]).items() if name != row["axis"]}
    line = f" with {_place(others)}" if others else ""
    if finding.kind == BAND:
        return _band(analysis, finding, line) + _cause(grid, row)
    where = ("At {axis} {after}" if row["exact"] else "From {axis} {before} to {after}").format_map(row)
    if finding.repeats > 1:
        line += f" (and on {counted(finding.repeats - 1, 'more line')})"
    before, after = analysis.labels[row["kernel_before"]], analysis.labels[row["kernel_after"]]
    change = f"{after} stays, but time steps" if finding.kind == STEP else f"{before} gives way to {after}"
    return f"{where}{line}, {change}: {_times(row)}.{_cause(grid, row)}"


def _band(analysis: Analysis, finding: Finding, line: str) -> str:
    row = finding.worst
    spans = listed([f"{first}–{last}" for first, last in finding.spans])
    kernels = [analysis.labels[signature] for signature in finding.kernels]
    among = f"between {listed(kernels)}" if len(kernels) == 2 else f"among {len(kernels)} kernels"
    period = f" with period {finding.period}" if finding.period else ""
    text = f"Over {row['axis']} {spans}{line}, the choice flips {among}{period} ({finding.repeats:,} switches)."
    if math.isnan(row["ratio"]):
        return text
    slow, fast = _slow_and_fast(row)
    worst = f"{analysis.labels[row[f'kernel_{slow}']]} at {row[slow]}: {number(row[f'us_{slow}'])} µs"
    against = f"{_ideal(side_x_ideal(row, slow))} against {number(row[f'us_{fast}'])} at {row[fast]}"
    return f"{text} {_fast_sizes(analysis, finding)} Worst is {worst}{against}."


def _fast_sizes(analysis: Analysis, finding: Finding) -> str:
    if fast := finding.fast:
        kernels = listed([analysis.labels[signature] for signature in fast.kernels], 3)
        if rule := fast_rule(finding):
            return f"{rule.capitalize()} get {kernels}, and are fast."
        if fast.reach <= finding.period:
            drift = f"they drift, but the next is at most {fast.reach} further"
            return f"The fast sizes, {fast.share:.0%} of these, get {kernels}; {drift}."
    return f"The fast sizes follow no rule; among them are {listed(list(map(str, sorted(finding.fast_sides[:4]))))}."


def fast_rule(finding: Finding) -> str:
    """Describe a band's fast sizes, as in `multiples of 8`, if they keep their remainders."""
    if not finding.fast or not finding.fast.remainders:
        return ""
    remainders, period = finding.fast.remainders, finding.period
    step = period // len(remainders)
    if step * len(remainders) == period and remainders == tuple(range(0, period, step)):
        return f"multiples of {step}"
    *others, last = map(str, remainders)
    return f"multiples of {period} plus {' or '.join(filter(None, [', '.join(others), last]))}"


def gap(analysis: Analysis, point: "pd.Series[Any]") -> str:
    """Describe the point that is furthest from the ideal."""
    who = "the plan" if analysis.run.spec.plan else "cuBLAS"
    takes = f"{who} takes up to {multiple(point['x_ideal'])} the ideal"
    if analysis.run.spec.grids[point["grid"]].axes and (analysis.switches["verdict"] == STEP).all():
        return f"The kernel never switches, yet {takes}."
    return f"Here {takes}."


def _slow_and_fast(row: dict[str, Any]) -> tuple[str, str]:
    return ("after", "before") if row["ratio"] > 1 else ("before", "after")


def _times(row: dict[str, Any]) -> str:
    text = f"{number(row['us_before'])} → {number(row['us_after'])} µs"
    if row["ratio"] < 1:
        odd = ", so more work takes less time" if row["axis"] in SIZE_AXES else ""
        return f"{text}{_ideal(side_x_ideal(row, 'after'))}{odd}"
    work = f" for {multiple(row['work_ratio'])} the work" if row["work_ratio"] >= 1.02 else ""
    return f"{text}{work}{_ideal(side_x_ideal(row, 'after'))}"


def _cause(grid: Grid, row: dict[str, Any]) -> str:
    if row["cause"] != causes.ALIGNMENT:
        return f" Likely cause: {_CAUSES[row['cause']]}." if row["cause"] else ""
    slow, _ = _slow_and_fast(row)
    aligned = counted(grid.problem(row[f"point_{slow}"]).alignment, "byte")
    return f" Cause: alignment; {row['axis']} {row[slow]} aligns columns to {aligned}, and fast kernels need 16."


def _ideal(times: float) -> str:
    return "" if math.isnan(times) else f" ({multiple(times)} the ideal)"


def _place(coordinates: dict[str, int]) -> str:
    return ", ".join(f"{name} {value}" for name, value in coordinates.items())
