"""Where output goes: results to standard output; progress, and the notes on csv or json, to standard error."""

import io
import sys
from collections.abc import Mapping
from typing import TextIO

import pandas as pd

from explorer.cli.options import Format
from explorer.cli.screen import console as console
from explorer.cliffs.analysis import Analysis
from explorer.report.summary import print_heading, print_notes
from explorer.report.tables import print_table, write_csv, write_json


def data_stream() -> TextIO:
    """Return standard output in UTF-8, since a locale's encoding may lack characters of the data."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    return sys.stdout


def write_data(table: pd.DataFrame, format: Format) -> None:
    (write_csv if format == Format.CSV else write_json)(table, data_stream())


def write_table(table: pd.DataFrame, format: Format, styles: Mapping[str, str] | None = None) -> None:
    if format == Format.TABLE:
        print_table(console(table=True), table, styles)
    else:
        write_data(table, format)


def write_run_data(analysis: Analysis, table: pd.DataFrame, format: Format) -> None:
    """Write a run's table with its source in it, since the data will be read without the notes."""
    notes = console(stderr=True)
    print_heading(notes, analysis)
    print_notes(notes, analysis)
    write_data(
        table.assign(gpu=pd.Categorical([analysis.environment.gpu]).repeat(len(table)), replayed=analysis.replayed),
        format,
    )
