"""The summary that `compare` prints."""

from rich.console import Console

from explorer.cliffs.compare.comparison import Comparison
from explorer.cliffs.compare.verdicts import REGRESSIONS
from explorer.report.changes import words
from explorer.report.glossary import families
from explorer.report.text import say

MAX_POINTS = 6
MAX_CLIFFS = 8
MAX_SWITCHES = 3


def print_comparison(console: Console, comparison: Comparison, points: bool = True) -> None:
    """Print a comparison. Without `points`, print only what goes with a table of them that stands elsewhere."""
    for source, replayed in words.sources(comparison):
        say(console, source, "bold yellow" if replayed else "bold")
    say(console, words.differences(comparison))
    console.print()
    say(console, words.verdict_counts(comparison), "bold" if comparison.regressions.empty else "bold red")
    for text in filter(None, [words.total(comparison), words.kernels(comparison), " ".join(words.cliffs(comparison))]):
        say(console, text)
    if points:
        for row in (rows := comparison.folded_cliffs).head(MAX_CLIFFS).to_dict("records"):
            say(console, f"{row['fate']:>8}  {words.cliff(row)}")
        if len(rows) > MAX_CLIFFS:
            say(console, f"The page that --out writes lists these and {len(rows) - MAX_CLIFFS:,} more.", "dim")
        _print_points(console, comparison)
        _print_switches(console, comparison)
    for warning in words.warnings(comparison):
        say(console, warning, "yellow")


def _print_points(console: Console, comparison: Comparison) -> None:
    if rows := words.worst(comparison, MAX_POINTS):
        console.print()
        for row in rows:
            style = "red" if row["verdict"] in REGRESSIONS else ""
            say(console, f"{row['verdict']:>8} {words.mark(row):>6}  {words.point(row)}", style)
            say(console, " " * 17 + words.point_kernels(comparison, row))
        kernels = families(" | ".join(words.point_kernels(comparison, row) for row in rows))
        say(console, f"{words.ORDER} {kernels}".strip(), "dim")
        say(console, "Sizes are cuBLAS's m×n×k. --format csv gives every point, with kernel names in full.", "dim")
        console.print()


def _print_switches(console: Console, comparison: Comparison) -> None:
    if text := words.switches(comparison):
        say(console, text)
    for row in comparison.switches.head(MAX_SWITCHES).to_dict("records"):
        say(console, "  " + words.switch(comparison, row))
