"""Tuning a workload into a plan. It needs a GPU: a search cannot be replayed."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from explorer.api.arguments import Shape, rules_of, uses_of
from explorer.api.devices import PathArg, open_gpu
from explorer.api.inputs import Files
from explorer.apply.plan import Plan
from explorer.gpu.live import TIMEOUT_S
from explorer.model.axis import AxisLike
from explorer.model.errors import InputError
from explorer.model.measurements import LOST, SKIPPED
from explorer.model.plan import PLAN_IDENTITY, Entry, StoredPlan
from explorer.runs.plans import read_plan, write_plan
from explorer.sweep.loop import Progress
from explorer.tune.one_algo import axes_of, is_settled, one_algo, span
from explorer.tune.tuner import Tuner, tune_all

DEFAULT_BUDGET_S = 300.0
SAVE_EVERY_S = 2.0


def tune_plan(
    files: Files = (),
    *,
    shape: str | Iterable[Shape] = (),
    batch: AxisLike | None = None,
    tokens: AxisLike | None = None,
    tp: int = 1,
    fused: bool = False,
    out: PathArg = "plan.json",
    budget: float = DEFAULT_BUDGET_S,
    min_gain: float = 2.0,
    split_k: bool = True,
    exhaustive: bool = False,
    one_algo: bool = False,
    only: str | None = None,
    cache: str = "cold",
    convention: str = "blas",
    cublas: PathArg | None = None,
    timeout: float = TIMEOUT_S,
    progress: Progress | None = None,
    **options: Any,
) -> Plan:
    """Find the fastest right way to run each problem, and write the plan to `out`. `min_gain` is in percent.

    A plan that is already there is resumed: what it holds is kept, and new problems are added.
    """
    rules = rules_of(cache, min_gain, only, split_k=split_k, exhaustive=exhaustive, one_algo=one_algo)
    if not budget >= 0:
        raise InputError(f"the budget is {budget:g} s, but must be 0 or more")
    uses, notes = uses_of(files, shape, batch, tokens, tp, fused, convention, options)
    path = Path(out)
    earlier = read_plan(path) if path.exists() else None
    if earlier and earlier.rules != rules:
        raise InputError(f"{path} was tuned under other rules: repeat its command to resume it, or give another --out")
    with open_gpu(cublas, timeout) as device:
        if earlier and (differences := earlier.environment.differences(device.environment, PLAN_IDENTITY)):
            raise InputError(f"{path} was tuned elsewhere (this is {'; '.join(differences)}): give another --out")
        tuner = Tuner(device, rules)
        with _saving(earlier or StoredPlan(device.environment, rules), path) as draft:
            # Memory that was short, or a worker that died, need not be so again.
            done = {problem: entry for problem, entry in draft.entries.items() if entry.verdict not in (SKIPPED, LOST)}
            for entry in tune_all(tuner, uses, done, budget, progress or (lambda *_: None)):
                draft.add(entry)
            if one_algo:
                _share_algos(tuner, draft)
    plan = Plan(read_plan(path), path)
    plan.notes += notes
    return plan


class _Draft:
    def __init__(self, plan: StoredPlan, path: Path) -> None:
        self._plan, self._path, self._saved_at = plan, path, -math.inf
        self.entries = {entry.problem: entry for entry in plan.entries}
        self.notes = list(plan.notes)

    def add(self, entry: Entry) -> None:
        self.entries[entry.problem] = entry
        if time.monotonic() - self._saved_at > SAVE_EVERY_S:
            self.save()

    def save(self) -> None:
        write_plan(replace(self._plan, entries=tuple(self.entries.values()), notes=tuple(self.notes)), self._path)
        self._saved_at = time.monotonic()


@contextmanager
def _saving(plan: StoredPlan, path: Path) -> Iterator[_Draft]:
    """Saved at once, so that a place that cannot be written costs no tuning, and however the tuning ends."""
    draft = _Draft(plan, path)
    draft.save()
    try:
        yield draft
    finally:
        draft.save()


def _share_algos(tuner: Tuner, draft: _Draft) -> None:
    """Over the whole plan, since sizes that are added to an axis must share its algo too."""
    for axis in axes_of(list(draft.entries.values())):
        settled = [entry for entry in axis if is_settled(entry)]
        if len(axis) > max(len(settled), 1):
            entries, note = one_algo(tuner, axis)
            outdated = [old for old in draft.notes if settled and f" {span(settled)}" in old][:1]
            draft.notes = [*(old for old in draft.notes if old not in outdated), note]
            draft.entries |= {entry.problem: entry for entry in entries}
            draft.save()
