"""Nsight Compute's CSV: the details page has a row for each metric of a launch, and the raw page a column."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from explorer.model.workload import Kernels
from explorer.readers.nsys import report_cells as cells
from explorer.readers.source import Source
from explorer.readers.totals import Totals

_DURATION = "gpu__time_duration.sum"
_HEADER_WORD = re.compile("kernel name", re.IGNORECASE)
_RANGE = re.compile(r'"(?:<default domain>:)?([^"]*?)(?::[^:"]*){6}"\s*$')  # the last, without its payload and colour
_IDENTITY = ("id", "process id", "kernel name", "block size", "grid size", "device")
_TIMES = "ncu runs each kernel alone, by default with cold caches and fixed clocks: times in a program differ."


@dataclass
class _Reader:
    sums: Totals = field(default_factory=Totals)
    columns: list[str] = field(default_factory=list)
    delimiter: str = ""
    unit: str = ""  # the raw page gives it in the row below the header
    timed: dict[tuple[str, ...], bool] = field(default_factory=dict)  # by launch, which may show its duration twice

    def read(self, line: str, more: Iterator[str]) -> None:
        if header := _header(line):
            self.columns, self.delimiter = header
            self.timed = {launch: False for launch, has in self.timed.items() if not has}  # IDs begin again
        elif self.columns and line.count(self.delimiter) > 1 and not (cells.is_blank(line) or line[0] in "=#"):
            found = cells.split(line, self.delimiter, more)
            lacking = self.columns[len(found) :]  # a metric's row ends before the columns of the rules' advice
            found += [""] * len(lacking) if all(name.startswith(("rule", "estimated")) for name in lacking) else []
            self._add(cells.named(self.columns, found))

    def _add(self, row: dict[str, str]) -> None:
        if not row["kernel name"]:
            self.unit = self.unit or row.get(_DURATION, "")
            return
        launch = tuple(text for name, text in row.items() if name in _IDENTITY or "range:" in name)
        column = next((name for name in (_DURATION, "metric value", "average") if name in row), "")
        is_time = column == _DURATION or row.get("metric name", "").lower() in ("duration", _DURATION)
        is_new = not self.timed.setdefault(launch, False) or not row.keys() & {"id", "invocations"}
        if is_new and is_time and row.get(column, "n/a") not in ("n/a", "nan"):
            self.timed[launch], launches = True, cells.count(row, "invocations", self.delimiter)
            us = cells.microseconds(row, column, row.get("metric unit", self.unit), self.delimiter)
            ranges = (match[1] for name, text in row.items() if "range:" in name and (match := _RANGE.search(text)))
            range = next(ranges, "")
            kernel = row["kernel name"].removeprefix(f"{range}/")  # as --print-nvtx-rename joins them
            self.sums.add(range, kernel, us * launches, launches, cells.grid(row.get("grid size", "")))


def recognises(source: Source) -> bool:
    return any(map(_header, source.head_text.splitlines()))


def read_kernels(source: Source) -> Kernels:
    cells.read_lines(source, (reader := _Reader()).read)
    if not reader.sums.totals:
        raise source.error(f"it is Nsight Compute's CSV, but has no kernel's duration: add --metrics {_DURATION}")
    untimed = sum(not has for has in reader.timed.values())
    notes = [f"Launches left out for lack of a duration: {untimed:,}."] if untimed else []
    return Kernels(reader.sums.totals, [*notes, _TIMES])


def _header(line: str) -> tuple[list[str], str] | None:
    columns, delimiter = cells.titles(line) if _HEADER_WORD.search(line) else ([], "")
    has_metrics = any(name == "metric name" or "__" in name for name in columns)
    is_header = delimiter and has_metrics and "kernel name" in columns and not {*columns} >= {*"mnk"}
    return (columns, delimiter) if is_header else None
