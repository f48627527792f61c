"""The commands about this machine."""

from typing import Any

import typer

import explorer
from explorer.cli.options import CUBLAS, Format, FormatFlag, with_flags


@with_flags(CUBLAS)
def doctor(format: FormatFlag = Format.TABLE, **flags: Any) -> None:
    """Check the driver, the libraries and the GPU. Tries one small problem."""
    from explorer.cli import output
    from explorer.report.tables import print_table

    checks = explorer.doctor(**flags)
    if format == Format.TABLE:
        print_table(output.console(table=True), checks, {"ok": "green", "warning": "yellow", "problem": "bold red"})
    else:
        output.write_data(checks, format)
    if (checks["status"] == "problem").any():
        raise typer.Exit(1)
