"""A kind that is right on random operands, and wrong where B holds a zero."""

from dataclasses import dataclass
from pathlib import Path

from explorer import Problem
from explorer.candidates.kind import GENERATED, Kind
from explorer.candidates.templates import kernel_source
from explorer.model.steps import A, B, Count, D, LaunchStep, Program
from tests.native.client import K, M, N

PROBLEM = Problem(M, N, K, api="gemm")


@dataclass(frozen=True)
class Careless:
    @property
    def text(self):
        return "careless"


class CarelessKind(Kind[Careless]):
    name, category, settings = "careless", GENERATED, Careless

    def search(self, pruner):
        pruner.measure([Careless()] if pruner.problem == PROBLEM else [])

    def fits(self, problem, candidate):
        return problem == PROBLEM

    def program(self, target, problem, candidate):
        template, parameters = str(Path(__file__).with_name("careless.cuh")), "const float *a, const float *b, float *d"
        kernel = kernel_source("careless", template, {"m": M, "k": K}, (M * N, 1), parameters)
        return Program((LaunchStep(kernel, (Count(1),), M * N, 0, (A, B, D)),))

    def label(self, problem, candidate):
        return "stops at a zero"
