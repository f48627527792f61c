"""explorer compare"""

from typing import Annotated

import typer

import explorer
from explorer.cli.options import Format, FormatFlag, OverwriteFlag

REGRESSION = 3


def compare(
    a: Annotated[str, typer.Argument(metavar="RUN_A", help="The baseline: a run folder, a profile or 'bundled'.")],
    b: Annotated[str, typer.Argument(metavar="RUN_B", help="The run to be judged.")],
    fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Exit with 3 if a point is slower, failed, wrong or missing.")
    ] = False,
    threshold: Annotated[float, typer.Option(metavar="PERCENT", help="The least change of time that counts.")] = 5.0,
    out: Annotated[str | None, typer.Option(metavar="DIR", help="Write the heatmap and compare.html here.")] = None,
    overwrite: OverwriteFlag = False,
    format: FormatFlag = Format.TABLE,
) -> None:
    """Show which points got slower or faster from one run to another, and their kernels. Needs no GPU."""
    from explorer.cli import output
    from explorer.report.changes.terminal import print_comparison
    from explorer.report.text import printable

    comparison = explorer.compare_runs(a, b, threshold=threshold, out=out, overwrite=overwrite)
    screen = output.console(stderr=format != Format.TABLE)
    print_comparison(screen, comparison, points=format == Format.TABLE)
    if format != Format.TABLE:
        runs = {"a": comparison.a, "b": comparison.b}
        whose = {f"gpu_{side}": run.environment.gpu for side, run in runs.items()}
        replayed = {f"replayed_{side}": run.replayed for side, run in runs.items()}
        output.write_data(comparison.points.assign(**whose, **replayed), format)
    for path in comparison.files:
        screen.print(printable(path), soft_wrap=True)
    if fail_on_regression and not comparison.passes():
        raise typer.Exit(REGRESSION)
