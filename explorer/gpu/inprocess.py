"""A plan's picks as calls in the user's own process: no worker, no CUPTI and no preloading."""

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import cupy
from cuda.bindings import driver
from nvmath.bindings import cublasLt as lt

from explorer.gpu import generated
from explorer.gpu.cublas.calls import LIBRARY_ERRORS, bound_matmul, reason
from explorer.gpu.cublas.lt import Description
from explorer.gpu.environment import identify
from explorer.gpu.graphs import checked
from explorer.model.algo import Algo
from explorer.model.errors import ExplorerError
from explorer.model.problem import Problem
from explorer.plans.values import Pick

Launch = Callable[[int, int, int, int, int], None]  # on A, B, C, the bias and a stream

_ANY_BIAS = 1 << 44  # for the library's check; each call sets its own


class Runner:
    """For one GPU. Its handles last as long as the process, since a captured graph may still point into a workspace."""

    def __init__(self, device: int) -> None:
        self._device = cupy.cuda.Device(device)
        self._stack, self._lock = ExitStack(), threading.Lock()
        self._workspaces: dict[tuple[int, int], list[cupy.cuda.Memory]] = {}
        with self._setting_up():
            self.environment = identify(device)
            self._handle = lt.create()

    def launcher(self, problem: Problem, pick: Pick) -> Launch:
        """Raises ExplorerError if the library no longer accepts the pick."""
        with self._setting_up():
            try:
                if isinstance(pick.way, Algo):
                    return self._algo(problem, pick.way)
                launch = generated.launcher(problem, pick.way)
                return lambda a, b, c, bias, stream: launch(a, b, c, stream)
            except LIBRARY_ERRORS as error:
                raise ExplorerError(reason(error)) from error

    def _algo(self, problem: Problem, algo: Algo) -> Launch:
        description = Description(self._handle, problem, self._stack, _ANY_BIAS, 0)
        struct = description.build(algo)
        size, matmul = description.workspace_for(struct), bound_matmul(description, struct)

        def launch(a: int, b: int, c: int, bias: int, stream: int) -> None:
            workspace = self._workspace(stream, size) if size else 0
            if not bias:
                return matmul(a, b, c, workspace, size, stream)
            with self._lock:  # the bias pointer lives in the shared description
                pointer = ctypes.c_void_p(bias)
                lt.matmul_desc_set_attribute(
                    description.operation, lt.MatmulDescAttribute.BIAS_POINTER, ctypes.addressof(pointer), 8
                )
                return matmul(a, b, c, workspace, size, stream)

        return launch

    def _workspace(self, stream: int, size: int) -> int:
        """One for each stream and thread, as PyTorch has it. An outgrown one is kept, for the graphs that use it."""
        buffers = self._workspaces.setdefault((stream, threading.get_ident()), [])
        if not buffers or buffers[-1].size < size:
            with self._setting_up():
                buffers.append(cupy.cuda.Memory(1 << max(size - 1, 1 << 20).bit_length()))
        pointer: int = buffers[-1].ptr
        return pointer

    @contextmanager
    def _setting_up(self) -> Iterator[None]:
        """Allocating is forbidden while a graph is being captured, unless this thread says that it knows."""
        relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        with self._device:
            mode = checked(driver.cuThreadExchangeStreamCaptureMode(relaxed))
            try:
                yield
            finally:
                driver.cuThreadExchangeStreamCaptureMode(mode)
