"""How slow: a tile at each timed point, coloured by its time as a multiple of the ideal."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.maps import Floats
from explorer.model.grid import Indices
from explorer.report.figures import frame, palette
from explorer.report.figures.canvas import PIXEL, Box, Sheet
from explorer.report.figures.heat import Heat
from explorer.report.figures.legend import Entry, bits_entries, draw_legend
from explorer.report.figures.lines import distinct, lines_of
from explorer.report.figures.maps.planes import planes_of
from explorer.report.figures.maps.slowdown import draw_slowdown_maps
from explorer.report.figures.strips import MAX_STRIPS, Strip, draw_strips

LAYERS = 7
TILE = 0.032  # half the width of a tile, at most


def draw_slowdown(analysis: Analysis) -> Figure:
    lines, planes = lines_of(analysis, MAX_STRIPS), planes_of(analysis)
    heat = Heat.of([line.timed for line in lines] + [plane.timed for plane in planes])
    unit = "in µs" if heat and heat.column == "us" else "as a multiple of the ideal"
    sheet = frame.begin(analysis, f"How slow: time {unit}", len(lines), len(planes))
    notes = _notes(heat, any(line.bands for line in lines))
    if lines:
        draw_strips(sheet, lines, partial(_paint, heat))
        if heat and not planes:
            heat.draw_bar(sheet)
        marks = [Entry("not timed", (palette.UNKNOWN,)), Entry("▲ kernel switch")]
        if any(not line.switches[2].all() for line in lines):
            marks.append(Entry("▬ a switch somewhere among sizes that were not probed"))
        draw_legend(sheet, [*marks, *bits_entries(analysis)])
    if planes:
        notes += draw_slowdown_maps(sheet, planes, heat)
    return frame.end(sheet, notes)


def _notes(heat: Heat | None, bands: bool) -> list[str]:
    if heat is None:
        return ["Nothing was timed."]
    return [
        "Floors are missing, so colour is time in µs." if heat.column == "us" else frame.IDEAL,
        "Each tile surrounds one timed point; where tiles share a pixel, the slowest shows.",
        "Stripes in a band are its slowest and fastest points." if bands else "",
    ]


def _paint(heat: Heat | None, sheet: Sheet, strip: Strip) -> None:
    if heat and len(strip.line.timed):
        points, shares = strip.line.timed["point"].to_numpy(), heat.share(heat.values(strip.line.timed))
        fill_tiles(sheet, strip.box, *tile_edges(strip, points), shares, slowest=True, colour=palette.slowness())
        if not strip.zoomed:
            _bands(sheet, strip, strip.line.values[points], shares)
    _switches(sheet, strip)


def fill_tiles(
    sheet: Sheet, box: Box, left: Floats, right: Floats, shares: Floats, slowest: bool, colour: Callable[[Floats], Any]
) -> None:
    """Draw tiles. Where they overlap, the slowest or the fastest shows."""
    order = np.argsort(-shares if slowest else shares, kind="stable")
    shown = [i for i in order[distinct(left[order], right[order])][::-1] if right[i] > box.left and left[i] < box.right]
    colours = colour(shares)
    sheet.fill([(box._replace(left=left[i], right=max(right[i], left[i] + PIXEL)), colours[i]) for i in shown])


def _bands(sheet: Sheet, strip: Strip, values: Indices, shares: Floats) -> None:
    """Draw bands. Their tiles are under a pixel wide, so the slowest and the fastest take turns down the strip."""
    inside = np.zeros(len(values), bool)
    for first, last, _ in strip.line.bands:
        inside |= (values >= first) & (values < last)
    if inside.any():
        x, box, each = strip.scale(values[inside]), strip.box, strip.box.height / LAYERS
        for layer in range(1, LAYERS, 2):
            part = box._replace(top=box.top + layer * each, bottom=box.top + (layer + 1) * each)
            fill_tiles(sheet, part, x - PIXEL, x + PIXEL, shares[inside], slowest=False, colour=palette.slowness())


def _switches(sheet: Sheet, strip: Strip) -> None:
    line, box = strip.line, strip.box
    before, after, found = line.switches
    left, right = strip.scale(before[~found]), strip.scale(after[~found])
    gaps = [(left[i], right[i]) for i in distinct(left, right) if right[i] > left[i]]
    sheet.fill([(Box(*gap, box.bottom - 0.04, box.bottom), palette.INK) for gap in gaps])
    x = strip.scale((before + after)[found] / 2)
    x = x[(x > box.left) & (x < box.right)]
    x = x[distinct(x / 3)]
    y = np.full(len(x), box.bottom - 0.025)
    sheet.axes.plot(x, y, "^", color=palette.INK, markersize=6.5, mec="white", mew=0.5)


def tile_edges(strip: Strip, points: Indices) -> tuple[Floats, Floats]:
    """Return tiles' edges: at most halfway to the next timed point, and within the region and the probed values."""
    left, right = strip.line.cells(strip.scale)
    if strip.zoomed:
        return left[points], right[points]
    first, last = strip.line.stretches()
    stretch = np.searchsorted(last, points)
    x = strip.scale(strip.line.values[points])
    ordered, rank = np.sort(x), np.argsort(np.argsort(points))
    reach = np.minimum(TILE, np.diff(ordered, prepend=-np.inf, append=np.inf) / 2)
    return (
        np.clip(x - reach[rank], left[first[stretch]], left[points]),
        np.clip(x + reach[rank + 1], right[points], right[last[stretch]]),
    )
