"""What the GPU benchmarks share. They time with PyTorch's graphs and events, and not with explorer's own timer."""

import json
import math
import statistics
import time
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nvmath.bindings import cublas, cublasLt
from nvmath.linalg.advanced import Matmul, MatmulOptions

import explorer

ROTATION_BYTES, MAX_SETS = 160 << 20, 512
WORKSPACE = 32 << 20
MIN_GRAPH_US = 600  # so that starting a graph does not show
RESULTS = Path(__file__).with_name("results")
TYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "c64": torch.complex64,
    "c128": torch.complex128,
}

Call = Callable[..., object]


@cache
def workspace() -> torch.Tensor:
    return torch.empty(WORKSPACE, dtype=torch.uint8, device="cuda")


@cache
def _handle(algo: int) -> int:
    return cublas.create()


def classic(problem: explorer.Problem, algo: int = -1) -> Call:
    """cublasGemmStridedBatchedEx for `x @ w`, which is the problem in PyTorch's terms."""
    kind, double = problem.matrices[0].dtype.cuda, problem.compute == "f64"
    scalars = np.array([1, 0, 0, 0], np.float64 if double else np.float32)
    m, n, k, transposed = problem.m, problem.n, problem.k, problem.layout[0] == "T"

    def call(x: torch.Tensor, w: torch.Tensor, out: torch.Tensor) -> None:
        handle, alpha, beta = _handle(algo), scalars.ctypes.data, scalars[2:].ctypes.data
        cublas.set_stream(handle, torch.cuda.current_stream().cuda_stream)
        cublas.set_workspace(handle, workspace().data_ptr(), WORKSPACE)
        a, b = (w.data_ptr(), kind, k if transposed else m, m * k), (x.data_ptr(), kind, k, k * n)
        c = (out.data_ptr(), kind, m, m * n, problem.batch)
        cublas.gemm_strided_batched_ex(
            handle, transposed, 0, m, n, k, alpha, *a, *b, beta, *c, 70 if double else 68, algo
        )

    return call


def by_nvmath(x: torch.Tensor, w: torch.Tensor, turned: bool) -> tuple[Call, float]:
    """Its winner is launched on its own descriptors, so that it can write to the same outputs as the others."""
    mm = Matmul(*((w.mT, x.mT) if turned else (x, w)), options=MatmulOptions(memory_limit=WORKSPACE))
    began = time.perf_counter()
    mm.plan()
    mm.autotune(iterations=10)
    seconds, algo = time.perf_counter() - began, mm.cached_best_algorithm_struct_and_ptr[1]

    def call(x: torch.Tensor, w: torch.Tensor, out: torch.Tensor) -> None:
        a, b = (w.data_ptr(), x.data_ptr()) if turned else (x.data_ptr(), w.data_ptr())
        operands = (
            mm.alpha.ctypes.data,
            a,
            mm.a_layout.ptr,
            b,
            mm.b_layout.ptr,
            mm.beta.ctypes.data,
            0,
            mm.c_layout.ptr,
        )
        tail = (algo, workspace().data_ptr(), WORKSPACE, torch.cuda.current_stream().cuda_stream)
        cublasLt.matmul(mm.handle, mm.mm_desc.ptr, *operands, out.data_ptr(), mm.d_layout.ptr, *tail)

    return call, seconds


def cold_sets(dtype: torch.dtype, *shapes: tuple[int, ...]) -> list[tuple[torch.Tensor, ...]]:
    """Enough sets of random operands that none is still in the L2 when its turn comes again."""
    size = sum(math.prod(shape) for shape in shapes) * dtype.itemsize
    count = min(math.ceil(ROTATION_BYTES / size), MAX_SETS)
    return [tuple(torch.randn(shape, dtype=dtype, device="cuda") for shape in shapes) for _ in range(count)]


def captured(work: Callable[[], object]) -> torch.cuda.CUDAGraph:
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream()):
        work()
        graph.capture_begin()
        work()
        graph.capture_end()
    torch.cuda.synchronize()
    return graph


@cache
def stream() -> torch.cuda.Stream:
    """All graphs are captured on one, so that they share PyTorch's workspace."""
    return torch.cuda.Stream()


def in_turns(graphs: Mapping[str, torch.cuda.CUDAGraph], rounds: int) -> dict[str, list[float]]:
    """Each graph's µs in each round. The first round warms up and is dropped."""
    names, events = list(graphs), []
    for first in range(rounds + 1):
        for name in names[first % len(names) :] + names[: first % len(names)]:
            start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            start.record()
            graphs[name].replay()
            stop.record()
            events.append((name, start, stop))
    torch.cuda.synchronize()
    return {name: [1000 * a.elapsed_time(b) for each, a, b in events if each == name][1:] for name in names}


def time_interleaved(
    calls: Mapping[str, Call], sets: list[tuple[torch.Tensor, ...]], rounds: int = 21
) -> dict[str, float]:
    """The median µs of each call, which takes one set of operands."""
    return {name: round(statistics.median(us), 3) for name, us in samples(calls, sets, rounds).items()}


def samples(calls: Mapping[str, Call], sets: list[tuple[torch.Tensor, ...]], rounds: int) -> dict[str, list[float]]:

    def rotating(call: Call, times: int) -> torch.cuda.CUDAGraph:
        return captured(lambda: [call(*each) for each in sets * times])

    graphs = {name: rotating(call, 1) for name, call in calls.items()}
    times = {name: math.ceil(MIN_GRAPH_US / us[0]) for name, us in in_turns(graphs, 1).items()}
    graphs |= {name: rotating(call, times[name]) for name, call in calls.items() if times[name] > 1}
    measured = in_turns(graphs, rounds)
    return {name: [each / len(sets) / times[name] for each in us] for name, us in measured.items()}


def report(name: str, result: dict[str, Any]) -> None:
    print(text := json.dumps(result, indent=1))
    (RESULTS / f"{name}.json").write_text(text + "\n")
