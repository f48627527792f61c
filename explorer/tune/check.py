"""Verifies and times a plan's picks again."""

import math
from typing import NamedTuple

from explorer.candidates.kinds import MisfitError, fault_in
from explorer.model.device import TuningDevice
from explorer.model.measurements import OK, REFUSED
from explorer.model.rules import Rules
from explorer.plans.guards import trials_to_test
from explorer.plans.values import GAIN_SIGMAS, ONE_ALGO, Entry, Pick
from explorer.tune.choose import remeasure

HOLDS, NO_GAIN, SLOWER = "holds", "no gain", "slower"
TOLERATED = 0.01


class Recheck(NamedTuple):
    planned_speedup: float
    default_us: float
    best_us: float
    speedup: float
    verdict: str  # one of the three above, or the status with which it failed
    reason: str = ""

    @property
    def is_right(self) -> bool:
        return self.verdict in (HOLDS, NO_GAIN, SLOWER)


def recheck(device: TuningDevice, entry: Entry, pick: Pick, rules: Rules) -> Recheck:
    failed = Recheck(pick.speedup, math.nan, math.nan, math.nan, REFUSED)
    try:
        if fault := fault_in(entry.problem, pick.candidate, device.environment):
            return failed._replace(reason=f"in this library, {fault}")
    except MisfitError as error:
        return failed._replace(reason=str(error))
    ends = trials_to_test(device.environment.target, entry, pick)[1:]
    for answer in (*device.verify(ends), fresh := remeasure(device, entry.problem, pick.candidate, rules.cache)):
        if not isinstance(answer, Pick) and answer.status != OK:
            return failed._replace(verdict=answer.status, reason=answer.reason)
    assert isinstance(fresh, Pick)
    # One algo for an axis may be slower by design, so it is held to what the plan promised.
    promised = min(pick.speedup, 1) if entry.verdict == ONE_ALGO else 1
    slower = promised / fresh.speedup - 1 > max(TOLERATED, GAIN_SIGMAS * fresh.noise)
    verdict = SLOWER if slower else HOLDS if entry.verdict == ONE_ALGO or fresh.gains(TOLERATED) else NO_GAIN
    return Recheck(pick.speedup, fresh.default_us, fresh.us, fresh.speedup, verdict)
