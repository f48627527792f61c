"""Which kernel: a strip for each line, coloured by the signature at each point."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.maps import NO_KERNEL
from explorer.report.figures import frame, palette
from explorer.report.figures.canvas import NORMAL, PIXEL, WIDTH, Box, Sheet
from explorer.report.figures.legend import Entry, draw_legend, map_entries
from explorer.report.figures.lines import NOT_PROBED, Line, distinct, lines_of
from explorer.report.figures.maps.kernels import draw_kernel_maps
from explorer.report.figures.maps.planes import planes_of
from explorer.report.figures.scale import Scale
from explorer.report.figures.strips import MAX_STRIPS, Strip, draw_strips

MIN_BAND = 5 * PIXEL


def draw_kernels(analysis: Analysis) -> Figure:
    lines, planes = lines_of(analysis, MAX_STRIPS), planes_of(analysis)
    title = "Which kernel runs under the plan" if analysis.run.spec.plan else "Which kernel cuBLAS chooses"
    sheet = frame.begin(analysis, title, len(lines), len(planes))
    notes = _draw_lines(sheet, analysis, lines) if lines else []
    notes += draw_kernel_maps(sheet, planes) if planes else []
    return frame.end(sheet, notes)


def _draw_lines(sheet: Sheet, analysis: Analysis, lines: Sequence[Line]) -> list[str]:
    draw_strips(sheet, lines, paint_kernels)
    entries = line_entries(analysis, lines)
    draw_legend(sheet, entries)
    layered = any(len(entry.colours) > 1 and not entry.hatched for entry in entries)
    return [
        "A ratio is the jump in time that the change in work does not explain." * any(x.findings for x in lines),
        "Layers are the kernels of one call, first on top." if layered else "",
        "A zoom shows the start of a band, one cell a point." if any(line.bands for line in lines) else "",
    ]


def paint_kernels(sheet: Sheet, strip: Strip) -> None:
    stretches = _stretches(strip)
    known = [(box, code) for box, code in stretches if code >= 0]
    signatures = strip.line.analysis.maps.signatures
    sheet.fill([layer for box, code in known for layer in box.layers(palette.signature_colours(signatures[code]))])
    if not strip.zoomed:
        _bands(sheet, strip)
        _names(sheet, strip, known)
    _borders(sheet, strip, known)
    fills = {NO_KERNEL: palette.NO_KERNEL, NOT_PROBED: palette.UNKNOWN}
    sheet.fill([(box, fills[code]) for box, code in stretches if code < 0])


def _stretches(strip: Strip) -> list[tuple[Box, int]]:
    """Return a strip's boxes, widest first and none under a pixel, so that a region of one point still shows."""
    line, box = strip.line, strip.box
    (left, right), (first, last) = line.cells(strip.scale), line.stretches()
    left, right, codes = left[first], right[last], line.codes[first]
    visible = np.flatnonzero((right > box.left) & (left < box.right))
    visible = visible[distinct(left[visible], right[visible])]
    order = visible[np.argsort((left - right)[visible], kind="stable")]
    return [(box._replace(left=left[i], right=max(right[i], left[i] + PIXEL)), int(codes[i])) for i in order]


def _bands(sheet: Sheet, strip: Strip) -> None:
    if not strip.line.bands:
        return
    firsts, lasts, kernels = zip(*strip.line.bands, strict=True)
    left, right = (strip.scale(np.array(ends) - strip.line.step / 2) for ends in (firsts, lasts))
    grow = np.maximum(MIN_BAND - (right - left), 0) / 2
    for index in distinct(left / MIN_BAND * PIXEL, right / MIN_BAND * PIXEL):
        box = strip.box._replace(left=left[index] - grow[index], right=right[index] + grow[index])
        sheet.hatch(box, _stripes(kernels[index]))


def _stripes(signatures: Sequence[str]) -> tuple[str, ...]:
    colours = tuple(dict.fromkeys(colour for each in signatures for colour in palette.signature_colours(each)))
    return colours if len(colours) > 1 else (*colours, palette.PAPER)


def _names(sheet: Sheet, strip: Strip, stretches: Sequence[tuple[Box, int]]) -> None:
    analysis = strip.line.analysis
    for box, code in stretches:
        signature = analysis.maps.signatures[code]
        label, colours = analysis.labels[signature], palette.signature_colours(signature)
        centre = (box.left + box.right) / 2
        if len(colours) > 1 or box.width < 0.4 or _in_band(strip, centre):
            continue
        for size in (NORMAL, 8):
            if sheet.width(label, size) + 0.08 < box.width:
                sheet.text(centre, box.middle, label, size, ha="center", color=palette.ink_on(colours[0]))
                break


def _in_band(strip: Strip, x: float) -> bool:
    return any(strip.scale.at(first) - PIXEL <= x <= strip.scale.at(last - 1) for first, last, _ in strip.line.bands)


def _borders(sheet: Sheet, strip: Strip, stretches: Sequence[tuple[Box, int]]) -> None:
    """Draw a line between regions that have room for it, since variants of one tile share a colour."""
    wide = [box for box, _ in stretches if box.width > 8 * PIXEL]
    edges = sorted({box.left for box in wide} & {box.right for box in wide})
    if strip.zoomed:
        inside = [x for x in edges if strip.box.left < x < strip.box.right]
        sheet.rules([((x, strip.box.top - 0.05), (x, strip.box.top)) for x in inside], palette.INK)
    else:
        outside = [x for x in edges if not _in_band(strip, x)]
        sheet.rules([((x, strip.box.top), (x, strip.box.bottom)) for x in outside], palette.PAPER, 0.6)


def line_entries(analysis: Analysis, lines: Sequence[Line]) -> list[Entry]:
    weights = _widths(lines)
    weights[NOT_PROBED] += any((np.diff(line.values) > line.step).any() or len(line.values) < 2 for line in lines)
    bands = [Entry("band: the choice keeps flipping", _stripes(x[2]), True) for line in lines for x in line.bands[:1]]
    return map_entries(analysis, weights, (line.number for line in lines), *bands[:1])


def _widths(lines: Sequence[Line]) -> Counter[int]:
    """Count the pixels that each code covers, so that a capped legend names what the eye sees most of."""
    widths = Counter[int]()
    for line in lines:
        left, right = line.cells(Scale.of(line.axis.name, line.values, 0, WIDTH))
        codes, inverse = np.unique(line.codes, return_inverse=True)
        pixels = np.bincount(inverse, (right - left) / PIXEL).astype(int) + 1
        widths.update(dict(zip(codes.tolist(), pixels.tolist(), strict=True)))
    return widths
