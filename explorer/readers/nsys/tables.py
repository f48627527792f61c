"""The launches, ranges and GPU of an nsys export, as arrays."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.model.environment import Environment
from explorer.model.grid import Indices
from explorer.model.names import kernel_name
from explorer.model.problem import CHUNK
from explorer.readers.nsys.export import Export
from explorer.readers.nsys.ranges import NEVER, Ranges

KERNELS, GRAPHS, NVTX = "CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", "NVTX_EVENTS"
CALLS = ("CUPTI_ACTIVITY_KIND_RUNTIME", "CUPTI_ACTIVITY_KIND_DRIVER")
MARK, PUSH_POP, START_END, DOMAIN_NAME = 34, 59, 60, 75  # NVTX event types
THREAD_BITS = 24  # a global thread ID is its process's ID, followed by these
NO_THREAD = -1
ROWS_AT_ONCE = 200_000
OUR_DOMAIN = "explorer"


class Launches(NamedTuple):
    kernel: Indices  # into Profile.kernel_names
    start: Indices  # on the GPU
    ns: Indices
    blocks: Indices
    is_chunk: NDArray[np.bool_]
    thread: Indices  # of the launch call, or NO_THREAD
    called: Indices  # when


@dataclass(frozen=True)
class Profile:
    launches: Launches
    kernel_names: list[str]
    ranges: Ranges
    range_names: list[str]
    ours: NDArray[np.bool_]  # for each range, whether it is in explorer's domain
    marks: list[str]  # of that domain
    environment: Environment
    notes: list[str]


def read_profile(export: Export) -> Profile:
    _check(export)
    launches, kernel_names = _launches(export)
    ranges, range_names = _ranges(export)
    ours, marks = np.zeros(len(ranges.start), bool), []
    for process, domain in _our_domains(export):
        ours |= (ranges.thread >> THREAD_BITS == process) & (ranges.domain == domain)
        marks += _marks(export, process, domain)
    notes = list(_hidden_graphs(export))
    if orphans := int(np.count_nonzero(launches.thread == NO_THREAD)):
        notes.append(
            f"{orphans:,} of {len(launches.ns):,} launches have no launch call in the profile, so they have no range."
        )
    return Profile(launches, kernel_names, ranges, range_names, ours, marks, _environment(export), notes)


def _check(export: Export) -> None:
    if "StringIds" not in export.tables:
        raise export.source.error("it is an SQLite database, but no export of nsys: it has no table StringIds")
    if KERNELS not in export.tables or not export.rows(f"SELECT 1 FROM {KERNELS}").fetchone():
        advice = next(_hidden_graphs(export), "Record with nsys profile --trace=cuda,nvtx.")
        raise export.source.error(f"it is an nsys export that holds no kernel. {advice}")
    columns = export.columns(KERNELS)
    if not ({"start", "end"} <= columns and columns & {"demangledName", "mangledName", "shortName"}):
        raise export.source.error(f"its table {KERNELS} lacks the kernels' names or times: export it again")


def _launches(export: Export) -> tuple[Launches, list[str]]:
    name = export.first_of(KERNELS, "demangledName", "mangledName", "shortName", otherwise=-1)
    start, end = export.first_of(KERNELS, "start"), export.first_of(KERNELS, "end", "start")
    x, y, z = (export.first_of(KERNELS, f"grid{axis}", otherwise=1) for axis in "XYZ")
    process, correlation = (export.first_of(KERNELS, column) for column in ("globalPid", "correlationId"))
    wanted = (name, start, f"{end} - {start}", f"{x} * {y} * {z}", f"{CHUNK} IN ({x}, {y}, {z})", process, correlation)
    columns = map(np.concatenate, zip(*_batches(export, KERNELS, *wanted), strict=True))
    ids, starts, ns, blocks, is_chunk, processes, correlations = columns
    distinct, kernels = np.unique(ids, return_inverse=True)
    numbers: dict[str, int] = {}  # names that differ only in their arguments are one kernel
    renumbered = np.array([numbers.setdefault(each, len(numbers)) for each in _kernel_names(export, distinct)])
    calls = _launch_calls(export, processes >> THREAD_BITS, correlations)
    return Launches(renumbered[kernels], starts, ns, blocks, is_chunk > 0, *calls), list(numbers)


def _kernel_names(export: Export, ids: Indices) -> Iterator[str]:
    for number in ids.tolist():
        row = export.rows("SELECT CAST(value AS TEXT) FROM StringIds WHERE id = ?", number).fetchone()
        yield kernel_name(row[0]) if row and row[0] else f"(unnamed kernel {number})"


def _launch_calls(export: Export, processes: Indices, correlations: Indices) -> tuple[Indices, Indices]:
    """Return each kernel's thread and time. Correlation IDs repeat between processes; a graph's kernels share one.

    The calls can far outnumber the kernels, so they are never all in memory.
    """
    known = np.unique(processes)
    keys, of_kernel = np.unique(np.searchsorted(known, processes) << 32 | correlations, return_inverse=True)
    threads, times = np.full(len(keys), NO_THREAD), np.zeros(len(keys), np.int64)
    for thread, time, correlation in _calls(export):
        process, is_known = _find(known, thread >> THREAD_BITS if known.any() else np.zeros_like(thread))
        place, is_launch = _find(keys, process << 32 | correlation)
        kept = is_known & is_launch & (correlation != 0)
        threads[place[kept]], times[place[kept]] = thread[kept], time[kept]
    return threads[of_kernel], times[of_kernel]


def _calls(export: Export) -> Iterator[list[Indices]]:
    columns = ("globalTid", "start", "correlationId")
    for table in CALLS:
        if export.columns(table) >= {*columns}:
            yield from _batches(export, table, *(export.first_of(table, name) for name in columns))


def _find(ordered: Indices, values: Indices) -> tuple[Indices, NDArray[np.bool_]]:
    places = np.searchsorted(ordered, values).clip(max=len(ordered) - 1)
    return places, ordered[places] == values


def _ranges(export: Export) -> tuple[Ranges, list[str]]:
    names: dict[str, int] = {}
    rows = (
        (start, end, thread, names.setdefault(text, len(names)), domain)
        for start, end, thread, domain, text in _events(export, PUSH_POP, START_END)
    )
    return Ranges(*np.fromiter(chain.from_iterable(rows), np.int64).reshape(-1, 5).T), list(names)


def _our_domains(export: Export) -> set[tuple[int, int]]:
    """Return the ids of explorer's NVTX domain. Each process numbers its own domains."""
    named = _events(export, DOMAIN_NAME)
    return {(thread >> THREAD_BITS, domain) for _, _, thread, domain, text in named if text == OUR_DOMAIN}


def _marks(export: Export, process: int, domain: int) -> list[str]:
    marks = _events(export, MARK)
    return [text for _, _, thread, its, text in marks if (thread >> THREAD_BITS, its) == (process, domain)]


def _events(export: Export, *types: int) -> Iterable[tuple[int, int, int, int, str]]:
    """Return each NVTX event's start, end, thread, domain and text."""
    if not export.columns(NVTX) >= {"start", "eventType"}:
        return ()
    start, thread, domain = (export.first_of(NVTX, name) for name in ("start", "globalTid", "domainId"))
    end = f"min({export.first_of(NVTX, 'end', otherwise=NEVER)}, {NEVER})"
    registered = f"(SELECT value FROM StringIds WHERE id = {export.first_of(NVTX, 'textId', otherwise=-1)})"
    text = f"coalesce({export.first_of(NVTX, 'text', otherwise='NULL')}, {registered}, '')"
    return export.rows(
        f"SELECT {_integers(f'min({start}, {NEVER})', end, thread, domain)}, CAST({text} AS TEXT) FROM {NVTX} "
        f"WHERE eventType IN ({', '.join(map(str, types))})"
    )


def _hidden_graphs(export: Export) -> Iterator[str]:
    if GRAPHS in export.tables:
        duration = f"{export.first_of(GRAPHS, 'end')} - {export.first_of(GRAPHS, 'start')}"
        count, ns = export.rows(f"SELECT count(*), total({duration}) FROM {GRAPHS}").fetchone()
        if count:
            yield (
                f"The profile hides the kernels of {count:,} CUDA graph launch{'es' if count > 1 else ''} "
                f"({ns / 1e3:,.1f} µs): record with nsys profile --cuda-graph-trace=node."
            )


def _environment(export: Export) -> Environment:
    """Describe the GPU. A profile names no library's version, and lists every GPU of the machine, used or not."""
    columns = ("name", "computeMajor", "computeMinor", "smCount", "l2CacheSize", "totalMemory")
    gpus = _distinct(export, "TARGET_INFO_GPU", *columns)
    date = "".join(str(time)[:10] for (time,) in _distinct(export, "TARGET_INFO_SESSION_START_TIME", "utcTime")[:1])
    if len({gpu[0] for gpu in gpus}) != 1 or not all(isinstance(number, int) for number in gpus[0][1:]):
        return Environment(" or ".join(sorted({str(gpu[0]) for gpu in gpus})) or "An unnamed GPU", date=date)
    name, major, minor, sm_count, l2_bytes, memory_bytes = gpus[0]
    return Environment(str(name), f"{major}.{minor}" if major else "", sm_count, l2_bytes, memory_bytes, date=date)


def _distinct(export: Export, table: str, first: str, *others: str) -> list[tuple[Any, ...]]:
    if first not in export.columns(table):
        return []
    wanted = ", ".join(export.first_of(table, name) for name in (first, *others))
    return export.rows(f"SELECT DISTINCT {wanted} FROM {table} WHERE {first} IS NOT NULL").fetchall()


def _batches(export: Export, table: str, *expressions: str) -> Iterator[list[Indices]]:
    """Yield the columns of some rows at a time. They come as text, which costs far less than an object a cell."""
    cells = ", ".join(f"{_integers(expression)} AS c{number}" for number, expression in enumerate(expressions))
    joined = ", ".join(f"CAST(group_concat(c{number}) AS BLOB)" for number in range(len(expressions)))
    some = f"SELECT rowid AS place, {cells} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT {ROWS_AT_ONCE}"
    last = -NEVER
    while (row := export.rows(f"SELECT max(place), {joined} FROM ({some})", last).fetchone())[0] is not None:
        last = row[0]
        yield [np.fromstring(text, np.int64, sep=",") for text in row[1:]]


def _integers(*expressions: str) -> str:
    """Return SQL that holds where these columns are integers, since SQLite lets any cell hold any type."""
    return ", ".join(f"CAST({expression} AS INTEGER)" for expression in expressions)
