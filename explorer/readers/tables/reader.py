"""Tables of shapes as people save them: CSV, TSV and xlsx."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice, product

from explorer.model.errors import InputError
from explorer.model.problem import SIZES
from explorer.model.workload import ReadOptions, Shapes, Use, merged
from explorer.readers.source import Source
from explorer.readers.tables.aligned import words_in
from explorer.readers.tables.layout import Layout, RowError, Table, check_widths, lay_out
from explorer.readers.tables.numbers import Numbers, may_be_rounded
from explorer.readers.tables.row import NUMERIC, read_use
from explorer.readers.tables.sheets import Sheet, is_workbook, read_text, read_workbook
from explorer.readers.tables.titles import Chosen, meanings, title_of

_SEPARATORS = ",;\t| "
_HEADER_WITHIN = 200  # lines
_CONVENTIONS = {
    "blas": "Sizes were read in the blas convention (column-major); --convention torch reads [M,K] @ [K,N].",
    "torch": "Sizes were read in the torch convention, [M,K] @ [K,N], and are shown in the blas one: m and n swap.",
    "stated": "The operands' columns give the layouts. Where the output is row-major, m and n swap.",
}


def recognises(source: Source) -> bool:
    return is_workbook(source) or bool(_separator(source, {}))


def read_shapes(source: Source, options: ReadOptions) -> Shapes:
    chosen = options.columns
    separator = "" if is_workbook(source) else _separator(source, chosen) or ","
    sheets = [read_text(source, separator, chosen)] if separator else read_workbook(source)
    shapes, tables = Shapes(), []
    for sheet in sheets:
        try:
            layout = lay_out(sheet, chosen)
            for table in (table for table in layout.tables if table.rows):
                _read_table(sheet, table, layout, options.convention, shapes)
        except RowError as error:
            raise source.error(f"sheet {sheet.name!r}, {error}" if sheet.name else str(error)) from None
        tables += layout.tables
        shapes.notes += _left_out(sheet, layout)
    if not shapes.uses:
        raise source.error("it has no shapes under its header" if tables else _no_header(sheets, chosen))
    found = {name for table in tables for title in table.header.titles for name in title_of(title).chosen_for(chosen)}
    if not tables[0].header.is_ours and (absent := [x for name, x in chosen.items() if x and name not in found]):
        raise source.error(f"no column has the title {absent[0]!r}: it has {', '.join(tables[0].head.filled)}")
    return Shapes(merged(shapes.uses), list(dict.fromkeys(shapes.notes)))


def _separator(source: Source, chosen: Chosen) -> str:
    """Return the separator that gives the most known titles. Two sizes will do, so the third is asked for."""
    best, most = "", (False, False, 0, 0)
    # Without its NULs, UTF-16 is known for a table too, and gets advice instead of a plain refusal.
    text = source.head_text.replace("\0", "")
    # A title may hold a quoted line break, and a line above the header a stray quotation mark: NUL stands for none.
    for separator, quote in product(_SEPARATORS, ('"', "\0")):
        rows = csv.reader(io.StringIO(text, newline=None), delimiter=separator, quotechar=quote)
        with suppress(csv.Error):
            for row in islice(rows, _HEADER_WITHIN):
                has_gaps = separator == " " and "" in row[next((at for at, x in enumerate(row) if x), 0) :]
                row = words_in(" ".join(row[:500])) if separator == " " else row[:500]
                named = meanings(titles := [title.strip() for title in row if title.strip()], chosen)
                if len(named & set("mnk")) < 2 or any(re.search(r"[|\t]", title) for title in titles):
                    continue
                is_prose = separator == " " and not has_gaps and 2 * len(named) <= len(titles)
                # The wrong separator leaves the right one in a title, or cuts `(M, N, K)` apart.
                is_whole = not any(re.search(r"[,;(\[]", re.sub(r"[(\[].*?[)\]]", "", title)) for title in titles)
                if not is_prose and (rank := (named >= set("mnk"), is_whole, len(named), len(titles))) > most:
                    best, most = separator, rank
    return best


def _read_table(sheet: Sheet, table: Table, layout: Layout, convention: str, shapes: Shapes) -> None:
    check_widths(sheet, table)
    numbers = Numbers((cell for name in NUMERIC for cell in table.cells(name)), sheet.separator, table.header.factors)
    uses = []
    for row in table.rows:
        try:
            use = read_use(table.header, row.cells, numbers, "blas" if table.header.is_ours else convention)
        except InputError as error:
            raise RowError(row, error) from None
        if use.count:
            uses.append(use)
        else:
            layout.leave_out(row, "a count of 0")
    shapes.uses += uses
    shapes.notes += _assumptions(table, uses, convention)


def _assumptions(table: Table, uses: list[Use], convention: str) -> Iterator[str]:
    header = table.header
    if header.is_ours:
        yield "Sizes were read in the blas convention, in which explorer wrote them."
        return
    is_stated = "trans_c" in header.columns or any(re.fullmatch("[rc]{3}", x.lower()) for x in table.cells("layout"))
    yield _CONVENTIONS["stated" if is_stated else convention]
    if plain := [header.titles[at] for at, order in header.orders.items() if not order]:
        yield f"The title {plain[0]!r} gives no order, so it is m, n, k: --column mkn=TITLE gives another."
    if inferred := [f"{x} from {header.titles[header.columns[x]]!r}" for x in header.inferred if x not in SIZES]:
        yield f"Read by their values: {', '.join(inferred)}."
    if not (dtypes := table.cells("dtype")):
        yield "No column gives the data type, so it is f32" + (" unless the shape names one." if header.orders else ".")
    elif untyped := [row.number for row, cell in zip(table.rows, dtypes, strict=True) if not re.search(r"\w", cell)]:
        yield f"The data type is f32 where its cell is empty: {_rows(untyped)}."
    if short := [cell for name in SIZES for cell in table.cells(name) if may_be_rounded(cell)]:
        yield f"Sizes such as {short[0]} were taken as exact: if they are rounded, write all their digits."
    if header.unused:
        yield f"Columns not used: {', '.join(header.unused)}."
    if "algo" in header.columns and not any(use.algo for use in uses):
        yield "The algo column is not used: an algo is nine or ten numbers joined by slashes."


def _left_out(sheet: Sheet, layout: Layout) -> Iterator[str]:
    where = f" of sheet {sheet.name!r}" if sheet.name else ""
    for reason, numbers in layout.left_out.items():
        yield f"Left out {_rows(numbers)}{where}: {reason}."


def _rows(numbers: list[int]) -> str:
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    if len(runs) > 6:
        return f"{len(numbers):,} rows between {numbers[0]} and {numbers[-1]}"
    spans = ", ".join(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"row{'s' if len(numbers) > 1 else ''} {spans}"


def _no_header(sheets: list[Sheet], chosen: Chosen) -> str:
    for row in (row for sheet in sheets for row in sheet.rows):
        if len(missing := set("mnk") - meanings(row.cells, chosen)) == 1:
            (size,) = missing
            return f"row {row.number}: the header has no column {size}: name it with --column {size}=TITLE"
    return "no row is a header with the columns m, n and k, or with a column of MxNxK shapes: see --column"
