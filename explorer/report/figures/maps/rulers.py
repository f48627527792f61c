"""Which pixels each value of a map's axis gets."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from explorer.cliffs.maps import Floats
from explorer.model.grid import Axis, Indices
from explorer.report.figures.canvas import DPI
from explorer.report.figures.scale import Scale, usual_step, value_label

TURN = 6  # pixels; shorter turns would blend into a third colour
LONE = 2  # pixels to each side of a value that has no near neighbour
FEW = 24  # values, each of which is offered a tick


@dataclass(frozen=True)
class Ruler:
    """One cell a value, all of one width, unless a long uneven axis needs a log scale to show both its ends."""

    axis: Axis
    pixels: int

    @cached_property
    def even(self) -> bool:
        return len(np.unique(np.diff(self.axis.array))) <= 1

    @cached_property
    def log(self) -> bool:
        values = self.axis.array
        return not self.even and len(values) > self.pixels and Scale.of(self.axis.name, values, 0, 1).log

    @cached_property
    def edges(self) -> Floats:
        if not self.log:
            return np.linspace(0, self.pixels, len(self.axis.values) + 1)
        at = np.log(np.maximum(self.axis.array, self.axis.values[1] / 3))
        edges = np.concatenate([[1.5 * at[0] - at[1] / 2], (at[:-1] + at[1:]) / 2, [1.5 * at[-1] - at[-2] / 2]])
        return np.asarray((edges - edges[0]) / (edges[-1] - edges[0]) * self.pixels)

    @cached_property
    def centres(self) -> Floats:
        return (self.edges[:-1] + self.edges[1:]) / 2

    @cached_property
    def probed(self) -> NDArray[np.bool_]:
        """Whether each pixel was probed. A log scale has a place for every size, so gaps must show."""
        if not self.log:
            return np.ones(self.pixels, bool)
        pixels, joined = np.arange(self.pixels) + 0.5, np.diff(self.axis.array) <= usual_step(self.axis.array)
        left = np.clip(np.searchsorted(self.centres, pixels) - 1, 0, len(joined) - 1)
        nearest = np.minimum(abs(pixels - self.centres[left]), abs(pixels - self.centres[left + 1]))
        return np.asarray(joined[left] | (nearest <= LONE))

    @property
    def cell(self) -> float:
        """The usual width of a cell."""
        return float(np.median(np.diff(self.edges)))

    @property
    def title(self) -> str:
        if self.log:
            return f"{self.axis.name} (log scale)"
        if len(self.axis.values) <= FEW:
            return self.axis.name
        step = self.axis.values[1] - self.axis.values[0]
        steps = f" (in steps of {value_label(self.axis.name, step)})" if step > 1 else ""
        return self.axis.name + (steps if self.even else " (uneven steps)")

    def cells(self, turns: int) -> Indices:
        """Return the cell at each pixel, for so many lines. Cells that share a pixel take turns, so a band shows."""
        bounds = np.searchsorted(self.centres, np.arange(self.pixels + 1))
        under = np.searchsorted(self.edges, np.arange(self.pixels) + 0.5) - 1
        shared = np.diff(bounds)
        if shared.max() <= 1:
            return under[None, :]
        turn = np.arange(turns)[:, None] // TURN
        return np.asarray(np.where(shared > 1, bounds[:-1], under) + turn % np.maximum(shared, 1))

    def ticks(self) -> list[tuple[float, str]]:
        """Return each tick's inches from the start, and its label."""
        values, name = self.axis.array, self.axis.name
        if len(values) > FEW and (self.even or self.log):
            wanted = np.array(Scale(name, values, 0, self.pixels / DPI, self.log).ticks())
        else:
            wanted = values[:: 1 if len(values) <= FEW else math.ceil(len(values) / 12)]
        places = np.interp(wanted, values, self.centres) / DPI
        return [(float(place), value_label(name, int(value))) for place, value in zip(places, wanted, strict=True)]
