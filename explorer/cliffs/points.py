"""The table of timed points, with rates and floors."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from explorer.model.measurements import LAUNCH_US, OK, REFUSED, WRONG, Peak, Selection
from explorer.model.problem import FIELDS, SIZES, Problem
from explorer.model.run import Key, Run

FAR_FROM_FLOOR, SHORTEST_KERNEL_US, TYPICAL_BATCH = 1.5, 3, 100_000
FAR_FROM_IDEAL = 2
HOST_COLUMNS = ("setup_us", "first_call_us", "launch_us", "eager_us")
LEADING = (*SIZES, "dtype", "layout")
OPTIONS = tuple(name for name in FIELDS if name not in LEADING)
_MEASURED = (
    *("kernel", "us", "noise", "tflops", "gbps", "flop_per_byte", "floor_us", "x_floor", "bound", "status", "reason"),
    *("launches", "source", "sm_mhz", "throttle", *HOST_COLUMNS),
)
COLUMNS = (*LEADING, *_MEASURED, *OPTIONS, "label", "series", "grid", "point")
OPTIONAL_INTEGERS = dict.fromkeys(("lda", "ldb", "ldc", "stride_a", "stride_b", "stride_c"), "Int64")


def floor(problem: Problem, peaks: Mapping[str, Peak]) -> tuple[float, str]:
    """Return the least time in µs, and the ceiling that sets it; NaN if either ceiling is unknown."""
    amounts = {"memory": problem.bytes, problem.ceiling: problem.flops}
    if not all(name in peaks and peaks[name].measured for name in amounts):
        return math.nan, ""
    return max((amount / peaks[name].measured * 1e6, name) for name, amount in amounts.items())


def x_ideal(points: pd.DataFrame) -> "pd.Series[float]":
    """Time as a multiple of the ideal. The floor alone would make every tiny problem look hopelessly slow."""
    return points["us"] / (points["floor_us"] + LAUNCH_US)


def side_x_ideal(switch: Mapping[str, Any], side: str) -> float:
    """Return the multiple of the ideal `before` or `after` a row of the switches table."""
    us = switch[f"us_{side}"]
    return float(us / (us / switch[f"x_floor_{side}"] + LAUNCH_US))


def furthest_from_ideal(points: pd.DataFrame) -> "pd.Series[Any] | None":
    """Return the point with the largest `x_ideal`, if that is far, and by more than a slow launch would explain."""
    points = points.assign(x_ideal=x_ideal(points))
    lost = points["us"] - points["floor_us"] - LAUNCH_US
    far = points[(points["status"] == OK) & (points["x_ideal"] >= FAR_FROM_IDEAL) & (lost >= SHORTEST_KERNEL_US)]
    return far.nlargest(1, "x_ideal").iloc[0] if len(far) else None


def wrong_kernels(run: Run) -> dict[tuple[int, str], str]:
    """Return the verifier's complaint for each grid and signature whose default call gave a wrong result."""
    return {
        (key.grid, selection.signature): check.reason
        for key, check in run.checks.items()
        if check.status == WRONG and key.algo is None and (selection := run.selection(key))
    }


def points_table(run: Run) -> pd.DataFrame:
    """Return a row for each point whose timing was tried. Its status tells if its kernel failed verification."""
    wrong, rows = wrong_kernels(run), []
    for key in sorted(key for key in run.timings if key.algo is None):
        selection = run.selection(key) or Selection()
        fault = wrong.get((key.grid, selection.signature), "")
        row = timed_row(run, key, selection.signature, selection.launches, fault)
        if run.is_refused_by_probe(key, run.timings[key]):
            row |= {"status": REFUSED, "reason": selection.reason}
        rows.append(row)
    table = pd.DataFrame(rows, columns=list(COLUMNS))
    numbers = dict.fromkeys(("us", "noise", "floor_us", "x_floor", *HOST_COLUMNS), "float64") | {
        "grid": "int64",
        "point": "int64",
    }
    return table.astype(OPTIONAL_INTEGERS | numbers)


def gaps_table(points: pd.DataFrame) -> pd.DataFrame:
    """Return, for each grid that never nears its floor, its largest timed point up to a typical batch count.

    `x_floor` is the least of the whole grid. One whose floors are all shorter than a launch says nothing of a gap.
    """
    timed = points[(points["status"] == OK) & points["x_floor"].notna()]
    by_grid = timed.groupby("grid")
    timed = timed.assign(x_floor=by_grid["x_floor"].transform("min"))
    far = timed[(timed["x_floor"] >= FAR_FROM_FLOOR) & (by_grid["floor_us"].transform("max") >= SHORTEST_KERNEL_US)]
    return far[(far["batch"] <= TYPICAL_BATCH) | ~far["grid"].duplicated()].drop_duplicates("grid", keep="last")


def pivot_table(points: pd.DataFrame) -> pd.DataFrame:
    """Return TFLOP/s, with a row for each series and a column for each size, both in the order of the sweep."""
    sizes = [
        (str(m) if m == n == k else f"{m}×{n}×{k}") + (f" b{batch}" if batch > 1 else "")
        for m, n, k, batch in points[list(SIZES)].to_numpy()
    ]
    rates = points.assign(size=sizes, tflops=points["tflops"].where(points["status"] == OK))
    table = rates.pivot_table("tflops", "series", "size", aggfunc="max", dropna=False)
    return table.reindex(index=rates["series"].unique(), columns=rates["size"].unique())


def timed_row(run: Run, key: Key, kernel: str, launches: int, fault: str) -> dict[str, Any]:
    """Return the row of one timing. `fault` is the verifier's complaint, if it had one."""
    problem, timing, host = run.trial(key).problem, run.timings[key], run.host_costs.get(key)
    us, (floor_us, bound) = timing.us, floor(problem, run.peaks)
    fault = fault if timing.status == OK else ""
    return problem.as_dict() | {
        "kernel": kernel,
        "us": us,
        "noise": timing.noise,
        "tflops": problem.flops / us / 1e6,
        "gbps": problem.bytes / us / 1e3,
        "flop_per_byte": problem.flops / problem.bytes,
        "floor_us": floor_us,
        "x_floor": us / floor_us,
        "bound": bound,
        "status": WRONG if fault else timing.status,
        "reason": fault or timing.reason,
        "launches": launches,
        "source": timing.source,
        "sm_mhz": timing.sm_mhz,
        "throttle": timing.throttle,
        "label": run.spec.grids[key.grid].label,
        "series": run.spec.grids[key.grid].series,
        **({name: getattr(host, name) for name in HOST_COLUMNS} if host and host.status == OK else {}),
        "grid": key.grid,
        "point": key.point,
    }
