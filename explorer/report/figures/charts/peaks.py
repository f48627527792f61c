"""The GPU's ceilings beside its design's, and what a short or cold benchmark loses of them."""

import math

import pandas as pd
from matplotlib.figure import Figure

from explorer.cliffs.analysis import Analysis
from explorer.model.measurements import OK
from explorer.report.figures import frame
from explorer.report.figures.canvas import MARGIN, NORMAL, Box, Sheet
from explorer.report.figures.charts import panels
from explorer.report.figures.charts.panels import BELOW, LEFT, RIGHT, ROW
from explorer.report.figures.palette import MUTED, RULE
from explorer.report.text import number

HEIGHT, KEY, FULL = 3.2, 9.4, 5.0
CLOCKS = {"warm": "warm clocks", "idle": "after idling"}


def draw_peaks(analysis: Analysis) -> Figure:
    sheet = panels.begin(analysis, "The GPU's ceilings")
    _heading(sheet, "Measured against theoretical")
    for _, peak in analysis.peaks.iterrows():
        _bar(sheet, peak)
    if len(analysis.curves):
        _heading(sheet, "Rate against the length of a run")
        _curves(sheet, analysis.curves)
    return frame.end(sheet, ["A whole bar is the theoretical rate, at the clock seen during that measurement."])


def _heading(sheet: Sheet, text: str) -> None:
    sheet.text(MARGIN, sheet.y + 0.25, text, NORMAL, bold=True)
    sheet.y += 0.45


def _bar(sheet: Sheet, peak: pd.Series) -> None:
    box = Box(LEFT, LEFT + FULL, sheet.y + 0.03, sheet.y + ROW)
    sheet.y += ROW + 0.03
    sheet.text(LEFT - 0.08, box.middle, peak["name"], ha="right")
    if peak["status"] != OK:
        sheet.text(LEFT, box.middle, peak["status"], color=MUTED, style="italic")
    elif math.isnan(peak["share"]):
        sheet.text(LEFT, box.middle, f"{number(peak['measured'])} {peak['unit']}; the theoretical rate is not known")
    else:
        reached = box._replace(right=LEFT + FULL * min(peak["share"], 1))
        sheet.fill([(box, RULE), (reached, panels.series_style(0)["color"])])
        rates = f"{number(peak['measured'])} of {number(peak['theoretical'])} {peak['unit']}"
        sheet.text(box.right + 0.6, box.middle, f"{peak['share']:.1%}", bold=True, ha="right")
        sheet.text(box.right + 0.75, box.middle, rates)
        sheet.text(box.right + 2.6, box.middle, sheet.fit(peak["method"], RIGHT - box.right - 2.6), color=MUTED)


def _curves(sheet: Sheet, curves: pd.DataFrame) -> None:
    box = Box(LEFT, KEY - 0.25, sheet.y, sheet.y + HEIGHT)
    axes, styles = panels.panel(sheet, box, "length of the run, µs", "% of the measured ceiling"), {}
    for index, (name, ours) in enumerate(curves.groupby("name", sort=False)):
        for clocks, rows in ours.groupby("clocks", sort=False):
            label = f"{name!s}, {CLOCKS.get(str(clocks), str(clocks))}"
            styles[label] = panels.series_style(index) | {"linestyle": "-" if clocks == "warm" else ":"}
            # In the order of growing work: after idling, waking the GPU can take longer than the work.
            panels.curve(axes, rows["run_us"], 100 * rows["share_of_peak"], label, styles[label] | {"sort": False})
    panels.logarithmic(axes, panels.limits(curves["run_us"]))
    axes.set_ylim(bottom=0)
    panels.key(sheet, KEY, box.top, styles)
    sheet.y = box.bottom + BELOW
