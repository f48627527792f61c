"""What each pick did inside the program, from the run in which its calls were compared and timed."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from explorer.native.counters import Row
from explorer.plans.guards import Served
from explorer.plans.values import Entry

MIN_SAMPLES, MIN_SAMPLES_TO_LOSE = 2, 3  # on each side


@dataclass
class InPlace:
    """One entry's pick. The times are sums over its eager calls at the sizes that were timed often enough."""

    entry: Entry
    calls: int = 0
    checked: int = 0
    wrong: int = 0  # outputs
    difference: float = 0.0
    timed: int = 0
    default_us: float = 0.0
    pick_us: float = 0.0
    clear_loss_us: float = 0.0  # the pick's lower quartile less the default's upper one

    @property
    def speedup(self) -> float:
        return self.default_us / self.pick_us if self.timed else math.nan

    @property
    def loses(self) -> bool:
        return self.clear_loss_us > 0 and self.speedup < 1


@dataclass
class Look:
    """The findings of that run."""

    picks: list[InPlace]
    calls: int = 0
    captured: int = 0
    untimed: int = 0  # the eager calls whose default has no sample
    gemm_us: float = 0.0  # of the other eager calls, without the plan


def look_at(rows: Iterable[Row], served: Sequence[Served]) -> Look:
    look, picks = Look([]), dict[int, InPlace]()
    for row in rows:
        seen, eager = row.observed, row.calls - row.observed.captured
        default_us, pick_us = ([us for us in samples if us] for samples in (seen.default_us, seen.pick_us))
        look.calls += row.calls
        look.captured += seen.captured
        look.untimed += 0 if default_us else eager
        look.gemm_us += eager * float(np.median(default_us)) if default_us else 0
        if row.pick < 0 or not row.served:
            continue
        entry = served[row.pick].entry
        own = picks.setdefault(id(entry), InPlace(entry))
        own.calls += row.calls
        own.checked += seen.checked
        own.wrong += seen.wrong
        own.difference = max(own.difference, seen.difference)
        if (count := min(len(default_us), len(pick_us))) >= MIN_SAMPLES:
            own.timed += eager
            own.default_us += eager * float(np.median(default_us))
            own.pick_us += eager * float(np.median(pick_us))
        if count >= MIN_SAMPLES_TO_LOSE:
            own.clear_loss_us += eager * float(np.quantile(pick_us, 0.25) - np.quantile(default_us, 0.75))
    look.picks = sorted(picks.values(), key=lambda each: -each.calls * each.entry.default_us)
    return look
