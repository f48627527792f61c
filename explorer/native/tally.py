"""The rows in which the interposer counts calls. interposer/tally.hpp has the same struct."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from explorer.native.calls import QUERY_WORDS, Query, Shape

_ROW = struct.Struct(f"{QUERY_WORDS}q 2d 6q 104s 160s 160s 160s 160s")


class Row(NamedTuple):
    query: Query
    alpha: float  # of its first call; NaN where they lie on the device
    beta: float
    is_foreign: bool  # the runtime does not understand the call, so its query may be incomplete
    pick: int | None
    got: int  # the call's value and the plan's, where `why` is the name of a field
    wanted: int
    calls: int
    served: int
    why: str
    sites: tuple[str, ...]


def read_rows(data: bytes) -> Iterator[Row]:
    """Those that have counted a call."""
    for values in _ROW.iter_unpack(data[: len(data) - len(data) % _ROW.size]):
        words, rest = values[:QUERY_WORDS], values[QUERY_WORDS:]
        query = Query(Shape(*words[: len(Shape._fields)]), *words[len(Shape._fields) :])
        alpha, beta, is_foreign, pick, got, wanted, calls, served, *texts = rest
        why, *sites = (text.partition(b"\0")[0].decode(errors="replace") for text in texts)
        if calls:
            number, known = pick if pick >= 0 else None, tuple(filter(None, sites))
            yield Row(query, alpha, beta, bool(is_foreign), number, got, wanted, calls, served, why, known)
