"""The time from a program's first GEMM to its last."""

from collections.abc import Iterable
from typing import NamedTuple

from explorer.native.counters import Row


class Window(NamedTuple):
    seconds: float = 0
    has_graphs: bool = False  # their replays are not seen, so it then lasts until the program exits


def window_of(rows: Iterable[Row], ended_ns: int) -> Window:
    """Return the window over all the program's processes. `ended_ns` is when the program had ended."""
    seen = [row.observed for row in rows if row.observed.first_ns]
    if not seen:
        return Window()
    first, last = min(x.first_ns for x in seen), max(max(x.first_ns, x.last_ns, x.finished_ns) for x in seen)
    has_graphs = any(each.captured for each in seen)
    if has_graphs:
        exited = max(each.exit_ns for each in seen)
        last = exited if exited > last else ended_ns
    return Window((last - first) / 1e9, has_graphs)
