"""What tuning gains over the default call, beside NVIDIA's two tuners: python -m analysis.tune_gain"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from nvmath.bindings import cublas, cublasLt
from nvmath.linalg.advanced import Matmul, MatmulOptions

import explorer
from analysis import rivals

BF16 = [
    *((1024, 2056, 1024, 1), (128, 128, 64, 96), (14336, 72, 4096, 1), (1536, 1024, 1024, 1), (4096, 128, 4096, 1)),
    *((4096, 16, 4096, 1), (48, 8, 5120, 1), (6144, 200, 4096, 1), (64, 64, 64, 1000), (768, 128, 768, 1)),
]
F32 = [(10, 10, 10, 11_849), (5, 5, 5, 100_000)]
WORKSPACE = 32 << 20
DEFAULT, AUTOTUNE = -1, 999  # cublasGemmAlgo_t
SCALARS = np.array([1, 0], np.float32)
ALPHA, BETA = SCALARS.ctypes.data, SCALARS.ctypes.data + 4


def classic(problem: explorer.Problem, algo: int, workspace: torch.Tensor) -> rivals.Call:
    handle, kind = cublas.create(), 14 if problem.dtype == "bf16" else 0
    m, n, k, transposed = problem.m, problem.n, problem.k, problem.layout[0] == "T"

    def call(x: torch.Tensor, w: torch.Tensor, out: torch.Tensor) -> None:
        cublas.set_stream(handle, torch.cuda.current_stream().cuda_stream)
        cublas.set_workspace(handle, workspace.data_ptr(), WORKSPACE)
        a, b = (w.data_ptr(), kind, k if transposed else m, m * k), (x.data_ptr(), kind, k, k * n)
        c = (out.data_ptr(), kind, m, m * n)
        cublas.gemm_strided_batched_ex(handle, transposed, 0, m, n, k, ALPHA, *a, *b, BETA, *c, problem.batch, 68, algo)

    return call


def by_nvmath(x: torch.Tensor, w: torch.Tensor, workspace: torch.Tensor) -> tuple[rivals.Call, float]:
    """Its winner is launched on its own descriptors, so that it can write to the same outputs as the others."""
    mm = Matmul(x, w, options=MatmulOptions(memory_limit=WORKSPACE))
    began = time.perf_counter()
    mm.plan()
    mm.autotune(iterations=10)
    seconds, algo = time.perf_counter() - began, mm.cached_best_algorithm_struct_and_ptr[1]

    def call(x: torch.Tensor, w: torch.Tensor, out: torch.Tensor) -> None:
        operands = (x.data_ptr(), mm.a_layout.ptr, w.data_ptr(), mm.b_layout.ptr, BETA, 0, mm.c_layout.ptr)
        tail = (algo, workspace.data_ptr(), WORKSPACE, torch.cuda.current_stream().cuda_stream)
        cublasLt.matmul(mm.handle, mm.mm_desc.ptr, ALPHA, *operands, out.data_ptr(), mm.d_layout.ptr, *tail)

    return call, seconds


def measure(problem: explorer.Problem, plan: explorer.Plan, workspace: torch.Tensor) -> dict[str, object]:
    m, n, k, lead = problem.m, problem.n, problem.k, (problem.batch,) * (problem.batch > 1)
    transposed = problem.layout[0] == "T"
    stored = rivals.cold_sets(
        rivals.TYPES[problem.dtype], (*lead, n, k), (*lead, *((m, k) if transposed else (k, m))), (*lead, n, m)
    )
    sets = [(x, w.mT if transposed else w, out) for x, w, out in stored]
    nvmath_call, nvmath_s = by_nvmath(*sets[0][:2], workspace)
    default = classic(problem, DEFAULT, workspace)
    calls = {"default": default, "autotune": classic(problem, AUTOTUNE, workspace), "nvmath": nvmath_call}
    row = plan.table.query("m == @m and n == @n and k == @k").iloc[0]
    us = rivals.race(calls | {"explorer": plan.matmul if row["verdict"] == "faster" else default}, sets)
    speedups = {name: round(us["default"] / each, 4) for name, each in us.items() if name != "default"}
    return (
        {"problem": f"{problem.shape} {problem.dtype} batch {problem.batch}", "default_us": us["default"]}
        | speedups
        | {
            "planned": round(row["speedup"], 4),
            "candidates": int(row["candidates"]),
            "explorer_s": row["seconds"],
            "nvmath_s": round(nvmath_s, 2),
        }
    )


problems = [explorer.Problem(*sizes, "bf16", "TN") for sizes in BF16] + [explorer.Problem(*sizes) for sizes in F32]
with tempfile.TemporaryDirectory() as folder:
    table = Path(folder, "shapes.csv")
    table.write_text(
        "m,n,k,batch,dtype,layout\n" + "".join(f"{p.m},{p.n},{p.k},{p.batch},{p.dtype},{p.layout}\n" for p in problems)
    )
    tuned = explorer.tune_plan(table, only="cublas", out=Path(folder, "plan.json"))
scratch = torch.empty(WORKSPACE, dtype=torch.uint8, device="cuda")
rows = [measure(problem, tuned, scratch) for problem in problems]
means = {
    name: round(statistics.geometric_mean(row[name] for row in rows[: len(BF16)]), 4)
    for name in ("explorer", "nvmath", "autotune")
}
assert tuned.stats().default == 0, tuned.stats()
rivals.report("tune_gain", {"environment": str(tuned.environment), "bf16_geometric_mean": means, "problems": rows})
