"""The command that hands a plan to other programs."""

import sys
from typing import Annotated

import typer

import explorer
from explorer.cli.tuning import PlanArgument
from explorer.report.text import printable


def export(
    plan: PlanArgument,
    to: Annotated[str, typer.Option(metavar="cpp|preload|csv", help="What to write.", show_default=False)],
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Default: standard output. For preload, a folder.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE if it exists.")] = False,
) -> None:
    """Write a plan as a C++ header, a folder to preload, or CSV. Needs no GPU."""
    text = explorer.export_plan(plan, to, out, overwrite=overwrite)
    if out is None or to == "preload":
        from explorer.cli.output import data_stream

        data_stream().write(text)
    else:
        print(printable(f"Wrote {out}"), file=sys.stderr)
