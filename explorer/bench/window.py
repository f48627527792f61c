"""The time from a program's first GEMM to its last."""

from collections.abc import Iterable
from typing import NamedTuple

from explorer.native.counters import Row


class Window(NamedTuple):
    seconds: float = 0
    has_graphs: bool = False  # their replays are not seen, so it then lasts until the program exits
    loading_s: float = 0  # of those seconds, the loading of the plan's kernels before the first GEMM


def window_of(rows: Iterable[Row], ended_ns: int) -> Window:
    """Return the window over all the program's processes. `ended_ns` is when the program had ended."""
    seen = [row.observed for row in rows if row.observed.first_ns]
    if not seen:
        return Window()
    first, last = min(x.first_ns for x in seen), max(max(x.first_ns, x.last_ns) for x in seen)
    has_graphs = any(each.captured for each in seen)
    if has_graphs:
        exited = max(each.exit_ns for each in seen)
        last = exited if exited > last else ended_ns
    # Without a plan the library loads its kernels in the first calls, so the loading of a plan's counts too.
    start = min(each.first_ns - each.loading_ns for each in seen)
    return Window((last - start) / 1e9, has_graphs, (first - start) / 1e9)
