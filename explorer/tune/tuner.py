"""Tunes a workload, the problems that take the most time first."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from explorer.candidates.algos.search import AlgoSearch, Screen
from explorer.cliffs.points import floor
from explorer.model.algo import Algo, Generated, Trial
from explorer.model.device import TuningDevice
from explorer.model.measurements import OK, Peak
from explorer.model.problem import Problem
from explorer.model.rules import Rules
from explorer.model.workload import Use
from explorer.plans.values import FASTER, KEEP_DEFAULT, NOT_TUNED, Entry
from explorer.tune.choose import choose, finalists
from explorer.tune.ranges import batch_range, search_settings


class Tuner:
    def __init__(self, device: TuningDevice, rules: Rules) -> None:
        self.device, self.rules = device, rules
        self.finalists: dict[Problem, list[Algo | Generated]] = {}  # of each problem tuned here, the algos
        self._peaks: dict[str, Peak] = {}

    def baseline(self, use: Use) -> Entry:
        """The call that the program makes today."""
        trials = [Trial(use.problem)]
        timing, inspected = next(self.device.time(trials, self.rules.cache)), next(self.device.inspect(trials))
        verdict = NOT_TUNED if timing.status == OK else timing.status
        return Entry(
            use.problem,
            use.count,
            use.name,
            verdict,
            timing.reason,
            inspected.signature,
            timing.us,
            self.floor(use.problem),
        )

    def floor(self, problem: Problem) -> float:
        names = [name for name in ("memory", problem.ceiling) if name not in self._peaks]
        self._peaks |= zip(names, self.device.peaks(names), strict=True)
        return round(floor(problem, self._peaks)[0], 3)

    def tune(self, entry: Entry, ranges: bool = True) -> Entry:
        began, problem = time.perf_counter(), entry.problem
        screen, rules = Screen(self.device, problem, self.rules.cache, entry.default_us), self.rules
        if rules.only != "cublas" and not rules.one_algo:
            search_settings(screen)  # first, since an algo far behind it is then abandoned after one call
        AlgoSearch(screen, rules).run()
        self.finalists[problem] = finalists(screen.times, Algo)
        algo, rejected = choose(self.device, problem, screen.times, Algo, rules.cache)
        kernel, more = choose(self.device, problem, screen.times, Generated, rules.cache)
        # At a tie the algo wins, since it needs no compiler where the plan is applied.
        best = kernel if kernel and (not algo or kernel.speedup > algo.speedup * (1 + rules.min_gain)) else algo
        gains = bool(best and best.gains(rules.min_gain))
        return replace(
            entry,
            verdict=FASTER if gains else KEEP_DEFAULT,
            reason="; ".join([*rejected, *more]),
            default_us=best.default_us if best else entry.default_us,
            best=best,
            best_cublas=algo if algo is not best else None,
            batches=batch_range(self.device, problem, best.way, rules)
            if ranges and gains and best and isinstance(best.way, Generated)
            else None,
            candidates=len(screen.times),
            seconds=round(time.perf_counter() - began, 3),
        )


def tune_all(
    baselines: Callable[[list[Use]], Iterator[Entry]],
    tunings: Callable[[list[Entry]], Iterator[Entry]],
    uses: Sequence[Use],
    done: Mapping[Problem, Entry],
    budget_s: float,
    progress: Callable[[str, float, float], None],
) -> Iterator[Entry]:
    """Each entry as it is made or improved. `done` holds those of an earlier start, whose time counts.

    `baselines` and `tunings` answer lazily and in order, from one GPU or from many.
    """
    entries, fresh = [], baselines([use for use in uses if use.problem not in done])
    for number, use in enumerate(uses):
        progress("baseline", number, len(uses))
        entries.append(
            replace(done[use.problem], count=use.count, name=use.name) if use.problem in done else next(fresh)
        )
        yield entries[-1]
    spent_s = math.fsum(entry.seconds for entry in entries)
    waiting = sorted((entry for entry in entries if entry.verdict == NOT_TUNED), key=lambda x: -x.count * x.default_us)
    results = tunings(waiting)
    for number in range(len(waiting)):
        if spent_s >= budget_s:
            return
        progress("tune", number, len(waiting))
        tuned = next(results)
        spent_s += tuned.seconds
        yield tuned
