"""The parent's end of a worker process, which may die or hang at any moment."""

import mmap
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any

from explorer.gpu.worker.serve import PULSE_BYTES
from explorer.model.errors import ExplorerError
from explorer.native.library import library_file
from explorer.native.preload import PLAN, plan_file, preloading, without_interposer

_POLL_S = 0.1
_EXIT_S = 10  # a profiler flushes its records while the worker exits


class WorkerLostError(ExplorerError):
    """The worker died or hung while on item `position` of its question."""

    def __init__(self, reason: str, position: int) -> None:
        super().__init__(reason)
        self.position = position


class WorkerError(ExplorerError):
    """The worker raised an exception of type `kind`, and lives on."""

    def __init__(self, kind: str, message: str, trace: str) -> None:
        super().__init__(f"{kind}: {message.strip().splitlines()[0]}" if message.strip() else kind)
        self.kind = kind
        self.add_note(trace)


class Worker:
    """Holds `factory(beat, stack, *arguments)` in a process of its own, and calls its methods."""

    def __init__(self, factory: Callable[..., Any], *arguments: Any, plan: bytes = b"") -> None:
        self._stack = ExitStack()
        self._log, pulse_file = (self._stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))  # noqa: SIM115
        pulse_file.truncate(PULSE_BYTES)
        pulse = self._stack.enter_context(mmap.mmap(pulse_file.fileno(), PULSE_BYTES))
        self._pulse = self._stack.enter_context(memoryview(pulse).cast("q"))
        environment = without_interposer(os.environ)  # or the default call would not be the library's own
        if plan:
            (file := Path(self._stack.enter_context(tempfile.TemporaryDirectory()), "plan")).write_bytes(
                plan_file(plan)
            )
            environment |= preloading(library_file(), environment) | {PLAN: str(file)}
        self._connection, theirs = Pipe()
        self._busy = False
        with theirs:
            descriptors = (theirs.fileno(), pulse_file.fileno())
            # By subprocess, since a Dask worker may not have multiprocessing children. In a process group of its own,
            # so that Ctrl-C reaches the parent alone and no point is taken for lost.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "explorer.gpu.worker.serve", *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=descriptors,
                process_group=0,
                env=environment | {"PYTHONPATH": os.pathsep.join(path or "." for path in sys.path)},
            )
        self._connection.send((factory, arguments))

    def ask(self, method: str, *question: Any, timeout_s: float) -> Any:
        """Call a method in the worker, and return its result. It has hung once it gives no beat for `timeout_s`."""
        self._pulse[0], self._busy = 0, True
        try:
            self._connection.send((method, question))
            beats, deadline = self._pulse[1], time.monotonic() + timeout_s
            while not self._connection.poll(_POLL_S):
                if self._pulse[1] != beats:
                    beats, deadline = self._pulse[1], time.monotonic() + timeout_s
                elif time.monotonic() > deadline:
                    raise WorkerLostError(f"no answer within {timeout_s:g} s (see --timeout)", self._pulse[0])
            succeeded, answer = self._connection.recv()
        except (EOFError, OSError):
            raise WorkerLostError(self._cause_of_death(), self._pulse[0]) from None
        self._busy = False
        if not succeeded:
            raise WorkerError(*answer)
        return answer

    def _cause_of_death(self) -> str:
        status = self.process.wait()
        if status < 0:
            return f"the worker was killed by {signal.Signals(-status).name}"
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        return ": ".join([f"the worker exited with status {status}", *last_words])

    def close(self) -> None:
        self._connection.close()
        if not self._busy:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_EXIT_S)
        self.process.kill()
        with suppress(subprocess.TimeoutExpired):  # a process inside a stuck driver call cannot die yet
            self.process.wait(_EXIT_S)
        self._stack.close()
