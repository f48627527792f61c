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
    from explorer.apply.outcome import CallStats

MAX_MISSES = 3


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
    problems = done.problems or []
    is_all_stale = done.was_stale and not any(each.served for each in problems)  # the interposer has said so
    lines = [] if done.problems is None or is_all_stale or not (problems or done.is_complete) else _summary(problems)
    if not done.was_stale and any(each.missed and each.can_be_tuned for each in problems):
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


def _summary(problems: list["CallStats"]) -> list[str]:
    calls, served, timed, missed = (
        sum(getattr(x, name) for x in problems) for name in ("calls", "served", "timed", "missed")
    )
    if not calls:
        return ["The program made no GEMM call to cuBLAS as a shared library."]
    first = f"The plan served {served:,} of {counted(calls, 'GEMM call')}"
    if timed:
        which = "they save" if timed == served else f"the {timed:,} at a batch count that was tuned save"
        first += f"; as tuning measured, {which} {durations(sum(each.saved_us for each in problems))}"
    if kept := calls - served - missed:
        first += f". For {kept:,}, tuning kept the default"
    lines, misses = [f"{first}."], sorted((each for each in problems if each.missed), key=_cost, reverse=True)
    for each in misses[:MAX_MISSES]:
        lines.append(f"  {counted(each.missed, 'call')} missed{_what(each)}: {each.reason}.")
    if rest := misses[MAX_MISSES:]:
        lines.append(
            f"  And {counted(sum(each.missed for each in rest), 'call')} of {counted(len(rest), 'other problem')}."
        )
    return lines


def _cost(stats: "CallStats") -> float:
    return stats.missed * (rough_us(stats.problem) if stats.problem else 2)


def _what(stats: "CallStats") -> str:
    site = f" at {next(iter(stats.sites))}" if stats.sites else ""
    return f", {stats.problem.title}{site}" if stats.problem else site
