"""Times the candidates for one problem: roughly, to prune many, or in an interleaved benchmark of a few."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from explorer.candidates.kinds import program_of
from explorer.gpu.context import Context
from explorer.gpu.graphs import capturing
from explorer.gpu.measure.replays import TARGET_US
from explorer.gpu.measure.timer import LAUNCH_US, LONG_CALL_US, Timer
from explorer.gpu.operands import Arena
from explorer.model.measurements import Timing
from explorer.model.problem import Problem
from explorer.model.trial import Candidate, Trial

ROUGH_US, MAX_ROUGH_CALLS = 200, 32
ABANDON_FACTOR, ABANDON_SLACK_US = 2, 25  # a lone call on a flushed L2 also fetches its code
FAR_SLOWER = 4
INTERLEAVED_US, MIN_ROUNDS = 60_000, 5  # long calls get fewer rounds


class Benchmarks:
    def __init__(self, context: Context, arena: Arena, timer: Timer) -> None:
        self._context, self._arena, self._timer = context, arena, timer

    def time_roughly(self, trial: Trial, cache: str, default_us: float, leader_us: float) -> Timing:
        """Take one short sample. Every candidate gets as many calls, so all bear the graph's start alike."""
        timer, calls = self._timer, min(math.ceil(ROUGH_US / default_us), MAX_ROUGH_CALLS)
        operands = self._arena.random(trial.problem, calls if cache == "cold" else 1)
        with self._context.prepared(trial, operands.extras) as call:
            with capturing(self._context.stream.ptr):
                call(*operands.sets[0])  # loads the kernel and runs nothing, so a very bad one runs only once
            if trial.candidate and program_of(self._context.environment.target, trial.problem, trial.candidate).scratch:
                call(*operands.sets[0])  # the pool grows, which can take milliseconds
            timer.warm_clocks()
            timer.flush_l2()
            (once,) = timer.sample(partial(call, *operands.sets[0]), 1, timer.flush_l2)
            max_us = min(ABANDON_FACTOR * leader_us + ABANDON_SLACK_US, LONG_CALL_US)
            if max_us < once < LONG_CALL_US:  # an eager call's time holds the host's too, if that outlasts the flushes
                with timer.graph(call, [operands.sets[0]]) as work:
                    once = min(timer.sample(work, 2, timer.flush_l2))
            if once > max_us:
                return Timing((once - LAUNCH_US,), 1, "rough")
            with timer.repeater(trial.problem)(call, operands.in_turn(calls)) as work:
                best = min(timer.sample(work, 3, timer.flush_l2 if cache == "cold" else None))
        return Timing((best / calls,), calls, "rough")

    def time_interleaved(
        self, problem: Problem, candidates: Sequence[Candidate | None], cache: str, rounds: int
    ) -> list[Timing]:
        """Time candidates in turns. Each round begins with another, so drifting clocks fall on all alike."""
        timer, rotation = self._timer, self._timer.rotation(problem, cache)
        pace = timer.time(Trial(problem, candidates[-1]), cache)
        usual = rotation.whole_turns(pace.us)  # a rival may be fast where this one is slow
        operands = self._arena.random(problem, rotation.sets)
        with ExitStack() as stack:
            works, calls, round_us = [], [], 0.0
            for candidate in candidates:
                call = stack.enter_context(self._context.prepared(Trial(problem, candidate), operands.extras))
                us = timer.estimate(partial(call, *operands.sets[0]))
                # Close rivals get equal replays. One that is far slower would only waste time in so many calls.
                far = us > FAR_SLOWER * pace.us + ABANDON_SLACK_US
                calls.append(min(math.ceil(TARGET_US / us), usual) if far else usual)
                works.append(stack.enter_context(timer.repeater(problem)(call, operands.in_turn(calls[-1]))))
                round_us += calls[-1] * (us if far else pace.us)
            for work in works:
                work()
            rounds = min(rounds, max(int(INTERLEAVED_US / round_us), MIN_ROUNDS))
            order = [(first + i) % len(candidates) for first in range(rounds) for i in range(len(candidates))]
            before = timer.flush_l2 if any(map(rotation.needs_flush, calls)) else None
            measured = list(zip(order, timer.samples([works[index] for index in order], before), strict=True))
        return [
            Timing(tuple(round(us / count, 3) for whose, us in measured if whose == index), count)
            for index, count in enumerate(calls)
        ]
