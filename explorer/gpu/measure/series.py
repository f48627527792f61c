"""Small default calls, timed in a row: the host makes one point's graph while the GPU replays the last one's."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING

from explorer.gpu.measure.replays import QUIET, SAMPLES
from explorer.model.measurements import Timing
from explorer.model.trial import Trial

if TYPE_CHECKING:
    from explorer.gpu.context import Context
    from explorer.gpu.measure.timer import Timer
    from explorer.gpu.operands import Arena

MAX_FLOPS, MAX_BYTES = 2e9, 256e6  # beside a larger call the host's time is nothing
MAX_CALLS = 48  # with longer graphs in a series, its times moved by up to 5% between runs


class Series:
    def __init__(self, context: "Context", arena: "Arena", timer: "Timer", beat: Callable[[int], None]) -> None:
        self._context, self._arena, self._timer, self._beat = context, arena, timer, beat
        self._keeps_the_clock = True

    def time(self, trials: Sequence[Trial], cache: str, max_s: float) -> list[Timing]:
        """Time the first trials in order for about `max_s`, as long as they suit a series. There may be none."""
        small = list(takewhile(_is_small, trials))
        if len(small) < 2 or not self._keeps_the_clock:
            return []
        began, timer = time.perf_counter(), self._timer
        timer.warm_clocks()
        if not (calls := self._lengths(small, cache, max_s)):
            return []
        queued = [self._queue(trial, cache, count) for trial, count in zip(small, calls, strict=False)]
        timings = [read() for read in queued]
        steady = list(takewhile(lambda each: not timer.clock.is_held_down(each.sm_mhz), timings))
        self._keeps_the_clock = len(steady) == len(timings)  # a load without pauses may meet the power limit
        seconds = round((time.perf_counter() - began) / len(timings), 5)
        for position, (trial, timing) in enumerate(zip(small, steady, strict=False)):
            is_long_enough = timer.rotation(trial.problem, cache).is_enough(timing.calls, min(timing.samples_us))
            if not is_long_enough or timing.noise > QUIET:
                self._beat(position)
                steady[position] = timer.time(trial, cache)
        return [replace(each, seconds=each.seconds + seconds) for each in steady]

    def _lengths(self, trials: list[Trial], cache: str, max_s: float) -> list[int]:
        """Return each replay's calls. Every call is awaited here, so that a crash belongs to its own point."""
        found, left_us = [], 1e6 * max_s
        for position, trial in enumerate(trials):
            self._beat(position)
            rotation = self._timer.rotation(trial.problem, cache)
            operands = self._arena.random(trial.problem, rotation.sets)
            with self._context.prepared(trial, operands.extras) as call:
                estimate = self._timer.estimate(partial(call, *operands.sets[0]))
            if (calls := rotation.calls(estimate)) > MAX_CALLS:
                break
            found.append(calls)
            if (left_us := left_us - SAMPLES * calls * estimate) < 0:
                break
        return found

    def _queue(self, trial: Trial, cache: str, calls: int) -> Callable[[], Timing]:
        timer, rotation = self._timer, self._timer.rotation(trial.problem, cache)
        operands = self._arena.random(trial.problem, rotation.sets)
        flush = timer.flush_l2 if rotation.needs_flush(calls) else None
        with self._context.prepared(trial, operands.extras) as call, timer.graph(call, operands.in_turn(calls)) as work:
            if not flush:
                work()  # leaves the L2 as a sample does
            samples, mhz = timer.queue([work] * SAMPLES, flush), self._context.queue_count()
        return lambda: timer.clock.timing(samples(), calls, counted=mhz)


def _is_small(trial: Trial) -> bool:
    problem = trial.problem
    is_plain = trial.candidate is None and problem.can_be_captured
    return is_plain and problem.flops <= MAX_FLOPS and problem.bytes <= MAX_BYTES
