"""A workload as the problems and the axes that are to be tuned."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from explorer.model.errors import InputError
from explorer.model.families import Family, families
from explorer.model.grid import Grid
from explorer.model.problem import GEMM_APIS, MAX_SIZE, SIZES, Problem
from explorer.model.span import AXES, AxisName, Line, Span
from explorer.model.workload import Use, Varying, merged
from explorer.plans.values import Entry

FEW = 16  # so many sizes that are asked for are each tuned by themselves
MARGIN = 2  # an axis reaches so many times beyond the sizes that a program has run
# The step and the remainder of the sizes that give a 16-bit leading dimension the same alignment.
ALIGNMENT_CLASSES = ((8, 0), (8, 4), (4, 2), (2, 1))


class Work(NamedTuple):
    uses: list[Use]
    axes: list[Varying]
    notes: list[str]
    is_a_program: bool = False  # its counts tell where a program spends its time, and no size was asked for


def joined(parts: Sequence[Work]) -> Work:
    """Join work so that each problem comes once, and each axis covers all that any part asks of it."""
    axes: dict[Line, Varying] = {}
    for axis in (axis for part in parts for axis in part.axes):
        if (first := axes.setdefault(axis.line, axis)) is not axis:
            span = replace(
                axis.span, first=min(first.span.first, axis.span.first), last=max(first.span.last, axis.span.last)
            )
            counts, is_recorded = Counter(first.counts) + Counter(axis.counts), first.is_recorded and axis.is_recorded
            axes[axis.line] = replace(first, span=span, counts=counts, is_recorded=is_recorded)
    for axis in axes.values():
        for size in (axis.span.first, axis.span.last):
            axis.span.at(axis.problem, size)  # raises if a given leading dimension or stride is too small for it
    uses = merged(use for part in parts for use in part.uses)
    notes = [note for part in parts for note in part.notes]
    return Work(
        uses,
        [each for axis in axes.values() for each in _by_alignment(axis)],
        notes,
        all(part.is_a_program for part in parts),
    )


def _by_alignment(axis: Varying) -> list[Varying]:
    """Cut an axis whose variable changes the operands' alignment into one for each alignment.

    On the tensor cores each has other kernels and other times, so along the whole axis no pick would be safe.
    """
    span, problem = axis.span, axis.problem
    if problem.ceiling in ("f32", "f64") or not span.sets_alignment(problem):
        return [axis]
    spans = (replace(span, first=rest, step=step).within(span.first, span.last) for step, rest in ALIGNMENT_CLASSES)
    return [
        replace(axis, span=own, counts={size: count for size, count in axis.counts.items() if size in own.sizes})
        for own in spans
        if own.sizes
    ]


def also_at(use: Use, axis: AxisName, sizes: Sequence[int], has_ranges: bool) -> Work:
    """Return the work for sizes that the program has not been seen to run."""
    span = Span(axis, sizes[0], sizes[-1])
    if has_ranges and len(sizes) > FEW:
        return Work([], [Varying(use.problem, span, dict.fromkeys(sizes, 1), use.name)], [])
    return Work([Use(span.at(use.problem, size), 0, use.name) for size in sizes], [], [])


def problems_in(grid: Grid, has_ranges: bool) -> int:
    """Count a grid's problems, with an axis as one."""
    along = _long_axis(grid) if has_ranges else None
    return grid.size if along is None else grid.size // grid.shape[along]


def work_of_grid(grid: Grid, has_ranges: bool) -> Work:
    """Return a grid's long axis for each point of its other axes."""
    if (along := _long_axis(grid) if has_ranges else None) is None:
        return Work([Use(grid.problem(point), grid.count) for point in range(grid.size)], [], [])
    values = grid.axes[along].values
    span = Span(AXES[AXES.index(grid.axes[along].name)], values[0], values[-1])
    # At the least size and the largest batch, a given leading dimension or stride is least likely to pass for packed.
    own = len(values) - 1 if span.axis == "batch" else 0
    places = product(*([own] if number == along else range(length) for number, length in enumerate(grid.shape)))
    points = (sum(at * grid.step(number) for number, at in enumerate(place)) for place in places)
    return Work([], [Varying(grid.problem(point), span, dict.fromkeys(values, 1)) for point in points], [])


def _long_axis(grid: Grid) -> int | None:
    """Return the longest axis. Along n or the batch count a program's sizes vary most, so those come first."""
    long = [number for number, axis in enumerate(grid.axes) if axis.name in SIZES and len(axis.values) > FEW]
    best = max(long, key=lambda x: (grid.axes[x].name in ("n", "batch"), grid.shape[x]), default=None)
    return best if grid.first.api in GEMM_APIS else None


def along_tokens(uses: Sequence[Use]) -> Work:
    """Turn a model's layers into axes, where many token counts were asked for."""
    layers = defaultdict[object, list[Use]](list)
    for use in uses:
        layers[use.problem.apart_from("n")].append(use)
    work = Work([], [], [])
    for own in layers.values():
        if len(counts := {use.problem.n: use.count for use in own}) > FEW:
            work.axes.append(Varying(own[0].problem, Span("n", min(counts), max(counts)), counts, own[0].name))
        else:
            work.uses.extend(own)
    return work


def grouped(uses: Sequence[Use], earlier: Sequence[Entry]) -> Work:
    """Turn the problems that are one problem at several sizes into axes. What an `earlier` plan has counts too."""
    work, left, lines = Work([], [], []), {use.problem: use for use in uses}, _planned_lines(earlier)
    for family in _on_lines(uses, lines):
        work.axes.append(_with_margins(family))
        left = _without(left, family)
    planned = [Use(x.problem, 0, x.name) for x in earlier if not x.ranged and x.problem not in left]
    for family in families([*left.values(), *planned]):
        if any(use.problem in left for use in family.uses):
            work.axes.append(_with_margins(family))
            left = _without(left, family)
    work.uses.extend(left.values())
    return work


def _without(uses: dict[Problem, Use], family: Family) -> dict[Problem, Use]:
    for use in family.uses:
        uses.pop(use.problem, None)
    return uses


def _planned_lines(earlier: Sequence[Entry]) -> dict[Line, tuple[Problem, Span]]:
    """Return each line that has ranges, whatever their steps, with a span over all of them."""
    lines: dict[Line, tuple[Problem, Span]] = {}
    for entry in earlier:
        if entry.range:
            span = replace(entry.range, step=1)
            problem, known = lines.get(line := span.line_of(entry.problem), (entry.problem, span))
            lines[line] = problem, replace(span, first=min(span.first, known.first), last=max(span.last, known.last))
    return lines


def _on_lines(uses: Sequence[Use], lines: dict[Line, tuple[Problem, Span]]) -> Iterator[Family]:
    """Yield the problems that lie on a plan's line. Where one could be on several, it goes to that with the most."""
    forms = {(span.axis, span.ties): span for _, span in lines.values()}
    found = defaultdict[Line, list[Use]](list)
    for use, form in product((use for use in uses if not use.lends_algo), forms.values()):
        if (line := form.line_of(use.problem)) in lines and form.has(lines[line][0], use.problem):
            found[line].append(use)
    taken: set[Problem] = set()
    for line in sorted(found, key=lambda each: -len(found[each])):
        if own := [use for use in found[line] if use.problem not in taken]:
            taken.update(use.problem for use in own)
            span, sizes = lines[line][1], [lines[line][1].size_of(use.problem) for use in own]
            # Its margins are then those of the plan, or wider.
            first, last = min(*sizes, MARGIN * span.first), max(*sizes, span.last // MARGIN)
            yield Family(replace(span, first=first, last=last), own)


def _with_margins(family: Family) -> Varying:
    span, first = family.span, family.uses[0]
    counts = {span.size_of(use.problem): use.count for use in family.uses}

    def is_invalid(size: int) -> bool:
        """Return whether a leading dimension or stride that stays the same has no room for this size."""
        with suppress(InputError):
            span.at(first.problem, size)
            return False
        return True

    below = range(min(counts), max(span.first // MARGIN, 1) - 1, -1)
    above = range(max(counts), min(MARGIN * span.last, MAX_SIZE) + 1)
    ends = [side[bisect_left(side, True, key=is_invalid) - 1] for side in (below, above)]
    return Varying(first.problem, replace(span, first=ends[0], last=ends[1]), counts, first.name, is_recorded=True)
