"""The command that records an unchanged program."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import explorer
from explorer.cli.run import ProgramEnded


def record(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="Run as it is, without a shell.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default a new runs/record-N.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier recording in DIR.")] = False,
    keep_logs: Annotated[
        bool, typer.Option("--keep-logs", help="Have the libraries log each call, and keep the logs in DIR.")
    ] = False,
) -> None:
    """Run a program and write its GEMMs to DIR/shapes.csv."""
    began = time.time()  # before the slow imports
    from explorer.cli import output
    from explorer.report.inputs import print_recording
    from explorer.report.text import say, shell_line

    recording = explorer.record(command, out, overwrite=overwrite, keep_logs=keep_logs, began=began)
    console = output.console(stderr=True)
    with suppress(OSError):  # the terminal may have hung up
        if not recording.shapes.empty:
            print_recording(console, recording.uses)
        for note in recording.notes:
            say(console, note, "yellow")
        if not recording.shapes.empty:
            path = shell_line([f"./{recording.path}" if str(recording.path).startswith("-") else str(recording.path)])
            console.print(f"To time them: explorer sweep workload {path}", soft_wrap=True)
            console.print(f"To tune them: explorer tune {path}", soft_wrap=True)
    raise ProgramEnded(recording.status)
