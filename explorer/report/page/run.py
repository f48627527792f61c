"""The page of one run: findings, its own table, maps, cliffs and environment."""

from dataclasses import asdict

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.findings import Finding
from explorer.model.problem import SIZES
from explorer.report import sentences
from explorer.report.commands import remeasure
from explorer.report.page.atlas import Atlas
from explorer.report.page.parts import MOST_ROWS, Cell, Column, Note, Page, Section, Statement, columns, rows_left_out
from explorer.report.page.results import results_section
from explorer.report.text import counted

MOST_FINDINGS = 12
MOST_FAULTS = 20
MOST_OVERVIEWS = 6
_CLIFF_COLUMNS = {
    "label": "sweep",
    **{name: name for name in (*SIZES, "axis", "before", "after")},
    "kernel_before": "kernel before",
    "kernel_after": "kernel after",
    "us_before": "µs before",
    "us_after": "µs after",
    **{name: name for name in ("ratio", "factor", "verdict", "cause")},
}


def run_page(analysis: Analysis) -> Page:
    spec, atlas = analysis.run.spec, Atlas(analysis)
    sections = [
        _findings(analysis, atlas),
        results_section(analysis),
        atlas.section(),
        _cliffs(analysis, atlas),
        _environment(analysis),
    ]
    return Page(
        title=": ".join(filter(None, [spec.name, sentences.subject(analysis)])),
        sources=[Note(analysis.run.source, "replay" if analysis.replayed else "plain")],
        notes=[Note(f"{sentences.coverage(analysis)} {sentences.convention(analysis)}")] if spec.grids else [],
        sections=[section for section in sections if section],
    )


def _findings(analysis: Analysis, atlas: Atlas) -> Section | None:
    grids, faults, findings = analysis.run.spec.grids, analysis.quality.faults, analysis.findings
    notes = [Note(fault, "fault") for fault in faults[:MOST_FAULTS]]
    if len(faults) > MOST_FAULTS:
        notes.append(Note(f"And {len(faults) - MOST_FAULTS:,} more such faults.", "fault"))
    notes += [Note(warning, "warning") for warning in analysis.quality.warnings]
    if len(grids) <= MOST_OVERVIEWS:
        overviews = ([grid.label, sentences.overview(analysis, index)] for index, grid in enumerate(grids))
        notes += [Note(": ".join(filter(None, words)), "plain") for words in overviews]
    if len(findings) > MOST_FINDINGS:
        notes.append(Note(f"The worst {MOST_FINDINGS} of {counted(len(findings), 'finding')}:"))
    elif not findings and analysis.quality.timed and any(grid.axes for grid in grids):
        notes.append(Note(f"No cliff or step of {analysis.threshold:g}% or more among the timed points.", "plain"))
    statements = [_statement(analysis, atlas, finding) for finding in findings[:MOST_FINDINGS]]
    return Section("findings", "Findings", notes, statements) if notes or statements else None


def _statement(analysis: Analysis, atlas: Atlas, finding: Finding) -> Statement:
    return Statement(
        sentences.sentence(analysis, finding),
        mark=sentences.mark(finding, " ") or "band",
        severe=sentences.is_severe(finding),
        label=analysis.run.spec.grids[finding.grid].label,
        place=atlas.place(finding.grid, finding.worst["point_after"]),
    )


def _cliffs(analysis: Analysis, atlas: Atlas) -> Section | None:
    cliffs = analysis.cliffs
    if cliffs.empty:
        return None
    rows = [{str(name): value for name, value in row.items()} for row in cliffs.head(MOST_ROWS).to_dict("records")]
    commands = [
        Cell(remeasure(analysis.run, row), command=True, place=atlas.place(row["grid"], row["point_after"]))
        for row in rows
    ]
    about = (
        f"{counted(len(cliffs), 'jump')} of {analysis.threshold:g}% or more, worst first; a heading sorts by its "
        "column. Sizes are those after the jump. Ratio is time after over time before, and factor is the part of it "
        "that the change in work does not explain."
    )
    names = _CLIFF_COLUMNS | {name: name for name in analysis.run.spec.option_axes}
    return Section(
        "cliffs",
        "Cliffs and steps",
        [Note(about), *rows_left_out(cliffs, "explorer cliffs --format csv")],
        table=[*columns(cliffs, analysis.labels, names), Column("measure again", False, commands)],
    )


def _environment(analysis: Analysis) -> Section:
    facts = [
        (name.replace("_", " "), ("yes" if value else "no") if isinstance(value, bool) else str(value))
        for name, value in asdict(analysis.environment).items()
        if value or value is False
    ]
    return Section("environment", "Environment", facts=facts)
