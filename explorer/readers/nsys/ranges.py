"""Which NVTX range was innermost on a thread at a time."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.model.grid import Indices

NO_RANGE = -1
NEVER = 1 << 62  # the end of a range that was still open when the profile stopped


class Ranges(NamedTuple):
    start: Indices
    end: Indices
    thread: Indices  # that opened it, which is where nsys's own reports put a start/end range too
    name: Indices
    domain: Indices

    def where(self, kept: NDArray[np.bool_]) -> "Ranges":
        return Ranges(*(column[kept] for column in self))


class Nesting:
    """Finds the innermost range, which is the last begun of those still open, since ranges need not nest."""

    def __init__(self, ranges: Ranges) -> None:
        self.parents: Indices = np.full(len(ranges.start), NO_RANGE)  # what was innermost when each began
        self._timelines = {thread: self._timeline(ranges, rows) for thread, rows in groups(ranges.thread)}

    def innermost(self, threads: Indices, times: Indices) -> Indices:
        found: Indices = np.full(len(times), NO_RANGE)
        for thread, rows in groups(threads):
            if thread in self._timelines:
                changes, owners = self._timelines[thread]
                found[rows] = owners[np.searchsorted(changes, times[rows], side="right")]
        return found

    def _timeline(self, ranges: Ranges, rows: Indices) -> tuple[Indices, Indices]:
        """Return the times at which the innermost range changes, and which it is before the first and after each."""
        rows = rows[np.lexsort((-ranges.end[rows], ranges.start[rows]))]
        changes: list[int] = []
        owners, parents, stack = [NO_RANGE], [], [(NO_RANGE, NEVER + 2)]
        events = zip(rows.tolist(), ranges.start[rows].tolist(), ranges.end[rows].tolist(), strict=True)
        for row, start, end in chain(events, [(NO_RANGE, NEVER + 1, NEVER + 1)]):  # the last closes all
            while (closed := stack[-1][1]) < start:
                while stack[-1][1] <= closed:
                    stack.pop()
                changes.append(closed + 1)
                owners.append(stack[-1][0])
            parents.append(stack[-1][0])
            stack.append((row, max(start, end)))
            changes.append(start)
            owners.append(row)
        self.parents[rows] = parents[:-1]
        return np.array(changes), np.array(owners)


def groups(values: Indices) -> Iterator[tuple[int, Indices]]:
    """Yield each distinct value, and where it stands, in order."""
    order = np.argsort(values, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(values[order])) + 1):
        if len(rows):
            yield int(values[rows[0]]), rows
