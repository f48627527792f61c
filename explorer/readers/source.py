"""A user's file, opened read-only and within a size limit. gzip is unpacked on the way."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from explorer.model.errors import InputError

HEAD_BYTES = 256 << 10
MIB, GIB = 1 << 20, 1 << 30


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        with InputError.on_os_error(f"cannot read {path}"):
            if path.is_dir():
                raise InputError(f"{path} is a folder: name a file in it, or for a run try explorer cliffs")
            if not path.is_file():
                raise InputError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}")
            self.size = path.stat().st_size
            with path.open("rb") as file:
                self.compressed = file.read(2) == b"\x1f\x8b"

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}: {cause}")

    @cached_property
    def head(self) -> bytes:
        """The file's beginning, from which its kind is told."""
        with self._opened() as file:
            return file.read(HEAD_BYTES)

    @cached_property
    def head_text(self) -> str:
        return self.head.decode("utf-8-sig", errors="replace")

    def too_large(self, limit: int, kind: str) -> InputError:
        stated = f"{limit // GIB} GiB" if limit >= GIB else f"{limit // MIB} MiB"
        return self.error(f"it is larger{' unpacked' if self.compressed else ''} than {stated}, the limit for {kind}")

    @contextmanager
    def open(self, limit: int, kind: str) -> Iterator[BinaryIO]:
        """Open the file's bytes. `kind` names it in the refusal, as in "a table"."""
        if self.size > limit:
            raise self.too_large(limit, kind)
        with self._opened() as file:
            limited = _Limited(file, limit, self.too_large(limit, kind))
            yield io.BufferedReader(limited, MIB) if self.compressed else file

    @contextmanager
    def open_text(self, limit: int, kind: str) -> Iterator[TextIO]:
        with self.open(limit, kind) as file, io.TextIOWrapper(file, "utf-8-sig", errors="replace") as text:
            yield text

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        try:
            with gzip.open(self.path) if self.compressed else self.path.open("rb") as file:
                yield file  # type: ignore[misc]
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise self.error("its gzip data is cut off or damaged") from error
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from error


class _Limited(io.RawIOBase):
    def __init__(self, file: BinaryIO, limit: int, refusal: InputError) -> None:
        self._file, self._left, self._refusal = file, limit, refusal

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        self._left -= len(data)
        if self._left < 0:
            raise self._refusal
        buffer[: len(data)] = data
        return len(data)
