"""f32 and c64 as sums of bf16 parts, and 16-bit GEMMs that the library's fast kernels cannot take."""

import math
from dataclasses import dataclass
from typing import TypeVar

from explorer.candidates.kind import GENERATED, Kind
from explorer.candidates.pipelined.search import BYTES_A_US, KERNEL_US, search
from explorer.candidates.pipelined.source import AMPERE, HOPPER, Pipelined, fits, program, tile_of
from explorer.candidates.pruner import Pruner
from explorer.candidates.templates import column_alignment
from explorer.model.environment import Target
from explorer.model.problem import MAX_ALIGNMENT, Problem
from explorer.model.rules import Rules
from explorer.model.steps import Program

T = TypeVar("T", bound=Pipelined)

SHARE_OF_F32_FLOOR = 0.5


@dataclass(frozen=True)
class Emulated(Pipelined):
    pass


@dataclass(frozen=True)
class Unaligned(Pipelined):
    pass


class _PipelinedKind(Kind[T]):
    category = GENERATED
    dtypes: tuple[str, ...]

    def fits(self, problem: Problem, candidate: T) -> bool:
        return problem.dtype in self.dtypes and fits(problem, candidate)

    def program(self, target: Target, problem: Problem, candidate: T) -> Program:
        return program(target, problem, candidate)

    def carried(self, ranked: list[T]) -> list[T]:
        """Choose four, since the best changes with each wave. The one with the most splits has the shortest waves."""
        return [*dict.fromkeys([*ranked[:3], max(ranked, key=lambda each: each.splits), *ranked[3:]])][:4]

    def _tile(self, problem: Problem, candidate: T) -> str:
        rows, columns, _ = tile_of(problem, candidate)
        parts = f", k in {candidate.splits} parts" if candidate.splits > 1 else ""
        return (f"{rows}×{columns}" if candidate.x == "A" else f"{columns}×{rows}") + parts


class EmulatedKind(_PipelinedKind[Emulated]):
    """Each f32 is split into three bf16, and six products of those run on the tensor cores."""

    name, settings, dtypes = "emulated", Emulated, ("f32", "c64")

    def runs_on(self, target: Target) -> bool:
        return target.architecture == HOPPER

    def search(self, pruner: Pruner) -> None:
        if self.hoped_us(pruner.problem, pruner.rules, 0) < math.inf:
            search(pruner, Emulated)

    def hoped_us(self, problem: Problem, rules: Rules, floor_us: float) -> float:
        if not rules.emulation or problem.ceiling != "f32":  # a call that allows TF32 is faster as it is
            return math.inf
        return KERNEL_US + max(SHARE_OF_F32_FLOOR * floor_us, problem.bytes / BYTES_A_US)

    def fits(self, problem: Problem, candidate: Emulated) -> bool:
        return candidate.uses_wgmma and super().fits(problem, candidate)

    def label(self, problem: Problem, candidate: Emulated) -> str:
        return f"{problem.dtype} as bf16 parts {self._tile(problem, candidate)}"


class UnalignedKind(_PipelinedKind[Unaligned]):
    name, settings, dtypes = "unaligned", Unaligned, ("f16", "bf16")

    def runs_on(self, target: Target) -> bool:
        return target.architecture >= AMPERE

    def search(self, pruner: Pruner) -> None:
        problem = pruner.problem
        is_aligned = all(column_alignment(problem, matrix) == MAX_ALIGNMENT for matrix in problem.matrices)
        if problem.dtype in self.dtypes and not is_aligned and not pruner.is_at_ideal():
            search(pruner, Unaligned)

    def label(self, problem: Problem, candidate: Unaligned) -> str:
        return f"unaligned kernel {self._tile(problem, candidate)}"
