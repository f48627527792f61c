"""What became of a program's calls under a plan."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from explorer.model.problem import LAYOUTS, Problem
from explorer.model.scales import SCALINGS
from explorer.native.calls import COMPUTE_NAMES, EPILOGUE_NAMES, TYPE_NAMES, Trait
from explorer.native.tally import Row
from explorer.plans.guards import Served

KEPT_DEFAULT = "tuning kept the default"  # as the runtime says it

_WORDS: dict[str, dict[int, str]] = {
    **dict.fromkeys(("dtype", "dtype_b", "out_dtype", "bias_dtype"), TYPE_NAMES),
    "compute": COMPUTE_NAMES,
    "epilogue": EPILOGUE_NAMES,
    **{name: dict(enumerate(SCALINGS)) for name in ("scaling", "scaling_b")},
    "layout": dict(enumerate(LAYOUTS)),
    "fast_accum": {0: "off", 1: "on"},
    "beta": {0: "0", 1: "not 0"},
}
_FORBIDDEN = {
    Trait.SPLITS_K: "it rules out split-K, so it keeps the default's bits",
    Trait.REPLACES_ALGO: "the program chose its algo, so it keeps that algo's bits",
    Trait.TAKES_MEMORY: "it gives no workspace, so it keeps the default's bits (see --serve-without-workspace)",
    Trait.ROUNDS_PARTIAL_SUMS: "its pick rounds partial sums, which the call forbids",
    Trait.MISREADS_DEVICE_SCALARS: "its scalars lie on the device, where this cuBLAS may read them too early",
}


@dataclass
class Met:
    """One problem that the program has run."""

    problem: Problem | None  # None for calls that are no problem of explorer's
    calls: int = 0
    served: int = 0
    weighed: int = 0  # of those served, the calls at a size or in a range that was timed,
    saved_us: float = 0.0  # and what tuning measured that they save
    reason: str = ""  # why the rest were not served
    can_be_tuned: bool = True
    sites: dict[str, None] = field(default_factory=dict)

    @property
    def missed(self) -> int:
        return 0 if self.reason == KEPT_DEFAULT else self.calls - self.served


def problems_met(rows: Iterable[tuple[Row, Problem | str]], served: Sequence[Served]) -> list[Met]:
    found: dict[object, Met] = {}
    for row, problem in rows:
        known = problem if isinstance(problem, Problem) else None
        can_be_served = not (row.is_foreign or row.query.needs_default_bits)
        met = found.setdefault((problem, can_be_served), Met(known, can_be_tuned=bool(known) and can_be_served))
        met.calls += row.calls
        met.served += row.served
        met.sites |= dict.fromkeys(row.sites)
        if row.served < row.calls:
            met.reason = reason_of(row) if known else str(problem)
        entry, pick = served[row.pick][:2] if row.pick is not None else (None, None)
        if entry and pick and (us := entry.saving_us(pick, row.query.shape.n, row.query.shape.batch)) is not None:
            met.weighed += row.served
            met.saved_us += row.served * us
    return list(found.values())


def reason_of(row: Row) -> str:
    """The runtime gives a phrase, or a field with the call's value and the plan's."""
    if " " in row.why:
        return row.why
    if row.why == "traits":
        return next(text for trait, text in _FORBIDDEN.items() if row.got & trait)
    if row.why == "groups":
        if row.got and row.wanted:
            return "its members have other sizes than the plan's"
        return "it is a grouped call; the plan's is not" if row.got else "it is no grouped call; the plan's is"
    if row.why == "indirect":
        return (
            f"it is {'' if row.got else 'not '}a call on arrays of pointers; the plan's {'is not' if row.got else 'is'}"
        )
    if row.why == "align" and row.query.shape.indirect:
        return "its pick needs aligned matrices, and an array of pointers does not show that"
    got, wanted = (_WORDS.get(row.why, {}).get(value, value) for value in (row.got, row.wanted))
    return f"{row.why} is {got}; the plan has {wanted}"
