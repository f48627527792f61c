"""A CSV, TSV or xlsx file as rows of text."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from explorer.model.errors import InputError
from explorer.readers.source import GIB, MIB, Source
from explorer.readers.tables.aligned import split_lines
from explorer.readers.tables.titles import Chosen

MAX_BYTES = 32 * MIB  # of a workbook, unpacked
MAX_ROWS = 200_000
MAX_CELLS = 10_000_000
MAX_RECORDING_BYTES = 4 * GIB
_RECORDING = b"m,n,k,batch,dtype,layout,count,api,dtype_b,out_dtype,compute,"
_KIND = "a table"
_MERGED = re.compile(rb"""[<:]mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_NUMERALS = re.compile(r"[(\[]?\d[\d\s.,x×*)\]]*")


class Row(NamedTuple):
    number: int  # from 1, as a spreadsheet shows it
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


class Sheet(NamedTuple):
    rows: list[Row]
    name: str = ""
    separator: str = ""  # a workbook has none
    open_ended: bool = False  # its last line has no end, as when a file is cut off


def is_workbook(source: Source) -> bool:
    return source.head.startswith(b"PK\x03\x04") and b"xl/" in source.head


def read_text(source: Source, separator: str, chosen: Chosen) -> Sheet:
    is_recording = source.head.startswith(_RECORDING)  # whatever `record` writes must be read
    with source.open_text(MAX_RECORDING_BYTES if is_recording else MAX_BYTES, _KIND) as file:
        text = file.read()
    if "\0" in text:
        raise source.error("it holds NUL bytes, so it is damaged or not UTF-8: save it as CSV UTF-8")
    if not is_recording:
        _check_extent(source, text.count("\n"), text.count(separator))
    lines = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[Row] = []
    try:
        for cells in split_lines(text, chosen) if separator == " " else lines:
            rows.append(Row(len(rows) + 1, [cell.strip().strip("*` " if separator == "|" else "") for cell in cells]))
    except csv.Error as error:
        raise source.error(f"row {len(rows) + 1}: it is cut off, or a quotation mark is out of place") from error
    return Sheet(rows, "", separator, not text.endswith("\n"))


def read_workbook(source: Source) -> list[Sheet]:
    with source.open(MAX_BYTES, _KIND) as file:
        data = file.read()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
                raise source.error(f"it is larger unpacked than {MAX_BYTES // MIB} MiB, the limit for {_KIND}")
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles that openpyxl lacks
            return list(_sheets(source, data))
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise
        raise source.error("it is cut off or damaged, and cannot be opened as an xlsx workbook") from error


def _sheets(source: Source, data: bytes) -> Iterator[Sheet]:
    """Read a workbook row by row, since one stray cell far out would make a DataFrame of billions."""
    from openpyxl import load_workbook  # type: ignore[import-untyped, unused-ignore]

    values, formulas = (load_workbook(io.BytesIO(data), read_only=True, data_only=only) for only in (True, False))
    cells = 0
    with closing(values), closing(formulas):
        for pair in zip(values.worksheets, formulas.worksheets, strict=True):
            rows = {}
            for number, (saved, typed) in enumerate(zip(*map(_all_rows, pair), strict=True), 1):
                cells += len(saved) + 1
                if texts := list(map(_text, saved, typed)):
                    rows[number] = texts
                _check_extent(source, len(rows), cells)
            for carried in _merged_cells(pair[0], rows):
                _check_extent(source, 0, cells := cells + carried)
            yield Sheet([Row(*each) for each in rows.items()], pair[0].title)


def _merged_cells(sheet: Any, rows: dict[int, list[str]]) -> Iterator[int]:
    """Give each merged cell its range's value, and yield the work done. A title spreads over no more columns."""
    from openpyxl.utils import range_boundaries  # type: ignore[import-untyped, unused-ignore]

    with sheet._get_source() as file:  # openpyxl lists the ranges only of a sheet that it holds cell by cell
        ranges = [range_boundaries(found.decode()) for found in _MERGED.findall(file.read())]
    last = max(rows, default=0)
    for left, top, right, bottom in sorted(ranges):
        value = "".join(rows.get(top, [])[left - 1 : left])
        for cells in (rows.get(number, []) for number in range(top, min(bottom, last) + 1)):
            if any(cells):  # else it only makes the row above taller
                end = right if any(map(_NUMERALS.fullmatch, [value, *cells])) else left
                cells += [""] * (end - len(cells))
                cells[left - 1 : end] = [value] * (end - left + 1)
            yield len(cells) + 1


def _all_rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # some programs state an extent that leaves rows out
    return sheet.iter_rows()


def _text(saved: Any, typed: Any) -> str:
    """Return a cell's text. A formula that was never calculated is given as typed, and not as an empty cell."""
    value = typed.value if saved.value is None and saved.data_type == "n" else saved.value
    text = "" if value is None else str(value).strip()
    # A fourth decimal keeps a true number from looking like a group of thousands.
    return text + "0" if isinstance(value, float) and re.search(r"\.\d{3}$", text) else text


def _check_extent(source: Source, rows: int, cells: int) -> None:
    if rows > MAX_ROWS or cells > MAX_CELLS:
        raise source.error(f"it has more than {MAX_ROWS:,} rows or {MAX_CELLS:,} cells, the limit for {_KIND}")
