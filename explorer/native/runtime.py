"""The runtime's objects in Python. Each is released with its last reference, and may be used from any thread."""

import ctypes
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, NamedTuple

from explorer.model.errors import ExplorerError
from explorer.native.calls import Operands, Query
from explorer.native.counters import Row, read_rows
from explorer.native.layout import R, flat, struct_of, unpack
from explorer.native.library import library
from explorer.native.reasons import REASONS, Miss, Reason

_OPERANDS = struct_of(Operands)


class Outcome(ctypes.Structure):
    """A call with a `reason` is left to cuBLAS. Otherwise a `status` that is not 0 is the call's failure."""

    _fields_ = (("declined", ctypes.c_int64), ("status", ctypes.c_int64))

    @property
    def reason(self) -> Reason:
        return REASONS[self.declined]


class RouteFacts(NamedTuple):
    pick: int
    memory_needed: int
    refusal: int


class StalenessFacts(NamedTuple):
    is_library_alone: int  # only cuBLASLt's version differs, so generated kernels still run
    description: Annotated[bytes, 1024]

    @property
    def text(self) -> str:
        return self.description.rstrip(b"\0").decode(errors="replace")


class Api:
    """One driver and one cuBLASLt. Make it once: the runtime keeps its kernels for as long as the process lasts."""

    def __init__(self, driver: ctypes.CDLL, lt: ctypes.CDLL) -> None:
        self.pointer = library().explorer_open_api(driver._handle, lt._handle)
        if not self.pointer:
            raise ExplorerError("the driver or cuBLASLt is older than CUDA 12")


class Runtime:
    def __init__(self, words: bytes) -> None:
        self.pointer = _owned(self, library().explorer_open_plan(words, len(words)), "plan")

    def staleness(self, api: Api) -> StalenessFacts | None:
        """Return how the current device differs from the plan's, or None if this thread has no device yet."""
        is_known, facts = _filled(StalenessFacts, partial(library().explorer_staleness, self.pointer, api.pointer))
        return facts if is_known else None

    def load(self, api: Api) -> None:
        """Load all the plan's kernels on this thread's context, if it has one. The first time waits for the GPU."""
        library().explorer_load(self.pointer, api.pointer)


class NoContextError(ExplorerError):
    """This thread has not used a GPU yet."""


class Route:
    """What serves a query on the current device."""

    def __init__(self, runtime: Runtime, api: Api, query: Query) -> None:
        given = (runtime.pointer, api.pointer, struct_of(Query).pack(*flat(query)))
        pointer, facts = _filled(RouteFacts, partial(library().explorer_open_route, *given))
        if not pointer:
            raise NoContextError("this thread has no CUDA context")
        self._pointer, self._launch = _owned(self, pointer, "route"), library().explorer_launch
        self.pick = facts.pick if facts.pick >= 0 else None  # its place among those that were encoded
        self.memory_needed = facts.memory_needed
        self.refusal = facts.refusal  # the status with which cuBLASLt refused the pick, if it did

    @property
    def miss(self) -> Miss:
        return _filled(Miss, partial(library().explorer_miss, self._pointer))[1]

    def launch(self, operands: Operands) -> Outcome:
        outcome = Outcome()
        self._launch(self._pointer, _OPERANDS.pack(*operands), ctypes.byref(outcome))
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
    """Hook the cuBLAS calls of each loaded library whose name begins so. Return whether any calls cuBLAS."""
    return bool(library().explorer_rebind(file_prefix.encode()))


def _filled(kind: Callable[..., R], function: Callable[[Any], Any]) -> tuple[Any, R]:
    """Call a function that fills in a struct, and return its result and the struct."""
    buffer = (ctypes.c_int64 * (struct_of(kind).size // 8))()
    return function(buffer), unpack(kind, bytes(buffer))


def _owned(owner: Any, pointer: int | None, kind: str) -> int:
    if not pointer:
        raise ExplorerError(f"the runtime could not open a {kind}")
    # Not at exit, when another thread may still be multiplying and the driver may be gone.
    weakref.finalize(owner, getattr(library(), f"explorer_close_{kind}"), pointer).atexit = False
    return pointer
