"""Which kernels really run: calls under NVTX ranges, read back from CUPTI."""

import os
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from explorer.gpu.cublas.libraries import loaded_files
from explorer.model.measurements import Launch
from explorer.model.names import kernel_name

_INJECTION = "NVTX_INJECTION64_PATH"
DOMAIN = "explorer"  # CUPTI drops the nvtx package's ranges in the default domain
_BUFFER_BYTES = 4 << 20


class Tracer:
    """Traces launches with CUPTI. It slows every later launch of its process, which then times nothing more."""

    def __init__(self) -> None:
        self._markers: list[tuple[int, int, str | None]] = []  # id, host time, name if it opens a range
        self._calls: dict[int, int] = {}  # correlation id to host time
        self._kernels: list[tuple[int, Launch]] = []
        self._errors: list[str] = []
        self._cupti: Any = None
        self.unavailable = self._attach()
        import nvtx  # only now: it looks for its injection library once

        self._nvtx = nvtx

    def _attach(self) -> str:
        """Attach CUPTI. Return why that is impossible, or an empty string."""
        if _INJECTION in os.environ or "CUDA_INJECTION64_PATH" in os.environ:
            return "a profiler holds CUPTI; the NVTX ranges show in its report"
        try:
            from cuda.pathfinder import load_nvidia_dynamic_lib

            load_nvidia_dynamic_lib("cupti")
            from cupti import cupti

            cupti.activity_register_callbacks(lambda: (_BUFFER_BYTES, 0), self._receive)
            kind = cupti.ActivityKind
            self._kinds = (kind.CONCURRENT_KERNEL, kind.MARKER, kind.RUNTIME, kind.DRIVER)
            for each in self._kinds:
                cupti.activity_enable(each)
            for each in self._kinds:
                cupti.activity_disable(each)
        except ImportError:
            return "cupti-python is not installed; it comes with the cu13 extra"
        except Exception as error:  # noqa: BLE001 (three packages, each with errors of its own; tracing is optional)
            return f"CUPTI cannot be used: {str(error).splitlines()[0]}"
        os.environ[_INJECTION] = loaded_files("libcupti.so")[0]
        self._cupti = cupti
        return ""

    def mark(self, text: str) -> None:
        self._nvtx.mark(text, domain=DOMAIN)

    @contextmanager
    def range(self, name: str) -> Iterator[None]:
        self._nvtx.push_range(name, domain=DOMAIN)
        try:
            yield
        finally:
            self._nvtx.pop_range(domain=DOMAIN)

    @contextmanager
    def recording(self) -> Iterator[dict[str, tuple[Launch, ...]]]:
        """Yield a dict that afterwards holds each range's launches. Synchronise before leaving."""
        found: dict[str, tuple[Launch, ...]] = {}
        if self._cupti is None:
            yield found
            return
        for records in (self._markers, self._calls, self._kernels):
            records.clear()
        for kind in self._kinds:
            self._cupti.activity_enable(kind)
        try:
            yield found
        finally:
            self._cupti.activity_flush_all(1)
            for kind in self._kinds:
                self._cupti.activity_disable(kind)
        if self._errors:
            raise RuntimeError(f"reading CUPTI's records failed: {self._errors[0]}")
        found.update(self._join())

    def _receive(self, records: list[Any]) -> None:
        kernel, marker, *calls = self._kinds
        try:
            for record in records:
                kind = record.kind
                if kind in calls:
                    self._calls[record.correlation_id] = record.start
                elif kind == marker:
                    self._markers.append((record.id, record.timestamp, record.name or None))
                elif kind == kernel:
                    self._kernels.append((record.correlation_id, _launch(record)))
        except Exception as error:  # noqa: BLE001 (raised from here, it would silently drop the whole buffer)
            self._errors.append(repr(error))

    def _join(self) -> dict[str, tuple[Launch, ...]]:
        """Give each kernel to the range that was open at its launch call, since it may run after that closes."""
        ends = {identity: time for identity, time, name in self._markers if name is None}
        ranges = sorted((time, ends[key], name) for key, time, name in self._markers if name and key in ends)
        starts = [start for start, _, _ in ranges]
        found: dict[int, list[Launch]] = {}
        for correlation, launch in sorted(self._kernels, key=lambda pair: pair[0]):
            called = self._calls.get(correlation, -1)
            index = bisect_right(starts, called) - 1
            if index >= 0 and called <= ranges[index][1]:
                found.setdefault(index, []).append(launch)
        return {ranges[index][2]: tuple(launches) for index, launches in found.items()}


def _launch(record: Any) -> Launch:
    return Launch(
        kernel_name(record.name),
        (record.grid_x, record.grid_y, record.grid_z),
        (record.block_x, record.block_y, record.block_z),
        record.static_shared_memory + record.dynamic_shared_memory,
        record.registers_per_thread,
    )
