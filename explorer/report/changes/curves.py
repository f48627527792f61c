"""Before and after: time and kernel along each line of both runs, with the cliffs that went and those that remain."""

import textwrap
from collections import Counter

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from explorer.cliffs.compare.comparison import Comparison
from explorer.cliffs.compare.fates import CAME, REMAINS, UNKNOWN, WENT
from explorer.model.measurements import LAUNCH_US
from explorer.report import sentences
from explorer.report.changes import words
from explorer.report.changes.figure import begin
from explorer.report.figures import frame, palette
from explorer.report.figures.canvas import MARGIN, NORMAL, WIDTH, Box, Sheet
from explorer.report.figures.kernels import line_entries, paint_kernels
from explorer.report.figures.legend import Entry, draw_legend
from explorer.report.figures.lines import Line, distinct
from explorer.report.figures.scale import Scale
from explorer.report.figures.strips import Strip
from explorer.report.figures.times import GUTTER, Plot, draw_axis, draw_dots, draw_grid
from explorer.report.text import counted

MAX_LINES, A_ROW = 6, 3
HEIGHT, STRIP, LEADING = 2.5, 0.24, 0.17
ALARM = "#c62828"


def line_pairs(comparison: Comparison) -> list[tuple[Line, Line]]:
    """Return the lines that both runs probed and timed."""
    a, b, grids = comparison.a, comparison.b, comparison.a.run.spec.grids
    lines = [(ours, theirs, grids[ours]) for ours, theirs in comparison.grids if len(grids[ours].axes) == 1]
    pairs = [(Line(a, ours, x.label, x.axes[0]), Line(b, theirs, "", x.axes[0])) for ours, theirs, x in lines]
    return [pair for pair in pairs if all(len(line.timed) for line in pair)]


def draw_curves(comparison: Comparison) -> Figure:
    every = line_pairs(comparison)
    weights = Counter(comparison.cliffs["grid_a"])
    pairs = sorted(sorted(every, key=lambda pair: -weights[pair[0].number])[:MAX_LINES], key=lambda x: x[0].number)
    sheet = begin(comparison, "Before and after")
    sheet.paragraph(f"{sentences.subject(comparison.a)}. {' '.join(words.cliffs(comparison))}", NORMAL, palette.INK)
    width = (WIDTH - 2 * MARGIN) / min(len(pairs), A_ROW)
    sums = (words.cliffs(comparison, [(a.number, b.number)]) for a, b in pairs)
    captions = [[line for text in each for line in textwrap.wrap(text, int(14 * (width - 1)))] for each in sums]
    head = 0.32 + LEADING * max(map(len, captions))
    for number, (a, b) in enumerate(pairs):
        if number % A_ROW == 0:
            top, sheet.y = sheet.y + 0.15, sheet.y + head + HEIGHT + 2 * STRIP + 0.87
        left = MARGIN + number % A_ROW * width + GUTTER
        sheet.text(left, top + 0.08, sheet.fit(a.label, width - 1, NORMAL, True), NORMAL, bold=True)
        for row, text in enumerate(captions[number]):
            sheet.text(left, top + 0.3 + LEADING * row, text)
        cliffs = comparison.cliffs[comparison.cliffs["grid_a"] == a.number]
        _panel(sheet, a, b, cliffs, Box(left, left - GUTTER + width - 0.2, top + head, top + head))
    marks = [Entry("▽ a cliff that went"), Entry("▼ one that remains, or came", ink=ALARM), Entry("◊ fate unknown")]
    draw_legend(sheet, [*_kernel_entries(pairs), *marks, Entry("- - -  ideal")])
    shown = f"Showing {len(pairs)} of {counted(len(every), 'line')}." if len(pairs) < len(every) else ""
    return frame.end(sheet, [shown, "Each dot is one timed point; those after are joined.", frame.IDEAL])


def _kernel_entries(pairs: list[tuple[Line, Line]]) -> list[Entry]:
    """Return legend entries for the kernels of both runs, each look once."""
    entries = [entry for lines in zip(*pairs, strict=True) for entry in line_entries(lines[0].analysis, lines)]
    shown = {(entry.colours, entry.hatched): entry for entry in reversed(entries) if entry.colours}
    return [*reversed(shown.values()), *([Entry("and more")] if any(not each.colours for each in entries) else [])]


def _panel(sheet: Sheet, a: Line, b: Line, cliffs: pd.DataFrame, place: Box) -> None:
    top, scale = place.top, Scale.of(a.axis.name, a.values, place.left, place.right)
    box = place._replace(top=top + STRIP + 0.04, bottom=top + STRIP + 0.04 + HEIGHT)
    ideal = a.timed["floor_us"].to_numpy() + LAUNCH_US
    times = np.concatenate([a.timed["us"], b.timed["us"], ideal])
    plot = Plot(scale, box, float(np.nanmin(times)) / 1.2, float(np.nanmax(times)) * 1.35)
    draw_grid(sheet, plot, "time, µs")
    x = scale(a.values[a.timed["point"].to_numpy()])
    sheet.axes.plot(x, plot.y(ideal), color=palette.INK, linewidth=0.9, linestyle=(0, (4, 2)), zorder=3)
    for name, line, y in (("before", a, top), ("after", b, box.bottom + 0.04)):
        strip = Strip(line, scale, box._replace(top=y, bottom=y + STRIP))
        sheet.fill([(strip.box, palette.UNKNOWN)])
        paint_kernels(sheet, strip)
        sheet.text(box.left - 0.06, strip.box.middle, name, ha="right", bold=True)
        _curve(sheet, plot, line, name)
    draw_axis(sheet, scale, box.bottom + 0.04 + STRIP)
    hollow = {"mec": palette.MUTED, "mfc": "none", "mew": 0.7}
    marks = (([WENT], "v", hollow), ([UNKNOWN], "d", hollow), ([REMAINS, CAME], "v", {"color": ALARM}))
    for fates, marker, style in marks:
        own = cliffs[cliffs["fate"].isin(fates)]
        x = scale(((own["before"] + own["after"]) / 2).to_numpy(float))
        x = x[distinct(x / 6)]
        sheet.axes.plot(x, np.full(len(x), box.top + 0.08), marker=marker, linestyle="", markersize=6, **style)


def _curve(sheet: Sheet, plot: Plot, line: Line, name: str) -> None:
    x, y = plot.scale(line.values[line.timed["point"].to_numpy()]), plot.y(line.timed["us"].to_numpy())
    earlier = len(sheet.axes.lines)
    draw_dots(sheet, line, x, y)
    if name == "before":
        for dots in sheet.axes.lines[earlier:]:
            dots.set(alpha=0.55, markersize=0.8 * dots.get_markersize())
    else:
        sheet.axes.plot(x, y, color=palette.INK, linewidth=0.6)
    at = int(np.searchsorted(x, plot.box.left + 0.85 * plot.box.width).clip(max=len(x) - 1))
    shift, side = (-0.1, "right") if name == "before" else (0.16, "left")
    sheet.text(x[at] + shift / 2, y[at] + shift, name, ha=side, color=palette.MUTED)
