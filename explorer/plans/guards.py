"""A plan's entries as what the runtime is given."""

from collections.abc import Iterator
from typing import NamedTuple

from explorer.candidates.algos.faults import EARLY_SCALARS, known_fault
from explorer.candidates.kinds import program_of
from explorer.candidates.spans import guards_over, sizes_to_test
from explorer.model.environment import Environment, Target
from explorer.model.problem import DOT_APIS
from explorer.model.trial import Trial
from explorer.native.calls import Trait
from explorer.native.encoding import DEFAULT, Guarded
from explorer.plans.staleness import was_verified_here
from explorer.plans.values import Entry, Pick, StoredPlan


class Served(NamedTuple):
    entry: Entry
    pick: Pick | None  # None where tuning kept the default
    guarded: Guarded
    template: str = ""  # the digest of the code that this release generates for the entry's own problem

    def is_unverified(self, plan: StoredPlan) -> bool:
        """Return whether the code that this release generates has yet to pass the verifier."""
        if self.pick is None or self.pick.template == self.template:
            return False
        return not was_verified_here(plan, self.entry, self.pick)


def served_by(plan: StoredPlan) -> Iterator[Served]:
    """Yield the guards of the plan's picks. Of an entry's two picks, the runtime takes the first that can run."""
    target = plan.environment.target
    for entry in plan.entries:
        problem, picks = entry.problem, entry.picks_in_use(plan.rules.min_gain)
        if problem.api in DOT_APIS or problem.is_probed_only or problem.matrices[2].overlaps_itself:
            continue
        for pick in picks:
            program, span = program_of(target, problem, pick.candidate), entry.span_of(pick)
            is_wide = span.first < span.last
            guards = guards_over(target, problem, pick.candidate, span) if is_wide else [Guarded(problem, program)]
            yield from (Served(entry, pick, x, program.template) for x in _clear_of_faults(guards, plan.environment))
        if not picks and entry.is_finished:
            guards = guards_over(target, problem, None, entry.range) if entry.range else [Guarded(problem, DEFAULT)]
            yield from (Served(entry, None, guarded) for guarded in guards)


def _clear_of_faults(guards: list[Guarded], environment: Environment) -> Iterator[Guarded]:
    """Leave out what meets a fault of the library, which may have been published after the plan was tuned."""
    for guarded in guards:
        steps = guarded.program.matmuls
        if not any(known_fault(step.problem, step.algo, environment) for step in steps):
            misreads = steps and EARLY_SCALARS.is_in(environment)
            yield guarded._replace(traits=Trait.MISREADS_DEVICE_SCALARS) if misreads else guarded


def trials_to_test(target: Target, entry: Entry, pick: Pick) -> list[Trial]:
    """Return trials that run each of the pick's kernels, and both ends of its range."""
    span = entry.span_of(pick)
    guards = guards_over(target, entry.problem, pick.candidate, span)
    sizes = [span.size_of(entry.problem), *sizes_to_test(guards, span)]
    return [Trial(span.at(entry.problem, size), pick.candidate) for size in dict.fromkeys(sizes)]
