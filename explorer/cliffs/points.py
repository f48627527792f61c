"""The table of timed points, with rates and floors."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from explorer.model.measurements import OK, WRONG, Peak, Selection
from explorer.model.problem import FIELDS, Problem
from explorer.model.run import Key, Run

_LEADING = ("m", "n", "k", "batch", "dtype", "layout")
_MEASURED = (
    *("kernel", "us", "noise", "tflops", "gbps", "flop_per_byte", "floor_us", "x_floor", "bound", "status", "reason"),
    *("launches", "source", "sm_mhz", "throttle"),
)
COLUMNS = (*_LEADING, *_MEASURED, *(name for name in FIELDS if name not in _LEADING), "label", "grid", "point")
OPTIONAL_INTEGERS = dict.fromkeys(("lda", "ldb", "ldc", "stride_a", "stride_b", "stride_c"), "Int64")


def floor(problem: Problem, peaks: Mapping[str, Peak]) -> tuple[float, str]:
    """The least time in µs, and the ceiling that sets it; NaN if either ceiling is unknown."""
    amounts = {"memory": problem.bytes, problem.ceiling: problem.flops}
    if not all(name in peaks and peaks[name].measured for name in amounts):
        return math.nan, ""
    return max((amount / peaks[name].measured * 1e6, name) for name, amount in amounts.items())


def points_table(run: Run) -> pd.DataFrame:
    """One row for each point whose timing was tried. Where its kernel failed verification, its status says so."""
    wrong = {
        (key.grid, selection.signature): check.reason
        for key, check in run.checks.items()
        if check.status == WRONG and key.algo is None and (selection := run.selection(key))
    }
    rows = [_row(run, key, wrong) for key in sorted(key for key in run.timings if key.algo is None)]
    table = pd.DataFrame(rows, columns=list(COLUMNS))
    numbers = dict.fromkeys(("us", "noise", "floor_us", "x_floor"), "float64") | {"grid": "int64", "point": "int64"}
    return table.astype(OPTIONAL_INTEGERS | numbers)


def _row(run: Run, key: Key, wrong: Mapping[tuple[int, str], str]) -> dict[str, Any]:
    problem, timing, selection = run.trial(key).problem, run.timings[key], run.selection(key) or Selection()
    us, (floor_us, bound) = timing.us, floor(problem, run.peaks)
    fault = wrong.get((key.grid, selection.signature)) if timing.status == OK else None
    return problem.as_dict() | {
        "kernel": selection.signature,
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
        "launches": selection.launches,
        "source": timing.source,
        "sm_mhz": timing.sm_mhz,
        "throttle": timing.throttle,
        "label": run.spec.grids[key.grid].label,
        "grid": key.grid,
        "point": key.point,
    }
