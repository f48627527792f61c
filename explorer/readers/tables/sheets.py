"""A CSV, TSV or xlsx file as rows of text."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import pandas as pd

from explorer.model.errors import InputError
from explorer.readers.source import MIB, Source

MOST_BYTES = 32 * MIB  # of a workbook, unpacked
MOST_ROWS = 200_000
MOST_CELLS = 10_000_000
_KIND = "a table"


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


def read_text(source: Source, separator: str) -> Sheet:
    data = _bytes(source)
    if b"\0" in data:
        raise source.error("it holds NUL bytes, so it is damaged or not UTF-8: save it as CSV UTF-8")
    lines = data.splitlines()
    width = 1 + max(line.count(separator.encode()) for line in lines)
    _check_extent(source, len(lines), len(lines) * width)
    try:
        # Only the Python engine tells a cell that is missing from one that is empty.
        table = pd.read_csv(
            io.BytesIO(data),
            sep=separator,
            names=range(width),
            dtype=object,
            engine="python",
            encoding="utf-8-sig",
            encoding_errors="replace",
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except ValueError as error:
        raise source.error(f"it is cut off, or a quotation mark is out of place ({error})") from error
    cells = ([cell.strip() for cell in row if isinstance(cell, str)] for row in table.to_numpy().tolist())
    return Sheet([Row(*each) for each in enumerate(cells, 1)], "", separator, not data.endswith((b"\n", b"\r")))


def read_workbook(source: Source) -> list[Sheet]:
    data = _bytes(source)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(part.file_size for part in archive.infolist()) > MOST_BYTES:
                raise source.error(f"it is larger unpacked than {MOST_BYTES // MIB} MiB, the limit for {_KIND}")
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles that openpyxl lacks
            return list(_sheets(source, data))
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise
        raise source.error("it is cut off or damaged, and cannot be opened as an xlsx workbook") from error


def _sheets(source: Source, data: bytes) -> Iterator[Sheet]:
    """Row by row, since one stray cell far out would make a DataFrame of billions."""
    from openpyxl import load_workbook  # type: ignore[import-untyped, unused-ignore]

    values, formulas = (load_workbook(io.BytesIO(data), read_only=True, data_only=only) for only in (True, False))
    cells = 0
    with closing(values), closing(formulas):
        for pair in zip(values.worksheets, formulas.worksheets, strict=True):
            rows = []
            for number, (saved, typed) in enumerate(zip(*map(_all_rows, pair), strict=True), 1):
                cells += len(saved) + 1
                if texts := list(map(_text, saved, typed)):
                    rows.append(Row(number, texts))
                _check_extent(source, len(rows), cells)
            yield Sheet(rows, pair[0].title)


def _all_rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # some programs state an extent that leaves rows out
    return sheet.iter_rows()


def _text(saved: Any, typed: Any) -> str:
    """A formula that was never calculated is given as typed, so that it is not taken for an empty cell."""
    value = typed.value if saved.value is None and saved.data_type == "n" else saved.value
    text = "" if value is None else str(value).strip()
    # A fourth decimal keeps a true number from looking like a group of thousands.
    return text + "0" if isinstance(value, float) and re.search(r"\.\d{3}$", text) else text


def _bytes(source: Source) -> bytes:
    with source.open(MOST_BYTES, _KIND) as file:
        return file.read()


def _check_extent(source: Source, rows: int, cells: int) -> None:
    if rows > MOST_ROWS or cells > MOST_CELLS:
        raise source.error(f"it has more than {MOST_ROWS:,} rows or {MOST_CELLS:,} cells, the limit for {_KIND}")
