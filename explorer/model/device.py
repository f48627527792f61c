"""The one seam between deciding what to measure and measuring it."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from explorer.model.algo import Trial
from explorer.model.environment import Environment
from explorer.model.grid import Grid
from explorer.model.measurements import Bits, Candidates, Check, HostCost, Peak, Selection, Timing, Trace
from explorer.model.problem import Problem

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

    def trace(self, trials: Sequence[Trial], marks: Sequence[str] = ()) -> Iterator[Trace]:
        """`marks` go into the NVTX stream first, for a profiler to keep."""

    def time(self, trials: Sequence[Trial], cache: str) -> Iterator[Timing]: ...

    def verify(self, trials: Sequence[Trial]) -> Iterator[Check]: ...

    def peaks(self, names: Sequence[str], curves: bool = False) -> Iterator[Peak]: ...

    def candidates(self, trials: Sequence[Trial], cap: int) -> Iterator[Candidates]:
        """The heuristic's list, and up to `cap` configurations of each algo ID."""

    def host_costs(self, trials: Sequence[Trial], cache: str) -> Iterator[HostCost]: ...

    def bits(self, pairs: Sequence[tuple[Problem, Problem]]) -> Iterator[Bits]: ...
