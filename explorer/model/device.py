"""The one seam between deciding what to measure and measuring it."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from explorer.model.algo import Trial
from explorer.model.environment import Environment
from explorer.model.grid import Grid
from explorer.model.measurements import Check, Peak, Selection, Timing, Trace

Stretch = tuple[int, Selection]  # this many consecutive points have this selection


class Device(Protocol):
    """A GPU, live or replayed. Answers come lazily, one for each question and in its order.

    A point that cannot be measured is an answer with a status and a reason, never an exception.
    """

    @property
    def environment(self) -> Environment: ...

    @property
    def replayed(self) -> bool: ...

    def probe(self, grid: Grid, start: int, stop: int) -> Iterator[list[Stretch]]:
        """What the library selects at each of these points, a few thousand points at a time."""

    def trace(self, trials: Sequence[Trial]) -> Iterator[Trace]: ...

    def time(self, trials: Sequence[Trial], cache: str) -> Iterator[Timing]: ...

    def verify(self, trials: Sequence[Trial]) -> Iterator[Check]: ...

    def peaks(self, names: Sequence[str]) -> Iterator[Peak]: ...
