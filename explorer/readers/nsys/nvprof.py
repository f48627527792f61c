"""nvprof's GPU traces and summaries, as CSV or as text, among whatever the program itself printed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from explorer.model.workload import Kernels
from explorer.readers.nsys import report_cells as cells
from explorer.readers.source import Source
from explorer.readers.totals import Totals

_BANNER = re.compile(r'[\s"]*={2,}\d*={2,}(.*)')
_OURS = re.compile(r"==\d*== (?:NVPROF is profiling|Profiling result)")
_HEADER_WORD = re.compile(r"duration|calls", re.IGNORECASE)
_LAUNCH_ID = re.compile(r" \[-?\d+\]$")
_TIME = r"(?P<time>[\d.]+(?:e[+-]?\d+)?)(?P<unit>[num]?s)"
_ANY_TIME = r"[\d.e+-]+[num]?s"
_TEXT_TRACE = re.compile(
    rf"\s*{_ANY_TIME}\s+(?:{_TIME}|-)\s+(?:\((?P<grid>\d+ \d+ \d+)\)|-)\s.*\s\s(?P<name>\S+(?: \S+)*)"
)
_TEXT_SUMMARY = re.compile(
    rf"\s*(?:(?P<type>[A-Za-z ()]+):)?\s*[\d.]+%\s+{_TIME}\s+(?P<calls>\d+)(?:\s+{_ANY_TIME}){{3}}\s+(?P<name>\S.*)"
)
_TEXT_ROW = re.compile(r"\s*(?:GPU activities:|[\d.]+(?:%|[num]?s)(?:\s|$))")
_GPU = "GPU activities"
_NO_RANGES = "Kernels are not put under NVTX ranges: nvprof's traces lack them, and its summaries count a launch twice."


@dataclass
class _Table:
    columns: list[str]
    delimiter: str  # none in text
    name_at: int  # in text, where the names begin: a row that was cut off ends before it
    unit: str = ""  # a CSV gives it in the row below the header
    type: str = _GPU  # text names it only in the first row of each

    def row(self, line: str, more: Iterator[str]) -> dict[str, str] | None:
        """Read a line as a row, or return None if it is none."""
        row = self._csv_row(line, more) if self.delimiter else self._text_row(line)
        if row:
            self.type = row.get("type") or self.type
        return row

    def _csv_row(self, line: str, more: Iterator[str]) -> dict[str, str] | None:
        row = cells.named(self.columns, cells.split(line, self.delimiter, more))
        time = row["duration" if "duration" in row else "time"]
        if not self.unit:
            if not time.isalpha():
                raise ValueError("the row of units that belongs below the header is missing")
            self.unit = time
            return None
        grid = " ".join(row.get(f"grid {axis}", "") for axis in "xyz")
        return row | {"time": time, "unit": self.unit, "grid": grid}

    def _text_row(self, line: str) -> dict[str, str] | None:
        match = (_TEXT_SUMMARY if "calls" in self.columns else _TEXT_TRACE).fullmatch(line.rstrip())
        if match and ("calls" in self.columns or match.start("name") >= self.name_at):
            return match.groupdict("")
        if _TEXT_ROW.match(line):
            raise ValueError("it is cut off, or no row of nvprof's")
        return None


@dataclass
class _Reader:
    trace: Totals = field(default_factory=Totals)
    summary: Totals = field(default_factory=Totals)
    table: _Table | None = None
    wanted: bool = True  # the sections on API calls and on NVTX ranges have the same header as that on kernels
    unended: bool = False

    def read(self, line: str, more: Iterator[str]) -> None:
        if banner := _BANNER.match(line):
            self._begin_section(banner[1])
        elif header := _header(line):
            self.table = header if self.wanted else None
        elif line.startswith("Regs:"):  # the footnotes begin
            self.table = None
        elif self.table and not cells.is_blank(line) and not line.startswith(("No ", "#")):
            row = self.table.row(line, more)
            if row and self.table.type == _GPU:
                self._add(row, self.table.delimiter)
                self.unended = not line.endswith(("\n", '"'))

    def _begin_section(self, title: str) -> None:
        if "result" in title or "API calls" in title or "Profiling application" in title:
            self.table, self.wanted = None, title.strip().startswith("Profiling")

    def _add(self, row: dict[str, str], delimiter: str) -> None:
        sums = self.summary if "calls" in row else self.trace
        name = _LAUNCH_ID.sub("", row["name"])
        if not (name or any(map(cells.TOTAL.fullmatch, row.values()))):
            raise ValueError("it names no kernel: is the file cut off?")
        if name and not cells.is_transfer(name) and ("calls" in row or row["grid"].strip()):  # API calls have no grid
            us = cells.microseconds(row, "time", row["unit"], delimiter)
            sums.add("", name, us, cells.count(row, "calls", delimiter), cells.grid(row.get("grid", "")))
        else:
            sums.skip_transfer()


def recognises(source: Source) -> bool:
    return bool(_OURS.search(source.head_text)) or any(map(_header, cells.first_lines(source)))


def read_kernels(source: Source) -> Kernels:
    cells.read_lines(source, (reader := _Reader()).read)
    sums = reader.trace if reader.trace.totals else reader.summary  # with both, they are the same launches
    if not sums.totals:
        raise source.error("it is nvprof's output, but lists no kernel with its time: use nvprof --print-gpu-trace")
    return Kernels(sums.totals, [*sums.notes, *[cells.UNENDED] * reader.unended, _NO_RANGES])


def _header(line: str) -> _Table | None:
    if line[:1].isdigit() or not _HEADER_WORD.search(line):
        return None
    columns, delimiter = cells.titles(line)
    columns = columns if delimiter else line.lower().split()
    is_trace = {"start", "duration", "name"} <= set(columns) and ("grid x" in columns or "regs*" in columns)
    is_summary = {"time(%)", "time", "calls", "avg", "name"} <= set(columns) and "(ns)" not in columns  # as nsys
    return _Table(columns, delimiter, line.lower().rfind("name") - 2) if is_trace or is_summary else None
