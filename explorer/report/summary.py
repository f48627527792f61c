"""The summary that a sweep prints: short enough to read in ten seconds."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pandas as pd
from rich.console import Console
from rich.text import Text

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.findings import Finding
from explorer.model.kernels import signature_labels
from explorer.report import glossary, inputs, results, sentences
from explorer.report.advice import advice
from explorer.report.commands import cliffs_command
from explorer.report.tables import print_table, without_blank_columns
from explorer.report.text import counted, printable, say, wrapped

MAX_FINDINGS = 5
MAX_FAULTS = 5
MAX_GRIDS = 24


def print_summary(console: Console, analysis: Analysis, whole: bool = False) -> None:
    """Print a run's summary. `whole` gives every finding, however long that gets."""
    print_heading(console, analysis)
    with explained(console):
        console.print()
        _print_results(console, analysis, whole)
        print_notes(console, analysis)
        if advised := advice(analysis):
            say(console, advised.text)
            for command in advised.commands:
                console.print(f"  {printable(command)}", style="bold", markup=False, soft_wrap=True)


@contextmanager
def explained(console: Console) -> Iterator[None]:
    """Hold back what is printed, to explain its terms first."""
    with console.capture() as captured:
        yield
    text = Text.from_ansi(captured.get().removesuffix("\n"))
    if terms := glossary.terms(text.plain):
        say(console, terms, "dim")
    console.print(text, soft_wrap=True)


def _print_results(console: Console, analysis: Analysis, whole: bool) -> None:
    if analysis.run.spec.kind == "workload" and not analysis.points.empty:
        inputs.print_workload(console, analysis)
    elif result := results.result_of(analysis):
        _print_result(console, result)
    else:
        _print_grids(console, analysis, whole)
    for text in results.extras(analysis):
        say(console, text)


def _print_result(console: Console, result: results.Result) -> None:
    table = result.table if result.brief is None else result.table.loc[result.brief]
    kernels = table.filter(like="kernel")
    labels = signature_labels(x for name in kernels for x in kernels[name].dropna())
    table = without_blank_columns(table.replace(dict.fromkeys(kernels, labels)))
    # As many sizes to a table of rates as the terminal has room for.
    widths = pd.Series([max(len(name), 6) + 2 for name in table.columns[1:]], table.columns[1:])
    room = console.width - table.iloc[:, 0].astype(str).str.len().max() - 2 - widths.max()
    for _, part in widths.groupby(widths.cumsum() // max(room, 1) * (result.chart == "rates")):
        print_table(console, table[[table.columns[0], *part.index]])
    if len(table) < len(result.table):
        say(console, f"These are {len(table)} of {len(result.table):,} rows; --format csv gives all.", "dim")
    for note in result.notes:
        say(console, note, "dim")
    for warning in result.warnings:
        say(console, warning, "yellow")


def _print_grids(console: Console, analysis: Analysis, whole: bool) -> None:
    """Print the grids. Of very many, print those with the worst findings."""
    grids = analysis.run.spec.grids
    worst_first = dict.fromkeys([*(finding.grid for finding in analysis.findings), *range(len(grids))])
    told = sorted(list(worst_first)[: None if whole else MAX_GRIDS])
    shown = analysis.findings if whole else [finding for finding in _shown(analysis) if finding.grid in told]
    for index in told:
        title = Text(printable(f"{grids[index].label}: " if grids[index].label else ""), style="bold")
        overview = Text.assemble(title, printable(sentences.overview(analysis, index)))
        console.print(Text("\n").join(wrapped(console, overview, console.width)))
        findings = [finding for finding in shown if finding.grid == index]
        _print_findings(console, analysis, findings)
        if findings or index == told[-1]:
            console.print()
    if not analysis.findings and analysis.quality.timed and any(grid.axes for grid in grids):
        say(console, f"No cliff or step of {analysis.threshold:g}% or more among the timed points.")
    left_out = {"smaller finding": len(analysis.findings) - len(shown), "more combination": len(grids) - len(told)}
    if more := [counted(count, noun) for noun, count in left_out.items() if count]:
        _suggest(console, " and ".join(more), cliffs_command(analysis))
    elif whole and len(analysis.switches):
        _suggest(console, "Every switch and step", cliffs_command(analysis, "--all"))


def _suggest(console: Console, what: str, command: str) -> None:
    """Print a command on one line however long, so that it can be pasted."""
    console.print(printable(f"{what}: {command}"), style="dim", markup=False, soft_wrap=True)


def print_heading(console: Console, analysis: Analysis) -> None:
    say(console, analysis.run.source, "bold yellow" if analysis.replayed else "bold")
    if analysis.run.spec.grids:
        say(console, f"{sentences.subject(analysis)}. {sentences.convention(analysis)}")
        say(console, sentences.coverage(analysis), "dim")


def print_notes(console: Console, analysis: Analysis) -> None:
    faults = analysis.quality.faults
    for fault in faults[:MAX_FAULTS]:
        say(console, fault, "bold red")
    if len(faults) > MAX_FAULTS:
        say(console, f"And {len(faults) - MAX_FAULTS} more such faults.", "bold red")
    for warning in (*analysis.notes, *analysis.quality.warnings):
        say(console, warning, "yellow")


def _shown(analysis: Analysis) -> list[Finding]:
    """Return each grid's worst, and then the worst of the rest."""
    firsts = {*{finding.grid: at for at, finding in reversed(list(enumerate(analysis.findings)))}.values()}
    rest = [at for at in range(len(analysis.findings)) if at not in firsts][: max(MAX_FINDINGS - len(firsts), 0)]
    return [analysis.findings[at] for at in sorted([*firsts, *rest])]


def _print_findings(console: Console, analysis: Analysis, findings: Iterable[Finding]) -> None:
    for finding in findings:
        mark = (f"{sentences.mark(finding):>7} ", "bold red" if sentences.is_severe(finding) else "yellow")
        lines = wrapped(console, Text(printable(sentences.sentence(analysis, finding))), console.width - 8)
        console.print(Text.assemble(mark, Text("\n" + " " * 8).join(lines)), soft_wrap=True)
