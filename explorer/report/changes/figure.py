"""The heatmap of B's time over A's, on A's grids: strips for lines, maps for planes, and bars for lone problems."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from explorer.cliffs.compare.comparison import Comparison
from explorer.cliffs.compare.verdicts import REGRESSIONS, SLOWER
from explorer.cliffs.maps import Floats
from explorer.report import sentences
from explorer.report.changes import words
from explorer.report.figures import frame, palette
from explorer.report.figures.canvas import MARGIN, NORMAL, WIDTH, Box, Sheet
from explorer.report.figures.heat import RATIO_COLOURS, Ratios
from explorer.report.figures.legend import Entry, draw_legend
from explorer.report.figures.lines import distinct, lines_of
from explorer.report.figures.maps.facets import Facet, draw_facets, rgb, show
from explorer.report.figures.maps.planes import count_planes, planes_of
from explorer.report.figures.maps.slowdown import spread_tiles
from explorer.report.figures.slowdown import fill_tiles, tile_edges
from explorer.report.figures.strips import MAX_STRIPS, Strip, draw_strips
from explorer.report.text import counted

MAX_BARS = 30
ROW = 0.24
GROUND = "#c9ccd1"  # darker than the middle of the scale, so that "same" differs from "not compared"


def draw_ratio(comparison: Comparison) -> Figure:
    a, points = comparison.a, comparison.points
    grids, scale = a.run.spec.grids, Ratios.of(points["ratio"])
    placed = points[points["grid_a"].notna()].astype({"grid_a": "int64", "point_a": "int64"})
    placed = placed.rename(columns={"grid_a": "grid", "point_a": "point"})
    lines = [line for line in lines_of(a, len(grids)) if grids[line.number].axes]
    rank = {grid: index for index, grid in enumerate(placed["grid"].unique())}
    gravest = sorted(lines, key=lambda line: rank.get(line.number, len(rank)))[:MAX_STRIPS]
    planes, lone = planes_of(a), placed[[not grids[number].axes for number in placed["grid"]]]

    sheet = begin(comparison, "What changed: time in B over time in A")
    sheet.paragraph(f"{sentences.subject(comparison.a)}. {words.differences(comparison)}", NORMAL)
    sheet.paragraph(f"{words.verdict_counts(comparison)} {words.total(comparison)}", NORMAL, palette.INK)
    sheet.y += 0.12
    if gravest:
        strips = sorted(gravest, key=lambda line: line.number)
        draw_strips(sheet, strips, partial(_paint_strip, placed, scale), findings=False)
    draw_facets(sheet, planes, partial(_paint_map, placed, scale))
    _bars(sheet, lone.head(MAX_BARS), scale)
    scale.draw_bar(sheet)
    tiled = bool(lines or planes)
    if tiled:
        draw_legend(sheet, [Entry("not compared", (GROUND,)), Entry("× wrong, failed or missing")])
    shown = {"line": (len(gravest), len(lines)), "map": (len(planes), count_planes(a))}
    shown["problem"] = (MAX_BARS, len(lone))
    notes = [f"Showing {some} of {counted(every, noun)}." for noun, (some, every) in shown.items() if some < every]
    tiles = "Each tile surrounds one compared point; where tiles share a pixel, the one that slowed most shows."
    return frame.end(sheet, [*notes, tiles * tiled])


def begin(comparison: Comparison, title: str) -> Sheet:
    """Return a sheet with its title, and whose measurements these are."""
    sheet = Sheet(title)
    for source, replayed in words.sources(comparison):
        if replayed:
            frame.notice(sheet, source)
        else:
            sheet.paragraph(source, NORMAL)
    return sheet


def _paint_strip(placed: pd.DataFrame, scale: Ratios, sheet: Sheet, strip: Strip) -> None:
    own = placed[placed["grid"] == strip.line.number]
    sheet.fill([(strip.box, GROUND)])
    if len(timed := own[own["ratio"].notna()].sort_values("point")):
        edges = tile_edges(strip, timed["point"].to_numpy())
        fill_tiles(sheet, strip.box, *edges, scale.share(timed["ratio"].to_numpy()), True, RATIO_COLOURS)
    x = strip.scale(strip.line.values[_broken(own)["point"].to_numpy()])
    x = x[(x > strip.box.left) & (x < strip.box.right)]
    _cross(sheet, x, np.full(len(x), strip.box.middle))


def _paint_map(placed: pd.DataFrame, scale: Ratios, sheet: Sheet, facet: Facet) -> None:
    own = facet.plane.own(placed, "point")
    timed = own[own["ratio"].notna()]
    shares = spread_tiles(facet, timed["point"].to_numpy(), scale.share(timed["ratio"].to_numpy()))
    image = rgb([GROUND])[np.zeros(shares.shape, np.uint8)]
    image[shares >= 0] = np.round(255 * RATIO_COLOURS(shares[shares >= 0])[:, :3])
    show(sheet, facet.box, image)
    _cross(sheet, *facet.places(_broken(own)["point"].to_numpy()))


def _bars(sheet: Sheet, rows: pd.DataFrame, scale: Ratios) -> None:
    middle, reach = WIDTH - MARGIN - 3.2, 3.4
    for row in rows.to_dict("records"):
        box = Box(middle, middle, sheet.y + 0.03, sheet.y + ROW - 0.03)
        sheet.text(MARGIN, box.middle, sheet.fit(words.point(row), middle - reach / 2 - MARGIN - 0.1))
        if not np.isnan(share := scale.share(np.array([row["ratio"]]))).any():
            left, right = sorted([middle, middle + (share[0] - 0.5) * reach])
            sheet.fill([(box._replace(left=left, right=right), RATIO_COLOURS(share)[0])])
        verdict = f"{row['verdict']} {words.mark(row)}"
        sheet.text(middle + reach / 2 + 0.1, box.middle, verdict, bold=row["verdict"] in REGRESSIONS)
        sheet.rules([((middle, sheet.y), (middle, sheet.y + ROW))])
        sheet.y += ROW
    sheet.y += 0.2 * bool(len(rows))


def _broken(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["verdict"].isin(REGRESSIONS) & (rows["verdict"] != SLOWER)]


def _cross(sheet: Sheet, x: Floats, y: Floats) -> None:
    shown = distinct(x / 8, y / 8)
    sheet.axes.plot(x[shown], y[shown], "x", color=palette.INK, markersize=5)
