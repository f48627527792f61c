"""The legend of kernels: one entry for each family and tile."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.maps import NO_KERNEL
from explorer.model.kernels import kernels_of
from explorer.model.measurements import SIGNATURE_JOIN
from explorer.model.run import UNPROBED
from explorer.report.figures import palette
from explorer.report.figures.canvas import MARGIN, WIDTH, Box, Sheet
from explorer.report.figures.lines import NOT_PROBED
from explorer.report.text import listed

MOST = 18
SWATCH, ROW = 0.26, 0.26


class Entry(NamedTuple):
    label: str
    colours: tuple[str, ...] = ()
    hatched: bool = False
    ink: str = palette.INK


def group_label(signature: str) -> str:
    """Return a signature's label in the legend. Signatures that share it share their colours."""
    return SIGNATURE_JOIN.join(kernel.label for kernel in kernels_of(signature))


def kernel_entries(analysis: Analysis, weights: Counter[int]) -> list[Entry]:
    """Return entries for the groups with the most weight: single kernels first, by family and tile."""
    groups: dict[str, list[str]] = {}
    totals, weights = Counter[str](), Counter({code: weight for code, weight in weights.items() if code >= 0})
    for code, weight in weights.items():
        label = group_label(analysis.maps.signatures[code])
        groups.setdefault(label, []).append(analysis.maps.signatures[code])
        totals[label] += weight
    shown = sorted((groups[label] for label, _ in totals.most_common(MOST)), key=lambda group: _order(group[0]))
    entries = [Entry(_label(analysis, group), palette.signature_colours(group[0])) for group in shown]
    hidden = len(weights) - sum(map(len, shown))
    return [*entries, Entry(f"{hidden:,} more")] if hidden else entries


def map_entries(analysis: Analysis, weights: Counter[int], grids: Iterable[int], *more: Entry) -> list[Entry]:
    """Return the entries of the kernels, then `more`, then those of the points that have no kernel or no probe."""
    entries, run = [*kernel_entries(analysis, weights), *more], analysis.run
    if weights[NO_KERNEL]:
        found = np.concatenate([run.maps[x][analysis.maps.of_grid[x] == NO_KERNEL] for x in grids])
        statuses = sorted({run.selections[index].status for index in np.unique(found[found != UNPROBED])})
        entries.append(Entry(f"no kernel ({listed(statuses)})", (palette.NO_KERNEL,)))
    if weights[NOT_PROBED]:
        entries.append(Entry("not probed", (palette.UNKNOWN,)))
    return [*entries, *bits_entries(analysis)]


def bits_entries(analysis: Analysis) -> list[Entry]:
    checked = analysis.switches["bits_changed"].dropna()
    return [Entry(f"◇ bits change ({checked.sum():,} of {len(checked):,} switches checked)")] if len(checked) else []


def draw_legend(sheet: Sheet, entries: Sequence[Entry], left: float = MARGIN) -> None:
    x, swatches = left, []
    for entry in entries:
        indent = (SWATCH + 0.07) * bool(entry.colours)
        label = sheet.fit(entry.label, min(4.5, WIDTH - 0.1 - left - indent))
        width = indent + sheet.width(label)
        if x > left and x + width > WIDTH - MARGIN:
            x, sheet.y = left, sheet.y + ROW
        box = Box(x, x + SWATCH, sheet.y + 0.04, sheet.y + ROW - 0.04)
        if entry.hatched:
            sheet.hatch(box, entry.colours)
        elif entry.colours:
            swatches += box.layers(entry.colours)
        sheet.text(x + indent, box.middle, label, color=entry.ink)
        x += width + 0.26
    sheet.fill(swatches)
    sheet.y += ROW


def _label(analysis: Analysis, group: list[str]) -> str:
    return analysis.labels[group[0]] if len(group) == 1 else f"{group_label(group[0])} ({len(group)} variants)"


def _order(signature: str) -> tuple[int, list[tuple[str, tuple[int, int], str]]]:
    kernels = kernels_of(signature)
    return len(kernels), [(kernel.family, kernel.tile or (0, 0), kernel.label) for kernel in kernels]
