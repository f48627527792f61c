"""Times on the host's clock: what graph replay hides, and calls that cannot be captured."""

import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial

from explorer.gpu.context import Context
from explorer.gpu.cublas.calls import Call
from explorer.gpu.measure.timer import Timer
from explorer.gpu.operands import Arena, Operands
from explorer.model.measurements import HostCost, Timing
from explorer.model.problem import Problem
from explorer.model.trial import Trial

MIN_CALLS, MAX_CALLS = 3, 15
ENOUGH_US = 20_000


class HostTimer:
    def __init__(self, context: Context, arena: Arena, timer: Timer) -> None:
        self._context, self._arena, self._timer = context, arena, timer

    def costs(self, trial: Trial, cache: str) -> HostCost:
        _ = self._started
        operands = self._arena.random(trial.problem, 1)
        self._timer.warm_clocks()
        self._context.stream.synchronize()
        with ExitStack() as stack:
            began = time.perf_counter()
            call = stack.enter_context(self._context.prepared(trial, operands.extras))
            setup_us = (time.perf_counter() - began) * 1e6
            first_call_us = self._once(partial(call, *operands.sets[0]))[1]
            launch_us, eager_us = map(statistics.median, zip(*self._eager(call, operands, cache), strict=True))
        return HostCost(*(round(us, 1) for us in (setup_us, first_call_us, launch_us, eager_us)))

    def time(self, trial: Trial, cache: str) -> Timing:
        began, operands = time.perf_counter(), self._arena.random(trial.problem, 1)
        with self._context.prepared(trial, operands.extras) as call:
            self._timer.warm_clocks()
            call(*operands.sets[0])
            samples = tuple(round(done, 2) for _, done in self._eager(call, operands, cache))
        seconds = round(time.perf_counter() - began, 5)
        return replace(self._timer.clock.timing(samples, 1, "eager"), seconds=seconds)

    @cached_property
    def _started(self) -> None:
        """Pay the libraries' own start-up, which is no cost of whichever problem comes first."""
        for api in ("strided", "lt"):
            problem = Problem(1, 1, 1, api=api)
            operands = self._arena.random(problem, 1)
            with self._context.prepared(Trial(problem), operands.extras) as call:
                call(*operands.sets[0])

    def _eager(self, call: Call, operands: Operands, cache: str) -> list[tuple[float, float]]:
        samples: list[tuple[float, float]] = []
        while len(samples) < MIN_CALLS or (len(samples) < MAX_CALLS and len(samples) * samples[-1][1] < ENOUGH_US):
            if cache == "cold":
                self._timer.flush_l2()
            samples.append(self._once(partial(call, *operands.sets[0])))
        return samples

    def _once(self, work: Callable[[], None]) -> tuple[float, float]:
        """Return the µs until the call returns, and until its result is there."""
        self._context.stream.synchronize()
        began = time.perf_counter()
        work()
        returned = time.perf_counter()
        self._context.stream.synchronize()
        return (returned - began) * 1e6, (time.perf_counter() - began) * 1e6
