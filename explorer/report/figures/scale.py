"""Where an axis's values fall on the sheet."""

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from explorer.cliffs.maps import Floats
from explorer.model.grid import Indices
from explorer.report.figures.canvas import Sheet

LOG_FROM = 100  # the ratio of an axis's ends
REGULAR_FROM = 32  # values; with fewer, evenly spaced ones are still drawn one by one
FEW = 8  # values, each of which gets a tick


@dataclass(frozen=True)
class Scale:
    name: str
    values: Indices  # in order
    left: float
    right: float
    log: bool

    @classmethod
    def of(cls, name: str, values: Indices, left: float, right: float) -> "Scale":
        positive = values[values > 0]
        return cls(name, values, left, right, len(positive) > 0 and bool(positive[-1] > LOG_FROM * positive[0]))

    def __call__(self, values: ArrayLike) -> Floats:
        low, high = self._warp(self.values[[0, -1]])
        pad = max((high - low) / 150, 0 if self.log else 0.5 * (high - low) / max(len(self.values) - 1, 1)) or 0.5
        start = min(low - pad, float(self._warp(self.values[0] - 0.5)))
        share = (self._warp(values) - start) / (high + pad - start)
        return np.asarray(self.left + np.clip(share, 0, 1) * (self.right - self.left))

    def at(self, value: float) -> float:
        return float(self(value))

    def _warp(self, values: ArrayLike) -> Floats:
        values = np.asarray(values, dtype=float)
        if not self.log:
            return values
        # A workspace can be 0, which goes half a decade below the least value that has a logarithm.
        least = self.values[0] or self.values[1]
        return np.asarray(np.log10(np.maximum(values, least / 3 if self.values[0] == 0 else least * 0.8)))

    def ticks(self) -> list[int]:
        low, high = int(self.values[0]), int(self.values[-1])
        if len(self.values) <= FEW:
            return [int(value) for value in self.values]
        if self.log:
            base, least = (4 if self.name == "workspace" else 10), low or int(self.values[1])
            powers = [base**power for power in range(int(math.log(high, base)) + 2)]
            return [0] * (low == 0) + [power for power in powers if least <= power <= high]
        count = max(int((self.right - self.left) / 0.9), 2)
        found = np.asarray(MaxNLocator(count, integer=True, steps=[1, 2, 4, 5, 10]).tick_values(low, high))
        return [int(tick) for tick in found if low <= tick <= high]

    def label(self, value: int) -> str:
        return value_label(self.name, value)

    def draw(self, sheet: Sheet, y: float) -> None:
        sheet.ticks([(self.at(tick), self.label(tick)) for tick in self.ticks()], y)


def usual_step(values: Indices) -> int:
    """Return the distance within which points are drawn without a gap: 1, or an axis's step as in 8:4096:8."""
    gaps = np.diff(values)
    if len(gaps) < REGULAR_FROM or (gaps == 1).mean() > 0.25:
        return 1
    usual = int(np.median(gaps))
    return usual if (gaps == usual).mean() > 0.5 else 1


def log_ticks(low: float, high: float, most: int) -> Floats:
    decades = 10.0 ** np.arange(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = np.outer(decades, [1] if high / low > 200 else [1, 2, 5]).ravel()
    ticks = ticks[(ticks >= low) & (ticks <= high)]
    return np.asarray(ticks[:: len(ticks) // most + 1])


def value_label(axis: str, value: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if axis == "workspace" and value and value % (1 << shift) == 0:
            return f"{value >> shift}{unit}"
    return str(value)
