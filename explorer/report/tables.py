"""A DataFrame as a terminal table, CSV or JSON."""

import re
from collections.abc import Mapping
from itertools import zip_longest
from typing import TextIO

import pandas as pd
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from explorer.report.text import number, printable, wrapped

MAX_ROWS = 2000  # of a terminal table
_FORMULA = ("=", "+", "-", "@", "\t", "\r")
_EXACT = ("alpha", "beta")  # part of a problem, which must read back as it was
_QUOTED_EXACT = re.compile(f'("(?:{"|".join(_EXACT)})":)"([^"]*)"')
_ROWS_AT_ONCE = 20_000
_LONGEST_WORD = 32  # a path or a kernel's whole name may be cut


def write_csv(table: pd.DataFrame, file: TextIO) -> None:
    """Write CSV. Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    words = table.select_dtypes(exclude=["number", "bool", "boolean"])
    safe = table.assign(**{str(name): column.map(_as_text) for name, column in words.items()})
    safe = safe.assign(**{name: table[name].map(_in_full) for name in _EXACT if name in table})
    safe.to_csv(file, index=False, float_format="%.6g", lineterminator="\n")


def write_json(table: pd.DataFrame, file: TextIO) -> None:
    """Write a list of objects, in pieces, so that a large table is never one string."""
    # pandas rounds every float, so the exact columns pass through it as text and then lose their quotes.
    table = table.assign(**{name: table[name].map(_as_json) for name in _EXACT if name in table})
    file.write("[")
    for first in range(0, len(table), _ROWS_AT_ONCE):
        piece = table.iloc[first : first + _ROWS_AT_ONCE].to_json(orient="records", double_precision=6)
        file.write(("," if first > 0 else "") + _QUOTED_EXACT.sub(r"\1\2", piece[1:-1]))
    file.write("]\n")


def print_table(console: Console, table: pd.DataFrame, styles: Mapping[str, str] | None = None) -> None:
    """Print a table, or a paragraph a row if it is too wide. `styles` colours cells that hold certain words."""
    names = [printable(name) for name in table.columns]
    rows = [
        [Text(cell, style=(styles or {}).get(cell, "")) for cell in map(_cell, row)]
        for row in table.head(MAX_ROWS).itertuples(index=False)
    ]
    right = [pd.api.types.is_numeric_dtype(kind) and not pd.api.types.is_bool_dtype(kind) for kind in table.dtypes]
    columns = [{name, *(row[index].plain for row in rows)} for index, name in enumerate(names)]
    for gap in (2, 1):
        if widths := _widths(columns, console.width - gap * (len(names) - 1)):
            lines = _lines(console, [Text(name, "bold") for name in names], widths, right, gap, heading=True)
            lines.append(Text(("-" if console.options.ascii_only else "─") * (sum(widths) + gap * (len(names) - 1))))
            lines += (line for row in rows for line in _lines(console, row, widths, right, gap))
            break
    else:
        lines = [line for row in rows for line in _paragraph(names, row, console.width)]
    console.print(Text("\n").join(lines), soft_wrap=True)
    if len(table) > MAX_ROWS:
        console.print(f"And {len(table) - MAX_ROWS:,} more rows; --format csv gives all.", style="dim")


def without_blank_columns(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[:, (table.astype(str) != "").any()]


def _widths(columns: list[set[str]], room: int) -> list[int]:
    """Return each column's share of the room, or nothing if that would cut words and numbers in two."""
    widths = [max(1, *map(cell_len, column)) for column in columns]
    longest_words = (max(cell_len(word) for cell in column for word in cell.split(" ")) for column in columns)
    least = [min(max(word, 1), _LONGEST_WORD) for word in longest_words]
    if sum(least) > room:
        return []
    widths = [min(width, room) for width in widths]
    while sum(widths) > room:
        widths[max(range(len(widths)), key=lambda index: widths[index] - least[index])] -= 1
    return widths


def _lines(
    console: Console, row: list[Text], widths: list[int], right: list[bool], gap: int, heading: bool = False
) -> list[Text]:
    cells = [wrapped(console, cell, width) for cell, width in zip(row, widths, strict=True)]
    if heading:
        cells = [[Text()] * (max(map(len, cells)) - len(cell)) + cell for cell in cells]
    lines = []
    for parts in zip_longest(*cells, fillvalue=Text()):
        line = Text()
        for part, width, is_right in zip(parts, widths, right, strict=True):
            spare = " " * (width - part.cell_len)
            line.append(spare if is_right else "").append(part).append((spare if not is_right else "") + " " * gap)
        line.rstrip()
        lines.append(line)
    return lines


def _paragraph(names: list[str], row: list[Text], width: int) -> list[Text]:
    lines = [Text()]
    for name, cell in zip(names, row, strict=True):
        if cell.plain:
            pair = Text.assemble((f"{name} " if name else "", "dim"), cell)
            if lines[-1] and lines[-1].cell_len + 2 + pair.cell_len > width:
                lines.append(Text("  ") + pair)
            else:
                lines[-1].append("  " if lines[-1] else "").append(pair)
    return lines


def _as_text(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = f"'{value}" if value.lstrip("'").startswith(_FORMULA) else value
    return re.sub(r"\r\n?", "\n", text)  # before Python 3.13, csv does not quote a bare carriage return


def _in_full(value: float) -> str:
    return "" if pd.isna(value) else repr(float(value)).removesuffix(".0")


def _as_json(value: float) -> str:
    return "null" if pd.isna(value) else repr(float(value))


def _cell(value: object) -> str:
    if value is None or value is pd.NA:
        return "–"
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    return number(value) if isinstance(value, float) else printable(value)
