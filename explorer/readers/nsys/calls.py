"""The GEMM calls under a profile's ranges."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from explorer.model.errors import InputError
from explorer.model.grid import Indices
from explorer.model.kernels import decode_kernel
from explorer.model.measurements import Selection, signature
from explorer.model.problem import CHUNK, FIELDS, Problem
from explorer.readers.nsys.pairs import Pairs, parse_pairs
from explorer.readers.nsys.ranges import NO_RANGE, Nesting, groups
from explorer.readers.nsys.tables import Profile


class Subject(NamedTuple):
    """What a range says that it ran."""

    problem: Problem
    unstated: frozenset[str]
    series: str
    ours: bool


class Seen(NamedTuple):
    selection: Selection
    samples_us: tuple[float, ...]  # one for each call


@dataclass
class Census:
    """What the notes must tell."""

    calls: Counter[int] = field(default_factory=Counter)  # the user's ranges, by how many calls each holds
    ignored: set[str] = field(default_factory=set)
    unread: list[str] = field(default_factory=list)
    outside: int = 0
    not_cublas: int = 0
    idle: int = 0
    outvoted: int = 0


def calls_of(profile: Profile) -> tuple[dict[Subject, Seen], Census]:
    census = Census()
    samples: dict[Subject, dict[Selection, list[float]]] = {}
    for subject, rows in _ranges_with_launches(profile, census):
        selection, times = _cut_into_calls(profile, subject, rows)
        samples.setdefault(subject, {}).setdefault(selection, []).extend(times)
        if not subject.ours:
            census.calls[len(times)] += 1
    seen = {}
    for subject, each in samples.items():
        selection, times = max(each.items(), key=lambda item: len(item[1]))
        seen[subject] = Seen(selection, tuple(times))
        census.outvoted += sum(map(len, each.values())) - len(times)
    return seen, census


def period(items: Sequence[object]) -> int:
    """Return the length of the shortest beginning of which the whole is a repetition."""
    lengths = (length for length in range(1, len(items)) if len(items) % length == 0)
    return next((length for length in lengths if items[length:] == items[:-length]), len(items))


def _ranges_with_launches(profile: Profile, census: Census) -> Iterator[tuple[Subject, Indices]]:
    """Give each launch to the innermost range that states a size, and yield those ranges with their launches."""
    launches, pairs = profile.launches, [parse_pairs(name) if "=" in name else None for name in profile.range_names]
    sized = np.array([bool(each and each.has_sizes) for each in pairs], bool)[profile.ranges.name]
    ranges, ours = profile.ranges.where(sized), profile.ours[sized]
    nesting = Nesting(ranges)
    is_cublas = np.array([decode_kernel(name).is_cublas for name in profile.kernel_names])[launches.kernel]
    order = np.lexsort((launches.start, launches.called))
    busy = np.isin(np.arange(len(ours)), nesting.parents)

    @cache
    def subject_of(names: tuple[int, ...], is_ours: bool) -> Subject | None:
        stated = Pairs({}, "", ())
        for name in reversed(names):
            stated = parse_pairs(profile.range_names[name]).within(stated)
        return _subject(stated, is_ours, profile.range_names[names[0]], census)

    for index, places in groups(nesting.innermost(launches.thread, launches.called)[order]):
        rows = order[places]
        if index == NO_RANGE:
            census.outside = int(is_cublas[rows].sum())
            continue
        kept = rows if ours[index] else rows[is_cublas[rows]]  # under our own ranges, nothing but the library runs
        census.not_cublas += len(rows) - len(kept)
        if len(kept):
            busy[index] = True
            lineage = [index] if ours[index] else _lineage(nesting, index)
            if subject := subject_of(tuple(ranges.name[lineage].tolist()), bool(ours[index])):
                yield subject, kept
    census.idle = int((~busy).sum())


def _lineage(nesting: Nesting, index: int) -> list[int]:
    """Return a range and those around it, from which it inherits, as in `batch=10` inside `dim=5`."""
    found = [index]
    while len(found) < len(FIELDS) and (parent := int(nesting.parents[found[-1]])) != NO_RANGE:
        found.append(parent)
    return found


def _subject(pairs: Pairs, ours: bool, name: str, census: Census) -> Subject | None:
    try:
        problem = pairs.problem()
    except InputError as error:
        census.unread.append(f"{name[:200]!r}: {error}")
        return None
    census.ignored.update(pairs.ignored)
    if ours:
        return Subject(problem, frozenset(), pairs.words.removeprefix("gemm").strip(), ours)
    return Subject(problem, frozenset(FIELDS).difference(pairs.fields), pairs.words, ours)


def _cut_into_calls(profile: Profile, subject: Subject, rows: Indices) -> tuple[Selection, list[float]]:
    launches = profile.launches
    kernels, each = launches.kernel[rows].tolist(), len(rows)
    if not subject.ours:
        each = period(list(zip(kernels, launches.blocks[rows].tolist(), strict=True)))
        # A batch of whole chunks repeats within one call.
        chunks, rest = divmod(subject.problem.batch, CHUNK)
        if not rest and launches.is_chunk[rows].any() and len(rows) % (each * chunks) == 0:
            each *= chunks
    selection = Selection(signature(profile.kernel_names[kernel] for kernel in kernels[:each]), each)
    return selection, (launches.ns[rows].reshape(-1, each).sum(axis=1).clip(min=1) / 1e3).tolist()
