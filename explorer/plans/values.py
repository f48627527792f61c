"""A plan: for each problem the candidate that runs it, and the evidence for that."""

import math
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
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
from explorer.model.span import Line, Span, line_of
from explorer.model.trial import Candidate

FASTER, KEEP_DEFAULT, ONE_ALGO, NOT_TUNED = "faster", "keep default", "one algo", "not tuned"
# The reasons that decide what tuning does next are stored as codes. Any other is stored as its text.
AT_IDEAL, LENDS_ALGO, CUT_SHORT, NO_ONE_ALGO = "at_ideal", "lends_algo", "cut_short", "no_one_algo"
WORDING = {
    AT_IDEAL: "the default call is at the ideal",
    LENDS_ALGO: "the program runs other sizes with its algo, and their bits must agree",
    CUT_SHORT: "the budget ended the search along its axis",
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


def mean_over(times: Sequence[Timed], span: Span) -> tuple[float, float]:
    """Return the default's and the pick's mean time over the span, interpolated between timed sizes."""
    sizes, *both = zip(*times, strict=True)
    every = np.linspace(span.first, span.last, min(len(span.sizes), 4096))
    default_us, us = (round(float(np.interp(every, sizes, each).mean()), 3) for each in both)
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

    @property
    def range(self) -> Span | None:
        return self.span if self.ranged else None

    @property
    def key(self) -> tuple[Problem, Span | None]:
        return self.problem, self.range

    @property
    def line(self) -> Line | None:
        """The line that a range lies on."""
        return line_of(self.problem, self.range.axis) if self.range else None

    @property
    def best_us(self) -> float:
        if self.pick is None:
            return self.default_us
        return mean_over(self.times, self.range)[1] if self.range else self.pick.us

    @property
    def lost_us(self) -> float:
        """What its calls take beyond the floor today."""
        return self.count * (self.default_us - (0 if math.isnan(self.floor_us) else self.floor_us))

    def saving_us(self, pick: Pick, n: int, batch: int) -> float | None:
        """Return what the pick saves on one call, if tuning has measured that."""
        if self.span and self.times and pick is self.best:
            sizes, saved = [x.size for x in self.times], [x.default_us - x.us for x in self.times]
            return float(np.interp(n if self.span.axis == "n" else batch, sizes, saved))
        return pick.default_us - pick.us if batch == self.problem.batch else None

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
    def is_finished(self) -> bool:
        """Whether tuning it again would be idle. Format 1 stored a failed search as a kept default."""
        has_no_evidence = (
            self.verdict == KEEP_DEFAULT and self.best is None and self.reason not in (AT_IDEAL, LENDS_ALGO)
        )
        is_open = self.reason == CUT_SHORT if self.ranged else has_no_evidence
        return self.verdict not in (NOT_TUNED, *TRANSIENT) and not is_open


@dataclass(frozen=True)
class StoredPlan:
    environment: Environment
    rules: Rules
    entries: tuple[Entry, ...] = ()
    notes: dict[str, str] = field(default_factory=dict)  # on the axes that share one algo, by their titles
