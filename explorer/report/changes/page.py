"""The page of a comparison: verdicts, the heatmap, points, switches and what differs."""

from explorer.cliffs.compare.comparison import Comparison
from explorer.cliffs.compare.verdicts import FASTER, REGRESSIONS
from explorer.cliffs.points import LEADING
from explorer.report import sentences
from explorer.report.changes import words
from explorer.report.glossary import families
from explorer.report.page.parts import Note, Page, Picture, Section, Statement, columns, rows_left_out

MAX_POINTS = 12
_POINT_COLUMNS = {
    **{name: name for name in (*LEADING, "verdict", "ratio", "us_a", "us_b", "count")},
    "lost_us": "µs lost",
    **{name: name for name in ("kernel_a", "kernel_b")},
    "launch_change": "launch",
    **{name: name for name in ("reason", "label")},
}
_CLIFF_COLUMNS = {"where": "where", "fate": "fate", "count": "cliffs", "factor_a": "factor_a", "factor_b": "factor_b"}
_FATES = (
    "A cliff went only if B timed both of its points and has no jump there; without those times it is unknown. "
    "A row stands for a band, or for one place on all lines of a map, and has the deepest jump."
)


def comparison_page(comparison: Comparison, png: bytes, curves_png: bytes = b"") -> Page:
    points, switches, labels = comparison.points, comparison.switches, comparison.labels
    picture = Picture(png, f"Time in B over time in A. {words.verdict_counts(comparison)}")
    order = Note("The gravest verdict first, then by count × time lost; a heading sorts by its column.")
    sections = [
        _verdicts(comparison),
        *([_cliffs(comparison, curves_png)] if comparison.grids else []),
        Section("ratio", "Ratio of times", pictures=[picture]),
        Section("points", "Points", [order, *rows_left_out(points)], table=columns(points, labels, _POINT_COLUMNS)),
    ]
    if text := words.switches(comparison):
        notes = [Note(text, "plain"), *rows_left_out(switches, "explorer.compare_runs(a, b).switches")]
        sections.append(Section("switches", "Switches", notes, table=columns(switches, labels)))
    if len(comparison.differences):
        table = columns(comparison.differences, {}, {"name": "what", "a": "A", "b": "B"})
        sections.append(Section("differences", "What differs", table=table))
    kernels = families(" | ".join(labels.values()))
    return Page(
        title=f"Comparison: {sentences.subject(comparison.a)}",
        sources=[
            Note(words.gate(comparison), "fault" if len(comparison.regressions) or comparison.shortfall else "plain"),
            *(Note(source, "replay" if replayed else "plain") for source, replayed in words.sources(comparison)),
        ],
        notes=[Note(f"{words.differences(comparison)} Sizes are cuBLAS's m×n×k. {kernels}".strip())],
        sections=sections,
    )


def _cliffs(comparison: Comparison, png: bytes) -> Section:
    text, rows = " ".join(words.cliffs(comparison)), comparison.folded_cliffs
    pictures = [Picture(png, f"Time and kernel along each axis, in A and in B. {text}")] if png else []
    notes = [Note(text, "plain"), Note(_FATES), *rows_left_out(rows, "explorer.compare_runs(a, b).cliffs")]
    return Section("cliffs", "Cliffs", notes, pictures=pictures, table=columns(rows, {}, _CLIFF_COLUMNS))


def _verdicts(comparison: Comparison) -> Section:
    notes = [Note(words.verdict_counts(comparison), "plain" if comparison.regressions.empty else "fault")]
    notes += [Note(text, "plain") for text in (words.total(comparison), words.kernels(comparison)) if text]
    notes += [Note(warning, "warning") for warning in words.warnings(comparison)]
    statements = [
        Statement(
            f"{words.point(row)}; {words.point_kernels(comparison, row)}",
            mark=words.mark(row) or "–",
            tone="severe" if row["verdict"] in REGRESSIONS else "gain" if row["verdict"] == FASTER else "",
            label=row["verdict"],
        )
        for row in words.worst(comparison, MAX_POINTS)
    ]
    if statements:
        notes.append(Note(words.ORDER))
    return Section("verdicts", "Verdicts", notes, statements)
