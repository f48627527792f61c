"""Misaligned operands are copied into aligned scratch, where the library's fast kernels can take them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

from explorer.candidates.pruner import Pruner
from explorer.candidates.recipes.copies import MAX_WORDS, Copy, copy_step
from explorer.candidates.recipes.recipe import Recipe, RecipeKind, can_rearrange
from explorer.candidates.rounding import round_up
from explorer.model.environment import Target
from explorer.model.problem import MAX_ALIGNMENT, MAX_SIZE, Matrix, Problem
from explorer.model.steps import BIAS, SCRATCH, A, B, C, D, LaunchStep, MatmulStep, Place, Program

LINE = 128  # in scratch, each matrix and each long column begins on a cache line


@dataclass(frozen=True)
class Pad(Recipe):
    grown: str = ""  # those of m, n and k that are rounded up, with zeros


class PadKind(RecipeKind[Pad]):
    name, settings = "pad", Pad

    def variants(self, pruner: Pruner) -> Iterator[Pad]:
        """Yield the paddings. Some kernels want whole words in a column, and others only aligned columns."""
        problem = pruner.problem
        if problem.ceiling not in ("f32", "f64"):  # without tensor cores the library is as fast on any alignment
            odd = [
                name
                for name in "mnk"
                if name in problem.leading_sizes.values() and getattr(problem, name) % word_elements(problem)
            ]
            yield from (Pad("".join(names)) for count in range(len(odd) + 1) for names in combinations(odd, count))

    def fits(self, problem: Problem, candidate: Pad) -> bool:
        if not can_pad(problem) or not set(candidate.grown) <= set("mnk"):
            return False
        copies = copies_for(problem, self.main_call(problem, candidate))
        return bool(copies) and all(copy.words < MAX_WORDS for copy in copies.values())

    def main_call(self, problem: Problem, candidate: Pad) -> Problem:
        return padded(problem, candidate.grown)

    def program(self, target: Target, problem: Problem, candidate: Pad) -> Program:
        main = self.main_call(problem, candidate)
        copies = copies_for(problem, main)
        a, b, d, bias = (copies[place].target if place in copies else place for place in (A, B, C, BIAS))
        steps: list[LaunchStep | MatmulStep] = []
        if inward := [copy for place, copy in copies.items() if place != C or problem.beta]:
            steps.append(copy_step(inward))
        steps.append(MatmulStep(main, candidate.algo, a, b, d, d if C in copies else D, bias))
        if C in copies:
            steps.append(copy_step([Copy(d, main.matrices[2], D, problem.matrices[2])]))
        return Program(tuple(steps), scratch_for(copies))

    def label(self, problem: Problem, candidate: Pad) -> str:
        main = self.main_call(problem, candidate)
        if candidate.grown:
            return "pad " + ", ".join(f"{name} to {getattr(main, name)}" for name in candidate.grown)
        return "align " + " and ".join(place.slot.name for place in copies_for(problem, main) if place != BIAS)


def can_pad(problem: Problem) -> bool:
    return can_rearrange(problem) and max(problem.m, problem.n, problem.k) <= MAX_SIZE - LINE


def padded(problem: Problem, grown: str) -> Problem:
    """Return the problem with these sizes rounded up, and every operand aligned."""
    sizes: dict[str, Any] = {name: round_up(getattr(problem, name), word_elements(problem)) for name in grown}
    packed = replace(problem, **sizes, lda=None, ldb=None, ldc=None, stride_a=None, stride_b=None, stride_c=None)
    storage: dict[str, Any] = {}
    for letter, given, larger in zip("abc", problem.matrices, packed.matrices, strict=True):
        size = given.dtype.size
        steps = (problem.align, given.ld * size, given.stride * size if problem.batch > 1 else 0)
        if given[:3] == larger[:3] and math.gcd(*steps) % MAX_ALIGNMENT == 0:
            storage |= {f"ld{letter}": given.ld, f"stride_{letter}": given.stride}
        else:
            ld = round_up(larger.rows, (LINE if larger.rows * size > 8 * LINE else MAX_ALIGNMENT) // size)
            storage |= {f"ld{letter}": ld, f"stride_{letter}": ld * larger.cols if given.stride else 0}
    return replace(packed, **storage, align=min(max(problem.align, MAX_ALIGNMENT), LINE))


def copies_for(problem: Problem, main: Problem) -> dict[Place, Copy]:
    """Return a copy into scratch for each operand that the main call cannot take as it lies."""
    operands = list(zip((A, B, C), problem.matrices, main.matrices, strict=True))
    if problem.has_bias:
        operands.append((BIAS, *(Matrix(problem.bias_type, x.m, 1, x.m, 0, 1) for x in (problem, main))))  # type: ignore[arg-type]
    found, offset = {}, 0
    for place, given, wanted in operands:
        is_same = given[:4] == wanted[:4] and (problem.batch == 1 or given.stride == wanted.stride)
        if not is_same or problem.align < MAX_ALIGNMENT:
            found[place] = Copy(place, given, SCRATCH.past(offset), wanted)
            offset += round_up(wanted.extent, LINE)
    return found


def scratch_for(copies: dict[Place, Copy]) -> int:
    return max((copy.target.offset + copy.wanted.extent for copy in copies.values()), default=0)


def word_elements(problem: Problem) -> int:
    """Return the multiple to which a size is aligned for all the operands."""
    return MAX_ALIGNMENT // min(matrix.dtype.size for matrix in problem.matrices)
