"""Receives the counts of a program's processes. interposer/collectors.cpp sends them.

Each process hands over a descriptor of each chunk of its counters, through an abstract socket. So the counts do not
depend on a folder that the program may remove, that another user cannot write to, or whose disk is full.
"""

import os
import resource
import secrets
import socket
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

from explorer.native.counters import Row, chunk_files, process_of, read_rows
from explorer.native.preload import COLLECTORS, COUNTERS
from explorer.native.reasons import Reason

_MAX_MESSAGE = 4096


class _Chunk(NamedTuple):
    name: str
    descriptor: int
    is_nested: bool  # its process ran under another explorer command inside this one


class Collector(AbstractContextManager["Collector"]):
    """Collects the processes' counters. Chunks are kept in `folder` too, for one that cannot reach the socket."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._chunks, self._lost = folder, list[_Chunk](), Counter[str]()
        self.plan_was_unusable = False
        # Any user can see a socket's name, so each message must also hold a secret from the environment.
        name = f"explorer-{secrets.token_hex(8)}"
        self.address = f"{name}:{secrets.token_hex(16)}"
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(f"\0{name}")
        self._thread = threading.Thread(target=self._receive, daemon=True)
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._socket.close()
        for chunk in self._chunks:
            os.close(chunk.descriptor)

    def environment(self, given: Mapping[str, str]) -> dict[str, str]:
        """Return the program's environment. A command that this one runs inside goes on getting the counts too."""
        made = {name: value for name, value in given.items() if name != COUNTERS}
        made[COLLECTORS] = " ".join([self.address, *given.get(COLLECTORS, "").split()])
        return made | ({COUNTERS: str(self._folder)} if self._folder else {})

    def stop(self) -> None:
        """Take in what has been sent so far, and no more."""
        if self._thread.is_alive():
            self._socket.sendto(f"{self.address} own stop ".encode(), self._socket.getsockname())
            self._thread.join()

    def rows(self, nested: bool) -> Iterator[Row]:
        """Yield the rows of the program's own processes, or else of those under a nested command."""
        sources: list[tuple[str, int | Path]] = [(x.name, x.descriptor) for x in self._chunks if x.is_nested == nested]
        sources += [] if nested else [(path.name, path) for path in self._unsent()]
        for _, source in sorted(sources, key=lambda each: each[0]):
            if isinstance(source, Path):
                yield from read_rows(source.read_bytes())
            else:
                yield from read_rows(os.pread(source, os.fstat(source).st_size, 0))

    def processes(self) -> set[str]:
        """Return the ids of the processes that were counted."""
        return {process_of(each.name) for each in self._chunks} | {process_of(path.name) for path in self._unsent()}

    def notes(self) -> list[str]:
        """Return a sentence for each cause by which counts were lost."""
        return [
            f"The counts of {count:,} process{'es' * (count > 1)} were lost: {why}."
            for why, count in self._lost.items()
        ]

    def _unsent(self) -> list[Path]:
        sent = {chunk.name for chunk in self._chunks}
        return [path for path in (chunk_files(self._folder) if self._folder else ()) if path.name not in sent]

    def _receive(self) -> None:
        while True:
            data, descriptors, _, _ = socket.recv_fds(self._socket, _MAX_MESSAGE, 1)
            address, whose, kind, text, *_ = *data.decode(errors="replace").split(" ", 3), "", "", ""
            if not secrets.compare_digest(address.encode(), self.address.encode()):
                for descriptor in descriptors:
                    os.close(descriptor)
            elif kind == "stop":
                return
            elif kind == "unusable":
                self.plan_was_unusable |= whose == "own"
            elif kind == "lost":
                self._lost[Reason.NO_ROOM_TO_COUNT.value.format(errno=os.strerror(int(text)))] += 1
            elif descriptors:
                self._keep(_Chunk(text, descriptors[0], whose != "own"))
            elif not (self._folder and (self._folder / text).exists()):
                self._lost["explorer had too many files open"] += 1

    def _keep(self, chunk: _Chunk) -> None:
        os.set_inheritable(chunk.descriptor, False)
        self._chunks.append(chunk)
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 2 * chunk.descriptor > soft:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
