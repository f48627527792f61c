"""The table of a run that compares things (algos, types, dot products or ceilings), for the terminal and the page."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from explorer.cliffs.algos import ALGO_COLUMNS, ALGO_LEGEND, algo_texts
from explorer.cliffs.analysis import Analysis
from explorer.model.measurements import OK
from explorer.report.text import counted, listed, multiple, number

MAX_ROWS = 24  # on the terminal


class Result(NamedTuple):
    chart: str
    title: str
    table: pd.DataFrame  # with kernels as their signatures
    notes: Sequence[str]
    warnings: Sequence[str] = ()
    brief: "pd.Index[int] | None" = None  # the rows for the terminal, if not all


def result_of(analysis: Analysis) -> Result | None:
    spec = analysis.run.spec
    if not spec.grids:
        return _peaks(analysis)
    if analysis.points.empty:
        return None
    if spec.cap and not analysis.picks.empty:
        return _picks(analysis)
    return _dot(analysis) if spec.kind == "dot" else _rates(analysis) if spec.pivot else None


def _rates(analysis: Analysis) -> Result:
    missing = analysis.points[analysis.points["status"] != OK].groupby(["status", "reason"], sort=False)
    warnings = [f"{listed(list(rows['series'].unique()), 8)}: {status}, {why}." for (status, why), rows in missing]
    note = "Rates are TFLOP/s, or Top/s for integers."
    return Result("rates", "Rate at each size", analysis.pivot.reset_index(), [note], warnings)


def _picks(analysis: Analysis) -> Result:
    picks, run = analysis.picks, analysis.run
    names = {"label": "sweep", "batch": "batch", "default_kernel": "cuBLAS's kernel", "default_us": "µs"}
    names |= {"best_kernel": "best kernel", "best_us": "its µs"}
    losses = ["–" if pd.isna(loss) else multiple(loss) for loss in picks["loss"]]
    table = picks[list(names)].rename(columns=names).assign(loss=losses, algo=algo_texts(picks))
    capped = [str(algo_id) for algo_id in sorted({x for each in run.candidates.values() for x in each.capped})]
    algos = analysis.algos[list(ALGO_COLUMNS)].dropna().drop_duplicates()
    timed = f"Timed {counted(len(algos), 'algo')} of {counted(algos['algo_id'].nunique(), 'ID')}"
    more = f"ID {listed(capped, 8)} had more" if capped else "none had more"
    notes = [f"{timed}, at most {run.spec.cap} an ID (--cap); {more}.", ALGO_LEGEND]
    worst = picks["loss"].fillna(0).nlargest(MAX_ROWS).sort_index().index
    return Result("algos", "cuBLAS's choice and the best", table, notes, brief=worst)


def _dot(analysis: Analysis) -> Result:
    points = analysis.points.rename(columns={"k": "length"}).set_index(["dtype", "length"])
    device, host = (points[points["api"] == api] for api in ("dot", "dot-host"))
    columns = {"kernels": device["kernel"], "µs": device["us"], "GB/s": device["gbps"], "eager µs": device["eager_us"]}
    table = pd.DataFrame(columns | {"host result µs": host["us"], "its GB/s": host["gbps"]}).reset_index()
    note = "µs is a device result by graph replay. Eager and host-result times are of one call, awaited."
    return Result("bandwidth", "Bandwidth", table, [note], brief=table.index[:: -(-len(table) // (2 * MAX_ROWS))])


def _peaks(analysis: Analysis) -> Result:
    peaks, notes = analysis.peaks, []
    share = ["–" if pd.isna(each) else f"{each:.1%}" for each in peaks["share"]]
    table = peaks.assign(share=share, method=peaks["method"].where(peaks["status"] == OK, peaks["status"]))
    for (name, clocks), curve in analysis.curves.groupby(["name", "clocks"], sort=False):
        some = curve.iloc[[0, len(curve) // 2, -1]].itertuples()
        ends = ", ".join(f"{row.share_of_peak:.0%} in {number(row.run_us)} µs" for row in some)  # type: ignore[arg-type]
        notes.append(f"One {name} run on {clocks} clocks reaches {ends}.")
    return Result("peaks", "Ceilings", table.drop(columns="status"), notes)


def extras(analysis: Analysis) -> Iterator[str]:
    """Yield a sentence each on what --host and --bits measured."""
    spec, points, switches = analysis.run.spec, analysis.points, analysis.switches
    if spec.host and len(points := points[points["eager_us"].notna() & (points["source"] == "graph")]):
        first, extra = points["first_call_us"], (points["eager_us"] - points["us"]).median()
        yield (
            f"What graph replay hides, at the median of {counted(len(points), 'point')}: set-up takes "
            f"{number(points['setup_us'].median())} µs, an eager call {number(extra)} µs more than its kernels, and "
            f"the first call {number(first.median())} µs ({number(first.max() / 1000)} ms at most)."
        )
    if spec.bits and (analysis.run.bits or not analysis.replayed):
        checked = counted(int(switches["bits_changed"].notna().sum()), "switch", "switches")
        changed = switches[switches["bits_changed"].fillna(False)]
        places = list(dict.fromkeys(f"{row.axis} {row.after}" for row in changed.itertuples()))
        text = f"The output's bits change at {len(changed):,} of the {checked} checked"
        yield f"{text}: {listed(places, 10)}." if places else f"{text}."
