"""Whole axes: sweep, tune, and sweep again under the plan. Needs a GPU.

python -m analysis.axes FOLDER [main|tokens|router|untimed]... leaves the runs and plans in FOLDER.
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
from explorer.model.trial import Trial

RESULT = Path(__file__).with_name("results") / "axes.json"
SWEEPS = {
    "main": partial(explorer.sweep_batched, "5,10,20"),
    "tokens": partial(explorer.sweep_shape, 4096, "1:512", 4096, dtype="bf16", layout="TN"),
    "router": partial(explorer.sweep_shape, 128, "1:32", 6144, layout="TN"),
}
UNTIMED = 1000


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


def untimed(folder: Path) -> dict[str, Any]:
    """Seeded sizes of the plans' ranges at which nothing was timed: from each plan its share, or all it has."""
    rng, ratios, right = random.Random(0), [], 0
    plans = [explorer.load_plan(folder / f"{name}.json").stored for name in ("router", "tokens", "main")]
    with LiveDevice() as alone:
        for number, plan in enumerate(plans):
            ranges = [(x, {each.size for each in x.times}) for x in plan.entries if x.pick and x.ranged]
            drawn = [
                (x, timed, x.span.first * (x.span.last / x.span.first) ** rng.random()) for x, timed in ranges * 999
            ]
            fresh = dict.fromkeys(
                x.span.at(x.problem, round(size)) for x, timed, size in drawn if round(size) not in timed
            )
            trials = [Trial(problem) for problem in fresh][: (UNTIMED - len(ratios)) // (len(plans) - number)]
            with LiveDevice(plan=loadable(plan).serialized) as planned:
                times = zip(alone.time(trials, "cold"), planned.time(trials, "cold"), strict=True)
                ratios += [ours.us / default.us for default, ours in times]
                right += sum(check.status == "ok" for check in planned.verify(trials))
    within = sum(ratio <= 1.03 for ratio in ratios)
    return {"sizes": len(ratios), "right": right, "within_3_percent": within, "worst": round(max(ratios), 3)}


def main(folder: Path, *names: str) -> None:
    for name in names or (*SWEEPS, "untimed"):
        result = {name: untimed(folder) if name == "untimed" else cure(folder, name)}
        print(json.dumps(result), flush=True)
        earlier = json.loads(RESULT.read_text()) if RESULT.exists() else {}
        RESULT.write_text(json.dumps(earlier | result, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
