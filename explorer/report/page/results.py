"""The table and chart of the runs that compare things: algos, types, dot products and ceilings."""

from explorer.cliffs.algos import ALGO_LEGEND, algo_texts
from explorer.cliffs.analysis import Analysis
from explorer.cliffs.points import LEADING, x_ideal
from explorer.model.measurements import OK
from explorer.model.problem import SIZES
from explorer.report.figures.canvas import theme
from explorer.report.figures.charts import charts
from explorer.report.figures.saving import png_of
from explorer.report.page.parts import Note, Picture, Section, columns, rows_left_out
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


def _chart(analysis: Analysis, name: str, description: str) -> list[Picture]:
    with theme():
        return [Picture(png_of(x), description) for x in charts(analysis, name).values()]


def _picks(analysis: Analysis) -> Section:
    picks = analysis.picks.assign(algo=algo_texts(analysis.picks))
    notes = [Note(f"At most {analysis.run.spec.cap} configurations an ID. {ALGO_LEGEND}"), *rows_left_out(picks)]
    if picks["loss"].notna().any():
        worst = picks.nlargest(1, "loss").iloc[0]
        times = f"{number(worst['default_us'])} µs against {number(worst['best_us'])}, {multiple(worst['loss'])}"
        notes.insert(0, Note(f"cuBLAS's choice loses most at batch {worst['batch']}: {times}.", "plain"))
    names = {"label": "sweep", "batch": "batch", **_SIZES, "default_kernel": "cuBLAS's choice"}
    names |= {"default_us": "choice, µs", "best_kernel": "best", "best_us": "best, µs", "loss": "loss", "algo": "algo"}
    table, chart = columns(picks, analysis.labels, names), _chart(analysis, "algos", "Each algo's time over the best")
    return Section("picks", "cuBLAS's choice and the best", notes, pictures=chart, table=table)


def _pivot(analysis: Analysis) -> Section:
    points = analysis.points
    missing = points.loc[points["status"] != OK, ["series", "status", "reason"]].drop_duplicates()
    notes = [Note("TFLOP/s at each size, or Top/s for integers."), *rows_left_out(analysis.pivot)]
    notes += [Note(f"{series}: {status}, {reason}.", "warning") for series, status, reason in missing.to_numpy()]
    table = columns(analysis.pivot.reset_index(), {})
    return Section("rates", "Rates", notes, pictures=_chart(analysis, "rates", "Rate against size"), table=table)


def _dot(analysis: Analysis) -> Section:
    names = {"label": "sweep", "dtype": "type", "k": "length", "kernel": "kernels", "us": "us", "gbps": "GB/s"}
    about = "A device result is timed by graph replay. Eager and host-result times are of one call, awaited."
    table = columns(analysis.points, analysis.labels, names | {"eager_us": "eager call, µs", "status": "status"})
    chart = _chart(analysis, "bandwidth", "Bandwidth against length")
    return Section("dot", "Bandwidth", [Note(about), *rows_left_out(analysis.points)], pictures=chart, table=table)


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
    peaks = analysis.peaks.assign(share=100 * analysis.peaks["share"])
    chart = _chart(analysis, "peaks", "The ceilings, and rate against the length of a run")
    names = {name: name for name in peaks.columns} | {"share": "% of theory", "name": "ceiling"}
    return Section("peaks", "Ceilings", pictures=chart, table=columns(peaks, {}, names))
