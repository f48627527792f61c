"""The mark for a switch at which the output's bits change."""

import pandas as pd

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.maps import Floats
from explorer.report.figures.canvas import Sheet
from explorer.report.figures.legend import Entry
from explorer.report.figures.lines import distinct
from explorer.report.figures.palette import INK, PAPER


def changes(analysis: Analysis) -> pd.DataFrame:
    return analysis.switches[analysis.switches["bits_changed"].fillna(False)]


def mark(sheet: Sheet, x: Floats, y: Floats) -> None:
    if len(x):
        shown = distinct(x / 4, y / 4)
        sheet.axes.plot(x[shown], y[shown], "D", color=PAPER, markersize=5, mec=INK, mew=0.9)


def entries(analysis: Analysis) -> list[Entry]:
    checked = analysis.switches["bits_changed"].dropna()
    words = f"◇ bits change ({checked.sum():,} of {len(checked):,} switches checked)"
    return [Entry(words)] if len(checked) else []
