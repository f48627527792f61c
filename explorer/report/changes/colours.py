"""The colour scale of a ratio of times: blue is faster and red slower."""

import math
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd

from explorer.cliffs.maps import Floats
from explorer.report.figures import palette
from explorer.report.figures.canvas import MARGIN, Box, Sheet
from explorer.report.text import multiple

REACHES = (1.25, 1.5, 2.0, 4.0, 8.0)  # never less than the first, or noise would look like a finding
GROUND = "#c9ccd1"  # darker than the middle of the scale, so that "same" differs from "not compared"


class Ratios(NamedTuple):
    reach: float

    @classmethod
    def of(cls, ratios: "pd.Series[float]") -> "Ratios":
        widest = max(ratios.max(), 1 / ratios.min())
        return cls(next((reach for reach in REACHES if not widest > reach), REACHES[-1]))

    def share(self, ratios: Floats) -> Floats:
        return np.asarray(np.clip(0.5 + np.log(ratios) / math.log(self.reach) / 2, 0, 1))

    def colours(self, shares: Floats) -> Any:
        return matplotlib.colormaps["RdBu_r"](shares)

    def draw_bar(self, sheet: Sheet) -> None:
        box = Box(MARGIN + 1.6, MARGIN + 6.6, sheet.y, sheet.y + 0.17)
        shares = np.linspace(0, 1, 65, endpoint=False)
        steps = [box._replace(left=box.left + share * box.width) for share in shares]
        sheet.fill(list(zip(steps, self.colours(shares + 1 / 130), strict=True)))
        sheet.text(MARGIN, box.middle, "B against A")
        half, whole = multiple(self.reach**0.5), "≥ " + multiple(self.reach)
        for index, label in enumerate([f"{whole} faster", half, "equal", half, f"{whole} slower"]):
            sheet.text(box.left + index * box.width / 4, box.bottom + 0.14, label, ha="center", color=palette.MUTED)
        sheet.y = box.bottom + 0.3
