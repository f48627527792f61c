"""The page of one run: findings, its own table, maps, cliffs and environment."""

from dataclasses import asdict

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.findings import Finding
from explorer.cliffs.points import LEADING, x_ideal
from explorer.model.problem import SIZES
from explorer.report import glossary, sentences
from explorer.report.advice import advice
from explorer.report.commands import cliffs_command, remeasure
from explorer.report.figures.canvas import theme
from explorer.report.figures.charts import charts
from explorer.report.figures.saving import png_of
from explorer.report.page import parts
from explorer.report.page.atlas import Atlas
from explorer.report.page.parts import MAX_ROWS, Cell, Column, Note, Page, Section, Statement, columns, rows_left_out
from explorer.report.results import result_of
from explorer.report.text import counted

MAX_FINDINGS = 12
MAX_FAULTS = 20
MAX_OVERVIEWS = 6
_CLIFF_COLUMNS = (
    *("where", "factor", "us_before", "us_after", "ratio", "kernel_before", "kernel_after", "verdict", "cause"),
    *SIZES,
)


def run_page(analysis: Analysis) -> Page:
    spec, atlas = analysis.run.spec, Atlas(analysis)
    sections = [_findings(analysis, atlas), _next(analysis), results_section(analysis), atlas.section()]
    sections += [_cliffs(analysis, atlas), _environment(analysis)]
    notes = [f"{sentences.coverage(analysis)} {sentences.convention(analysis)}", _terms(analysis)]
    return Page(
        title=": ".join(filter(None, [spec.name, sentences.subject(analysis)])),
        sources=[Note(analysis.run.source, "replay" if analysis.replayed else "plain")],
        notes=[Note(text) for text in notes if text and spec.grids],
        sections=[section for section in sections if section],
    )


def _terms(analysis: Analysis) -> str:
    ideal = glossary.IDEAL if analysis.points["floor_us"].notna().any() else ""
    return f"{ideal} {glossary.families(' | '.join(analysis.labels.values()))}".strip()


def _findings(analysis: Analysis, atlas: Atlas) -> Section | None:
    grids, faults, findings = analysis.run.spec.grids, analysis.quality.faults, analysis.findings
    notes = [Note(fault, "fault") for fault in faults[:MAX_FAULTS]]
    if len(faults) > MAX_FAULTS:
        notes.append(Note(f"And {len(faults) - MAX_FAULTS:,} more such faults.", "fault"))
    notes += [Note(warning, "warning") for warning in analysis.quality.warnings]
    if len(grids) <= MAX_OVERVIEWS:
        overviews = ([grid.label, sentences.overview(analysis, index)] for index, grid in enumerate(grids))
        notes += [Note(": ".join(filter(None, words)), "plain") for words in overviews]
    if len(findings) > MAX_FINDINGS:
        notes.append(Note(f"The worst {MAX_FINDINGS} of {counted(len(findings), 'finding')}:"))
    elif not findings and analysis.quality.timed and any(grid.axes for grid in grids):
        notes.append(Note(f"No cliff or step of {analysis.threshold:g}% or more among the timed points.", "plain"))
    statements = [_statement(analysis, atlas, finding) for finding in findings[:MAX_FINDINGS]]
    return Section("findings", "Findings", notes, statements) if notes or statements else None


def _next(analysis: Analysis) -> Section | None:
    advised = advice(analysis)
    return advised and Section("next", "What next", [Note(advised.text, "plain")], commands=advised.commands)


def _statement(analysis: Analysis, atlas: Atlas, finding: Finding) -> Statement:
    return Statement(
        sentences.sentence(analysis, finding),
        mark=sentences.mark(finding, " ") or "band",
        tone="severe" if sentences.is_severe(finding) else "",
        label=analysis.run.spec.grids[finding.grid].label,
        place=atlas.place(finding.worst, finding.spans),
    )


def results_section(analysis: Analysis) -> Section | None:
    """Return the run's own table with its chart, or else the points of a run that has lone problems."""
    if result := result_of(analysis):
        with theme():
            pictures = [parts.Picture(png_of(x), result.title) for x in charts(analysis, result.chart).values()]
        notes = [*map(Note, result.notes), *(Note(x, "warning") for x in result.warnings), *rows_left_out(result.table)]
        table = columns(result.table, analysis.labels)
        return Section(result.chart, result.title, notes, pictures=pictures, table=table)
    points = analysis.points
    if points.empty or all(grid.axes for grid in analysis.run.spec.grids):
        return None
    names = {x: x for x in ("label", *LEADING, "kernel", "us", "tflops", "gbps", "x_ideal", "status", "reason")}
    if analysis.run.spec.kind == "workload":
        points = analysis.workload.assign(share=100 * analysis.workload["share"])
        names = {"label": "", "share": "% of time", "count": "count"} | names | {"label": "name"}
    table = columns(points.assign(x_ideal=x_ideal(points)), analysis.labels, names)
    return Section("points", "Timed points", rows_left_out(points), table=table)


def _cliffs(analysis: Analysis, atlas: Atlas) -> Section | None:
    cliffs = analysis.cliffs
    if cliffs.empty:
        return None
    rows = [{str(name): value for name, value in row.items()} for row in cliffs.head(MAX_ROWS).to_dict("records")]
    commands = [Cell(remeasure(analysis, row), command=True, place=atlas.place(row)) for row in rows]
    about = (
        f"{counted(len(cliffs), 'jump')} of {analysis.threshold:g}% or more, worst first; a heading sorts by its "
        "column. Sizes are those after the jump. The time ratio is after over before, and the jump is the part of it "
        "that the change in work does not explain."
    )
    names = {name: name for name in (*_CLIFF_COLUMNS, *analysis.run.spec.option_axes)}
    where = [", ".join(filter(None, [x["label"], f"{x['axis']} {x['before']} → {x['after']}"])) for x in rows]
    shown = cliffs.head(MAX_ROWS).assign(where=where)
    notes = [Note(about), *rows_left_out(cliffs, cliffs_command(analysis, "--format", "csv"))]
    table = [*columns(shown, analysis.labels, names), Column("measure again", False, commands)]
    return Section("cliffs", "Cliffs and steps", notes, table=table)


def _environment(analysis: Analysis) -> Section:
    facts = [
        (name.replace("_", " "), ("yes" if value else "no") if isinstance(value, bool) else str(value))
        for name, value in asdict(analysis.environment).items()
        if value or value is False
    ]
    return Section("environment", "Environment", facts=facts)
