"""The summary that a sweep prints: short enough to read in ten seconds."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.table import Table
from rich.text import Text

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.findings import Finding
from explorer.report import comparisons, glossary, inputs, sentences
from explorer.report.advice import advice
from explorer.report.commands import cliffs_command
from explorer.report.text import counted, printable, say, wrapped

MAX_FINDINGS = 5
MIN_FOR_EACH_GRID = 1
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
    spec = analysis.run.spec
    if not spec.grids:
        comparisons.print_peaks(console, analysis)
    elif spec.kind == "workload" and not analysis.points.empty:
        inputs.print_workload(console, analysis)
    elif spec.cap and not analysis.picks.empty:
        comparisons.print_picks(console, analysis)
    elif spec.kind == "dot" and not analysis.points.empty:
        comparisons.print_dot(console, analysis)
    elif spec.pivot and not analysis.points.empty:
        comparisons.print_pivot(console, analysis)
    else:
        _print_grids(console, analysis, whole)
    if spec.host:
        comparisons.print_host_costs(console, analysis)
    if spec.bits and (analysis.run.bits or not analysis.replayed):
        comparisons.print_bits(console, analysis)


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
    seen, ranks = Counter[int](), []
    for finding in analysis.findings:
        ranks.append(seen[finding.grid])
        seen[finding.grid] += 1
    spare = MAX_FINDINGS - sum(rank < MIN_FOR_EACH_GRID for rank in ranks)
    extra = [index for index, rank in enumerate(ranks) if rank >= MIN_FOR_EACH_GRID][: max(spare, 0)]
    return [each for index, each in enumerate(analysis.findings) if ranks[index] < MIN_FOR_EACH_GRID or index in extra]


def _print_findings(console: Console, analysis: Analysis, findings: Iterable[Finding]) -> None:
    table = Table.grid(padding=(0, 1))
    table.add_column(justify="right", width=7)
    table.add_column(overflow="fold")
    for finding in findings:
        mark = Text(sentences.mark(finding), style="bold red" if sentences.is_severe(finding) else "yellow")
        table.add_row(mark, Text(printable(sentences.sentence(analysis, finding))))
    if table.row_count:
        for line in console.render_lines(table, pad=False):  # a table pads its lines, which a pipe would keep
            text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
            text.rstrip()
            console.print(text)
