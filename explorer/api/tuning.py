"""Tuning a workload into a plan. It needs a GPU: a search cannot be replayed."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from explorer.api.arguments import Shape, rules_of, work_of
from explorer.api.devices import PathArg, open_gpu
from explorer.api.inputs import Columns, Files, columns_of
from explorer.api.pools import open_pool
from explorer.api.tuning_log import TuningLog
from explorer.apply.plan import Plan
from explorer.cluster.choice import Gpus
from explorer.gpu.worker.live import TIMEOUT_S
from explorer.model.axis import AxisLike
from explorer.model.environment import Environment
from explorer.model.errors import InputError
from explorer.model.problem import Problem
from explorer.model.rules import Rules
from explorer.model.span import Line, Span
from explorer.model.workload import ReadOptions
from explorer.plans.file import read_plan, write_plan
from explorer.plans.lock import locked
from explorer.plans.staleness import differences
from explorer.plans.values import LITTLE_GAIN, NOT_TUNED, Entry, StoredPlan, overlap
from explorer.sweep.loop import Progress
from explorer.tune import budget as clock
from explorer.tune.attempts import Attempt
from explorer.tune.budget import DEFAULT_BUDGET_S, DEFAULT_STOP_AT, Budget, expected_gain_us
from explorer.tune.one_algo import axes_of, is_settled, one_algo, title_of
from explorer.tune.ranges import narrowed
from explorer.tune.remembered import Remembered
from explorer.tune.task import Task, baselines, tunings
from explorer.tune.tuner import Tuner
from explorer.tune.work import Tuning

SAVE_EVERY_S = 2.0


def tune_plan(
    files: Files = (),
    *,
    shape: str | Iterable[Shape] = (),
    batch: AxisLike | None = None,
    tokens: AxisLike | None = None,
    tp: int = 1,
    fused: bool = False,
    as_run: bool = False,
    column: Columns = (),
    out: PathArg = "plan.json",
    budget: float = DEFAULT_BUDGET_S,
    stop_at: float = DEFAULT_STOP_AT,
    min_gain: float | None = None,
    split_k: bool | None = None,
    emulation: bool | None = None,
    exhaustive: bool | None = None,
    one_algo: bool | None = None,
    ranges: bool = True,
    only: str | None = None,
    scratch: int | str | None = None,
    cache: str | None = None,
    no_cache: bool = False,
    convention: str = "blas",
    cublas: PathArg | None = None,
    timeout: float = TIMEOUT_S,
    gpus: Gpus | None = None,
    cluster: str | None = None,
    log: PathArg | None = None,
    progress: Progress | None = None,
    began: float | None = None,
    **options: Any,
) -> Plan:
    """Find the fastest right candidate for each problem, and write the plan to `out`. `min_gain` is in percent.

    A plan that is already there is resumed: what it holds is kept, and new problems are added under its own rules.
    `files` may name a sweep's run folder. Without `ranges`, each size is tuned by itself and none between them.
    `log` is a CSV file to which every candidate's time or failure is appended. The budget counts from `began`, by
    time.time(), or from now.
    """
    if not budget >= 0:
        raise InputError(f"the budget is {budget:g} s, but must be 0 or more")
    if not 0 <= stop_at <= 100:
        raise InputError(f"--stop-at is {stop_at:g}%, but must be from 0 to 100")
    path, time_allowed = Path(out), Budget(budget, stop_at, began or clock.now())
    if log is not None and Path(log).resolve() == path.resolve():
        raise InputError(f"{log} is the plan itself: give --log another name")
    with locked(path):
        earlier = read_plan(path) if path.exists() else None
        entries = earlier.entries if earlier else ()
        switches = {"split_k": split_k, "emulation": emulation, "exhaustive": exhaustive, "one_algo": one_algo}
        rules = rules_of(earlier.rules if earlier else Rules(), cache, min_gain, only, scratch, **switches)
        reading = ReadOptions(convention, (), tp, fused, as_run, columns_of(column))
        given = (files, shape, batch, tokens, reading, options)
        work = work_of(*given, entries, ranges and not rules.one_algo)
        if earlier and earlier.rules != rules:
            raise InputError(
                f"{path} was tuned under other rules: leave those flags out to resume it, or give another --out"
            )
        attempts = TuningLog(None if log is None else Path(log))
        with _open(rules, gpus, cluster, cublas, timeout) as search:
            if earlier and (elsewhere := differences(earlier, search.environment)):
                raise InputError(f"{path} was tuned elsewhere (this is {elsewhere}): give another --out")
            with _saving(earlier or StoredPlan(search.environment, rules), path) as draft:
                # One algo for an axis is chosen among finalists, which are not remembered.
                remembered = None if no_cache or rules.one_algo else Remembered(search.environment, rules)
                gain = partial(expected_gain_us, rules=rules, target=search.environment.target)
                asked = work._replace(is_a_program=work.is_a_program and not rules.one_algo)
                tell = progress or (lambda *_: None)
                for tuned in Tuning(search.baselines, search.tunings, gain, asked, time_allowed, remembered, tell).run(
                    entries
                ):
                    draft.add(tuned)
                    attempts.take(search.attempts)
                if rules.one_algo:
                    _share_algos(search, draft)
                    attempts.take(search.attempts)
        plan = Plan(read_plan(path), path)
    plan.notes += [*work.notes, *attempts.notes()]
    return plan


class _Search(NamedTuple):
    environment: Environment
    baselines: Callable[[list[Entry]], Iterator[Entry]]
    tunings: Callable[[list[Task]], Iterator[list[Entry]]]
    one_algo: Callable[[list[Entry]], tuple[list[Entry], str]]
    attempts: list[Attempt]


@contextmanager
def _open(
    rules: Rules, gpus: Gpus | None, cluster: str | None, cublas: PathArg | None, timeout: float
) -> Iterator[_Search]:
    if gpus is None and cluster is None:
        with open_gpu(cublas, timeout) as device:
            tuner = Tuner(device, rules)
            yield _Search(
                device.environment,
                partial(baselines, tuner),
                partial(tunings, tuner),
                partial(one_algo, tuner),
                tuner.attempts,
            )
        return
    with open_pool(gpus, cluster, cublas, timeout) as pool:
        from explorer.cluster.tuning import PooledTuner  # imports Dask

        pooled = PooledTuner(pool, rules)
        yield _Search(pool.environment, pooled.baselines, pooled.tunings, pooled.one_algo, pooled.attempts)


class _Draft:
    def __init__(self, plan: StoredPlan, path: Path) -> None:
        self._plan, self._path, self._saved_at = plan, path, -math.inf
        self.entries = {entry.key: entry for entry in plan.entries}
        self.notes = dict(plan.notes)
        self._ranges = defaultdict[Line, set[tuple[Problem, Span | None]]](set)  # the keys that have been on each line
        self._index(plan.entries)

    def _index(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.line:
                self._ranges[entry.line].add(entry.key)

    def add(self, entries: list[Entry]) -> None:
        """Add entries. A tuned range replaces those that it overlaps, and an untuned one leaves their picks."""
        alike = [(x, self.entries.get(key)) for x in entries if x.line for key in self._ranges[x.line]]
        overlapped = [old for entry, old in alike if old and overlap(entry, old)]
        is_unsearched = entries[0].verdict == NOT_TUNED or entries[0].reason == LITTLE_GAIN
        if is_unsearched and len(entries) == 1 and any(old.pick for old in overlapped):
            return
        for old in overlapped:
            self.entries.pop(old.key, None)
        self.entries |= {entry.key: entry for entry in entries}
        self._index(entries)
        if time.monotonic() - self._saved_at > SAVE_EVERY_S:
            self.save()

    def save(self) -> None:
        self.entries |= {entry.key: entry for entry in narrowed(list(self.entries.values()))}
        write_plan(replace(self._plan, entries=tuple(self.entries.values()), notes=self.notes), self._path)
        self._saved_at = time.monotonic()


@contextmanager
def _saving(plan: StoredPlan, path: Path) -> Iterator[_Draft]:
    """Save the plan at once, so that an unwritable path costs no tuning, and again however the tuning ends."""
    draft = _Draft(plan, path)
    draft.save()
    try:
        yield draft
    finally:
        draft.save()


def _share_algos(search: _Search, draft: _Draft) -> None:
    """Choose one algo for each axis of the whole plan, since sizes that are added must share its algo too."""
    for axis in axes_of(list(draft.entries.values())):
        settled = [entry for entry in axis if is_settled(entry)]
        if len(axis) > max(len(settled), 1):
            entries, note = search.one_algo(axis)
            draft.notes.pop(title_of(settled or axis), None)
            draft.notes |= {title_of(axis): note} if note else {}
            draft.entries |= {entry.key: entry for entry in entries}
            draft.save()
