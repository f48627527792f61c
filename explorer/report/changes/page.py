"""The page of a comparison: verdicts, the heatmap, points, switches and what differs."""

import base64

from explorer.cliffs.compare.comparison import Comparison
from explorer.cliffs.compare.fates import WENT
from explorer.cliffs.compare.verdicts import REGRESSIONS
from explorer.cliffs.points import LEADING
from explorer.report import sentences
from explorer.report.changes import words
from explorer.report.glossary import families
from explorer.report.page.parts import Note, Page, Picture, Section, Statement, columns, rows_left_out

MAX_POINTS = 12
_POINT_COLUMNS = {
    **{name: name for name in (*LEADING, "verdict", "ratio")},
    "us_a": "µs in A",
    "us_b": "µs in B",
    "count": "count",
    "lost_us": "µs lost",
    "kernel_a": "kernel in A",
    "kernel_b": "kernel in B",
    "launch_change": "launch",
    "reason": "reason",
    "label": "sweep",
}
_CLIFF_COLUMNS = {
    "label": "sweep",
    **{name: name for name in ("axis", "before", "after", "fate")},
    "factor_a": "jump in A",
    "factor_b": "jump in B",
}


def comparison_page(comparison: Comparison, png: bytes, curves_png: bytes) -> Page:
    points, switches, labels = comparison.points, comparison.switches, comparison.labels
    picture = Picture(base64.b64encode(png).decode(), f"Time in B over time in A. {words.verdict_counts(comparison)}")
    order = Note("The gravest verdict first, then by count × time lost; a heading sorts by its column.")
    sections = [
        _verdicts(comparison),
        *([_before_and_after(comparison, curves_png)] if curves_png else []),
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


def _before_and_after(comparison: Comparison, png: bytes) -> Section:
    text = words.cliffs(comparison.cliffs) or "Neither run has a cliff."
    picture = Picture(base64.b64encode(png).decode(), f"Time and kernel along each axis, in A and in B. {text}")
    left = comparison.cliffs[comparison.cliffs["fate"] != WENT]
    table = columns(left, {}, _CLIFF_COLUMNS) if len(left) else ()
    return Section(
        "curves",
        "Before and after",
        [Note(text, "plain"), *rows_left_out(left, "explorer.compare_runs(a, b).cliffs")],
        pictures=[picture],
        table=table,
    )


def _verdicts(comparison: Comparison) -> Section:
    notes = [Note(words.verdict_counts(comparison), "plain" if comparison.regressions.empty else "fault")]
    notes += [Note(text, "plain") for text in (words.total(comparison), words.kernels(comparison)) if text]
    notes += [Note(warning, "warning") for warning in words.warnings(comparison)]
    statements = [
        Statement(
            f"{words.point(row)}; {words.point_kernels(comparison, row)}",
            mark=words.mark(row) or "–",
            severe=row["verdict"] in REGRESSIONS,
            label=row["verdict"],
        )
        for row in words.worst(comparison, MAX_POINTS)
    ]
    return Section("verdicts", "Verdicts", notes, statements)
