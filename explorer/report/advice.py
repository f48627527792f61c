"""What to run after a sweep."""

from typing import NamedTuple

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.points import furthest_from_ideal
from explorer.model.run import Key, Run
from explorer.report import sentences
from explorer.report.commands import cure_commands, explain_command

MAX_TO_TUNE = 1000  # lines along n or the batch; more would take hours, and soon outgrow a plan
AXES = ("n", "batch")  # along which every kind can serve a range


class Advice(NamedTuple):
    text: str
    commands: list[str]


def advice(analysis: Analysis) -> Advice | None:
    """Advise tuning a sweep that has cliffs or is far from the ideal, or else explaining its worst point."""
    run, far = analysis.run, furthest_from_ideal(analysis.points)
    if run.spec.kind not in ("batched", "shape") or run.spec.plan or type(run) is not Run:
        return None
    gap, where = "" if far is None else f"{sentences.gap(analysis, far)} ", ", on a GPU" if run.replayed else ""
    cliffs = [finding.worst for finding in analysis.findings if finding.factor > 1]
    curable = any(row["axis"] in AXES for row in cliffs)
    is_grouped = any(grid.first.groups for grid in run.spec.grids)
    if (curable or (far is not None and not cliffs)) and _lines(run) <= MAX_TO_TUNE and not is_grouped:
        aim = "remove the cliffs" if curable else "close the gap"
        return Advice(f"{gap}To {aim}{where}:", cure_commands(run, analysis.folder))
    if cliffs:
        key = Key(cliffs[0]["grid"], cliffs[0]["point_after" if cliffs[0]["ratio"] > 1 else "point_before"])
        return Advice(f"{gap}For remedies at the worst cliff{where}:", [explain_command(run, key)])
    if far is not None:
        return Advice(f"{gap}For remedies there{where}:", [explain_command(run, Key(far["grid"], far["point"]))])
    return None


def _lines(run: Run) -> int:
    longest = (max((len(x.values) for x in grid.axes if x.name in AXES), default=1) for grid in run.spec.grids)
    return sum(grid.size // length for grid, length in zip(run.spec.grids, longest, strict=True))
