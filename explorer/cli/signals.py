"""SIGTERM as an interrupt, so that a long command can save its work and say how far it came."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from explorer.cli.run import ProgramEnded


class _Terminated(KeyboardInterrupt):
    """explorer is to end by SIGTERM."""


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _stop)
    try:
        yield
    except _Terminated:
        raise ProgramEnded(-signal.SIGTERM) from None
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _stop(*_: object) -> NoReturn:
    raise _Terminated
