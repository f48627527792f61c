"""The live device: a worker that is replaced whenever it is lost, at the cost of the point it was on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from explorer.gpu.cublas.libraries import find_pair
from explorer.gpu.driver import fitting_extra
from explorer.gpu.worker.process import Worker, WorkerError, WorkerLostError
from explorer.gpu.worker.serve import open_operations
from explorer.model.algo import Algo
from explorer.model.device import Stretch
from explorer.model.environment import Environment, Target
from explorer.model.errors import ExplorerError
from explorer.model.grid import Grid
from explorer.model.measurements import (
    LOST,
    Answer,
    Bits,
    Candidates,
    Check,
    HostCost,
    Inspection,
    Offer,
    Peak,
    Selection,
    Several,
    Timing,
    Trace,
)
from explorer.model.problem import Problem
from explorer.model.span import Span
from explorer.model.trial import Candidate, Trial

A = TypeVar("A", bound=Answer)

TIMEOUT_S = 30.0
START_TIMEOUT_S = 180.0  # cuBLASLt is half a gigabyte, and may lie on a network file system
MAX_LOSSES_IN_A_ROW = 8
PROBES_A_QUESTION = 4096
TRACES_A_QUESTION = 128
ROUGH_TIMINGS_A_QUESTION = 32
TIMINGS_A_QUESTION = 16


def _compile_ahead(trials: Iterable[Trial], target: Target, share: float) -> None:
    """Compile kernels into the cache on disk, where the worker finds them."""
    from explorer.gpu.compiler import compile_ahead  # imports NVRTC

    compile_ahead(trials, target, share)


class LiveDevice:
    replayed = False

    def __init__(
        self,
        cublas: Path | None = None,
        timeout_s: float = TIMEOUT_S,
        factory: Callable[..., Any] = open_operations,
        plan: bytes = b"",
    ) -> None:
        """Start the worker. With a serialized `plan`, the default call is that of a program under it."""
        self._pair = find_pair(cublas) if cublas else None
        self._start = partial(Worker, factory, self._pair, plan=plan)
        self._timeout_s = timeout_s
        self._worker: Worker | None = None
        self._traced = False
        self._losses = 0
        self._background = ThreadPoolExecutor(1)
        self.environment = self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._background.shutdown(wait=False, cancel_futures=True)
        self.close()

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker, self._traced = None, False

    def probe(self, grid: Grid, start: int, stop: int) -> Iterator[list[Stretch]]:
        for first in range(start, stop, PROBES_A_QUESTION):
            yield self._probe(grid, first, min(first + PROBES_A_QUESTION, stop))
            self._traced |= not grid.first.can_be_captured

    def trace(self, trials: Sequence[Trial], marks: Sequence[str] = ()) -> Iterator[Trace]:
        if marks:
            with suppress(WorkerLostError):
                self._ask("mark", marks)
                self._traced = True
        for trace in self._each(Trace, "trace", trials, TRACES_A_QUESTION):
            self._traced = True
            yield trace

    def time(self, trials: Sequence[Trial], cache: str) -> Iterator[Timing]:
        self._leave_cupti()
        return self._each(Timing, "time", trials, TIMINGS_A_QUESTION, cache)

    def verify(self, trials: Sequence[Trial]) -> Iterator[Check]:
        return self._each(Check, "verify", trials, 1)

    def peaks(self, names: Sequence[str], curves: bool = False) -> Iterator[Peak]:
        self._leave_cupti()
        return self._each(Peak, "peaks", names, 1, curves)

    def candidates(self, trials: Sequence[Trial], cap: int) -> Iterator[Candidates]:
        return self._each(Candidates, "candidates", trials, 1, cap)

    def host_costs(self, trials: Sequence[Trial], cache: str) -> Iterator[HostCost]:
        self.close()  # a first call is one only in a new process
        return self._each(HostCost, "host_costs", trials, 1, cache)

    def bits(self, pairs: Sequence[tuple[Trial, Trial]]) -> Iterator[Bits]:
        return self._each(Bits, "bits", pairs, 1)

    def offer(self, problem: Problem) -> Offer:
        return next(self._each(Offer, "offer", [problem], 1))

    def accepts(self, problem: Problem, algos: Sequence[Algo]) -> Several:
        return next(self._each(Several, "accepts", [problem], 1, algos)) if algos else Several()

    def inspect(self, trials: Sequence[Trial]) -> Iterator[Inspection]:
        return self._each(Inspection, "inspect", trials, 1)

    def refusals(self, problem: Problem, candidate: Candidate, span: Span) -> Several:
        return next(self._each(Several, "refusals", [problem], 1, candidate, span))

    def expect(self, trials: Iterable[Trial], at_once: bool = False) -> None:
        if at_once:
            _compile_ahead(trials, self.environment.target, share=1)
        else:  # half the cores stay free for the worker's timing
            self._background.submit(_compile_ahead, trials, self.environment.target, share=0.5)

    def time_roughly(
        self, trials: Sequence[Trial], cache: str, default_us: float, leader_us: float
    ) -> Iterator[Timing]:
        self._leave_cupti()
        return self._each(Timing, "time_roughly", trials, ROUGH_TIMINGS_A_QUESTION, cache, default_us, leader_us)

    def time_interleaved(
        self, problem: Problem, candidates: Sequence[Candidate | None], cache: str, rounds: int
    ) -> list[Timing]:
        self._leave_cupti()
        answer = next(self._each(Several, "time_interleaved", [problem], 1, candidates, cache, rounds))
        return list(answer.values) or [Timing(status=answer.status, reason=answer.reason)] * len(candidates)

    def _leave_cupti(self) -> None:
        """Replace a worker that has traced, since with CUPTI attached replays ran 11% slower."""
        if self._traced:
            self.close()

    def _open(self) -> Environment:
        self._worker = self._start()
        try:
            environment: Environment = self._worker.ask("environment", timeout_s=START_TIMEOUT_S)
            if self._pair and (environment.cublaslt_file, environment.cublas_file) != tuple(map(str, self._pair)):
                raise ExplorerError(f"--cublas asked for {self._pair[1]}, but {environment.cublas_file} was loaded")
        except BaseException as error:
            self.close()
            if isinstance(error, WorkerError) and error.kind == "ModuleNotFoundError":
                advice = f"install the {fitting_extra()} extra, as in pip install '.[{fitting_extra()}]'"
                raise ExplorerError(
                    f"there is an NVIDIA driver, but a CUDA package is missing ({error}): {advice}"
                ) from error
            if isinstance(error, WorkerError | WorkerLostError):
                raise ExplorerError(f"there is an NVIDIA driver, but the GPU cannot be used: {error}") from error
            raise
        return environment

    def _ask(self, method: str, *question: Any) -> Any:
        if self._worker is None:
            self._open()
        assert self._worker
        try:
            answer = self._worker.ask(method, *question, timeout_s=self._timeout_s)
        except WorkerLostError as loss:
            self.close()
            self._losses += 1
            if self._losses >= MAX_LOSSES_IN_A_ROW:
                raise ExplorerError(
                    f"the worker was lost {self._losses} times in a row; the last time, {loss}"
                ) from loss
            raise
        self._losses = 0
        return answer

    def _probe(self, grid: Grid, start: int, stop: int) -> list[Stretch]:
        if start >= stop:
            return []
        with suppress(WorkerLostError):  # the quick way cannot tell which point it was on
            return list(self._ask("probe", grid, start, stop))
        try:
            return list(self._ask("probe", grid, start, stop, True))
        except WorkerLostError as loss:
            point, lost = start + loss.position, Selection(status=LOST, reason=str(loss))
        return [*self._probe(grid, start, point), (1, lost), *self._probe(grid, point + 1, stop)]

    def _each(self, answer: type[A], method: str, items: Sequence[Any], size: int, *rest: Any) -> Iterator[A]:
        """Yield the worker's answer for each item. It may answer only the first of those that it is asked about."""
        done = 0
        while some := items[done : done + size]:
            try:
                answers = self._ask(method, some, *rest)
            except WorkerLostError as loss:
                before = self._each(answer, method, some[: loss.position], size, *rest)
                after = self._each(answer, method, some[loss.position + 1 :], size, *rest)
                answers = [*before, answer(status=LOST, reason=str(loss)), *after]
            done += len(answers)
            yield from answers
