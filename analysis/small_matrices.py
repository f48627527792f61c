"""Small square batched products, cold: a tuned plan beside its rivals and the floor. Needs a GPU, PyTorch and Triton.

python -m analysis.small_matrices [DIMS [TYPES]] writes results/small_matrices.csv and .json.
"""

import multiprocessing
import os
import statistics
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch

import explorer
from analysis import rivals, triton_bmm
from explorer.model.measurements import noise

HEADLINE = [(dim, dtype) for dtype in ("f32", "f64") for dim in (5, 10, 20)]
OPERAND_BYTES = 300e6
ROUNDS = 9
MAX_BATCH = 2_000_000  # below dim 5, where the slowest algos would take seconds a call


def batch_of(dim: int, dtype: str) -> int:
    """A multiple of 16, for which Triton compiles one kernel."""
    return min(16 * (int(OPERAND_BYTES / (48 * dim * dim * rivals.TYPES[dtype].itemsize)) + 1), MAX_BATCH)


def copy_bandwidth() -> float:
    """The better of two copies of 1 GiB, in bytes read and written a µs."""
    calls = {"neg": lambda x, y: torch.neg(x, out=y), "copy": lambda x, y: y.copy_(x)}
    return 2 * 2**30 / min(rivals.time_interleaved(calls, rivals.cold_sets(torch.float32, (2**28,), (2**28,))).values())


def cublas_only(plan: explorer.Plan) -> explorer.Plan:
    """Each problem on its best algo, whether or not that gains."""
    entries = [
        replace(
            entry,
            best=entry.best_cublas or entry.best,
            span=None,
            verdict="faster",
        )
        for entry in plan.stored.entries
    ]
    return explorer.Plan(replace(plan.stored, entries=tuple(entries)), plan.path)


def measure(dim: int, dtype: str, batch: int, plan: explorer.Plan, algos: explorer.Plan) -> dict[str, object]:
    sets = rivals.cold_sets(rivals.TYPES[dtype], *[(batch, dim, dim)] * 3)
    calls = {
        "default": rivals.classic(explorer.Problem(dim, dim, dim, batch, dtype)),
        "best_algo": algos.matmul,
        "torch_bmm": lambda a, b, out: torch.bmm(a, b, out=out),
        "plan": plan.matmul,
    }
    tritons = {f"triton {number}": call for number, call in enumerate(triton_bmm.working(dim, dtype))}
    samples = rivals.samples(calls | tritons, sets, ROUNDS)
    us = {name: round(statistics.median(each), 3) for name, each in samples.items()}
    peer = min(us.keys() - {"plan"}, key=us.__getitem__)
    ratios = [ours / theirs for ours, theirs in zip(samples["plan"], samples[peer], strict=True)]
    row = plan.table.query("m == @dim and dtype == @dtype and batch == @batch").iloc[0]
    return {"dim": dim, "dtype": dtype, "batch": batch, **{f"{name}_us": us[name] for name in calls}} | {
        "triton_us": min(us[name] for name in tritons),
        "x_best_peer": round(statistics.median(ratios), 4),
        "noise": round(noise(tuple(ratios)), 4),
        "bytes": explorer.Problem(dim, dim, dim, batch, dtype).bytes,
        "kernel": row["kernel"] if row["candidate"] == "generated" else explorer.decode_kernel(row["kernel"]).label,
    }


def tuned(problems: list[tuple[int, str, int]]) -> explorer.Plan:
    with tempfile.TemporaryDirectory() as folder:
        shapes = Path(folder, "shapes.csv")
        shapes.write_text("m,n,k,dtype,batch\n" + "".join(f"{d},{d},{d},{t},{b}\n" for d, t, b in problems))
        return explorer.tune_plan(shapes, out=Path(folder, "plan.json"), budget=3600)


def summary(table: pd.DataFrame) -> dict[str, object]:
    large, behind = table[1:], table[table["x_best_peer"] - 1 > 2 * table["noise"]]
    return {
        "problems": len(large),
        "x_floor_geometric_mean": round(statistics.geometric_mean(large["x_floor"]), 3),
        "by_type": large.groupby("dtype")["x_floor"].agg(statistics.geometric_mean).round(3).to_dict(),
        "worst_against_the_best_peer": table["x_best_peer"].max(),
        "behind_a_peer_by_more_than_twice_the_noise": [f"{x.dtype} {x.dim}" for x in behind.itertuples()],
        "dim_5_batch_100000_speedup": round(table["default_us"][0] / table["plan_us"][0], 1),
    }


def main(dims: str = "2:32", types: str = ",".join(rivals.TYPES)) -> None:
    first = [(5, "f32", 100_000), *((dim, dtype, batch_of(dim, dtype)) for dim, dtype in HEADLINE)]
    rest = [
        [(dim, dtype, batch_of(dim, dtype)) for dim in explorer.parse_axis(dims) if (dim, dtype) not in HEADLINE]
        for dtype in types.split(",")
    ]
    rows, bandwidth, result = [], copy_bandwidth(), {}
    with multiprocessing.get_context("spawn").Pool(max((os.cpu_count() or 1) // 3, 1)) as pool:
        pool.starmap_async(triton_bmm.compile_ahead, [x[:2] for group in (first, *rest) for x in group], chunksize=1)
        # Written after each group, so that a run which is cut short leaves what it has.
        for group in filter(None, (first, *rest)):
            plan = tuned(group)
            algos = cublas_only(plan)
            rows += [measure(*problem, plan, algos) for problem in group]
            table = pd.DataFrame(rows)
            table["floor_us"] = (table.pop("bytes") / bandwidth).round(3)
            table["x_floor"] = (table["plan_us"] / table["floor_us"]).round(3)
            table.to_csv(rivals.RESULTS / "small_matrices.csv", index=False)
            if group is first:
                result = {"environment": str(plan.environment), "copy_tb_s": round(bandwidth / 1e6, 3)}
                result["headline_tuning_s"] = plan.table["seconds"].tolist()
            rivals.report("small_matrices", result | summary(table))


if __name__ == "__main__":
    main(*sys.argv[1:])
