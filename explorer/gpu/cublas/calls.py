"""The cuBLAS and cuBLASLt calls. Takes raw pointers, and knows nothing of where they come from."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import cupy
import numpy as np
from nvmath.bindings import cublas
from nvmath.bindings import cublasLt as lt

from explorer.gpu.cublas.lt import Description, Extras, NoAlgoError, require_release
from explorer.model.dtypes import COMPUTES
from explorer.model.problem import DEFAULT_WORKSPACE, OPERATIONS, Problem

_STATUS_ERRORS = (cublas.cuBLASError, lt.cuBLASLtError)
LIBRARY_ERRORS = (*_STATUS_ERRORS, NoAlgoError)
REFUSALS = (cublas.Status.NOT_SUPPORTED, cublas.Status.INVALID_VALUE, cublas.Status.ARCH_MISMATCH)
_DEFAULT_ALGO = -1

Call = Callable[[int, int, int], None]  # launches on A, B and C


def is_refusal(error: Exception) -> bool:
    """Return whether the library said that it cannot do this, as opposed to having tried and failed."""
    return isinstance(error, NoAlgoError) or (isinstance(error, _STATUS_ERRORS) and error.status in REFUSALS)


def reason(error: Exception) -> str:
    """Return the error without the bindings' advice on logging."""
    return str(error).partition(". You can set ")[0]


class Library:
    """Both libraries' handles and a workspace, bound to one stream. `stack` owns them."""

    def __init__(self, stream: int, stack: ExitStack) -> None:
        self.stream = stream
        self._handle = cublas.create()
        stack.callback(cublas.destroy, self._handle)
        self.lt_handle = lt.create()
        stack.callback(lt.destroy, self.lt_handle)
        cublas.set_stream(self._handle, stream)  # this resets the workspace, so it comes first
        self.workspace = cupy.cuda.Memory(DEFAULT_WORKSPACE)

    def reserve(self, workspace: int) -> None:
        """Make room for a workspace. Freeing the old one would spoil a capture, so call this before one begins."""
        if workspace > self.workspace.size:
            self.workspace = cupy.cuda.Memory(workspace)

    @contextmanager
    def prepared(self, problem: Problem, extras: Extras) -> Iterator[Call]:
        """Yield the default call, with descriptors made and the heuristic asked. Only one is in use at a time."""
        self.reserve(problem.workspace)
        with ExitStack() as stack:
            if problem.api == "lt":
                yield self._lt_call(Description(self.lt_handle, problem, stack, extras))
            else:
                yield self._classic_call(problem)

    def _lt_call(self, description: Description) -> Call:
        problem, (struct,), scalars = description.problem, description.heuristic(1), scalars_of(description.problem)
        alpha, beta = scalars.ctypes.data, scalars.ctypes.data + scalars.itemsize
        head, algo = (self.lt_handle, description.operation, alpha), struct.ctypes.data
        of_a, of_b, of_c, of_d = description.layouts

        def call(a: int, b: int, c: int, _keep: Any = (scalars, struct)) -> None:
            old = c if of_c == of_d else 0  # the library refuses one pointer under two descriptions
            tail = (algo, self.workspace.ptr, problem.workspace, self.stream)
            lt.matmul(*head, a, of_a, b, of_b, beta, old, of_c, c, of_d, *tail)

        return call

    def _configure(self, problem: Problem) -> None:
        cublas.set_workspace(self._handle, self.workspace.ptr, problem.workspace)
        cublas.set_sm_count_target(self._handle, problem.sm_count)
        on_device = problem.api == "dot"
        cublas.set_pointer_mode(self._handle, cublas.PointerMode.DEVICE if on_device else cublas.PointerMode.HOST)

    def _classic_call(self, problem: Problem) -> Call:
        self._configure(problem)
        if problem.api.startswith("dot"):
            return self._dot_call(problem)
        if problem.groups:
            return self._grouped_call(problem)
        function, arguments = self._gemm(problem)
        tail = (*(() if problem.api == "gemm" else (problem.batch,)), COMPUTES[problem.compute].cuda, _DEFAULT_ALGO)
        return lambda a, b, c: function(*arguments(a, b, c), *tail)

    def by_batch(self, problem: Problem, a: int, b: int, c: int) -> Callable[[int], None]:
        """Return a strided or pointer-array call that takes the batch count, with all else worked out once."""
        self._configure(problem)
        function, arguments = self._gemm(problem)
        head, compute = arguments(a, b, c), COMPUTES[problem.compute].cuda

        def call(batch: int, _keep: Any = arguments) -> None:
            function(*head, batch, compute, _DEFAULT_ALGO)

        return call

    def _gemm(self, problem: Problem) -> tuple[Any, Callable[[int, int, int], tuple[int, ...]]]:
        """Return the function, and its arguments up to the batch count."""
        strided = problem.api == "strided"
        batched = cublas.gemm_strided_batched_ex if strided else cublas.gemm_batched_ex
        of_a, of_b, of_c = ((x.dtype.cuda, x.ld, x.stride)[: 3 if strided else 2] for x in problem.matrices)
        scalars = scalars_of(problem)
        alpha, beta = scalars.ctypes.data, scalars.ctypes.data + scalars.itemsize
        head = (self._handle, *map(OPERATIONS.index, problem.layout), problem.m, problem.n, problem.k)

        def arguments(a: int, b: int, c: int, _keep: Any = scalars) -> tuple[int, ...]:
            return (*head, alpha, a, *of_a, b, *of_b, beta, c, *of_c)

        return cublas.gemm_ex if problem.api == "gemm" else batched, arguments

    def _grouped_call(self, problem: Problem) -> Call:
        """Return the grouped call. Each member is one of the library's groups, with one GEMM."""
        require_release((12, 5), "a grouped call")
        sizes, (of_a, of_b, of_c) = problem.members, problem.matrices
        rows = (*map(OPERATIONS.index, problem.layout), problem.m, sizes, problem.k, of_a.ld, of_b.ld, of_c.ld, 1)
        arrays = [np.full(len(sizes), row, np.int32) for row in rows]
        arrays += [np.full(len(sizes), scalar) for scalar in scalars_of(problem)]
        *shapes, lda, ldb, ldc, ones, alpha, beta = (array.ctypes.data for array in arrays)
        types, tail = [x.dtype.cuda for x in problem.matrices], (len(sizes), ones, COMPUTES[problem.compute].cuda)

        def call(a: int, b: int, c: int, _keep: Any = arrays) -> None:
            operands = (alpha, a, types[0], lda, b, types[1], ldb, beta, c, types[2], ldc)
            cublas.gemm_grouped_batched_ex(self._handle, *shapes, *operands, *tail)

        return call

    def _dot_call(self, problem: Problem) -> Call:
        x, y, result = (matrix.dtype for matrix in problem.matrices)
        execution = 0 if result.size == 2 else result.cuda  # 16-bit data is summed in f32
        return lambda a, b, c: cublas.dot_ex(
            self._handle, problem.k, a, x.cuda, 1, b, y.cuda, 1, c, result.cuda, execution
        )


def scalars_of(problem: Problem) -> np.ndarray[Any, Any]:
    """Return alpha and beta in host memory. A closure that holds their address must hold the array too."""
    return np.array([problem.alpha, problem.beta], problem.scale_type.aliases[0])
