"""Keeps two processes from tuning into one plan, where each would overwrite the other's entries."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from explorer.model.errors import ExplorerError, InputError
from explorer.model.files import lock_file


@contextmanager
def locked(plan: Path) -> Iterator[None]:
    """Lock a plan through a file beside it, since every save replaces the plan's own."""
    target = Path(os.path.realpath(plan))
    with ExitStack() as stack:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(lock_file(target.parent / f".{target.name}.lock", wait=False))
        except BlockingIOError:
            raise InputError(f"another process is writing {plan}") from None
        except OSError as error:
            raise ExplorerError(f"cannot write {plan}: {error.strerror}") from error
        yield
