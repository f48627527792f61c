"""One generated kernel for a batch of small matrices."""

from explorer.candidates.kind import GENERATED, Kind
from explorer.candidates.pruner import Pruner
from explorer.candidates.small.settings import first_settings, other_banks, other_blocks, other_loads
from explorer.candidates.small.source import Small, declines, fits, launch
from explorer.model.environment import Target
from explorer.model.problem import Problem
from explorer.model.steps import Program

LEADERS = 2


class SmallKind(Kind[Small]):
    name, category, settings = "small", GENERATED, Small
    serves_batch_ranges = True

    def search(self, pruner: Pruner) -> None:
        """Search the tile first, then the matrices a block, their places in the banks, and how they are loaded."""
        problem = pruner.problem
        if declines(problem):
            return
        pruner.measure(first_settings(problem))
        for vary in (other_blocks, other_banks, other_loads):
            if pruner.is_at_ideal(1.03):
                return
            pruner.measure(other for leader in pruner.ranked(Small)[:LEADERS] for other in vary(problem, leader))

    def fits(self, problem: Problem, candidate: Small) -> bool:
        return fits(problem, candidate)

    def program(self, target: Target, problem: Problem, candidate: Small) -> Program:
        return Program((launch(target, problem, candidate),))

    def label(self, problem: Problem, candidate: Small) -> str:
        return f"small-matrix kernel, {candidate.matrices} a block"
