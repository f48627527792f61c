"""Runs a user's program to its end, as if explorer were not between it and its caller."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from explorer.model.errors import InputError
from explorer.native.collector import Collector

# Those that end a process, and that people and job schedulers send.
PASSED_ON = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
)
STOPPING = PASSED_ON[:4]
SETTLE_S = 0.05  # for a signal to reach every process that it was sent to
LINGER_S = 1.0  # helpers such as Python's resource tracker end just after their parent
_PR_SET_PDEATHSIG = 1


class Ended(NamedTuple):
    status: int  # or minus the signal that ended it
    notes: list[str]  # on children that outlive it
    at_ns: int  # by the monotonic clock


def words_of(command: Sequence[str | PathLike[str]], example: str) -> list[str]:
    if isinstance(command, str) or not command:
        raise InputError(f"give the program and its arguments as separate words, as in: {example} -- python train.py")
    return [os.fspath(word) for word in command]


def own_environment() -> dict[str, str]:
    """Return this process's environment, without the locale that Python sets for itself where it finds none."""
    environment = dict(os.environ)
    with suppress(OSError):
        if (
            environment.get("LC_CTYPE") == "C.UTF-8"
            and b"LC_CTYPE=C.UTF-8" not in Path("/proc/self/environ").read_bytes()
        ):
            del environment["LC_CTYPE"]
    return environment


def run_child(
    command: Sequence[str],
    variables: Mapping[str, str | None],
    collector: Collector | None,
    afterwards: ExitStack,
    log: Path | None = None,
) -> Ended:
    """Run the program with these variables set, or unset where they are None, until the collector has its counts.

    It inherits every open file, and every stream unless its output is to go to a `log`.
    A signal after its end is held until `afterwards` closes, so that its counts get written. With a `log` so is an
    earlier one that asks for a stop: a program may answer it with status 0, and its short run must not be measured.
    """
    inherited = collector.environment(own_environment()) if collector else own_environment()
    environment = {name: value for name, value in {**inherited, **variables}.items() if value is not None}
    started: list[subprocess.Popen[bytes]] = []
    streams: dict[str, Any] = {}
    if log:
        with InputError.on_os_error(f"cannot write {log}"):
            streams = {
                "stdin": subprocess.DEVNULL,
                "stdout": afterwards.enter_context(log.open("wb")),
                "stderr": subprocess.STDOUT,
            }
    with _passing_signals(started, afterwards, STOPPING if log else ()):
        try:
            started.append(
                subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=_ending_with_us(), **streams)
            )
        except OSError as error:
            hint = "; no shell is used, so give each word as an argument of its own" if " " in command[0] else ""
            raise InputError(f"cannot start {command[0]!r}: {error.strerror}{hint}") from error
        status, at_ns = started[0].wait(), time.monotonic_ns()
    if collector is None:
        return Ended(status, [], at_ns)
    notes = _survivors_note(collector.address)
    collector.stop()
    return Ended(status, notes, at_ns)


def shell_status(status: int) -> int:
    return 128 - status if status < 0 else status


def _survivors_note(mark: str) -> list[str]:
    """Return a note on the processes that still have `mark` in their environment."""
    until = time.monotonic() + LINGER_S
    while (count := _count_marked(os.fsencode(mark))) and time.monotonic() < until:
        time.sleep(SETTLE_S)
    who = "1 process that the program started is" if count == 1 else f"{count} processes that the program started are"
    return [f"{who} still running. Calls from now on are not counted."] if count else []


def _count_marked(mark: bytes) -> int:
    count = 0
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            count += mark in (path / "environ").read_bytes()
    return count


def _ending_with_us() -> Callable[[], None] | None:
    """Return a preexec_fn that has the kernel kill the child when explorer dies, as SIGKILL cannot be passed on."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class _Witness:
    """A process beside the program, which tells a signal to the whole group from one to explorer alone."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            ["/bin/cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env={},
            preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON),
        )

    def saw(self, number: int) -> bool:
        with suppress(OSError):
            for line in Path(f"/proc/{self._process.pid}/status").read_text().splitlines():
                if line.startswith("ShdPnd:"):
                    return bool(int(line.split()[1], 16) >> (number - 1) & 1)
        return False

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


@contextmanager
def _passing_signals(
    children: list[subprocess.Popen[bytes]], afterwards: ExitStack, also_ours: Sequence[int]
) -> Iterator[None]:
    """Pass signals on to the program, each only once, since a second would break into its clean-up."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    witnesses, turn, held = [_Witness()], threading.Lock(), list[int]()

    def pass_on(number: int) -> None:
        with turn:
            if witnesses and witnesses[0].saw(number):
                witnesses.append(_Witness())  # the old one has that signal pending for good
                witnesses.pop(0).close()
            else:
                for child in children:
                    child.send_signal(number)

    def handle(number: int, _: object) -> None:
        if not witnesses or number in also_ours:
            held.append(number)
        if not witnesses:
            return
        timer = threading.Timer(SETTLE_S, pass_on, [number])
        timer.daemon = True
        timer.start()

    def release() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])

    before = {each: signal.signal(each, handle) for each in PASSED_ON if signal.getsignal(each) != signal.SIG_IGN}
    afterwards.callback(release)
    try:
        yield
    finally:
        with turn:
            witnesses.pop().close()
