"""The reports of `nsys stats` that name kernels. Columns tell a report's kind, since its name changes with versions."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from explorer.model.kernels import decode_kernel
from explorer.model.workload import Kernels
from explorer.readers.nsys import report_cells as cells
from explorer.readers.source import Source
from explorer.readers.tally import Tally


class Report(NamedTuple):
    name: str
    kernel: str  # the rest are its columns, in lower case and without units
    time: str
    launches: str = ""  # none if a row is one launch
    also: str = ""  # what tells it from a report on something else


# Of several in one file, the first of these is read.
REPORTS = (
    Report("nvtx_kern_sum", "kernel name", "total time", "kern inst", "nvtx range"),
    Report("cuda_gpu_trace", "name", "duration", also="grdx"),
    Report("cuda_kern_exec_trace", "kernel name", "kernel dur"),
    Report("cuda_gpu_kern_sum", "name", "total time", "instances"),
    Report("cuda_gpu_kern_sum", "name", "time", "instances"),
    Report("cuda_kern_exec_sum", "kernel name", "kavg", "count"),
)
_OTHER_REPORTS = (
    {"time%", "total time"},
    {"start", "duration", "name"},
    {"total", "operation", "count"},
    {"range", "range instances"},
    {"projected start", "projected duration"},
    {"api start", "api dur"},
)
_HEADER_WORD = re.compile(r"time|dur|kavg|total", re.IGNORECASE)
_CHATTER = re.compile(r'[\s"]*(?:\*\* |#|Processing |Generating |Exporting |Using |Running |SKIPPED|NOTICE|WARNING)')
_USE = "nsys stats --format csv --report nvtx_kern_sum (or cuda_gpu_kern_sum, cuda_gpu_trace, cuda_kern_exec_trace)"
_NO_RANGES = "This report names no NVTX ranges; the profile itself (.nsys-rep or .sqlite) does."
_NESTED = (
    "nvtx_kern_sum counts a launch under every range around it and does not say which ranges nest: each range's rows "
    "are right, but their sum may count a launch twice. The profile itself (.nsys-rep or .sqlite) gives the innermost."
)


@dataclass
class _Section:
    """One report of the file: standard output holds several."""

    columns: list[str]
    units: dict[str, str]
    delimiter: str
    report: Report | None
    tally: Tally = field(default_factory=Tally)
    unended: bool = False

    def read(self, line: str) -> None:
        if (report := self.report) is None:
            return
        row = cells.named(self.columns, cells.split(line, self.delimiter))
        if not (name := row[report.kernel]):
            raise ValueError("it names no kernel: is the file cut off?")
        self.unended = not line.endswith(("\n", '"'))
        if cells.is_transfer(name):
            self.tally.skip_transfer()
            return
        launches = cells.count(row[report.launches], self.delimiter) if report.launches else 1
        us = cells.amount(row[report.time], self.delimiter) * cells.microseconds(self.units[report.time] or "ns")
        grid = cells.grid(*(row.get(column, "") for column in ("grdx", "grdy", "grdz", "gridxyz")))
        self.tally.add(*_range_and_kernel(row, name), us * (launches if report.time == "kavg" else 1), launches, grid)


def recognises(source: Source) -> bool:
    return any(_header(line) or _is_column_format(line) for line in cells.first_lines(source))


def read_kernels(source: Source) -> Kernels:
    sections = _sections(source)
    useful = [section for report in REPORTS for section in sections if section.report == report]
    if not useful:
        why = "of another kind than those that list kernels" if sections else "laid out for the screen"
        raise source.error(f"it is an nsys stats report {why}: make one with {_USE}")
    chosen = next((section for section in useful if section.tally.totals), None)
    if chosen is None:
        raise source.error("its report lists no kernel: is the file cut off, or was CUDA not traced (nsys -t cuda)?")
    return Kernels(chosen.tally.totals, _notes(chosen, len(sections)))


def _sections(source: Source) -> list[_Section]:
    sections: list[_Section] = []
    current = None
    for number, line in cells.numbered_lines(source):
        if header := _header(line):
            sections.append(current := header)
        elif current and not cells.is_blank(line):
            try:
                current.read(line)
            except ValueError as error:
                if not _CHATTER.match(line):
                    raise source.error(f"line {number}: {error}") from None
                current = current if line.lstrip(' "').startswith("#") else None
    return sections


def _header(line: str) -> _Section | None:
    if line[:1].isdigit() or not _HEADER_WORD.search(line):
        return None
    delimiter = max(cells.DELIMITERS, key=line.count)
    try:
        titles = cells.split(line.lower(), delimiter)
    except ValueError:
        return None
    parts = [_name_and_unit(title) for title in titles]
    while parts and not parts[-1][0]:
        parts.pop()
    units = dict(parts)
    report = next((each for each in REPORTS if set(each[1:]) - {""} <= units.keys()), None)
    if {"m", "n", "k"} <= units.keys() or not (report or any(other <= units.keys() for other in _OTHER_REPORTS)):
        return None
    return _Section([name for name, _ in parts], units, delimiter, report)


def _name_and_unit(title: str) -> tuple[str, str]:
    name, _, unit = (part.strip(" )") for part in title.partition("("))
    return (f"{name}%", "") if unit == "%" else (name, unit)


def _is_column_format(line: str) -> bool:
    """What nsys prints without --format. It shortens kernels' names."""
    return _header(re.sub(r" {2,}", ",", line.strip(" |").replace("|", " "))) is not None


def _range_and_kernel(row: dict[str, str], name: str) -> tuple[str, str]:
    if "nvtx range" in row:
        return row["nvtx range"].removeprefix(":"), name  # before the colon stands the domain, if it has a name
    range, slash, kernel = name.rpartition("/")  # as the reports' nvtx-name option joins them
    return (range, kernel) if slash and decode_kernel(kernel).is_cublas else ("", name)


def _notes(chosen: _Section, reports: int) -> list[str]:
    ranges_of = Counter(total.kernel for total in chosen.tally.totals if total.range)
    notes = chosen.tally.notes + [cells.UNENDED] * chosen.unended
    if reports > 1 and chosen.report:
        notes.append(f"Of the {reports} reports in the file, only the first {chosen.report.name} is read.")
    if "nvtx range" not in chosen.columns:
        return notes if ranges_of else [*notes, _NO_RANGES]
    return [*notes, _NESTED] if max(ranges_of.values(), default=0) > 1 else notes
