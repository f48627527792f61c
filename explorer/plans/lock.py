"""Keeps two processes from tuning into one plan, where each would overwrite the other's entries."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from explorer.model.errors import ExplorerError, InputError


@contextmanager
def locked(plan: Path) -> Iterator[None]:
    """The lock is on a file beside the plan, since every save replaces the plan's own."""
    target = Path(os.path.realpath(plan))
    path = target.parent / f".{target.name}.lock"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("ab")
    except OSError as error:
        raise ExplorerError(f"cannot write {plan}: {error.strerror}") from error
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = os.path.samestat(os.fstat(file.fileno()), path.stat())  # its last holder may just have removed it
        except (BlockingIOError, FileNotFoundError):
            held = False
        if not held:
            raise InputError(f"another process is writing {plan}")
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()
