"""The rows in which the interposer counts calls. interposer/counters.hpp has the same struct."""

from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Annotated, NamedTuple

from explorer.native.calls import Query
from explorer.native.layout import flat, struct_of, unpack
from explorer.native.reasons import Miss

SITE_BYTES = 178


Samples = tuple[float, float, float, float, float, float, float, float, float, float, float, float]


class Observed(NamedTuple):
    """What was seen of a row's calls under `record` or `bench`. Times are monotonic ns, and 0 if unknown."""

    captured: int  # the calls that went into a graph
    first_ns: int  # when the host made the first,
    last_ns: int  # and when the last returned. A process's first row lasts until its last long GEMM has ended
    loading_ns: int  # in that row: how long the plan took to load before it,
    exit_ns: int  # and when the process began to exit
    checked: int  # the calls that were compared with the default's,
    wrong: int  # and their outputs that lie beyond the rounding bound
    difference: float  # the largest between the two, over the largest output
    default_us: Samples  # 0 where there is no sample
    pick_us: Samples


class Row(NamedTuple):
    query: Query
    alpha: float  # of its first call; NaN where they lie on the device
    beta: float
    is_unsupported: int  # the runtime does not understand the call, so its query may be incomplete
    pick: int  # its number in the plan, or -1
    miss: Miss
    algo: int  # a digest of the one that its first call brought, or 0
    calls: int
    served: int
    observed: Observed
    sites: Annotated[bytes, 4 * SITE_BYTES]
    groups: Annotated[bytes, 0]  # of a grouped call, its members' n. They are stored in the sites of the next rows

    @property
    def site_names(self) -> list[str]:
        names = (self.sites[at : at + SITE_BYTES].partition(b"\0")[0] for at in range(0, len(self.sites), SITE_BYTES))
        return [name.decode(errors="replace") for name in names if name]


def chunk_files(folder: Path) -> list[Path]:
    """Return the files of counters in a folder, each process's in their order."""
    return sorted(folder.glob("counters_*"))


def process_of(chunk_name: str) -> str:
    return chunk_name.split("_")[1]


def migrated(data: bytes, format: int) -> bytes:
    """Return stored rows in today's layout. Those of format 1 lack `observed`."""
    if format > 1:
        return data
    added = struct_of(Observed).size
    size = struct_of(Row).size - added
    rows, before = (data[at : at + size] for at in range(0, len(data), size)), size - 4 * SITE_BYTES
    return b"".join(row[:before] + bytes(added) + row[before:] for row in rows)


def read_rows(data: bytes) -> Iterator[Row]:
    """Yield the rows that have counted a call."""
    size = struct_of(Row).size
    rows = [unpack(Row, data[at : at + size]) for at in range(0, len(data) - size + 1, size)]
    for number, row in enumerate(rows):
        if row.calls:
            following = map(rows.__getitem__, range(number + 1, len(rows)) if row.query.shape.groups else ())
            text = b"".join(each.sites for each in takewhile(lambda x: not any(flat(x.query)), following))
            yield row._replace(sites=row.sites.rstrip(b"\0"), groups=text.partition(b"\0")[0])
