"""Times a call by replaying a graph of back-to-back calls between events.

A small kernel runs 3 µs and a launch from Python takes several times that, so eager calls would time the host.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial

import cupy

from explorer.gpu.context import BLOCK, Context
from explorer.gpu.cublas.calls import Call
from explorer.gpu.graphs import capturing, instantiated, replay
from explorer.gpu.measure.clock import Clock
from explorer.gpu.measure.replays import QUIET, ROTATION_IN_L2S, SAMPLES, Rotation
from explorer.gpu.operands import Arena, Pointers
from explorer.model.measurements import Timing, noise
from explorer.model.problem import Problem
from explorer.model.trial import Trial

LONG_CALL_US = 5000
LAUNCH_US = 5  # what events add to one eager call
LONG_CALL_SAMPLES, MAX_SAMPLES = 3, 15
WARM_UP_S, COOLS_AFTER_S = 0.15, 0.5
OWN_LOAD_US = 10_000  # the power limit acts this late, so a shorter load meets only that of the points before it
BYTES_A_BLOCK = BLOCK * 64  # of copy_wide and read_only

Work = Callable[[], None]


class Timer:
    def __init__(self, context: Context, arena: Arena, clock: Clock) -> None:
        self._context, self._arena, self.clock = context, arena, clock
        self._idle_events: list[cupy.cuda.Event] = []
        self._busy_at = -math.inf

    def time(self, trial: Trial, cache: str) -> Timing:
        began = time.perf_counter()
        timing = self._time(trial, cache)
        if self.clock.is_held_down(timing.sm_mhz) and timing.us * timing.calls * SAMPLES < OWN_LOAD_US:
            timing = self._time(trial, cache)
        return replace(timing, seconds=round(time.perf_counter() - began, 5))

    def _time(self, trial: Trial, cache: str) -> Timing:
        repeat, source = self.repeater(trial.problem), "graph" if trial.problem.can_be_captured else "queued"
        rotation = self.rotation(trial.problem, cache)
        operands = self._arena.random(trial.problem, rotation.sets)
        with self._context.prepared(trial, operands.extras) as call:
            self.warm_clocks()
            estimate = self.estimate(partial(call, *operands.sets[0]))
            calls, samples = 0, []
            while not rotation.is_enough(calls, estimate):
                calls = rotation.calls(estimate)
                flush = self.flush_l2 if rotation.needs_flush(calls) else None
                with repeat(call, operands.in_turn(calls)) as work:
                    if not flush or source == "queued":
                        work()  # leaves the L2 as a sample does, and keeps the GPU busy while those are queued
                    samples = self._settled(work, flush, long=estimate > LONG_CALL_US)
                estimate = min(samples) / calls
        return self.clock.timing(samples, calls, source)

    def rotation(self, problem: Problem, cache: str) -> Rotation:
        return Rotation.of(problem.bytes, cache, self._context.environment)

    def repeater(self, problem: Problem) -> Callable[[Call, list[Pointers]], AbstractContextManager[Work]]:
        """Return what repeats a call. It is the same for every candidate, so none alone is spared the host's time."""
        return self.graph if problem.can_be_captured else _queued

    @contextmanager
    def graph(self, call: Call, sets: list[Pointers]) -> Iterator[Work]:
        stream = self._context.stream.ptr
        with capturing(stream) as capture:
            for pointers in sets:
                call(*pointers)
            capture.finish()
            with instantiated(capture, stream) as executable:
                yield partial(replay, executable, stream)

    def sample(self, work: Work, count: int, before: Work | None = None) -> list[float]:
        return self.samples([work] * count, before)

    def samples(self, works: list[Work], before: Work | None = None) -> list[float]:
        return self.queue(works, before)()

    def queue(self, works: list[Work], before: Work | None = None) -> Callable[[], list[float]]:
        """Queue all the work, so the GPU never waits for the host. Return a function that waits for the µs."""
        events = [self._idle_events.pop() if self._idle_events else cupy.cuda.Event() for _ in range(2 * len(works))]
        pairs = list(zip(events[::2], events[1::2], strict=True))
        for work, (start, stop) in zip(works, pairs, strict=True):
            if before:
                before()
            start.record()
            work()
            stop.record()

        def awaited() -> list[float]:
            self._context.stream.synchronize()
            self._busy_at = time.monotonic()
            self._idle_events += events
            return [1000 * cupy.cuda.get_elapsed_time(start, stop) for start, stop in pairs]

        return awaited

    def warm_clocks(self) -> None:
        """Put the GPU under load. An idle one lowers its clocks, and takes a while to raise them again."""
        if time.monotonic() - self._busy_at >= COOLS_AFTER_S:
            spin = partial(self._context.run, "fma_f32", self._arena.scratch("sink", 8), 500)
            self.sample(spin, 1)  # the first launch may compile
            until = time.monotonic() + WARM_UP_S
            while time.monotonic() < until:
                self.sample(spin, 4)
        self.clock.await_recovery()

    def flush_l2(self) -> None:
        """Flush the L2 by reading, since writing would leave dirty lines for the timed call to pay for."""
        blocks = math.ceil(ROTATION_IN_L2S * self._context.l2_bytes / BYTES_A_BLOCK)
        buffer = self._arena.scratch("flush", blocks * BYTES_A_BLOCK)
        self._context.run("read_only", buffer, self._arena.scratch("sink", 8), blocks=blocks)

    def estimate(self, work: Work) -> float:
        # The first call may load its kernel. The second is queued behind flushes, so the host's time stays out of it.
        work()
        self.flush_l2()
        return max(self.sample(work, 1, self.flush_l2)[0] - LAUNCH_US, 1)

    def _settled(self, work: Work, before: Work | None, long: bool) -> list[float]:
        samples = self.sample(work, LONG_CALL_SAMPLES if long else SAMPLES, before)
        while not long and noise(tuple(samples)) > QUIET and len(samples) < MAX_SAMPLES:
            work()
            samples += self.sample(work, SAMPLES, before)
        return samples


@contextmanager
def _queued(call: Call, sets: list[Pointers]) -> Iterator[Work]:
    """Make the calls back to back without a graph. Where the host is the slower, its pace is what is timed."""

    def work() -> None:
        for pointers in sets:
            call(*pointers)

    yield work
