"""The configurations of each algo ID, the likeliest first. The library says which of them are valid."""

from collections.abc import Callable, Iterator
from itertools import islice, product, zip_longest
from typing import NamedTuple

from explorer.candidates.algos.faults import known_fault
from explorer.candidates.algos.tiles import cost, useful_splits
from explorer.model.algo import CLUSTERS, Algo, Family
from explorer.model.environment import Environment
from explorer.model.problem import Problem
from explorer.model.steps import IN_COMPUTE_TYPE

# One ID claims 262,143 custom options. Those that name distinct kernels are among the first few.
MAX_CUSTOM_OPTIONS = 16
# Another claims 95,000 configurations and has no valid one.
MAX_REFUSALS_IN_A_ROW = 3000
TILES_AT_ONCE = 16
HOPELESS_SPLIT = 1.5  # times the modelled cost of the best unsplit tile

AUTOMATIC, SINGLE = 0, 2  # cluster shapes
_NO_TILE = (32, 32)  # for the model, where a kernel does not state one


class Listing(NamedTuple):
    algos: list[Algo]
    capped: bool  # there are more, or there may be


def bases(problem: Problem, family: Family, sm_count: int, split_k: bool = True) -> list[tuple[float, Algo]]:
    """Return each tile, stage count and split with its modelled cost, cheapest first.

    Split and unsplit ones take turns, since the model knows least about which of the two kinds wins.
    """
    found = []
    for tile, shape in family.tiles or ((0, None),):
        shape = shape or _NO_TILE
        can_split = split_k and family.split_k and family.reductions & IN_COMPUTE_TYPE
        for split in [1, *(useful_splits(problem, shape, sm_count) if can_split else ())]:
            clocks = cost(problem, shape, sm_count, split)
            base = Algo(family.id, tile, split, IN_COMPUTE_TYPE if split > 1 else 0)
            found += [(clocks, base._replace(stages=stages)) for stages in family.stages or (0,)]
    whole, parts = (sorted(each for each in found if (each[1].splitk > 1) == split) for split in (False, True))
    parts = [each for each in parts if each[0] < HOPELESS_SPLIT * whole[0][0]]
    return [each for pair in zip_longest(whole, parts) for each in sorted(filter(None, pair))]


def variants(base: Algo, family: Family, clusters: tuple[int, ...]) -> Iterator[Algo]:
    """Yield the base with each cluster shape, swizzle and custom option."""
    customs = range(min(family.custom_options, MAX_CUSTOM_OPTIONS))
    for cluster, swizzle, custom in product(clusters, range(family.swizzles), customs):
        yield base._replace(cluster=cluster, swizzle=swizzle, custom=custom)


def cluster_shapes(environment: Environment) -> tuple[int, ...]:
    """Return the cluster shapes to try. Clusters came with compute capability 9.0."""
    has_clusters = environment.target.architecture >= 90
    return (AUTOMATIC, *CLUSTERS) if has_clusters else (AUTOMATIC,)


def listing(
    problem: Problem, family: Family, environment: Environment, accepts: Callable[[Algo], bool], cap: int
) -> Listing:
    """Return up to `cap` valid configurations, spread over the likeliest tiles."""
    refusals = 0

    def valid(base: Algo) -> Iterator[Algo]:
        nonlocal refusals
        automatic = False
        for algo in variants(base, family, cluster_shapes(environment)):
            # A kernel that takes the automatic shape has no clusters: it would only be listed again for each shape.
            if refusals > MAX_REFUSALS_IN_A_ROW or (automatic and algo.cluster != AUTOMATIC):
                return
            refusals += 1
            if not known_fault(problem, algo, environment) and accepts(algo):
                refusals, automatic = 0, algo.cluster == AUTOMATIC
                yield algo

    ranked = bases(problem, family, problem.sm_count or environment.sm_count)
    algos = list(islice(_in_turns(valid(base) for _, base in ranked), cap + 1))
    return Listing(algos[:cap], len(algos) > cap or (bool(algos) and refusals > MAX_REFUSALS_IN_A_ROW))


def _in_turns(sources: Iterator[Iterator[Algo]]) -> Iterator[Algo]:
    """Yield one algo from each of the first few sources in turn; as one runs dry the next takes its place."""
    active = list(islice(sources, TILES_AT_ONCE))
    while active:
        source = active.pop(0)
        if (algo := next(source, None)) is None:
            active = [*islice(sources, 1), *active]
        else:
            yield algo
            active.append(source)
