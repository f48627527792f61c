"""explorer sweep ..."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

import explorer
from explorer.cli.options import CONVENTION, PROBLEM, RUN, Format, FormatFlag, GroupedHelp, axis, with_flags

app = typer.Typer(help="Probe every point, and time those that tell the most.")


@app.command(cls=GroupedHelp)
@with_flags(PROBLEM, CONVENTION, RUN)
def batched(
    dim: Annotated[str, axis("Sizes of the square matrices, as in 5,10,20.")],
    batch: Annotated[str | None, axis("Default: every count up to 65,535, then a grid to 1e6.")] = None,
    format: FormatFlag = Format.TABLE,
    **flags: Any,
) -> None:
    """Map the kernel switches of small square products along the batch count.

    An AXIS is 64, 5,10,20, 1:4096, 8:4096:8 or 1:1e6:x10, or several of these joined by commas.
    """
    _sweep(explorer.sweep_batched, format, dim=dim, batch=batch, **flags)


def _sweep(function: Callable[..., "explorer.Analysis"], format: Format, **arguments: Any) -> None:
    from explorer.cli import output
    from explorer.report.summary import print_summary
    from explorer.report.text import printable

    with output.progress() as progress:
        analysis = function(progress=progress, **arguments)
    screen = output.console(stderr=format != Format.TABLE)
    if format == Format.TABLE:
        print_summary(screen, analysis)
    else:
        output.write_run_data(analysis, analysis.points, format)
    what = "Run" if arguments["figures"] is False else "Run and figures"
    screen.print(printable(f"{what}: {analysis.folder}"), soft_wrap=True)
