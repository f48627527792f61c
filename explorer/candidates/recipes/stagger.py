"""A result with an odd leading dimension is written where it lies by the library's aligned kernels.

Every eighth column of 16-bit elements begins equally far into a word. So the columns are dealt into a batch of eight
GEMMs, each of which begins at the first row that is aligned for it. The few rows above and below go through scratch.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from explorer.candidates.pruner import Pruner
from explorer.candidates.recipes.copies import MAX_WORDS, Copy, copy_step
from explorer.candidates.recipes.pad import LINE, can_pad, copies_for, padded, scratch_for
from explorer.candidates.recipes.recipe import Recipe, RecipeKind
from explorer.candidates.rounding import round_up
from explorer.model.environment import Target
from explorer.model.problem import MAX_ALIGNMENT, MAX_SIZE, Problem
from explorer.model.steps import SCRATCH, A, B, C, D, LaunchStep, MatmulStep, Place, Program

MIN_BYTES = 4 << 20  # a smaller result is copied sooner than two more steps are launched


@dataclass(frozen=True)
class Stagger(Recipe):
    pass


class _Stairs(NamedTuple):
    sets: int  # of columns: the GEMMs in the batch
    step: int  # each begins so many rows below the one before
    rows: int  # of each
    rim: int  # so many rows at the top and at the bottom hold all the rest


class StaggerKind(RecipeKind[Stagger]):
    name, settings = "stagger", Stagger

    def variants(self, pruner: Pruner) -> Iterator[Stagger]:
        if pruner.problem.ceiling not in ("f32", "f64") and pruner.problem.matrices[2].extent >= MIN_BYTES:
            yield Stagger()

    def fits(self, problem: Problem, candidate: Stagger) -> bool:
        # The rim is written twice, so C must not count; and a bias cannot differ within a batch.
        if not can_pad(problem) or problem.beta or problem.has_bias or problem.batch > 1:
            return False
        if problem.layout not in ("TN", "CN") or problem.align < MAX_ALIGNMENT:
            return False
        stairs, inner = _stairs(problem), _with_aligned_inputs(problem)
        return (
            1 < stairs.sets <= problem.n
            and problem.m >= 2 * stairs.rim
            and stairs.sets * max(matrix.ld for matrix in inner.matrices) <= MAX_SIZE
            and stairs.rim * problem.n < MAX_WORDS
            and all(copy.words < MAX_WORDS for copy in copies_for(problem, inner).values())
        )

    def main_call(self, problem: Problem, candidate: Stagger) -> Problem:
        stairs, inner = _stairs(problem), _with_aligned_inputs(problem)
        a, b, d = inner.matrices
        return replace(
            inner,
            m=stairs.rows,
            n=problem.n // stairs.sets,
            batch=stairs.sets,
            api="lt",
            lda=a.ld,
            ldb=stairs.sets * b.ld,
            ldc=stairs.sets * d.ld,
            stride_a=stairs.step * a.ld,
            stride_b=b.ld,
            stride_c=d.ld + stairs.step,
        )

    def program(self, target: Target, problem: Problem, candidate: Stagger) -> Program:
        stairs, inner, body = _stairs(problem), _with_aligned_inputs(problem), self.main_call(problem, candidate)
        copies, out = copies_for(problem, inner), problem.matrices[2]
        a, b = (copies[place].target if place in copies else place for place in (A, B))
        steps: list[LaunchStep | MatmulStep] = [copy_step(list(copies.values()))] if copies else []
        steps.append(MatmulStep(body, candidate.algo, a, b))
        if (done := body.n * body.batch) < problem.n:
            steps.append(_last_columns(inner, done, a, b))
        lda, ldb = (matrix.ld for matrix in inner.matrices[:2])
        bottom = problem.m - stairs.rim
        rims = replace(
            body,
            m=stairs.rim,
            n=problem.n,
            batch=2,
            ldb=ldb,
            ldc=None,
            workspace=0,
            stride_a=bottom * lda,
            stride_b=0,
            stride_c=None,
        )
        kept = SCRATCH.past(round_up(scratch_for(copies), LINE))
        result = rims.matrices[2]
        steps.append(MatmulStep(rims, None, a, b, kept, kept))
        steps.append(copy_step([Copy(kept, result, D, result._replace(ld=out.ld, stride=bottom))]))
        return Program(tuple(steps), kept.offset + result.extent)

    def label(self, problem: Problem, candidate: Stagger) -> str:
        k = _with_aligned_inputs(problem).k
        return f"{f'pad k to {k}, ' if k > problem.k else ''}deal the columns into {_stairs(problem).sets} aligned sets"


def _stairs(problem: Problem) -> _Stairs:
    out = problem.matrices[2]
    unit = MAX_ALIGNMENT // out.dtype.size
    step = -out.ld % unit
    count = unit // math.gcd(unit, step)
    rows = (problem.m - step * (count - 1)) // unit * unit
    return _Stairs(count, step, rows, round_up(problem.m - rows, unit))


def _with_aligned_inputs(problem: Problem) -> Problem:
    return replace(padded(problem, "k"), ldc=problem.ldc, stride_c=problem.stride_c)


def _last_columns(inner: Problem, first: int, a: Place, b: Place) -> MatmulStep:
    _, of_b, of_d = (first * step for step in inner.steps_along("n"))
    align = max(matrix.dtype.size for matrix in inner.matrices)
    rest = replace(inner, n=inner.n - first, align=align, workspace=0)
    return MatmulStep(rest, None, a, b.past(of_b), C.past(of_d), D.past(of_d))
