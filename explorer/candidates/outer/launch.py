"""What the two kernels of this folder share: their parameters and their grid."""

import math
from collections.abc import Mapping

from explorer.candidates import templates
from explorer.model.problem import MAX_SIZE, Problem
from explorer.model.steps import BIAS, A, Arguments, B, C, Count, D, Given, LaunchStep, Program

MAX_STATIC_BYTES = 48 << 10
MIN_SIDE, MIN_RESULT = 16, 1 << 18
_SIZES = ("m", "n", "lda", "ldb", "ldd", "stride_a", "stride_b", "stride_d")


def is_large(problem: Problem) -> bool:
    return min(problem.m, problem.n) >= MIN_SIDE and problem.matrices[2].elements >= MIN_RESULT


def blocks_of(problem: Problem, rows: int, columns: int) -> Count:
    return Count(problem.n, columns, math.ceil(problem.m / rows) * problem.batch)


def can_launch(problem: Problem, blocks: Count) -> bool:
    is_in_range = max(problem.m, problem.n, blocks.value) <= MAX_SIZE // 2
    return is_in_range and not problem.is_indirect and templates.can_generate(problem)


def launch(
    problem: Problem, name: str, own: Mapping[str, int], threads: int, blocks: Count, from_sm: int = 0
) -> Program:
    (a, b, d), (op_a, op_b) = problem.matrices, tuple(problem.layout)
    members = {**templates.output_members(problem), **own}
    members |= {"In": templates.element(a.dtype), "k": problem.k}
    members |= {"a_is_along_k": op_a != "N", "a_conjugates": op_a == "C"}
    members |= {"b_is_along_k": op_b == "N", "b_conjugates": op_b == "C"}
    kernel = templates.kernel_source(
        f"{name}_{problem.dtype}_k{problem.k}",
        f"outer/{name}.cuh",
        members,
        (threads, 1),
        ", ".join([templates.GEMM_PARAMETERS, *(f"long long {size}" for size in _SIZES)]),
        min_architecture=from_sm,
    )
    sizes = (problem.m, problem.n, a.ld, b.ld, d.ld, a.stride, b.stride, d.stride)
    arguments: Arguments = (A, B, C, BIAS, D, Given.SCALARS, *map(Count, sizes))
    return Program((LaunchStep(kernel, (blocks,), threads, 0, arguments),))
