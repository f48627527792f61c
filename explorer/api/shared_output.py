"""An output file that the ranks of one job write side by side. Commands that overlap in time are one job."""

import fcntl
import io
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, ClassVar, Generic, Self, TypeVar

from explorer.model.errors import ExplorerError, InputError
from explorer.model.files import check_replaceable, lock_file, replace_file

R = TypeVar("R")


def job_file(path: Path) -> Path:
    """Return the file that each member of a job locks. It is empty until one of them has written the output."""
    return path.with_name(f".{path.name}.job")


class SharedOutput(ABC, Generic[R]):
    """An output that overlapping commands add to. `began` is when this command started, by time.time()."""

    what: ClassVar[str]  # as in "the statistics"

    def __init__(self, path: Path, overwrite: bool, began: float) -> None:
        self.path, self._overwrite, self._began = path, overwrite, began
        self._turn = path.with_name(f".{path.name}.turn")
        self._job: BinaryIO = io.BytesIO()

    @abstractmethod
    def is_own(self, data: bytes) -> bool:
        """Return whether this is an earlier output of the same kind."""

    @abstractmethod
    def encode(self, rows: list[R]) -> bytes: ...

    @abstractmethod
    def merged_with_stored(self, rows: list[R]) -> list[R]: ...

    def check_earlier(self) -> None:
        """Raise InputError if a new job may not replace what is there."""
        check_replaceable(self.path, self.what, self.is_own, self._overwrite)

    @contextmanager
    def joined(self) -> Iterator[Self]:
        with ExitStack() as stack:
            with InputError.on_os_error(f"cannot write {self.path}"):
                if not self.path.parent.is_dir():
                    self.path.parent.mkdir(parents=True, exist_ok=True)
                    stack.callback(remove_if_empty, self.path.parent)
                with lock_file(self._turn, wait=True):
                    self._job = stack.enter_context(job_file(self.path).open("a+b", buffering=0))
                    stack.callback(self._leave)
                    if self._is_alone():
                        self._begin_job()
                    fcntl.flock(self._job, fcntl.LOCK_SH)
            yield self

    def add(self, rows: list[R]) -> list[R]:
        """Write the rows with those of the rest of the job, and return them all. No rows never replace any data."""
        with ExplorerError.on_os_error(f"cannot write {self.path}"):
            self.path.parent.mkdir(parents=True, exist_ok=True)  # the program may have cleared its output folder
            with lock_file(self._turn, wait=True):
                if self.holds_data():
                    if not rows:
                        return rows
                    check_replaceable(self.path, self.what, self.is_own, self._overwrite)
                    if self._is_of_this_job():
                        rows = self.merged_with_stored(rows)
                replace_file(self.path, self.encode(rows), durable=True)
                with suppress(OSError):
                    os.utime(self.path, (time.time(),) * 2)  # by the clock of `began`, and not by a file server's
                    self._job.write(b"written")
        return rows

    def holds_data(self) -> bool:
        return self.path.exists() and self.path.stat().st_size > 0 and not self._is_empty_output()

    def _is_empty_output(self) -> bool:
        empty = self.encode([])
        return self.path.stat().st_size == len(empty) and self.path.read_bytes() == empty

    def _is_of_this_job(self) -> bool:
        """Return whether a rank of this job wrote the file, maybe before this one joined. A future date is ignored."""
        is_recent = self._began < self.path.stat().st_mtime <= time.time()
        return (is_recent or self._job.seek(0, io.SEEK_END) > 0) and self.is_own(self.path.read_bytes())

    def _begin_job(self) -> None:
        """Start a new job. What a killed one left in the job file is dropped only once this one is sure to start."""
        is_recent = self.path.is_file() and self._began < self.path.stat().st_mtime <= time.time()
        is_joined = is_recent and self.is_own(self.path.read_bytes())
        if not is_joined:
            self.check_earlier()
        self._job.truncate(0)
        self._job.write(b"written" * is_joined)

    def _is_alone(self) -> bool:
        try:
            fcntl.flock(self._job, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _leave(self) -> None:
        with suppress(OSError), lock_file(self._turn, wait=True):
            if self._is_alone():
                job_file(self.path).unlink(missing_ok=True)
            fcntl.flock(self._job, fcntl.LOCK_UN)


def remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        path.rmdir()
