"""The command that runs an unchanged program under a plan."""

import shlex
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

import explorer
from explorer.model.workload import rough_us
from explorer.report.text import counted, durations, printable

if TYPE_CHECKING:
    from explorer.apply.outcome import Met

MOST_MISSES = 3


class ProgramEnded(Exception):
    """explorer is to end as the program did: with this status, or by minus this signal."""

    def __init__(self, status: int) -> None:
        self.status = status


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="Run as it is, without a shell.")],
    plan: Annotated[str, typer.Option(metavar="PLAN.json", show_default=False)],
    stats: Annotated[str | None, typer.Option(metavar="FILE", help="Write a JSON row for each problem met.")] = None,
    misses: Annotated[str | None, typer.Option(metavar="DIR", help="Record the calls that missed, for tune.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Let --stats and --misses replace files of another kind.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Do not start the program if the plan is stale.")] = False,
    serve_without_workspace: Annotated[
        bool, typer.Option("--serve-without-workspace", help="Serve calls that give no workspace too, as JAX's do.")
    ] = False,
) -> None:
    """Run a program so that its GEMMs get a plan's picks."""
    done = explorer.run_with_plan(
        plan,
        command,
        stats=stats,
        misses=misses,
        overwrite=overwrite,
        strict=strict,
        serve_without_workspace=serve_without_workspace,
        tell=_tell,
    )
    met = done.met or []
    is_all_stale = done.was_stale and not any(each.served for each in met)  # the interposer has said so
    lines = [] if done.met is None or is_all_stale or not (met or done.is_complete) else _summary(met)
    if not done.was_stale and any(each.missed and each.can_be_tuned for each in met):
        if misses is None:
            lines.append("--misses DIR records those for explorer tune.")
        else:
            lines.append(f"To add them: {shlex.join(['explorer', 'tune', '--out', plan, '--', misses])}")
    for line in (*lines, *done.notes):
        _tell(line)
    raise ProgramEnded(done.status)


def _tell(line: str) -> None:
    with suppress(OSError):  # the terminal may have hung up
        print(f"explorer: {printable(line)}", file=sys.stderr, flush=True)


def _summary(met: list["Met"]) -> list[str]:
    calls, served, weighed, missed = (
        sum(getattr(x, name) for x in met) for name in ("calls", "served", "weighed", "missed")
    )
    if not calls:
        return ["The program made no GEMM call to cuBLAS as a shared library."]
    first = f"The plan served {served:,} of {counted(calls, 'GEMM call')}"
    if weighed:
        which = "they save" if weighed == served else f"the {weighed:,} at a batch count that was tuned save"
        first += f"; as tuning measured, {which} {durations(sum(each.saved_us for each in met))}"
    if kept := calls - served - missed:
        first += f". For {kept:,}, tuning kept the default"
    lines, misses = [f"{first}."], sorted((each for each in met if each.missed), key=_cost, reverse=True)
    for each in misses[:MOST_MISSES]:
        lines.append(f"  {counted(each.missed, 'call')} missed{_what(each)}: {each.reason}.")
    if rest := misses[MOST_MISSES:]:
        lines.append(
            f"  And {counted(sum(each.missed for each in rest), 'call')} of {counted(len(rest), 'other problem')}."
        )
    return lines


def _cost(met: "Met") -> float:
    return met.missed * (rough_us(met.problem) if met.problem else 2)


def _what(met: "Met") -> str:
    site = f" at {next(iter(met.sites))}" if met.sites else ""
    return f", {met.problem.title}{site}" if met.problem else site
