"""The commands that read users' files."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

import explorer
from explorer.cli.options import CONVENTION, FILES, PROBLEM, FilesArgument, Format, FormatFlag, given, with_flags

if TYPE_CHECKING:
    import pandas as pd
    from rich.console import Console


@with_flags(FILES, CONVENTION, PROBLEM)
def shapes(files: FilesArgument, format: FormatFlag = Format.TABLE, **flags: Any) -> None:
    """List the distinct GEMMs of logs, traces, tables and model configs. Needs no GPU.

    A problem option overrides what the files say.
    """
    from explorer.report.inputs import print_shapes

    show(explorer.read_shapes(files, **given(flags)), format, print_shapes)


def kernels(
    file: Annotated[str, typer.Argument(metavar="FILE", help="From nsys, nvprof or PyTorch.", show_default=False)],
    all: Annotated[bool, typer.Option("--all", help="Every kernel, not only those of cuBLAS.")] = False,
    format: FormatFlag = Format.TABLE,
) -> None:
    """List the cuBLAS kernels of a profile under their NVTX ranges. Needs no GPU."""
    from explorer.report.inputs import print_kernels

    show(explorer.read_kernels(file, all=all), format, print_kernels)


def show(table: "pd.DataFrame", format: Format, print_it: Callable[["Console", "pd.DataFrame"], None]) -> None:
    """Print the table, and then its notes."""
    from explorer.cli import output
    from explorer.report.text import say

    notes, table.attrs = table.attrs["notes"], {}
    if format == Format.TABLE:
        print_it(output.console(table=True), table)
    else:
        output.write_data(table, format)
    for note in notes:
        say(output.console(stderr=format != Format.TABLE), note, "yellow")
