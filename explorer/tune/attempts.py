"""What became of each candidate in a tuning."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from explorer.model.device import TuningDevice
from explorer.model.measurements import Answer, Check, Timing
from explorer.model.problem import Problem
from explorer.model.trial import Candidate, Trial

# The statuses of candidates that were never run.
OVER_LIMIT, EXCLUDED = "over a limit", "excluded"


class Attempt(NamedTuple):
    trial: Trial
    stage: str
    answer: Answer


class LoggingDevice:
    """A TuningDevice that passes every question on, and appends each candidate's time or failure to `attempts`."""

    def __init__(self, device: TuningDevice, attempts: list[Attempt]) -> None:
        self._device, self._attempts = device, attempts

    def __getattr__(self, name: str) -> Any:
        return getattr(self._device, name)

    def time_roughly(self, trials: Sequence[Trial], *options: Any) -> Iterator[Timing]:
        return self._logged("rough", trials, list(self._device.time_roughly(trials, *options)))

    def time_interleaved(self, problem: Problem, candidates: Sequence[Candidate | None], *options: Any) -> list[Timing]:
        trials = [Trial(problem, each) for each in candidates]
        return list(self._logged("interleaved", trials, self._device.time_interleaved(problem, candidates, *options)))

    def verify(self, trials: Sequence[Trial]) -> Iterator[Check]:
        return self._logged("verify", trials, self._device.verify(trials))

    def _logged(self, stage: str, trials: Sequence[Trial], answers: Any) -> Iterator[Any]:
        for trial, answer in zip(trials, answers, strict=True):
            self._attempts.append(Attempt(trial, stage, answer))
            yield answer
