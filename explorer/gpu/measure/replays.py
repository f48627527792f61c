"""What one timed replay holds: how many calls, on how many sets of operands, and whether the L2 is flushed first."""

import math
from typing import NamedTuple, Self

from explorer.model.environment import Environment

ROTATION_IN_L2S = 2.5  # cold operands rotate over this many times the L2
MAX_CALLS = 128
TARGET_US = 400  # a replay's length: starting a graph takes a few µs, which must not show
SHORT_TARGET_US = 300  # for a slow call; a tiny one moves by 1% when its replay is cut so far
LONGEST_US = 2000  # past this a turn is cut short, and the L2 is flushed instead
SAMPLES = 5
QUIET = 0.01  # more samples are taken while the noise is above this
SLOW = 5  # times what the memory needs for a call's bytes


class Rotation(NamedTuple):
    """Call i of a replay takes set i % sets."""

    sets: int
    is_too_short: bool  # to drive a set from the L2 before its next call
    slow_us: float

    @classmethod
    def of(cls, problem_bytes: float, cache: str, environment: Environment) -> Self:
        wanted = math.ceil(ROTATION_IN_L2S * environment.l2_bytes / problem_bytes) if cache == "cold" else 1
        rate = environment.memory_bytes_a_second
        return cls(min(wanted, MAX_CALLS), wanted > MAX_CALLS, SLOW * 1e6 * problem_bytes / rate if rate else math.inf)

    def whole_turns(self, call_us: float) -> int:
        """Return how many calls a replay needs for each to pay for writing back an earlier result, as in a program."""
        if self.sets * call_us > LONGEST_US:
            return math.ceil(LONGEST_US / call_us)
        return self.sets * min(math.ceil(TARGET_US / (self.sets * call_us)), MAX_CALLS // self.sets)

    def calls(self, call_us: float) -> int:
        """Return a replay's calls. A slow call leaves time for those writes, so it is not rounded up by much."""
        enough = min(math.ceil((TARGET_US if self.is_too_short else SHORT_TARGET_US) / call_us), MAX_CALLS)
        return enough if call_us > self.slow_us and enough < 2 * self.sets else self.whole_turns(call_us)

    def is_enough(self, calls: int, call_us: float) -> bool:
        """Return whether a replay is long enough. An eager call overstates a short kernel, so it may not be."""
        return self.calls(call_us) <= 1.5 * calls

    def needs_flush(self, calls: int) -> bool:
        """Return whether a replay would find some of its operands in the L2, where the one before it left them."""
        return self.is_too_short or calls % self.sets != 0
