"""What NVML knows: clocks, throttling and other users of the GPU. It only reads."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple, TypeVar

import pynvml

T = TypeVar("T")

_THROTTLES = {0x04: "power cap", 0x08: "hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "power brake"}
_HELD_DOWN = 0.94  # of the highest clock
_CLOCKS_EVERY_S = 0.02
_PROCESSES_EVERY_S = 0.5


class Conditions(NamedTuple):
    sm_mhz: int = 0
    throttle: str = ""
    other_processes: int = 0


class Monitor:
    """Containers and some cards hide parts of NVML; what cannot be read is zero or empty."""

    def __init__(self, bus_id: str, stack: ExitStack) -> None:
        self._handle = None
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            stack.callback(pynvml.nvmlShutdown)
            self._handle = pynvml.nvmlDeviceGetHandleByPciBusId(bus_id)
        self._max_sm_mhz: int = self.read(pynvml.nvmlDeviceGetMaxClockInfo, pynvml.NVML_CLOCK_SM, default=0)
        self._last = Conditions()
        self._clocks_due = self._processes_due = 0.0

    def read(self, query: Callable[..., T], *arguments: Any, default: T) -> T:
        if self._handle is not None:
            with suppress(pynvml.NVMLError):
                return query(self._handle, *arguments)
        return default

    def sm_mhz(self) -> int:
        return self.read(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_SM, default=0)

    def is_held_down(self) -> bool:
        now = self.conditions()
        return bool(now.throttle) and now.sm_mhz < _HELD_DOWN * self._max_sm_mhz

    def conditions(self) -> Conditions:
        """As of a moment ago: a query can cost as much as timing a point."""
        now = time.monotonic()
        if now >= self._clocks_due:
            reasons = self.read(pynvml.nvmlDeviceGetCurrentClocksEventReasons, default=0)
            throttle = ", ".join(dict.fromkeys(name for bit, name in _THROTTLES.items() if reasons & bit))
            self._last = self._last._replace(sm_mhz=self.sm_mhz(), throttle=throttle)
            self._clocks_due = now + _CLOCKS_EVERY_S
        if now >= self._processes_due:
            # Counted rather than named: inside a container NVML's process ids are not ours.
            processes: list[Any] = self.read(pynvml.nvmlDeviceGetComputeRunningProcesses, default=[])
            self._last = self._last._replace(other_processes=max(len(processes) - 1, 0))
            self._processes_due = now + _PROCESSES_EVERY_S
        return self._last

    def driver_version(self) -> str:
        return self.read(lambda _: str(pynvml.nvmlSystemGetDriverVersion()), default="")

    def mig(self) -> bool:
        return bool(self.read(pynvml.nvmlDeviceGetMigMode, default=[0])[0])
