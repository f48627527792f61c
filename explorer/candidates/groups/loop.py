"""A group as one tuned call for each run of equal members. No data moves."""

import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import groupby

from explorer.candidates.algos.kind import AlgoKind
from explorer.candidates.algos.search import FEWER_CANDIDATES, AlgoSearch, is_safe
from explorer.candidates.groups.members import POINTER_BYTES, is_aligned, members_call
from explorer.candidates.kind import RECIPE, Kind
from explorer.candidates.pruner import Pruner
from explorer.candidates.recipes.recipe import InnerPruner
from explorer.model.algo import Algo
from explorer.model.environment import Target
from explorer.model.problem import Problem
from explorer.model.steps import A, B, C, D, MatmulStep, Program

MIN_SHARE = 0.2  # of the group's work: a better algo for less would be lost in the noise of pruning
FLAT_UP_TO = 128  # the n below which a member's time is that of reading its A


@dataclass(frozen=True)
class Loop:
    algos: tuple[Algo, ...]  # one for each call

    @property
    def text(self) -> str:
        return f"loop {zlib.crc32(repr(self.algos).encode()):08x}"

    def on(self, places: list[int], algo: Algo) -> "Loop":
        return Loop(tuple(algo if place in places else old for place, old in enumerate(self.algos)))


class LoopKind(Kind[Loop]):
    name, category, settings, takes_groups = "loop", RECIPE, Loop, True

    def search(self, pruner: Pruner) -> None:
        """Start from the heuristic's algo for each call. Calls of about one size then share a search."""
        calls = [call for _, call in _calls(pruner.problem)]
        firsts = {call: algo for call in dict.fromkeys(calls) if (algo := _first_algo(pruner, call))}
        if len(firsts) < len(set(calls)):
            return
        pruner.measure([Loop(tuple(firsts[call] for call in calls))])
        for places in _worth_tuning(calls):
            for best in pruner.ranked(Loop)[:1]:
                middle = calls[places[len(places) // 2]]
                AlgoSearch(InnerPruner(pruner, middle, partial(best.on, places)), FEWER_CANDIDATES).run()

    def fits(self, problem: Problem, candidate: Loop) -> bool:
        has_all = len(candidate.algos) == len(_calls(problem))
        return is_aligned(problem) and has_all and all(AlgoKind().fits(problem, algo) for algo in candidate.algos)

    def program(self, target: Target, problem: Problem, candidate: Loop) -> Program:
        steps = []
        for (first, call), algo in zip(_calls(problem), candidate.algos, strict=True):
            a, b, c, d = (array.past(POINTER_BYTES * first) for array in (A, B, C, D))
            steps.append(MatmulStep(call, algo, a, b, c, d))
        return Program(tuple(steps))

    def label(self, problem: Problem, candidate: Loop) -> str:
        count = len(candidate.algos)
        return f"cut into a loop of {count} tuned calls" if count > 1 else "make it one batched call"


@lru_cache(maxsize=16)
def _calls(group: Problem) -> tuple[tuple[int, Problem], ...]:
    """Return a call for each run of equal members, with the index of its first member."""
    runs = [list(run) for n, run in groupby(enumerate(group.members), key=lambda member: member[1]) if n]
    return tuple((run[0][0], members_call(group, run[0][1], len(run))) for run in runs)


def _first_algo(pruner: Pruner, call: Problem) -> Algo | None:
    suggested = pruner.noted(pruner.device.offer(call)).suggested
    return next((algo for algo in suggested if is_safe(pruner, call, algo)), None)


def _worth_tuning(calls: list[Problem]) -> list[list[int]]:
    """Return the places of calls whose n is within one power of two, in the order of their n."""
    work, alike = [max(call.n, FLAT_UP_TO) * call.batch for call in calls], defaultdict[int, list[int]](list)
    for place in sorted(range(len(calls)), key=lambda place: calls[place].n):
        alike[(calls[place].n - 1).bit_length()].append(place)
    return [places for places in alike.values() if sum(work[place] for place in places) >= MIN_SHARE * sum(work)]
