"""Which of a workload's problems are one problem with an axis."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from explorer.model.grid import Grid
from explorer.model.problem import GEMM_APIS, Problem
from explorer.model.span import AXES, AxisName, Span
from explorer.model.workload import Use, Varying, merged
from explorer.plans.values import Entry

FEW = 16  # so many sizes are each tuned by themselves


class Work(NamedTuple):
    uses: list[Use]
    axes: list[Varying]
    notes: list[str]


def joined(parts: Sequence[Work]) -> Work:
    """Join work so that each problem comes once, and each axis covers all that any part asks of it."""
    axes: dict[object, Varying] = {}
    for axis in (axis for part in parts for axis in part.axes):
        if (first := axes.setdefault(axis.line, axis)) is not axis:
            span = replace(
                axis.span, first=min(first.span.first, axis.span.first), last=max(first.span.last, axis.span.last)
            )
            axes[axis.line] = replace(first, span=span, counts=Counter(first.counts) + Counter(axis.counts))
    for axis in axes.values():
        for size in (axis.span.first, axis.span.last):
            axis.span.at(axis.problem, size)  # raises if a given leading dimension or stride is too small for it
    uses = merged(use for part in parts for use in part.uses)
    return Work(uses, list(axes.values()), [note for part in parts for note in part.notes])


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
    span, counts = (
        Span("n" if grid.axes[along].name == "n" else "batch", values[0], values[-1]),
        dict.fromkeys(values, 1),
    )
    # At the least n and the largest batch, a given leading dimension or stride is least likely to pass for packed.
    own = 0 if span.axis == "n" else len(values) - 1
    places = product(*([own] if number == along else range(length) for number, length in enumerate(grid.shape)))
    points = (sum(at * grid.step(number) for number, at in enumerate(place)) for place in places)
    return Work([], [Varying(grid.problem(point), span, counts) for point in points], [])


def _long_axis(grid: Grid) -> int | None:
    long = [number for number, axis in enumerate(grid.axes) if axis.name in AXES and len(axis.values) > FEW]
    return max(long, key=grid.shape.__getitem__, default=None) if grid.first.api in GEMM_APIS else None


def grouped(uses: Sequence[Use], earlier: Sequence[Entry], fills: bool) -> Work:
    """Turn problems that differ in n alone, or else in the batch count, into axes.

    Many of them are only that. A few stay problems of their own, and get the axis too if it `fills` what lies
    between them, and between them and the sizes that an `earlier` plan has.
    """
    work, families = Work([], [], []), defaultdict[tuple[AxisName, object], list[Use]](list)
    for use, axis in product((use for use in uses if not use.lends_algo), AXES):
        families[axis, use.problem.apart_from(axis)].append(use)
    planned = defaultdict[tuple[AxisName, object], set[int]](set)
    for entry, axis in product(earlier if fills else (), AXES):
        planned[axis, entry.problem.apart_from(axis)] |= set(_sizes_in_plan(entry, axis))
    taken: set[Problem] = set()
    for key in sorted(families, key=lambda key: -len(families[key]) - len(planned[key])):
        axis, members = key[0], [use for use in families[key] if use.problem not in taken]
        counts = {getattr(use.problem, axis): use.count for use in members}
        sizes = sorted(counts.keys() | planned[key])
        is_many = len(counts) > FEW
        if (
            members
            and members[0].problem.api in GEMM_APIS
            and (is_many or (fills and len(sizes) <= sizes[-1] - sizes[0]))
        ):
            span, first = Span(axis, sizes[0], sizes[-1]), members[0]
            work.axes.append(Varying(first.problem, span, counts if is_many else {}, first.name))
            work.uses.extend(() if is_many else members)
            if fills:
                seen = f"{len(counts):,} sizes" if is_many else ", ".join(map(str, sorted(counts)))
                work.notes.append(f"The files have {axis} of {seen}, so the plan covers {span.title(first.problem)}.")
            taken.update(use.problem for use in members)
    work.uses.extend(use for use in uses if use.problem not in taken)
    order = {use.problem: number for number, use in enumerate(uses)}
    work.uses.sort(key=lambda use: order[use.problem])
    return work


def _sizes_in_plan(entry: Entry, axis: AxisName) -> Iterator[int]:
    if entry.range is None:
        yield getattr(entry.problem, axis)
    elif entry.range.axis == axis:
        yield from (entry.range.first, entry.range.last)
