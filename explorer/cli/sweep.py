"""explorer sweep ..."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

import explorer
from explorer.cli import options
from explorer.cli.options import CONVENTION, EXTRAS, PROBLEM, RUN, Format, FormatFlag, GroupedHelp, axis, with_flags

app = typer.Typer(
    help="Probe every point, and time those that tell the most.\n\n"
    "An AXIS is 64, 5,10,20, 1:4096, 8:4096:8 or 1:1e6:x10, or several of these joined by commas."
)


@app.command(cls=GroupedHelp)
@with_flags(PROBLEM, CONVENTION, EXTRAS, RUN)
def batched(
    dim: Annotated[str, axis("Sizes of the square matrices, as in 5,10,20.")],
    batch: Annotated[str | None, axis("Default: every count up to 65,535, then a grid to 1e6.")] = None,
    format: FormatFlag = Format.TABLE,
    **flags: Any,
) -> None:
    """Map the kernel switches of small square GEMMs along the batch count.

    An AXIS is 64, 5,10,20, 1:4096, 8:4096:8 or 1:1e6:x10, or several of these joined by commas.
    """
    run_and_print(explorer.sweep_batched, format, dim=dim, batch=batch, **flags)


@app.command(cls=GroupedHelp)
@with_flags(PROBLEM, CONVENTION, EXTRAS, RUN)
def shape(
    m: Annotated[str | None, axis("Rows of C.")] = None,
    n: Annotated[str | None, axis("Columns of C.")] = None,
    k: Annotated[str | None, axis("Terms of each sum.")] = None,
    dim: Annotated[str | None, axis("m, n and k together.")] = None,
    batch: Annotated[str | None, axis("Default: 1.")] = None,
    format: FormatFlag = Format.TABLE,
    **flags: Any,
) -> None:
    """Map the switches along any of m, n, k, batch and the numeric options.

    Two axes give a map; more, and lists of types or layouts, give several.
    """
    run_and_print(explorer.sweep_shape, format, m=m, n=n, k=k, dim=dim, batch=batch, **flags)


@app.command(cls=GroupedHelp)
@with_flags(PROBLEM, CONVENTION, RUN)
def algos(
    shape: Annotated[str, typer.Option(metavar="MxNxK", help="As in 10x10x10.", show_default=False)],
    batch: Annotated[str | None, axis("Default: 1.")] = None,
    cap: Annotated[int | None, typer.Option(metavar="N", help="Configurations of each algo ID. Default: 32.")] = None,
    format: FormatFlag = Format.TABLE,
    **flags: Any,
) -> None:
    """Time and verify the cuBLASLt algos of one shape, beside cuBLAS's choice."""
    run_and_print(explorer.sweep_algos, format, shape=shape, batch=batch, cap=cap, **flags)


@app.command(cls=GroupedHelp)
@with_flags({"dtype": PROBLEM["dtype"]}, RUN)
def dot(
    n: Annotated[str, axis("The vectors' length; it is the column k of the output.")],
    format: FormatFlag = Format.TABLE,
    **flags: Any,
) -> None:
    """Measure the dot product's bandwidth against length, with a device and a host result."""
    run_and_print(explorer.sweep_dot, format, n=n, **flags)


@app.command(cls=GroupedHelp)
@with_flags(CONVENTION, EXTRAS, RUN)
def spec(
    file: Annotated[str | None, typer.Argument(metavar="[FILE.toml|NAME]", show_default=False)] = None,
    format: FormatFlag = Format.TABLE,
    **flags: Any,
) -> None:
    """Run a sweep that a TOML file describes. With no argument, list the ready ones."""
    if file is not None:
        run_and_print(explorer.sweep_spec, format, spec=file, **flags)
    else:
        from explorer.cli import output

        output.write_table(explorer.list_specs(), format)


@app.command(cls=GroupedHelp)
@with_flags(options.FILES, CONVENTION, PROBLEM, {"host": EXTRAS["host"]}, RUN)
def workload(files: options.FilesArgument, format: FormatFlag = Format.TABLE, **flags: Any) -> None:
    """Time the GEMMs of logs, traces, tables or model configs, and rank them by count × time.

    A problem option overrides what the files say.
    """
    run_and_print(explorer.sweep_workload, format, files=files, **options.given(flags))


@app.command(cls=GroupedHelp)
@with_flags({name: flag for name, flag in RUN.items() if name not in ("cache", "budget")})
def again(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run folder, or 'bundled'.", show_default=False)],
    workspace: Annotated[str | None, typer.Option(metavar="BYTES", help="In place of RUN's, as in 0 or 1MiB.")] = None,
    sm_count: Annotated[str | None, typer.Option(metavar="N", help="In place of RUN's SM count target.")] = None,
    budget: Annotated[float | None, typer.Option(metavar="SECONDS", help="For timing. Default: no limit.")] = None,
    format: FormatFlag = Format.TABLE,
    **flags: Any,
) -> None:
    """Time the points that RUN timed, on this GPU and library, for explorer compare."""
    run_and_print(explorer.sweep_again, format, run=run, workspace=workspace, sm_count=sm_count, budget=budget, **flags)


def run_and_print(function: Callable[..., "explorer.Analysis"], format: Format, **arguments: Any) -> None:
    from explorer.cli.screen import progress_bar

    with progress_bar() as progress:
        analysis = function(progress=progress, **arguments)

    from explorer.cli import output
    from explorer.report.summary import print_summary
    from explorer.report.text import printable

    screen = output.console(stderr=format != Format.TABLE)
    if format == Format.TABLE:
        print_summary(screen, analysis)
    else:
        output.write_run_data(analysis, analysis.table, format)
    what = "Run" if arguments.get("figures") is False else "Run and figures"
    screen.print(printable(f"{what}: {analysis.folder}"), soft_wrap=True)
