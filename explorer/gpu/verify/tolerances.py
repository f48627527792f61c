"""What a sampled output should be, and how far from that it may lie. Imports no CUDA package."""

from enum import Enum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.model.dtypes import COMPUTES, DTYPES
from explorer.model.problem import Problem

FP8_SUM_PRECISION = 13  # Hopper's FP8 tensor cores keep about 14 bits of a running sum
GELU_ERROR = 2e-3  # the library's GELU is the tanh form, on the hardware's approximate tanh
SIGMAS = 8
SCALED_SLACK = 2.0**-5  # of the terms' norm: room for partial sums that are scaled and then rounded to bf16
_ROOT, _CUBIC = np.sqrt(2 / np.pi), 0.044715


class Inputs(Enum):
    """The kind of inputs in one pass of the verifier."""

    INTEGER = "integer"  # and scales of 1, so that the result is exact
    SCALED = "scaled integer"  # the same with real scales: a wrong one shows far more sharply than on random inputs
    RANDOM = "random"


class Reference(NamedTuple):
    product: NDArray[np.complex128]  # op(A) op(B)
    norm: NDArray[np.float64]  # the root of the sum of its terms' squares, by which rounding errors scale
    old: NDArray[np.complex128]  # C before the call
    bias: NDArray[np.complex128]
    forward: NDArray[np.float64] | None = None  # for dgelu, GELU's input


def expected(problem: Problem, reference: Reference) -> NDArray[np.complex128]:
    value: NDArray[np.complex128] = problem.alpha * reference.product + problem.beta * reference.old + reference.bias
    x = value.real
    if reference.forward is not None:
        return value * _gelu_slope(reference.forward)
    if "relu" in problem.epilogue:
        return np.maximum(x, 0).astype(np.complex128)
    if "gelu" in problem.epilogue:
        return np.asarray(x / 2 * (1 + np.tanh(_ROOT * (x + _CUBIC * x**3))), np.complex128)
    return value


def _gelu_slope(x: NDArray[np.float64]) -> NDArray[np.float64]:
    t = np.tanh(_ROOT * (x + _CUBIC * x**3))
    return np.asarray((1 + t + x * (1 - t**2) * _ROOT * (1 + 3 * _CUBIC * x**2)) / 2)


def tolerance(problem: Problem, reference: Reference, inputs: Inputs) -> NDArray[np.float64]:
    """Return the error allowed at each sample. For integer inputs it is 0 wherever the output holds the result."""
    out, compute = DTYPES[problem.out_dtype], COMPUTES[problem.compute]
    if out.is_integer:
        return np.zeros(len(reference.norm))
    size = np.abs(problem.alpha * reference.product) + np.abs(problem.beta * reference.old) + np.abs(reference.bias)
    rounding: NDArray[np.float64] = 2.0 ** (2 - min(out.precision, compute.sum_precision)) * size
    if "gelu" in problem.epilogue:
        rounding += GELU_ERROR * size
    if out.size <= 2:
        rounding += {"e4m3": 2.0**-9, "e5m2": 2.0**-16}.get(out.name, 2.0**-24)  # the smallest subnormal
    if inputs is Inputs.SCALED:
        return rounding + abs(problem.alpha) * reference.norm * SCALED_SLACK
    if inputs is Inputs.RANDOM:
        return rounding + abs(problem.alpha) * reference.norm * _relative_error(problem)
    if problem.alpha.is_integer() and problem.beta.is_integer() and "gelu" not in problem.epilogue:
        return np.where(size <= 2.0 ** min(out.precision, compute.sum_precision), 0, rounding)
    if not problem.alpha.is_integer():
        # Some of the library's kernels scale each term, so the sum rounds as it goes. One dropped term still shows.
        walk = SIGMAS * 2.0**-compute.sum_precision * reference.norm**2
        rounding += abs(problem.alpha) * np.minimum(walk, 0.25)
    return rounding


def _relative_error(problem: Problem) -> float:
    """Return the rounding error of a sum of k random terms, as a share of their norm."""
    dtype, out, compute = DTYPES[problem.dtype], DTYPES[problem.out_dtype], COMPUTES[problem.compute]
    inputs = 2.0**-compute.input_precision if compute.input_precision < dtype.precision else 0
    # A split may round its partial sums to the output type, though never to FP8.
    partial_sums = 2.0 ** -max(out.precision, 8)
    step = 2.0 ** -(FP8_SUM_PRECISION if dtype.is_fp8 else compute.sum_precision)
    # Rounding to nearest errs like a random walk. Tensor cores truncate, and that error grows with k itself.
    return min(SIGMAS * (inputs + partial_sums + step * problem.k**0.5) + step * problem.k / 4, 0.5)
