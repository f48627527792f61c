"""What every figure says above and below its picture."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from explorer.cliffs.analysis import Analysis
from explorer.model.measurements import LAUNCH_US
from explorer.report import glossary, sentences
from explorer.report.figures import fonts
from explorer.report.figures.canvas import MARGIN, NORMAL, WIDTH, Box, Sheet
from explorer.report.figures.maps.planes import count_planes
from explorer.report.figures.palette import INK, NOTICE

FLOOR = "The floor is the larger of FLOPs / peak rate and bytes / peak bandwidth."
IDEAL = f"The ideal is the floor plus {LAUNCH_US} µs for the launch. {FLOOR}"


def begin(analysis: Analysis, title: str, shown: int, maps: int = 0) -> Sheet:
    """Return a sheet with its title, whose measurements these are, and what it leaves out of the run's grids."""
    sheet, run = Sheet(title), analysis.run
    source = "" if run.replayed else f"{run.source}. "
    sheet.paragraph(f"{source}{sentences.subject(analysis)}. {sentences.convention(analysis)}", NORMAL)
    if run.replayed:
        notice(sheet, run.source)
    if not run.finished:
        notice(sheet, "The run is unfinished.")
    lines = sum(len(grid.axes) <= 1 for grid in run.spec.grids)
    if shown < (grids := lines if maps else len(run.spec.grids)):
        which = "those with the worst findings" if 0 < shown < lines else "this figure is for grids with one axis"
        notice(sheet, f"Showing {shown} of {grids:,} grids: {which}.")
    if 0 < maps < count_planes(analysis):
        notice(sheet, f"Showing {maps} of {count_planes(analysis):,} maps: those with the worst findings.")
    sheet.y += 0.12
    return sheet


def end(sheet: Sheet, notes: Sequence[str]) -> Figure:
    written = " | ".join(each.get_text() for each in sheet.axes.texts)
    if text := " ".join(filter(None, [*notes, glossary.families(written), fonts.note(written)])):
        sheet.y += 0.08
        sheet.paragraph(text)
    return sheet.finish()


def notice(sheet: Sheet, text: str) -> None:
    top = sheet.y + 0.06
    sheet.y = top + 0.04
    sheet.paragraph(text, NORMAL, INK)
    sheet.y += 0.04
    sheet.fill([(Box(MARGIN - 0.08, WIDTH - MARGIN, top, sheet.y), NOTICE)])
