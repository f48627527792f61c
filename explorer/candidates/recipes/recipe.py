"""What the recipes share: each wraps one main call of cuBLASLt, whose algo is tuned inside it."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from explorer.candidates.algos.search import FEWER_CANDIDATES, AlgoSearch
from explorer.candidates.kind import RECIPE, Kind
from explorer.candidates.pruner import Pruner
from explorer.model.algo import Algo
from explorer.model.problem import DOT_APIS, GRADIENTS, Problem
from explorer.model.steps import MatmulStep
from explorer.model.trial import Candidate

FIRST_ALGOS = 2
PROMISING = 1.15  # of the leader's time: a better algo may make up so much


@dataclass(frozen=True, kw_only=True)
class Recipe:
    algo: Algo | None = None  # of its main call; None is the heuristic's first

    @property
    def text(self) -> str:
        own = [str(value) for name, value in vars(self).items() if name != "algo"]
        return " ".join([type(self).__name__.lower(), *own, self.algo.text if self.algo else "heuristic"])

    def on(self, algo: Algo) -> Self:
        return replace(self, algo=algo)


R = TypeVar("R", bound=Recipe)


class RecipeKind(Kind[R]):
    category = RECIPE

    @abstractmethod
    def variants(self, pruner: Pruner) -> Iterable[R]:
        """Return the recipe's variants that may pay, without an algo. They need not fit."""

    @abstractmethod
    def main_call(self, problem: Problem, candidate: R) -> Problem: ...

    def search(self, pruner: Pruner) -> None:
        problem = pruner.problem
        if problem.api in ("pointer-array", *DOT_APIS) or pruner.is_at_ideal():
            return
        first = []
        for variant in (each for each in self.variants(pruner) if self.fits(problem, each)):
            main = self.main_call(problem, variant)
            offered = pruner.noted(pruner.device.offer(main)).suggested
            safe = [algo for algo in offered if not MatmulStep(main, algo).rounds_partial_sums]
            first += [variant.on(algo) for algo in safe[:FIRST_ALGOS]]
        pruner.measure(first)
        for best in pruner.ranked(self.settings)[:1]:
            if pruner.times[best] <= PROMISING * pruner.leader_us and not pruner.is_brief:
                AlgoSearch(InnerPruner(pruner, self.main_call(problem, best), best.on), FEWER_CANDIDATES).run()


def can_rearrange(problem: Problem) -> bool:
    """Return whether its matrices can be cut, joined or copied: not behind pointers, nor with scales or gradients."""
    has_one_scale = set(problem.scalings) <= {"none", "tensor"}
    return not problem.is_indirect and has_one_scale and problem.epilogue not in GRADIENTS


class InnerPruner(Pruner):
    """Shows a search only a recipe's main call, but times each candidate within the whole recipe."""

    def __init__(self, outer: Pruner, problem: Problem, wrap: Callable[[Any], Candidate]) -> None:
        super().__init__(outer.device, problem, outer.rules, outer.default_us, outer.floor_us)
        self._outer, self._wrap, self.transient_failures = outer, wrap, outer.transient_failures

    def measure(self, candidates: Iterable[Candidate], on_a_part: bool = False) -> None:
        wrapped = {each: self._wrap(each) for each in candidates}
        self._outer.measure(wrapped.values())
        self.times |= {each: self._outer.times[x] for each, x in wrapped.items() if x in self._outer.times}

    @property
    def leader_us(self) -> float:
        return self._outer.leader_us
