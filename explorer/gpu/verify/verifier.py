"""The one verifier."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from explorer.candidates.kinds import program_of
from explorer.gpu.context import Context, described
from explorer.gpu.cublas.calls import Call, scalars_of
from explorer.gpu.cublas.lt import Extras
from explorer.gpu.operands import GUARD_BYTES, Arena, Fill, Operands, vector
from explorer.gpu.picks import PickError
from explorer.gpu.verify.emulation import EmulationCheck, without_scaling
from explorer.gpu.verify.reference import gather, gradient_problem, of_gradient, of_product, samples_of
from explorer.gpu.verify.tolerances import Inputs, Reference, expected, tolerance
from explorer.model.dtypes import DTYPES
from explorer.model.measurements import OK, REFUSED, WRONG, Check
from explorer.model.problem import MAX_ALIGNMENT, Matrix, Problem
from explorer.model.trial import Candidate, Trial

# The non-zero terms of each sum of the small-integer pass. So few keep every sum, and every partial sum of a split,
# exact even in bf16, however deep k is; one dropped term then shows.
EXACT_TERMS = 480


class Verifier:
    def __init__(self, context: Context, arena: Arena) -> None:
        self._context, self._arena = context, arena

    def verify(self, trial: Trial) -> Check:
        operands = self._arena.blank(trial.problem)
        with self._context.prepared(trial, operands.extras) as call:
            check = self.verify_call(trial.problem, operands, call)
        problem, candidate = trial
        if check.status != OK or candidate is None:
            return check
        other = self._verify_other_ways(problem, candidate, operands) if problem.beta else Check()
        if other.status == OK and program_of(self._context.environment.target, problem, candidate).emulates:
            other = self._verify_emulation(without_scaling(problem), candidate, operands)
        return check if other.status == OK else other

    def _verify_emulation(self, problem: Problem, candidate: Candidate, operands: Operands) -> Check:
        call = self._context.pick_call(problem, candidate, operands.extras)
        with self._context.prepared(Trial(problem), operands.extras) as default:
            return EmulationCheck(self._context, self._arena, problem, operands).verify(call, default)

    def _verify_other_ways(self, problem: Problem, candidate: Candidate, operands: Operands) -> Check:
        """Verify a pick that adds to C with its scalars on the device, and with C apart from D, as it serves both."""
        scalars, apart = cupy.asarray(scalars_of(problem)), operands.extras
        if not problem.is_indirect:
            skew = 3 * min(problem.align, MAX_ALIGNMENT)  # as aligned as D, and elsewhere in its cache line
            apart = apart._replace(old=self._arena.scratch("old", problem.matrices[2].extent + skew) + skew)
        if check := self._unless_refused(problem, candidate, operands, apart._replace(scalars=scalars.data.ptr)):
            return check
        singly = (apart, operands.extras._replace(scalars=scalars.data.ptr))
        checks = (self._unless_refused(problem, candidate, operands, each) for each in singly)
        return next((check for check in checks if check and check.status != OK), Check())

    def _unless_refused(
        self, problem: Problem, candidate: Candidate, operands: Operands, extras: Extras
    ) -> Check | None:
        """Verify the candidate with these extras. A refusal, which a program's call would meet too, gives None."""
        try:
            call = self._context.pick_call(problem, candidate, extras)
            return self.verify_call(problem, replace(operands, extras=extras), call, passes=[Inputs.INTEGER])
        except PickError as error:
            if error.status != REFUSED:
                raise
            return None

    def verify_call(self, problem: Problem, operands: Operands, call: Call, passes: Iterable[Inputs] = Inputs) -> Check:
        """Verify a call in several passes, and report the error of the last."""
        check, (at_c, c), samples = Check(), (operands.data[2], problem.matrices[2]), cupy.asarray(samples_of(problem))
        for inputs in (each for each in passes if each is not Inputs.SCALED or problem.scaling != "none"):
            self._prepare(problem, operands, inputs)
            reference = of_product(self._context, problem, operands, samples)
            self._run(problem, operands, call)
            if poisoned := self._count_poison(at_c, c):
                return Check(status=WRONG, reason=f"{poisoned:,} of {c.elements:,} outputs are unwritten or NaN")
            if inputs is Inputs.INTEGER and (stray := self._count_trespass(at_c, c)):
                return Check(
                    status=WRONG, reason=f"{stray:,} bytes of the padding in or around the output were written"
                )
            check = _held_against(problem, reference, gather(self._context, at_c, c, samples), samples, inputs)
            if check.status == OK and problem.has_bias_gradient and (why := self._gradient(problem, operands, inputs)):
                return Check(status=WRONG, reason=f"in the bias's gradient, {why}")
            if check.status != OK:
                break
        return check

    def _gradient(self, problem: Problem, operands: Operands, inputs: Inputs) -> str:
        """Return what is wrong with the bias's gradient, or an empty string."""
        summing, pointer = gradient_problem(problem), operands.extras.bias
        result, samples = summing.matrices[2], cupy.asarray(samples_of(summing))
        if poisoned := self._count_poison(pointer, result):
            return f"{poisoned:,} of {result.elements:,} outputs are unwritten or NaN"
        reference = of_gradient(self._context, problem, operands, samples)
        return _held_against(
            summing, reference, gather(self._context, pointer, result, samples), samples, inputs
        ).reason

    def _prepare(self, problem: Problem, operands: Operands, inputs: Inputs) -> None:
        """Poison everything, padding too, then fill in what the call may read."""
        (a, b, c), (at_a, at_b, at_c), extras = problem.matrices, operands.data, operands.extras
        for pointer, matrix in zip(operands.data, problem.matrices, strict=True):
            self._context.memset(pointer - GUARD_BYTES, _poison(matrix), matrix.extent + 2 * GUARD_BYTES)
        if problem.has_bias_gradient and (gradient := problem.epilogue_operand):
            self._context.memset(extras.bias, _poison(gradient), gradient.extent)
        dense, sparse = (Fill.UNIFORM, Fill.UNIFORM) if inputs is Inputs.RANDOM else (Fill.SIGNS, Fill.SPARSE_SIGNS)
        of_a, of_b = (dense, sparse) if problem.epilogue == "bgradb" else (sparse, dense)  # its sums must be exact too
        self._arena.fill(at_a, a, of_a, "a", k_axis=int(problem.layout[0] == "N"), terms=EXACT_TERMS)
        self._arena.fill(at_b, b, of_b, "b", k_axis=int(problem.layout[1] != "N"), terms=EXACT_TERMS)
        if problem.beta:
            self._arena.fill(extras.old or at_c, c, dense, "c")
        self._arena.fill_scales(problem, extras, Fill.ONES if inputs is Inputs.INTEGER else Fill.SCALES)

    def _run(self, problem: Problem, operands: Operands, call: Call) -> None:
        call(*operands.sets[0])
        if problem.api == "dot-host":
            self._context.upload(operands.data[2], operands.sets[0][2], DTYPES[problem.out_dtype].size)

    def _count_poison(self, pointer: int, matrix: Matrix) -> int:
        count = cupy.zeros(1, cupy.uint64)
        self._context.run("count_poison", *described(pointer, matrix), count)
        return int(count.get()[0])

    def _count_trespass(self, pointer: int, matrix: Matrix) -> int:
        count, size = cupy.zeros(1, cupy.uint64), matrix.dtype.size
        if (
            matrix.elements * size == matrix.extent
            or matrix.stride < matrix.extent // size - (matrix.batch - 1) * matrix.stride
        ):
            # It has no padding, or its entries interleave: take it as one column, and look at the guards alone.
            matrix = vector(matrix.dtype, matrix.extent // size)._replace(stride=matrix.extent // size)
        extent = (size, GUARD_BYTES, matrix.extent + 2 * GUARD_BYTES, _poison(matrix))
        self._context.run("count_trespass", *described(pointer, matrix), *extent, count)
        return int(count.get()[0])


def _poison(matrix: Matrix) -> int:
    return 0x7F if matrix.dtype.is_integer else 0xFF


def _held_against(
    problem: Problem, reference: Reference, got: NDArray[np.complex128], samples: Any, inputs: Inputs
) -> Check:
    wanted = expected(problem, reference)
    errors, allowed = np.abs(got - wanted), tolerance(problem, reference, inputs)
    if not (bad := np.flatnonzero(errors > allowed)).size:
        return Check(error=round(float(np.max(errors / np.maximum(allowed, 1e-300))), 4))
    entry, row, col = samples.get()[bad[0]]
    values = [f"{x.real:.7g}" if not x.imag else f"{x:.7g}" for x in (got[bad[0]], wanted[bad[0]])]
    return Check(
        status=WRONG,
        reason=f"{bad.size} of {len(samples)} sampled outputs are wrong on {inputs.value} inputs: "
        f"C[{row},{col}] of {'member' if problem.groups else 'batch entry'} {entry} is {values[0]}, not {values[1]}",
    )
