"""A DataFrame as a terminal table, CSV or JSON."""

from collections.abc import Mapping
from typing import TextIO

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from explorer.report.text import number, printable

MOST_ROWS = 2000  # of a terminal table
_FORMULA = ("=", "+", "-", "@", "\t", "\r")
_EXACT = ("alpha", "beta")  # part of a problem, which must read back as it was
_ROWS_AT_ONCE = 20_000


def write_csv(table: pd.DataFrame, file: TextIO) -> None:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    words = table.select_dtypes(exclude=["number", "bool", "boolean"])
    safe = table.assign(**{str(name): column.map(_as_text) for name, column in words.items()})
    safe = safe.assign(**{name: table[name].map(_in_full) for name in _EXACT if name in table})
    safe.to_csv(file, index=False, float_format="%.6g", lineterminator="\n")


def write_json(table: pd.DataFrame, file: TextIO) -> None:
    """A list of objects, written in pieces so that a large table is never one string."""
    file.write("[")
    for first in range(0, len(table), _ROWS_AT_ONCE):
        piece = table.iloc[first : first + _ROWS_AT_ONCE].to_json(orient="records", double_precision=6)
        file.write("," * (first > 0) + piece[1:-1])
    file.write("]\n")


def print_table(console: Console, table: pd.DataFrame, styles: Mapping[str, str] | None = None) -> None:
    """`styles` colours the cells that hold certain words."""
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, column in table.items():
        numeric = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
        shown.add_column(
            Text(printable(name)), justify="right" if numeric else "left", overflow="fold", no_wrap=numeric
        )
    for row in table.head(MOST_ROWS).itertuples(index=False):
        shown.add_row(*(Text(cell, style=(styles or {}).get(cell, "")) for cell in map(_cell, row)))
    console.print(shown)
    if len(table) > MOST_ROWS:
        console.print(f"And {len(table) - MOST_ROWS:,} more rows; --format csv gives all.", style="dim")


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.lstrip("'").startswith(_FORMULA) else value


def _in_full(value: float) -> str:
    return "" if pd.isna(value) else repr(float(value)).removesuffix(".0")


def _cell(value: object) -> str:
    if value is None or value is pd.NA:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return number(value) if isinstance(value, float) else printable(value)
