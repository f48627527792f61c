"""Which kernel, over two axes."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from explorer.model.kernels import kernels_of, short_label
from explorer.report.figures import palette
from explorer.report.figures.canvas import Sheet
from explorer.report.figures.legend import MOST, draw_legend, map_entries
from explorer.report.figures.lines import NOT_PROBED
from explorer.report.figures.maps.areas import name_areas
from explorer.report.figures.maps.facets import Facet, Groups, Image, draw_facets, edges, key_corner, rgb, show, tint
from explorer.report.figures.maps.marks import mark_bits
from explorer.report.figures.maps.planes import Plane
from explorer.report.figures.maps.tiles import draw_tile_key

GRADED = "Larger nvjet tiles are darker; tall ones are purple and wide ones green."
STRIPE = 9  # pixels from one to the next
MIN_CELL = 2.5  # pixels; on smaller cells, borders would hide the colours


def draw_kernel_maps(sheet: Sheet, planes: Sequence[Plane]) -> list[str]:
    """Draw the kernel maps, and return the notes that they need."""
    analysis = planes[0].analysis
    groups = Groups.of(analysis)
    facets = draw_facets(sheet, planes, partial(_paint, groups))
    weights = _weights(planes)
    weights[NOT_PROBED] += sum(not facet.probed.all() for facet in facets)
    signatures = [analysis.maps.signatures[code] for code in weights if code >= 0]
    crowded = len({short_label(signature) for signature in signatures}) > MOST
    bottom, (left, sheet.y) = sheet.y, key_corner(sheet, facets)
    if crowded:
        sheet.text(left, sheet.y + 0.08, f"The commonest of {len(signatures):,} signatures", bold=True)
        sheet.y += 0.2
    draw_legend(sheet, map_entries(analysis, weights, {plane.number for plane in planes}), left)
    if crowded:
        draw_tile_key(sheet, signatures, left)
    sheet.y = max(sheet.y, bottom)
    return [
        "Colour follows family and tile; a white line parts variants of one tile.",
        GRADED * any(kernels_of(each)[0].family == "nvjet" for each in signatures),
        "Stripes are a call's second kernel." if any(len(kernels_of(each)) > 1 for each in signatures) else "",
        "Each cell is one probed value." if any(not facet.across.even for facet in facets) else "",
        "Points that share a pixel take turns along it." if any(facet.across.cell < 1 for facet in facets) else "",
    ]


def _paint(groups: Groups, sheet: Sheet, facet: Facet) -> None:
    colours = [palette.signature_colours(signature) for signature in groups.signatures]
    raster = groups.of_code[facet.codes]
    image = _image(facet, colours, groups)
    if facet.across.cell >= MIN_CELL or edges(facet.codes).mean() < 0.1:
        tint(image, edges(facet.codes) & ~edges(raster), palette.PAPER, 0.55)
        tint(image, edges(raster), palette.INK, 0.35)
    show(sheet, facet.box, image)
    name_areas(sheet, facet.box, raster, _names(groups), [each[0] for each in colours])
    mark_bits(sheet, facet)


def _image(facet: Facet, colours: Sequence[tuple[str, ...]], groups: Groups) -> Image:
    neutral = [palette.UNKNOWN, palette.NO_KERNEL]
    first, second = (rgb([*(each[:2][layer] for each in colours), *neutral])[groups.of_code] for layer in (0, -1))
    image: Image = first[facet.codes]
    stripes = np.add.outer(np.arange(facet.up.pixels), np.arange(facet.across.pixels)) % STRIPE == 0
    image[stripes] = second[facet.codes[stripes]]
    return image


def _names(groups: Groups) -> list[str]:
    """Name the groups. Where all are of one family, its name is left out."""
    families = {kernels_of(signature)[0].family for signature in groups.signatures}
    prefix = f"{families.pop()} " if len(families) == 1 else ""
    return [short_label(signature).removeprefix(prefix) for signature in groups.signatures]


def _weights(planes: Sequence[Plane]) -> Counter[int]:
    weights = Counter[int]()
    for plane in planes:
        counts = np.bincount(plane.codes.ravel() - NOT_PROBED)
        weights.update({int(index) + NOT_PROBED: int(counts[index]) for index in np.flatnonzero(counts)})
    return weights
