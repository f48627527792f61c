"""Probe every point, then measure where it tells the most. What the run already holds is not done again."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from explorer.cliffs import ceilings
from explorer.cliffs.maps import Maps
from explorer.model.device import Device, Stretch
from explorer.model.grid import Grid
from explorer.model.measurements import LOST, NOT_RECORDED, OK, SKIPPED, Answer, Candidates
from explorer.model.run import UNPROBED, Key
from explorer.runs.writer import Writer
from explorer.sweep import schedule
from explorer.sweep.remembered import RememberedMaps

Progress = Callable[[str, float, float], None]  # a stage's name, how much of it is done, and how much there is
Question = Callable[[Sequence[Any]], Iterable[Answer]]

TRIALS_AT_ONCE = 1024
HOST_POINTS = 500  # the first to be timed, which are the coarse grid


class Sweep:
    def __init__(self, device: Device, writer: Writer, budget_s: float, progress: Progress | None = None) -> None:
        self._device, self._writer, self._run = device, writer, writer.run
        self.remembered = RememberedMaps(device)
        self._progress = progress or (lambda *_: None)
        # A replay costs no GPU time, and gives all that was recorded.
        self._budget_s = np.inf if device.replayed else budget_s
        if not device.replayed:  # memory that was short, or a worker that died, need not be so again
            for answers in (self._run.timings, self._run.checks, self._run.peaks):
                for key in [key for key, answer in answers.items() if answer.status in (SKIPPED, LOST)]:
                    del answers[key]  # type: ignore[arg-type]
        self._spent_s = sum(timing.seconds for timing in self._run.timings.values())

    def run(self, on_measured: Callable[[], None] = lambda: None) -> None:
        """Run the sweep. After `on_measured`, the run gains only traces."""
        run, spec, device = self._run, self._run.spec, self._device
        # First, so that a worker begins alike with and without a remembered map: else calls of 3 µs differ by 2%.
        self._peaks()
        self._probe()
        maps = Maps.of(run)
        complete = all(self._time(keys) for keys in schedule.timing_rounds(spec, maps, run.timings))
        timed = [key for key, timing in run.timings.items() if key.algo is None and timing.status == OK]
        self._ask("verify", device.verify, schedule.verify_points(spec, maps), run.checks)
        if spec.cap:
            complete = self._all_algos(timed) and complete
        if spec.bits:
            self._ask("bits", device.bits, schedule.bits_points(spec, maps, run.timings), run.bits)
        if spec.host:
            self._ask("host", partial(device.host_costs, cache=spec.cache), timed[:HOST_POINTS], run.host_costs)
        on_measured()
        # Last, because a process that has loaded CUPTI is of no more use for timing.
        self._ask(
            "trace",
            partial(device.trace, marks=schedule.trace_marks(spec)),
            schedule.trace_points(spec, maps, run.environment),
            run.traces,
        )
        self._ask("trace", device.trace, schedule.step_points(spec, maps, run.timings), run.traces)
        self._writer.finish(out_of_budget=not complete)

    def _probe(self) -> None:
        done, total = 0, self._run.spec.size
        self._progress("probe", done, total)
        spans = [
            (grid, int(np.count_nonzero(selections != UNPROBED)), grid.size)
            for grid, selections in zip(self._run.spec.grids, self._run.maps, strict=True)
        ]
        answers = self._probes(spans)
        for number, (grid, start, stop) in enumerate(spans):
            while start < stop:
                stretches = next(answers)
                self._writer.add_probe(number, start, stretches)
                start += sum(length for length, _ in stretches)
                self._progress("probe", done + start, total)
            done += grid.size

    def _probes(self, spans: list[tuple[Grid, int, int]]) -> Iterator[list[Stretch]]:
        probe = self._device.probe if self._run.spec.plan else self.remembered.probe
        for span in spans:
            yield from probe(*span)

    def _peaks(self) -> None:
        grids = self._run.spec.grids
        wanted = dict.fromkeys(["memory", *(grid.first.ceiling for grid in grids)] if grids else ceilings.NAMES)
        names = [name for name in wanted if name not in self._run.peaks]
        for done, (name, peak) in enumerate(zip(names, self._device.peaks(names, not grids), strict=True), 1):
            if peak.status != NOT_RECORDED:
                self._writer.add_peak(replace(peak, name=name))
            self._progress("ceilings", done, len(names))

    def _time(self, keys: list[Key], to_the_end: bool = False) -> bool:
        """Time these points, and return whether the budget lasted."""
        keys = [key for key in keys if key not in self._run.timings]
        total = len(self._run.timings) + len(keys)
        answers = self._timings(keys)
        for key in keys:
            if self._spent_s >= self._budget_s and not to_the_end:
                return False
            next(answers)
            self._spent_s += self._run.timings[key].seconds if key in self._run.timings else 0
            self._progress("time", len(self._run.timings), total)
        return True

    def _timings(self, keys: list[Key]) -> Iterator[None]:
        return self._record(partial(self._device.time, cache=self._run.spec.cache), keys)

    def _all_algos(self, points: list[Key]) -> bool:
        return all(self._algos(point) for point in points)

    def _algos(self, point: Key) -> bool:
        """Time all of a point's algos or none, as the best of some would mislead. Return whether the budget lasted."""
        run = self._run
        if point not in run.candidates and self._spent_s >= self._budget_s:
            return False
        self._ask("algos", partial(self._device.candidates, cap=run.spec.cap), [point], run.candidates)
        keys = [point._replace(algo=each.algo) for each in run.candidates.get(point, Candidates()).found]
        self._time(keys, to_the_end=True)
        ran = [key for key in keys if key in run.timings and run.timings[key].status == OK]
        self._ask("verify", self._device.verify, ran, run.checks)
        return True

    def _ask(self, stage: str, question: Question, keys: list[Key], have: Container[Key]) -> None:
        keys = [key for key in keys if key not in have]
        for done, _ in enumerate(self._record(question, keys), 1):
            self._progress(stage, done, len(keys))

    def _record(self, question: Question, keys: list[Key]) -> Iterator[None]:
        """Ask about one more key, and store the answer, each time that the iterator is advanced."""
        for first in range(0, len(keys), TRIALS_AT_ONCE):
            some = keys[first : first + TRIALS_AT_ONCE]
            subjects = [self._run.trial(key) if key.before is None else self._run.pair(key) for key in some]
            for key, answer in zip(some, question(subjects), strict=True):
                self._keep(key, answer)
                yield

    def _keep(self, key: Key, answer: Answer) -> None:
        if answer.status != NOT_RECORDED:
            self._writer.add(key, answer)
