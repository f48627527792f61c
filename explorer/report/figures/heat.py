"""The colour scale of the slowdown figure."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from explorer.cliffs.maps import Floats
from explorer.report.figures import palette
from explorer.report.figures.canvas import MARGIN, WIDTH, Box, Sheet

HEADROOM = 4  # the colours reach this far above the best point of the slowest line


class Heat(NamedTuple):
    """A log colour scale."""

    column: str
    low: float
    high: float
    clipped: bool

    @classmethod
    def of(cls, tables: Sequence[pd.DataFrame]) -> "Heat | None":
        timed = [points for points in tables if len(points)]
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


def draw_colour_bar(sheet: Sheet, heat: Heat, left: float = MARGIN) -> None:
    name, unit = ("time, µs", "") if heat.column == "us" else ("time / floor", "×")
    box = Box(left + 1.0, min(left + 6.0, WIDTH - MARGIN - 0.1), sheet.y, sheet.y + 0.17)
    shares = np.linspace(0, 1, 64, endpoint=False)
    steps = [box._replace(left=box.left + share * box.width) for share in shares]
    sheet.fill(list(zip(steps, palette.slowness()(shares + 1 / 128), strict=True)))
    sheet.text(left, box.middle, name)
    doublings = round(math.log2(heat.high / heat.low))
    ticks = heat.high / 2.0 ** np.arange(0, doublings + 1, math.ceil(doublings / min(7, box.width // 0.5)))
    places = box.left + heat.share(ticks) * box.width
    sheet.rules([((x, box.bottom), (x, box.bottom + 0.04)) for x in places])
    for tick, x in zip(ticks, places, strict=True):
        label = ("≥ " if heat.clipped and tick == heat.high else "") + f"{tick:.{10 if tick >= 1 else 2}g}{unit}"
        sheet.text(x, box.bottom + 0.14, label, ha="center", color=palette.MUTED)
    sheet.y = box.bottom + 0.3
