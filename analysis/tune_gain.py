"""What tuning gains over the default call, beside NVIDIA's two tuners: python -m analysis.tune_gain"""

import statistics
import tempfile
from pathlib import Path

import explorer
from analysis import rivals

BF16 = [
    *((1024, 2056, 1024, 1), (128, 128, 64, 96), (14336, 72, 4096, 1), (1536, 1024, 1024, 1), (4096, 128, 4096, 1)),
    *((4096, 16, 4096, 1), (48, 8, 5120, 1), (6144, 200, 4096, 1), (64, 64, 64, 1000), (768, 128, 768, 1)),
]
F32 = [(10, 10, 10, 11_849), (5, 5, 5, 100_000)]
AUTOTUNE = 999  # cublasGemmAlgo_t


def measure(problem: explorer.Problem, plan: explorer.Plan) -> dict[str, object]:
    m, n, k, lead = problem.m, problem.n, problem.k, (problem.batch,) * (problem.batch > 1)
    transposed = problem.layout[0] == "T"
    stored = rivals.cold_sets(
        rivals.TYPES[problem.dtype], (*lead, n, k), (*lead, *((m, k) if transposed else (k, m))), (*lead, n, m)
    )
    sets = [(x, w.mT if transposed else w, out) for x, w, out in stored]
    # nvmath chooses the result's order itself, so it gets the product both ways round, and the better counts.
    (nvmath_call, nvmath_s), (turned_call, _) = (rivals.by_nvmath(*sets[0][:2], turned) for turned in (False, True))
    default = rivals.classic(problem)
    calls = {
        "default": default,
        "autotune": rivals.classic(problem, AUTOTUNE),
        "nvmath": nvmath_call,
        "turned": turned_call,
    }
    row = plan.table.query("m == @m and n == @n and k == @k").iloc[0]
    us = rivals.time_interleaved(calls | {"explorer": plan.matmul if row["verdict"] == "faster" else default}, sets)
    us["nvmath"] = min(us["nvmath"], us.pop("turned"))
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
rows = [measure(problem, tuned) for problem in problems]
means = {
    name: round(statistics.geometric_mean(row[name] for row in rows[: len(BF16)]), 4)
    for name in ("explorer", "nvmath", "autotune")
}
assert tuned.stats().default == 0, tuned.stats()
rivals.report("tune_gain", {"environment": str(tuned.environment), "bf16_geometric_mean": means, "problems": rows})
