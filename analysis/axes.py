"""Whole axes: sweep, tune, and sweep again under the plan. Needs a GPU.

python -m analysis.axes FOLDER [main|tokens|router|recorded|untimed]... leaves the runs and plans in FOLDER.
`untimed` tries every plan that is there.
"""

import json
import random
import statistics
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import explorer
from explorer.apply.loading import loadable
from explorer.gpu.worker.live import LiveDevice
from explorer.model.measurements import LAUNCH_US
from explorer.model.problem import Problem
from explorer.model.trial import Trial
from explorer.plans.values import StoredPlan
from explorer.report.axes import axis_sentences

RESULT = Path(__file__).with_name("results") / "axes.json"
SWEEPS = {
    "main": partial(explorer.sweep_batched, "5,10,20"),
    "tokens": partial(explorer.sweep_shape, 4096, "1:512", 4096, dtype="bf16", layout="TN"),
    "router": partial(explorer.sweep_shape, 128, "1:32", 6144, layout="TN"),
}
# Sizes as a program would vary them: k alone, m with n, n with k, and the batch count.
RECORDED = [
    *(f"256,256,{k},1,f16,NN" for k in range(100, 201)),
    *(f"{x},{x},64,24,f32,TN" for x in (150, 197, 260)),
    *(f"64,{x},{x},24,f32,NN" for x in (150, 197, 260)),
    *(f"9,9,9,{batch},f64,NN" for batch in (20_011, 41_000, 57_930)),
]
UNTIMED, BUDGET_S = 1000, 40


def steps(run: explorer.Analysis, axis: str) -> dict[str, float]:
    """The worst jump between neighbouring sizes, and the most by which any larger size takes less time."""
    jump = fall = 1.0
    for _, line in run.points.groupby("grid"):
        sizes, us = line[axis].to_numpy(), line["us"].to_numpy()
        jump = max(jump, *np.exp(abs(np.diff(np.log(us))))[np.diff(sizes) == 1])
        fall = min(fall, *us / np.maximum.accumulate(us))
    return {"worst_jump": round(jump, 3), "largest_fall": round(1 - fall, 3)}


def cure(folder: Path, name: str) -> dict[str, Any]:
    axis = "batch" if name == "main" else "n"
    before = SWEEPS[name](out=folder / name, figures=False, trace="none")
    began, plan = time.perf_counter(), explorer.tune_plan(before.folder, out=folder / f"{name}.json")
    seconds = time.perf_counter() - began
    after = explorer.sweep_again(before, plan=plan.path, out=folder / f"{name}-tuned", figures=False)
    ratios = explorer.compare_runs(before, after).compared["ratio"]
    large = after.points[after.points["batch"] >= 20_000]
    return {
        "environment": str(before.environment),
        "tuning_s": round(seconds, 1),
        "picks": int((plan.table["verdict"] == "faster").sum()),
        "before": steps(before, axis),
        "after": steps(after, axis),
        "points": len(ratios),
        "max_time_over_the_defaults": round(ratios.max(), 3),
        "mean_gain": round(1 / statistics.geometric_mean(ratios), 3),
        "faults": after.quality.faults,
    } | ({"max_over_the_ideal": round((large["us"] / (large["floor_us"] + LAUNCH_US)).max(), 3)} if len(large) else {})


def recorded(folder: Path) -> dict[str, Any]:
    (table := folder / "recorded.csv").write_text("\n".join(["m,n,k,batch,dtype,layout", *RECORDED]))
    began, plan = time.perf_counter(), explorer.tune_plan(table, out=folder / "recorded.json", budget=BUDGET_S)
    seconds = round(time.perf_counter() - began, 1)
    return {"environment": str(plan.stored.environment), "tuning_s": seconds, "axes": [*axis_sentences(plan.stored)]}


def untimed_problems(plan: StoredPlan, rng: random.Random) -> list[Problem]:
    """Draw sizes of the plan's picks, from each range in turn, and evenly over its doublings."""
    problems = []
    for entry in [x for x in plan.entries if x.pick and x.ranged] * UNTIMED:
        span = entry.span
        size = span.within(round(span.first * (span.last / span.first) ** rng.random()), span.last).first
        problems += [] if any(size == each.size for each in entry.times) else [span.at(entry.problem, size)]
    return [*dict.fromkeys(problems)]


def untimed(folder: Path) -> dict[str, Any]:
    """Seeded sizes of the plans' ranges at which nothing was timed: from each plan its share, or all it has."""
    rng, ratios, right = random.Random(0), {}, 0
    plans = [explorer.load_plan(path).stored for path in sorted(folder.glob("*.json"))]
    drawn = sorted(((plan, untimed_problems(plan, rng)) for plan in plans), key=lambda each: len(each[1]))
    with LiveDevice() as alone:
        for number, (plan, problems) in enumerate(drawn):
            trials = [Trial(problem) for problem in problems[: (UNTIMED - len(ratios)) // (len(plans) - number)]]
            with LiveDevice(plan=loadable(plan).serialized) as planned:
                times = zip(trials, alone.time(trials, "cold"), planned.time(trials, "cold"), strict=True)
                ratios |= {trial.problem.title: round(ours.us / default.us, 3) for trial, default, ours in times}
                right += sum(check.status == "ok" for check in planned.verify(trials))
    slower = {title: ratio for title, ratio in ratios.items() if ratio > 1.03}
    return {"sizes": len(ratios), "right": right, "slower_by_over_3_percent": slower, "worst": max(ratios.values())}


def main(folder: Path, *names: str) -> None:
    for name in names or (*SWEEPS, "recorded", "untimed"):
        result = {
            name: cure(folder, name) if name in SWEEPS else {"recorded": recorded, "untimed": untimed}[name](folder)
        }
        print(json.dumps(result), flush=True)
        earlier = json.loads(RESULT.read_text()) if RESULT.exists() else {}
        RESULT.write_text(json.dumps(earlier | result, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
