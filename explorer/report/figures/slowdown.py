"""How slow: a tile at each timed point, coloured by its time as a multiple of the floor."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.maps import Floats
from explorer.model.grid import Indices
from explorer.report.figures import frame, palette
from explorer.report.figures.canvas import MARGIN, PIXEL, Box, Sheet
from explorer.report.figures.legend import Entry, draw_legend
from explorer.report.figures.lines import Line, distinct, lines_of
from explorer.report.figures.strips import MOST_STRIPS, Strip, draw_strips

LAYERS = 7
TILE = 0.032  # half the width of a tile, at most
HEADROOM = 4  # the colours reach this far above the best point of the slowest line


class Heat(NamedTuple):
    """A log colour scale."""

    column: str
    low: float
    high: float
    clipped: bool

    @classmethod
    def of(cls, lines: Sequence[Line]) -> "Heat | None":
        timed = [line.timed for line in lines if len(line.timed)]
        if not timed:
            return None
        column = "x_floor" if all(points["x_floor"].notna().all() for points in timed) else "us"
        bests, worst = [points[column].min() for points in timed], max(points[column].max() for points in timed)
        # A launch alone is thousands of times a tiny problem's floor, a range in which no cliff would show.
        top = min(worst, HEADROOM * max(bests)) if column == "x_floor" else worst
        low = 2.0 ** math.floor(math.log2(min(bests)))
        high = max(2.0 ** math.ceil(math.log2(top)), 4 * low)
        return cls(column, low, high, worst > high)

    def share(self, values: Floats) -> Floats:
        return np.asarray(np.clip(np.log(values / self.low) / math.log(self.high / self.low), 0, 1))


def draw_slowdown(analysis: Analysis) -> Figure:
    lines = lines_of(analysis, MOST_STRIPS)
    heat = Heat.of(lines)
    unit = "in µs" if heat and heat.column == "us" else "as a multiple of the floor"
    sheet = frame.begin(analysis, f"How slow: time {unit}", len(lines))
    draw_strips(sheet, lines, partial(_paint, heat))
    if heat:
        _colour_bar(sheet, heat)
    draw_legend(sheet, [Entry("not timed", (palette.UNKNOWN,)), Entry("▲ kernel switch")])
    return frame.end(sheet, _notes(heat, any(line.bands for line in lines)))


def _notes(heat: Heat | None, bands: bool) -> list[str]:
    if heat is None:
        return ["Nothing was timed."]
    floor = "The floor is the larger of FLOPs / peak rate and bytes / peak bandwidth."
    return [
        "Floors are missing, so colour is time in µs." if heat.column == "us" else floor,
        "Each tile surrounds one timed point; where tiles share a pixel, the slowest shows.",
        "Stripes in a band are its slowest and fastest points." * bands,
    ]


def _paint(heat: Heat | None, sheet: Sheet, strip: Strip) -> None:
    if heat and len(strip.line.timed):
        points, shares = strip.line.timed["point"].to_numpy(), heat.share(strip.line.timed[heat.column].to_numpy())
        _fill(sheet, strip.box, *_tiles(strip, points), shares, slowest=True)
        if not strip.zoomed:
            _bands(sheet, strip, strip.line.values[points], shares)
    _switches(sheet, strip)


def _fill(sheet: Sheet, box: Box, left: Floats, right: Floats, shares: Floats, slowest: bool) -> None:
    """Where tiles overlap, the slowest or the fastest shows."""
    order = np.argsort(-shares if slowest else shares, kind="stable")
    shown = [i for i in order[distinct(left[order], right[order])][::-1] if right[i] > box.left and left[i] < box.right]
    colours = palette.slowness()(shares)
    sheet.fill([(box._replace(left=left[i], right=max(right[i], left[i] + PIXEL)), colours[i]) for i in shown])


def _bands(sheet: Sheet, strip: Strip, values: Indices, shares: Floats) -> None:
    """A band's tiles are far narrower than a pixel, so its slowest and its fastest take turns down the strip."""
    inside = np.zeros(len(values), bool)
    for first, last, _ in strip.line.bands:
        inside |= (values >= first) & (values < last)
    if inside.any():
        x, box, each = strip.scale(values[inside]), strip.box, strip.box.height / LAYERS
        for layer in range(1, LAYERS, 2):
            part = box._replace(top=box.top + layer * each, bottom=box.top + (layer + 1) * each)
            _fill(sheet, part, x - PIXEL, x + PIXEL, shares[inside], slowest=False)


def _switches(sheet: Sheet, strip: Strip) -> None:
    line, box = strip.line, strip.box
    x = strip.scale(line.switches)
    x = x[(x > box.left) & (x < box.right)]
    x = x[distinct(x / 3)]
    sheet.axes.plot(
        x, np.full(len(x), box.bottom - 0.025), "^", color=palette.INK, markersize=6.5, mec="white", mew=0.5
    )


def _tiles(strip: Strip, points: Indices) -> tuple[Floats, Floats]:
    """Each reaches at most halfway to the next timed point, and never past its region or the probed values."""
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


def _colour_bar(sheet: Sheet, heat: Heat) -> None:
    name, unit = ("time, µs", "") if heat.column == "us" else ("time / floor", "×")
    box = Box(MARGIN + 1.0, MARGIN + 6.0, sheet.y, sheet.y + 0.17)
    shares = np.linspace(0, 1, 64, endpoint=False)
    steps = [box._replace(left=box.left + share * box.width) for share in shares]
    sheet.fill(list(zip(steps, palette.slowness()(shares + 1 / 128), strict=True)))
    sheet.text(MARGIN, box.middle, name)
    doublings = round(math.log2(heat.high / heat.low))
    ticks = heat.high / 2.0 ** np.arange(0, doublings + 1, math.ceil(doublings / 7))
    places = box.left + heat.share(ticks) * box.width
    sheet.rules([((x, box.bottom), (x, box.bottom + 0.04)) for x in places])
    for tick, x in zip(ticks, places, strict=True):
        label = "≥ " * bool(heat.clipped and tick == heat.high) + f"{tick:.10g}{unit}"
        sheet.text(x, box.bottom + 0.14, label, ha="center", color=palette.MUTED)
    sheet.y = box.bottom + 0.3
