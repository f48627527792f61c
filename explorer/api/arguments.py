"""The arguments of tune and explain as rules and problems."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from explorer.api.inputs import Files, gather
from explorer.model.axis import AxisLike, parse_axis
from explorer.model.errors import InputError, unknown
from explorer.model.problem import Problem
from explorer.model.rules import DEFAULT_SCRATCH, Rules
from explorer.model.spec import CACHES
from explorer.model.workload import Use, merged
from explorer.sweep.options import check_convention
from explorer.sweep.specs import MAX_PROBLEMS, grids_of, overridden

Shape = str | Sequence[int]


def rules_of(
    cache: str, min_gain: float, only: str | None, scratch: int | str = DEFAULT_SCRATCH, **switches: bool
) -> Rules:
    if cache not in CACHES:
        raise unknown("cache state", cache, CACHES)
    if only not in (None, "cublas"):
        raise unknown("kind of candidate", only, ["cublas"])
    if not 0 <= min_gain < math.inf:
        raise InputError(f"the least gain is {min_gain:g}%, but must be 0 or more")
    limits = parse_axis(scratch, "--scratch", least=0, units=True)
    if len(limits) != 1:
        raise InputError("--scratch takes one size, as in 512MiB")
    return Rules(cache, min_gain / 100, only=only or "", scratch=limits[0], **switches)


def uses_of(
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
    uses, notes = [Use(problem) for problem in problems_of(shapes, batch, tokens, convention, options)], []
    if files:
        read = gather(files, tokens, tp, fused, convention)
        uses, notes = merged([*uses, *overridden(read.uses, options, convention)]), read.notes
    if not 0 < len(uses) <= MAX_PROBLEMS:
        raise InputError(f"there are {len(uses):,} distinct problems, and a plan has 1 to {MAX_PROBLEMS:,}")
    return uses, notes


def problems_of(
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
