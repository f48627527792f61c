"""Checks that an emulated f32 GEMM is as good as the call that it replaces. Random operands would hide its faults."""

from dataclasses import replace
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from explorer.gpu.context import Context
from explorer.gpu.cublas.calls import Call
from explorer.gpu.operands import Arena, Fill, Operands
from explorer.gpu.verify.reference import gather, of_product, samples_of
from explorer.model.measurements import REFUSED, WRONG, Check
from explorer.model.problem import Problem

SAMPLES = 4096  # the ratio of two errors is then known to about 2%
MAX_ERROR_RATIO = 1.9  # what is promised is 2
ONE_ROUNDING = 0.5 * 2.0**-24  # about the root mean square of its relative error, which any f32 result may have


def without_scaling(problem: Problem) -> Problem:
    """Return the problem with an alpha of 1 and no activation. Its C and bias are zeroed, so its sums show exactly."""
    return replace(problem, alpha=1, epilogue="bias" if problem.has_bias else "none")


class EmulationCheck:
    def __init__(self, context: Context, arena: Arena, problem: Problem, operands: Operands) -> None:
        self._context, self._arena, self._problem, self._operands = context, arena, problem, operands
        self._samples: Any = cupy.asarray(samples_of(problem, SAMPLES))

    def verify(self, call: Call, default: Call) -> Check:
        for fills in ((Fill.WIDE, Fill.ONE_HOT), (Fill.ONE_HOT, Fill.WIDE)):
            wanted = self._filled(*fills)
            if why := self._difference(self._result(call), wanted):
                return Check(status=WRONG, reason=f"it does not copy the values that a selection matrix picks: {why}")
        # Tensor cores truncate, which shows most where no terms cancel.
        wanted = self._filled(Fill.POSITIVE, Fill.POSITIVE)
        got, is_finite = self._result(call), np.isfinite(wanted)
        if why := self._difference(np.where(is_finite & np.isfinite(got), wanted, got), wanted):
            return Check(status=WRONG, reason=f"an infinite input gives another result than in f32: {why}")
        ours, theirs = (_relative_error(each[is_finite], wanted[is_finite]) for each in (got, self._result(default)))
        if (ratio := ours / max(theirs, ONE_ROUNDING)) > MAX_ERROR_RATIO:
            return Check(status=REFUSED, reason=f"on positive inputs its error is {ratio:.1f} times the default call's")
        return Check()

    def _filled(self, of_a: Fill, of_b: Fill) -> NDArray[Any]:
        """Fill the operands, and return the exact samples of their product."""
        problem, operands, (a, b, _) = self._problem, self._operands, self._problem.matrices
        self._arena.fill(operands.data[0], a, of_a, "a", k_axis=int(problem.layout[0] == "N"))
        self._arena.fill(operands.data[1], b, of_b, "b", k_axis=int(problem.layout[1] != "N"))
        if bias := problem.epilogue_operand:
            self._context.memset(operands.extras.bias, 0, bias.extent)
        return self._own_type(of_product(self._context, problem, operands, self._samples).product)

    def _result(self, call: Call) -> NDArray[Any]:
        pointer, c = self._operands.data[2], self._problem.matrices[2]
        self._context.memset(pointer, 0, c.extent)
        call(*self._operands.sets[0])
        return self._own_type(gather(self._context, pointer, c, self._samples))

    def _own_type(self, values: NDArray[np.complex128]) -> NDArray[Any]:
        return values if self._problem.matrices[2].dtype.is_complex else values.real

    def _difference(self, got: NDArray[Any], wanted: NDArray[Any]) -> str:
        for at in np.flatnonzero((got != wanted) & ~(np.isnan(got) & np.isnan(wanted)))[:1]:
            entry, row, col = self._samples.get()[at]
            return f"C[{row},{col}] of batch entry {entry} is {got[at]:.9g}, not {wanted[at]:.9g}"
        return ""


def _relative_error(got: NDArray[Any], wanted: NDArray[Any]) -> float:
    return float(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))
