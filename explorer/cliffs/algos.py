"""The table of an algo sweep, and what cuBLAS's choice loses against the best of it."""

from typing import Any

import pandas as pd

from explorer.cliffs.points import COLUMNS, LEADING, OPTIONAL_INTEGERS, timed_row
from explorer.model.algo import Algo
from explorer.model.measurements import OK, WRONG, Check, ListedAlgo
from explorer.model.run import Key, Run

DEFAULT = "default"
ALGO_COLUMNS = ("algo_id", *Algo._fields[1:])
ALGO_LEGEND = f"An algo is {'/'.join(ALGO_COLUMNS[:-1])}, and /{ALGO_COLUMNS[-1]} where that is set."
_OWN = ("candidate", *ALGO_COLUMNS, "workspace_needed", "heuristic_rank", "right", "best")
_PLACE = [*LEADING, "label", "grid", "point"]


def algo_texts(table: pd.DataFrame) -> list[str]:
    """Return each row's algo as text, which is empty for the default call."""
    return ["" if row[0] is pd.NA else Algo(*row).text for row in table[list(ALGO_COLUMNS)].to_numpy()]


def algos_table(run: Run, points: pd.DataFrame) -> pd.DataFrame:
    """Return for each point the default call and then every algo that was timed, fastest first."""
    rows = [
        _row(run, key._replace(algo=candidate.algo), candidate)
        for key, candidates in run.candidates.items()
        for candidate in candidates.found
        if key._replace(algo=candidate.algo) in run.timings
    ]
    defaults = points[
        [Key(grid, point) in run.candidates for grid, point in zip(points["grid"], points["point"], strict=True)]
    ]
    verified = {
        (key.grid, each.signature)
        for key, check in run.checks.items()
        if check.status == OK and not key.algo and (each := run.selection(key))
    }
    for row in defaults.to_dict("records"):
        right = False if row["status"] == WRONG else (row["grid"], row["kernel"]) in verified or None
        rows.append({str(name): value for name, value in row.items()} | {"candidate": DEFAULT, "right": right})
    integers = dict.fromkeys((*ALGO_COLUMNS, "workspace_needed", "heuristic_rank"), "Int64") | OPTIONAL_INTEGERS
    table = pd.DataFrame(rows, columns=[*COLUMNS, *_OWN]).astype(integers | {"right": "boolean", "us": "float64"})
    table = table.sort_values(
        ["grid", "point", "candidate", "us"], ascending=[True, True, False, True], ignore_index=True
    )
    usable = table[table["right"].fillna(False) & table["us"].notna()]
    return table.assign(best=table.index.isin(usable.groupby(["grid", "point"])["us"].idxmin()))


def picks_table(algos: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each point, with cuBLAS's choice beside the fastest algo that gave the right result."""
    sides = []
    for name, rows in (("default", algos[algos["candidate"] == DEFAULT]), ("best", algos[algos["best"]])):
        own = {column: f"{name}_{column}" for column in ("kernel", "us", "noise")}
        sides.append(rows[[*_PLACE, *own, *(ALGO_COLUMNS if name == "best" else ("floor_us",))]].rename(columns=own))
    table = sides[0].merge(sides[1], on=_PLACE, how="left")
    default_us, best_us = table["default_us"], table["best_us"]
    return table.assign(loss=default_us / best_us, lost_us=default_us - best_us)


def _row(run: Run, key: Key, candidate: ListedAlgo) -> dict[str, Any]:
    check = run.checks.get(key, Check(status=""))
    row = timed_row(run, key, candidate.signature, candidate.launches, check.reason if check.status == WRONG else "")
    return (
        row
        | dict(zip(ALGO_COLUMNS, candidate.algo, strict=True))
        | {
            "candidate": "algo",
            "workspace_needed": candidate.workspace,
            "heuristic_rank": candidate.rank or None,
            "right": {OK: True, WRONG: False}.get(check.status),
        }
    )
