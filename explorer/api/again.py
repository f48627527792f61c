"""A stored run's points, measured again."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from explorer.api.devices import PathArg
from explorer.api.reports import open_run
from explorer.api.settings import Settings
from explorer.api.sweeps import run_sweep
from explorer.cliffs.analysis import Analysis
from explorer.model.errors import InputError
from explorer.model.grid import Grid
from explorer.model.run import Run
from explorer.model.spec import Points
from explorer.runs.folder import HEADER, read_run
from explorer.sweep.options import parse_options

_KEPT = ("cache", "convention", "pivot", "cap", "host", "bits", "trace")


def sweep_again(
    run: PathArg | Analysis, *, workspace: int | str | None = None, sm_count: int | str | None = None, **keywords: Any
) -> Analysis:
    """Probe the run's grids and time the points that it timed, on this GPU and library, with no budget by default.

    `workspace` and `sm_count` replace the run's. Other keywords are settings, such as `out` and `cublas`.
    """
    settings, options = Settings.split(keywords)
    for name in (*options, *_KEPT):
        if keywords.get(name) is not None:
            raise InputError(f"sweep again keeps the run's {name}; only workspace and sm_count can change")
    changes = _changes(workspace=workspace, sm_count=sm_count)
    first = _open(run, settings.out)
    spec = first.spec
    kept: dict[str, Any] = {name: getattr(spec, name) for name in _KEPT} | {"cap": spec.cap or settings.cap}
    settings = replace(settings, budget=math.inf if settings.budget is None else settings.budget, **kept)
    return run_sweep(spec.kind, [_changed(grid, changes) for grid in spec.grids], settings, spec.name, _timed(first))


def _open(run: PathArg | Analysis, out: PathArg | None) -> Run:
    analysis = run if isinstance(run, Analysis) else open_run(run)
    if type(analysis.run) is not Run:
        raise InputError("sweep again needs a run folder; explorer sweep workload FILE times the GEMMs of a profile")
    if not analysis.run.timings:
        raise InputError(f"{analysis.folder} has no timed point to measure again")
    if out is not None and Path(out).resolve() == analysis.folder.resolve():
        raise InputError(f"{out} is the run to be measured again: give another --out")
    # Even trying its lost points again would leave a gate to judge old times.
    if out is not None and Path(out, HEADER).is_file() and _is_complete(read_run(Path(out))):
        raise InputError(f"{out} holds a finished run, whose times would be kept as they are: give another --out")
    return analysis.run


def _is_complete(run: Run) -> bool:
    return run.finished and not run.out_of_budget


def _timed(run: Run) -> Points:
    """Return the points whose timing was tried, failed ones included, since another library may run them."""
    points: list[list[int]] = [[] for _ in run.spec.grids]
    for key in run.timings:
        if key.algo is None:
            points[key.grid].append(key.point)
    return tuple(tuple(sorted(own)) for own in points)


def _changes(**options: int | str | None) -> dict[str, int]:
    choices = parse_options(options)
    for name, values in choices.items():
        if len(values) > 1:
            raise InputError(f"sweep again takes one value of {_flag(name)}, not {len(values)}")
    return {name: values[0] for name, values in choices.items()}


def _changed(grid: Grid, changes: dict[str, int]) -> Grid:
    for axis in grid.axes:
        if axis.name in changes:
            raise InputError(
                f"the run has {axis.name} as an axis, which one value would collapse: "
                f"leave {_flag(axis.name)} out to measure all its {len(axis.values)} values again"
            )
    changed = replace(grid, fields={**grid.fields, **changes})
    changed.check()
    return changed


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
