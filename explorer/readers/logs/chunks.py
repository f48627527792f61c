"""Puts together again a call that cuBLAS handed to cuBLASLt in chunks, along its batch or along a long side."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from explorer.model.problem import CHUNK, MAX_SIZE, Problem
from explorer.readers.logs.call import CACHED_RECORDS, Call

Pointers = tuple[int, ...]  # of A, B and D; empty if the log has none
CHUNKS = {"batch": CHUNK, "n": 1_048_544, "m": 1_048_544}
_POINTER_BYTES = 8


class _Unfinished(NamedTuple):
    first: Call
    start: Pointers
    axis: str
    done: int


class Chunks:
    """Counts calls. Threads write their lines in any order, so each has its own unfinished call."""

    def __init__(self) -> None:
        self.calls: Counter[Call] = Counter()
        self._open: dict[str, _Unfinished] = {}

    def add(self, thread: str, call: Call, pointers: Pointers) -> None:
        if unfinished := self._open.get(thread):
            length = getattr(call.problem, unfinished.axis)
            if _continues(unfinished, call.problem, length, pointers):
                self._open[thread] = unfinished._replace(done=unfinished.done + length)
                if length < CHUNKS[unfinished.axis]:
                    self._close(thread)
                return
            self._close(thread)
        for axis, chunk in CHUNKS.items():
            if getattr(call.problem, axis) == chunk:
                self._open[thread] = _Unfinished(call, pointers, axis, chunk)
                return
        self.calls[call] += 1

    def end_file(self) -> None:
        for thread in list(self._open):
            self._close(thread)

    def _close(self, thread: str) -> None:
        call, _, axis, length = self._open.pop(thread)
        self.calls[_grown(call, axis, length)] += 1


@lru_cache(CACHED_RECORDS)
def _grown(call: Call, axis: str, length: int) -> Call:
    return call.with_fields(**{axis: length})


def _continues(unfinished: _Unfinished, later: Problem, length: int, pointers: Pointers) -> bool:
    call, start, axis, done = unfinished
    first = call.problem
    if length > CHUNKS[axis] or done + length > _room(first, axis) or _rest(first, axis) != _rest(later, axis):
        return False
    if not (start and pointers):
        return True
    steps = _steps(first, axis)
    return all(begin + done * step == now for begin, step, now in zip(start, steps, pointers, strict=True))


@lru_cache(CACHED_RECORDS)
def _room(problem: Problem, axis: str) -> int:
    """Return how far an axis can grow. A side that runs down a matrix's columns ends within its leading dimension."""
    leading = zip(problem.leading_sizes.values(), problem.matrices, strict=True)
    return min((matrix.ld for size, matrix in leading if size == axis), default=MAX_SIZE)


@lru_cache(CACHED_RECORDS)
def _steps(problem: Problem, axis: str) -> list[int]:
    """Return the bytes by which each operand moves on with one step along the axis."""
    if axis == "batch":
        return [_POINTER_BYTES if problem.api == "pointer-array" else x.stride * x.dtype.size for x in problem.matrices]
    return problem.steps_along(axis)


@lru_cache(CACHED_RECORDS)
def _rest(p: Problem, axis: str) -> tuple[object, ...]:
    sizes = (getattr(p, name) for name in (*CHUNKS, "k") if name != axis)
    return *sizes, p.dtype, p.out_dtype, p.compute, p.layout, *(matrix.ld for matrix in p.matrices), p.beta
