"""A sweep over a pool: the same points in the same order, cut so that rivals are timed on one GPU."""

from collections.abc import Iterator
from functools import partial

from explorer.cluster.device import TRIALS_A_PIECE, PooledDevice, Span
from explorer.cluster.pool import Pool
from explorer.model.device import Device, Stretch
from explorer.model.measurements import OK, Candidates, Check, Timing
from explorer.model.run import Key
from explorer.model.trial import Trial
from explorer.runs.writer import Writer
from explorer.sweep.loop import Progress, Sweep

# Large problems go in small pieces, since a piece that has begun runs to its end although the budget is spent.
FLOPS_A_PIECE = 10**12
BYTES_A_PIECE = 16 << 30


class PooledSweep(Sweep):
    def __init__(self, pool: Pool, writer: Writer, budget_s: float, progress: Progress | None = None) -> None:
        self._pooled = PooledDevice(pool)
        super().__init__(self._pooled, writer, budget_s, progress)

    def _probes(self, spans: list[Span]) -> Iterator[list[Stretch]]:
        return self._pooled.probe_spans(spans)

    def _timings(self, keys: list[Key]) -> Iterator[None]:
        for key, timing in zip(keys, self._pooled.ask("time", self._pieces(keys), self._run.spec.cache), strict=True):
            self._keep(key, timing)
            yield

    def _pieces(self, keys: list[Key]) -> Iterator[list[Trial]]:
        """Cut the points into pieces, but never between the two sides of a switch."""
        piece: list[Trial] = []
        flops = size = 0.0
        for key, following in zip(keys, [*keys[1:], None], strict=False):
            piece.append(trial := self._run.trial(key))
            flops, size = flops + trial.problem.flops, size + trial.problem.bytes
            full = len(piece) >= TRIALS_A_PIECE or flops >= FLOPS_A_PIECE or size >= BYTES_A_PIECE
            if following is None or (full and not self._is_switch(key, following)):
                yield piece
                piece, flops, size = [], 0, 0

    def _is_switch(self, key: Key, following: Key) -> bool:
        grid, selections = self._run.spec.grids[key.grid], self._run.maps[key.grid]
        return (
            key.grid == following.grid
            and following.point - key.point in map(grid.step, range(len(grid.axes)))
            and bool(selections[key.point] != selections[following.point])
        )

    def _all_algos(self, points: list[Key]) -> bool:
        run = self._run
        unfinished = [point for point in points if not self._has_algos(point)]
        task = partial(_rivals, run.spec.cap, run.spec.cache)
        results = self._pooled.pool.map(task, map(run.trial, unfinished))
        for done, point in enumerate(unfinished, 1):
            if point not in run.candidates and self._spent_s >= self._budget_s:
                return False
            candidates, timings, checks = next(results)
            self._keep(point, candidates)
            # The default call's time is replaced by the one from the GPU that timed its rivals.
            for trial, timing in timings.items():
                if trial.candidate or timing.status == OK:
                    self._keep(point._replace(algo=trial.candidate), timing)  # type: ignore[arg-type]
                self._spent_s += timing.seconds if trial.candidate else 0
            for trial, check in checks.items():
                self._keep(point._replace(algo=trial.candidate), check)  # type: ignore[arg-type]
            self._progress("algos", done, len(unfinished))
        return True

    def _has_algos(self, point: Key) -> bool:
        run = self._run
        keys = (point._replace(algo=each.algo) for each in run.candidates.get(point, Candidates()).found)
        return point in run.candidates and all(
            key in run.timings and (key in run.checks or run.timings[key].status != OK) for key in keys
        )


def _rivals(
    cap: int, cache: str, device: Device, default: Trial
) -> tuple[Candidates, dict[Trial, Timing], dict[Trial, Check]]:
    (candidates,) = device.candidates([default], cap)
    trials = [default, *(Trial(default.problem, each.algo) for each in candidates.found)]
    timings = dict(zip(trials, device.time(trials, cache), strict=True))
    ran = [trial for trial in trials[1:] if timings[trial].status == OK]
    return candidates, timings, dict(zip(ran, device.verify(ran), strict=True))
