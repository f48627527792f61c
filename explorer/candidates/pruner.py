"""Short, noisy times of the candidates for one problem, by which every kind steers its search."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from explorer.model.device import TuningDevice
from explorer.model.measurements import LAUNCH_US, OK, Answer
from explorer.model.problem import Problem
from explorer.model.rules import Rules
from explorer.model.trial import Candidate, Trial

S = TypeVar("S", bound=Candidate)
A = TypeVar("A", bound=Answer)

PART_US, MIN_PART_BATCH = 150, 4096


class Pruner:
    def __init__(
        self,
        device: TuningDevice,
        problem: Problem,
        rules: Rules,
        default_us: float,
        floor_us: float = math.nan,
        allows: Callable[[Candidate], bool] = lambda _: True,
        has_time: Callable[[], bool] = lambda: True,
    ) -> None:
        self.device, self.problem, self.rules, self._allows = device, problem, rules, allows
        self.default_us, self.floor_us = default_us, floor_us
        self._has_time, self.was_cut_short = has_time, False
        whole = device.environment.target
        self.target = whole._replace(sm_count=problem.sm_count or whole.sm_count)  # of the SMs that the call may use
        self.times: dict[Candidate, float] = {}  # infinite if it failed to run
        self.is_brief = False  # little can be gained, so the search does not refine its first results
        self.transient_failures: list[Answer] = []  # what went wrong for a cause that may pass

    def measure(self, candidates: Iterable[Candidate], on_a_part: bool = False) -> None:
        """Time each candidate that has not been timed yet.

        A bad algo runs a hundred times as long as a good one. Over many waves time is proportional to the batch, so
        `on_a_part` times a long call on some of it.
        """
        fresh = [each for each in dict.fromkeys(candidates) if each not in self.times and self._allows(each)]
        if fresh and not self._has_time():
            self.was_cut_short = True
            return
        problem = self.problem
        part = max(int(problem.batch * PART_US / self.default_us), MIN_PART_BATCH)
        if on_a_part and 2 * part <= problem.batch:
            problem = replace(problem, batch=part)
        share = problem.batch / self.problem.batch
        trials = [Trial(problem, each) for each in fresh]
        timings = self.device.time_roughly(trials, self.rules.cache, share * self.default_us, share * self.leader_us)
        for candidate, timing in zip(fresh, timings, strict=True):
            self.times[candidate] = timing.us / share if self.noted(timing).status == OK else math.inf

    def noted(self, answer: A) -> A:
        if answer.is_transient:
            self.transient_failures.append(answer)
        return answer

    @property
    def leader_us(self) -> float:
        return min([self.default_us, *self.times.values()])

    def is_at_ideal(self, within: float = 1) -> bool:
        """Return whether the leader leaves nothing to win. With a hot L2 a call can beat the memory's floor."""
        is_bounded = self.rules.cache == "cold" and not self.rules.exhaustive
        return is_bounded and self.leader_us <= within * (self.floor_us + LAUNCH_US)

    def ranked(self, settings: type[S]) -> list[S]:
        """Return the candidates of one kind that ran, the fastest first."""
        ran = (each for each, us in self.times.items() if type(each) is settings and us < math.inf)
        return sorted(ran, key=self.times.__getitem__)


class DryRun(Pruner):
    """Notes what a search would begin with, and measures nothing."""

    def __init__(self, pruner: Pruner) -> None:
        super().__init__(pruner.device, pruner.problem, pruner.rules, pruner.default_us, pruner.floor_us)
        self.times, self.trials = pruner.times, list[Trial]()

    def measure(self, candidates: Iterable[Candidate], on_a_part: bool = False) -> None:
        self.trials += [Trial(self.problem, each) for each in candidates]
