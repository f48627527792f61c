"""Stream capture, and reading the kernel launches of a captured graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from cuda.bindings import driver

from explorer.model.measurements import Launch
from explorer.model.names import kernel_name

MIN_REGISTERS = 16  # a thread is given this many however few it uses, and CUPTI and nsys report what it is given
_KERNEL = driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_KERNEL
_RELAXED = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED


class DriverError(RuntimeError):
    pass


def checked(answer: tuple[Any, ...]) -> Any:
    """Raise if a driver call failed, and else return the last value of its answer."""
    if answer[0]:
        raise DriverError(answer[0].name)
    return answer[-1]


class Capture:
    """A graph, first being recorded and then finished."""

    def __init__(self, stream: int) -> None:
        self._stream = driver.CUstream(stream)
        checked(driver.cuStreamBeginCapture(self._stream, _RELAXED))
        self.graph = driver.cuStreamGetCaptureInfo(self._stream)[3]
        self._open = True
        self._owned = False

    def node_count(self) -> int:
        count: int = checked(driver.cuGraphGetNodes(self.graph, 0))
        return count

    def finish(self) -> None:
        self._open = False
        self.graph = checked(driver.cuStreamEndCapture(self._stream))
        self._owned = True

    def close(self) -> None:
        if self._open:
            status, self.graph = driver.cuStreamEndCapture(self._stream)
            self._owned = not status
        if self._owned:
            driver.cuGraphDestroy(self.graph)

    def _nodes(self) -> list[Any]:
        count = self.node_count()
        return driver.cuGraphGetNodes(self.graph, count)[1] if count else []

    def kernel_names(self) -> list[str | None]:
        """Return each node's kernel in the order of capture, or None for a memset, an allocation or the like."""
        # Asking a node of another type fails, which is cheaper than asking every node for its type first.
        answers = map(driver.cuGraphKernelNodeGetParams, self._nodes())
        return [None if status else _function_name(int(parameters.func)) for status, parameters in answers]

    def launches(self) -> tuple[Launch, ...]:
        kernels = (node for node in self._nodes() if checked(driver.cuGraphNodeGetType(node)) == _KERNEL)
        return tuple(_launch(checked(driver.cuGraphKernelNodeGetParams(node))) for node in kernels)


@contextmanager
def capturing(stream: int) -> Iterator[Capture]:
    """Record what is launched on a non-blocking stream; nothing runs. Call `finish` before reading the graph."""
    capture = Capture(stream)
    try:
        yield capture
    finally:
        capture.close()


@contextmanager
def instantiated(capture: Capture, stream: int) -> Iterator[Any]:
    """Instantiate a graph and upload it, or its first replay would be slower than the rest."""
    executable = checked(driver.cuGraphInstantiate(capture.graph, 0))
    try:
        checked(driver.cuGraphUpload(executable, stream))
        yield executable
    finally:
        driver.cuGraphExecDestroy(executable)


def replay(executable: Any, stream: int) -> None:
    checked(driver.cuGraphLaunch(executable, stream))


@cache
def _function_name(function: int) -> str:
    return kernel_name(checked(driver.cuFuncGetName(driver.CUfunction(function))).decode())


def _launch(node: Any) -> Launch:
    attribute = driver.CUfunction_attribute
    static = checked(driver.cuFuncGetAttribute(attribute.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, node.func))
    return Launch(
        _function_name(int(node.func)),
        (node.gridDimX, node.gridDimY, node.gridDimZ),
        (node.blockDimX, node.blockDimY, node.blockDimZ),
        node.sharedMemBytes + static,
        max(checked(driver.cuFuncGetAttribute(attribute.CU_FUNC_ATTRIBUTE_NUM_REGS, node.func)), MIN_REGISTERS),
    )
