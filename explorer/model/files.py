"""Writing files that other processes may read or write meanwhile."""

import fcntl
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from explorer.model.errors import InputError

MAX_OWN_BYTES = 1 << 30


def replace_file(path: Path, data: bytes, durable: bool = False) -> Path:
    """Write a file so that a reader sees the old one or the new one, and never a part. `durable` waits for the disk.

    The file keeps its mode, and a link stays a link.
    """
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name}.{threading.get_native_id()}")
    try:
        with partial.open("wb") as file:
            with suppress(FileNotFoundError, PermissionError):  # some file systems have no modes
                shutil.copymode(target, partial)
            file.write(data)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    return path


def check_replaceable(path: Path, what: str, is_own: Callable[[bytes], bool], overwrite: bool) -> None:
    """Raise InputError unless `what` may be written there. This is the rule for every output.

    Without `overwrite`, a file is replaced only if it is empty, or `is_own` finds explorer's own earlier output of the
    same kind in its content.
    """
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path} is not a regular file, so {what} cannot be written there")
    size = path.stat().st_size
    if size and not overwrite and not (size <= MAX_OWN_BYTES and is_own(path.read_bytes())):
        raise InputError(f"{path} exists, and {what} would replace it: give another name, or --overwrite")


@contextmanager
def lock_file(path: Path, wait: bool) -> Iterator[None]:
    """Lock a file that exists only while it is held. Without `wait`, BlockingIOError says that another holds it."""
    while True:
        with path.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            try:
                is_held = os.path.samestat(os.fstat(file.fileno()), path.stat())
            except FileNotFoundError:  # its last holder has just removed it
                is_held = False
            if is_held:
                try:
                    yield
                finally:
                    with suppress(OSError):
                        path.unlink()
                return
