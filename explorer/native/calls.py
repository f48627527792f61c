"""A call as the runtime describes it. runtime/call.hpp has the same structs."""

from collections.abc import Iterable
from enum import IntEnum, IntFlag
from typing import NamedTuple

from explorer.model.dtypes import COMPUTES, DTYPES
from explorer.model.problem import EPILOGUES, GEMM_APIS, GROUPED, MAX_ALIGNMENT, OPERATIONS, Problem
from explorer.model.scales import SCALINGS

USUAL_TYPE = UNKNOWN_FORM = -1
FORMS = (*GEMM_APIS, GROUPED)
SCALING_BASE = 8
TYPE_NAMES = {dtype.cuda: name for name, dtype in DTYPES.items()}
COMPUTE_NAMES = {compute.cuda: name for name, compute in COMPUTES.items()}
EPILOGUE_NAMES = {number: name for name, number in EPILOGUES.items()}


class Beta(IntEnum):
    ZERO = 0
    OTHER = 1
    ON_DEVICE = 2


class Trait(IntFlag):
    """What a pick may do that a call may forbid."""

    NONE = 0
    # Any pick may change the last bits of a result, so none serves a call that forbids one of these three.
    SPLITS_K = 1  # forbidden by the reduction mask
    TAKES_MEMORY = 16  # forbidden by giving no workspace, which rules out split-K too
    REPLACES_ALGO = 4  # forbidden by an algo that the heuristic did not give for this very problem
    ROUNDS_PARTIAL_SUMS = 2
    MISREADS_DEVICE_SCALARS = 8  # a known fault of the library's, which matters only to alpha and beta on the device


class Shape(NamedTuple):
    """A GEMM without its pointers and scalars. Types and the like are CUDA's numbers."""

    m: int
    n: int
    k: int
    batch: int
    op_a: int
    op_b: int
    type_a: int
    type_b: int
    type_d: int
    compute: int
    lda: int
    ldb: int
    ldd: int
    stride_a: int
    stride_b: int
    stride_d: int
    indirect: int = False
    epilogue: int = EPILOGUES["none"]
    bias_type: int = USUAL_TYPE
    scaling: int = 0  # A's, and B's in the next digit if it differs
    fast_accum: int = False
    sm_count: int = 0
    groups: int = 0  # a digest of the members' n


class Query(NamedTuple):
    shape: Shape
    alignment: int = MAX_ALIGNMENT
    beta: int = Beta.ZERO
    forbidden: int = Trait.NONE
    form: int = UNKNOWN_FORM
    workspace: int = 0

    @property
    def needs_default_bits(self) -> bool:
        return bool(self.forbidden & (Trait.SPLITS_K | Trait.TAKES_MEMORY | Trait.REPLACES_ALGO))


class Operands(NamedTuple):
    """The addresses of one call. Alpha and beta are in host memory unless the query says otherwise."""

    a: int
    b: int
    c: int
    d: int
    bias: int = 0
    scale_a: int = 0
    scale_b: int = 0
    alpha: int = 0
    beta: int = 0
    workspace: int = 0
    workspace_bytes: int = 0
    stream: int = 0


def shape_of(problem: Problem) -> Shape:
    a, b, d = problem.matrices
    return Shape(
        problem.m,
        problem.n,
        problem.k,
        problem.batch,
        *(OPERATIONS.index(problem.layout[0]), OPERATIONS.index(problem.layout[1])),
        *(a.dtype.cuda, b.dtype.cuda, d.dtype.cuda, COMPUTES[problem.compute].cuda),
        *(a.ld, b.ld, d.ld, a.stride, b.stride, d.stride),
        indirect=problem.is_indirect,
        epilogue=EPILOGUES[problem.epilogue],
        bias_type=problem.bias_type.cuda if problem.bias_dtype else USUAL_TYPE,
        scaling=SCALINGS.index(problem.scaling) + SCALING_BASE * SCALINGS.index(problem.scaling_b or "none"),
        fast_accum=problem.fast_accum,
        sm_count=problem.sm_count,
        groups=digest_of(problem.members) if problem.groups else 0,
    )


def digest_of(members: Iterable[int]) -> int:
    """Return the digest of a group's sizes, as interposer/hash.hpp computes it."""
    x = 0
    for n in members:
        x = (x + n + 0x9E3779B97F4A7C15) % 2**64
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        x ^= x >> 31
    return x >> 1 | 1


def scalings_in(word: int) -> tuple[str, str]:
    of_b, of_a = divmod(word, SCALING_BASE)
    return SCALINGS[of_a], SCALINGS[of_b or of_a]


def query_of(problem: Problem) -> Query:
    return Query(
        shape_of(problem),
        min(problem.align, MAX_ALIGNMENT),
        Beta.OTHER if problem.beta else Beta.ZERO,
        form=FORMS.index(problem.api) if problem.api in FORMS else UNKNOWN_FORM,
        workspace=problem.workspace,
    )
