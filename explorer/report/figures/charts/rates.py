"""Rate against size, a curve for each series, and beside it each series' rate on the lone shapes."""

import math

import pandas as pd
from matplotlib.figure import Figure

from explorer.cliffs.analysis import Analysis
from explorer.model.measurements import OK
from explorer.model.problem import SIZES
from explorer.report.figures import frame
from explorer.report.figures.canvas import Box, Sheet
from explorer.report.figures.charts import panels
from explorer.report.figures.charts.panels import BELOW, LEFT, RIGHT, ROW, Style
from explorer.report.figures.palette import MUTED
from explorer.report.text import number

HEIGHT, KEY, BARS = 4.8, 5.75, 7.6
MAX_SERIES, MAX_SHAPES = 36, 3
NOTE = "Bars are TFLOP/s, each column on its own linear scale."


def draw_rates(analysis: Analysis) -> Figure:
    sheet, points = panels.begin(analysis, "Rate against size"), analysis.points
    if points.empty:
        return frame.end(sheet, [panels.NOTHING])
    names = list(dict.fromkeys(grid.series for grid in analysis.run.spec.grids))
    styles = {name: panels.series_style(index) for index, name in enumerate(names[:MAX_SERIES])}
    points = points[points["series"].isin(list(styles))]
    lone = points["grid"].isin([index for index, grid in enumerate(analysis.run.spec.grids) if grid.size == 1])
    curves, shapes = panels.timed(points[~lone]), _shapes(panels.timed(points[lone]))
    box = Box(LEFT, KEY - 0.2, sheet.y, sheet.y + max(HEIGHT, ROW * (len(styles) + 1)))
    columns = dict(list(shapes.items())[:MAX_SHAPES])
    if len(curves):
        _curves(sheet, box, curves, styles)
        columns = {"best of curve": curves.groupby("series")["tflops"].max()} | columns
    _rows(sheet, box.top + ROW, points, styles)
    for index, (title, rates) in enumerate(columns.items()):
        width = (RIGHT - BARS) / len(columns)
        _bars(sheet, Box(BARS + index * width, BARS + (index + 1) * width, box.top, box.bottom), title, rates, styles)
    sheet.y = box.bottom + BELOW
    notes = [
        NOTE if columns else panels.NOTHING,
        f"Showing the first {MAX_SERIES} of {len(names)} series." if len(names) > MAX_SERIES else "",
        f"Showing the first {MAX_SHAPES} of {len(shapes)} lone shapes." if len(shapes) > MAX_SHAPES else "",
    ]
    return frame.end(sheet, notes)


def _shapes(points: pd.DataFrame) -> dict[str, "pd.Series[float]"]:
    titles = [f"{m}×{n}×{k}" + (f" b{batch}" if batch > 1 else "") for m, n, k, batch in points[list(SIZES)].to_numpy()]
    shapes = points.assign(title=titles).groupby("title", sort=False)
    return {str(title): rows.groupby("series")["tflops"].max() for title, rows in shapes}


def _size(points: pd.DataFrame) -> tuple[str, "pd.Series[float]"]:
    varying = [name for name in SIZES if points[name].nunique() > 1]
    if len(varying) == 1:
        return varying[0], points[varying[0]]
    if "batch" not in varying and (points["m"].eq(points["n"]) & points["m"].eq(points["k"])).all():
        return "m = n = k", points["m"]
    return "cube root of m × n × k × batch", points[list(SIZES)].astype(float).prod(axis=1) ** (1 / 3)


def _curves(sheet: Sheet, box: Box, points: pd.DataFrame, styles: dict[str, Style]) -> None:
    name, sizes = _size(points)
    axes = panels.panel(sheet, box, name, "TFLOP/s")
    for _, rows in points.groupby("grid"):
        series = rows["series"].iloc[0]
        panels.curve(axes, sizes[rows.index], rows["tflops"], series, styles[series] | {"linewidth": 0.9})
    panels.logarithmic(axes, panels.limits(sizes, 1.3), panels.limits(points["tflops"]))


def _rows(sheet: Sheet, top: float, points: pd.DataFrame, styles: dict[str, Style]) -> None:
    """Draw the key, which also names the bars' rows and tells why a series has no rate."""
    for row, (name, style) in enumerate(styles.items()):
        statuses = list(points.loc[points["series"] == name, "status"].unique())
        panels.key(sheet, KEY, top + row * ROW, {name: style if OK in statuses else {"linestyle": ""}}, BARS - 0.05)
        if OK not in statuses:
            sheet.text(BARS, top + (row + 0.5) * ROW, ", ".join(statuses) or "not timed", color=MUTED, style="italic")


def _bars(sheet: Sheet, box: Box, title: str, rates: "pd.Series[float]", styles: dict[str, Style]) -> None:
    sheet.text(box.left, box.top + ROW / 2, sheet.fit(title, box.width - 0.04, 7.5, True), 7.5, bold=True)
    bars = []
    for row, (name, style) in enumerate(styles.items(), 1):
        if not math.isnan(rate := rates.get(name, math.nan)):
            top, right = box.top + row * ROW, box.left + (box.width - 0.48) * rate / rates.max()
            bars.append((Box(box.left, right, top + 0.04, top + ROW - 0.04), style["color"]))
            sheet.text(right + 0.04, top + ROW / 2, number(rate), 8)
    sheet.fill(bars)
