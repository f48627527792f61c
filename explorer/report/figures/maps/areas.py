"""Names written on the areas of a map that have room for them."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from explorer.model.grid import Indices
from explorer.report.figures.canvas import DPI, Box, Sheet
from explorer.report.figures.maps.facets import Mask, edges
from explorer.report.figures.palette import ink_on

GRAIN = 3  # pixels between the places that are tried
SIZES = (9.0, 7.5, 6.0)
ROOMS = (2.0, 1.4, 1.0)  # an area's widest part is tried first
MOST = 90


def name_areas(sheet: Sheet, box: Box, groups: Indices, names: Sequence[str], colours: Sequence[str]) -> None:
    """Name each of the largest groups once. A name lies wholly on its own colour, so no two can meet."""
    coarse = groups[::GRAIN, ::GRAIN]
    sums = np.pad(edges(coarse).cumsum(0).cumsum(1), ((1, 0), (1, 0)))
    counts = np.bincount(coarse[coarse >= 0], minlength=1)
    for group in np.argsort(-counts, kind="stable")[: min(MOST, np.count_nonzero(counts))]:
        rows, columns = np.nonzero(coarse == group)
        for size, angle, width, height in _shapes(sheet, names[group]):
            fits = np.flatnonzero(_clear(sums, rows, columns, width, height))
            if len(fits):
                best = fits[np.argmin(np.hypot(rows[fits] - rows[fits].mean(), columns[fits] - columns[fits].mean()))]
                x, y = (columns[best] + width / 2) * GRAIN / DPI, (rows[best] + height / 2) * GRAIN / DPI
                style = {"ha": "center", "va": "center", "rotation": angle, "color": ink_on(colours[group])}
                sheet.text(box.left + x, box.bottom - y, names[group], size, False, **style)
                break


def _shapes(sheet: Sheet, name: str) -> Iterator[tuple[float, int, int, int]]:
    """Yield a name's font size, angle, and the width and height needed in grains, best first."""
    length = sheet.width(name, SIZES[0]) / SIZES[0]
    for size, room in product(SIZES, ROOMS):
        long, short = int((length * size + 0.03) * DPI / GRAIN) + 1, int(room * size / 72 * DPI / GRAIN) + 1
        yield size, 0, long, short
        yield size, 90, short, long


def _clear(sums: Indices, rows: Indices, columns: Indices, width: int, height: int) -> Mask:
    """Return whether a window that starts at each place lies inside the map and holds no edge."""
    inside = (rows + height < sums.shape[0]) & (columns + width < sums.shape[1])
    top, right = np.minimum(rows + height, sums.shape[0] - 1), np.minimum(columns + width, sums.shape[1] - 1)
    return np.asarray(inside & (sums[top, right] - sums[rows, right] - sums[top, columns] + sums[rows, columns] == 0))
