"""The table and chart of the runs that compare things: algos, types, dot products and ceilings."""

import pandas as pd

from explorer.cliffs.algos import ALGO_LEGEND, algo_texts
from explorer.cliffs.analysis import Analysis
from explorer.cliffs.points import LEADING, x_ideal
from explorer.model.measurements import OK
from explorer.model.problem import SIZES
from explorer.report.page.charts import bars, curves, dots
from explorer.report.page.parts import Note, Section, columns, rows_left_out
from explorer.report.text import multiple, number

_SIZES = {name: name for name in SIZES}


def results_section(analysis: Analysis) -> Section | None:
    spec = analysis.run.spec
    if not spec.grids:
        return _peaks(analysis)
    if analysis.points.empty:
        return None
    if spec.cap and not analysis.picks.empty:
        return _picks(analysis)
    if spec.kind == "dot":
        return _dot(analysis)
    if spec.pivot:
        return _pivot(analysis)
    return None if all(grid.axes for grid in spec.grids) else _points(analysis)


def _picks(analysis: Analysis) -> Section:
    picks = analysis.picks.assign(algo=algo_texts(analysis.picks))
    notes = [Note(f"At most {analysis.run.spec.cap} configurations an ID. {ALGO_LEGEND}")]
    if picks["loss"].notna().any():
        worst = picks.nlargest(1, "loss").iloc[0]
        times = f"{number(worst['default_us'])} µs against {number(worst['best_us'])}"
        notes.insert(
            0,
            Note(f"cuBLAS's choice loses most at batch {worst['batch']}: {times}, {multiple(worst['loss'])}.", "plain"),
        )
    sides = pd.concat(
        picks.assign(us=picks[f"{side}_us"], series=[f"{label} {name}".strip() for label in picks["label"]])
        for side, name in (("default", "cuBLAS's choice"), ("best", "best"))
    ).sort_values("grid", kind="stable")
    if picks["batch"].nunique() > 1:
        chart = dots(sides, "series", ("batch", "batch"), ("us", "µs"))
    else:
        chart = bars(sides.assign(group="time"), "group", ("series", ""), ("us", "µs"))
    names = {
        "label": "sweep",
        "batch": "batch",
        **_SIZES,
        "default_kernel": "cuBLAS's choice",
        "default_us": "choice, µs",
    }
    names |= {"best_kernel": "best", "best_us": "best, µs", "loss": "loss", "algo": "algo"}
    table = columns(picks, analysis.labels, names)
    return Section("picks", "cuBLAS's choice and the best", notes + rows_left_out(picks), charts=[chart], table=table)


def _pivot(analysis: Analysis) -> Section:
    points = analysis.points
    missing = points.loc[points["status"] != OK, ["series", "status", "reason"]].drop_duplicates()
    notes = [Note("TFLOP/s, or Top/s for integers.")]
    notes += [Note(f"{series}: {status}, {reason}.", "warning") for series, status, reason in missing.to_numpy()]
    grids = analysis.run.spec.grids
    right = points[points["status"] == OK]
    lines = right[right["grid"].isin([index for index, grid in enumerate(grids) if len(grid.axes) == 1])]
    if lines.empty:
        rates = analysis.pivot.reset_index().melt("series", var_name="size", value_name="tflops")
        chart = bars(rates, "series", ("size", ""), ("tflops", "TFLOP/s"))
    else:
        along = [grids[grid].axes[0].values[point] for grid, point in lines[["grid", "point"]].to_numpy()]
        axes = " or ".join(sorted({grids[grid].axes[0].name for grid in lines["grid"]}))
        chart = curves(lines.assign(along=along), "label", ("along", axes), ("tflops", "TFLOP/s"))
    names = {"series": "series"} | {size: f"{size}, TFLOP/s" for size in analysis.pivot.columns}
    table = columns(analysis.pivot.reset_index(), {}, names)
    return Section("rates", "Rates", notes + rows_left_out(analysis.pivot), charts=[chart], table=table)


def _dot(analysis: Analysis) -> Section:
    points = analysis.points
    names = {"label": "sweep", "dtype": "type", "k": "length", "kernel": "kernels", "us": "us", "gbps": "GB/s"}
    about = "A device result is timed by graph replay. Eager and host-result times are of one call, awaited."
    return Section(
        "dot",
        "Bandwidth",
        [Note(about), *rows_left_out(points)],
        charts=[curves(points, "label", ("k", "length"), ("gbps", "GB/s"))],
        table=columns(points, analysis.labels, names | {"eager_us": "eager call, µs", "status": "status"}),
    )


def _points(analysis: Analysis) -> Section:
    shown = ("label", *LEADING, "kernel", "us", "tflops", "gbps", "x_ideal", "status", "reason")
    names = {name: name for name in shown}
    points = analysis.points
    if analysis.run.spec.kind == "workload":
        points = analysis.workload.assign(share=100 * analysis.workload["share"])
        names = {"label": "", "share": "% of time", "count": "count"} | names | {"label": "name"}
    points = points.assign(x_ideal=x_ideal(points))
    return Section("points", "Timed points", rows_left_out(points), table=columns(points, analysis.labels, names))


def _peaks(analysis: Analysis) -> Section:
    peaks, rates = analysis.peaks, analysis.curves
    peaks = peaks.assign(share=100 * peaks["share"])
    charts = [bars(peaks.assign(group="measured"), "group", ("name", ""), ("share", "% of theory"))]
    if not rates.empty:
        rates = rates.assign(series=rates["name"] + ", " + rates["clocks"], share=100 * rates["share_of_peak"])
        charts.append(curves(rates, "series", ("run_us", "length of a run, µs"), ("share", "% of peak"), log_y=False))
    names = {name: name for name in peaks.columns} | {"share": "% of theory", "name": "ceiling"}
    return Section("peaks", "Ceilings", charts=charts, table=columns(peaks, {}, names))
