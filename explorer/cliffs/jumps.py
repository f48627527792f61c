"""Whether time jumps between two points."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.cliffs.maps import Floats, Pairs
from explorer.model.errors import InputError
from explorer.model.grid import SIZE_AXES, Grid

THRESHOLD = 0.10
NOISE_SIGMAS = 3


def check_threshold(percent: float) -> None:
    if not 0 < percent < math.inf:
        raise InputError(f"the threshold is {percent:g}%, but must be above 0")


class Times(NamedTuple):
    """The times at each point of a grid, with NaN where it was not timed."""

    us: Floats
    noise: Floats

    @classmethod
    def empty(cls, grid: Grid) -> "Times":
        return cls(np.full(grid.size, np.nan), np.full(grid.size, np.nan))


class Jumps(NamedTuple):
    ratio: Floats  # of times, after over before
    work_ratio: Floats
    factor: Floats  # by how much time fell, or outgrew the work; 1 if it did neither
    noise: Floats  # of the ratio
    large: NDArray[np.bool_]
    certain: NDArray[np.bool_]  # large, and more than the noise


def judge(grid: Grid, axis: int, pairs: Pairs, times: Times, threshold: float = THRESHOLD) -> Jumps:
    name = grid.axes[axis].name
    work_ratio = np.ones(len(pairs.before))
    if name in SIZE_AXES:
        work_ratio = (grid.values(axis, pairs.after) / grid.values(axis, pairs.before)) ** (3 if name == "dim" else 1)
    ratio = times.us[pairs.after] / times.us[pairs.before]
    factor = np.maximum(np.maximum(ratio / work_ratio, 1 / ratio), 1)
    noise = np.hypot(times.noise[pairs.before], times.noise[pairs.after])
    large = factor >= 1 + threshold
    return Jumps(ratio, work_ratio, factor, noise, large, large & (factor - 1 > NOISE_SIGMAS * noise))
