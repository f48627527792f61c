"""Verifies and times a plan's picks again."""

import math
from dataclasses import replace
from typing import NamedTuple

from explorer.candidates.algos.faults import known_fault
from explorer.model.algo import Algo, Trial
from explorer.model.device import TuningDevice
from explorer.model.measurements import OK, REFUSED
from explorer.model.rules import Rules
from explorer.plans.values import GAIN_SIGMAS, ONE_ALGO, Entry, Pick
from explorer.tune.choose import prove

HOLDS, NO_GAIN, SLOWER = "holds", "no gain", "slower"
TOLERATED = 0.01


class Recheck(NamedTuple):
    planned_speedup: float
    default_us: float
    best_us: float
    speedup: float
    verdict: str  # one of the three above, or the status with which it failed
    reason: str = ""


def picks_in_use(entry: Entry, rules: Rules) -> list[Pick]:
    """The entry's pick, and the algo that an export runs in place of a generated kernel."""
    return list(dict.fromkeys(filter(None, (entry.pick, entry.cublas_pick(rules.min_gain)))))


def recheck(device: TuningDevice, entry: Entry, pick: Pick, rules: Rules) -> Recheck:
    failed = Recheck(pick.speedup, math.nan, math.nan, math.nan, REFUSED)
    if isinstance(pick.way, Algo) and (fault := known_fault(entry.problem, pick.way, device.environment)):
        return failed._replace(reason=f"in this library, {fault}")
    batches = None if isinstance(pick.way, Algo) else entry.batches  # an algo serves its own count alone
    ends = [Trial(replace(entry.problem, batch=batch), pick.way) for batch in batches or ()]
    for answer in (*device.verify(ends), fresh := prove(device, entry.problem, pick.way, rules.cache)):
        if not isinstance(answer, Pick) and answer.status != OK:
            return failed._replace(verdict=answer.status, reason=answer.reason)
    assert isinstance(fresh, Pick)
    # One algo for an axis may be slower by design, so it is held to what the plan promised.
    promised = min(pick.speedup, 1) if entry.verdict == ONE_ALGO else 1
    slower = promised / fresh.speedup - 1 > max(TOLERATED, GAIN_SIGMAS * fresh.noise)
    verdict = SLOWER if slower else HOLDS if entry.verdict == ONE_ALGO or fresh.gains(TOLERATED) else NO_GAIN
    return Recheck(pick.speedup, fresh.default_us, fresh.us, fresh.speedup, verdict)
