"""The summary that a sweep prints: short enough to read in ten seconds."""

from collections import Counter
from collections.abc import Iterable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.findings import Finding
from explorer.report import sentences
from explorer.report.text import counted, multiple, printable

MOST_FINDINGS = 9
LEAST_FOR_EACH_GRID = 2
MOST_FAULTS = 5


def print_summary(console: Console, analysis: Analysis) -> None:
    print_heading(console, analysis)
    shown = _shown(analysis)
    for index, grid in enumerate(analysis.run.spec.grids):
        title = Text(printable(f"{grid.label}: " if grid.label else ""), style="bold")
        console.print()
        console.print(Text.assemble(title, printable(sentences.overview(analysis, index))))
        _print_findings(console, analysis, [finding for finding in shown if finding.grid == index])
    console.print()
    if hidden := len(analysis.findings) - len(shown):
        say(console, f"{counted(hidden, 'smaller finding')}: see explorer cliffs --all.", "dim")
    elif not analysis.findings and analysis.quality.timed:
        say(console, f"No cliff or step of {analysis.threshold:g}% or more among the timed points.")
    print_notes(console, analysis)


def print_heading(console: Console, analysis: Analysis) -> None:
    say(console, analysis.run.source, "bold yellow" if analysis.replayed else "bold")
    say(console, f"{sentences.subject(analysis)}. {sentences.convention(analysis)}")
    say(console, sentences.coverage(analysis), "dim")


def print_notes(console: Console, analysis: Analysis) -> None:
    faults = analysis.quality.faults
    for fault in faults[:MOST_FAULTS]:
        say(console, fault, "bold red")
    if len(faults) > MOST_FAULTS:
        say(console, f"And {len(faults) - MOST_FAULTS} more such faults.", "bold red")
    for warning in analysis.quality.warnings:
        say(console, warning, "yellow")


def say(console: Console, text: str, style: str = "") -> None:
    console.print(Text(printable(text), style=style))


def _shown(analysis: Analysis) -> list[Finding]:
    """Each grid's worst, and then the worst of the rest."""
    seen, ranks = Counter[int](), []
    for finding in analysis.findings:
        ranks.append(seen[finding.grid])
        seen[finding.grid] += 1
    spare = MOST_FINDINGS - sum(rank < LEAST_FOR_EACH_GRID for rank in ranks)
    extra = [index for index, rank in enumerate(ranks) if rank >= LEAST_FOR_EACH_GRID][: max(spare, 0)]
    return [
        each for index, each in enumerate(analysis.findings) if ranks[index] < LEAST_FOR_EACH_GRID or index in extra
    ]


def _print_findings(console: Console, analysis: Analysis, findings: Iterable[Finding]) -> None:
    table = Table.grid(padding=(0, 1))
    table.add_column(justify="right", width=7)
    table.add_column(overflow="fold")
    for finding in findings:
        ratio = finding.worst["ratio"]
        mark = (
            ""
            if ratio != ratio
            else ("↕" if finding.spans else "↑" if ratio > 1 else "↓") + multiple(max(ratio, 1 / ratio))
        )
        style = "bold red" if finding.factor >= 1.5 else "yellow"
        table.add_row(Text(mark, style=style), Text(printable(sentences.sentence(analysis, finding))))
    if table.row_count:
        console.print(table)
