"""f32 as bf16 parts beside cuBLAS and two Triton kernels, in time and in error: python -m analysis.emulation"""

import statistics
import tempfile
from functools import partial
from pathlib import Path

import torch
import triton
import triton.language as tl

import explorer
from analysis import rivals

# M, N and K of x[M, K] @ w[N, K].T
SHAPES = [
    *((4096, 768, 768), (4096, 3072, 768), (4096, 768, 3072), (600_000, 256, 256)),
    *((32768, 1024, 1024), (4096, 4096, 4096), (2048, 2048, 32768)),
]
TILE, DEPTH, CHECKED_ROWS = 128, 64, 256


@triton.jit
def _kernel(
    x, w, out, M, N: tl.constexpr, K: tl.constexpr, PARTS: tl.constexpr, TILE: tl.constexpr, DEPTH: tl.constexpr
):
    rows = tl.program_id(0).to(tl.int64) // (N // TILE) * TILE + tl.arange(0, TILE)[:, None]
    cols = tl.program_id(0) % (N // TILE) * TILE + tl.arange(0, TILE)[None, :]
    terms, total = tl.arange(0, DEPTH), tl.zeros((TILE, TILE), tl.float32)
    for first in range(0, K, DEPTH):
        of_x = tl.load(x + rows * K + first + terms[None, :], rows < M, 0)
        total += tl.dot(of_x, tl.load(w + cols * K + first + terms[:, None]), input_precision=PARTS)
    tl.store(out + rows * N + cols, total, rows < M)


def by_triton(parts: str, x: torch.Tensor, w: torch.Tensor, out: torch.Tensor) -> None:
    (m, k), n = x.shape, w.shape[1]
    _kernel[(triton.cdiv(m, TILE) * (n // TILE),)](x, w, out, m, n, k, parts, TILE, DEPTH, num_warps=8, num_stages=2)


def error(call: rivals.Call, x: torch.Tensor, w: torch.Tensor, out: torch.Tensor) -> float:
    """Return the relative error of the first rows' norm, in units of 1e-7."""
    call(x, w, out.zero_())
    exact = x[:CHECKED_ROWS].double() @ w.double()
    return round(float((out[:CHECKED_ROWS] - exact).norm() / exact.norm()) * 1e7, 2)


def measure(m: int, n: int, k: int, plan: explorer.Plan) -> dict[str, object]:
    sets = [(x, w.T, out) for x, w, out in rivals.cold_sets(torch.float32, (m, k), (n, k), (m, n))]
    calls = {"cublas": rivals.classic(explorer.Problem(n, m, k, layout="TN"))}
    calls |= {parts: partial(by_triton, parts) for parts in ("tf32x3", "bf16x6")} | {"explorer": plan.matmul}
    x, w, out = sets[0]
    return {
        "shape": [m, n, k],
        "us": rivals.time_interleaved(calls, sets),
        "error_normal": {name: error(call, x, w, out) for name, call in calls.items()},
        "error_positive": {name: error(call, x.abs(), w.abs(), out) for name, call in calls.items()},
        "pick": plan.table.query("m == @n and n == @m and k == @k")["label"].item(),
    }


with tempfile.TemporaryDirectory() as folder:
    table = Path(folder, "shapes.csv")
    table.write_text("m,n,k,layout\n" + "".join(f"{n},{m},{k},TN\n" for m, n, k in SHAPES))
    tuned = explorer.tune_plan(table, out=Path(folder, "plan.json"), ranges=False)
rows = [measure(*shape, tuned) for shape in SHAPES]
means = {
    name: round(statistics.geometric_mean(row["us"]["cublas"] / row["us"][name] for row in rows), 3)
    for name in ("tf32x3", "bf16x6", "explorer")
}
assert tuned.stats().default == 0, tuned.stats()
rivals.report("emulation", {"environment": str(tuned.environment), "speedup": means, "shapes": rows})
