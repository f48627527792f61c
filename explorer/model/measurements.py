"""What a device answers. Every answer has a status, and a reason unless that is `ok`."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from explorer.model.algo import Algo, Family

OK = "ok"
REFUSED = "refused"  # the library does not support the problem
SKIPPED = "skipped"  # it was not tried, for want of memory for example
FAILED = "failed"  # the call returned an error
LOST = "lost"  # the worker died or hung on it
WRONG = "wrong"  # it ran, and the result is wrong
NOT_RECORDED = "not recorded"  # a replay was asked for what its recording lacks

TRANSIENT = (SKIPPED, LOST)

SIGNATURE_JOIN = " + "
LAUNCH_US = 2  # the ideal is the floor and this


class Launch(NamedTuple):
    kernel: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int
    registers: int


def signature(kernels: Iterable[str]) -> str:
    """Return the distinct kernel names of one call, in launch order."""
    return SIGNATURE_JOIN.join(dict.fromkeys(kernels))


@dataclass(frozen=True, kw_only=True)
class Answer:
    status: str = OK
    reason: str = ""

    @property
    def is_transient(self) -> bool:
        """Whether the failure may not recur, as with memory that was short or a worker that died."""
        return self.status in TRANSIENT


@dataclass(frozen=True)
class Selection(Answer):
    """What the library would launch for one point."""

    signature: str = ""
    launches: int = 0


@dataclass(frozen=True)
class Trace(Answer):
    """One call's launches as CUPTI saw them run, beside what graph capture had said."""

    traced: tuple[Launch, ...] = ()
    probed: tuple[Launch, ...] | None = None  # None for a call that cannot be captured

    @property
    def agrees(self) -> bool:
        """Whether trace and probe agree. Two empty lists never do, since CUPTI drops whole buffers silently."""
        ran = [(launch.kernel, launch.grid, launch.block) for launch in self.traced]
        said = ran if self.probed is None else [(launch.kernel, launch.grid, launch.block) for launch in self.probed]
        return bool(ran) and ran == said


@dataclass(frozen=True)
class Timing(Answer):
    samples_us: tuple[float, ...] = ()  # each is the mean of `calls` back-to-back calls
    calls: int = 0
    source: str = "graph"  # times from different sources are never compared
    sm_mhz: int = 0
    throttle: str = ""  # why the clocks were held down, if they were
    other_processes: int = 0
    seconds: float = 0.0  # what measuring it took from the budget

    @property
    def us(self) -> float:
        return statistics.median(self.samples_us) if self.samples_us else float("nan")

    @property
    def noise(self) -> float:
        return noise(self.samples_us)


def noise(samples: tuple[float, ...]) -> float:
    """Return the relative standard deviation, from the median absolute deviation so that an outlier is ignored."""
    if len(samples) < 2:
        return float("nan")
    middle = statistics.median(samples)
    return 1.4826 * statistics.median(abs(sample - middle) for sample in samples) / middle


@dataclass(frozen=True)
class Check(Answer):
    """The verifier's verdict."""

    error: float = 0.0  # the worst error on random inputs, as a share of its tolerance


@dataclass(frozen=True)
class Peak(Answer):
    """One ceiling of the GPU, in bytes or operations a second."""

    name: str = ""
    measured: float = 0.0
    method: str = ""
    sm_mhz: int = 0
    curve: tuple[tuple[str, float, float], ...] = ()  # clocks ("warm" or "idle"), a run's length in µs, and its rate


class ListedAlgo(NamedTuple):
    algo: Algo
    signature: str
    launches: int
    workspace: int  # the bytes that it needs
    rank: int = 0  # in the heuristic's list, from 1; 0 if it is not there


@dataclass(frozen=True)
class Candidates(Answer):
    """The algos that the library accepts for one problem."""

    found: tuple[ListedAlgo, ...] = ()
    capped: tuple[int, ...] = ()  # the IDs that have more configurations than were listed


@dataclass(frozen=True)
class Offer(Answer):
    """The algo families and the heuristic's suggestions, from which a search begins."""

    families: tuple[Family, ...] = ()
    suggested: tuple[Algo, ...] = ()  # by the heuristic, its best first


@dataclass(frozen=True)
class Inspection(Answer):
    """What one candidate would launch."""

    signature: str = ""
    workspace: int = 0  # the bytes that it needs, its scratch included


@dataclass(frozen=True)
class Several(Answer):
    """The answers to a question about many candidates at once."""

    values: tuple[Any, ...] = ()


@dataclass(frozen=True)
class HostCost(Answer):
    """What graph replay hides, in µs on the host's clock."""

    setup_us: float = 0.0  # descriptors and heuristic; the classic calls do theirs inside the call
    first_call_us: float = 0.0  # in a new process, until the result is there; it may load the kernel
    launch_us: float = 0.0  # until a later call returns
    eager_us: float = 0.0  # until a later call's result is there


@dataclass(frozen=True)
class Bits(Answer):
    """Whether two problems, given the same inputs, differ in any bit of the outputs that they share."""

    changed: bool = False
