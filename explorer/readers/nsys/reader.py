"""Nsight Systems profiles: SQLite exports, and reports that the user's nsys can export."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from explorer.model.run import Run
from explorer.model.workload import Kernels, KernelTotal
from explorer.readers.nsys.export import REPORT_MAGIC, SQLITE_MAGIC, opened
from explorer.readers.nsys.ranges import Nesting
from explorer.readers.nsys.run import run_of
from explorer.readers.nsys.tables import Profile, read_profile
from explorer.readers.source import Source


def recognises(source: Source) -> bool:
    return source.head.startswith((SQLITE_MAGIC, REPORT_MAGIC))


def read_kernels(source: Source) -> Kernels:
    profile = _profile(source)
    return Kernels(list(_totals(profile)), profile.notes)


def read_run(source: Source) -> Run:
    return run_of(_profile(source), source)


def _profile(source: Source) -> Profile:
    with opened(source) as export:
        return read_profile(export)


def _totals(profile: Profile) -> Iterator[KernelTotal]:
    launches, names = profile.launches, [*profile.range_names, ""]
    innermost = Nesting(profile.ranges).innermost(launches.thread, launches.called)
    name = np.append(profile.ranges.name, len(names) - 1)[innermost]  # NO_RANGE takes the last
    table = pd.DataFrame({"launches": 1, "ns": launches.ns, "chunks": launches.is_chunk}, copy=False)
    sums = table.groupby(name * len(profile.kernel_names) + launches.kernel, sort=False).sum()
    for pair, count, ns, chunks in sums.itertuples():
        under, kernel = divmod(pair, len(profile.kernel_names))
        yield KernelTotal(names[under], profile.kernel_names[kernel], count, ns / 1e3, chunks)
