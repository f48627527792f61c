"""Tells whether what was measured for a plan still holds here."""

import hashlib
from pathlib import Path

from explorer.candidates.kinds import program_of
from explorer.model.cache import cache_folder, keep_in_cache
from explorer.model.environment import Environment
from explorer.plans.values import Entry, Pick, StoredPlan

# A pick is valid for these alone. The driver does not change what an algo means.
PLAN_IDENTITY = ("gpu", "sm_count", "cublaslt_version", "mps", "variables")
# And one that makes no call of the library, for these.
KERNEL_IDENTITY = ("gpu", "sm_count", "mps", "variables")


def differences(plan: StoredPlan, here: Environment) -> str:
    return "; ".join(plan.environment.differences(here, PLAN_IDENTITY))


def holds_on(here: Environment, plan: StoredPlan, entry: Entry, pick: Pick) -> bool:
    """Return whether a pick holds on this machine, by the same rule as the runtime's."""
    calls_library = program_of(plan.environment.target, entry.problem, pick.candidate).matmuls
    return not plan.environment.differences(here, PLAN_IDENTITY if calls_library else KERNEL_IDENTITY)


def was_verified_here(plan: StoredPlan, entry: Entry, pick: Pick) -> bool:
    """Return whether the pick has been verified here with the code that this release generates for it."""
    return _mark(plan, entry, pick).exists()


def remember_verified(plan: StoredPlan, entry: Entry, pick: Pick) -> None:
    """Note a verification in the cache, since a plan may be read-only or shared."""
    if pick.template != program_of(plan.environment.target, entry.problem, pick.candidate).template:
        keep_in_cache(_mark(plan, entry, pick), b"")


def _mark(plan: StoredPlan, entry: Entry, pick: Pick) -> Path:
    template = program_of(plan.environment.target, entry.problem, pick.candidate).template
    identity = (plan.environment.gpu, entry.problem.as_pairs(), entry.span_of(pick), pick.candidate.text, template)
    return cache_folder("verified") / hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]
