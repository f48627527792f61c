"""The command that records an unchanged program."""

from pathlib import Path
from typing import Annotated

import typer

import explorer

SETTINGS = {"allow_interspersed_args": False}  # the flags after the program's name are the program's


def record(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="Run as it is, without a shell.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default a new runs/record-N.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier recording in DIR.")] = False,
    keep_logs: Annotated[bool, typer.Option("--keep-logs", help="Keep the libraries' logs in DIR.")] = False,
) -> None:
    """Run a program with cuBLAS's logging on, and write its GEMMs to DIR/shapes.csv."""
    from explorer.cli import output
    from explorer.report.inputs import print_shapes
    from explorer.report.text import say

    recording = explorer.record(command, out, overwrite=overwrite, keep_logs=keep_logs)
    console = output.console(stderr=True)
    if not recording.shapes.empty:
        print_shapes(output.console(stderr=True, table=True), recording.shapes)
    for note in recording.notes:
        say(console, note, "yellow")
    if not recording.shapes.empty:
        say(console, f"To time them: explorer sweep workload {recording.path}")
    raise typer.Exit(recording.status)
