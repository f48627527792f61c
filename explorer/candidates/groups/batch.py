"""A group as one batched call, with each member's B and C copied into scratch and padded to the largest n."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from explorer.candidates.groups.members import POINTER_BYTES, is_aligned, members_call
from explorer.candidates.pruner import Pruner
from explorer.candidates.recipes.recipe import Recipe, RecipeKind
from explorer.candidates.rounding import round_up
from explorer.candidates.templates import kernel_source
from explorer.model.environment import Target
from explorer.model.problem import FULL_ALIGNMENT, Problem
from explorer.model.steps import SCRATCH, A, B, C, Count, D, LaunchStep, MatmulStep, Place, Program

THREADS, WORDS_A_BLOCK, WORD = 256, 1024, 16
MAX_BYTES = 1 << 34  # of one member, whose words the kernels count in 32 bits


@dataclass(frozen=True)
class Batch(Recipe):
    pass


class BatchKind(RecipeKind[Batch]):
    name, settings, takes_groups = "batch", Batch, True

    def variants(self, pruner: Pruner) -> Iterator[Batch]:
        if len(set(pruner.problem.members) - {0}) > 1:  # else the loop is such a batch, without the copies
            yield Batch()

    def fits(self, problem: Problem, candidate: Batch) -> bool:
        _, b, d = self.main_call(problem, candidate).matrices
        has_whole_words = d.rows * d.dtype.size % WORD == 0
        return is_aligned(problem) and has_whole_words and max(x.stride * x.dtype.size for x in (b, d)) < MAX_BYTES

    def main_call(self, problem: Problem, candidate: Batch) -> Problem:
        sizes = [n for n in problem.members if n]
        return replace(members_call(problem, max(sizes), len(sizes)), ldb=None, ldc=None)

    def program(self, target: Target, problem: Problem, candidate: Batch) -> Program:
        """Lay out three arrays of pointers, the padded Bs and the padded results in scratch, and return the steps."""
        main = self.main_call(problem, candidate)
        array = round_up(POINTER_BYTES * main.batch, FULL_ALIGNMENT)
        to_a, to_b, to_d, of_b = (SCRATCH.past(number * array) for number in range(4))
        of_d = of_b.past(round_up(main.matrices[1].extent, FULL_ALIGNMENT))
        steps = (
            _copy(problem, main, "pad", a=A, b=B, c=C, to_a=to_a, to_b=to_b, to_d=to_d, of_b=of_b, of_d=of_d),
            MatmulStep(main, candidate.algo, to_a, to_b, to_d, to_d),
            _copy(problem, main, "trim", of_d=of_d, d=D),
        )
        return Program(steps, of_d.offset + main.matrices[2].extent)

    def label(self, problem: Problem, candidate: Batch) -> str:
        return f"pad every member to n {max(problem.members)}"


def _copy(group: Problem, main: Problem, function: str, **places: Place) -> LaunchStep:
    taken = {place: n for place, n in enumerate(group.members) if n}
    members: dict[str, int | str] = {"widest": main.n, "has_c": group.beta != 0, "threads": THREADS}
    for name, values in (("Places", taken.keys()), ("Sizes", taken.values())):
        members[name] = f"List<{', '.join(map(str, values))}>"
    words = [x.rows * x.dtype.size // WORD for x in group.matrices[1:]]
    for name, matrix, length in zip("BD", group.matrices[1:], words, strict=True):
        members[name] = f"Columns<{length}, {matrix.ld * matrix.dtype.size // WORD}>"
    parameters = ", ".join(f"void *{name}" for name in places)
    kernel = kernel_source(f"{function}_members", "groups/batch.cuh", members, (THREADS, 1), parameters, function)
    grid = (Count(max(words) * main.n, WORDS_A_BLOCK), Count(main.batch))
    return LaunchStep(kernel, grid, THREADS, 0, tuple(places.values()))
