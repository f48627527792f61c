"""The arguments of tune and explain as rules and problems."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from explorer.api.inputs import Files, gather, paths_of
from explorer.model.axis import AxisLike, parse_axis
from explorer.model.errors import InputError, unknown
from explorer.model.grid import Axis, Grid
from explorer.model.problem import Problem
from explorer.model.rules import Rules
from explorer.model.span import AxisName
from explorer.model.spec import CACHES
from explorer.model.workload import ReadOptions, Shapes, Use, Varying, costliest
from explorer.plans.values import Entry
from explorer.runs.folder import BUNDLED, HEADER, read_header
from explorer.sweep.options import check_convention
from explorer.sweep.specs import MAX_PROBLEMS, grids_of, overridden
from explorer.tune.axis.varying import Work, along_tokens, also_at, grouped, joined, problems_in, work_of_grid

Shape = str | Sequence[int]

MAX_TOKENS_READ = 256
REPLAYS = 100
_REPLAYS = f"A call that was captured in a CUDA graph counts {REPLAYS} times, since its replays were not recorded."


def rules_of(
    base: Rules,
    cache: str | None = None,
    min_gain: float | None = None,
    only: str | None = None,
    scratch: int | str | None = None,
    **switches: bool | None,
) -> Rules:
    """Return `base` with the rules that are given. `min_gain` is in percent."""
    if cache not in (None, *CACHES):
        raise unknown("cache state", cache, CACHES)
    if only not in (None, "cublas"):
        raise unknown("kind of candidate", only, ["cublas"])
    given: dict[str, Any] = {"cache": cache, "only": only, **switches}
    if min_gain is not None:
        if not 0 <= min_gain < math.inf:
            raise InputError(f"the least gain is {min_gain:g}%, but must be 0 or more")
        given["min_gain"] = min_gain / 100
    if scratch is not None:
        given["scratch"], *more = parse_axis(scratch, "--scratch", least=0, units=True)
        if more:
            raise InputError("--scratch takes one size, as in 512MiB")
    return replace(base, **{name: value for name, value in given.items() if value is not None})


def work_of(
    files: Files,
    shape: str | Iterable[Shape],
    batch: AxisLike | None,
    tokens: AxisLike | None,
    reading: ReadOptions,
    options: dict[str, Any],
    planned: Sequence[Entry],
    has_ranges: bool,
) -> Work:
    """Turn tune's arguments into the problems and axes to tune. `planned` are the plan's entries so far."""
    earlier = planned if has_ranges else None
    shapes, convention = [shape] if isinstance(shape, str) else list(shape), reading.convention
    paths = [BUNDLED if x == Path("bundled") and not x.exists() else x for x in paths_of(files)] if files else []
    if not paths and not shapes:
        raise InputError("there is nothing to tune: give a file, a run or --shape")
    grids, runs = _grids_of(shapes, batch, tokens, convention, options), [x for x in paths if (x / HEADER).is_file()]
    if runs and any(each is not None for each in (batch, tokens, *options.values())):
        raise InputError(f"{runs[0]} is a sweep, which has its own sizes and options: leave the flags for them out")
    grids += [grid for run in runs for grid in read_header(run).spec.grids]
    parts = [work_of_grid(grid, earlier is not None) for grid in _within_limit(grids, earlier is not None)]
    if others := [path for path in paths if path not in runs]:
        widths = None if tokens is None else parse_axis(tokens, "--tokens")
        read = gather(others, _thinned(widths) if widths and earlier is not None else widths, reading)
        parts.append(_work_of_files(read, overridden(read.uses, options, convention), widths, batch, earlier))
    work = joined(parts)
    if not work.uses and not work.axes:
        raise InputError("there is no problem to tune")
    return _costliest(work, [entry for entry in planned if entry.is_finished])


def _costliest(work: Work, finished: Sequence[Entry]) -> Work:
    """Return the work without its cheapest part, if there is more than one command takes on.

    What the plan has finished does not count, so the same command goes on with the next.
    """
    done = {entry.problem for entry in finished if not entry.ranged}
    items: list[Use | Varying] = [*(use for use in work.uses if use.problem not in done), *work.axes]
    if len(items) <= MAX_PROBLEMS:
        return work
    kept, note = costliest(items, MAX_PROBLEMS)
    uses = [*(use for use in work.uses if use.problem in done), *(x for x in kept if isinstance(x, Use))]
    more = f"{note} The same command goes on with those once these are tuned."
    return Work(uses, [x for x in kept if isinstance(x, Varying)], [*work.notes, more], work.is_a_program)


def _work_of_files(
    read: Shapes, uses: list[Use], tokens: Sequence[int] | None, batch: AxisLike | None, earlier: Sequence[Entry] | None
) -> Work:
    """Add the given tokens and batch counts to the files' problems. A model's config already has the tokens."""
    asked: list[tuple[AxisName, Sequence[int], list[Use]]] = []
    if tokens and not read.follow_tokens:
        asked.append(("n", tokens, uses))
    if batch is not None:
        asked.append(("batch", parse_axis(batch, "--batch"), [use for use in uses if use.problem.batch > 1]))
        if not asked[-1][2]:
            raise InputError("--batch is for batched problems, and the files hold none")
    notes = [*read.notes, *([_REPLAYS] if any(use.captured for use in uses) else [])]
    uses = [replace(use, count=use.count + (REPLAYS - 1) * use.captured, captured=0) for use in uses]
    if earlier is None:
        own = Work(uses, [], [])
    else:
        own = along_tokens(uses) if read.follow_tokens else grouped(uses, earlier)
    is_a_program = not read.follow_tokens and any(use.count > 1 for use in uses)
    further = [also_at(use, axis, sizes, earlier is not None) for axis, sizes, some in asked for use in some]
    return joined([own._replace(notes=notes, is_a_program=is_a_program), *further])


def _thinned(tokens: Sequence[int]) -> list[int]:
    """Return an even sample of the token counts that includes both ends."""
    return [*tokens[: -1 : math.ceil(len(tokens) / MAX_TOKENS_READ)], tokens[-1]]


def _within_limit(grids: list[Grid], has_ranges: bool) -> list[Grid]:
    if (count := sum(problems_in(grid, has_ranges) for grid in grids)) > MAX_PROBLEMS:
        raise InputError(f"there are {count:,} problems, and a plan has at most {MAX_PROBLEMS:,}")
    return grids


def problems_of(shape: Shape, batch: AxisLike | None, convention: str, options: dict[str, Any]) -> list[Problem]:
    grids = _within_limit(_grids_of([shape], batch, None, convention, options), has_ranges=False)
    return list(dict.fromkeys(grid.problem(point) for grid in grids for point in range(grid.size)))


def _grids_of(
    shapes: Sequence[Shape], batch: AxisLike | None, tokens: AxisLike | None, convention: str, options: dict[str, Any]
) -> list[Grid]:
    """Return a grid for each --shape. Tokens are blas's n, which is torch's M."""
    check_convention(convention)
    grids = [
        grid for shape in shapes for grid in grids_of("algos", {"shape": shape, "batch": batch} | options, convention)
    ]
    if tokens is None:
        return grids
    axis = Axis("n", parse_axis(tokens, "--tokens"))
    return [replace(x, fields={k: v for k, v in x.fields.items() if k != "n"}, axes=(axis, *x.axes)) for x in grids]
