"""The one verifier. The reference is a plain f64 kernel that shares nothing with cuBLAS."""

from dataclasses import replace
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from explorer.gpu.context import Context, described
from explorer.gpu.cublas.calls import Call, scalars_of
from explorer.gpu.operands import GUARD_BYTES, Arena, Fill, Operands, vector
from explorer.gpu.picks import PickError
from explorer.gpu.verify.tolerances import Reference, expected, tolerance
from explorer.model.dtypes import DTYPES
from explorer.model.measurements import OK, REFUSED, WRONG, Check
from explorer.model.problem import CHUNK, MOST_ALIGNMENT, OPERATIONS, Matrix, Problem
from explorer.model.trial import Candidate, Trial

RANDOM_SAMPLES = 248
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
        if check.status != OK or trial.candidate is None or not trial.problem.beta:
            return check
        other = self._verify_other_ways(trial.problem, trial.candidate, operands)
        return check if other.status == OK else other

    def _verify_other_ways(self, problem: Problem, candidate: Candidate, operands: Operands) -> Check:
        """A pick that adds to C also serves calls whose scalars lie on the device, or whose C lies apart from D."""
        scalars, extras = cupy.asarray(scalars_of(problem)), operands.extras
        if problem.api != "pointer-array":
            skew = 3 * min(problem.align, MOST_ALIGNMENT)  # as aligned as D, and elsewhere in its cache line
            extras = extras._replace(old=self._arena.scratch("old", problem.matrices[2].span + skew) + skew)
        for each in (extras._replace(scalars=scalars.data.ptr), extras):
            try:
                call = self._context.pick_call(problem, candidate, each)
                check = self.verify_call(problem, replace(operands, extras=each), call, passes=(True,))
            except PickError as error:
                if error.status != REFUSED:  # a refusal sends a program's call on to the library too
                    raise
            else:
                return check
        return Check()

    def verify_call(
        self, problem: Problem, operands: Operands, call: Call, passes: tuple[bool, ...] = (True, False)
    ) -> Check:
        """A pass is on exact inputs or on random ones."""
        samples = _samples(problem)
        on_device = cupy.asarray(samples)
        for exact in passes:
            self._prepare(problem, operands, exact)
            reference = self._reference(problem, operands, on_device)
            self._run(problem, operands, call)
            c = problem.matrices[2]
            if poisoned := self._count_poison(operands.data[2], c):
                return Check(status=WRONG, reason=f"{poisoned:,} of {c.elements:,} outputs are unwritten or NaN")
            if exact and (stray := self._count_trespass(operands.data[2], c)):
                return Check(
                    status=WRONG, reason=f"{stray:,} bytes of the padding in or around the output were written"
                )
            got, wanted = self._gather(operands.data[2], c, on_device), expected(problem, reference)
            errors, allowed = np.abs(got - wanted), tolerance(problem, reference, exact)
            if (bad := np.flatnonzero(errors > allowed)).size:
                entry, row, col = samples[bad[0]]
                values = [f"{x.real:.7g}" if not x.imag else f"{x:.7g}" for x in (got[bad[0]], wanted[bad[0]])]
                inputs = "integer" if exact else "random"
                return Check(
                    status=WRONG,
                    reason=f"{bad.size} of {len(samples)} sampled outputs are wrong on {inputs}"
                    f" inputs: C[{row},{col}] of batch entry {entry} is {values[0]}, not {values[1]}",
                )
        return Check(error=round(float(np.max(errors / np.maximum(allowed, 1e-300))), 4))

    def _prepare(self, problem: Problem, operands: Operands, exact: bool) -> None:
        """Poison everything, padding too, then fill in what the call may read."""
        (a, b, c), (at_a, at_b, at_c) = problem.matrices, operands.data
        for pointer, matrix in zip(operands.data, problem.matrices, strict=True):
            self._context.memset(pointer - GUARD_BYTES, _poison(matrix), matrix.span + 2 * GUARD_BYTES)
        dense, sparse = (Fill.SIGNS, Fill.SPARSE_SIGNS) if exact else (Fill.UNIFORM, Fill.UNIFORM)
        self._arena.fill(at_a, a, sparse, "a", k_axis=int(problem.layout[0] == "N"), terms=EXACT_TERMS)
        self._arena.fill(at_b, b, dense, "b")
        if problem.beta:
            self._arena.fill(operands.extras.old or at_c, c, dense, "c")

    def _run(self, problem: Problem, operands: Operands, call: Call) -> None:
        call(*operands.sets[0])
        if problem.api == "dot-host":
            runtime = cupy.cuda.runtime
            size, stream = DTYPES[problem.out_dtype].size, self._context.stream.ptr
            runtime.memcpyAsync(operands.data[2], operands.sets[0][2], size, runtime.memcpyHostToDevice, stream)

    def _reference(self, problem: Problem, operands: Operands, samples: Any) -> Reference:
        (a, b, c), (at_a, at_b, at_c) = problem.matrices, operands.data
        sums = cupy.empty((len(samples), 3), cupy.float64)
        operations = map(OPERATIONS.index, problem.layout)
        arguments = (*described(at_a, a), *described(at_b, b), *operations, samples, sums)
        self._context.run("reference", *arguments, blocks=len(samples), threads=32)
        real, imaginary, squares = sums.get().T
        old = bias = np.zeros(len(samples), np.complex128)
        if problem.beta:
            old = self._gather(operands.extras.old or at_c, c, samples)
        if problem.has_bias:
            # With a leading dimension of 0 every column is the same vector.
            along_rows = vector(problem.bias_type, problem.m)._replace(ld=0)
            bias = self._gather(operands.extras.bias, along_rows, samples)
        return Reference(real + 1j * imaginary, np.sqrt(squares), old, bias)

    def _gather(self, pointer: int, matrix: Matrix, samples: Any) -> NDArray[np.complex128]:
        values = cupy.empty(len(samples), cupy.complex128)
        self._context.run("gather", *described(pointer, matrix), samples, len(samples), values, blocks=1)
        return np.asarray(values.get())

    def _count_poison(self, pointer: int, matrix: Matrix) -> int:
        count = cupy.zeros(1, cupy.uint64)
        self._context.run("count_poison", *described(pointer, matrix), count)
        return int(count.get()[0])

    def _count_trespass(self, pointer: int, matrix: Matrix) -> int:
        count, size = cupy.zeros(1, cupy.uint64), matrix.dtype.size
        if (
            matrix.elements * size == matrix.span
            or matrix.stride < matrix.span // size - (matrix.batch - 1) * matrix.stride
        ):
            # It has no padding, or its entries interleave: take it as one column, and look at the guards alone.
            matrix = vector(matrix.dtype, matrix.span // size)._replace(stride=matrix.span // size)
        extent = (size, GUARD_BYTES, matrix.span + 2 * GUARD_BYTES, _poison(matrix))
        self._context.run("count_trespass", *described(pointer, matrix), *extent, count)
        return int(count.get()[0])


def _poison(matrix: Matrix) -> int:
    return 0x7F if matrix.dtype.is_integer else 0xFF


def _samples(problem: Problem) -> NDArray[np.int64]:
    """(Batch entry, row, column): corners of the first and last entry and at a chunk's end, then random ones."""
    entries = {0, problem.batch - 1, min(CHUNK - 1, problem.batch - 1), min(CHUNK, problem.batch - 1)}
    corners = [
        (entry, row, col) for entry in sorted(entries) for row in (0, problem.m - 1) for col in (0, problem.n - 1)
    ]
    drawn = np.random.default_rng(0).integers(0, (problem.batch, problem.m, problem.n), (RANDOM_SAMPLES, 3))
    drawn[: RANDOM_SAMPLES // 8, 0] = problem.batch - 1
    return np.ascontiguousarray(np.concatenate([np.array(corners), drawn]), dtype=np.int64)
