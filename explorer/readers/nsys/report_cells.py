"""The lines and cells of the reports that profilers print. A cell that cannot be read raises ValueError."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from unicodedata import normalize

from explorer.model.errors import InputError
from explorer.readers.source import GIB, Source
from explorer.readers.tables.numbers import decimal_mark, readings

LIMIT = 2 * GIB
DELIMITERS = (",", ";", "\t", "|")
GAP = re.compile(r"\s{2,}")
TOTAL = re.compile(r"(?i:(?:grand )?totals?:?)|Sum|SUM")
UNENDED = "Its last line has no line break: if the file was cut off, the last kernel's name may be incomplete."

_MICROSECONDS = {"n": 1e-3, "u": 1.0, "µ": 1.0, "μ": 1.0, "m": 1e3, "": 1e6}
_UNIT = re.compile(r"([nuµμm]?)s(?:ec(?:ond)?s?)?")
_WITH_UNIT = re.compile(r"(.*\d)\s?([nuµμm]?s)")
_TRANSFER = re.compile(r"\[(?:CUDA (?:mem|Unified)|Unified Memory)", re.IGNORECASE)


def read_lines(source: Source, read: Callable[[str, Iterator[str]], None]) -> None:
    """Give `read` each line, and those after it, which it takes if a quoted cell goes on there."""
    with source.open_text(LIMIT, "a profiler's report") as text:
        lines = enumerate(text, 1)
        more = (line for _, line in lines)
        for number, line in lines:
            try:
                read(line, more)
            except ValueError as error:
                if isinstance(error, InputError):  # the size limit
                    raise
                raise source.error(f"line {number}: {error}") from None


def first_lines(source: Source) -> list[str]:
    """Return the lines among which a header may stand. A header is short, whatever was printed before it."""
    return [line for line in source.head_text.splitlines() if len(line) < 1000]


def split(line: str, delimiter: str, more: Iterable[str] = ()) -> list[str]:
    try:
        lines = chain([line.rstrip("\n ") + "\n"], more)
        cells = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        raise ValueError("its quotes are cut off or damaged") from None
    return [cell.strip() for cell in cells]


def titles(line: str) -> tuple[list[str], str]:
    """Return a header's titles in lower case, and its delimiter. Terminal output has gaps in its place."""
    line = normalize("NFKC", line).lower().strip(" \n")
    if (delimiter := max(DELIMITERS, key=line.count)) not in line:
        return GAP.split(line), ""
    with suppress(ValueError):
        return split(line.rstrip(delimiter), delimiter), delimiter
    return [], delimiter


def is_blank(line: str) -> bool:
    """Return whether a line is blank, or a mere rule."""
    return not line.strip(' \t\n,;"|+:=-─') or line.startswith("```")


def is_transfer(name: str) -> bool:
    return bool(_TRANSFER.match(name))


def microseconds(row: Mapping[str, str], column: str, unit: str, delimiter: str) -> float:
    """Read a cell as µs. The Nsight Systems window writes a unit in each cell."""
    cell, unit = own.groups() if (own := _WITH_UNIT.fullmatch(row[column])) else (row[column], unit)
    if not (match := _UNIT.fullmatch(unit.lower())):
        raise ValueError(f"{unit[:20]!r} is not a unit of time")
    return _amount(cell, row, delimiter, is_whole=match[1] == "n") * _MICROSECONDS[match[1]]


def _amount(cell: str, row: Mapping[str, str], delimiter: str, is_whole: bool) -> float:
    """Read a number by the row's locale. If it shows none, 12.416 launches or ns are thousands."""
    if cell.isdecimal() and len(cell) < 18:
        return float(cell)
    if len({*(found := readings(cell)).values()}) > 1:
        mark = decimal_mark(text.rstrip("% ") for name, text in row.items() if not name.endswith(("name", "range")))
        if not mark and delimiter == ";":
            raise ValueError(f"{cell!r} may be a fraction or thousands: give the report as the profiler wrote it")
        found = {mark: max(found.values()) if is_whole and not mark else found[mark or "."]}
    if not 0 <= (value := next(iter(found.values()), -1)) < 10**18:
        raise ValueError(f"{cell[:40]!r} is not a time or a count")
    return float(value)


def count(row: Mapping[str, str], column: str, delimiter: str) -> int:
    """Read a count of launches, which is 1 if the report has no such column."""
    value = _amount(row[column], row, delimiter, is_whole=True) if column and column in row else 1.0
    if not (1 <= value < 1e12 and value.is_integer()):
        raise ValueError(f"{row[column][:40]!r} is not a count of launches")
    return int(value)


def grid(*cells: str) -> list[int]:
    return [int(size) for size in re.findall(r"\d+", " ".join(cells).replace(",", ""))]


def named(columns: list[str], cells: list[str]) -> dict[str, str]:
    check_width(columns, cells)
    return dict(zip(columns, cells, strict=False))


def check_width(columns: list[str], cells: list[str]) -> None:
    """Raise unless the row fits the header. A spreadsheet may add empty cells past its end."""
    if len(cells) < len(columns) or any(cells[len(columns) :]):
        raise ValueError(f"it has {len(cells)} cells, and its header {len(columns)}: is the file cut off?")
