"""What a page is made of. No part knows how many runs it tells of, and every string in one is plain text."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import pandas as pd

from explorer.report.text import number

MAX_ROWS = 2000

HEADINGS = {
    "dtype": "type",
    "label": "sweep",
    "us": "time, µs",
    "tflops": "TFLOP/s",
    "gbps": "GB/s",
    "x_ideal": "× ideal",
    "ratio": "time ratio, ×",
    "factor": "jump, ×",
    "workspace": "workspace, bytes",
    "align": "alignment, bytes",
    "sm_count": "SMs",
    "sm_mhz": "SM clock, MHz",
}

Json = dict[str, Any]


class Note(NamedTuple):
    text: str
    tone: str = "muted"  # or plain, warning, fault, replay


class Statement(NamedTuple):
    text: str
    mark: str = ""
    tone: str = ""  # or severe, gain
    label: str = ""
    place: str = ""  # where on the maps, as `Atlas.place` gives it


class Cell(NamedTuple):
    text: str
    key: float | None = None  # what a column of numbers is sorted by
    title: str = ""
    command: bool = False
    place: str = ""


class Column(NamedTuple):
    name: str
    numeric: bool
    cells: list[Cell]


class Picture(NamedTuple):
    png: bytes
    description: str


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    notes: Sequence[Note] = ()
    statements: Sequence[Statement] = ()
    atlas: Json | None = None
    table: Sequence[Column] = ()
    facts: Sequence[tuple[str, str]] = ()
    pictures: Sequence[Picture] = ()
    commands: Sequence[str] = ()


@dataclass(frozen=True)
class Page:
    title: str
    sources: Sequence[Note]
    notes: Sequence[Note]
    sections: Sequence[Section]


def columns(table: pd.DataFrame, labels: Mapping[str, str], names: Mapping[str, str] | None = None) -> list[Column]:
    """Return the columns that `names` selects and heads. One that it heads by its own name is put in words.

    A kernel is shown by its label, and in full when pointed at.
    """
    found = []
    for name, heading in (names or {name: name for name in table.columns}).items():
        cells = [_cell(value, labels if "kernel" in name else {}) for value in table[name].head(MAX_ROWS)]
        numeric = all(cell.key is not None or cell.text == "–" for cell in cells)
        if any(cell.text for cell in cells):
            found.append(Column(_in_words(name) if heading == name else heading, numeric, cells))
    return found


def rows_left_out(table: pd.DataFrame, where: str = "--format csv") -> list[Note]:
    text = f"These are the first {MAX_ROWS:,} of {len(table):,} rows; {where} gives all."
    return [Note(text, "warning")] if len(table) > MAX_ROWS else []


def finite(value: float) -> float | None:
    """Return None for NaN, which JSON lacks."""
    return float(f"{value:.6g}") if math.isfinite(value) else None


def _in_words(name: str) -> str:
    """Put a column's name in words: `us_before` becomes `time before, µs`."""
    stem, _, side = name.rpartition("_")
    side = {"a": "in A", "b": "in B", "before": "before", "after": "after"}.get(side, "")
    if name in HEADINGS or not (stem and side):
        return HEADINGS.get(name, name.replace("_", " "))
    what, comma, unit = _in_words(stem).partition(", ")
    return f"{what} {side}{comma}{unit}"


def _cell(value: Any, labels: Mapping[str, str]) -> Cell:
    if pd.isna(value):
        return Cell("–")
    if isinstance(value, bool):
        return Cell("yes" if value else "no")
    if isinstance(value, float):
        return Cell(number(value), finite(value))
    if isinstance(value, Real):
        return Cell(str(value), float(value))
    if re.fullmatch(r"\d+(\.\d+)?[×%]", str(value)):
        return Cell(value, float(value[:-1]))
    return Cell(labels[value], title=value) if value in labels else Cell(str(value))
