"""The runtime's objects in Python. Each is released with its last reference, and may be used from any thread."""

import ctypes
import struct
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from explorer.model.errors import ExplorerError
from explorer.native.calls import QUERY_WORDS, Query
from explorer.native.library import library
from explorer.native.tally import Row, read_rows

_MOST_TEXT = 1024


class Outcome(ctypes.Structure):
    """If it was `declined`, the default call is to run. Otherwise a `status` that is not 0 is the call's failure."""

    _fields_ = (("declined", ctypes.c_char_p), ("status", ctypes.c_int))


class Api:
    """One driver and one cuBLASLt. Make it once: the runtime keeps its kernels for as long as the process lasts."""

    def __init__(self, driver: ctypes.CDLL, lt: ctypes.CDLL) -> None:
        self.pointer = library().explorer_open_api(driver._handle, lt._handle)
        if not self.pointer:
            raise ExplorerError("the driver or cuBLASLt is older than CUDA 12")


class Runtime:
    def __init__(self, words: bytes) -> None:
        self.pointer = _owned(self, library().explorer_open_plan(words, len(words)), "plan")

    def staleness(self, api: Api) -> str | None:
        """How the current device differs from the plan's; None if this thread has none yet."""
        text = ctypes.create_string_buffer(_MOST_TEXT)
        is_known = library().explorer_staleness(self.pointer, api.pointer, text, len(text))
        return text.value.decode(errors="replace") if is_known else None

    def load(self, api: Api) -> None:
        """Load all the plan's kernels on this thread's context, if it has one. The first time waits for the GPU."""
        library().explorer_load(self.pointer, api.pointer)


class NoContextError(ExplorerError):
    """This thread has not used a GPU yet."""


class Route:
    """What serves a query on the current device."""

    def __init__(self, runtime: Runtime, api: Api, query: Query) -> None:
        facts, words = (ctypes.c_int64 * 4)(), struct.pack(f"{QUERY_WORDS}q", *query.words)
        if not (pointer := library().explorer_open_route(runtime.pointer, api.pointer, words, facts)):
            raise NoContextError("this thread has no CUDA context")
        self._pointer, self._launch = _owned(self, pointer, "route"), library().explorer_launch
        self.pick: int | None = facts[0] if facts[0] >= 0 else None  # its place among those that were encoded
        self.memory_needed: int = facts[1]
        self.was_admitted = bool(facts[2])  # where there is no pick: whether a guard admitted the query,
        self.refusal: int = facts[3]  # and the status with which cuBLASLt refused its pick

    @property
    def why_not(self) -> str:
        text = ctypes.create_string_buffer(_MOST_TEXT)
        library().explorer_describe_miss(self._pointer, text, len(text))
        return text.value.decode()

    def launch(self, operands: bytes) -> Outcome:
        """They are packed by calls.OPERANDS."""
        outcome = Outcome()
        self._launch(self._pointer, operands, ctypes.byref(outcome))
        return outcome


class Session:
    """Serves the cuBLAS calls of the libraries that have been rebound, while it is entered."""

    def __init__(self, runtime: Runtime) -> None:
        self._pointer = _owned(self, library().explorer_open_session(runtime.pointer), "session")

    @contextmanager
    def entered(self) -> Iterator[None]:
        if not library().explorer_enter(self._pointer):
            raise MemoryError
        try:
            yield
        finally:
            library().explorer_leave(self._pointer)

    def rows(self) -> list[Row]:
        data = ctypes.create_string_buffer(library().explorer_rows(self._pointer, None, 0))
        library().explorer_rows(self._pointer, data, len(data))
        return list(read_rows(data.raw))


def rebind(file_prefix: str) -> bool:
    """Put the stand-ins between cuBLAS and each loaded library whose name begins so. Whether any calls cuBLAS."""
    return bool(library().explorer_rebind(file_prefix.encode()))


def _owned(owner: Any, pointer: int | None, kind: str) -> int:
    if not pointer:
        raise ExplorerError(f"the runtime could not open a {kind}")
    # Not at exit, when another thread may still be multiplying and the driver may be gone.
    weakref.finalize(owner, getattr(library(), f"explorer_close_{kind}"), pointer).atexit = False
    return pointer
