"""The smallest kind that needs Hopper's own instructions. Its kernel takes alpha for 1, so it is for tests alone."""

from dataclasses import dataclass
from pathlib import Path

from explorer import Problem
from explorer.candidates.kind import GENERATED, Kind
from explorer.candidates.templates import kernel_source
from explorer.model.steps import A, B, Count, D, LaunchStep, Program

PROBLEM = Problem(64, 8, 16, dtype="bf16", layout="TN", out_dtype="f32")


@dataclass(frozen=True)
class Warpgroup:
    @property
    def text(self):
        return "warpgroup"


class WarpgroupKind(Kind[Warpgroup]):
    name, category, settings = "warpgroup", GENERATED, Warpgroup
    template = Path(__file__).with_name("warpgroup.cuh")

    def runs_on(self, target):
        return target.architecture == 90

    def search(self, pruner):
        pruner.measure([Warpgroup()] if pruner.problem == PROBLEM else [])

    def fits(self, problem, candidate):
        return problem == PROBLEM

    def program(self, target, problem, candidate):
        parameters = "const void *a, const void *b, void *d"
        kernel = kernel_source("warpgroup", str(self.template), {}, (128, 1), parameters, is_architecture_specific=True)
        return Program((LaunchStep(kernel, (Count(1),), 128, 0, (A, B, D)),))

    def label(self, problem, candidate):
        return "one wgmma"
