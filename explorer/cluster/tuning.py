"""Tuning over a pool. One problem is one piece, so its candidates and its default call race on one GPU."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain

from explorer.cluster.device import cut
from explorer.cluster.pool import Pool
from explorer.model.device import TuningDevice
from explorer.model.problem import Problem
from explorer.model.rules import Rules
from explorer.model.trial import Candidate
from explorer.model.workload import Use
from explorer.plans.values import Entry
from explorer.tune.one_algo import one_algo
from explorer.tune.tuner import Tuner

Finalists = dict[Problem, list[Candidate]]

BASELINES_A_PIECE = 16


class PooledTuner:
    def __init__(self, pool: Pool, rules: Rules) -> None:
        self._pool, self._rules = pool, rules
        self._finalists: Finalists = {}

    def baselines(self, uses: list[Use]) -> Iterator[Entry]:
        return chain.from_iterable(self._pool.map(partial(_baselines, self._rules), cut(uses, BASELINES_A_PIECE)))

    def tunings(self, entries: list[Entry]) -> Iterator[Entry]:
        for tuned, finalists in self._pool.map(partial(_tune, self._rules), entries):
            self._finalists |= finalists
            yield tuned

    def one_algo(self, axis: list[Entry]) -> tuple[list[Entry], str]:
        finalists = {entry.problem: self._finalists.get(entry.problem, []) for entry in axis}
        return next(self._pool.map(partial(_one_algo, self._rules, finalists), [axis]))


# Kept from task to task, with the ceilings that it has measured.
_tuner: Callable[..., Tuner] = lru_cache(maxsize=1)(Tuner)


def _baselines(rules: Rules, device: TuningDevice, uses: Sequence[Use]) -> list[Entry]:
    return [_tuner(device, rules).baseline(use) for use in uses]


def _tune(rules: Rules, device: TuningDevice, entry: Entry) -> tuple[Entry, Finalists]:
    tuner = _tuner(device, rules)
    return tuner.tune(entry), {entry.problem: tuner.finalists.pop(entry.problem, [])}


def _one_algo(rules: Rules, finalists: Finalists, device: TuningDevice, axis: list[Entry]) -> tuple[list[Entry], str]:
    tuner = _tuner(device, rules)
    tuner.finalists |= finalists
    return one_algo(tuner, axis)
