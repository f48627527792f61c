"""The layout that the two heatmaps share: a strip for each line, then zoomed panels on the bands."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from explorer.cliffs.findings import BAND
from explorer.cliffs.maps import Floats
from explorer.report import sentences
from explorer.report.figures.callouts import LANE, draw_callouts
from explorer.report.figures.canvas import MARGIN, NORMAL, WIDTH, Box, Sheet
from explorer.report.figures.lines import Line, distinct
from explorer.report.figures.palette import INK, MUTED, PAPER, UNKNOWN
from explorer.report.figures.scale import Scale

MAX_STRIPS = 12
LETTERS = "ABC"  # one for each zoomed panel
ZOOM_POINTS, ZOOM_LEAD = 40, 6


class Strip(NamedTuple):
    line: Line
    scale: Scale
    box: Box
    zoomed: bool = False


class Zoom(NamedTuple):
    line: Line
    first: int
    last: int
    period: int
    fast: str  # the rule that its fast sizes follow


Painter = Callable[[Sheet, Strip], None]


def draw_strips(sheet: Sheet, lines: Sequence[Line], paint: Painter, findings: bool = True) -> None:
    """Draw a strip for each line. Without `findings`, the run's cliffs are not called out."""
    zooms, height = dict(zip(LETTERS, _zooms(lines), strict=False)), 0.56 if len(lines) < 6 else 0.32
    names = [sheet.width(line.label, NORMAL, bold=True) for line in lines]
    left = MARGIN + min(max([0.6, *names]), 2.6) + 0.15
    for name, group in groupby(lines, key=lambda line: line.axis.name):
        alike = list(group)
        scale = Scale.of(name, np.unique(np.concatenate([line.values for line in alike])), left, WIDTH - MARGIN - 0.15)
        for line in alike:
            sheet.y += LANE if findings and line.findings else 0.12
            strip = Strip(line, scale, Box(scale.left, scale.right, sheet.y, sheet.y + height))
            _row(sheet, strip, paint)
            if findings:
                draw_callouts(sheet, scale, line.findings, strip.box.top)
            _letters(sheet, strip, zooms)
        _axis(sheet, scale, {line.step for line in alike})
    if zooms:
        _panels(sheet, zooms, left, paint)


def _row(sheet: Sheet, strip: Strip, paint: Painter) -> None:
    line, box = strip.line, strip.box
    sheet.fill([(box, UNKNOWN)])
    paint(sheet, strip)
    _bits(sheet, strip)
    sheet.text(MARGIN, box.middle, sheet.fit(line.label, box.left - MARGIN - 0.1, NORMAL, True), NORMAL, bold=True)
    sheet.y = box.bottom


def _bits(sheet: Sheet, strip: Strip) -> None:
    rows = strip.line.analysis.switches
    rows = rows[(rows["grid"] == strip.line.number) & rows["bits_changed"].fillna(False)]
    x = strip.scale((rows["before"] + rows["after"]) / 2)
    x = x[(x > strip.box.left) & (x < strip.box.right)]
    draw_bits(sheet, x, np.full(len(x), strip.box.top + 0.08))


def draw_bits(sheet: Sheet, x: Floats, y: Floats) -> None:
    """Mark the switches at which the output's bits change."""
    if len(x):
        shown = distinct(x / 4, y / 4)
        sheet.axes.plot(x[shown], y[shown], "D", color=PAPER, markersize=5, mec=INK, mew=0.9)


def _axis(sheet: Sheet, scale: Scale, steps: set[int]) -> None:
    sheet.rules([((scale.left, sheet.y + 0.05), (scale.right, sheet.y + 0.05))])
    scale.draw(sheet, sheet.y + 0.05)
    notes = ["log scale"] * scale.log + [f"probed in steps of {step}" for step in sorted(steps - {1})]
    name = scale.name + (f" ({', '.join(notes)})" if notes else "")
    sheet.text((scale.left + scale.right) / 2, sheet.y + 0.42, name, NORMAL, ha="center")
    sheet.y += 0.62


def _zooms(lines: Sequence[Line]) -> list[Zoom]:
    """Return the first band of each finding, worst first, and then their further ones while there is room."""
    found = [
        ((index, -finding.factor), Zoom(line, *span, finding.period, sentences.fast_rule(finding)))
        for line in lines
        for finding in line.findings
        if finding.kind == BAND and not line.resolved
        for index, span in enumerate(finding.spans)
    ]
    chosen = [zoom for _, zoom in sorted(found, key=lambda pair: pair[0])[: len(LETTERS)]]
    return sorted(chosen, key=lambda zoom: (zoom.line.number, zoom.first))


def _letters(sheet: Sheet, strip: Strip, zooms: dict[str, Zoom]) -> None:
    places = {letter: strip.scale.at(zoom.first) for letter, zoom in zooms.items() if zoom.line is strip.line}
    free = 0.0
    for letter, x in places.items():
        draw_badge(sheet, max(x, free), sheet.y + 0.13, letter)
        sheet.rules([((x, sheet.y), (max(x, free), sheet.y + 0.08))], INK)
        free = max(x, free) + 0.2
    sheet.y += 0.2 * bool(places)


def draw_badge(sheet: Sheet, x: float, y: float, letter: str) -> None:
    sheet.axes.plot([x], [y], "o", color=INK, markersize=12, mec=PAPER, mew=0.6)
    sheet.text(x, y, letter, 7.5, bold=True, color=PAPER, ha="center")


def _panels(sheet: Sheet, zooms: dict[str, Zoom], left: float, paint: Painter) -> None:
    gap, top = 0.35, sheet.y + 0.34
    width = (WIDTH - MARGIN - 0.15 - left + gap) / len(zooms) - gap
    sheet.text(MARGIN, top + 0.2, "zoom", NORMAL, bold=True, color=MUTED)
    for index, (letter, zoom) in enumerate(zooms.items()):
        x = left + index * (width + gap)
        _panel(sheet, letter, zoom, Box(x, x + width, top, top + 0.42), paint)
    sheet.y = top + 0.86


def _panel(sheet: Sheet, letter: str, zoom: Zoom, box: Box, paint: Painter) -> None:
    line = zoom.line
    start = max(int(np.searchsorted(line.values, zoom.first)) - ZOOM_LEAD, 0)
    values = line.values[start : start + max(ZOOM_POINTS, int(box.width / 0.09), 3 * zoom.period // line.step)]
    # A far point of a sparse tail would squeeze the band out of its own panel.
    values = values[(values >= zoom.first - ZOOM_LEAD * line.step) & (values <= zoom.last + ZOOM_POINTS * line.step)]
    scale = Scale(line.axis.name, values, box.left, box.right, log=False)
    sheet.fill([(box, UNKNOWN)])
    paint(sheet, Strip(line, scale, box, zoomed=True))
    if box.width / len(values) > 0.04:
        sheet.rules([((x, box.top), (x, box.bottom)) for x in scale((values[:-1] + values[1:]) / 2)], PAPER, 0.6)
    _bits(sheet, Strip(line, scale, box))
    scale.draw(sheet, box.bottom)
    words = [line.label, f"{scale.name} {scale.label(zoom.first)}–{scale.label(zoom.last)}"]
    title = ", ".join(filter(None, [*words, f"period {zoom.period}" if zoom.period else ""]))
    title += f"; {zoom.fast} are fast" if zoom.fast else ""
    draw_badge(sheet, box.left + 0.08, box.top - 0.19, letter)
    sheet.text(box.left + 0.22, box.top - 0.19, sheet.fit(title, box.width - 0.05))
