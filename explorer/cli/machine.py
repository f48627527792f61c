"""The commands about this machine."""

from typing import Any

import typer

import explorer
from explorer.cli.options import CUBLAS, DEVICE, RUN, Format, FormatFlag, with_flags
from explorer.cli.sweep import run_and_print


@with_flags(CUBLAS)
def doctor(format: FormatFlag = Format.TABLE, **flags: Any) -> None:
    """Check the driver, the libraries and the GPU. Tries one small problem."""
    from explorer.cli import output

    checks = explorer.doctor(**flags)
    output.write_table(checks, format, {"ok": "green", "warning": "yellow", "problem": "bold red"})
    if (checks["status"] == "problem").any():
        raise typer.Exit(1)


@with_flags({name: RUN[name] for name in ("out", "figures")}, DEVICE)
def peaks(format: FormatFlag = Format.TABLE, **flags: Any) -> None:
    """Measure the GPU's ceilings beside the theoretical ones."""
    run_and_print(explorer.measure_peaks, format, **flags)
