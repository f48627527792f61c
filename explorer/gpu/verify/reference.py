"""What sampled outputs are made of, from a plain f64 kernel that shares nothing with cuBLAS."""

from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from explorer.gpu.context import Context, described
from explorer.gpu.operands import Operands, vector
from explorer.gpu.verify.tolerances import Reference
from explorer.model.dtypes import DTYPES
from explorer.model.problem import CHUNK, OPERATIONS, Matrix, Problem
from explorer.model.scales import scales_of

RANDOM_SAMPLES = 248
_UNSCALED = (0, 1, 1, 0, 0)


def samples_of(problem: Problem, count: int = RANDOM_SAMPLES) -> NDArray[np.int64]:
    """Return (batch entry, row, column) samples: corners of the first, last and chunk-end entries, then random."""
    entries = {0, problem.batch - 1, min(CHUNK - 1, problem.batch - 1), min(CHUNK, problem.batch - 1)}
    corners = [
        (entry, row, col) for entry in sorted(entries) for row in (0, problem.m - 1) for col in (0, problem.n - 1)
    ]
    drawn = np.random.default_rng(0).integers(0, (problem.batch, problem.m, problem.n), (count, 3))
    drawn[: count // 8, 0] = problem.batch - 1
    samples = np.concatenate([np.array(corners), drawn])
    return np.ascontiguousarray(_in_members(problem, samples) if problem.groups else samples, dtype=np.int64)


def _in_members(problem: Problem, samples: NDArray[np.int64]) -> NDArray[np.int64]:
    """Add two corners of every member to the samples. A sample's entry is the member that has its column."""
    ends = np.cumsum(problem.members)
    taken = [(end - n, end - 1) for n, end in zip(problem.members, ends, strict=True) if n]
    corners = [corner for first, last in taken for corner in ((0, 0, first), (0, problem.m - 1, last))]
    samples = np.concatenate([samples, np.array(corners)])
    samples[:, 0] = np.searchsorted(ends, samples[:, 2], side="right")
    return samples


def gather(context: Context, pointer: int, matrix: Matrix, samples: Any) -> NDArray[np.complex128]:
    values = cupy.empty(len(samples), cupy.complex128)
    context.run("gather", *_sampled(pointer, matrix), samples, len(samples), values, blocks=1)
    return np.asarray(values.get())


def of_product(context: Context, problem: Problem, operands: Operands, samples: Any) -> Reference:
    (a, b, c), (at_a, at_b, at_c), extras = problem.matrices, operands.data, operands.extras
    scales = [
        word
        for pointer, scaling, lines in zip(extras.scales, problem.scalings, (problem.m, problem.n), strict=True)
        for word in (_UNSCALED if scaling == "none" else (pointer, *scales_of(scaling, lines, problem.k)[:4]))
    ]
    arguments = (*_sampled(at_a, a), *_sampled(at_b, b), *scales, *map(OPERATIONS.index, problem.layout))
    reference = _sums(context, arguments, samples)
    if problem.beta:
        reference = reference._replace(old=gather(context, extras.old or at_c, c, samples))
    if problem.has_bias:
        # With a leading dimension of 0 every column is the same vector.
        along_rows = vector(problem.bias_type, problem.m)._replace(ld=0)
        return reference._replace(bias=gather(context, extras.bias, along_rows, samples))
    if problem.epilogue == "dgelu":
        return reference._replace(forward=gather(context, extras.bias, c, samples).real)
    return reference


def gradient_problem(problem: Problem) -> Problem:
    """Return a bias's gradient as the GEMM of an operand and a column of ones."""
    dtype = problem.dtype if problem.epilogue == "bgrada" else problem.dtype_b
    types: dict[str, Any] = {"dtype": dtype, "out_dtype": problem.bias_type.name, "compute": problem.compute}
    return Problem(problem.bias_length, 1, problem.k, **types)


def of_gradient(context: Context, problem: Problem, operands: Operands, samples: Any) -> Reference:
    side = int(problem.epilogue == "bgradb")
    has_k_across = problem.layout[0] == "N" if side == 0 else problem.layout[1] != "N"
    one = cupy.asarray(np.ones(1, np.float32))
    ones = described(one.data.ptr, Matrix(DTYPES["f32"], 1, problem.k, 0, 0, 1))  # that one element throughout
    summed = _sampled(operands.data[side], problem.matrices[side])
    return _sums(context, (*summed, *ones, *_UNSCALED, *_UNSCALED, int(not has_k_across), 1), samples)


def _sums(context: Context, arguments: tuple[int, ...], samples: Any) -> Reference:
    sums = cupy.empty((len(samples), 3), cupy.float64)
    context.run("reference", *arguments, samples, sums, blocks=len(samples), threads=32)
    found, zeros = sums.get(), np.zeros(len(samples), np.complex128)
    return Reference(found[:, :2].copy().view(np.complex128)[:, 0], np.sqrt(found[:, 2]), zeros, zeros)


def _sampled(pointer: int, matrix: Matrix) -> tuple[int, ...]:
    """Return an operand as the kernel's arguments. A group's B and C are each one matrix over all members."""
    return described(pointer, matrix if matrix.batch > 1 else matrix._replace(stride=0))
