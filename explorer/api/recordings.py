"""A recording's folder: its shapes.csv, and the counts of a `record` that has not written them there."""

import io
import itertools
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from explorer.api.shared_output import SharedOutput
from explorer.cliffs.workload import shapes_table
from explorer.model.errors import NONSENSE, InputError, cause_of
from explorer.model.workload import ReadOptions, Shapes, Use, merged
from explorer.native.counters import chunk_files, migrated, process_of, read_rows
from explorer.readers import counts
from explorer.readers.formats import read_shapes
from explorer.report.tables import write_csv

SHAPES = "shapes.csv"
# In a folder of counts until they are in shapes.csv. docs/formats.md describes it.
UNREAD, COUNTS_FORMAT = "unread.json", 2


class ShapesFile(SharedOutput[Use]):
    def table(self, rows: list[Use]) -> pd.DataFrame:
        return shapes_table(rows)

    def encode(self, rows: list[Use]) -> bytes:
        write_csv(self.table(rows), text := io.StringIO())
        return text.getvalue().encode(errors="replace")

    def is_own(self, data: bytes) -> bool:
        return data.startswith(self.encode([]))

    def merged_with_stored(self, rows: list[Use]) -> list[Use]:
        return merged([*read_shapes(self.path, ReadOptions()).uses, *rows])


class MissesFile(ShapesFile):
    what = "the calls that missed"

    def table(self, rows: list[Use]) -> pd.DataFrame:
        """Add the column `missed`, which tells this file from a whole recording that it must not replace."""
        return shapes_table(rows).assign(missed=True)


class RecordingFile(ShapesFile):
    """A recording takes a run of the program to make again, so even an earlier one is replaced only when asked."""

    what = "a recording"
    _outdated: tuple[Path, ...] = ()

    def check_earlier(self) -> None:
        self._outdated = tuple(folder for folder, _ in _unread_folders(self.path.parent))
        if not self._overwrite and (self._outdated or (self.path.is_file() and self.holds_data())):
            raise InputError(f"{self.path.parent} already holds a recording: give another --out, or --overwrite")
        super().check_earlier()

    def add(self, rows: list[Use]) -> list[Use]:
        written = super().add(rows)
        for folder in self._outdated if rows else ():
            shutil.rmtree(folder, ignore_errors=True)
        return written

    def counts_folder(self) -> Path:
        """Make a folder for this command's counts and logs, which `read_unfinished` reads if the command is killed."""
        with InputError.on_os_error(f"cannot write to {self.path.parent}"):
            folder = Path(tempfile.mkdtemp(prefix="logs-", dir=self.path.parent)).resolve()
        # A shapes.csv that is dated later than this is of the same job.
        since = 0 if self.holds_data() and self._is_of_this_job() else self._began
        with suppress(OSError):  # on a full disk the counts are not kept here either
            (folder / UNREAD).write_text(json.dumps({"format": COUNTS_FORMAT, "since": since}))
        return folder


class _Mark(NamedTuple):
    format: int
    since: float  # from when on a shapes.csv belongs to these counts


def read_unfinished(folder: Path) -> Shapes | None:
    """Read the calls of a recording whose command was killed or still runs. Return None if there is none."""
    if not (unread := dict(_unread_folders(folder))):
        return None
    chunks = [path for each in unread for path in chunk_files(each)]
    rows = (row for path in chunks for row in read_rows(migrated(path.read_bytes(), unread[path.parent].format)))
    try:
        shapes = counts.read_counts(rows, {process_of(path.name) for path in chunks}, list(unread))
    except NONSENSE as error:
        raise InputError(f"the counts in {folder} are damaged: {cause_of(error)}") from error
    if not shapes.uses:
        return None
    shapes.notes.insert(0, "The recording was killed or is still running; these are the calls that it has counted.")
    with suppress(InputError, FileNotFoundError):
        if (path := folder / SHAPES).stat().st_mtime > min(mark.since for mark in unread.values()):
            shapes.uses = merged([*read_shapes(path, ReadOptions()).uses, *shapes.uses])
        else:
            shapes.notes.append(f"{path} is the earlier recording that it was to replace, and is left out.")
    return shapes


def _unread_folders(folder: Path) -> Iterator[tuple[Path, _Mark]]:
    """Yield each that holds any count or log."""
    for mark in sorted(folder.glob(f"logs-*/{UNREAD}")):
        try:
            facts = json.loads(mark.read_bytes())
            is_later, since = facts["format"] > COUNTS_FORMAT, float(facts["since"])
            holds_any = any(path != mark for path in mark.parent.iterdir())
        except (OSError, *NONSENSE):  # its command has just ended, or was killed as it began
            continue
        if is_later:
            raise InputError(f"{mark.parent} holds the counts of a later release of explorer: read them with that one")
        if holds_any:
            yield mark.parent, _Mark(facts["format"], since)


def numbered_folder() -> Path:
    with InputError.on_os_error("cannot write to runs"):
        Path("runs").mkdir(exist_ok=True)
        for number in itertools.count(1):
            with suppress(FileExistsError):
                (folder := Path("runs", f"record-{number}")).mkdir()
                break
    return folder
