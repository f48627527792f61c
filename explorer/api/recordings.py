"""A recording's folder, which the ranks of one job may fill side by side."""

import fcntl
import io
import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from explorer.cliffs.workload import shapes_table
from explorer.model.errors import ExplorerError, InputError
from explorer.model.files import lock_file, replace_file
from explorer.model.workload import ReadOptions, Use, merged
from explorer.readers.formats import read_shapes
from explorer.report.tables import write_csv

SHAPES = "shapes.csv"
_TURN = ".turn"
# Each member of a job holds a shared lock on this file. It is empty until one of them has written the shapes.
_JOB = ".job"


class Folder:
    def __init__(self, path: Path, job: BinaryIO) -> None:
        self.path, self._job = path, job

    def add(self, uses: list[Use]) -> list[Use]:
        """All that the job has recorded so far. An earlier job's recording gives way only to a whole new one."""
        path = self.path / SHAPES
        try:
            self.path.mkdir(parents=True, exist_ok=True)  # the program may have cleared its output folder
            with lock_file(self.path / _TURN, wait=True):
                if self._job.seek(0, io.SEEK_END) and _holds_shapes(path):
                    uses = merged([*read_shapes(path, ReadOptions()).uses, *uses])
                write_csv(shapes_table(uses), text := io.StringIO())
                replace_file(path, text.getvalue().encode(errors="replace"), durable=True)
                self._job.write(b"written")
        except OSError as error:
            raise ExplorerError(f"cannot write {path}: {error.strerror}") from error
        return uses


@contextmanager
def joined(out: Path | None, overwrite: bool, began: float) -> Iterator[Folder]:
    """Those that overlap in time are one job. `began` is when this one was started, by time.time()."""
    with ExitStack() as stack:
        try:
            is_new = out is None or not out.exists()
            path = _numbered_folder() if out is None else out
            path.mkdir(parents=True, exist_ok=True)
            if is_new:
                stack.callback(_remove_if_empty, path)
            with lock_file(path / _TURN, wait=True):
                job = stack.enter_context((path / _JOB).open("a+b", buffering=0))
                stack.callback(_leave, path, job)
                if _is_alone(job):
                    _begin_job(path, job, overwrite, began)
                fcntl.flock(job, fcntl.LOCK_SH)
        except OSError as error:
            raise InputError(f"cannot write to {out or 'runs'}: {error.strerror}") from error
        yield Folder(path, job)


def _begin_job(path: Path, job: BinaryIO, overwrite: bool, began: float) -> None:
    job.truncate(0)
    if _holds_shapes(path / SHAPES):
        if (path / SHAPES).stat().st_mtime > began:  # by a rank that was quicker than this one's start
            job.write(b"written")
        elif not overwrite:
            raise InputError(f"{path} already holds a recording: give another --out, or --overwrite")


def _leave(path: Path, job: BinaryIO) -> None:
    with suppress(OSError), lock_file(path / _TURN, wait=True):
        if _is_alone(job):
            (path / _JOB).unlink(missing_ok=True)
        fcntl.flock(job, fcntl.LOCK_UN)


def _is_alone(job: BinaryIO) -> bool:
    try:
        fcntl.flock(job, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _holds_shapes(path: Path) -> bool:
    """More than its heading."""
    return path.exists() and len(path.read_bytes().strip().splitlines()) > 1


def _remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        path.rmdir()


def _numbered_folder() -> Path:
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (folder := Path("runs", f"record-{number}")).mkdir()
            break
    return folder
