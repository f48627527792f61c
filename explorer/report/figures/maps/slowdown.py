"""How slow, over two axes: a tile at each timed point, on a ground that shows the switches."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from explorer.cliffs.maps import NO_KERNEL, Floats
from explorer.model.grid import Indices
from explorer.report.figures import palette
from explorer.report.figures.canvas import Sheet
from explorer.report.figures.heat import Heat
from explorer.report.figures.legend import Entry, bits_entries, draw_legend
from explorer.report.figures.maps.facets import Facet, Groups, Image, draw_facets, edges, key_corner, rgb, show, tint
from explorer.report.figures.maps.marks import mark_bits, mark_cliffs, number_worst
from explorer.report.figures.maps.planes import Plane
from explorer.report.figures.maps.rulers import Ruler

TILE = 1 / 52  # of a map's longer side, at most


def draw_slowdown_maps(sheet: Sheet, planes: Sequence[Plane], heat: Heat | None) -> list[str]:
    """Draw the slowdown maps, and return the notes that they need."""
    analysis = planes[0].analysis
    facets = draw_facets(sheet, planes, partial(_paint, heat, Groups.of(analysis)))
    worst = number_worst(sheet, facets)
    bottom, (left, sheet.y) = sheet.y, key_corner(sheet, facets)
    if heat:
        heat.draw_bar(sheet, left)
    draw_legend(sheet, _entries(planes), left)
    if worst:
        sheet.text(left, sheet.y + 0.22, "The worst jumps", bold=True)
        sheet.y += 0.34
        draw_legend(sheet, worst, left)
    sheet.y = max(sheet.y, bottom)
    timed, size = sum(len(plane.timed) for plane in planes), sum(plane.points.size for plane in planes)
    note = f"{timed:,} of the {size:,} points mapped were timed; fainter lines part variants of one tile."
    return [note] if heat else []


def _entries(planes: Sequence[Plane]) -> list[Entry]:
    analysis = planes[0].analysis
    return [
        Entry("not timed", (palette.UNKNOWN,)),
        *[Entry("no kernel", (palette.NO_KERNEL,))] * any((plane.codes == NO_KERNEL).any() for plane in planes),
        Entry("— kernel switch"),
        *[Entry("○ cliff or step", ink=palette.CLIFF)] * bool(len(analysis.cliffs)),
        *bits_entries(analysis),
    ]


def _paint(heat: Heat | None, groups: Groups, sheet: Sheet, facet: Facet) -> None:
    image: Image = rgb([palette.UNKNOWN, palette.NO_KERNEL])[(facet.codes == NO_KERNEL).astype(np.uint8)]
    if heat and len(facet.plane.timed):
        timed = facet.plane.timed
        shares = spread_tiles(facet, timed["point"].to_numpy(), heat.share(heat.values(timed)))
        image[shares >= 0] = palette.slowness()(shares[shares >= 0], bytes=True)[:, :3]
    switches, tiles = edges(facet.codes), edges(groups.of_code[facet.codes])
    # The more switches there are, the fainter, or they would be all that one sees.
    strength = float(np.clip(0.04 / max(switches.mean(), 1e-9), 0.15, 0.8))
    tint(image, switches & ~tiles, palette.INK, strength * 0.3)
    tint(image, tiles, palette.INK, strength)
    show(sheet, facet.box, image)
    mark_cliffs(sheet, facet)
    mark_bits(sheet, facet)


def spread_tiles(facet: Facet, points: Indices, shares: Floats) -> Floats:
    """Return each pixel's place on the colour scale, or -1 where no timed point is near."""
    columns, rows = facet.plane.cells(points)
    cells = np.full(facet.plane.points.shape, -1, np.float32)
    cells[rows, columns] = shares
    raster, codes = facet.plain(_slowest(_slowest(cells, facet.up).T, facet.across).T), facet.plain(facet.plane.codes)
    side = TILE * max(raster.shape)
    _grow(raster, codes, int(side - facet.up.cell) // 2)
    _grow(raster.T, codes.T, int(side - facet.across.cell) // 2)
    raster[~facet.probed] = -1
    return raster


def _slowest(cells: NDArray[np.float32], ruler: Ruler) -> NDArray[np.float32]:
    """Raise each row to the slowest of those that share its pixel."""
    _, firsts, shared = np.unique(ruler.centres.astype(int), return_index=True, return_inverse=True)
    return np.asarray(np.maximum.reduceat(cells, firsts)[shared])


def _grow(raster: Floats, codes: Indices, pixels: int) -> None:
    """Spread tiles up and down over what was not timed, but never past a switch."""
    same = codes[1:] == codes[:-1]
    for _ in range(pixels):
        for source, target in ((raster[:-1], raster[1:]), (raster[1:], raster[:-1])):
            reached = same & (target < 0) & (source >= 0)
            target[reached] = source[reached]
