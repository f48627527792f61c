"""The command that runs an unchanged program under a plan."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

import explorer
from explorer.report.text import counted, durations, printable, shell_line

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
        tell=tell,
    )
    problems = done.problems or []
    is_all_stale = done.was_stale and not any(each.served for each in problems)  # the interposer has said so
    lines = [] if done.problems is None or is_all_stale or not (problems or done.is_complete) else _summary(problems)
    if not done.was_stale and any(each.unreached for each in problems):
        lines.append("The same tune command with a larger --budget goes on with what it did not reach.")
    if not done.was_stale and any(each.missed > each.unreached and each.can_be_tuned for each in problems):
        if misses is None:
            lines.append("--misses DIR records what is not in the plan, for explorer tune.")
        else:
            lines.append(f"To add them: {shell_line(['explorer', 'tune', '--out', plan, '--', misses])}")
    for line in (*lines, *done.notes):
        tell(line)
    raise ProgramEnded(done.status)


def tell(line: str) -> None:
    with suppress(OSError):  # the terminal may have hung up
        print(f"explorer: {printable(line)}", file=sys.stderr, flush=True)


def _summary(problems: list["CallStats"]) -> list[str]:
    calls, served, timed, missed, unreached = (
        sum(getattr(x, name) for x in problems) for name in ("calls", "served", "timed", "missed", "unreached")
    )
    if not calls:
        return ["The program made no GEMM call to cuBLAS as a shared library."]
    counts = {
        "kept the default on purpose": calls - served - missed,
        "not reached by the budget": unreached,
        "not in the plan or not servable": missed - unreached,
    }
    others = "".join(f"; {count:,} {what}" for what, count in counts.items() if count)
    lines = [f"The plan served {served:,} of {counted(calls, 'GEMM call')}{others}."]
    if timed:
        which = "they save" if timed == served else f"the {timed:,} at a batch count that was tuned save"
        saved = durations(sum(each.saved_us for each in problems))
        lines.append(f"Tuning predicts that {which} {saved} of GEMM time; explorer bench measures the program's gain.")
    misses = sorted((each for each in problems if each.missed), key=lambda x: x.missed * x.default_us, reverse=True)
    for each in misses[:MAX_MISSES]:
        lines.append(f"  {counted(each.missed, 'call')} missed{_what(each)}: {each.reason}.")
    if rest := misses[MAX_MISSES:]:
        lines.append(
            f"  And {counted(sum(each.missed for each in rest), 'call')} of {counted(len(rest), 'other problem')}."
        )
    return lines


def _what(stats: "CallStats") -> str:
    site = f" at {next(iter(stats.sites))}" if stats.sites else ""
    return f", {stats.problem.title}{site}" if stats.problem else site
