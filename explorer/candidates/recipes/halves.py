"""An odd m is made of two overlapping halves of an aligned size, so that only the result is copied, and not A."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from explorer.candidates.pruner import Pruner
from explorer.candidates.recipes.copies import MAX_WORDS, Copy, copy_step
from explorer.candidates.recipes.pad import LINE, can_pad, word_elements
from explorer.candidates.recipes.recipe import Recipe, RecipeKind
from explorer.candidates.rounding import round_up
from explorer.candidates.templates import column_alignment
from explorer.model.environment import Target
from explorer.model.problem import MAX_ALIGNMENT, Problem
from explorer.model.steps import SCRATCH, D, MatmulStep, Program


@dataclass(frozen=True)
class Halves(Recipe):
    pass


class HalvesKind(RecipeKind[Halves]):
    name, settings = "halves", Halves

    def variants(self, pruner: Pruner) -> Iterator[Halves]:
        problem = pruner.problem
        a, b, _ = problem.matrices
        has_aligned_inputs = column_alignment(problem, a) == column_alignment(problem, b) == MAX_ALIGNMENT
        if problem.ceiling not in ("f32", "f64") and has_aligned_inputs and problem.m % word_elements(problem):
            yield Halves()

    def fits(self, problem: Problem, candidate: Halves) -> bool:
        # Only in a transposed A does the second half begin on a column. A bias cannot differ within a batch.
        if not can_pad(problem) or problem.beta or problem.has_bias or problem.batch > 1 or problem.layout[0] == "N":
            return False
        return _rows(problem) < problem.m and problem.matrices[2].elements < MAX_WORDS

    def main_call(self, problem: Problem, candidate: Halves) -> Problem:
        (a, b, _), rows = problem.matrices, _rows(problem)
        storage = {"lda": a.ld, "ldb": b.ld, "stride_a": (problem.m - rows) * a.ld, "stride_b": 0}
        align = min(problem.align, LINE)
        return replace(problem, m=rows, batch=2, api="lt", ldc=None, stride_c=None, align=align, **storage)  # type: ignore[arg-type]

    def program(self, target: Target, problem: Problem, candidate: Halves) -> Program:
        main, out = self.main_call(problem, candidate), problem.matrices[2]
        halves, size = main.matrices[2], out.dtype.size
        # The rows that both have come from the second alone, or their bits would depend on which is written last.
        parts = ((0, 0, problem.m - main.m), (halves.stride, problem.m - main.m, main.m))
        copies = [
            Copy(
                SCRATCH.past(start * size),
                halves._replace(rows=rows, batch=1),
                D.past(top * size),
                out._replace(rows=rows),
            )
            for start, top, rows in parts
        ]
        return Program((MatmulStep(main, candidate.algo, c=SCRATCH, d=SCRATCH), copy_step(copies)), halves.extent)

    def label(self, problem: Problem, candidate: Halves) -> str:
        return f"two halves of m {_rows(problem)}"


def _rows(problem: Problem) -> int:
    return round_up(-(-problem.m // 2), word_elements(problem))
