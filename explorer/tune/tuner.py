"""Tunes a workload, the problems that take the most time first."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, cast

from explorer.candidates.groups.members import MAY_LIE_ANYWHERE, is_aligned
from explorer.candidates.kind import ALGO, GENERATED, Kind
from explorer.candidates.kinds import KINDS, MisfitError, fault_in, kind_of, program_of
from explorer.candidates.pruner import DryRun, Pruner
from explorer.cliffs.points import floor
from explorer.model.device import TuningDevice
from explorer.model.measurements import OK, Answer, Peak
from explorer.model.problem import Problem
from explorer.model.rules import Rules
from explorer.model.trial import Candidate, Trial
from explorer.model.workload import Use
from explorer.plans.values import AT_IDEAL, CUT_SHORT, FASTER, KEEP_DEFAULT, NOT_TUNED, Entry, Pick
from explorer.tune import budget
from explorer.tune.attempts import EXCLUDED, OVER_LIMIT, Attempt, LoggingDevice
from explorer.tune.choose import WITHIN, choose, finalists
from explorer.tune.ranges import widened

WORTH_MORE_SCRATCH = 1.15


class Tuner:
    def __init__(self, device: TuningDevice, rules: Rules) -> None:
        self.attempts: list[Attempt] = []
        self.device = cast("TuningDevice", LoggingDevice(device, self.attempts))
        self.rules, self.target = rules, device.environment.target
        self.finalists: dict[Problem, list[Candidate]] = {}  # of each problem tuned here, the algos
        self.rivals: list[Candidate] = []  # of the last search: those that may lead at other sizes
        self._over_limit: dict[Candidate, int] = {}  # of the last search, with the scratch that each needs
        self._peaks: dict[str, Peak] = {}
        self._kinds = [kind for kind in KINDS if kind.category == ALGO or not (rules.only or rules.one_algo)]

    def baseline(self, use: Use) -> Entry:
        """Time the call that the program makes today."""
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
        """Have an entry's first kernels compiled while another is tuned."""
        self.device.expect(self._first_kernels(entry))

    def tune(self, entry: Entry, widens: bool = True, until: float = math.inf, is_brief: bool = False) -> Entry:
        """Search for the entry's pick. From `until` on, only what has been found is verified."""
        began, problem, rules, pruner = budget.now(), entry.problem, self.rules, self._pruner(entry, until)
        self._over_limit, self.rivals, pruner.is_brief = {}, [], is_brief
        if problem.groups and not is_aligned(problem):
            return replace(entry, verdict=KEEP_DEFAULT, reason=MAY_LIE_ANYWHERE)
        if self._is_unbeatable(pruner) and not rules.one_algo:
            return replace(entry, verdict=KEEP_DEFAULT, reason=AT_IDEAL)
        for kind in self._kinds_for(problem):
            if is_brief and kind.category == GENERATED:
                kind.search(first_round := DryRun(pruner))  # whose kernels were compiled ahead
                pruner.measure(trial.candidate for trial in first_round.trials if trial.candidate)
            else:
                kind.search(pruner)
        picks, reasons = self._confirmed(pruner)
        best, algo = _best(picks, rules.min_gain), next((pick for pick in picks if pick.algo), None)
        self.rivals = _rivals(pruner, picks)
        verdict = (
            FASTER if best and best.gains(rules.min_gain) else NOT_TUNED if pruner.transient_failures else KEEP_DEFAULT
        )
        reasons[:0] = [f"a part of the search failed ({x.status}: {x.reason})" for x in pruner.transient_failures[:1]]
        reasons = [CUT_SHORT] if pruner.was_cut_short else reasons
        tuned = replace(
            entry,
            verdict=verdict,
            reason="; ".join(reasons),
            default_us=best.default_us if best else entry.default_us,
            best=best,
            best_cublas=algo if algo is not best else None,
            candidates=len(pruner.times),
            advice=self._limit_advice(pruner),
        )
        tuned = widened(self.device, tuned, rules) if widens and budget.now() < until else tuned
        return replace(tuned, seconds=round(budget.now() - began, 3))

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
            self._over_limit[candidate] = program.scratch
            return Answer(status=OVER_LIMIT, reason=f"it needs {_scratch_flag(program.scratch)}")
        fault = fault_in(problem, candidate, self.device.environment)
        return Answer(status=EXCLUDED, reason=f"in this library, {fault}") if fault else None

    def _limit_advice(self, pruner: Pruner) -> str:
        """Time the first candidates of each kind that --scratch kept out, and say if one is clearly the fastest."""
        if pruner.is_at_ideal(WORTH_MORE_SCRATCH) or pruner.was_cut_short:
            return ""
        over = [[x for x in self._over_limit if type(x) is kind.settings][:2] for kind in self._kinds]
        unlimited = Pruner(self.device, pruner.problem, self.rules, pruner.default_us)
        unlimited.measure(x for some in over for x in some if not fault_in(pruner.problem, x, self.device.environment))
        if not WORTH_MORE_SCRATCH * unlimited.leader_us < pruner.leader_us:
            return ""
        best = min(unlimited.times, key=unlimited.times.__getitem__)
        label, gain = kind_of(best).label(pruner.problem, best), pruner.leader_us / unlimited.leader_us
        return f"{_scratch_flag(self._over_limit[best])} would admit a candidate {gain:.1f} times as fast ({label})"

    def _is_unbeatable(self, pruner: Pruner) -> bool:
        hopes = (x.hoped_us(pruner.problem, self.rules, pruner.floor_us) for x in self._kinds_for(pruner.problem))
        return pruner.is_at_ideal() and min(hopes, default=math.inf) >= pruner.leader_us

    def _kinds_for(self, problem: Problem) -> list[Kind[Any]]:
        return [x for x in self._kinds if x.takes_groups == bool(problem.groups) and x.runs_on(self.target)]

    def _pruner(self, entry: Entry, until: float = math.inf) -> Pruner:
        allows = partial(self.allows, entry.problem)
        return Pruner(
            self.device,
            entry.problem,
            self.rules,
            entry.default_us,
            entry.floor_us,
            allows,
            lambda: budget.now() < until,
        )

    def _first_kernels(self, entry: Entry) -> Iterator[Trial]:
        dry_run = DryRun(self._pruner(entry))
        for kind in self._kinds_for(entry.problem):
            if kind.category == GENERATED and not self._is_unbeatable(dry_run):
                kind.search(dry_run)
        yield from dry_run.trials

    def _confirmed(self, pruner: Pruner) -> tuple[list[Pick], list[str]]:
        """Re-measure the best algo, and the best of each kind that may win. Also return why others were dropped."""
        picks, reasons, to_beat_us = [], [], math.inf
        rankings = [(kind, ranked) for kind in self._kinds if (ranked := pruner.ranked(kind.settings))]
        for kind, ranked in sorted(rankings, key=lambda each: pruner.times[each[1][0]]):
            if kind.category == ALGO:
                self.finalists[pruner.problem] = finalists(pruner, ranked)
            elif pruner.times[ranked[0]] > WITHIN * to_beat_us:
                continue
            pick, rejected = choose(pruner, ranked)
            reasons += rejected
            picks += [pick] if pick else []
            if pick and pick.gains(self.rules.min_gain):
                to_beat_us = min(to_beat_us, pruner.times[pick.candidate])
        return picks, reasons


def _rivals(pruner: Pruner, picks: list[Pick]) -> list[Candidate]:
    """Return each kind's pick and the settings behind it, as far as they come near the fastest pick."""
    found = []
    for pick in picks:
        ranked = pruner.ranked(pick.kind.settings)
        close = [each for each in ranked if pruner.times[each] <= WITHIN * pruner.times[pick.candidate]]
        found += pick.kind.carried(close[close.index(pick.candidate) :])
    return [each for each in found if pruner.times[each] <= WITHIN * min(map(pruner.times.__getitem__, found))]


def _scratch_flag(size: int) -> str:
    return f"--scratch {math.ceil(size / 2**20)}MiB"


def _best(picks: list[Pick], min_gain: float) -> Pick | None:
    """Return the best pick. A clear gain beats one within the noise, and at a tie an algo wins."""
    return max(picks, key=lambda x: (x.gains(min_gain), x.speedup * (1 + min_gain if x.algo else 1)), default=None)
