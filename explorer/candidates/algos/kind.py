"""One cuBLASLt call with a chosen algo."""

from explorer.candidates.algos.search import FEWER_CANDIDATES, MAX_CANDIDATES, AlgoSearch
from explorer.candidates.kind import ALGO, Kind
from explorer.candidates.pruner import Pruner
from explorer.model.algo import Algo
from explorer.model.environment import Target
from explorer.model.problem import MAX_SIZE, Problem
from explorer.model.steps import MatmulStep, Program


class AlgoKind(Kind[Algo]):
    name, category, settings = "algo", ALGO, Algo

    def search(self, pruner: Pruner) -> None:
        AlgoSearch(pruner, FEWER_CANDIDATES if pruner.is_brief else MAX_CANDIDATES).run()

    def fits(self, problem: Problem, candidate: Algo) -> bool:
        """Return whether the settings are sane. The library's own check follows wherever the algo is to run."""
        return all(abs(field) <= MAX_SIZE for field in candidate)

    def program(self, target: Target, problem: Problem, candidate: Algo) -> Program:
        return Program((MatmulStep(problem, candidate),))

    def label(self, problem: Problem, candidate: Algo) -> str:
        return f"algo {candidate.text}"

    def plain_algo(self, candidate: Algo) -> Algo:
        return candidate
