"""A speed-up and its 95% interval, from pairs of runs without and with a plan."""

import math
import statistics
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

FASTER, SAME, SLOWER, UNCLEAR = "faster", "same", "slower", "unclear"
LEAST_CHANGE, SAME_WITHIN = 1.01, 1.02
MIN_PAIRS = 3  # before the runs may stop
# Looking after each pair gives chance more tries. So stopping takes a stricter level, and the interval is made a little
# wider than one look would need; tests/bench/test_interval.py counts how often it then holds the truth.
STOPPING_LEVEL, REPORTED_LEVEL = 0.995, 0.96

Pair = tuple[float, float]  # a time without the plan, and one with it


class Interval(NamedTuple):
    speedup: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        if self.low > LEAST_CHANGE:
            return FASTER
        if self.high < 1 / LEAST_CHANGE:
            return SLOWER
        return SAME if self.low > 1 / SAME_WITHIN and self.high < SAME_WITHIN else UNCLEAR


def interval(pairs: Sequence[Pair], at_best: Sequence[Pair] = (), level: float = REPORTED_LEVEL) -> Interval:
    """Return the speed-up. Where the same runs can also be counted as `at_best`, the interval covers both."""
    own = _interval(pairs, level)
    return own._replace(high=max(own.high, _interval(at_best, level).high)) if at_best else own


def _interval(pairs: Sequence[Pair], level: float) -> Interval:
    """Return Student's interval for the geometric mean of the ratios. A slow drift cancels within each pair."""
    logs = [math.log(without / planned) for without, planned in pairs]
    mean, reach = statistics.fmean(logs), _student(level, len(logs) - 1) * statistics.stdev(logs) / len(logs) ** 0.5
    return Interval(math.exp(mean), math.exp(mean - reach), math.exp(min(mean + reach, 700)))


def is_clear(pairs: Sequence[Pair], at_best: Sequence[Pair] = ()) -> bool:
    return len(pairs) >= MIN_PAIRS and interval(pairs, at_best, STOPPING_LEVEL).verdict != UNCLEAR


@cache
def _student(level: float, freedom: int) -> float:
    """Return the t within which this share lies. Over the angle atan(t / √freedom) the density is a power of cos."""
    edges = np.linspace(0, np.pi / 2, 20_001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(level * mass[-1], mass, edges[1:]))
