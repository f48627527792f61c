"""The product without its epilogue, and then a kernel that applies it."""

from dataclasses import dataclass, replace

from explorer.candidates.kind import RECIPE, Kind
from explorer.candidates.recipes.finish import can_finish, finish
from explorer.candidates.screen import Screen
from explorer.model.algo import Algo
from explorer.model.dtypes import COMPUTES, DTYPES
from explorer.model.problem import Problem
from explorer.model.steps import SCRATCH, D, MatmulStep, Program


@dataclass(frozen=True)
class Unfuse:
    wide: bool = False  # the product goes through scratch in f32, so that a 16-bit result is rounded only once
    algo: Algo | None = None

    @property
    def text(self) -> str:
        return f"unfuse {'wide' if self.wide else 'in-place'} {self.algo.text if self.algo else 'heuristic'}"


class UnfuseKind(Kind[Unfuse]):
    name, category, settings = "unfuse", RECIPE, Unfuse

    def search(self, screen: Screen) -> None:
        problem = screen.problem
        plain = Unfuse(wide=DTYPES[problem.out_dtype].precision < COMPUTES[problem.compute].sum_precision)
        if self.fits(problem, plain):
            offer = screen.noted(screen.device.offer(_product(problem, plain)))
            screen.measure(replace(plain, algo=algo) for algo in offer.suggested if algo.splitk == 1)

    def fits(self, problem: Problem, candidate: Unfuse) -> bool:
        can_widen = DTYPES[problem.out_dtype].size == 2 and problem.scale_type.name == "f32"
        return problem.epilogue != "none" and can_finish(problem) and (can_widen or not candidate.wide)

    def program(self, problem: Problem, candidate: Unfuse) -> Program:
        product = _product(problem, candidate)
        result = product.matrices[2]
        if not candidate.wide:
            return Program((MatmulStep(product, candidate.algo), finish(problem, D, result)))
        multiply = MatmulStep(product, candidate.algo, c=SCRATCH, d=SCRATCH, scaled=False)
        return Program((multiply, finish(problem, SCRATCH, result)), result.span)

    def label(self, problem: Problem, candidate: Unfuse) -> str:
        return "unfuse the epilogue"


def _product(problem: Problem, candidate: Unfuse) -> Problem:
    if not candidate.wide:
        return replace(problem, epilogue="none")
    align = max(problem.align, DTYPES["f32"].size)
    return replace(problem, epilogue="none", out_dtype="f32", ldc=None, stride_c=None, beta=0, align=align)
