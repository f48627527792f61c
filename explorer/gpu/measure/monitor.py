"""What NVML knows: the highest clock, why it is held down, and other users of the GPU. It only reads."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

import pynvml

T = TypeVar("T")

_THROTTLES = {0x04: "power cap", 0x08: "hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "power brake"}
_PROCESSES_EVERY_S = 0.5


class Monitor:
    """Reads NVML. Containers and some GPUs hide parts of it; what cannot be read is zero or empty."""

    def __init__(self, bus_id: str, stack: ExitStack) -> None:
        self._handle = None
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            stack.callback(pynvml.nvmlShutdown)
            self._handle = pynvml.nvmlDeviceGetHandleByPciBusId(bus_id)
        self.max_sm_mhz: int = self.read(pynvml.nvmlDeviceGetMaxClockInfo, pynvml.NVML_CLOCK_SM, default=0)
        self._others, self._others_due = 0, 0.0

    def read(self, query: Callable[..., T], *arguments: Any, default: T) -> T:
        if self._handle is not None:
            with suppress(pynvml.NVMLError):
                return query(self._handle, *arguments)
        return default

    def throttle(self) -> str:
        reasons = self.read(pynvml.nvmlDeviceGetCurrentClocksEventReasons, default=0)
        return ", ".join(dict.fromkeys(name for bit, name in _THROTTLES.items() if reasons & bit))

    def other_processes(self) -> int:
        """Count the GPU's other processes as of a moment ago, since a query can cost as much as timing a point."""
        if (now := time.monotonic()) >= self._others_due:
            # Counted rather than named: inside a container NVML's process ids are not ours.
            processes: list[Any] = self.read(pynvml.nvmlDeviceGetComputeRunningProcesses, default=[])
            self._others, self._others_due = max(len(processes) - 1, 0), now + _PROCESSES_EVERY_S
        return self._others

    def driver_version(self) -> str:
        return self.read(lambda _: str(pynvml.nvmlSystemGetDriverVersion()), default="")

    def mig(self) -> bool:
        return bool(self.read(pynvml.nvmlDeviceGetMigMode, default=[0])[0])
