"""Time against the axis, and beside it time for each unit of work."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.maps import Floats
from explorer.model.grid import SIZE_AXES
from explorer.model.measurements import LAUNCH_US
from explorer.report.figures import frame, palette
from explorer.report.figures.callouts import LANE, draw_callouts
from explorer.report.figures.canvas import MARGIN, NORMAL, WIDTH, Box, Sheet
from explorer.report.figures.legend import Entry, draw_legend, kernel_entries
from explorer.report.figures.lines import Line, distinct, lines_of
from explorer.report.figures.scale import Scale, log_ticks

MAX_ROWS = 6
HEIGHT, GUTTER = 2.0, 0.85


class Measure(NamedTuple):
    name: str
    per_us: Floats  # for each timed point


class Plot(NamedTuple):
    scale: Scale
    box: Box
    low: float
    high: float

    def y(self, values: Floats) -> Floats:
        share = np.log(values / self.low) / math.log(self.high / self.low)
        return np.asarray(self.box.bottom - share * self.box.height)


def draw_times(analysis: Analysis) -> Figure:
    lines = lines_of(analysis, MAX_ROWS)
    sheet = frame.begin(analysis, "Time, and the kernel that took it", len(lines))
    codes = Counter(code for line in lines for code in line.codes[line.timed["point"]].tolist() if code >= 0)
    floors = any(line.timed["floor_us"].notna().any() for line in lines)
    if codes:
        draw_legend(sheet, [*kernel_entries(analysis, codes), *[Entry("- - -  ideal")] * floors])
    for line in lines:
        _row(sheet, line)
    notes = ["Each dot is one timed point.", frame.IDEAL if floors else "Floors are missing."]
    return frame.end(sheet, notes if codes else ["Nothing was timed."])


def _row(sheet: Sheet, line: Line) -> None:
    title = line.label if len(line.timed) else ": ".join(filter(None, [line.label, "not timed"]))
    sheet.text(MARGIN, sheet.y + 0.2, sheet.fit(title, WIDTH - 2 * MARGIN, NORMAL, True), NORMAL, bold=True)
    sheet.y += 0.28
    if line.timed.empty:
        return
    top, measures = sheet.y + (LANE - 0.12 if line.findings else 0.1), _measures(line)
    width = (WIDTH - 2 * MARGIN - 0.15) / len(measures)
    for index, measure in enumerate(measures):
        box = Box(MARGIN + index * width + GUTTER, MARGIN + (index + 1) * width, top, top + HEIGHT)
        scale = Scale.of(line.axis.name, line.values, box.left, box.right)
        _panel(sheet, line, measure, _plot(line.timed, measure, scale, box))
        # Callouts give ratios of whole times, which the second panel does not show.
        places = draw_callouts(sheet, scale, line.findings if index == 0 else [], top)
        sheet.rules([((x, box.top), (x, box.bottom)) for x in places], palette.MUTED, 0.3)
    sheet.y = top + HEIGHT + 0.42


def _measures(line: Line) -> list[Measure]:
    timed, time = line.timed, Measure("time, µs", np.ones(len(line.timed)))
    if line.axis.name not in SIZE_AXES:
        return [time]
    if line.axis.name == "batch":
        return [time, Measure("ns per matrix", 1e3 / timed["batch"].to_numpy(float))]
    if timed["tflops"].isna().any():  # a profile may not state every size
        return [time]
    return [time, Measure("µs per GFLOP", 1e3 / (timed["tflops"] * timed["us"]).to_numpy(float))]


def _plot(timed: pd.DataFrame, measure: Measure, scale: Scale, box: Box) -> Plot:
    values = np.concatenate(_time_and_ideal(timed, measure))
    return Plot(scale, box, float(np.nanmin(values)) / 1.6, float(np.nanmax(values)) * 1.6)


def _time_and_ideal(timed: pd.DataFrame, measure: Measure) -> tuple[Floats, Floats]:
    return timed["us"].to_numpy() * measure.per_us, (timed["floor_us"].to_numpy() + LAUNCH_US) * measure.per_us


def _panel(sheet: Sheet, line: Line, measure: Measure, plot: Plot) -> None:
    draw_grid(sheet, plot, measure.name)
    draw_axis(sheet, plot.scale, plot.box.bottom)
    points, box = line.timed["point"].to_numpy(), plot.box
    x = plot.scale(line.values[points])
    y, ideal = map(plot.y, _time_and_ideal(line.timed, measure))
    curve = sheet.axes.plot(x, ideal, color=palette.INK, linewidth=1, linestyle=(0, (4, 2)))[0]
    curve.set(marker="_" if len(x) == 1 else "", markersize=14)
    curve.set_clip_box(sheet.clip(box))
    draw_dots(sheet, line, x, y)


def draw_dots(sheet: Sheet, line: Line, x: Floats, y: Floats) -> None:
    """Draw a dot for each timed point, in the colour of its kernel."""
    codes = line.codes[line.timed["point"].to_numpy()]
    for code, _ in Counter(codes[codes >= 0].tolist()).most_common():
        colours = palette.signature_colours(line.analysis.maps.signatures[code])
        ours = np.flatnonzero(codes == code)
        _dots(sheet, x[ours], y[ours], colours)


def _dots(sheet: Sheet, x: Floats, y: Floats, colours: tuple[str, ...]) -> None:
    shown = distinct(x, y)
    dots = sheet.axes.plot(x[shown], y[shown], "o", color=colours[0], markersize=3.6, markeredgewidth=0)[0]
    if len(colours) > 1:
        dots.set(fillstyle="top", markerfacecoloralt=colours[1], markersize=5.5)


def draw_grid(sheet: Sheet, plot: Plot, name: str) -> None:
    box, scale, ticks = plot.box, plot.scale, log_ticks(plot.low, plot.high, 9)
    sheet.fill([(box, palette.PANEL)])
    across = [((box.left, y), (box.right, y)) for y in plot.y(ticks)]
    sheet.rules([*across, *(((x, box.top), (x, box.bottom)) for x in scale(scale.ticks()))], palette.RULE, 0.5)
    for tick, y in zip(ticks, plot.y(ticks), strict=True):
        sheet.text(box.left - 0.05, y, f"{tick:g}", ha="right", color=palette.MUTED)
    sheet.text(box.left - 0.66, box.middle, name, rotation=90, ha="center", va="center")


def draw_axis(sheet: Sheet, scale: Scale, y: float) -> None:
    scale.draw(sheet, y)
    sheet.text((scale.left + scale.right) / 2, y + 0.33, scale.name, ha="center")
