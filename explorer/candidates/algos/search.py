"""The search for the fastest algo: tiles in the order of a model, then the neighbours of whatever measures well."""

from collections.abc import Sequence
from itertools import islice

from explorer.candidates.algos.configurations import AUTOMATIC, SINGLE, bases, cluster_shapes, variants
from explorer.candidates.algos.faults import known_fault
from explorer.candidates.pruner import Pruner
from explorer.model.algo import Algo, Family
from explorer.model.problem import Problem
from explorer.model.steps import MatmulStep

MAX_CANDIDATES, FEWER_CANDIDATES = 280, 120
FIRST_TILES = 3  # of every algo ID, to see which IDs are worth more
LEADING_TILES, RIVAL_TILES = 80, 12
RIVAL = 1.25  # an ID whose best is within this factor of the leader's
OUTRUN = 1.5
MAX_BASES_ASKED = 256
CLIMBS = ((10, "custom"), (8, "cluster"), (4, "split"), (5, "custom"), (5, "cluster"), (3, "custom"), (3, "cluster"))


class AlgoSearch:
    def __init__(self, pruner: Pruner, most: int = MAX_CANDIDATES) -> None:
        self._pruner, self._rules, self._problem = pruner, pruner.rules, pruner.problem
        self._environment = pruner.device.environment
        self._clusters = cluster_shapes(self._environment)
        self._valid: dict[Algo, bool] = {}
        self._tried, self._most = 0, most
        offer = pruner.noted(pruner.device.offer(self._problem))
        self._suggested = offer.suggested
        self._families = {family.id: family for family in offer.families}
        sm_count = self._pruner.target.sm_count
        self._bases = {
            family.id: [base for _, base in bases(self._problem, family, sm_count, self._rules.split_k)]
            for family in offer.families
        }

    def run(self) -> None:
        self._try(self._suggested)
        if self._rules.exhaustive:
            return self._everything()
        if self._is_outrun():
            return None
        self._try([algo for family in self._families.values() for algo in self._tiles(family, FIRST_TILES)])
        leaders: dict[int, float] = {}
        for algo in self._ranked():
            leaders.setdefault(algo.id, self._pruner.times[algo])
        for place, (number, us) in enumerate(leaders.items()):
            if number in self._families and us <= RIVAL * min(leaders.values()):
                self._try(
                    self._tiles(
                        self._families[number], RIVAL_TILES if place else LEADING_TILES * self._most // MAX_CANDIDATES
                    )
                )
        for count, field in CLIMBS:
            self._try(
                [neighbour for algo in self._leaders(count, field) for neighbour in self._neighbours(algo, field)]
            )
        return None

    def _is_outrun(self) -> bool:
        """Return whether another kind is so far ahead of the heuristic's best that no algo will catch up."""
        pruner = self._pruner
        best_us = min([pruner.default_us, *(pruner.times[algo] for algo in self._ranked()[:1])])
        return pruner.leader_us < best_us and (best_us > OUTRUN * pruner.leader_us or pruner.is_at_ideal(1.15))

    def _everything(self) -> None:
        for family in self._families.values():
            for first in self._tiles(family, len(self._bases[family.id]), asked=len(self._bases[family.id])):
                clusters = (AUTOMATIC,) if first.cluster == AUTOMATIC else self._clusters
                self._try(list(variants(first, family, clusters)))

    def _tiles(self, family: Family, count: int, asked: int = MAX_BASES_ASKED) -> list[Algo]:
        """Return one valid configuration for each of the family's likeliest bases."""
        plain = tuple(shape for shape in self._clusters if shape in (AUTOMATIC, SINGLE))
        found: list[Algo] = []
        remaining = iter(self._bases[family.id][: min(asked, 16 * count)])
        while len(found) < count and (some := list(islice(remaining, count - len(found)))):
            groups = [list(variants(base, family, plain)) for base in some]
            self._allowed([algo for group in groups for algo in group])
            found += [valid[0] for group in groups if (valid := [algo for algo in group if self._valid[algo]])]
        return found

    def _leaders(self, count: int, field: str) -> list[Algo]:
        """Return the fastest few that differ in more than the field to be varied."""
        distinct: dict[Algo, Algo] = {}
        for algo in self._ranked():
            same = {"custom": algo._replace(custom=0, swizzle=0), "cluster": algo._replace(cluster=0)}
            distinct.setdefault(same.get(field, algo._replace(splitk=1, reduction=0)), algo)
        return [algo for algo in distinct.values() if algo.id in self._families][:count]

    def _neighbours(self, algo: Algo, field: str) -> list[Algo]:
        if field == "custom":
            return list(variants(algo, self._families[algo.id], (algo.cluster,)))
        if field == "cluster":
            return [algo._replace(cluster=shape) for shape in self._clusters if shape and algo.cluster != AUTOMATIC]
        alike = (base for base in self._bases[algo.id] if (base.tile, base.stages) == (algo.tile, algo.stages))
        return [algo._replace(splitk=base.splitk, reduction=base.reduction) for base in alike]

    def _ranked(self) -> list[Algo]:
        return self._pruner.ranked(Algo)

    def _try(self, algos: Sequence[Algo]) -> None:
        fresh = [algo for algo in self._allowed(algos) if algo not in self._pruner.times]
        room = len(fresh) if self._rules.exhaustive else max(self._most - self._tried, 0)
        self._tried += len(fresh[:room])
        self._pruner.measure(fresh[:room], on_a_part=True)

    def _allowed(self, algos: Sequence[Algo]) -> list[Algo]:
        new = [algo for algo in dict.fromkeys(algos) if algo not in self._valid]
        safe = [algo for algo in new if is_safe(self._pruner, self._problem, algo)]
        self._valid |= dict.fromkeys(new, False)
        self._valid |= dict.fromkeys(self._pruner.noted(self._pruner.device.accepts(self._problem, safe)).values, True)
        return [algo for algo in dict.fromkeys(algos) if self._valid[algo]]


def is_safe(pruner: Pruner, problem: Problem, algo: Algo) -> bool:
    """Return whether it keeps the problem's precision and the rules, and has no known fault."""
    step = MatmulStep(problem, algo)
    if step.rounds_partial_sums or (step.splits_k and not pruner.rules.split_k):
        return False
    return not known_fault(problem, algo, pruner.device.environment)
