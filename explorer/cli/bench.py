"""The commands that measure what a whole program gains."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

import explorer
from explorer.cli.compare import REGRESSION
from explorer.cli.run import tell
from explorer.cli.signals import stopping_on_sigterm
from explorer.report.text import shell_line

if TYPE_CHECKING:
    from explorer.bench.result import Benchmark


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


Command = Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="Run as it is, without a shell.")]
Runs = Annotated[
    int | None,
    typer.Option(metavar="N", help="The most timed runs on each side. By default what fits in 150 s, from 3 to 10."),
]
MetricFlag = Annotated[
    str | None,
    typer.Option(metavar="REGEX", help="The program's own time: the first group of the last match in its output."),
]
FormatFlag = Annotated[Format, typer.Option(metavar="table|json", help="With json, one object on standard output.")]
WithoutWorkspace = Annotated[
    bool, typer.Option("--serve-without-workspace", help="Serve calls that give no workspace too, as JAX's do.")
]


def bench(
    command: Command,
    plan: Annotated[str, typer.Option(metavar="PLAN.json", show_default=False)],
    runs: Runs = None,
    metric: MetricFlag = None,
    serve_without_workspace: WithoutWorkspace = False,
    format: FormatFlag = Format.TABLE,
) -> None:
    """Measure what a program gains from a plan, and check the picks on its own data.

    The program runs several times. Exits with 3 if a pick was wrong; it is then taken out of the plan.
    """
    with _watched() as watchers:
        found = explorer.bench_plan(
            plan, command, runs=runs, metric=metric, serve_without_workspace=serve_without_workspace, **watchers
        )
    _print(found, found.as_dict(), format, [])


def speedup(
    command: Command,
    out: Annotated[str, typer.Option(metavar="DIR", help="The same command resumes it.")] = "speedup",
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="For tuning.")] = 120,
    runs: Runs = None,
    metric: MetricFlag = None,
    serve_without_workspace: WithoutWorkspace = False,
    format: FormatFlag = Format.TABLE,
) -> None:
    """Make a program's GEMMs faster, and measure what it gains: record, tune and bench.

    The program runs several times. Exits with 3 if a pick was wrong; it is then taken out of the plan.
    """
    flags: dict[str, Any] = {"runs": runs, "metric": metric, "serve_without_workspace": serve_without_workspace}
    with _watched() as watchers:
        found = explorer.speed_up(command, out=out, budget=budget, **flags, **watchers)
    if found.benchmark is None or found.command == command:
        advice = ["Run the program as it is."]
    else:
        opening = (
            "From now on, run it as:"
            if found.benchmark.verdict == "faster"
            else "The plan is not shown to help. To use it all the same:"
        )
        advice = [opening, f"  {shell_line(found.command)}"]
    _print(found.benchmark, found.as_dict(), format, advice)


@contextmanager
def _watched() -> Iterator[dict[str, Any]]:
    """Show progress and messages, and the last lines of a program that fails."""
    from explorer.api.trials import ProgramFailed
    from explorer.cli.screen import progress_bar

    try:
        with stopping_on_sigterm(), progress_bar(logs=True) as progress:
            yield {"progress": progress, "tell": tell}
    except ProgramFailed as failed:
        for line in failed.last_lines:
            tell(f"| {line}")
        raise


def _print(found: "Benchmark | None", data: dict[str, Any], format: Format, advice: list[str]) -> None:
    from explorer.cli.screen import console
    from explorer.report.bench import print_benchmark

    screen = console(stderr=format == Format.JSON)
    if found:
        print_benchmark(screen, found)
    for line in advice:
        screen.print(line, soft_wrap=True)
    if format == Format.JSON:
        print(json.dumps(data, allow_nan=False))
    if found and found.wrong:
        raise typer.Exit(REGRESSION)
