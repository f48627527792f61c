"""The coordinator's end: hands pieces to the workers, and checks who answered. Dask repeats a lost worker's share."""

import pickle
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import count, islice
from typing import Any, Self, TypeVar
from uuid import uuid4

import cloudpickle
from distributed import Client, Future, KilledWorker

from explorer.cluster.worker_state import Badge, Opener, perform, release
from explorer.model.errors import ExplorerError

P = TypeVar("P")
R = TypeVar("R")

AHEAD = 3  # pieces in flight for each worker: enough to hide a round trip, and little to throw away when a budget ends
POLL_S = 1.0


class Pool:
    """The workers of a cluster. `patience_s` is how long it waits while there is none."""

    def __init__(self, client: Client, opener: Opener, patience_s: float) -> None:
        self._client, self._opener, self._patience_s = client, opener, patience_s
        self._job, self._numbers = uuid4().hex, count()
        self._badges: dict[str, Badge] = {}
        self._workers: list[str] = []
        self._counted_at = 0.0

    def __enter__(self) -> Self:
        try:
            self._greet()
        except BaseException:
            self.__exit__()
            raise
        first = next(iter(self._badges.values()))
        self.environment, self.replayed = first.environment, first.replayed
        return self

    def __exit__(self, *_: object) -> None:
        if self._client.status == "running":
            with suppress(OSError):
                self._client.run(release, self._job, on_error="ignore")

    def map(self, task: Callable[[Any, P], R], pieces: Iterable[P]) -> Iterator[R]:
        """Yield `task(device, piece)` for each piece, in order. Only a few pieces run ahead of the reader."""
        waiting, flying = iter(pieces), deque[Future]()
        while True:
            with _explained():
                if time.monotonic() - self._counted_at > POLL_S:
                    self._count_workers()
                room = max(AHEAD * len(self._workers) - len(flying), 0)
                flying.extend(self._submit(task, piece) for piece in islice(waiting, room))
                if not flying:
                    return
                result: R = self._result(flying.popleft())
            yield result

    def _greet(self) -> None:
        """Open every device at once, so that unlike ones are found before anything is written."""
        with _explained():
            self._count_workers()
            for future in [self._submit(_nothing, None, worker) for worker in self._workers]:
                self._result(future)

    def _submit(self, task: Callable[[Any, P], Any], piece: P, worker: str | None = None) -> Future:
        number = next(self._numbers)
        return self._client.submit(
            perform,
            self._job,
            cloudpickle.dumps((self._opener, task, piece)),
            key=f"explorer-{self._job}-{number}",
            priority=-number,
            workers=worker and [worker],
            allow_other_workers=bool(worker),  # or it would wait for ever for a worker that is lost
        )

    def _result(self, future: Future) -> Any:
        while True:
            try:
                badge, result = pickle.loads(future.result(POLL_S))
            except TimeoutError:
                if future.status == "error":  # the task's own
                    raise
                self._count_workers()
            else:
                self._admit(badge)
                return result

    def _count_workers(self) -> None:
        self._workers, self._counted_at = await_workers(self._client, self._patience_s), time.monotonic()

    def _admit(self, badge: Badge) -> None:
        if self._badges.get(badge.worker) == badge:
            return
        first = next(iter(self._badges.values()), badge)
        if differences := first.environment.differences(badge.environment):
            raise ExplorerError(
                f"the workers are unlike, so their results cannot be joined: {badge.worker} has "
                f"{'; '.join(differences)} as {first.worker} has. Use GPUs and libraries of one kind"
            )
        self._count_workers()  # one that was lost may have come back under another address
        for other in self._badges.values():
            if badge.gpu and other.gpu == badge.gpu and other.worker in set(self._workers) - {badge.worker}:
                raise ExplorerError(
                    f"the workers at {other.worker} and {badge.worker} share {badge.gpu}, and would spoil each "
                    "other's times: start one worker for each GPU, each with its own CUDA_VISIBLE_DEVICES"
                )
        self._badges[badge.worker] = badge


def await_workers(client: Client, patience_s: float) -> list[str]:
    """Wait until there is a worker, and return the workers' addresses."""
    deadline = time.monotonic() + patience_s
    while True:
        if client.status != "running":
            raise ExplorerError("the Dask scheduler was lost. What was measured is kept; the same command resumes")
        if workers := list(client.nthreads()):
            return workers
        if time.monotonic() >= deadline:
            waited = f" for {patience_s:g} s" if patience_s else " left"
            raise ExplorerError(
                f"the cluster had no worker{waited}. What was measured is kept; the same command resumes"
            )
        time.sleep(0.2)


def _nothing(*_: object) -> None:
    return None


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise ExplorerError("one piece of work lost several Dask workers in a row: see their logs") from error
    except (CancelledError, OSError) as error:
        raise ExplorerError(
            f"the cluster failed ({error}). What was measured is kept; the same command resumes"
        ) from error
