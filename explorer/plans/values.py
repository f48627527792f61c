"""A plan: for each problem the candidate that runs it, and the evidence for that."""

import math
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta

from explorer.candidates.kind import Kind
from explorer.candidates.kinds import kind_of, plain_algo
from explorer.model.algo import Algo
from explorer.model.environment import Environment
from explorer.model.kernels import GENERATED as GENERATED_FAMILY
from explorer.model.kernels import kernels_of, short_label
from explorer.model.measurements import TRANSIENT, noise
from explorer.model.problem import Problem
from explorer.model.rules import Rules
from explorer.model.span import Line, Span
from explorer.model.trial import Candidate

FASTER, KEEP_DEFAULT, ONE_ALGO, NOT_TUNED = "faster", "keep default", "one algo", "not tuned"
# The reasons that decide what tuning does next are stored as codes. Any other is stored as its text.
AT_IDEAL, LENDS_ALGO, CUT_SHORT, NO_ONE_ALGO = "at_ideal", "lends_algo", "cut_short", "no_one_algo"
LITTLE_GAIN, WRONG_IN_PROGRAM, SLOWER_IN_PROGRAM = "little_gain", "wrong_in_program", "slower_in_program"
WORDING = {
    AT_IDEAL: "the default call is at the ideal",
    LENDS_ALGO: "the program runs other sizes with its algo, and their bits must agree",
    CUT_SHORT: "the budget ended its search",
    LITTLE_GAIN: "it could gain too little to be worth a search",
    WRONG_IN_PROGRAM: "its pick was wrong on a program's own data",
    SLOWER_IN_PROGRAM: "its pick was slower inside the program",
    NO_ONE_ALGO: "no one algo serves its whole axis",
}
GAIN_SIGMAS = 2

Natural = Annotated[int, Meta(ge=0)]
Amount = Annotated[float, Meta(ge=0, le=sys.float_info.max)]
Time = Annotated[float, Meta(gt=0, le=sys.float_info.max)]


@dataclass(frozen=True)
class Pick:
    """A verified candidate, with the fresh samples that held it against the default call, round by round."""

    candidate: Candidate
    kernel: str
    workspace: Natural  # the bytes that it needs, its scratch included
    samples_us: tuple[Time, ...]
    default_samples_us: tuple[Time, ...]
    error: Amount = 0.0  # the verifier's, as a share of its tolerance
    template: str = ""  # the digest of the generated code that was verified

    @property
    def kind(self) -> Kind[Any]:
        return kind_of(self.candidate)

    @property
    def algo(self) -> Algo | None:
        """The algo, if the pick is nothing but one."""
        return plain_algo(self.candidate)

    @property
    def us(self) -> float:
        return statistics.median(self.samples_us)

    @property
    def default_us(self) -> float:
        return statistics.median(self.default_samples_us)

    @property
    def speedup(self) -> float:
        return self.default_us / self.us

    @property
    def noise(self) -> float:
        """The noise of the ratio within a round, out of which drift cancels."""
        return noise(tuple(a / b for a, b in zip(self.default_samples_us, self.samples_us, strict=True)))

    def label(self, problem: Problem) -> str:
        """Say what the pick does, as in `pad m to 50264, then nvjet 128×256`."""
        library = [kernel.label for kernel in kernels_of(self.kernel) if kernel.family != GENERATED_FAMILY]
        if self.algo:
            return short_label(self.kernel)
        return ", then ".join([self.kind.label(problem, self.candidate), *library[:1]])

    def gains(self, min_gain: float) -> bool:
        return self.speedup - 1 > max(min_gain, GAIN_SIGMAS * self.noise)


class Timed(NamedTuple):
    """One size of a range."""

    size: Natural
    default_us: Time
    us: Time  # of the pick, or else the default's again


Calls = tuple[tuple[Natural, Natural], ...]  # sizes, each with its count


def mean_over(times: Sequence[Timed], span: Span, calls: Calls = ()) -> tuple[float, float]:
    """Return the default's and the pick's mean time over the calls, or else the span, interpolating between sizes."""
    sizes, *both = zip(*times, strict=True)
    evenly = np.linspace(span.first, span.last, min(len(span.sizes), 4096)), None
    every, weights = zip(*calls, strict=True) if calls else evenly
    default_us, us = (round(float(np.average(np.interp(every, sizes, each), weights=weights)), 3) for each in both)
    return default_us, us


@dataclass(frozen=True)
class Entry:
    """The result for one problem. If it is `ranged`, it stands for every size of its span, and its times are means."""

    problem: Problem
    count: Natural = 1
    name: str = ""
    verdict: str = NOT_TUNED  # one of the four above, or the status of a default call that did not run
    reason: str = ""
    default_kernel: str = ""
    default_us: float = math.nan
    floor_us: float = math.nan
    best: Pick | None = None  # in use only if the verdict says so
    best_cublas: Pick | None = None  # where `best` is no algo, the best one, whether or not it gains
    candidates: Natural = 0
    seconds: Amount = 0.0
    span: Span | None = None  # the sizes that `best` serves, if more than the problem's own
    times: tuple[Timed, ...] = ()  # at some of those sizes
    ranged: bool = False
    calls: Calls = ()  # of a range, those that were recorded. They weight its means
    advice: str = ""  # what would make it faster still

    @property
    def range(self) -> Span | None:
        return self.span if self.ranged else None

    @property
    def title(self) -> str:
        return self.range.title(self.problem) if self.range else self.problem.title

    @property
    def key(self) -> tuple[Problem, Span | None]:
        return self.problem, self.range

    @property
    def line(self) -> Line | None:
        """The line that a range lies on."""
        return self.range.line_of(self.problem) if self.range else None

    @property
    def best_us(self) -> float:
        if self.pick is None:
            return self.default_us
        return mean_over(self.times, self.range, self.calls)[1] if self.range else self.pick.us

    def averaged(self) -> "Entry":
        """Return a range with its times averaged over its calls. The floor keeps its share of the default's time."""
        assert self.span
        default_us = mean_over(self.times, self.span, self.calls)[0]
        return replace(self, default_us=default_us, floor_us=round(self.floor_us * default_us / self.default_us, 3))

    def untuned(self) -> "Entry":
        return replace(self, verdict=NOT_TUNED, reason="", best=None, best_cublas=None, span=self.range, times=())

    def saving_us(self, pick: Pick, problem: Problem) -> float | None:
        """Return what the pick saves on one call, if tuning has measured that."""
        if self.span and self.times and pick is self.best:
            sizes, saved = [x.size for x in self.times], [x.default_us - x.us for x in self.times]
            return float(np.interp(self.span.size_of(problem), sizes, saved))
        return pick.default_us - pick.us if problem.batch == self.problem.batch else None

    @property
    def pick(self) -> Pick | None:
        """What runs in place of the default call."""
        return self.best if self.verdict in (FASTER, ONE_ALGO) else None

    def cublas_pick(self, min_gain: float) -> Pick | None:
        """Return the algo that is to run where generated code cannot."""
        if self.pick and self.pick.algo:
            return self.pick
        return self.best_cublas if self.best_cublas and self.best_cublas.gains(min_gain) else None

    def picks_in_use(self, min_gain: float) -> list[Pick]:
        """Return the pick, and the algo that it falls back to."""
        return list(dict.fromkeys(filter(None, (self.pick, self.cublas_pick(min_gain)))))

    def span_of(self, pick: Pick | None) -> Span:
        """Return the sizes for which a pick is used."""
        own = Span("batch", self.problem.batch, self.problem.batch)
        return self.span if self.span and (self.ranged or pick is self.best) else own

    @property
    def awaits_budget(self) -> bool:
        """Whether the budget ended before its search, or during it."""
        return self.reason == CUT_SHORT or (self.verdict == NOT_TUNED and not self.reason)

    @property
    def is_finished(self) -> bool:
        """Whether tuning it again would be idle. Format 1 stored a failed search as a kept default."""
        is_explained = self.reason in WORDING
        has_no_evidence = self.verdict == KEEP_DEFAULT and self.best is None and not (is_explained or self.ranged)
        is_open = self.reason == CUT_SHORT or has_no_evidence
        return self.verdict not in (NOT_TUNED, *TRANSIENT) and not is_open


def overlap(one: Entry, other: Entry) -> bool:
    """Return whether two ranges of one line share a size."""
    x, y = one.range, other.range
    return bool(x and y and x.first <= y.last and y.first <= x.last)


@dataclass(frozen=True)
class StoredPlan:
    environment: Environment
    rules: Rules
    entries: tuple[Entry, ...] = ()
    notes: dict[str, str] = field(default_factory=dict)  # on the axes that share one algo, by their titles

    @property
    def unfinished(self) -> int:
        """The number of problems and axes that a larger budget would go on with."""
        return len({entry.line or entry.problem for entry in self.entries if entry.awaits_budget})
