"""What a pick does, as data: cuBLASLt calls and launches of generated kernels, over a call's operands and scratch."""

import hashlib
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from functools import cached_property
from typing import NamedTuple

from explorer.model.algo import Algo
from explorer.model.dtypes import COMPUTES, DTYPES
from explorer.model.problem import Problem

IN_COMPUTE_TYPE = 2  # the reduction of a split that keeps the problem's precision


class Slot(IntEnum):
    A = 0
    B = 1
    C = 2  # what beta multiplies; it may be D's memory, and lies as D does
    D = 3
    BIAS = 4
    SCRATCH = 5


class Place(NamedTuple):
    slot: Slot
    offset: int = 0  # in bytes

    def past(self, size: int) -> "Place":
        return Place(self.slot, self.offset + size)


A, B, C, D, BIAS, SCRATCH = map(Place, Slot)


class Count(NamedTuple):
    """`times` × ⌈`of` / `per`⌉. The runtime works it out, so that its parts can be linear in the size."""

    of: int
    per: int = 1
    times: int = 1

    @property
    def value(self) -> int:
        return self.times * -(-self.of // self.per)


class Given(Enum):
    SCALARS = "alpha and beta, as the struct Scalars of candidates/common.cuh"


Arguments = tuple[Place | Count | Given, ...]  # a count is passed as a long long


@dataclass(frozen=True)
class KernelSource:
    name: str  # it holds a digest of all the rest
    templates: tuple[str, ...]
    definition: str  # to follow them. It begins the kernel with EXPLORER_KERNEL, which the compiler's caller defines
    is_architecture_specific: bool = False  # it is compiled for sm_90a in place of sm_90, as wgmma needs


@dataclass(frozen=True)
class LaunchStep:
    kernel: KernelSource
    grid: tuple[Count, ...]
    threads: int
    shared_bytes: int
    arguments: Arguments
    # Programmatic dependent launch (PDL) may start it early, since it begins with await_previous_step of common.cuh.
    allows_pdl: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class MatmulStep:
    problem: Problem
    algo: Algo | None = None  # None is the heuristic's first
    a: Place = A
    b: Place = B
    c: Place = C
    d: Place = D
    bias: Place = BIAS
    scaled: bool = True  # by the call's alpha and beta; else by 1 and 0

    @property
    def splits_k(self) -> bool:
        """Whether it splits k. It may if it is left to the heuristic with a workspace."""
        return self.problem.workspace > 0 if self.algo is None else self.algo.splitk != 1

    @property
    def rounds_partial_sums(self) -> bool:
        """Whether it may sum a split in the output's narrower type, which the heuristic also offers."""
        is_narrow = DTYPES[self.problem.out_dtype].precision < COMPUTES[self.problem.compute].sum_precision
        return is_narrow and self.splits_k and (self.algo is None or self.algo.reduction not in (0, IN_COMPUTE_TYPE))


@dataclass(frozen=True)
class Program:
    steps: tuple[MatmulStep | LaunchStep, ...]
    scratch: int = 0  # in bytes
    cuts_k: bool = False  # its own kernels add up partial sums, be they of blocks, of warps or of threads
    emulates: bool = False  # it multiplies f32 as narrower parts

    @property
    def matmuls(self) -> list[MatmulStep]:
        return [step for step in self.steps if isinstance(step, MatmulStep)]

    @property
    def launches(self) -> list[LaunchStep]:
        return [step for step in self.steps if isinstance(step, LaunchStep)]

    @property
    def splits_k(self) -> bool:
        return self.cuts_k or any(step.splits_k for step in self.matmuls)

    @cached_property
    def template(self) -> str:
        """A digest of the generated code that it runs; empty if there is none."""
        names = " ".join(step.kernel.name for step in self.launches)
        return hashlib.sha256(names.encode()).hexdigest()[:16] if names else ""
