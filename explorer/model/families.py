"""Which of a workload's problems are one problem at several sizes."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice
from typing import NamedTuple

from explorer.model.problem import GEMM_APIS
from explorer.model.span import AXES, AxisName, Span, Ties
from explorer.model.workload import Use

# A layer's width is nearly always a multiple of 32, and a network has few widths. A count of tokens is neither.
MANY_SIZES, FEW_SIZES, MIN_IRREGULAR = 8, 3, 2
ROUND, SMALL = 32, 16
MAX_READINGS = 32  # of one problem along one field; those with the fewest ties come first
_PREFERRED: tuple[AxisName, ...] = ("n", "batch", "k", "m", *AXES[4:])  # where two readings explain as much

_Values = tuple[int | None, ...]  # of the fields in AXES; a packed one is None
_Reading = tuple[AxisName, Ties, _Values]  # the variable, what follows it, and what stays the same


class Family(NamedTuple):
    span: Span  # from its least size to its greatest
    uses: list[Use]


def families(uses: Sequence[Use]) -> list[Family]:
    """Find the families. The reading that explains the most problems is taken first, so there are few."""
    alike = defaultdict[object, list[Use]](list)
    for use in uses:
        if use.problem.api in GEMM_APIS and not use.lends_algo:
            alike[use.problem.apart_from(*AXES)].append(use)
    return [family for some in alike.values() if len(some) >= FEW_SIZES for family in _cover(some)]


def is_an_axis(sizes: Sequence[int]) -> bool:
    """Return whether the sizes look like one that varies, and not like a few unrelated layers."""
    if len(sizes) >= MANY_SIZES:
        return True
    return len(sizes) >= FEW_SIZES and sum(size > SMALL and size % ROUND != 0 for size in sizes) >= MIN_IRREGULAR


def _cover(uses: list[Use]) -> Iterator[Family]:
    values = [tuple(getattr(use.problem, name) for name in AXES) for use in uses]
    varying = [at for at, column in enumerate(zip(*values, strict=True)) if len(set(column)) > 1]
    members = defaultdict[_Reading, list[int]](list)
    for number, own in enumerate(values):
        for reading in _readings(own, varying):
            members[reading].append(number)
    queue = [
        (-len(numbers), len(ties), _PREFERRED.index(axis), order, axis, ties, numbers)
        for order, ((axis, ties, _), numbers) in enumerate(members.items())
        if len(numbers) >= FEW_SIZES
    ]
    heapq.heapify(queue)
    taken: set[int] = set()
    while queue:
        count, fewest, preferred, order, axis, ties, numbers = heapq.heappop(queue)
        left = [number for number in numbers if number not in taken]
        if len(left) < -count:
            heapq.heappush(queue, (-len(left), fewest, preferred, order, axis, ties, left))
        elif is_an_axis(sizes := [getattr(uses[number].problem, axis) for number in left]):
            taken.update(left)
            yield Family(Span(axis, min(sizes), max(sizes), ties=ties), [uses[number] for number in left])


def _readings(values: _Values, varying: list[int]) -> Iterator[_Reading]:
    """Yield each field as the variable, with each set of the others that are whole multiples of it."""
    known = {at: value for at in varying if (value := values[at])}
    for at, size in known.items():
        others = (other for other, value in known.items() if other != at and value % size == 0)
        multiples = [other for other in others if known[other] > size or _is_preferred(at, other)]
        subsets = chain.from_iterable(combinations(multiples, count) for count in range(len(multiples) + 1))
        for tied in islice(subsets, MAX_READINGS):
            fixed = tuple(0 if place == at or place in tied else value for place, value in enumerate(values))
            yield AXES[at], tuple((AXES[other], known[other] // size) for other in tied), fixed


def _is_preferred(one: int, other: int) -> bool:
    return _PREFERRED.index(AXES[one]) < _PREFERRED.index(AXES[other])
