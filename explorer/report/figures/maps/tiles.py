"""A key for more tiles than a legend can list: each one's colour, at its size."""

from collections import Counter
from collections.abc import Iterable

from explorer.model.kernels import kernels_of
from explorer.report.figures.canvas import Box, Sheet
from explorer.report.figures.palette import MUTED, PANEL, kernel_colour

SIDE, GUTTER = 2.15, 0.5


def draw_tile_key(sheet: Sheet, signatures: Iterable[str], left: float) -> None:
    """Draw a key for the family that has the most tiles."""
    firsts = (kernels_of(signature)[0] for signature in signatures)
    tiled = {(each.family, each.tile): each for each in firsts if each.tile and not each.split_k}
    for family, _ in Counter(family for family, _ in tiled).most_common(1):
        colours = {tile: kernel_colour(kernel) for (its, tile), kernel in tiled.items() if its == family and tile}
        sheet.text(left, sheet.y + 0.2, f"All {len(colours)} {family} tiles", bold=True)
        box = Box(left + GUTTER, left + GUTTER + SIDE, sheet.y + 0.36, sheet.y + 0.36 + SIDE)
        _chart(sheet, box, colours)
        sheet.y = box.bottom + 0.45


def _chart(sheet: Sheet, box: Box, colours: dict[tuple[int, int], str]) -> None:
    most = max(max(tile) for tile in colours) + 8
    unit = SIDE / most
    places = [(box.left + rows * unit, box.bottom - columns * unit) for rows, columns in colours]
    cells = [Box(x - 4 * unit, x + 4 * unit, y - 4 * unit, y + 4 * unit) for x, y in places]
    sheet.fill([(box, PANEL), *zip(cells, colours.values(), strict=True)])
    step = 64 * (most // 400 + 1)
    for side in range(step, most, step):
        sheet.text(box.left + side * unit, box.bottom + 0.1, str(side), 8, ha="center", color=MUTED)
        sheet.text(box.left - 0.04, box.bottom - side * unit, str(side), 8, ha="right", color=MUTED)
    sheet.text(box.left + SIDE / 2, box.bottom + 0.28, "tile rows", ha="center")
    sheet.text(box.left - 0.42, box.middle, "tile columns", rotation=90, ha="center", va="center")
