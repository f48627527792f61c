"""The lines and cells of the reports that nsys and nvprof print. A cell that cannot be read raises ValueError."""

import csv
import math
import re
from collections.abc import Iterator

from explorer.readers.source import GIB, Source

LIMIT = 2 * GIB
DELIMITERS = (",", ";", "\t")
UNENDED = "Its last line has no line break: if the file was cut off, the last kernel's name may be incomplete."

_MICROSECONDS = {"n": 1e-3, "u": 1.0, "µ": 1.0, "μ": 1.0, "m": 1e3, "": 1e6}
_UNIT = re.compile(r"([nuµμm]?)s(?:ecs?)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_GROUPED_OR_DECIMAL = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_TRANSFER = re.compile(r"\[(?:CUDA (?:mem|Unified)|Unified Memory)", re.IGNORECASE)


def numbered_lines(source: Source) -> Iterator[tuple[int, str]]:
    with source.open_text(LIMIT, "a profiler's report") as text:
        yield from enumerate(text, 1)


def first_lines(source: Source) -> list[str]:
    """Those among which a header may stand. A header is short, whatever the program printed before it."""
    return [line for line in source.head_text.splitlines() if len(line) < 1000]


def split(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line.rstrip("\n ")], delimiter=delimiter, skipinitialspace=True, strict=True), [])
    except csv.Error:
        raise ValueError("its quotes are cut off or damaged") from None
    return [cell.strip() for cell in cells]


def is_blank(line: str) -> bool:
    return not line.strip(' \t\n,;"') or line.startswith("```")


def is_transfer(name: str) -> bool:
    return bool(_TRANSFER.match(name))


def microseconds(unit: str) -> float:
    if not (match := _UNIT.fullmatch(unit.lower())):
        raise ValueError(f"{unit[:20]!r} is not a unit of time")
    return _MICROSECONDS[match[1]]


def amount(cell: str, delimiter: str = ",") -> float:
    """Semicolons come from a spreadsheet whose decimal mark may be the comma."""
    if delimiter == ";" and _GROUPED_OR_DECIMAL.fullmatch(cell):
        raise ValueError(f"{cell!r} may be a fraction or thousands: give the report as the profiler wrote it")
    plain = cell.replace(",", "") if _GROUPED.fullmatch(cell) else cell.replace(",", ".") if delimiter == ";" else cell
    try:
        value = float(plain)
    except ValueError:
        value = math.nan
    if not 0 <= value < 1e18:
        raise ValueError(f"{cell[:40]!r} is not a time or a count")
    return value


def count(cell: str, delimiter: str = ",") -> int:
    value = amount(cell, delimiter)
    if not (1 <= value < 1e12 and value.is_integer()):
        raise ValueError(f"{cell[:40]!r} is not a count of launches")
    return int(value)


def grid(*cells: str) -> list[int]:
    return [int(size) for size in re.findall(r"\d+", " ".join(cells).replace(",", ""))]


def named(columns: list[str], cells: list[str]) -> dict[str, str]:
    """A row under its header. Empty cells past the header's end are a spreadsheet's."""
    if len(cells) < len(columns) or any(cells[len(columns) :]):
        raise ValueError(f"it has {len(cells)} cells, and its header {len(columns)}: is the file cut off?")
    return dict(zip(columns, cells, strict=False))
