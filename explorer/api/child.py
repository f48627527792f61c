"""Runs a user's program to its end, whatever signal comes meanwhile."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from explorer.model.errors import InputError

GRACE_SECONDS = 1.0


def run_child(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Its exit status, as a shell gives it. It inherits every stream and open file."""
    started: list[subprocess.Popen[bytes]] = []
    with _passing_signals(started):
        try:
            started.append(subprocess.Popen(command, env=environment, close_fds=False))
        except OSError as error:
            hint = "; no shell is used, so give each word as an argument of its own" if " " in command[0] else ""
            raise InputError(f"cannot start {command[0]!r}: {error.strerror}{hint}") from error
        status = started[0].wait()
    return 128 - status if status < 0 else status


@contextmanager
def _passing_signals(children: list[subprocess.Popen[bytes]]) -> Iterator[None]:
    def send(number: int) -> None:
        for child in children:
            child.send_signal(number)

    def pass_on(number: int, _: object) -> None:
        # A second signal would break into the program's clean-up. The terminal's Ctrl-C has reached it already, and
        # so has a signal to the whole group, which cannot be told from one to this process alone.
        if number != signal.SIGINT or not _in_foreground():
            timer = threading.Timer(GRACE_SECONDS, send, [number])
            timer.daemon = True
            timer.start()

    wanted = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {each: signal.signal(each, pass_on) for each in wanted if signal.getsignal(each) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _in_foreground() -> bool:
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
