"""Whether a product of strided arrays is one of a plan's problems."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from explorer.model.problem import MOST_ALIGNMENT, Problem
from explorer.plans.values import Entry, Pick


class View(NamedTuple):
    """An array without its data. Strides are in elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str


class Terms(NamedTuple):
    """All of a product but its arrays."""

    compute: str = ""  # empty for the type's own
    alpha: float = 1.0
    beta: float = 0.0
    epilogue: str = "none"
    alignment: int = MOST_ALIGNMENT  # of all its pointers; a pick for misaligned ones would lose on aligned ones


class Match(NamedTuple):
    problem: Problem
    pick: Pick
    swapped: bool  # the second array is cuBLAS's A, as with any row-major result


Steps = tuple[int, int, int]  # from one batch entry, row and column to the next


class Index:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries: dict[tuple[object, ...], list[tuple[Entry, Pick]]] = {}
        for entry in entries:
            problem = entry.problem
            # Arrays say nothing of FP8 scales or conjugation, and are not arrays of pointers.
            if (
                entry.pick
                and problem.scaling == "none"
                and problem.api != "pointer-array"
                and "C" not in problem.layout
            ):
                types = (problem.dtype, problem.dtype_b, problem.out_dtype)
                self._entries.setdefault((problem.m, problem.n, problem.k, *types), []).append((entry, entry.pick))

    def find(self, a: View, b: View, out: View, terms: Terms) -> Match | None:
        """Leading dimensions are batch dimensions. A pick serves only the sizes at which it was checked."""
        batch, (*_, rows, k), cols = math.prod(out.shape[:-2]), a.shape, b.shape[-1]
        steps = [_steps(view, out.shape[:-2]) for view in (a, b, out)]
        if not (steps[0] and steps[1] and steps[2]):
            return None
        turned = [(entry, col, row) for entry, row, col in (steps[1], steps[0], steps[2])]
        for swapped, key, wanted in (
            (True, (cols, rows, k, b.dtype, a.dtype, out.dtype), turned),
            (False, (rows, cols, k, a.dtype, b.dtype, out.dtype), steps),
        ):
            alike = self._entries.get(key, []) if swapped or terms.epilogue == "none" else []
            for entry, pick in sorted(alike, key=lambda each: abs(math.log(each[0].problem.batch / max(batch, 1)))):
                least, most = entry.batches or (entry.problem.batch,) * 2
                if least <= batch <= most and _terms(entry.problem) == terms:
                    problem = replace(entry.problem, batch=batch)
                    if _problem_steps(problem) == wanted:
                        return Match(problem, pick, swapped)
        return None


def _terms(problem: Problem) -> Terms:
    own = problem.compute == problem.matrices[0].dtype.compute
    alignment = min(problem.align, MOST_ALIGNMENT)
    return Terms("" if own else problem.compute, problem.alpha, problem.beta, problem.epilogue, alignment)


def _problem_steps(problem: Problem) -> list[Steps]:
    """Of op(A), op(B) and C. A dimension of size 1 has no step, so layouts that differ only there are one."""
    found = []
    for matrix, operation in zip(problem.matrices, f"{problem.layout}N", strict=True):
        down, across = int(matrix.rows > 1), matrix.ld * (matrix.cols > 1)
        found.append((matrix.stride * (problem.batch > 1), *((down, across) if operation == "N" else (across, down))))
    return found


def _steps(view: View, batch_shape: Sequence[int]) -> Steps | None:
    """Nothing if its batch dimensions, broadcast to `batch_shape`, are not one evenly strided run."""
    strides = [stride * (size > 1) for size, stride in zip(view.shape, view.strides, strict=True)]
    leading = [0] * (len(batch_shape) + 2 - len(strides)) + strides[:-2]
    stride = common_stride(batch_shape, leading)
    return None if stride is None else (stride, strides[-2], strides[-1])


def common_stride(shape: Sequence[int], strides: Sequence[int]) -> int | None:
    """The one stride with which these dimensions can be walked as one, if there is such."""
    run = [(size, stride) for size, stride in zip(shape, strides, strict=True) if size > 1]
    if any(outer != size * inner for (_, outer), (size, inner) in pairwise(run)):
        return None
    return run[-1][1] if run else 0
