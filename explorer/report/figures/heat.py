"""The colour scales of times, and of their ratios."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import Colormap

from explorer.cliffs.maps import Floats
from explorer.cliffs.points import x_ideal
from explorer.report.figures import palette
from explorer.report.figures.canvas import MARGIN, WIDTH, Box, Sheet
from explorer.report.text import multiple

REACHES = (1.25, 1.5, 2.0, 4.0, 8.0)  # never less than the first, or noise would look like a finding
RATIO_COLOURS = colormaps["RdBu_r"]


class Heat(NamedTuple):
    """A log colour scale. It starts at the ideal, so that a point is pale only if nothing can be won there."""

    column: str
    low: float
    high: float

    @classmethod
    def of(cls, tables: Sequence[pd.DataFrame]) -> "Heat | None":
        timed = [points for points in tables if len(points)]
        if not timed:
            return None
        if all(points["floor_us"].notna().all() for points in timed):
            worst = max(x_ideal(points).max() for points in timed)
            return cls("x_ideal", 1, max(2.0 ** math.ceil(math.log2(worst)), 2))
        low = 2.0 ** math.floor(math.log2(min(points["us"].min() for points in timed)))
        return cls("us", low, max(2.0 ** math.ceil(math.log2(max(points["us"].max() for points in timed))), 4 * low))

    def values(self, points: pd.DataFrame) -> Floats:
        return np.asarray(points["us"] if self.column == "us" else x_ideal(points), dtype=np.float64)

    def ticks(self, most: float) -> Floats:
        doublings = round(math.log2(self.high / self.low))
        if doublings == 1:
            return np.array([self.low, 1.5 * self.low, self.high])
        return np.asarray(self.low * 2.0 ** np.arange(0, doublings + 1, math.ceil(doublings / most)))

    def share(self, values: Floats) -> Floats:
        return np.asarray(np.clip(np.log(values / self.low) / math.log(self.high / self.low), 0, 1))

    def draw_bar(self, sheet: Sheet, left: float = MARGIN) -> None:
        name, unit = ("time, µs", "") if self.column == "us" else ("time / ideal", "×")
        ticks = self.ticks(min(7, (WIDTH - MARGIN - left - 1.1) // 0.5))
        labels = [f"{tick:.{10 if tick >= 1 else 2}g}{unit}" for tick in ticks]
        _draw_bar(sheet, left, name, palette.slowness(), dict(zip(self.share(ticks), labels, strict=True)))


class Ratios(NamedTuple):
    """The colour scale of a ratio of times: blue is faster and red slower."""

    reach: float

    @classmethod
    def of(cls, ratios: "pd.Series[float]") -> "Ratios":
        widest = max(ratios.max(), 1 / ratios.min())
        return cls(next((reach for reach in REACHES if not widest > reach), REACHES[-1]))

    def share(self, ratios: Floats) -> Floats:
        return np.asarray(np.clip(0.5 + np.log(ratios) / math.log(self.reach) / 2, 0, 1))

    def draw_bar(self, sheet: Sheet) -> None:
        half, whole = multiple(self.reach**0.5), "≥ " + multiple(self.reach)
        labels = {0: f"{whole} faster", 0.25: half, 0.5: "equal", 0.75: half, 1: f"{whole} slower"}
        _draw_bar(sheet, MARGIN, "B against A", RATIO_COLOURS, labels)


def _draw_bar(sheet: Sheet, left: float, name: str, colours: Colormap, labels: dict[float, str]) -> None:
    box = Box(left + 1.0, min(left + 6.0, WIDTH - MARGIN - 0.1), sheet.y, sheet.y + 0.17)
    shares = np.linspace(0, 1, 65, endpoint=False)
    steps = [box._replace(left=box.left + share * box.width) for share in shares]
    sheet.fill(list(zip(steps, colours(shares + 1 / 130), strict=True)))
    sheet.text(left, box.middle, name)
    sheet.ticks([(box.left + share * box.width, label) for share, label in labels.items()], box.bottom)
    sheet.y = box.bottom + 0.3
