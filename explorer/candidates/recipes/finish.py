"""The step that turns a GEMM, or the parts of one, into the problem's result."""

import math
from dataclasses import dataclass

from explorer.candidates.templates import ELEMENTS, element, has_plain_epilogue, kernel_source, output_members
from explorer.model.dtypes import COMPUTES
from explorer.model.problem import GEMM_APIS, MAX_ALIGNMENT, MAX_SIZE, Matrix, Problem
from explorer.model.steps import BIAS, C, Count, D, Given, LaunchStep, Place

THREADS = 256


@dataclass(frozen=True)
class FinishStep(LaunchStep):
    product: Matrix
    parts: tuple[Place, ...]  # whose sum it is


def can_finish(problem: Problem) -> bool:
    out = problem.matrices[2]
    return (
        out.dtype.name in ELEMENTS
        and problem.scale_type.compute == out.dtype.compute
        and has_plain_epilogue(problem)
        and not COMPUTES[problem.compute].is_pedantic
        and problem.api in GEMM_APIS
        and problem.api != "pointer-array"
        and 32 * out.elements <= MAX_SIZE * THREADS
    )


def finish(problem: Problem, place: Place, product: Matrix, parts: int = 1, part_stride: int = 0) -> LaunchStep:
    """Return the launch that makes the result from the sums. Sums that lie in D have been scaled already."""
    out = problem.matrices[2]
    n, stride_x, stride_d = (problem.n, product.stride, out.stride) if problem.batch > 1 else (1, 0, 0)
    lengths = (problem.m, product.ld, stride_x, part_stride, out.ld, stride_d)
    run = math.gcd(min(problem.align, MAX_ALIGNMENT) // out.dtype.size, *lengths)
    lanes = 32 if parts >= 64 else 4 if parts > 16 else 1  # so that a thread's loads are all in flight at once
    run = run if lanes == 1 else 1
    members = output_members(problem)
    if problem.epilogue == "dgelu":
        members["Epilogue"] = f"GeluSlope<{element(out.dtype)}>"
    members["has_matrix"] = problem.epilogue == "dgelu"
    members |= {"In": element(product.dtype), "scaled": place != D, "lanes": lanes}
    members |= {"m": problem.m, "n": n, "is_batched": problem.batch > 1, "run": run, "threads": THREADS}
    members |= {"ld_x": product.ld, "stride_x": stride_x, "ld_d": out.ld, "stride_d": stride_d, "parts": parts}
    parameters = (
        "const void *x, const void *c, const void *bias, void *d, Scalars scalars, long long count, long long step"
    )
    kernel = kernel_source(f"finish_{out.dtype.name}", "recipes/finish.cuh", members, (THREADS, 1), parameters)
    count = out.elements // run
    arguments = (place, C, BIAS, D, Given.SCALARS, Count(count), Count(part_stride))
    places = tuple(place.past(part * part_stride * product.dtype.size) for part in range(parts))
    return FinishStep(kernel, (Count(count * lanes, THREADS),), THREADS, 0, arguments, product, places, allows_pdl=True)
