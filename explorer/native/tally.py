"""The rows in which the interposer counts calls. interposer/tally.hpp has the same struct."""

import struct
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from explorer.native.calls import QUERY_WORDS, Query, Shape

_ROW = struct.Struct(f"{QUERY_WORDS}q 2d 7q 88s 160s 160s 160s 160s")


class Row(NamedTuple):
    query: Query
    alpha: float  # of its first call; NaN where they lie on the device
    beta: float
    is_foreign: bool  # the runtime does not understand the call, so its query may be incomplete
    pick: int | None
    got: int  # the call's value and the plan's, where `why` is the name of a field
    wanted: int
    algo: int  # a digest of the one that its first call brought, or 0
    calls: int
    served: int
    why: str
    sites: tuple[str, ...]
    groups: str = ""  # of a grouped call, its members' n


def chunk_files(folder: Path) -> list[Path]:
    """Return the files of counters in a folder, each process's in their order."""
    return sorted(folder.glob("tally_*"))


def process_of(chunk_name: str) -> str:
    return chunk_name.split("_")[1]


def read_rows(data: bytes) -> Iterator[Row]:
    """Those that have counted a call."""
    rows = list(_ROW.iter_unpack(data[: len(data) - len(data) % _ROW.size]))
    for number, values in enumerate(rows):
        words, rest = values[:QUERY_WORDS], values[QUERY_WORDS:]
        query = Query(Shape(*words[: len(Shape._fields)]), *words[len(Shape._fields) :])
        alpha, beta, is_foreign, pick, got, wanted, algo, calls, served, *texts = rest
        why, *sites = map(_text, texts)
        if calls:
            counts = (pick if pick >= 0 else None, got, wanted, algo, calls, served)
            groups = _appended(rows, number) if query.shape.groups else ""
            yield Row(query, alpha, beta, bool(is_foreign), *counts, why, tuple(filter(None, sites)), groups)


def _appended(rows: list[tuple[Any, ...]], number: int) -> str:
    """The text in the sites of the rows after this one, which have no query."""
    following = takewhile(
        lambda values: not any(values[:QUERY_WORDS]), map(rows.__getitem__, range(number + 1, len(rows)))
    )
    return _text(b"".join(part for values in following for part in values[-4:]))


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace")
