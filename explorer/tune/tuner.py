"""Tunes a workload, the problems that take the most time first."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, cast

from explorer.candidates.groups.members import MAY_LIE_ANYWHERE, is_aligned
from explorer.candidates.kind import ALGO, GENERATED, Kind
from explorer.candidates.kinds import KINDS, MisfitError, fault_in, program_of
from explorer.candidates.screen import Rehearsal, Screen
from explorer.cliffs.points import floor
from explorer.model.device import TuningDevice
from explorer.model.measurements import OK, Answer, Peak
from explorer.model.problem import Problem
from explorer.model.rules import Rules
from explorer.model.trial import Candidate, Trial
from explorer.model.workload import Use
from explorer.plans.values import AT_IDEAL, FASTER, KEEP_DEFAULT, NOT_TUNED, Entry, Pick
from explorer.tune.attempts import EXCLUDED, OVER_LIMIT, Attempt, LoggingDevice
from explorer.tune.choose import WITHIN, choose, finalists
from explorer.tune.ranges import widened


class Tuner:
    def __init__(self, device: TuningDevice, rules: Rules) -> None:
        self.attempts: list[Attempt] = []
        self.device = cast("TuningDevice", LoggingDevice(device, self.attempts))
        self.rules, self.target = rules, device.environment.target
        self.finalists: dict[Problem, list[Candidate]] = {}  # of each problem tuned here, the algos
        self._peaks: dict[str, Peak] = {}
        self._kinds = [kind for kind in KINDS if kind.category == ALGO or not (rules.only or rules.one_algo)]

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

    def expect(self, entry: Entry) -> None:
        """Its first kernels are compiled while another is tuned."""
        self.device.expect(self._first_kernels(entry))

    def tune(self, entry: Entry, widens: bool = True) -> Entry:
        began, problem, rules, screen = time.perf_counter(), entry.problem, self.rules, self._screen(entry)
        if problem.groups and not is_aligned(problem):
            return replace(entry, verdict=KEEP_DEFAULT, reason=MAY_LIE_ANYWHERE)
        if screen.is_at_ideal() and not rules.one_algo:
            return replace(entry, verdict=KEEP_DEFAULT, reason=AT_IDEAL)
        for kind in self._kinds_for(problem):
            kind.search(screen)
        picks, reasons = self._proven(screen)
        best, algo = _best(picks, rules.min_gain), next((pick for pick in picks if pick.algo), None)
        verdict = FASTER if best and best.gains(rules.min_gain) else NOT_TUNED if screen.mishaps else KEEP_DEFAULT
        if screen.mishaps:
            reasons.insert(0, f"a part of the search failed ({screen.mishaps[0].status}: {screen.mishaps[0].reason})")
        tuned = replace(
            entry,
            verdict=verdict,
            reason="; ".join(reasons),
            default_us=best.default_us if best else entry.default_us,
            best=best,
            best_cublas=algo if algo is not best else None,
            candidates=len(screen.times),
        )
        tuned = widened(self.device, tuned, rules) if widens else tuned
        return replace(tuned, seconds=round(time.perf_counter() - began, 3))

    def allows(self, problem: Problem, candidate: Candidate) -> bool:
        if obstacle := self._obstacle(problem, candidate):
            self.attempts.append(Attempt(Trial(problem, candidate), "rules", obstacle))
        return not obstacle

    def _obstacle(self, problem: Problem, candidate: Candidate) -> Answer | None:
        try:
            program = program_of(self.target, problem, candidate)
        except MisfitError as error:
            return Answer(status=EXCLUDED, reason=str(error))
        if program.splits_k and not self.rules.split_k:
            return Answer(status=EXCLUDED, reason="it splits k, which --no-split-k rules out")
        if program.scratch > self.rules.scratch:
            return Answer(status=OVER_LIMIT, reason=f"it needs --scratch {math.ceil(program.scratch / 2**20)}MiB")
        fault = fault_in(problem, candidate, self.device.environment)
        return Answer(status=EXCLUDED, reason=f"in this library, {fault}") if fault else None

    def _kinds_for(self, problem: Problem) -> list[Kind[Any]]:
        return [x for x in self._kinds if x.takes_groups == bool(problem.groups) and x.runs_on(self.target)]

    def _screen(self, entry: Entry) -> Screen:
        allows = partial(self.allows, entry.problem)
        return Screen(self.device, entry.problem, self.rules, entry.default_us, entry.floor_us, allows)

    def _first_kernels(self, entry: Entry) -> Iterator[Trial]:
        rehearsal = Rehearsal(self._screen(entry))
        for kind in self._kinds_for(entry.problem):
            if kind.category == GENERATED and not rehearsal.is_at_ideal():
                kind.search(rehearsal)
        yield from rehearsal.trials

    def _proven(self, screen: Screen) -> tuple[list[Pick], list[str]]:
        """The best of each kind that may win, and the best algo in any case; and why others were turned down."""
        picks, reasons, to_beat_us = [], [], math.inf
        rankings = [(kind, ranked) for kind in self._kinds if (ranked := screen.ranked(kind.settings))]
        for kind, ranked in sorted(rankings, key=lambda each: screen.times[each[1][0]]):
            if kind.category == ALGO:
                self.finalists[screen.problem] = finalists(screen, ranked)
            elif screen.times[ranked[0]] > WITHIN * to_beat_us:
                continue
            pick, rejected = choose(screen, ranked)
            reasons += rejected
            picks += [pick] if pick else []
            if pick and pick.gains(self.rules.min_gain):
                to_beat_us = min(to_beat_us, screen.times[pick.candidate])
        return picks, reasons


def _best(picks: list[Pick], min_gain: float) -> Pick | None:
    """A gain that counts beats any that is lost in noise. At a tie an algo wins, since it needs no compiler."""
    return max(picks, key=lambda x: (x.gains(min_gain), x.speedup * (1 + min_gain if x.algo else 1)), default=None)
