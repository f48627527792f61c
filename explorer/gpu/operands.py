"""Device memory for operands. Buffers are kept between problems, so that most points allocate and fill nothing."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import cupy
import numpy as np

from explorer.candidates.rounding import round_up
from explorer.gpu.context import Context, described
from explorer.gpu.cublas.lt import Extras
from explorer.model.dtypes import DTYPES, DType
from explorer.model.problem import FULL_ALIGNMENT, Matrix, Problem
from explorer.model.scales import scales_of

Pointers = tuple[int, int, int]

_HEADROOM = 256 << 20  # left free for kernels that load later, and for graphs
GUARD_BYTES = 256  # before and after each operand
_NO_STOP = 1 << 62


class CannotRunError(Exception):
    """The problem can be probed but not run."""


class Fill(IntEnum):
    """The modes of `fill` in kernels.cu."""

    UNIFORM = 0
    SIGNS = 1
    SPARSE_SIGNS = 2
    ONES = 3
    SCALES = 4
    WIDE = 5
    ONE_HOT = 6
    POSITIVE = 7


@dataclass(frozen=True)
class Operands:
    sets: list[Pointers]  # what each call is given: pointer arrays, if that is the API
    data: Pointers  # A, B and C of the first set
    extras: Extras

    def in_turn(self, calls: int) -> list[Pointers]:
        return [self.sets[i % len(self.sets)] for i in range(calls)]


def vector(dtype: DType, length: int) -> Matrix:
    return Matrix(dtype, length, 1, length, 0, 1)


def unallocated(problem: Problem) -> Pointers:
    """Return addresses with the problem's alignment, for a call that is captured and never run."""
    offset = problem.align % FULL_ALIGNMENT
    return (1 << 44) + offset, (2 << 44) + offset, (3 << 44) + offset


UNALLOCATED_EXTRAS = Extras(4 << 44, (5 << 44, 6 << 44))


class Arena:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._buffers: dict[str, Any] = {}
        self._random: dict[str, tuple[str, int]] = {}  # the type and bytes of the random data that a buffer begins with
        self.host_result = np.zeros(2, np.float64)  # where a dot product with a host result puts it

    def random(self, problem: Problem, sets: int) -> Operands:
        """Return `sets` disjoint sets of operands, with random inputs."""
        operands = self._place(problem, sets)
        for role, matrix in zip("abc", problem.matrices, strict=True):
            size = _pitch(matrix) * sets
            dtype, filled = self._random.get(role, ("", 0))
            if (role != "c" or problem.beta) and (dtype != matrix.dtype.name or filled < size):
                size = min(size + size // 4, self._buffers[role].size)
                self.fill(self._buffers[role].ptr, vector(matrix.dtype, size // matrix.dtype.size), Fill.UNIFORM, role)
                self._random[role] = (matrix.dtype.name, size)
        self._random.pop("c", None)
        return operands

    def blank(self, problem: Problem) -> Operands:
        """Return one set of operands for the caller to fill."""
        self._random.clear()
        return self._place(problem, 1)

    def fill(
        self,
        pointer: int,
        matrix: Matrix,
        mode: Fill,
        seed: str,
        k_axis: int = 0,
        k_stop: int = _NO_STOP,
        terms: int = 0,
    ) -> None:
        number = int.from_bytes(seed.encode()[:7])
        self._context.run("fill", *described(pointer, matrix), int(mode), number, k_axis, k_stop, terms)

    def scratch(self, role: str, size: int) -> int:
        """Return a buffer that is no operand."""
        self._reserve({role: size})
        pointer: int = self._buffers[role].ptr
        return pointer

    def _place(self, problem: Problem, sets: int) -> Operands:
        if problem.is_probed_only:
            raise CannotRunError("FP4, mx and nvfp4 are probed, and not run")
        if problem.is_indirect and problem.align < 16:
            raise CannotRunError(
                "cuBLAS cannot see the pointers in an array, and may fault if they are not 16-byte aligned"
            )
        matrices = problem.matrices
        pitches = [_pitch(matrix) for matrix in matrices]
        sizes = {role: pitch * sets for role, pitch in zip("abc", pitches, strict=True)}
        sizes["pointers"] = 3 * 8 * sets * (len(problem.members) or problem.batch) if problem.is_indirect else 0
        sizes |= {role: matrix.extent for role, matrix in _others(problem).items()}
        self._reserve({role: size for role, size in sizes.items() if size})
        a, b, c = (self._buffers[role].ptr + GUARD_BYTES + problem.align % FULL_ALIGNMENT for role in "abc")
        bases = [a, b, c]
        if problem.api == "pointer-array":
            for number, matrix in enumerate(matrices):
                array = self._buffers["pointers"].ptr + number * 8 * problem.batch * sets
                stride = matrix.stride * matrix.dtype.size
                self._context.run("fill_pointers", array, bases[number], pitches[number], stride, problem.batch, sets)
                bases[number], pitches[number] = array, 8 * problem.batch
        if problem.groups:
            bases, pitches = self._point_at_members(problem, bases, pitches, sets)
        if problem.api == "dot-host":
            bases[2], pitches[2] = self.host_result.ctypes.data, 0
        each = [(bases[0] + i * pitches[0], bases[1] + i * pitches[1], bases[2] + i * pitches[2]) for i in range(sets)]
        return Operands(each, (a, b, c), self._extras(problem))

    def _point_at_members(
        self, problem: Problem, bases: list[int], pitches: list[int], sets: int
    ) -> tuple[list[int], list[int]]:
        """Return each operand's first array of pointers, and the bytes to its next set's."""
        (a, b, c), sizes = problem.matrices, np.array(problem.members)
        columns = np.cumsum(sizes) - sizes
        offsets = [np.arange(len(sizes)) * a.stride * a.dtype.size, *(columns * x.ld * x.dtype.size for x in (b, c))]
        starts = np.array(bases)[:, None] + np.array(pitches)[:, None] * np.arange(sets)
        pointers = np.ascontiguousarray(starts[:, :, None] + np.array(offsets)[:, None, :], np.int64)
        array = self._buffers["pointers"].ptr
        self._context.upload(array, pointers.ctypes.data, pointers.nbytes)
        return [array + number * pointers[0].nbytes for number in range(3)], [8 * len(sizes)] * 3

    def _extras(self, problem: Problem) -> Extras:
        at = {role: self._buffers[role].ptr for role in _others(problem)}
        extras = Extras(at.get("bias", 0), (at.get("scale a", 0), at.get("scale b", 0)))
        if operand := problem.epilogue_operand:
            self.fill(extras.bias, operand, Fill.SIGNS if problem.bias_length else Fill.UNIFORM, "bias")
        self.fill_scales(problem, extras, Fill.ONES)
        return extras

    def fill_scales(self, problem: Problem, extras: Extras, mode: Fill) -> None:
        for (role, matrix), pointer in zip(_scales(problem).items(), extras.scales, strict=False):
            self.fill(pointer, matrix, mode, role)

    def _reserve(self, sizes: dict[str, int]) -> None:
        short = {
            role: size for role, size in sizes.items() if role not in self._buffers or self._buffers[role].size < size
        }
        if not short:
            return
        self._context.stream.synchronize()
        self._release(short)
        if sum(short.values()) > _free_bytes():
            self._release(sizes)  # a buffer that is large enough may be far larger than it need be
            short = sizes
        needed, free = sum(short.values()), _free_bytes()
        if needed > free:
            raise CannotRunError(
                f"its operands need {needed / 2**30:,.1f} GiB, and {max(free, 0) / 2**30:,.1f} GiB are free"
            )
        growth = 1.5 if 4 * needed < free else 1
        for role, size in short.items():
            self._buffers[role] = cupy.cuda.Memory(round_up(int(size * growth), FULL_ALIGNMENT))

    def _release(self, roles: dict[str, int]) -> None:
        for role in roles:
            self._buffers.pop(role, None)
            self._random.pop(role, None)


def _scales(problem: Problem) -> dict[str, Matrix]:
    """Return the scales, repeated for each batch entry, so they are right whether or not the library strides."""
    operands = zip("ab", problem.scalings, (problem.m, problem.n), strict=True)
    lengths = {x: scales_of(scaling, lines, problem.k).length for x, scaling, lines in operands if scaling != "none"}
    return {f"scale {x}": Matrix(DTYPES["f32"], rows, 1, rows, rows, problem.batch) for x, rows in lengths.items()}


def _others(problem: Problem) -> dict[str, Matrix]:
    """Return the buffers that all sets of operands share."""
    return _scales(problem) | ({"bias": operand} if (operand := problem.epilogue_operand) else {})


def _free_bytes() -> int:
    free: int = cupy.cuda.runtime.memGetInfo()[0]
    return free - _HEADROOM


def _pitch(matrix: Matrix) -> int:
    """Return the bytes from one set to the next, with room for a misaligned start and for the guards."""
    return round_up(matrix.extent + FULL_ALIGNMENT + 2 * GUARD_BYTES, FULL_ALIGNMENT)
