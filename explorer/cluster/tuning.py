"""Tuning over a pool. One problem or axis is one piece, so one GPU times its candidates and its default call."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain

from explorer.cluster.device import cut
from explorer.cluster.pool import Pool
from explorer.model.device import TuningDevice
from explorer.model.problem import Problem
from explorer.model.rules import Rules
from explorer.model.trial import Candidate
from explorer.plans.values import Entry
from explorer.tune.attempts import Attempt
from explorer.tune.one_algo import one_algo
from explorer.tune.task import Task, baselines, tunings
from explorer.tune.tuner import Tuner

Finalists = dict[Problem, list[Candidate]]

BASELINES_A_PIECE = 16


class PooledTuner:
    def __init__(self, pool: Pool, rules: Rules) -> None:
        self._pool, self._rules = pool, rules
        self._finalists: Finalists = {}
        self.attempts: list[Attempt] = []

    def baselines(self, entries: list[Entry]) -> Iterator[Entry]:
        return chain.from_iterable(self._pool.map(partial(_baselines, self._rules), cut(entries, BASELINES_A_PIECE)))

    def tunings(self, tasks: list[Task]) -> Iterator[list[Entry]]:
        for tuned, finalists, attempts in self._pool.map(partial(_tune, self._rules), tasks):
            self._finalists |= finalists
            self.attempts += attempts
            yield tuned

    def one_algo(self, axis: list[Entry]) -> tuple[list[Entry], str]:
        finalists = {entry.problem: self._finalists.get(entry.problem, []) for entry in axis}
        return next(self._pool.map(partial(_one_algo, self._rules, finalists), [axis]))


# Kept from task to task, with the ceilings that it has measured.
_tuner: Callable[..., Tuner] = lru_cache(maxsize=1)(Tuner)


def _baselines(rules: Rules, device: TuningDevice, entries: Sequence[Entry]) -> list[Entry]:
    return list(baselines(_tuner(device, rules), entries))


def _tune(rules: Rules, device: TuningDevice, task: Task) -> tuple[list[Entry], Finalists, list[Attempt]]:
    tuner = _tuner(device, rules)
    tuner.finalists = {}
    tuner.attempts.clear()
    return next(tunings(tuner, [task])), tuner.finalists, list(tuner.attempts)


def _one_algo(rules: Rules, finalists: Finalists, device: TuningDevice, axis: list[Entry]) -> tuple[list[Entry], str]:
    tuner = _tuner(device, rules)
    tuner.finalists |= finalists
    return one_algo(tuner, axis)
