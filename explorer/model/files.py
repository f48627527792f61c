"""Writing files that other processes may read or write meanwhile."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def replace_file(path: Path, data: bytes, durable: bool = False) -> Path:
    """A reader sees the old file or the new one, and never a part. `durable` waits for the disk."""
    partial = path.with_name(f".{path.name}.{threading.get_native_id()}")
    try:
        partial.write_bytes(data)
        if durable:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return path


@contextmanager
def lock_file(path: Path, wait: bool) -> Iterator[None]:
    """It is there only while it is held. Without `wait`, BlockingIOError says that another holds it."""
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
