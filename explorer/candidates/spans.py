"""A candidate over a range of sizes, as a few guards.

A kind knows only how to run one problem. In an interval of sizes where the kernels are the same and the launch
parameters are linear in the size, one guard with per-size increments serves every size. They may be quadratic too, as
the stride of a square matrix is.
"""

import random
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from explorer.candidates.kinds import MisfitError, program_of
from explorer.model.environment import Target
from explorer.model.errors import InputError
from explorer.model.problem import Problem
from explorer.model.span import Span
from explorer.model.trial import Candidate
from explorer.native.encoding import DEFAULT, Along, Guarded, moved, serialize_pick

PERIOD = 8  # sizes are rounded to words of at most so many elements, so every eighth size is rounded alike
FEW_GUARDS, MAX_GUARDS = 4, 64
DRAWN = 4


class _Form(NamedTuple):
    """A candidate's kernels and serialized steps at one size."""

    guarded: Guarded
    kernels: list[str]
    words: list[int]


def guards_over(target: Target, problem: Problem, candidate: Candidate | None, span: Span) -> list[Guarded]:
    """Return a candidate's guards, or with None the default's. Misfits and sizes past the last guard are left out."""
    line = _Line(target, problem, candidate, span)
    parts = list(islice(line.straight_parts(span.sizes), FEW_GUARDS + 1))
    if len(parts) > FEW_GUARDS:
        most = MAX_GUARDS // PERIOD
        parts = [x for first in range(PERIOD) for x in islice(line.straight_parts(span.sizes[first::PERIOD]), most)]
    return [guarded for part in parts if (guarded := line.guarded(part))]


def sizes_to_test(guards: list[Guarded], span: Span, seed: object = None) -> list[int]:
    """Return the sizes to verify: both ends of each guard and, with a seed, a few more, half of them odd."""
    parts = [guard.along.sizes for guard in guards if guard.along]
    sizes = {size for part in parts for size in (part[0], part[-1])}
    if seed is not None:
        rng = random.Random(str(seed))
        drawn = [round(span.first * (span.last / span.first) ** rng.random()) | turn % 2 for turn in range(DRAWN)]
        drawn = [span.within(span.first, size).last for size in drawn]
        sizes |= {size for size in drawn if any(size in part for part in parts)}
    return sorted(sizes)


def left_out(guards: list[Guarded], span: Span) -> list[int]:
    parts = [guard.along.sizes for guard in guards if guard.along]
    return [] if sum(map(len, parts)) == len(span.sizes) else sorted(set(span.sizes).difference(*parts))


class _Line:
    def __init__(self, target: Target, problem: Problem, candidate: Candidate | None, span: Span) -> None:
        self._target, self._problem, self._candidate, self._span = target, problem, candidate, span
        self._forms: dict[int, _Form | None] = {}

    def straight_parts(self, sizes: range) -> Iterator[range]:
        while sizes:
            count = len(sizes) if self._is_straight(sizes) else self._straight_count(sizes)
            yield sizes[:count]
            sizes = sizes[count:]

    def guarded(self, sizes: range) -> Guarded | None:
        form = self._form(sizes[self._own_place(sizes)])
        increments, bends = self._differences(sizes)
        own = tuple(by + self._own_place(sizes) * bend for by, bend in zip(increments, bends, strict=True))
        return form and form.guarded._replace(along=Along(self._span.axis, sizes, own, bends))

    def _own_place(self, sizes: range) -> int:
        """Return the index of the size nearest to the problem's own, for which the guard is written."""
        return min(bisect_left(sizes, self._span.size_of(self._problem)), len(sizes) - 1)

    def _straight_count(self, sizes: range) -> int:
        if not self._is_straight(sizes[:3]):
            return 2 if self._is_straight(sizes[:2]) else 1
        count = bisect_left(range(len(sizes) + 1), True, lo=3, key=lambda x: not self._is_straight(sizes[:x])) - 1
        return count if self._is_straight(sizes[:count]) else 3

    def _is_straight(self, sizes: range) -> bool:
        """Return whether the steps are at most quadratic in the size. A threshold or a rounding shows at a few."""
        first, (increments, bends), count = self._form(sizes[0]), self._differences(sizes), len(sizes)
        probes = {min(count - 1, each) for each in (*range(PERIOD), count // 3, count // 2, max(count - 2, 0), count)}
        probes.add(self._own_place(sizes))
        if first is None:
            return not any(self._form(sizes[moves]) for moves in probes)
        return len(increments) == len(first.words) and all(
            (form := self._form(sizes[moves]))
            and form.kernels == first.kernels
            and form.words == moved(first.words, increments, bends, moves)
            for moves in probes
        )

    def _differences(self, sizes: range) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Return each word's first and second difference at the first size, or nothing if the steps are unlike."""
        rows = [form.words if (form := self._form(size)) else [] for size in sizes[:3]]
        if len({len(row) for row in rows}) > 1:
            return (), ()
        first, second, third = (rows[min(at, len(rows) - 1)] for at in range(3))
        increments = tuple(y - x for x, y in zip(first, second, strict=True))
        bends = (z - y - by if len(rows) > 2 else 0 for y, z, by in zip(second, third, increments, strict=True))
        return increments, tuple(bends)

    def _form(self, size: int) -> _Form | None:
        if size not in self._forms:
            self._forms[size] = None
            with suppress(InputError, MisfitError):
                problem = self._span.at(self._problem, size)
                program = program_of(self._target, problem, self._candidate) if self._candidate else DEFAULT
                guarded = Guarded(problem, program)
                kernels = [step.kernel.name for step in guarded.program.launches]
                whole = guarded._replace(along=Along(self._span.axis, self._span.sizes))
                self._forms[size] = _Form(guarded, kernels, serialize_pick(whole, dict.fromkeys(kernels, 0)))
        return self._forms[size]
