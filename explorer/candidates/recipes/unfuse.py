"""The GEMM without its epilogue, and then a kernel that applies it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from explorer.candidates.pruner import Pruner
from explorer.candidates.recipes.finish import can_finish, finish
from explorer.candidates.recipes.recipe import Recipe, RecipeKind
from explorer.candidates.recipes.row_sums import bias_gradient, can_sum
from explorer.model.dtypes import COMPUTES, DTYPES
from explorer.model.environment import Target
from explorer.model.problem import Problem
from explorer.model.steps import SCRATCH, D, MatmulStep, Program

_F32 = DTYPES["f32"]


@dataclass(frozen=True)
class Unfuse(Recipe):
    wide: bool = False  # the GEMM goes through scratch in f32, so that a 16-bit result is rounded only once


class UnfuseKind(RecipeKind[Unfuse]):
    name, settings = "unfuse", Unfuse

    def variants(self, pruner: Pruner) -> Iterator[Unfuse]:
        problem = pruner.problem
        is_narrow = DTYPES[problem.out_dtype].precision < COMPUTES[problem.compute].sum_precision
        yield Unfuse(is_narrow and not problem.has_bias_gradient)

    def fits(self, problem: Problem, candidate: Unfuse) -> bool:
        if problem.has_bias_gradient:
            return can_sum(problem) and not candidate.wide
        can_widen = DTYPES[problem.out_dtype].size == 2 and problem.scale_type == _F32 and problem.align >= _F32.size
        # GELU's slope can be applied wherever GELU can.
        forward = replace(problem, epilogue="gelu") if problem.epilogue == "dgelu" else problem
        return problem.epilogue != "none" and can_finish(forward) and (can_widen or not candidate.wide)

    def main_call(self, problem: Problem, candidate: Unfuse) -> Problem:
        if not candidate.wide:
            return replace(problem, epilogue="none")
        return replace(problem, epilogue="none", out_dtype=_F32.name, ldc=None, stride_c=None, beta=0)

    def program(self, target: Target, problem: Problem, candidate: Unfuse) -> Program:
        product = self.main_call(problem, candidate)
        result = product.matrices[2]
        if problem.has_bias_gradient:
            sums = bias_gradient(problem)
            return replace(sums, steps=(MatmulStep(product, candidate.algo), *sums.steps))
        if not candidate.wide:
            return Program((MatmulStep(product, candidate.algo), finish(problem, D, result)))
        multiply = MatmulStep(product, candidate.algo, c=SCRATCH, d=SCRATCH, scaled=False)
        return Program((multiply, finish(problem, SCRATCH, result)), result.extent)

    def label(self, problem: Problem, candidate: Unfuse) -> str:
        return "unfuse the epilogue"
