"""Tuning, explaining and checking. Each needs a GPU: a search cannot be replayed."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from explorer.api.devices import PathArg, open_gpu
from explorer.api.inputs import Files, gather
from explorer.apply.plan import Plan
from explorer.cliffs.plans import LEADING
from explorer.gpu.live import TIMEOUT_S
from explorer.model.axis import AxisLike, parse_axis
from explorer.model.environment import Environment
from explorer.model.errors import InputError, unknown
from explorer.model.plan import ONE_ALGO, PLAN_IDENTITY, Entry, Rules, StoredPlan
from explorer.model.problem import Problem
from explorer.model.spec import CACHES
from explorer.model.workload import Use, merged
from explorer.runs.plans import read_plan, write_plan
from explorer.sweep.loop import Progress
from explorer.sweep.options import check_convention
from explorer.sweep.specs import MAX_PROBLEMS, grids_of, overridden
from explorer.tune import explain as explaining
from explorer.tune.check import Recheck, recheck
from explorer.tune.one_algo import axes_of, one_algo
from explorer.tune.tuner import Tuner, tune_all

Shape = str | Sequence[int]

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
    rules = _rules(cache, min_gain, only, split_k=split_k, exhaustive=exhaustive, one_algo=one_algo)
    if not budget >= 0:
        raise InputError(f"the budget is {budget:g} s, but must be 0 or more")
    uses, notes = _problems(files, shape, batch, tokens, tp, fused, convention, options)
    path = Path(out)
    earlier = read_plan(path) if path.exists() else None
    if earlier and earlier.rules != rules:
        raise InputError(f"{path} was tuned under other rules: repeat its command to resume it, or give another --out")
    with open_gpu(cublas, timeout) as device:
        if earlier and (differences := earlier.environment.differences(device.environment, PLAN_IDENTITY)):
            raise InputError(f"{path} was tuned elsewhere (this is {'; '.join(differences)}): give another --out")
        tuner = Tuner(device, rules)
        with _saving(earlier or StoredPlan(device.environment, rules), path) as draft:
            for entry in tune_all(tuner, uses, dict(draft.entries), budget, progress or (lambda *_: None)):
                draft.add(entry)
            if one_algo:
                _share_algos(tuner, draft, uses)
    plan = Plan(read_plan(path), path)
    plan.notes += notes
    return plan


@dataclass(frozen=True)
class Explanation:
    problem: Problem
    environment: Environment
    floor_us: float
    table: pd.DataFrame  # the default call, then each candidate and remedy, the best first
    switches: pd.DataFrame  # on either side along each axis, the nearest size that gets another kernel
    tile_efficiency: float = math.nan  # NaN where the kernel's name states no tile
    wave_efficiency: float = math.nan
    tiles: int = 0
    waves: int = 0


def explain(
    shape: Shape,
    batch: int = 1,
    *,
    only: str | None = None,
    cache: str = "cold",
    convention: str = "blas",
    cublas: PathArg | None = None,
    timeout: float = TIMEOUT_S,
    **options: Any,
) -> Explanation:
    """One problem's kernel, floor and nearest switches, and measured remedies."""
    rules = _rules(cache, 2.0, only)
    problems = _from_shapes([shape], batch, None, convention, options)
    if len(problems) != 1:
        raise InputError("explain takes one problem, so each option takes one value")
    with open_gpu(cublas, timeout) as device:
        found = explaining.explain(Tuner(device, rules), problems[0])
    table = pd.DataFrame(found.options, columns=list(explaining.Option._fields))
    switches = pd.DataFrame(found.switches, columns=list(explaining.Switch._fields))
    tiling = found.tiling._asdict() if found.tiling else {}
    return Explanation(problems[0], device.environment, found.entry.floor_us, table, switches, **tiling)


def check_plan(plan: PathArg, *, cublas: PathArg | None = None, timeout: float = TIMEOUT_S) -> pd.DataFrame:
    """Verify and time each pick again. `attrs["stale"]` tells why the plan would not be applied on this machine."""
    stored = read_plan(Path(plan))
    with open_gpu(cublas, timeout) as device:
        rows = [
            (
                *(getattr(entry.problem, name) for name in LEADING),
                entry.count,
                *recheck(device, entry, entry.pick, stored.rules),
            )
            for entry in stored.entries
            if entry.pick
        ]
    table = pd.DataFrame(rows, columns=[*LEADING, "count", *Recheck._fields])
    table.attrs["stale"] = "; ".join(stored.environment.differences(device.environment, PLAN_IDENTITY))
    return table


def _rules(cache: str, min_gain: float, only: str | None, **switches: bool) -> Rules:
    if cache not in CACHES:
        raise unknown("cache state", cache, CACHES)
    if only not in (None, "cublas"):
        raise unknown("kind of candidate", only, ["cublas"])
    if not 0 <= min_gain < math.inf:
        raise InputError(f"the least gain is {min_gain:g}%, but must be 0 or more")
    return Rules(cache, min_gain / 100, only=only or "", **switches)


def _problems(
    files: Files,
    shape: str | Iterable[Shape],
    batch: AxisLike | None,
    tokens: AxisLike | None,
    tp: int,
    fused: bool,
    convention: str,
    options: dict[str, Any],
) -> tuple[list[Use], list[str]]:
    shapes = [shape] if isinstance(shape, str) else list(shape)
    if not files and not shapes:
        raise InputError("there is nothing to tune: give a file or --shape")
    if batch is not None and not shapes:
        raise InputError("--batch goes with --shape; a file has its own batch counts")
    uses, notes = [Use(problem) for problem in _from_shapes(shapes, batch, tokens, convention, options)], []
    if files:
        read = gather(files, tokens, tp, fused, convention)
        uses, notes = merged([*uses, *overridden(read.uses, options)]), read.notes
    if not 0 < len(uses) <= MAX_PROBLEMS:
        raise InputError(f"there are {len(uses):,} distinct problems, and a plan has 1 to {MAX_PROBLEMS:,}")
    return uses, notes


def _from_shapes(
    shapes: Sequence[Shape], batch: AxisLike | None, tokens: AxisLike | None, convention: str, options: dict[str, Any]
) -> list[Problem]:
    """Tokens are blas's n, which is torch's M."""
    check_convention(convention)
    grids = [
        grid for shape in shapes for grid in grids_of("algos", {"shape": shape, "batch": batch} | options, convention)
    ]
    widths = (None,) if tokens is None else parse_axis(tokens, "--tokens")
    if (count := len(widths) * sum(grid.size for grid in grids)) > MAX_PROBLEMS:
        raise InputError(f"there are {count:,} problems, and a plan has at most {MAX_PROBLEMS:,}")
    varied = (replace(grid, fields={**grid.fields, "n": n}) if n else grid for grid in grids for n in widths)
    return list(dict.fromkeys(grid.problem(point) for grid in varied for point in range(grid.size)))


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


def _share_algos(tuner: Tuner, draft: _Draft, uses: list[Use]) -> None:
    for axis in axes_of([draft.entries[use.problem] for use in uses]):
        if len(axis) > 1 and any(entry.verdict != ONE_ALGO for entry in axis):
            entries, note = one_algo(tuner, axis)
            draft.notes = list(dict.fromkeys([*draft.notes, note]))
            for entry in entries:
                draft.add(entry)
