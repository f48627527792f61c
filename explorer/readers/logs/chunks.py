"""Puts together again a batch that cuBLAS handed to cuBLASLt in chunks."""

from collections import Counter
from functools import lru_cache

from explorer.model.problem import CHUNK, MAX_SIZE, Problem
from explorer.readers.logs.call import CACHED_RECORDS, Call

Pointers = tuple[int, ...]  # of A, B and D; empty if the log has none
_POINTER_BYTES = 8


class Chunks:
    """Counts calls. Threads write their lines in any order, so each has its own unfinished call."""

    def __init__(self) -> None:
        self.calls: Counter[Call] = Counter()
        self._open: dict[str, tuple[Call, Pointers, int]] = {}

    def add(self, thread: str, call: Call, pointers: Pointers) -> None:
        batch = call.problem.batch
        if thread in self._open:
            first, start, done = self._open[thread]
            if _continues(first.problem, start, done, call.problem, pointers):
                self._open[thread] = first, start, done + batch
                if batch < CHUNK:
                    self._close(thread)
                return
            self._close(thread)
        if batch == CHUNK:
            self._open[thread] = call, pointers, batch
        else:
            self.calls[call] += 1

    def end_file(self) -> None:
        for thread in list(self._open):
            self._close(thread)

    def _close(self, thread: str) -> None:
        call, _, batch = self._open.pop(thread)
        self.calls[_with_batch(call, batch)] += 1


@lru_cache(CACHED_RECORDS)
def _with_batch(call: Call, batch: int) -> Call:
    return call.with_fields(batch=batch)


def _continues(first: Problem, start: Pointers, done: int, later: Problem, pointers: Pointers) -> bool:
    if later.batch > CHUNK or done + later.batch > MAX_SIZE or _one_matrix(first) != _one_matrix(later):
        return False
    if not (start and pointers):
        return True
    return all(begin + done * step == now for begin, step, now in zip(start, _steps(first), pointers, strict=True))


@lru_cache(CACHED_RECORDS)
def _steps(problem: Problem) -> list[int]:
    return [_POINTER_BYTES if problem.api == "pointer-array" else x.stride * x.dtype.size for x in problem.matrices]


def _one_matrix(p: Problem) -> tuple[object, ...]:
    return p.m, p.n, p.k, p.dtype, p.out_dtype, p.compute, p.layout, p.lda, p.ldb, p.ldc, p.beta
