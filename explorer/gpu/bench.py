"""What runs inside the worker: the device's operations, with each point's failure turned into its answer."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import cupy

from explorer.gpu.calls import LIBRARY_ERRORS, is_refusal
from explorer.gpu.card import Card
from explorer.gpu.environment import describe
from explorer.gpu.graphs import DriverError
from explorer.gpu.monitor import Monitor
from explorer.gpu.operands import Arena, CannotRunError
from explorer.gpu.peaks import Peaks
from explorer.gpu.probe import Beat, Prober
from explorer.gpu.timer import Timer
from explorer.gpu.trace import Tracer
from explorer.gpu.verifier import Verifier
from explorer.model.algo import Trial
from explorer.model.device import Stretch
from explorer.model.environment import Environment
from explorer.model.grid import Grid
from explorer.model.measurements import FAILED, OK, REFUSED, SKIPPED, Answer, Check, Peak, Timing, Trace

A = TypeVar("A", bound=Answer)

_CUDA_ERRORS = (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError, DriverError, *LIBRARY_ERRORS)


class Bench:
    def __init__(self, beat: Beat, stack: ExitStack) -> None:
        self._beat = beat
        self.card = Card(stack)
        self._prober = Prober(self.card, beat, stack)
        self.arena = Arena(self.card)
        self._monitor = Monitor(self.card.device.pci_bus_id, stack)
        self.timer = Timer(self.card, self.arena, self._monitor)
        self.verifier = Verifier(self.card, self.arena)
        self._peaks = Peaks(self.card, self.arena, self.timer, self._monitor)

    def environment(self) -> Environment:
        return describe(self.card, self._monitor)

    def probe(self, grid: Grid, start: int, stop: int, careful: bool = False) -> list[Stretch]:
        return self._prober.probe(grid, start, stop, careful)

    def time(self, trials: Sequence[Trial], cache: str) -> list[Timing]:
        return self._each(Timing, trials, lambda trial: self.timer.time(trial, cache))

    def verify(self, trials: Sequence[Trial]) -> list[Check]:
        return self._each(Check, trials, self.verifier.verify)

    def peaks(self, names: Sequence[str]) -> list[Peak]:
        return self._each(Peak, names, self._peaks.measure)

    def trace(self, trials: Sequence[Trial]) -> list[Trace]:
        # Probed beforehand: CUPTI would record the capture's driver calls too, at 100 µs each.
        probed = self._each(Trace, trials, lambda trial: Trace(probed=self._prober.launches(trial)))
        with self._tracer.recording() as launches:
            ran = self._each(Trace, trials, self._run_in_range)
        if self._tracer.unavailable:
            return [Trace(status=SKIPPED, reason=self._tracer.unavailable) if run.status == OK else run for run in ran]
        return [
            replace(said, traced=launches.get(_range_name(trial), ())) if run.status == OK else run
            for trial, said, run in zip(trials, probed, ran, strict=True)
        ]

    @cached_property
    def _tracer(self) -> Tracer:
        return Tracer()

    def _run_in_range(self, trial: Trial) -> Trace:
        operands = self.arena.random(trial.problem, 1)
        with self.card.library.prepared(trial, operands.extras) as call, self._tracer.range(_range_name(trial)):
            call(*operands.sets[0])
        self.card.stream.synchronize()
        return Trace()

    def _each(self, answer: type[A], items: Sequence[Any], measure: Callable[[Any], A]) -> list[A]:
        answers = []
        for position, item in enumerate(items):
            self._beat(position)
            try:
                answers.append(measure(item))
            except (CannotRunError, cupy.cuda.memory.OutOfMemoryError) as error:
                answers.append(answer(status=SKIPPED, reason=str(error)))
            except _CUDA_ERRORS as error:
                self._exit_if_broken()
                answers.append(answer(status=REFUSED if is_refusal(error) else FAILED, reason=str(error)))
        return answers

    def _exit_if_broken(self) -> None:
        """After a fault in a kernel every later call fails too, and only a new process helps."""
        try:
            self.card.device.synchronize()
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise SystemExit(str(error)) from None


def _range_name(trial: Trial) -> str:
    algo = "" if trial.algo is None else f" algo={'/'.join(map(str, trial.algo))}"
    return f"gemm {trial.problem.as_pairs()}{algo}"
