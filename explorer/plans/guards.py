"""A plan's entries as what the runtime is given."""

from collections.abc import Iterator
from typing import NamedTuple

from explorer.candidates.kinds import program_of
from explorer.model.problem import GEMM_APIS
from explorer.native.encoding import DEFAULT, Guarded
from explorer.plans.staleness import was_verified_here
from explorer.plans.values import Entry, Pick, StoredPlan


class Served(NamedTuple):
    entry: Entry
    pick: Pick | None  # None where tuning kept the default
    guarded: Guarded

    def is_doubtful(self, plan: StoredPlan) -> bool:
        """Whether the code that this release generates for it has yet to pass the verifier."""
        if self.pick is None or self.pick.template == self.guarded.program.template:
            return False
        return not was_verified_here(plan, self.entry, self.pick)


def served_by(plan: StoredPlan) -> Iterator[Served]:
    """Of an entry's two picks the runtime takes the first that can run."""
    for entry in plan.entries:
        problem, picks = entry.problem, entry.picks_in_use(plan.rules.min_gain)
        if problem.api not in GEMM_APIS or problem.matrices[2].overlaps_itself:
            continue
        for pick in picks:
            yield Served(entry, pick, Guarded(problem, program_of(problem, pick.candidate), entry.batches_of(pick)))
        if not picks and entry.is_finished:
            yield Served(entry, None, Guarded(problem, DEFAULT))
