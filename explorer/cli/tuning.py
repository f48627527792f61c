"""The commands that find, explain and check picks."""

import time
from contextlib import suppress
from typing import Annotated, Any

import typer

import explorer
from explorer.cli import options
from explorer.cli.compare import REGRESSION
from explorer.cli.options import CONVENTION, GPU, PROBLEM, SEARCH, Format, FormatFlag, axis, given, with_flags
from explorer.cli.signals import stopping_on_sigterm
from explorer.model.errors import ExplorerError

PlanArgument = Annotated[str, typer.Argument(metavar="PLAN.json", show_default=False)]


@with_flags(SEARCH, PROBLEM, options.FILES, CONVENTION, GPU, options.CLUSTER)
def tune(
    files: Annotated[list[str] | None, typer.Argument(metavar="[FILE]...", show_default=False)] = None,
    shape: Annotated[
        list[str] | None, typer.Option(metavar="MxNxK", help="May be repeated.", show_default=False)
    ] = None,
    batch: Annotated[str | None, axis("The batch counts of each --shape, or of a FILE's batched problems.")] = None,
    out: Annotated[str, typer.Option(metavar="PLAN.json", help="A plan that is there is resumed.")] = "plan.json",
    log: Annotated[str | None, typer.Option(metavar="FILE", help="List each candidate's time or failure.")] = None,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Search again what an earlier plan has found.")] = False,
    format: FormatFlag = Format.TABLE,
    **flags: Any,
) -> None:
    """Find the fastest right candidate for each problem, and write a plan.

    A FILE is anything that explorer shapes reads, or a sweep's run folder. --tokens takes the place of n. An axis
    of more than 16 values is tuned as a whole, from its first size to its last, and so is a size that varies in a FILE.
    """
    began = time.time()  # before the slow imports
    from explorer.cli.screen import progress_bar

    own: dict[str, Any] = {"shape": shape or (), "batch": batch, "out": out, "log": log, "no_cache": no_cache}
    with stopping_on_sigterm():
        try:
            with progress_bar(logs=True) as progress:
                plan = explorer.tune_plan(files or (), progress=progress, began=began, **own, **given(flags))
        except KeyboardInterrupt:
            with suppress(ExplorerError):  # there may be no plan yet
                _print_tuned(explorer.load_plan(out), format, flags, was_stopped=True)
            raise
    _print_tuned(plan, format, flags)


def _print_tuned(plan: "explorer.Plan", format: Format, flags: dict[str, Any], was_stopped: bool = False) -> None:
    from explorer.cli import output
    from explorer.report import tuning
    from explorer.report.text import printable, say

    notes = output.console(stderr=format != Format.TABLE)
    if format == Format.TABLE:
        tuning.print_plan(notes, plan.stored, plan.table)
    else:
        output.write_data(plan.table, format)
    say(notes, _convention(flags), "dim")
    for note in plan.notes:
        say(notes, note, "yellow")
    tuning.print_remarks(notes, plan.stored, was_stopped)
    tuning.print_saving(notes, plan.stored, plan.table)
    notes.print(printable(f"Plan: {plan.path}"), soft_wrap=True)


@with_flags({"only": SEARCH["only"], "cache": options.RUN["cache"]}, PROBLEM, CONVENTION, GPU)
def explain(
    shape: Annotated[str, typer.Argument(metavar="MxNxK", show_default=False)],
    batch: Annotated[int, typer.Option(metavar="N")] = 1,
    format: FormatFlag = Format.TABLE,
    **flags: Any,
) -> None:
    """Tell why one problem is slow, and measure what would make it faster."""
    from explorer.cli import output
    from explorer.cli.screen import progress_bar
    from explorer.report.text import say
    from explorer.report.tuning import print_explanation

    with progress_bar():
        found = explorer.explain(shape, batch, **given(flags))
    if format == Format.TABLE:
        print_explanation(output.console(), found)
    else:
        output.write_data(found.table, format)
    if flags["convention"] == "torch" or format != Format.TABLE:
        say(output.console(stderr=format != Format.TABLE), _convention(flags), "dim")


@with_flags(GPU)
def check(
    plan: PlanArgument,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Make it a plan for this machine, of the picks that hold.")
    ] = False,
    format: FormatFlag = Format.TABLE,
    **flags: Any,
) -> None:
    """Verify and time a plan again. Exits with 3 if a pick fails or the plan is stale."""
    from explorer.cli import output
    from explorer.cli.screen import progress_bar
    from explorer.report.text import counted, say
    from explorer.report.tuning import print_check

    with progress_bar():
        table = explorer.check_plan(plan, adopt=adopt, **given(flags))
    if format == Format.TABLE:
        print_check(output.console(table=True), table)
    else:
        output.write_data(table, format)
    if adopt:
        picks = counted(table.attrs["adopted"], "pick")
        kept = f"The plan now has the {picks} that held here; tune searches for the rest."
        say(output.console(stderr=format != Format.TABLE), f"{kept} What it was is in {table.attrs['earlier']}.")
        return
    if stale := table.attrs["stale"]:
        text = f"The plan was tuned elsewhere (this is {stale}), so it is not used: --adopt keeps what holds."
        say(output.console(stderr=format != Format.TABLE), text, "bold yellow")
    if stale or not table["verdict"].isin(["holds", "no gain"]).all():
        raise typer.Exit(REGRESSION)


def _convention(flags: dict[str, Any]) -> str:
    return f"Sizes were read in the {flags['convention'] or 'blas'} convention, and are shown in blas."
