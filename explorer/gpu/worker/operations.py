"""What runs inside the worker: the device's operations, with each point's failure turned into its answer."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import Any, TypeVar

import cupy

from explorer.candidates.kinds import MisfitError
from explorer.gpu.compiler import CompileError, compile_ahead
from explorer.gpu.context import Context
from explorer.gpu.cublas.algos import Algos
from explorer.gpu.cublas.calls import LIBRARY_ERRORS, is_refusal, reason
from explorer.gpu.cublas.probe import Beat, Prober
from explorer.gpu.environment import describe
from explorer.gpu.graphs import DriverError
from explorer.gpu.measure.benchmarks import Benchmarks
from explorer.gpu.measure.clock import Clock
from explorer.gpu.measure.host import HostTimer
from explorer.gpu.measure.monitor import Monitor
from explorer.gpu.measure.peaks import Peaks
from explorer.gpu.measure.series import Series
from explorer.gpu.measure.timer import Timer
from explorer.gpu.measure.trace import Tracer
from explorer.gpu.operands import UNALLOCATED_EXTRAS, Arena, CannotRunError
from explorer.gpu.picks import PickError, refused_sizes
from explorer.gpu.verify.bits import compare_bits
from explorer.gpu.verify.verifier import Verifier
from explorer.model.algo import Algo
from explorer.model.device import Stretch
from explorer.model.environment import Environment
from explorer.model.grid import Grid
from explorer.model.measurements import (
    FAILED,
    OK,
    REFUSED,
    SKIPPED,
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
    signature,
)
from explorer.model.problem import Problem
from explorer.model.span import Span
from explorer.model.trial import Candidate, Trial

A = TypeVar("A", bound=Answer)

TIMING_AT_ONCE_S = 0.05  # so much is lost when a sweep is killed, or spent past its budget

_CUDA_ERRORS = (
    cupy.cuda.runtime.CUDARuntimeError,
    cupy.cuda.driver.CUDADriverError,
    DriverError,
    cupy.cuda.compiler.CompileException,
    CompileError,
    PickError,
    *LIBRARY_ERRORS,
)


class Operations:
    def __init__(self, beat: Beat, stack: ExitStack) -> None:
        self._beat = beat
        self.context = Context(stack)
        self._prober = Prober(self.context, beat, stack)
        self.arena = Arena(self.context)
        self._monitor = Monitor(self.context.device.pci_bus_id, stack)
        self.timer = Timer(self.context, self.arena, Clock(self.context.count_mhz, self._monitor))
        self.verifier = Verifier(self.context, self.arena)
        self._peaks = Peaks(self.context, self.arena, self.timer)
        self._host = HostTimer(self.context, self.arena, self.timer)
        self._series = Series(self.context, self.arena, self.timer, beat)
        self._benchmarks = Benchmarks(self.context, self.arena, self.timer)
        self._environment = describe(self.context.device.id, self._monitor)
        self._algos = Algos(self.context.library, self._prober, self._environment)

    def environment(self) -> Environment:
        return self._environment

    def probe(self, grid: Grid, start: int, stop: int, careful: bool = False) -> list[Stretch]:
        if grid.first.can_be_captured:
            return self._prober.probe(grid, start, stop, careful)
        traces = self.trace([Trial(grid.problem(point)) for point in range(start, stop)])
        return [(1, _selection(trace)) for trace in traces]

    def time(self, trials: Sequence[Trial], cache: str) -> list[Timing]:
        """Time trials in order for about 50 ms, and return those timings."""
        try:
            if timings := self._series.time(trials, cache, TIMING_AT_ONCE_S):
                return timings
        except (CannotRunError, cupy.cuda.memory.OutOfMemoryError, *_CUDA_ERRORS):
            self._exit_if_broken()  # one at a time tells whose error it was
        return self._each(Timing, trials, lambda trial: self._timer_for(trial).time(trial, cache), TIMING_AT_ONCE_S)

    def verify(self, trials: Sequence[Trial]) -> list[Check]:
        compile_ahead(trials, self._environment.target)
        return self._each(Check, trials, self.verifier.verify)

    def peaks(self, names: Sequence[str], curves: bool = False) -> list[Peak]:
        return self._each(Peak, names, lambda name: self._peaks.measure(name, curves))

    def candidates(self, trials: Sequence[Trial], cap: int) -> list[Candidates]:
        return self._each(Candidates, trials, lambda trial: self._algos.candidates(trial.problem, cap))

    def offer(self, problems: Sequence[Problem]) -> list[Offer]:
        return self._each(Offer, problems, self._algos.offer)

    def accepts(self, problems: Sequence[Problem], algos: Sequence[Algo]) -> list[Several]:
        return self._each(Several, problems, lambda problem: self._algos.accepts(problem, algos))

    def refusals(self, problems: Sequence[Problem], candidate: Candidate, span: Span) -> list[Several]:
        def ask(problem: Problem) -> Several:
            return Several(tuple(refused_sizes(problem, candidate, span, self._environment, self._beat)))

        return self._each(Several, problems, ask)

    def inspect(self, trials: Sequence[Trial]) -> list[Inspection]:
        return self._each(Inspection, trials, self._inspect)

    def time_roughly(self, trials: Sequence[Trial], cache: str, default_us: float, leader_us: float) -> list[Timing]:
        compile_ahead(trials, self._environment.target)
        return self._each(
            Timing, trials, lambda trial: self._benchmarks.time_roughly(trial, cache, default_us, leader_us)
        )

    def time_interleaved(
        self, problems: Sequence[Problem], candidates: Sequence[Candidate | None], cache: str, rounds: int
    ) -> list[Several]:
        return self._each(
            Several, problems, lambda x: Several(tuple(self._benchmarks.time_interleaved(x, candidates, cache, rounds)))
        )

    def host_costs(self, trials: Sequence[Trial], cache: str) -> list[HostCost]:
        return self._each(HostCost, trials, lambda trial: self._host.costs(trial, cache))

    def bits(self, pairs: Sequence[tuple[Trial, Trial]]) -> list[Bits]:
        return self._each(Bits, pairs, lambda pair: compare_bits(self.context, self.arena, *pair))

    def mark(self, marks: Sequence[str]) -> None:
        for text in marks:
            self._tracer.mark(text)

    def trace(self, trials: Sequence[Trial]) -> list[Trace]:
        # Probed beforehand: CUPTI would record the capture's driver calls too, at 100 µs each.
        probed = self._each(Trace, trials, self._probed)
        with self._tracer.recording() as launches:
            ran = self._each(Trace, trials, self._run_in_range)
        if self._tracer.unavailable:
            probed = [replace(said, status=SKIPPED, reason=self._tracer.unavailable) for said in probed]
        return [
            replace(said, traced=launches.get(_range_name(trial), ())) if run.status == OK else run
            for trial, said, run in zip(trials, probed, ran, strict=True)
        ]

    def _inspect(self, trial: Trial) -> Inspection:
        if trial.candidate is None and not trial.problem.can_be_captured:
            return Inspection(status=SKIPPED, reason="the call cannot be captured")
        kernels = signature(launch.kernel for launch in self._prober.launches(trial))
        if trial.candidate is None:
            return Inspection(kernels)
        return Inspection(
            kernels, self.context.pick_call(trial.problem, trial.candidate, UNALLOCATED_EXTRAS).memory_needed
        )

    def _timer_for(self, trial: Trial) -> Timer | HostTimer:
        return self._host if trial.problem.api == "dot-host" else self.timer

    def _probed(self, trial: Trial) -> Trace:
        return Trace(probed=self._prober.launches(trial) if trial.problem.can_be_captured else None)

    @cached_property
    def _tracer(self) -> Tracer:
        return Tracer()

    def _run_in_range(self, trial: Trial) -> Trace:
        operands = self.arena.random(trial.problem, 1)
        with self.context.prepared(trial, operands.extras) as call, self._tracer.range(_range_name(trial)):
            call(*operands.sets[0])
        self.context.stream.synchronize()
        return Trace()

    def _each(self, answer: type[A], items: Sequence[Any], measure: Callable[[Any], A], max_s: float = inf) -> list[A]:
        answers: list[A] = []
        until = time.monotonic() + max_s
        for position, item in enumerate(items):
            if answers and time.monotonic() > until:
                break
            self._beat(position)
            try:
                answers.append(measure(item))
            except (CannotRunError, cupy.cuda.memory.OutOfMemoryError) as error:
                answers.append(answer(status=SKIPPED, reason=str(error)))
            except MisfitError as error:
                answers.append(answer(status=REFUSED, reason=str(error)))
            except _CUDA_ERRORS as error:
                self._exit_if_broken()
                answers.append(answer(status=_status_of(error), reason=reason(error)))
        return answers

    def _exit_if_broken(self) -> None:
        """Exit after a fault in a kernel, since every later call would fail too and only a new process helps."""
        try:
            self.context.device.synchronize()
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise SystemExit(str(error)) from None


def _selection(trace: Trace) -> Selection:
    if not trace.traced:
        return Selection(status=REFUSED if trace.status == REFUSED else SKIPPED, reason=trace.reason)
    return Selection(signature(launch.kernel for launch in trace.traced), len(trace.traced))


def _status_of(error: Exception) -> str:
    if isinstance(error, PickError):
        return error.status
    return REFUSED if is_refusal(error) else FAILED


def _range_name(trial: Trial) -> str:
    algo = "" if trial.candidate is None else f" algo={trial.candidate.text}"
    return f"gemm {trial.problem.as_pairs()}{algo}"
