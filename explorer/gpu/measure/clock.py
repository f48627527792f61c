"""The SM clock, counted on the GPU.

After a large GEMM the power limit lowers the clock by up to a quarter, for about 0.1 s. NVML shows that up to 0.1 s
late, which is many points too late.
"""

import math
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from explorer.model.measurements import Timing

if TYPE_CHECKING:
    from explorer.gpu.measure.monitor import Monitor

HELD_DOWN = 0.98  # of the full clock
RECOVERY_S, POLL_S = 1.0, 0.002
UNREPORTED = "an unreported cause"


class Clock:
    def __init__(self, count_mhz: Callable[[], float], monitor: "Monitor") -> None:
        self._count_mhz, self._monitor = count_mhz, monitor
        self._most_mhz = monitor.max_sm_mhz or math.inf
        self._full_mhz, self._recovers = 0, True

    def mhz(self, counted: Callable[[], float] | None = None) -> int:
        """Return the SM clock now, or when an earlier queued count ran."""
        # A count that another process's turn interrupts can be anything.
        mhz = round(min(max((counted or self._count_mhz)(), 0), self._most_mhz))
        if self._recovers:
            self._full_mhz = max(self._full_mhz, mhz)
        return mhz

    def is_held_down(self, mhz: int) -> bool:
        return mhz < HELD_DOWN * self._full_mhz

    def await_recovery(self) -> None:
        until = time.monotonic() + RECOVERY_S
        while self.is_held_down(mhz := self.mhz()):
            if time.monotonic() > until:  # this is what the GPU can hold
                self._full_mhz, self._recovers = mhz, False
            time.sleep(POLL_S)

    def timing(
        self, samples_us: Iterable[float], calls: int, source: str = "graph", counted: Callable[[], float] | None = None
    ) -> Timing:
        """Make a Timing of samples. NVML's throttle reason counts only while the clock is low, as it outlasts that."""
        mhz = self.mhz(counted)
        cause = self._monitor.throttle() if mhz < HELD_DOWN * self._most_mhz else ""
        throttle = cause or (UNREPORTED if self.is_held_down(mhz) else "")
        each_us = tuple(round(sample / calls, 3) for sample in samples_us)
        return Timing(each_us, calls, source, mhz, throttle, self._monitor.other_processes())
