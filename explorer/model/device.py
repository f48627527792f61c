"""The one seam between deciding what to measure and measuring it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from explorer.model.algo import Algo
from explorer.model.environment import Environment
from explorer.model.grid import Grid
from explorer.model.measurements import (
    Bits,
    Candidates,
    Check,
    HostCost,
    Inspection,
    Offer,
    Peak,
    Selection,
    Several,
    Timing,
    Trace,
)
from explorer.model.problem import Problem
from explorer.model.span import Span
from explorer.model.trial import Candidate, Trial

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
        """Yield what the library selects at each of these points, a few thousand points at a time."""

    def trace(self, trials: Sequence[Trial], marks: Sequence[str] = ()) -> Iterator[Trace]:
        """Yield each trial's launches. `marks` go into the NVTX stream first, for a profiler to keep."""

    def time(self, trials: Sequence[Trial], cache: str) -> Iterator[Timing]: ...

    def verify(self, trials: Sequence[Trial]) -> Iterator[Check]: ...

    def peaks(self, names: Sequence[str], curves: bool = False) -> Iterator[Peak]: ...

    def candidates(self, trials: Sequence[Trial], cap: int) -> Iterator[Candidates]:
        """Yield the heuristic's list, and up to `cap` configurations of each algo ID."""

    def host_costs(self, trials: Sequence[Trial], cache: str) -> Iterator[HostCost]: ...

    def bits(self, pairs: Sequence[tuple[Trial, Trial]]) -> Iterator[Bits]: ...


class TuningDevice(Device, Protocol):
    """A device that a search can run on."""

    def offer(self, problem: Problem) -> Offer: ...

    def accepts(self, problem: Problem, algos: Sequence[Algo]) -> Several:
        """Return the algos that pass the library's check, which costs microseconds and runs nothing."""

    def inspect(self, trials: Sequence[Trial]) -> Iterator[Inspection]: ...

    def refusals(self, problem: Problem, candidate: Candidate, span: Span) -> Several:
        """Return the sizes at which the runtime would not take the candidate as a range. Nothing runs."""

    def expect(self, trials: Iterable[Trial], at_once: bool = False) -> None:
        """Compile the trials' kernels side by side: `at_once`, or else in a thread that reads `trials`."""

    def time_roughly(
        self, trials: Sequence[Trial], cache: str, default_us: float, leader_us: float
    ) -> Iterator[Timing]:
        """Yield one short sample each. A trial that is far slower than the leader is abandoned after one call."""

    def time_interleaved(
        self, problem: Problem, candidates: Sequence[Candidate | None], cache: str, rounds: int
    ) -> list[Timing]:
        """Return interleaved samples, one a round for each candidate."""
