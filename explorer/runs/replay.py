"""A device that answers from a recorded run, and says "not recorded" of everything else."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from explorer.model.device import Stretch
from explorer.model.grid import NUMERIC_FIELDS, Grid, Indices
from explorer.model.measurements import (
    NOT_RECORDED,
    Answer,
    Bits,
    Candidates,
    Check,
    HostCost,
    Peak,
    Selection,
    Timing,
    Trace,
)
from explorer.model.problem import FIELDS
from explorer.model.run import UNPROBED, Key, Run
from explorer.model.trial import Trial

A = TypeVar("A", bound=Answer)


class ReplayDevice:
    replayed = True

    def __init__(self, recording: Run) -> None:
        self._run = recording
        self.environment = recording.environment
        self._by_kind: dict[tuple[object, ...], list[int]] = {}
        for number, grid in enumerate(recording.spec.grids):
            self._by_kind.setdefault(_kind(grid), []).append(number)
        self._indexed: dict[type[Answer], dict[Trial, Answer]] = {}

    def holds_any(self, grid: Grid) -> bool:
        return bool((self._selections(grid, np.arange(grid.size)) != UNPROBED).any())

    def probe(self, grid: Grid, start: int, stop: int) -> Iterator[list[Stretch]]:
        if start < stop:
            found = self._selections(grid, np.arange(start, stop))
            firsts = np.flatnonzero(np.diff(found, prepend=UNPROBED - 1))
            selections = [*self._run.selections, Selection(status=NOT_RECORDED)]  # UNPROBED indexes the last
            lengths = np.diff(firsts, append=len(found)).tolist()
            yield [(length, selections[index]) for length, index in zip(lengths, found[firsts], strict=True)]

    def trace(self, trials: Sequence[Trial], marks: Sequence[str] = ()) -> Iterator[Trace]:
        return self._answers(Trace, self._run.traces, trials)

    def time(self, trials: Sequence[Trial], cache: str) -> Iterator[Timing]:
        if cache != self._run.spec.cache:
            return (Timing(status=NOT_RECORDED) for _ in trials)
        return self._answers(Timing, self._run.timings, trials)

    def verify(self, trials: Sequence[Trial]) -> Iterator[Check]:
        return self._answers(Check, self._run.checks, trials)

    def peaks(self, names: Sequence[str], curves: bool = False) -> Iterator[Peak]:
        return (self._run.peaks.get(name, Peak(name, status=NOT_RECORDED)) for name in names)

    def candidates(self, trials: Sequence[Trial], cap: int) -> Iterator[Candidates]:
        if cap != self._run.spec.cap:
            return (Candidates(status=NOT_RECORDED) for _ in trials)
        return self._answers(Candidates, self._run.candidates, trials)

    def host_costs(self, trials: Sequence[Trial], cache: str) -> Iterator[HostCost]:
        if cache != self._run.spec.cache:
            return (HostCost(status=NOT_RECORDED) for _ in trials)
        return self._answers(HostCost, self._run.host_costs, trials)

    def bits(self, pairs: Sequence[tuple[Trial, Trial]]) -> Iterator[Bits]:
        recorded = {self._run.pair(key): value for key, value in self._run.bits.items()}
        return (recorded.get(pair, Bits(status=NOT_RECORDED)) for pair in pairs)

    def _answers(self, answer: type[A], recorded: Mapping[Key, A], trials: Sequence[Trial]) -> Iterator[A]:
        if answer not in self._indexed:
            self._indexed[answer] = {self._run.trial(key): value for key, value in recorded.items()}
        found, missing = self._indexed[answer], answer(status=NOT_RECORDED)
        return (found.get(trial, missing) for trial in trials)  # type: ignore[misc]

    def _selections(self, grid: Grid, points: Indices) -> Indices:
        wanted, found = _columns(grid, points), np.full(len(points), UNPROBED)
        for number in self._by_kind.get(_kind(grid), []):
            recorded = self._run.spec.grids[number]
            there = np.zeros(len(points), np.int64)
            for index, axis in enumerate(recorded.axes):
                nearest = np.searchsorted(axis.array, wanted[axis.fields[0]]).clip(max=len(axis.values) - 1)
                there += nearest * recorded.step(index)
            same = np.all([column == wanted[name] for name, column in _columns(recorded, there).items()], axis=0)
            found = np.where(same & (found == UNPROBED), self._run.maps[number][there], found)
        return found


def _columns(grid: Grid, points: Indices) -> dict[str, Indices]:
    """Return a grid's columns with packed leading dimensions spelled out, so they equal those that were given."""
    found, rows = grid.columns(points), grid.first.leading_sizes
    return found | {name: np.where(found[name], found[name], found[size]) for name, size in rows.items()}


def _kind(grid: Grid) -> tuple[object, ...]:
    """Return what a grid's points have in common. Strides are taken as given: one can be packed at only some."""
    names = (name for name in FIELDS if name not in NUMERIC_FIELDS)
    return tuple(grid.fields.get(name) if name.startswith("stride") else getattr(grid.first, name) for name in names)
