"""What became of a program's calls under a plan."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from explorer.model.problem import Problem
from explorer.native.counters import Row
from explorer.native.reasons import Reason
from explorer.plans.guards import Served


@dataclass
class CallStats:
    """The call statistics of one problem that the program has run."""

    problem: Problem | None  # None for calls that are no problem of explorer's
    calls: int = 0
    served: int = 0
    timed: int = 0  # of those served, the calls at a size or in a range that was timed,
    saved_us: float = 0.0  # and what tuning measured that they save
    reason: str = ""  # why the rest were not served
    keeps_default: bool = False  # because tuning found nothing faster
    can_be_tuned: bool = True
    sites: dict[str, None] = field(default_factory=dict)

    @property
    def missed(self) -> int:
        return 0 if self.keeps_default else self.calls - self.served


def call_statistics(rows: Iterable[tuple[Row, Problem | str]], served: Sequence[Served]) -> list[CallStats]:
    found: dict[object, CallStats] = {}
    for row, problem in rows:
        known = problem if isinstance(problem, Problem) else None
        can_be_served = not (row.is_unsupported or row.query.needs_default_bits)
        stats = found.setdefault((problem, can_be_served), CallStats(known, can_be_tuned=bool(known) and can_be_served))
        stats.calls += row.calls
        stats.served += row.served
        stats.sites |= dict.fromkeys(row.site_names)
        if row.served < row.calls:
            stats.reason = row.miss.text if known else str(problem)
            stats.keeps_default = row.miss.reason is Reason.KEPT_DEFAULT
        entry, pick = served[row.pick][:2] if row.pick >= 0 else (None, None)
        if entry and pick and (us := entry.saving_us(pick, row.query.shape.n, row.query.shape.batch)) is not None:
            stats.timed += row.served
            stats.saved_us += row.served * us
    return list(found.values())
