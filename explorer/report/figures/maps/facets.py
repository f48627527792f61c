"""The layout that the two maps share: a framed raster for each plane."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgb
from numpy.typing import NDArray

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.maps import NO_KERNEL, Floats
from explorer.model.grid import Indices
from explorer.report.figures.canvas import DPI, MARGIN, NORMAL, PIXEL, WIDTH, Box, Sheet
from explorer.report.figures.legend import group_label
from explorer.report.figures.lines import NOT_PROBED
from explorer.report.figures.maps.planes import Plane
from explorer.report.figures.maps.rulers import Ruler
from explorer.report.figures.palette import MUTED

GUTTER, SIDE = 0.9, 1024 * PIXEL
ROW, FEW_ROWS = 0.4, 12  # a map with so few rows is as wide as the sheet
MIN_COLUMNS = 40

Image = NDArray[np.uint8]
Mask = NDArray[np.bool_]


class Groups(NamedTuple):
    """Signatures gathered by family and tile, which is what a colour stands for."""

    signatures: list[str]  # one of each group
    of_code: Indices  # the two negative codes count from the end, and stay as they are

    @classmethod
    def of(cls, analysis: Analysis) -> "Groups":
        labels = [group_label(signature) for signature in analysis.maps.signatures]
        _, firsts, numbers = np.unique(labels, return_index=True, return_inverse=True)
        return cls([analysis.maps.signatures[first] for first in firsts], np.append(numbers, [NOT_PROBED, NO_KERNEL]))


@dataclass(frozen=True)
class Facet:
    """One map of a figure. Its rasters have their first row at the bottom."""

    plane: Plane
    box: Box

    @cached_property
    def across(self) -> Ruler:
        return Ruler(self.plane.axes[0], round(self.box.width * DPI))

    @cached_property
    def up(self) -> Ruler:
        return Ruler(self.plane.axes[1], round(self.box.height * DPI))

    @cached_property
    def codes(self) -> Indices:
        return np.where(self.probed, self.raster(self.plane.codes), NOT_PROBED)

    @cached_property
    def probed(self) -> Mask:
        return np.logical_and.outer(self.up.probed, self.across.probed)

    def raster(self, cells: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(cells[self.up.cells(self.across.pixels).T, self.across.cells(self.up.pixels)])

    def plain(self, cells: NDArray[Any]) -> NDArray[Any]:
        """Return a raster in which each pixel is the first of its cells."""
        return np.asarray(cells[self.up.cells(1).T, self.across.cells(1)])

    def places(self, points: Indices) -> tuple[Floats, Floats]:
        """Return the middles of the points' cells, on the sheet."""
        columns, rows = self.plane.cells(points)
        return self.box.left + self.across.centres[columns] / DPI, self.box.bottom - self.up.centres[rows] / DPI

    def between(self, switches: pd.DataFrame) -> tuple[Floats, Floats]:
        before, after = (self.places(switches[name].to_numpy(np.int64)) for name in ("point_before", "point_after"))
        return (before[0] + after[0]) / 2, (before[1] + after[1]) / 2


def draw_facets(sheet: Sheet, planes: Sequence[Plane], paint: Callable[[Sheet, Facet], None]) -> list[Facet]:
    facets = []
    for wide, group in groupby(planes, key=_is_wide):
        alike = list(group)
        columns = 1 if wide or len(planes) == 1 else 2 if len(alike) in (1, 2, 4) else 3
        for start in range(0, len(alike), columns):
            row = alike[start : start + columns]
            top = sheet.y + (0.36 if any(plane.label for plane in row) else 0.12)
            facets += [Facet(plane, _box(plane, index, columns, top)) for index, plane in enumerate(row)]
            sheet.y = facets[-1].box.bottom + 0.58
    for facet in facets:
        paint(sheet, facet)
        _frame(sheet, facet)
    return facets


def key_corner(sheet: Sheet, facets: Sequence[Facet]) -> tuple[float, float]:
    """Return where the key starts: beside a single square map, else below."""
    if len(facets) == 1 and not _is_wide(facets[0].plane):
        return facets[0].box.right + 0.3, facets[0].box.top
    return MARGIN, sheet.y


def show(sheet: Sheet, box: Box, image: Image) -> None:
    extent = (box.left, box.right, box.bottom, box.top)
    sheet.axes.imshow(image, extent=extent, origin="lower", aspect="auto", interpolation="none", zorder=0)


def edges(raster: Indices) -> Mask:
    """Return the pixels that differ from the one to their left or below."""
    found = np.zeros(raster.shape, bool)
    found[:, 1:] = raster[:, 1:] != raster[:, :-1]
    found[1:] |= raster[1:] != raster[:-1]
    return found


def rgb(colours: Sequence[str]) -> Image:
    return np.array([[round(255 * part) for part in to_rgb(colour)] for colour in colours], np.uint8)


def tint(image: Image, where: Mask, colour: str, share: float) -> None:
    image[where] = image[where] * np.float32(1 - share) + rgb([colour]) * np.float32(share)


def _is_wide(plane: Plane) -> bool:
    return len(plane.axes[1].values) <= FEW_ROWS and len(plane.axes[0].values) >= MIN_COLUMNS


def _box(plane: Plane, index: int, columns: int, top: float) -> Box:
    each = (WIDTH - 2 * MARGIN - 0.15) / columns
    width = each - GUTTER if _is_wide(plane) else min(each - GUTTER, SIDE)
    rows = len(plane.axes[1].values)
    height = max(ROW * rows, 1.2) if _is_wide(plane) else min(width, rows * 1.0 if columns == 1 else width)
    # On whole pixels, so that the raster is not resampled.
    left, top, width, height = (round(x * DPI) / DPI for x in (MARGIN + index * each + GUTTER, top, width, height))
    return Box(left, left + width, top, top + height)


def _frame(sheet: Sheet, facet: Facet) -> None:
    box = facet.box
    corners = [(box.left, box.top), (box.right, box.top), (box.right, box.bottom), (box.left, box.bottom)]
    sheet.rules([(corners[index - 1], corner) for index, corner in enumerate(corners)], width=0.5)
    if label := facet.plane.label:
        sheet.text(box.left, box.top - 0.16, sheet.fit(label, box.width, NORMAL, True), NORMAL, bold=True)
    sheet.ticks([(box.left + offset, text) for offset, text in facet.across.ticks()], box.bottom)
    sheet.text((box.left + box.right) / 2, box.bottom + 0.37, facet.across.title, NORMAL, ha="center")
    _ticks_up(sheet, facet)


def _ticks_up(sheet: Sheet, facet: Facet) -> None:
    box, free, marks, widest = facet.box, math.inf, [], 0.0
    for offset, label in facet.up.ticks():
        if (y := box.bottom - offset) < free:
            sheet.text(box.left - 0.08, y, label, ha="right", color=MUTED)
            marks.append(((box.left - 0.05, y), (box.left, y)))
            free, widest = y - 0.17, max(widest, sheet.width(label))
    sheet.rules(marks)
    sheet.text(box.left - widest - 0.24, box.middle, facet.up.title, NORMAL, rotation=90, ha="center", va="center")
