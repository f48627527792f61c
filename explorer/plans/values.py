"""A plan: for each problem the way to run it, and the evidence for that."""

import math
import statistics
from dataclasses import dataclass

from explorer.model.algo import Algo, Generated
from explorer.model.environment import Environment
from explorer.model.measurements import noise
from explorer.model.problem import Problem
from explorer.model.rules import Rules

FASTER, KEEP_DEFAULT, ONE_ALGO, NOT_TUNED = "faster", "keep default", "one algo", "not tuned"
GAIN_SIGMAS = 2

# A pick is valid for these alone. The driver does not change what an algo means.
PLAN_IDENTITY = ("gpu", "sm_count", "cublaslt_version", "mps")


@dataclass(frozen=True)
class Pick:
    """A verified way to run a problem, with the fresh samples that held it against the default call, round by round."""

    way: Algo | Generated
    kernel: str
    workspace: int
    samples_us: tuple[float, ...]
    default_samples_us: tuple[float, ...]
    error: float = 0.0  # the verifier's, as a share of its tolerance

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
        """Of the ratio within a round, out of which drift cancels."""
        return noise(tuple(a / b for a, b in zip(self.default_samples_us, self.samples_us, strict=True)))

    def gains(self, min_gain: float) -> bool:
        return self.speedup - 1 > max(min_gain, GAIN_SIGMAS * self.noise)


@dataclass(frozen=True)
class Entry:
    problem: Problem
    count: int = 1
    name: str = ""
    verdict: str = NOT_TUNED  # one of the four above, or the status of a default call that did not run
    reason: str = ""
    default_kernel: str = ""
    default_us: float = math.nan
    floor_us: float = math.nan
    best: Pick | None = None  # in use only if the verdict says so
    best_cublas: Pick | None = None  # where `best` is a generated kernel, the best algo, whether or not it gains
    batches: tuple[int, int] | None = None  # the counts that a generated kernel was checked over
    candidates: int = 0
    seconds: float = 0.0

    @property
    def pick(self) -> Pick | None:
        """What runs in place of the default call."""
        return self.best if self.verdict in (FASTER, ONE_ALGO) else None

    def cublas_pick(self, min_gain: float) -> Pick | None:
        """What is to run where a generated kernel cannot."""
        if self.pick and isinstance(self.pick.way, Algo):
            return self.pick
        return self.best_cublas if self.best_cublas and self.best_cublas.gains(min_gain) else None


@dataclass(frozen=True)
class StoredPlan:
    environment: Environment
    rules: Rules
    entries: tuple[Entry, ...] = ()
    notes: tuple[str, ...] = ()
