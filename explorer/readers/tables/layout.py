"""Finds the tables of shapes on a sheet, among titles, totals and tables of other things."""

import re
from dataclasses import dataclass, field

from explorer.model.errors import InputError
from explorer.readers.tables.header import Header, read_header
from explorer.readers.tables.numbers import is_number
from explorer.readers.tables.sheets import Row, Sheet
from explorer.readers.tables.titles import Chosen, is_header

_RULE = re.compile(r"[-=:+`]*")
_COMMENT = re.compile(r"//|#(?!N/A$|[A-Z/0]+[!?]$)")  # but for a spreadsheet's #REF! and the like
_SHAPE = re.compile(r"\d\W*[x×]\W*\d|\b[kK] ?[=:] ?\d")
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|(sum|average|avg|(geo)?mean):?", re.IGNORECASE)


class RowError(InputError):
    def __init__(self, row: Row, cause: object) -> None:
        super().__init__(f"row {row.number}: {cause}")


@dataclass
class Table:
    head: Row
    header: Header
    rows: list[Row] = field(default_factory=list)

    def cells(self, name: str) -> list[str]:
        return [self.header.cell(row.cells, name) for row in self.rows] if name in self.header.columns else []


@dataclass
class Layout:
    """A sheet's structure. Every row that is not blank is a header, in a table, or listed as left out."""

    tables: list[Table] = field(default_factory=list)
    left_out: dict[str, list[int]] = field(default_factory=dict)  # row numbers by reason

    def leave_out(self, row: Row, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(row.number)


def lay_out(sheet: Sheet, chosen: Chosen) -> Layout:
    layout, last = Layout(), 0
    table: Table | None = None
    outside = "not under a header with m, n and k"
    is_markdown = sheet.separator == "|"
    rules = {row.number for row in sheet.rows if row.filled and all(map(_RULE.fullmatch, row.filled))}
    taken = rules | {row.number for row in sheet.rows if row.cells[1:]}  # a header has none of these just above it
    for row in (row for row in sheet.rows if row.filled and row.number not in rules):
        wordy = not any(cell[0].isdigit() or is_number(cell) for cell in row.filled)
        is_underlined = is_markdown and row.number + 1 in rules and row.number - 1 not in taken
        has_sizes = table and any(text.lstrip("([")[:1].isdigit() for text in table.header.sizes(row.cells))
        is_prose = is_markdown and len(row.cells) == 1  # as is `## Shapes`
        if (is_underlined or not has_sizes) and not is_prose and is_header(row.cells, chosen):
            layout.tables.append(table := Table(row, _header(row, chosen, [])))
        elif table is None:
            layout.leave_out(row, outside)
            continue
        elif remark := _remark(table.header, row):
            layout.leave_out(row, remark)
            continue
        elif (wordy or is_underlined) and table.rows and row.number > last + 1 and len(row.filled) > 1:
            table, outside = None, f"under a header without m, n and k in row {row.number}"
            layout.leave_out(row, outside)
        else:
            table.rows.append(row)
        last = row.number
    for table in layout.tables:
        table.header = _header(table.head, chosen, table.rows)
    return layout


def _may_shift(header: Header) -> bool:
    """Return whether a title of two words, such as `batch size`, may end before the last column in use."""
    used = set(header.columns.values())
    worded = {at for name, at in header.columns.items() if name not in ("m", "n", "k")}
    skips_a_title = max(used) >= len(used)
    return skips_a_title or any(at + 1 in worded for at in worded)


def check_widths(sheet: Sheet, table: Table) -> None:
    """Raise if a row is too wide. In a text file, one separator too many moves every later cell."""
    if not sheet.separator or not table.rows:
        return
    width, usual = len(table.header.titles), min(len(row.cells) for row in table.rows)
    for row in table.rows:
        split = sheet.separator == "," and re.search(r"(^|,)\d{1,3},\d{3}(,|$)", ",".join(row.cells))
        if any(row.cells[width:]) or (split and len(row.cells) > max(width, usual)):
            hint = ": write numbers without a thousands separator" if split else ""
            raise RowError(row, f"it has {len(row.cells)} cells, but the header has {width}{hint}")
    if sheet.separator == " " and all(len(row.cells) < width for row in table.rows) and _may_shift(table.header):
        raise RowError(table.rows[0], f"it has fewer cells than the header's {width} words: put commas between columns")
    *others, last = table.rows
    whole = min([width, *(len(row.cells) for row in others)])
    if sheet.open_ended and last is sheet.rows[-1] and len(last.cells) < whole:
        raise RowError(last, f"the file is cut off after {len(last.cells)} of its {width} cells")


def _header(row: Row, chosen: Chosen, below: list[Row]) -> Header:
    try:
        return read_header(row.cells, chosen, [each.cells for each in below])
    except InputError as error:
        raise RowError(row, error) from None


def _remark(header: Header, row: Row) -> str:
    """Return why a row inside a table is no problem, if it is none."""
    first, sizes = row.filled[0], header.sizes(row.cells)
    is_heading = len(row.filled) == 1 and first[0].isalpha() and not (header.orders and _SHAPE.search(first))
    if is_heading or not any(size.strip("-–") for size in sizes):
        return "no sizes"
    is_numbered = re.match(r"#\d", first) and all(size[:1].isdigit() for size in sizes)  # as in `#1 qkv`
    if _COMMENT.match(row.cells[0]) and not is_numbered:
        return "a comment"
    name = "" if header.is_ours else header.cell(row.cells, "name")
    return "a total" if _SUMMARY.fullmatch(first) or _SUMMARY.fullmatch(name) else ""
