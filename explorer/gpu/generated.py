"""Compiles generated kernels through CuPy, which keeps them on disk, and launches them."""

import ctypes
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import cupy
from cuda.bindings import driver

from explorer.candidates.small.source import Instance, fits, instance, template
from explorer.gpu.cublas.lt import NoAlgoError
from explorer.gpu.graphs import checked
from explorer.model.algo import Generated, Trial
from explorer.model.problem import Problem

_ARGUMENTS = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_longlong)


def launcher(problem: Problem, way: Generated) -> Callable[[int, int, int, int], None]:
    """On A, B, C and a stream, for the current device."""
    if not fits(problem, way):
        raise NoAlgoError(f"{way.text} does not fit the problem")
    made = instance(problem, way)
    kernel = _compiled(made, cupy.cuda.runtime.getDevice())
    shape = (
        driver.CUfunction(kernel.kernel.ptr),
        -(-problem.batch // way.matrices),
        1,
        1,
        way.threads,
        1,
        1,
        made.shared_bytes,
    )

    def launch(a: int, b: int, c: int, stream: int, _keep: Any = kernel) -> None:
        checked(driver.cuLaunchKernel(*shape, stream, ((a, b, c, problem.batch), _ARGUMENTS), 0))

    return launch


def compile_ahead(trials: Iterable[Trial]) -> None:
    """NVRTC runs without the GIL, so a round of candidates costs as much as its slowest."""
    device = cupy.cuda.runtime.getDevice()
    wanted = [instance(problem, way) for problem, way in trials if isinstance(way, Generated) and fits(problem, way)]

    def attempt(made: Instance) -> None:
        with suppress(cupy.cuda.compiler.CompileException):  # raised again when its turn comes
            _compiled(made, device)

    with ThreadPoolExecutor(
        len(os.sched_getaffinity(0)), initializer=partial(cupy.cuda.runtime.setDevice, device)
    ) as pool:
        list(pool.map(attempt, wanted))


@lru_cache(maxsize=4096)
def _compiled(made: Instance, device: int) -> Any:
    kernel = cupy.RawKernel(template() + made.definition, made.name, options=("--std=c++17",))
    kernel.max_dynamic_shared_size_bytes = made.shared_bytes
    return kernel
