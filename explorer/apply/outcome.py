"""What became of a program's calls under a plan."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from explorer.model.problem import Problem
from explorer.model.span import Line
from explorer.model.workload import rough_us
from explorer.native.counters import Row
from explorer.native.reasons import Reason
from explorer.plans.guards import Served
from explorer.plans.values import Entry

NOT_REACHED = "the budget did not reach it"


@dataclass
class CallStats:
    """The call statistics of one problem that the program has run."""

    problem: Problem | None  # None for calls that are no problem of explorer's
    calls: int = 0
    served: int = 0
    timed: int = 0  # of those served, the calls at a size or in a range that was timed,
    saved_us: float = 0.0  # and what tuning measured that they save
    reason: str = ""  # why the rest were not served
    keeps_default: bool = False  # on purpose: tuning found nothing faster, or too little to gain
    can_be_tuned: bool = True
    sites: dict[str, None] = field(default_factory=dict)
    default_us: float = 2.0  # of one call; an estimate unless the plan has it

    @property
    def missed(self) -> int:
        return 0 if self.keeps_default else self.calls - self.served

    @property
    def unreached(self) -> int:
        return self.missed if self.reason == NOT_REACHED else 0


class _Unfinished:
    """The entries of a plan that tuning has not come to the end of."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        entries = [replace(x, problem=_unscaled(x.problem)) for x in entries if x.awaits_budget]
        self._alone = {entry.problem: entry for entry in entries if not entry.ranged}
        self._forms = {(x.axis, x.ties, x.step, x.first % x.step): x for each in entries if (x := each.range)}.values()
        self._lines: dict[Line | None, list[Entry]] = {}
        for entry in entries:
            self._lines.setdefault(entry.line, []).append(entry)

    def entry_for(self, problem: Problem) -> Entry | None:
        problem = _unscaled(problem)
        near = (entry for form in self._forms for entry in self._lines.get(form.line_of(problem), ()))
        inside = (
            x for x in near if x.span and x.span.has(x.problem, problem) and x.span.size_of(problem) in x.span.sizes
        )
        return self._alone.get(problem) or next(inside, None)


def _unscaled(problem: Problem) -> Problem:
    """Return the problem without what no guard looks at."""
    return replace(problem, alpha=1, beta=float(problem.beta != 0), workspace=0)


def call_statistics(
    rows: Iterable[tuple[Row, Problem | str]], served: Sequence[Served], entries: Sequence[Entry]
) -> list[CallStats]:
    found, unfinished = dict[object, CallStats](), _Unfinished(entries)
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
            stats.default_us = rough_us(known) if known else stats.default_us
            is_absent = row.miss.reason in (Reason.DIFFERS, Reason.NOTHING_LIKE_IT)
            if known and is_absent and (waiting := unfinished.entry_for(known)):
                stats.reason = NOT_REACHED
                stats.default_us = (
                    waiting.default_us if waiting.default_us > 0 and not waiting.ranged else stats.default_us
                )
        entry, pick = served[row.pick][:2] if row.pick >= 0 else (None, None)
        if known and entry and pick and (us := entry.saving_us(pick, known)) is not None:
            stats.timed += row.served
            stats.saved_us += row.served * us
    return list(found.values())
