"""Opens a profile as a read-only database, whose tables and columns differ from one nsys to the next."""

import shlex
import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from explorer.readers.source import GIB, Source

SQLITE_MAGIC = b"SQLite format 3\0"
REPORT_MAGIC = b"NVIDIA Tegra Profiler Report"  # .nsys-rep, and .qdrep before it
LIMIT = 8 * GIB
PACKED_LIMIT = 2 * GIB  # of what gzip unpacks to, which needs room in the temporary folder


class Export:
    def __init__(self, connection: sqlite3.Connection, source: Source) -> None:
        self._connection, self.source = connection, source
        self.tables = {name for (name,) in self.rows("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def rows(self, query: str, *values: Any) -> sqlite3.Cursor:
        return self._connection.execute(query, values)

    def columns(self, table: str) -> set[str]:
        return {row[1] for row in self.rows(f"PRAGMA table_info({table})")} if table in self.tables else set()

    def first_of(self, table: str, *columns: str, otherwise: object = 0) -> str:
        """Return SQL for the first of these columns that the table has and the row fills."""
        present = self.columns(table)
        choices = [*(f'{table}."{name}"' for name in columns if name in present), str(otherwise)]
        return f"coalesce({', '.join(choices)})" if len(choices) > 1 else choices[0]


@contextmanager
def opened(source: Source) -> Iterator[Export]:
    with ExitStack() as stack:
        path = source.path.resolve()
        if source.compressed or source.head.startswith(REPORT_MAGIC):
            path = _as_sqlite(source, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="explorer-"))))
        if path.stat().st_size > LIMIT:
            raise source.too_large(LIMIT, "an nsys export")
        try:
            # Immutable, or SQLite would take locks and make journal files beside the user's file.
            connection = stack.enter_context(closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)))
            connection.text_factory = lambda data: data.decode(errors="replace")
            export = Export(connection, source)
            # SQLite pads a last page that is cut short with zeros.
            if path.stat().st_size % export.rows("PRAGMA page_size").fetchone()[0]:
                raise sqlite3.DatabaseError("its last page is incomplete")
            yield export
        except sqlite3.DatabaseError as error:
            raise source.error(f"its SQLite data is cut off or damaged ({error}): export it again") from error


def _as_sqlite(source: Source, scratch: Path) -> Path:
    is_report, path = source.head.startswith(REPORT_MAGIC), source.path.resolve()
    if source.size > PACKED_LIMIT:
        raise source.too_large(PACKED_LIMIT, "a packed nsys profile")
    # nsys tells a report by its suffix.
    if source.compressed or path.suffix not in (".nsys-rep", ".qdrep"):
        path = scratch / ("profile.nsys-rep" if is_report else "profile.sqlite")
        with source.open(PACKED_LIMIT, "a packed nsys profile") as packed, path.open("wb") as plain:
            shutil.copyfileobj(packed, plain)
    return _export(source, path, scratch / "export.sqlite") if is_report else path


def _export(source: Source, report: Path, out: Path) -> Path:
    if not (nsys := shutil.which("nsys")):
        command = shlex.join(_command("nsys", source.path, source.path.with_suffix(".sqlite")))
        raise source.error(f"only nsys reads a report, and none is on PATH; give explorer the output of: {command}")
    try:
        done = subprocess.run(
            _command(nsys, report, out), stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise source.error(f"{nsys} cannot be run to export it: {error.strerror}") from error
    if done.returncode or not out.is_file():
        said = " ".join((done.stderr.strip() or done.stdout).split())[-300:] or f"exit status {done.returncode}"
        raise source.error(f"nsys could not export it, so it may be cut off or from a newer nsys: {said}")
    return out


def _command(nsys: str, report: Path, out: Path) -> list[str]:
    return [nsys, "export", "--type", "sqlite", "--output", str(out), str(report)]
