"""How the tuning time is shared out."""

import math
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from explorer.candidates.kinds import KINDS
from explorer.model.environment import Target
from explorer.model.measurements import LAUNCH_US
from explorer.model.rules import Rules
from explorer.plans.values import Entry

DEFAULT_BUDGET_S, DEFAULT_STOP_AT = 300.0, 0.5
# Over the benchmarks, a call that takes r times the ideal is tuned to about r^0.7 times, and seldom stays above 1.5.
EXPONENT, MAX_OVER_IDEAL = 0.7, 1.5
SEARCH_S, CALLS_A_SEARCH, SEARCHES_AN_AXIS = 1.5, 400, 4
# Of the budget, a program's axis gets the first share, and the second times the root of what it may gain of the whole.
AXIS_SHARES = (0.01, 0.135)
BRIEF_BELOW = 0.5  # of --stop-at: a problem that by itself can gain less is searched briefly
MAX_RESERVE_S, RESERVED_SHARE = 1.5, 0.05  # for verifying what the last search has found


def now() -> float:
    """Return the time of day, which a cluster's machines share."""
    return time.time()


class Effort(NamedTuple):
    """What one task may take."""

    until: float = math.inf  # when the budget ends
    seconds: float = math.inf  # for an axis
    is_enough: bool = False  # those seconds are all that the axis is worth, so it is finished after them
    is_brief: bool = False  # for a single problem


@dataclass
class Budget:
    seconds: float = DEFAULT_BUDGET_S
    stop_at: float = DEFAULT_STOP_AT  # in percent of a program's GEMM time
    began: float = field(default_factory=now)
    earlier_s: float = 0  # what an earlier command spent on the same problems
    counted_s: float = 0  # on all GPUs together

    @property
    def left_s(self) -> float:
        return self.seconds - self.earlier_s - max(self.counted_s, now() - self.began)

    def effort(self, share_of_gain: float, share_of_time: float | None) -> Effort:
        """Return a task's effort. Only for a program is it known what share of all GEMM time the task may gain."""
        until = now() + self.left_s - min(MAX_RESERVE_S, RESERVED_SHARE * self.seconds)
        if share_of_time is None:
            return Effort(until, self.left_s * share_of_gain)
        seconds = self.seconds * (AXIS_SHARES[0] + AXIS_SHARES[1] * math.sqrt(share_of_time))
        return Effort(until, seconds, is_enough=True, is_brief=100 * share_of_time < BRIEF_BELOW * self.stop_at)


def expected_gain_us(entry: Entry, rules: Rules, target: Target) -> float:
    """Estimate what a search would take off all of the entry's calls."""
    ideal_us = _floor_us(entry) + LAUNCH_US
    return _gain_us(entry, rules, target, ideal_us * min((entry.default_us / ideal_us) ** EXPONENT, MAX_OVER_IDEAL))


def most_gain_us(entry: Entry, rules: Rules, target: Target) -> float:
    """Return what all of the entry's calls would gain at the ideal."""
    return _gain_us(entry, rules, target, _floor_us(entry) + LAUNCH_US)


def _gain_us(entry: Entry, rules: Rules, target: Target, us: float) -> float:
    kinds = [] if rules.only or rules.one_algo else [kind for kind in KINDS if kind.runs_on(target)]
    least_us = min([us, *(kind.hoped_us(entry.problem, rules, _floor_us(entry)) for kind in kinds)])
    return entry.count * max(entry.default_us - least_us, 0)


def _floor_us(entry: Entry) -> float:
    return 0 if math.isnan(entry.floor_us) else entry.floor_us


def search_s(entry: Entry) -> float:
    """Estimate how long its search takes."""
    return (SEARCH_S + CALLS_A_SEARCH * entry.default_us / 1e6) * (SEARCHES_AN_AXIS if entry.ranged else 1)
