"""What `bench` and `speedup` have found."""

import math
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from explorer.bench.in_place import InPlace, Look
from explorer.bench.interval import Interval, Pair, interval, is_clear


class Times(NamedTuple):
    """One measure of the program's time, in each pair of runs."""

    pairs: tuple[Pair, ...]
    at_best: tuple[Pair, ...] = ()  # the same runs less the plan's loading, where that may count as start-up

    @property
    def without(self) -> float:
        return statistics.geometric_mean(pair[0] for pair in self.pairs)

    @property
    def planned(self) -> float:
        return statistics.geometric_mean(pair[1] for pair in self.pairs)

    @property
    def interval(self) -> Interval:
        return interval(self.pairs, self.at_best)

    @property
    def is_clear(self) -> bool:
        return is_clear(self.pairs, self.at_best)

    def as_dict(self) -> dict[str, Any]:
        return {"without_plan": self.without, "with_plan": self.planned, **self.interval._asdict(), "pairs": self.pairs}


@dataclass(frozen=True)
class Benchmark:
    """A program's speed-up under a plan. It rests on the program's own `metric`, or else on `gemms`."""

    process: Times  # in seconds
    gemms: Times  # from the first to the last, in seconds
    metric: Times | None
    look: Look
    removed: list[InPlace]  # the picks that were taken out of the plan
    logs: Path
    notes: list[str] = field(default_factory=list)
    start_s: float | None = None  # what `explorer run` takes to start; `process` counts it under the plan

    @property
    def interval(self) -> Interval:
        return (self.metric or self.gemms).interval

    @property
    def speedup(self) -> float:
        return self.interval.speedup

    @property
    def verdict(self) -> str:
        return self.interval.verdict

    @property
    def runs(self) -> int:
        """The timed runs on each side."""
        return len(self.process.pairs)

    @property
    def gemm_share(self) -> float:
        """The share of the time from the first GEMM to the last that the GPU spends on those that could be timed."""
        return min(self.look.gemm_us / 1e6 / self.gemms.without, 1)  # calls may run side by side

    @property
    def worst_error(self) -> float | None:
        """The largest difference between a pick's output and the default's, over that call's largest output."""
        return max((each.difference for each in self.look.picks if each.checked), default=None)

    @property
    def wrong(self) -> list[InPlace]:
        return [each for each in self.look.picks if each.wrong]

    def as_dict(self) -> dict[str, Any]:
        """Return what `--format json` prints."""
        facts = {name: getattr(self, name) for name in ("verdict", "runs", "gemm_share", "worst_error", "start_s")}
        times = {"process_s": self.process, "gemms_s": self.gemms, "metric": self.metric}
        calls = {name: getattr(self.look, name) for name in ("calls", "captured", "untimed")}
        return {
            **self.interval._asdict(),
            **facts,
            **{name: each and each.as_dict() for name, each in times.items()},
            **calls,
            "picks": [self._pick_dict(each) for each in self.look.picks],
            "logs": str(self.logs),
            "notes": self.notes,
        }

    def _pick_dict(self, pick: InPlace) -> dict[str, Any]:
        return {
            "problem": pick.entry.title,
            **{name: getattr(pick, name) for name in ("calls", "checked", "wrong", "difference")},
            "predicted": pick.entry.default_us / pick.entry.best_us,
            "measured": None if math.isnan(pick.speedup) else pick.speedup,
            "removed": any(pick is each for each in self.removed),
        }


class Prospect(NamedTuple):
    """What a recording shows of the gain to be had, as shares of the time from its first GEMM to its last."""

    gemm_share: float
    most_gain: float


@dataclass(frozen=True)
class Speedup:
    folder: Path
    prospect: Prospect | None  # None where not all calls are seen, as with the replays of CUDA graphs
    benchmark: Benchmark | None  # None if there was too little to gain, or tuning found no pick
    command: list[str]  # to use from now on: it runs the program under the plan, if that serves any call

    def as_dict(self) -> dict[str, Any]:
        """Return what `--format json` prints. Where nothing was measured, the figures are null."""
        unmeasured = dict.fromkeys(("speedup", "low", "high", "worst_error")) | {"verdict": "unclear", "runs": 0}
        own = (
            self.benchmark.as_dict()
            if self.benchmark
            else unmeasured | {"gemm_share": self.prospect and self.prospect.gemm_share}
        )
        return own | {"most_gain": self.prospect and self.prospect.most_gain, "command": self.command}
