"""Labels for findings, in a lane above a picture, each with a leader to its place."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from explorer.cliffs.findings import BAND, Finding
from explorer.cliffs.switches import STEP
from explorer.report import sentences
from explorer.report.figures.canvas import Segment, Sheet
from explorer.report.figures.palette import INK, MUTED
from explorer.report.figures.scale import Scale
from explorer.report.text import multiple

LANE = 0.66
GAP = 0.16
MOST = 5


class Callout(NamedTuple):
    spans: list[tuple[float, float]]
    place: str
    effect: str
    width: float

    @property
    def x(self) -> float:
        return sum(self.spans[-1]) / 2


def draw_callouts(sheet: Sheet, scale: Scale, findings: Sequence[Finding], bottom: float) -> list[float]:
    """Draw the worst findings that fit, in the lane that ends at `bottom`. Return where their leaders end."""
    callouts = sorted(_chosen(sheet, scale, findings), key=lambda callout: callout.x)
    leaders: list[Segment] = []
    bar = bottom - 0.06
    for callout, x in zip(callouts, _spread(callouts, scale), strict=True):
        sheet.text(x, bottom - 0.44, callout.place, ha="center", color=MUTED)
        sheet.text(x, bottom - 0.29, callout.effect, bold=True, ha="center")
        leaders.append(((x, bottom - 0.2), (callout.x, bar)))
        leaders += [((left, bar), (right, bar)) for left, right in callout.spans if right > left]
        leaders += [((edge, bar), (edge, bottom)) for edge in sorted({x for span in callout.spans for x in span})]
    sheet.rules(leaders, INK, 0.6)
    return [callout.x for callout in callouts]


def _chosen(sheet: Sheet, scale: Scale, findings: Sequence[Finding]) -> list[Callout]:
    # Bands come first because their hatching needs its label even where nothing was timed.
    bands = [finding for finding in findings if finding.kind == BAND][:2]
    ranked = [*bands, *(finding for finding in findings if finding not in bands)]
    callouts, room = [], scale.right - scale.left
    for finding in ranked[:MOST]:
        place, effect = _words(scale, finding)
        width = max(sheet.width(place), sheet.width(effect, bold=True)) + GAP
        ends = finding.worst["before"], finding.worst["after"]
        between = (sum(ends) / 2,) * 2 if finding.worst["exact"] else ends
        spans = [(scale.at(first), scale.at(last)) for first, last in finding.spans or [between]]
        if width <= room:
            callouts.append(Callout(spans, place, effect, width))
            room -= width
    return callouts


def _words(scale: Scale, finding: Finding) -> tuple[str, str]:
    row, ratio = finding.worst, finding.worst["ratio"]
    size = "" if math.isnan(ratio) else multiple(finding.factor)
    if finding.kind == BAND:
        period = f", period {finding.period}" if finding.period else ""
        place = f"{scale.label(finding.spans[0][0])}–{scale.label(finding.spans[-1][1])}{period}"
        fast = f"; {rule} are fast" if (rule := sentences.fast_rule(finding)) else ""
        return place, f"flips by {size}{fast}" if size else "flips"
    after = scale.label(row["after"])
    place = f"at {after}" if row["exact"] else f"{scale.label(row['before'])} → {after}"
    return place + (" (step)" if finding.kind == STEP else ""), f"{size} {'slower' if ratio > 1 else 'faster'}"


def _spread(callouts: Sequence[Callout], scale: Scale) -> list[float]:
    """Return centres in the same order, as near to their places as they can be without touching."""
    groups: list[list[Callout]] = []
    for callout in callouts:
        groups.append([callout])
        while len(groups) > 1 and _extent(groups[-2], scale)[1] > _extent(groups[-1], scale)[0]:
            groups[-2:] = [groups[-2] + groups[-1]]
    return [_extent(group, scale)[0] + offset for group in groups for offset in _offsets(group)]


def _offsets(group: Sequence[Callout]) -> list[float]:
    return [sum(other.width for other in group[:index]) + each.width / 2 for index, each in enumerate(group)]


def _extent(group: Sequence[Callout], scale: Scale) -> tuple[float, float]:
    width = sum(callout.width for callout in group)
    wanted = sum(callout.x - offset for callout, offset in zip(group, _offsets(group), strict=True)) / len(group)
    left = min(max(wanted, scale.left), scale.right - width)
    return left, left + width
