"""A plan in the runtime of this process, loaded at its first GEMM."""

import inspect
import threading
import warnings
from pathlib import Path

from explorer.apply.loading import loadable
from explorer.gpu.loaded import process_api
from explorer.model.errors import ExplorerError
from explorer.native.calls import Query
from explorer.native.runtime import Route, Runtime, Session
from explorer.plans.values import StoredPlan


class Engine:
    def __init__(self, plan: StoredPlan) -> None:
        self._plan, self._lock = plan, threading.RLock()
        self._runtime: Runtime | None = None
        self._failure = ""
        self._differences: dict[str, None] = {}
        self.session: Session | None = None

    @property
    def stale(self) -> str:
        """Why the plan does not hold on a GPU that it has met."""
        with self._lock:
            return "; ".join(filter(None, [self._failure, *self._differences]))

    def route(self, query: Query) -> Route | None:
        """Return the query's route on the current device, or None if the plan cannot be used in this process."""
        if (runtime := self.checked()) is None:
            return None
        return Route(runtime, process_api(self._plan.environment.cublaslt_version), query)

    def open_session(self) -> Session | None:
        runtime = self.checked()
        with self._lock:
            if self.session is None and runtime:
                self.session = Session(runtime)
            return self.session

    def checked(self) -> Runtime | None:
        """Return the runtime with its kernels loaded on the current device, or None if the plan cannot be used here."""
        if runtime := self._warned():  # loading waits for the GPU, so the lock is not held
            runtime.load(process_api(self._plan.environment.cublaslt_version))
        return runtime

    def _warned(self) -> Runtime | None:
        """Return the runtime, once the user has been told what keeps the plan from holding on the current device."""
        with self._lock:
            if self._failure:
                return None
            try:
                self._runtime = self._runtime or self._load()
                stale = self._runtime.staleness(process_api(self._plan.environment.cublaslt_version))
            except (ExplorerError, ImportError, OSError, RuntimeError) as error:
                is_missing = isinstance(error, ImportError)
                self._failure = f"a plan needs the cu12 or cu13 extra ({error})" if is_missing else str(error)
                warn(f"{self._failure}, so the default calls run")
                return None
            if stale and stale.text and stale.text not in self._differences:
                self._differences[stale.text] = None
                exception = ", but for generated kernels" if stale.is_library_alone else ""
                warn(f"the plan was tuned elsewhere (this is {stale.text}), so the default calls run{exception}")
            return self._runtime

    def _load(self) -> Runtime:
        words, _, notes = loadable(self._plan)
        for note in notes:
            warn(note)
        return Runtime(words)


def warn(text: str) -> None:
    """Issue a warning that points at the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame and Path(frame.f_code.co_filename).parent == Path(__file__).parent:
        frame, level = frame.f_back, level + 1
    warnings.warn(f"explorer: {text}", stacklevel=level)
