"""What runs inside a Dask worker: it holds one device, alive from task to task."""

import asyncio
import pickle
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, NamedTuple

from distributed import get_worker

from explorer.model.environment import Environment
from explorer.model.errors import ExplorerError, InputError

RELEASE_S = 3  # how long the coordinator waits for a device to close


class Opener(NamedTuple):
    """Tells a worker how to open its device."""

    open: Callable[[], AbstractContextManager[Any]]
    visible_gpus: Callable[[], list[str]] = list


class Badge(NamedTuple):
    """A worker's identity. It comes with every result, since a worker may join or reopen its device at any time."""

    worker: str
    gpu: str  # its UUID; empty in a replay
    environment: Environment
    replayed: bool


class _HeldDevice:
    def __init__(self) -> None:
        self.lock = threading.Lock()  # a worker may have several threads, but its GPU times one thing at a time
        self._stack = ExitStack()
        self.job, self.gpu = "", ""
        self.device: Any = None

    def open(self, job: str, opener: Opener) -> None:
        self.close()
        self.device = self._stack.enter_context(opener.open())
        self.job, self.gpu = job, "".join(opener.visible_gpus()[:1])

    def close(self) -> None:
        self.job, self.device = "", None
        self._stack.close()


_held = _HeldDevice()


def perform(job: str, order: bytes) -> bytes:
    """Run a task on this worker. It takes and returns bytes, since Dask would look for keys inside tuples."""
    opener, task, piece = pickle.loads(order)
    worker = get_worker().address
    with _held.lock:
        try:
            if _held.job != job:
                _held.open(job, opener)
            device = _held.device
            return pickle.dumps((Badge(worker, _held.gpu, device.environment, device.replayed), task(device, piece)))
        except ExplorerError as error:
            # Its subclasses take other arguments, and would not unpickle.
            kind = InputError if isinstance(error, InputError) else ExplorerError
            raise kind(f"on the worker at {worker}: {error}") from None


async def release(job: str) -> None:
    """Frees the GPU once the running task ends. In a thread, since this is called on the worker's event loop."""

    def close() -> None:
        with _held.lock:
            if _held.job == job:
                _held.close()

    closing = threading.Thread(target=close, daemon=True)
    closing.start()
    await asyncio.to_thread(closing.join, RELEASE_S)
