"""A workload's problems as a table, and ranked by the time they take."""

from collections.abc import Sequence

import pandas as pd

from explorer.cliffs.points import LEADING, OPTIONAL_INTEGERS, OPTIONS
from explorer.model.measurements import signature
from explorer.model.problem import CHUNK
from explorer.model.run import Key, Run
from explorer.model.workload import Use


def shapes_table(uses: Sequence[Use]) -> pd.DataFrame:
    rows = [
        use.problem.as_dict()
        | {"count": use.count, "name": use.name, "kernel": use.kernel, "algo": use.algo.text if use.algo else ""}
        | {"lends_algo": use.lends_algo, "captured": use.captured}
        for use in uses
    ]
    columns = [*LEADING, "count", *OPTIONS, "name", "kernel", "algo", "lends_algo", "captured"]
    # By way of objects, since a column with gaps would pass through floats and round a huge stride.
    return pd.DataFrame(rows, columns=columns, dtype=object).astype(OPTIONAL_INTEGERS).infer_objects()


def workload_table(run: Run, points: pd.DataFrame) -> pd.DataFrame:
    """Return the timed points, the most count × time first. `same_kernel` compares ours with the file's."""
    seen = pd.Series([_seen(run, number) for number in points["grid"]], points.index, dtype="str")
    count = pd.Series([run.spec.grids[number].count for number in points["grid"]], points.index, dtype="int64")
    # A log names the algo of a cut-up batch's first chunk, and the last may have got another.
    logged = pd.Series([not run.spec.grids[number].kernel for number in points["grid"]], points.index, dtype="bool")
    first_chunk = pd.Series(
        [ours[: len(theirs)] for ours, theirs in zip(points["kernel"], seen, strict=True)], points.index
    )
    by_first_chunk = logged & (points["batch"] > CHUNK)
    total = count * points["us"]
    table = points.assign(
        count=count,
        total_us=total,
        share=total / total.sum(),
        seen_kernel=seen,
        same_kernel=(seen == points["kernel"].where(~by_first_chunk, first_chunk)).astype("boolean").mask(seen == ""),
    )
    return table.sort_values("total_us", ascending=False, kind="stable", ignore_index=True)


def _seen(run: Run, number: int) -> str:
    """Return the kernel that the file names. A logged algo stands for the kernel that it has in this library."""
    grid = run.spec.grids[number]
    trace = run.traces.get(Key(number, 0, grid.algo)) if grid.algo else None
    return grid.kernel or signature(launch.kernel for launch in (trace and trace.probed) or ())
