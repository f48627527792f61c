"""The reports of `nsys stats` that name kernels. Columns tell a report's kind, since its name changes with versions."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise, repeat
from math import isclose
from typing import NamedTuple

from explorer.model.kernels import decode_kernel
from explorer.model.workload import Kernels
from explorer.readers.nsys import report_cells as cells
from explorer.readers.source import Source
from explorer.readers.tables.numbers import is_number
from explorer.readers.totals import Totals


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
    Report("cuda_gpu_sum", "operation", "total time", "instances", "category"),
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
_RULE = re.compile(r"\s*[-─]{3}[-─\s]*")
_SCREEN_ROW = re.compile(r"\s*[\d.,]+%?\s+[\d.,]+(?:\s|$)|.*?(?:\s\s+[\d.,]+){3}")
_SHORTENED = "nsys shortened some names (…), so kernels may be merged or not known as cuBLAS's: --format csv has all."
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
    delimiter: str  # none on the screen,
    report: Report | None
    spans: list[tuple[int, int]] = field(default_factory=list)  # where the rule below the header shows the columns
    sums: Totals = field(default_factory=Totals)
    us: float = 0.0
    notes: dict[str, None] = field(default_factory=dict)
    stray: str = ""  # the last line that was no row

    def read(self, line: str, more: Iterator[str]) -> None:
        if (report := self.report) is None:
            return
        found = cells.split(line, self.delimiter, more) if self.delimiter else self._on_screen(line)
        row = dict(zip(self.columns, chain(found, repeat("")), strict=False))
        if self._is_total(row, report):
            self.notes["A row of totals is left out."] = None
            return
        cells.check_width(self.columns, found)
        if not (name := row[report.kernel]):
            raise ValueError("it names no kernel: is the file cut off?")
        us = self._us(row, report)
        if self.stray:
            self.notes[f"Lines among the rows are left out, such as {self.stray!r}: are long rows wrapped?"] = None
        if not line.endswith(("\n", '"')):
            self.notes[cells.UNENDED] = None
        self.us, self.stray = self.us + us, ""
        if cells.is_transfer(name) or (report.also == "category" and row["category"] != "CUDA_KERNEL"):
            self.sums.skip_transfer()
            return
        launches = cells.count(row, report.launches, self.delimiter)
        grid = cells.grid(*(row.get(column, "") for column in ("grdx", "grdy", "grdz", "gridxyz")))
        self.sums.add(*_range_and_kernel(row, name), us * (launches if report.time == "kavg" else 1), launches, grid)

    def _on_screen(self, line: str) -> list[str]:
        """Split a line by position, since cells may be empty or hold spaces; or by gaps, if it is not aligned."""
        starts = [start for start, _ in self.spans]
        if len(starts) == len(self.columns) and not any(line[end : end + 2].strip() for _, end in self.spans[:-1]):
            return [line[start:end].strip() for start, end in pairwise([0, *starts[1:], len(line)])]
        return cells.GAP.split(line.strip(), maxsplit=len(self.columns) - 1)

    def _us(self, row: dict[str, str], report: Report) -> float:
        return cells.microseconds(row, report.time, self.units[report.time] or "ns", self.delimiter)

    def _is_total(self, row: dict[str, str], report: Report) -> bool:
        """Return whether a row is a total. A kernel or range of that name has a whole row, and its time is no sum."""
        if (name := row[report.kernel]) and not cells.TOTAL.fullmatch(name):
            return bool(cells.TOTAL.fullmatch(row.get("time%", "")))
        is_sum = self.us and is_number(row[report.time]) and isclose(self._us(row, report), self.us, rel_tol=1e-6)
        return bool(is_sum) or (any(map(cells.TOTAL.fullmatch, row.values())) and not all(row.values()))


@dataclass
class _Reader:
    sections: list[_Section] = field(default_factory=list)
    current: _Section | None = None

    def read(self, line: str, more: Iterator[str]) -> None:
        if header := _header(line):
            self.sections.append(header)
            self.current = header
        elif (current := self.current) and not current.delimiter and _RULE.fullmatch(line):
            self.current = None if current.spans else current  # a second rule is another table's
            current.spans = [match.span() for match in re.finditer(r"\S+", line)]
        elif current and not cells.is_blank(line):
            try:
                current.read(line, more)
            except ValueError:
                if _CHATTER.match(line):
                    self.current = current if line.lstrip(' "').startswith("#") else None
                elif current.delimiter or _SCREEN_ROW.match(line):
                    raise
                else:
                    current.stray = line.strip()[:40]


def recognises(source: Source) -> bool:
    return any(map(_header, cells.first_lines(source)))


def read_kernels(source: Source) -> Kernels:
    cells.read_lines(source, (reader := _Reader()).read)
    useful = [section for report in REPORTS for section in reader.sections if section.report == report]
    if not useful:
        why = "of another kind than those that list kernels, or its lines are wrapped"
        raise source.error(f"it is an nsys stats report {why}: make one with {_USE}")
    chosen = next((section for section in useful if section.sums.totals), None)
    if chosen is None:
        raise source.error("its report lists no kernel: is the file cut off, or was CUDA not traced (nsys -t cuda)?")
    return Kernels(chosen.sums.totals, _notes(chosen, len(reader.sections)))


def _header(line: str) -> _Section | None:
    if line[:1].isdigit() or not _HEADER_WORD.search(line):
        return None
    titles, delimiter = cells.titles(line)
    parts = [_name_and_unit(title) for title in titles]
    units = dict(parts)
    report = next((each for each in REPORTS if set(each[1:]) - {""} <= units.keys()), None)
    if {"m", "n", "k"} <= units.keys() or not (report or any(other <= units.keys() for other in _OTHER_REPORTS)):
        return None
    return _Section([name for name, _ in parts], units, delimiter, report)


def _name_and_unit(title: str) -> tuple[str, str]:
    name, _, unit = (part.strip(" )") for part in title.partition("("))
    return (f"{name}%", "") if unit == "%" else (name, unit)


def _range_and_kernel(row: dict[str, str], name: str) -> tuple[str, str]:
    if "nvtx range" in row:
        return row["nvtx range"].removeprefix(":"), name  # before the colon stands the domain, if it has a name
    range, slash, kernel = name.rpartition("/")  # as the reports' nvtx-name option joins them
    return (range, kernel) if slash and decode_kernel(kernel).is_cublas else ("", name)


def _notes(chosen: _Section, reports: int) -> list[str]:
    ranges_of = Counter(total.kernel for total in chosen.sums.totals if total.range)
    notes = [*chosen.sums.notes, *chosen.notes]
    if any("…" in total.kernel or total.kernel.endswith("...") for total in chosen.sums.totals):
        notes.append(_SHORTENED)
    if reports > 1 and chosen.report:
        notes.append(f"Of the {reports} reports in the file, only the first {chosen.report.name} is read.")
    if "nvtx range" not in chosen.columns:
        return notes if ranges_of else [*notes, _NO_RANGES]
    return [*notes, _NESTED] if max(ranges_of.values(), default=0) > 1 else notes
