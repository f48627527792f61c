"""A problem in pieces: an aligned body and its rim, or a deep k as a batch and a sum."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from explorer.candidates.pruner import Pruner
from explorer.candidates.recipes.finish import can_finish, finish
from explorer.candidates.recipes.recipe import Recipe, RecipeKind, can_rearrange
from explorer.candidates.rounding import round_up
from explorer.candidates.templates import sum_type, unsupported
from explorer.model.environment import Target
from explorer.model.problem import MAX_ALIGNMENT, Problem
from explorer.model.steps import BIAS, SCRATCH, A, B, C, D, MatmulStep, Program

BODY_UNIT, MIN_BODY = 128, 1024
PART_UNIT, MIN_PART, TILE = 64, 512, 128


@dataclass(frozen=True)
class Rim(Recipe):
    side: str = "m"


class RimKind(RecipeKind[Rim]):
    """Multiplies an aligned body and then the rest, for an odd size within aligned leading dimensions."""

    name, settings = "rim", Rim

    def variants(self, pruner: Pruner) -> Iterator[Rim]:
        problem = pruner.problem
        if problem.alignment == MAX_ALIGNMENT and problem.ceiling not in ("f32", "f64"):
            odd = (x for x in "mn" if x in problem.leading_sizes.values() and getattr(problem, x) % 8)
            yield from (Rim(side) for side in odd if getattr(problem, side) > MIN_BODY)

    def fits(self, problem: Problem, candidate: Rim) -> bool:
        return can_rearrange(problem) and candidate.side in ("m", "n") and getattr(problem, candidate.side) > BODY_UNIT

    def main_call(self, problem: Problem, candidate: Rim) -> Problem:
        return _view(problem, **{candidate.side: (getattr(problem, candidate.side) - 1) // BODY_UNIT * BODY_UNIT})

    def program(self, target: Target, problem: Problem, candidate: Rim) -> Program:
        side, body = candidate.side, self.main_call(problem, candidate)
        first = getattr(body, side)
        of_a, of_b, of_d = (first * step for step in problem.steps_along(side))
        rest = _view(problem, **{side: getattr(problem, side) - first}, align=min(problem.align, MAX_ALIGNMENT))
        bias = BIAS.past(first * problem.bias_type.size if side == "m" else 0)
        # Without a workspace the heuristic cannot split k.
        rim = MatmulStep(replace(rest, workspace=0), None, A.past(of_a), B.past(of_b), C.past(of_d), D.past(of_d), bias)
        return Program((MatmulStep(body, candidate.algo), rim))

    def label(self, problem: Problem, candidate: Rim) -> str:
        return f"cut {candidate.side} at {getattr(self.main_call(problem, candidate), candidate.side)}"


@dataclass(frozen=True)
class Parts(Recipe):
    depth: int = MIN_PART  # of each


class PartsKind(RecipeKind[Parts]):
    """Multiplies pieces of k as a batch. The partial sums keep their type, and are added in a fixed order."""

    name, settings = "parts", Parts

    def variants(self, pruner: Pruner) -> Iterator[Parts]:
        problem, sm_count = pruner.problem, pruner.target.sm_count
        tiles = math.ceil(problem.m / TILE) * math.ceil(problem.n / TILE)
        for waves in (1, 4) if not pruner.is_at_ideal(1.15) else ():
            count = waves * sm_count // tiles
            if count >= 8 and problem.k >= count * MIN_PART:
                yield Parts(math.ceil(problem.k / count / PART_UNIT) * PART_UNIT)

    def fits(self, problem: Problem, candidate: Parts) -> bool:
        is_summed = not unsupported(problem) and problem.scale_type == sum_type(problem) and can_finish(problem)
        is_summed = is_summed and problem.align >= sum_type(problem).size  # the main call has one alignment for all
        return (
            is_summed
            and problem.batch == 1
            and candidate.depth % PART_UNIT == 0
            and 0 < 2 * candidate.depth <= problem.k
        )

    def main_call(self, problem: Problem, candidate: Parts) -> Problem:
        (a, b, _), (of_a, of_b, _), wide = problem.matrices, problem.steps_along("k"), sum_type(problem)
        strides = (candidate.depth * step // a.dtype.size for step in (of_a, of_b))
        storage: dict[str, Any] = dict(zip(("stride_a", "stride_b"), strides, strict=True), lda=a.ld, ldb=b.ld)
        return replace(
            problem,
            k=candidate.depth,
            batch=problem.k // candidate.depth,
            **storage,
            ldc=round_up(problem.m, 4),
            stride_c=None,
            api="lt",
            out_dtype=wide.name,
            align=min(problem.align, MAX_ALIGNMENT),
            beta=0,
            epilogue="none",
        )

    def program(self, target: Target, problem: Problem, candidate: Parts) -> Program:
        main = self.main_call(problem, candidate)
        result, done = main.matrices[2], main.batch * main.k
        steps = [MatmulStep(main, candidate.algo, c=SCRATCH, d=SCRATCH, scaled=False)]
        if done < problem.k:
            (of_a, of_b, _), last = (
                problem.steps_along("k"),
                SCRATCH.past(main.batch * result.stride * result.dtype.size),
            )
            rest = _view(main, k=problem.k - done, batch=1)
            steps.append(MatmulStep(rest, None, A.past(done * of_a), B.past(done * of_b), last, last, scaled=False))
        parts = main.batch + len(steps) - 1
        adding = finish(problem, SCRATCH, result._replace(stride=0, batch=1), parts, result.stride)
        return Program((*steps, adding), parts * result.stride * result.dtype.size, cuts_k=True)

    def label(self, problem: Problem, candidate: Parts) -> str:
        return f"cut k into {math.ceil(problem.k / candidate.depth)} parts"


def _view(problem: Problem, **fields: Any) -> Problem:
    """Return a part of the problem, in the same memory."""
    for letter, matrix in zip("abc", problem.matrices, strict=True):
        fields |= {f"ld{letter}": matrix.ld, f"stride_{letter}": matrix.stride}
    return replace(problem, **fields)
