"""The commands that read a stored run."""

from typing import Annotated

import typer

import explorer
from explorer.cli.options import Format, FormatFlag, OverwriteFlag, RunArgument, ThresholdFlag
from explorer.model.problem import SIZES

_KERNELS = ("kernel_before", "kernel_after")
_SHOWN = ("axis", "before", "after", *_KERNELS, "us_before", "us_after", "ratio", "verdict", "cause")
_STYLES = {"cliff": "bold red", "step": "red", "unclear": "yellow", "not timed": "dim"}


def cliffs(
    run: RunArgument,
    all: Annotated[bool, typer.Option("--all", help="Every switch and step, not only the findings.")] = False,
    threshold: ThresholdFlag = 10.0,
    format: FormatFlag = Format.TABLE,
) -> None:
    """List every finding of a run. Needs no GPU."""
    from explorer.cli import output
    from explorer.report import summary, tables
    from explorer.report.text import say

    analysis = explorer.open_run(run, threshold=threshold)
    if format != Format.TABLE:
        output.write_run_data(analysis, analysis.switches if all else analysis.cliffs, format)
    elif all:
        screen, switches, spec = output.console(table=True), analysis.switches, analysis.run.spec
        labelled = switches.assign(**{name: switches[name].map(analysis.labels) for name in _KERNELS})
        columns = [
            *["label"] * any(grid.label for grid in spec.grids),
            *(*SIZES, *spec.option_axes) * any(len(grid.axes) > 1 for grid in spec.grids),
            *_SHOWN,
            *["bits_changed"] * spec.bits,
        ]
        summary.print_heading(screen, analysis)
        if switches.empty:
            say(screen, "The run has no switch or step.")
        else:
            with summary.explained(screen):
                tables.print_table(screen, labelled[columns], _STYLES)
        summary.print_notes(screen, analysis)
    else:
        summary.print_summary(output.console(), analysis, whole=True)


def report(
    run: RunArgument,
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Default: the run folder, or one beside a profile.", show_default=False),
    ] = None,
    overwrite: OverwriteFlag = False,
    threshold: ThresholdFlag = 10.0,
) -> None:
    """Draw a run's figures again, and write report.html, a page that works offline. Needs no GPU."""
    from explorer.cli import output
    from explorer.report.text import printable, say

    analysis = explorer.open_run(run, threshold=threshold)
    paths = explorer.write_report(analysis, out=out, overwrite=overwrite)
    screen = output.console()
    say(screen, analysis.run.source, "bold")
    for path in paths:
        screen.print(printable(path), soft_wrap=True)
