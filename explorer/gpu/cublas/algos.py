"""Asks cuBLASLt which algos it accepts for a problem, and which kernels they are."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from explorer.candidates.algos.configurations import listing
from explorer.candidates.algos.faults import known_fault
from explorer.gpu.cublas.calls import LIBRARY_ERRORS, Library
from explorer.gpu.cublas.lt import Description, fields_of
from explorer.gpu.cublas.probe import Prober
from explorer.gpu.operands import UNALLOCATED_EXTRAS
from explorer.gpu.picks import PickError
from explorer.model.algo import Algo
from explorer.model.environment import Environment
from explorer.model.measurements import Candidates, ListedAlgo, Offer, Several, signature
from explorer.model.problem import Problem
from explorer.model.trial import Trial

HEURISTIC_RESULTS = 32  # it gives 8, however many are asked for


class Algos:
    def __init__(self, library: Library, prober: Prober, environment: Environment) -> None:
        self._library, self._prober, self._environment = library, prober, environment

    @contextmanager
    def _described(self, problem: Problem) -> Iterator[Description]:
        with ExitStack() as stack:
            yield Description(self._library.lt_handle, problem, stack, UNALLOCATED_EXTRAS)

    def offer(self, problem: Problem) -> Offer:
        with self._described(problem) as description:
            suggested = tuple(fields_of(struct) for struct in description.heuristic(HEURISTIC_RESULTS))
            return Offer(tuple(description.families()), suggested)

    def accepts(self, problem: Problem, algos: Sequence[Algo]) -> Several:
        with self._described(problem) as description:
            return Several(tuple(algo for algo in algos if _needs(description, algo) >= 0))

    def candidates(self, problem: Problem, cap: int) -> Candidates:
        offer = self.offer(problem)
        suggested = offer.suggested
        with self._described(problem) as description:
            ranks = {algo: rank for rank, algo in reversed(list(enumerate(suggested, 1)))}
            listings = {
                family.id: listing(problem, family, self._environment, lambda algo: _needs(description, algo) >= 0, cap)
                for family in offer.families
            }
            safe = [algo for algo in suggested if not known_fault(problem, algo, self._environment)]
            algos = dict.fromkeys([*safe, *(algo for each in listings.values() for algo in each.algos)])
            found = tuple(self._candidate(description, algo, ranks.get(algo, 0)) for algo in algos)
        return Candidates(found, tuple(number for number, each in listings.items() if each.capped))

    def _candidate(self, description: Description, algo: Algo, rank: int) -> ListedAlgo:
        """Describe an algo. One that passes the check and fails to launch has no kernel, and timing it tells why."""
        names = []
        with suppress(PickError):
            names = [launch.kernel for launch in self._prober.launches(Trial(description.problem, algo))]
        return ListedAlgo(algo, signature(names), len(names), max(_needs(description, algo), 0), rank)


def _needs(description: Description, algo: Algo) -> int:
    """Return the algo's workspace in bytes, or -1 if it does not fit the problem."""
    try:
        return description.workspace_for(description.build(algo))
    except LIBRARY_ERRORS:
        return -1
