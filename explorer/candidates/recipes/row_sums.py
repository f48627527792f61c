"""The steps that give a bias's gradient: the sums of one operand along k."""

import math

from explorer.candidates.templates import ELEMENTS, element, kernel_source, sum_type, unsupported
from explorer.model.dtypes import DTYPES, DType
from explorer.model.problem import MAX_ALIGNMENT, Matrix, Problem
from explorer.model.steps import BIAS, SCRATCH, A, B, Count, LaunchStep, Place, Program

THREADS = 256
ENOUGH_BLOCKS, MIN_SHARE = 512, 128


def can_sum(problem: Problem) -> bool:
    """Return whether the summed operand is stored with k across, as the library also demands."""
    has_k_across = problem.layout[0] == "N" if problem.epilogue == "bgrada" else problem.layout[1] == "T"
    types = (DTYPES[problem.dtype], problem.bias_type, problem.scale_type)
    is_alike = all(x.name in ELEMENTS and not x.is_complex and x.compute == sum_type(problem).name for x in types)
    return has_k_across and is_alike and problem.alpha == 1 and problem.scale_type.size > 2 and not unsupported(problem)


def bias_gradient(problem: Problem) -> Program:
    """Return the steps of a bias's gradient. With too few rows to fill the GPU, k is split through scratch."""
    place, matrix = (A, problem.matrices[0]) if problem.epilogue == "bgrada" else (B, problem.matrices[1])
    run = math.gcd(min(problem.align, MAX_ALIGNMENT) // matrix.dtype.size, matrix.rows, matrix.ld)
    share = max(math.ceil(matrix.cols * math.ceil(matrix.rows / (32 * run)) / ENOUGH_BLOCKS), MIN_SHARE)
    if share >= matrix.cols:
        return Program((_step(place, matrix, BIAS, problem.bias_type, run, matrix.cols),))
    parts = Matrix(sum_type(problem), matrix.rows, math.ceil(matrix.cols / share), matrix.rows, 0, 1)
    first = _step(place, matrix, SCRATCH, parts.dtype, run, share)
    return Program((first, _step(SCRATCH, parts, BIAS, problem.bias_type, 1, parts.cols)), parts.extent)


def _step(source: Place, matrix: Matrix, target: Place, dtype: DType, run: int, share: int) -> LaunchStep:
    members: dict[str, int | str] = {"In": element(matrix.dtype), "Out": element(dtype)}
    members |= {"rows": matrix.rows, "ld": matrix.ld, "run": run, "threads": THREADS}
    parameters = "const void *matrix, void *result, long long cols, long long share"
    kernel = kernel_source(f"row_sums_{matrix.dtype.name}", "recipes/row_sums.cuh", members, (THREADS, 1), parameters)
    grid = (Count(matrix.rows, 32 * run), Count(matrix.cols, share))
    return LaunchStep(kernel, grid, THREADS, 0, (source, target, Count(matrix.cols), Count(share)))
