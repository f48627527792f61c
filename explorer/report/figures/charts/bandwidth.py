"""A dot product's effective bandwidth against its length."""

import pandas as pd
from matplotlib.figure import Figure

from explorer.cliffs.analysis import Analysis
from explorer.report.figures import frame
from explorer.report.figures.canvas import Box
from explorer.report.figures.charts import panels
from explorer.report.figures.charts.panels import BELOW, CEILING, LEFT, ROW
from explorer.report.text import number

HEIGHT, KEY = 4.6, 8.6
SOURCES = {"graph": "graph replay", "eager": "eager call"}
NOTE = (
    "Graph replay times the kernels alone. An eager call is timed on the host until its result is there, so the two "
    "are different measurements: compare a host result, which no graph can capture, with the eager device result."
)


def draw_bandwidth(analysis: Analysis) -> Figure:
    sheet, rates = panels.begin(analysis, "Effective bandwidth of a dot product"), _rates(analysis.points)
    if rates.empty:
        return frame.end(sheet, [panels.NOTHING])
    box = Box(LEFT, KEY - 0.25, sheet.y, sheet.y + HEIGHT)
    axes, styles = panels.panel(sheet, box, "length", "GB/s"), {}
    ceilings = 1e3 * analysis.peaks.query("name == 'memory'")["measured"].dropna()
    for ceiling in ceilings:
        axes.axhline(ceiling, label="memory", **CEILING)
        styles[f"memory ceiling, {number(ceiling)} GB/s"] = CEILING
    for index, (name, rows) in enumerate(rates.groupby("name", sort=False)):
        styles[str(name)] = panels.series_style(index)
        panels.curve(axes, rows["k"], rows["gbps"], str(name), styles[str(name)])
    panels.logarithmic(axes, panels.limits(rates["k"]), panels.limits([*rates["gbps"], *ceilings]))
    panels.key(sheet, KEY, box.top, styles)
    sheet.y = max(box.bottom + BELOW, box.top + ROW * len(styles))
    return frame.end(sheet, [NOTE, ("The memory ceiling is missing." if ceilings.empty else "")])


def _rates(points: pd.DataFrame) -> pd.DataFrame:
    points = panels.timed(points)
    eager = points[(points["source"] != "eager") & (points["eager_us"] > 0)]
    eager = eager.assign(gbps=eager["gbps"] * eager["us"] / eager["eager_us"], source="eager")
    rates = pd.concat([points, eager]).sort_values("grid", kind="stable")
    names = zip(rates["series"], rates["source"], strict=True)
    return rates.assign(name=[f"{series or 'dot'}, {SOURCES.get(source, source)}" for series, source in names])
