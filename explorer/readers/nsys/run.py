"""A run rebuilt from the NVTX ranges of a profile: of a user's program, or of explorer's own sweep."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np

from explorer.model.errors import InputError
from explorer.model.imported import TRACE, ImportedRun
from explorer.model.measurements import Selection, Timing
from explorer.model.problem import SIZES
from explorer.model.run import UNPROBED, Key
from explorer.model.spec import Spec
from explorer.readers.nsys.calls import Census, Seen, Subject, calls_of
from explorer.readers.nsys.grids import Placed, marked_grids, suggested_grids
from explorer.readers.nsys.tables import Profile
from explorer.readers.source import Source

MAX_GRIDS = 1000


def run_of(profile: Profile, source: Source) -> ImportedRun:
    seen, census = calls_of(profile)
    if not seen:
        raise source.error(_why_nothing(profile, census))
    placed = _place(profile, seen, source)
    run = ImportedRun(
        Spec("imported", tuple(each.grid for each in placed)),
        profile.environment,
        finished=True,
        file=source.path.name,
        unstated=tuple(next((one.unstated for one in each.points.values()), frozenset()) for each in placed),
    )
    numbers: dict[Selection, int] = {}
    for number, each in enumerate(placed):
        for first, last, selection in _stretches(each, seen):
            run.maps[number][first : last + 1] = numbers.setdefault(selection, len(numbers))
        for point, subject in each.points.items():
            run.timings[Key(number, point)] = Timing(seen[subject].samples_us, calls=1, source=TRACE)
    run.selections = list(numbers)
    run.notes = [*_assumed(run, census), *_of_a_sweep(run, placed), *_left_out(census), *profile.notes]
    return run


def _place(profile: Profile, seen: Mapping[Subject, Seen], source: Source) -> list[Placed]:
    try:
        placed = marked_grids(profile.marks, seen)
    except InputError as error:
        raise source.error(str(error)) from error
    taken = {subject for each in placed for subject in each.points.values()}
    placed += suggested_grids(subject for subject in seen if subject not in taken)
    if len(placed) > MAX_GRIDS:
        raise source.error(
            f"its ranges make {len(placed):,} series, and the limit is {MAX_GRIDS:,}: "
            "let names differ in their sizes alone, or try explorer kernels"
        )
    return placed


def _stretches(placed: Placed, seen: Mapping[Subject, Seen]) -> Iterator[tuple[int, int, Selection]]:
    """Yield first point, last point and what ran there; a later stretch overwrites an earlier one.

    A sweep traces both ends of each region. More than two alike in a row mean that a region between them is missing.
    """
    traced = [(point, seen[subject].selection) for point, subject in sorted(placed.points.items())]
    if placed.marked:
        for _, alike in groupby(traced, lambda each: (each[0] // placed.grid.shape[-1], each[1].signature)):
            if len(ends := list(alike)) == 2 and ends[1][0] - ends[0][0] > 1:
                (first, ran), (last, other) = ends
                yield first, last, ran if ran == other else Selection(ran.signature)
    yield from ((point, point, selection) for point, selection in traced)


def _why_nothing(profile: Profile, census: Census) -> str:
    if census.unread:
        return f"none of its ranges states a valid problem, such as {census.unread[0]}"
    if census.idle:
        return " ".join(["no cuBLAS kernel ran under a range that states sizes.", *profile.notes])
    return "none of its NVTX ranges states sizes, as in 'dim=10 batch=1000' or 'm=64 n=8 k=512': try explorer kernels"


def _assumed(run: ImportedRun, census: Census) -> Iterator[str]:
    yield "A time is the sum of one call's kernel durations under the profiler; there are no floors."
    if census.calls:
        fewest, most = min(census.calls), max(census.calls)
        calls = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
        yield (
            f"Judging by how its launches repeat, each range is taken to hold {calls} call{'s' if most > 1 else ''}. "
            "Sizes between those of the ranges did not run, so there may be more switches."
        )
    if lone := sum(len(timing.samples_us) == 1 for timing in run.timings.values()):
        yield f"{lone:,} of {len(run.timings):,} points ran once; with no noise known, a jump there is unclear."
    if unstated := [name for name in (*SIZES, "dtype", "layout") if name in run.ever_unstated]:
        yield f"Ranges do not state {', '.join(unstated)}; a command to measure again uses defaults there."
    if "batch" in unstated:
        yield "Rates take a batch that is not stated as 1."
    if census.ignored:
        yield f"Ranges that differ only in {', '.join(sorted(census.ignored)[:8])} are taken as one problem."


def _of_a_sweep(run: ImportedRun, placed: Sequence[Placed]) -> Iterator[str]:
    marked = [run.maps[number] for number, each in enumerate(placed) if each.marked]
    if marked:
        yield "The sweep traced both ends of each region, and the points between are given their kernel."
    if unknown := sum(int(np.count_nonzero(each == UNPROBED)) for each in marked):
        yield f"The profile does not tell the kernel at {unknown:,} of the sweep's points."
    if loose := sum(one.ours for each in placed if not each.marked for one in each.points.values()):
        yield f"{loose:,} traced points belong to no marked grid; for a whole map, sweep with --trace regions."


def _left_out(census: Census) -> Iterator[str]:
    counts = {
        "cuBLAS launches under no range with sizes": census.outside,
        "launches under such ranges that are not cuBLAS's": census.not_cublas,
        "ranges with sizes but no cuBLAS kernel": census.idle,
        "calls that ran other kernels than most of their problem's": census.outvoted,
    }
    if told := [f"{what} ({count:,})" for what, count in counts.items() if count]:
        yield f"Left out: {'; '.join(told)}."
    if census.unread:
        yield f"Left out: range names that state no valid problem ({len(census.unread):,}), such as {census.unread[0]}."
