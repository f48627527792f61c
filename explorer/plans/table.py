"""A plan as a table."""

from typing import Any

import pandas as pd

from explorer.cliffs.algos import ALGO_COLUMNS
from explorer.cliffs.points import LEADING, OPTIONAL_INTEGERS, OPTIONS
from explorer.model.kernels import short_label
from explorer.plans.values import WORDING, Entry, StoredPlan

_TIMES = ("count", "default_us", "best_us", "floor_us", "speedup", "verdict", "noise", "saved_us")
_PICK = ("default_kernel", "kernel", "candidate", "label", *ALGO_COLUMNS, "workspace_needed")
_ENDS = tuple(f"{name}_{end}" for name in ("batch", "n", "m", "k") for end in ("from", "to"))
_RANGE = ("ranged", "range", "step")
_SEARCH = ("tried_speedup", "candidates", "seconds")


def plan_table(plan: StoredPlan) -> pd.DataFrame:
    """Return a row for each entry. Where the default is kept, `tried_speedup` is the best candidate's."""
    columns = [*LEADING, *_TIMES, *_PICK, *_ENDS, *_RANGE, *_SEARCH, *OPTIONS, "name", "reason", "advice"]
    integers = dict.fromkeys((*ALGO_COLUMNS, "workspace_needed", "step", *_ENDS), "Int64") | OPTIONAL_INTEGERS
    floats = dict.fromkeys(("default_us", "best_us", "floor_us", "speedup", "noise", "tried_speedup"), "float64")
    table = pd.DataFrame([row_of(entry) for entry in plan.entries], columns=columns).astype(
        integers | floats | {"ranged": bool}
    )
    return costliest_first(table)


def costliest_first(table: pd.DataFrame) -> pd.DataFrame:
    order = (-table["default_us"] * table["count"]).to_numpy(float).argsort(kind="stable")
    return table.iloc[order].reset_index(drop=True)


def row_of(entry: Entry) -> dict[str, Any]:
    pick, best_us = entry.pick, entry.best_us
    row = {**vars(entry), **entry.problem.as_dict(), "best_us": best_us, "speedup": entry.default_us / best_us}
    row |= {
        "saved_us": entry.count * (entry.default_us - best_us),
        "kernel": entry.default_kernel,
        "candidate": "default",
        "range": entry.range.text if entry.range else "",
        "step": entry.range.step if entry.range else None,
        "reason": WORDING.get(entry.reason, entry.reason),
        "label": pick.label(entry.problem) if pick else short_label(entry.default_kernel),
    }
    if entry.best:
        row |= {"tried_speedup": entry.best.speedup, "noise": entry.best.noise}
    if pick or entry.span:
        problem, span = entry.problem, entry.span_of(pick)
        row |= {name: getattr(problem, name.partition("_")[0]) for name in _ENDS}
        for name, factor in span.factors.items():
            row |= {f"{name}_from": factor * span.first, f"{name}_to": factor * span.last}
    if pick:
        row |= {"kernel": pick.kernel, "workspace_needed": pick.workspace}
        row |= dict(zip(ALGO_COLUMNS, pick.algo, strict=True)) if pick.algo else {}
        row["candidate"] = pick.kind.category
    return row
