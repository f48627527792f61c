"""What is marked on a map: cliffs, the worst findings and changes of bits."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from explorer.cliffs.findings import BAND, Finding
from explorer.cliffs.switches import STEP
from explorer.report.figures.canvas import Sheet
from explorer.report.figures.legend import Entry
from explorer.report.figures.lines import distinct
from explorer.report.figures.maps.facets import Facet
from explorer.report.figures.palette import CLIFF, INK, PAPER
from explorer.report.figures.scale import value_label
from explorer.report.figures.strips import draw_badge, draw_bits
from explorer.report.text import multiple

MOST = 8
REACH, CLEAR = 0.24, 0.21  # from a place to its badge, and between badges
RING = 8  # pixels; cliffs nearer than this share one


def mark_bits(sheet: Sheet, facet: Facet) -> None:
    rows = facet.plane.analysis.switches
    draw_bits(sheet, *facet.between(facet.plane.own(rows[rows["bits_changed"].fillna(False)])))


def mark_cliffs(sheet: Sheet, facet: Facet) -> None:
    x, y = facet.between(facet.plane.own(facet.plane.analysis.cliffs))
    shown = distinct(x / RING, y / RING)
    for colour, width in ((PAPER, 2.6), (CLIFF, 1.3)):
        sheet.axes.plot(x[shown], y[shown], "o", markersize=8, markerfacecolor="none", mec=colour, mew=width)


def number_worst(sheet: Sheet, facets: Sequence[Facet]) -> list[Entry]:
    """Number the worst findings on their maps, and return what each number stands for."""
    found = [(each, facet) for facet in facets for each in facet.plane.findings if each.factor > 1]
    taken: list[tuple[float, float]] = []
    entries: list[Entry] = []
    for finding, facet in sorted(found, key=lambda pair: -pair[0].factor)[:MOST]:
        x, y = (float(each[0]) for each in facet.between(pd.DataFrame([finding.worst])))
        if place := _free_place(facet, x, y, taken):
            taken.append(place)
            sheet.rules([((x, y), place)], INK)
            draw_badge(sheet, *place, str(len(taken)))
            entries.append(Entry(f"{len(taken)}: {_words(facet, finding)}"))
    return entries


def _free_place(facet: Facet, x: float, y: float, taken: Sequence[tuple[float, float]]) -> tuple[float, float] | None:
    box, angles = facet.box, np.radians([45, 135, 315, 225, 90, 270, 0, 180])
    around = ((x + far * math.cos(a), y - far * math.sin(a)) for far in (REACH, 2 * REACH) for a in angles)
    inside = ((x, y) for x, y in around if min(x - box.left, box.right - x, y - box.top, box.bottom - y) > 0.1)
    return next((at for at in inside if all(math.dist(at, other) > CLEAR for other in taken)), None)


def _words(facet: Facet, finding: Finding) -> str:
    row = finding.worst
    places = []
    for name, value in facet.plane.grid.coordinates(row["point_after"]).items():
        before = f"{value_label(name, row['before'])}→" if name == row["axis"] else ""
        places.append(f"{name} {before}{value_label(name, value)}")
    effect = f"{multiple(finding.factor)} {'slower' if row['ratio'] > 1 else 'faster'}"
    return f"{effect}, {', '.join(places)}" + (f" ({finding.kind})" if finding.kind in (BAND, STEP) else "")
