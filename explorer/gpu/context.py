"""One GPU as the worker holds it: its stream, its library handles and the helper kernels."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import cupy

from explorer.gpu.cublas.calls import Call, Library
from explorer.gpu.cublas.lt import Extras
from explorer.gpu.environment import identify
from explorer.gpu.observe import helper_kernels
from explorer.gpu.picks import PickCall
from explorer.model.problem import Matrix, Problem
from explorer.model.trial import Candidate, Trial

BLOCK = 256
COUNT_NS = 20_000


class Context:
    def __init__(self, stack: ExitStack) -> None:
        self.device = stack.enter_context(cupy.cuda.Device(0))
        # The heuristic call of some cuBLAS versions breaks a capture on a blocking stream.
        self.stream = stack.enter_context(cupy.cuda.Stream(non_blocking=True))
        self.library = Library(self.stream.ptr, stack)
        self.sm_count: int = self.device.attributes["MultiProcessorCount"]
        self.l2_bytes: int = self.device.attributes["L2CacheSize"]
        self.environment = identify(self.device.id)
        self._functions: dict[str, Any] = {}

    @cached_property
    def _module(self) -> Any:
        return cupy.RawModule(code=helper_kernels(), options=("--std=c++17",))

    @contextmanager
    def prepared(self, trial: Trial, extras: Extras) -> Iterator[Call]:
        """Yield the call that runs a trial, be it the default or a candidate."""
        if trial.candidate is None:
            with self.library.prepared(trial.problem, extras) as call:
                yield call
        else:
            yield self.pick_call(trial.problem, trial.candidate, extras)

    def pick_call(self, problem: Problem, candidate: Candidate, extras: Extras) -> PickCall:
        self.library.reserve(problem.workspace)
        return PickCall(problem, candidate, extras, self.library, self.environment)

    def run(self, kernel: str, *arguments: Any, blocks: int = 0, threads: int = BLOCK) -> None:
        """Launch a kernel of kernels.cu; by default on a grid that fills the GPU."""
        if kernel not in self._functions:
            self._functions[kernel] = self._module.get_function(kernel)
        self._functions[kernel]((blocks or 8 * self.sm_count,), (threads,), arguments)

    def count_mhz(self) -> float:
        return self.queue_count()()

    def queue_count(self) -> Callable[[], float]:
        """Queue a count of the SM clock, and return a function that waits for its result in MHz."""
        mhz = cupy.empty(1)
        self.run("count_cycles", mhz, COUNT_NS, blocks=1, threads=1)
        return lambda: float(mhz.get()[0])

    def upload(self, pointer: int, source: int, size: int) -> None:
        """Copy to the device. Pageable memory has been read by the time this returns."""
        cupy.cuda.runtime.memcpyAsync(pointer, source, size, cupy.cuda.runtime.memcpyHostToDevice, self.stream.ptr)

    def memset(self, pointer: int, byte: int, size: int) -> None:
        cupy.cuda.runtime.memsetAsync(pointer, byte, size, self.stream.ptr)


def described(pointer: int, matrix: Matrix) -> tuple[int, ...]:
    """Return the arguments for a MATRIX of kernels.cu."""
    return (pointer, matrix.dtype.cuda, matrix.rows, matrix.cols, matrix.ld, matrix.stride, matrix.batch)
