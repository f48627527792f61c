"""What users already have: profiles, logs, tables and models."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from explorer.api.devices import PathArg
from explorer.api.recordings import SHAPES, read_unfinished
from explorer.api.settings import Settings
from explorer.api.sweeps import run_sweep
from explorer.cliffs.analysis import Analysis
from explorer.cliffs.profiles import kernel_flags, kernels_table
from explorer.cliffs.workload import shapes_table
from explorer.model.axis import AxisLike, parse_axis
from explorer.model.errors import InputError
from explorer.model.workload import ReadOptions, Shapes, costliest, merged
from explorer.readers import formats
from explorer.readers.tables.titles import checked
from explorer.sweep.options import check_convention
from explorer.sweep.specs import MAX_PROBLEMS, overridden, workload_grids

Files = PathArg | Iterable[PathArg]
Columns = Mapping[str, str] | Iterable[str] | str  # titles by field, or FIELD=TITLE as --column takes it


def read_shapes(
    files: Files,
    *,
    tokens: AxisLike | None = None,
    tp: int = 1,
    fused: bool = False,
    as_run: bool = False,
    column: Columns = (),
    convention: str = "blas",
    **options: Any,
) -> pd.DataFrame:
    """Return a row for each distinct problem, with its count. `attrs["notes"]` tells what was assumed or left out.

    A problem option, such as `dtype="bf16"`, overrides what the files say.
    """
    shapes = gather(files, tokens, ReadOptions(convention, (), tp, fused, as_run, columns_of(column)))
    table = shapes_table(overridden(shapes.uses, options, convention))
    table.attrs["notes"] = shapes.notes
    return table


def read_kernels(file: PathArg, *, all: bool = False) -> pd.DataFrame:
    """Return a row for each cuBLAS kernel, or with `all` each kernel, under each innermost NVTX range.

    `attrs["notes"]` tells what deserves a look, and what the profile hides.
    """
    kernels = formats.read_kernels(Path(file))
    everything = kernels_table(kernels.totals)
    table = everything if all else everything[everything["cublas"]].reset_index(drop=True)
    table.attrs["notes"] = [*kernel_flags(everything), *kernels.notes]
    return table


def sweep_workload(
    files: Files,
    *,
    tokens: AxisLike | None = None,
    tp: int = 1,
    fused: bool = False,
    as_run: bool = False,
    column: Columns = (),
    **keywords: Any,
) -> Analysis:
    """Probe and time the problems of these files. `.workload` ranks them by count × time."""
    settings, options = Settings.split(keywords)
    shapes = gather(files, tokens, ReadOptions(settings.convention, (), tp, fused, as_run, columns_of(column)))
    if len(shapes.uses) > MAX_PROBLEMS:
        shapes.uses, note = costliest(shapes.uses, MAX_PROBLEMS)
        shapes.notes.append(note)
    analysis = run_sweep("workload", workload_grids(shapes.uses, options, settings.convention), settings)
    analysis.notes += shapes.notes
    return analysis


def paths_of(files: Files) -> list[Path]:
    return [Path(file) for file in ([files] if isinstance(files, str | PathLike) else files)]


def columns_of(column: Columns) -> dict[str, str]:
    if isinstance(column, Mapping):
        return checked(column)
    texts = [column] if isinstance(column, str) else list(column)
    if bare := [text for text in texts if "=" not in text]:
        raise InputError(f"--column is {bare[0]!r}, but must be FIELD=TITLE, as in count=calls")
    return checked(dict(text.split("=", 1) for text in texts))


def gather(files: Files, tokens: AxisLike | None, options: ReadOptions) -> Shapes:
    check_convention(options.convention)
    if options.tp < 1:
        raise InputError(f"--tp is {options.tp}, but must be at least 1")
    if options.as_run and options.fused:
        raise InputError("--as-run joins only what the model's code joins: leave it or --fused out")
    options = replace(options, tokens=() if tokens is None else parse_axis(tokens, "--tokens"))
    if not (given := paths_of(files)):
        raise InputError("no file is given")
    unfinished = {path: shapes for path in given if path.is_dir() and (shapes := read_unfinished(path))}
    paths = [path / SHAPES if (path / SHAPES).is_file() else path for path in given if path not in unfinished]
    each = [*formats.read_all_shapes(paths, options), *((path.name, shapes) for path, shapes in unfinished.items())]
    notes = [f"{name}: {note}" for name, shapes in each for note in shapes.notes]
    return Shapes(
        merged(use for _, shapes in each for use in shapes.uses), notes, any(x.follow_tokens for _, x in each)
    )
