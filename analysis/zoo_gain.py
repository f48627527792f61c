"""What each program of zoo.py gains from one plan for all of them. Needs a GPU.

python -m analysis.zoo_gain FOLDER [PAIRS] records and tunes in FOLDER, unless that is done, and then runs the programs
without and with the plan, in turns. `python -m analysis.zoo_gain` alone draws the stored result.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns

import explorer
from explorer.bench.interval import FASTER
from explorer.bench.result import Times
from explorer.report.text import number

RESULT = Path(__file__).with_name("results") / "zoo.json"
ZOO = [sys.executable, str(Path(__file__).with_name("zoo.py"))]


def steps(*before: str) -> dict[str, dict[str, float]]:
    printed = subprocess.run([*before, *ZOO], stdout=subprocess.PIPE, text=True, check=True).stdout
    return {row["name"]: row for row in map(json.loads, printed.splitlines())}


def measure(folder: Path, count: int) -> dict[str, Any]:
    if not (folder / "shapes.csv").exists():
        explorer.record(ZOO, folder)
    plan = explorer.tune_plan(folder / "shapes.csv", out=folder / "plan.json")
    sides = [(), (sys.executable, "-m", "explorer", "run", "--plan", str(plan.path), "--")]
    pairs = [[steps(*side) for side in sides[::order]][::order] for order in ((-1) ** x for x in range(count))]
    programs = {}
    for name in pairs[0][0]:
        times = Times(tuple((without[name]["ms"], planned[name]["ms"]) for without, planned in pairs))
        without, planned = (side[name]["checksum"] for side in pairs[0])
        programs[name] = times.as_dict() | {"verdict": times.interval.verdict, "checksum_change": planned / without - 1}
    tuning_s = round(plan.table["seconds"].sum())
    return {"environment": str(plan.stored.environment), "tuning_s": tuning_s, "programs": programs}


def draw(result: dict[str, Any]) -> None:
    table = pd.DataFrame.from_dict(result["programs"], orient="index").sort_values("speedup")
    sns.set_theme(style="whitegrid")
    figure, axes = plt.subplots(figsize=(7, 1.2 + 0.24 * len(table)), layout="constrained")
    colours = ["#004c80" if verdict == FASTER else "#999999" for verdict in table["verdict"]]
    axes.hlines(table.index, table["low"], table["high"], colors=colours)
    axes.scatter(table["speedup"], table.index, c=colours, zorder=3)
    for row in table.itertuples():
        text = f"{row.speedup:.2f}×  {number(row.without_plan)} → {number(row.with_plan)} ms"
        axes.annotate(text, (1.02, row.Index), xycoords=("axes fraction", "data"), va="center", fontsize=11)
    ticks = [1, 2, 3, 5, 10]
    axes.set(xscale="log", xticks=ticks, xticklabels=[f"{tick}×" for tick in ticks])
    axes.set(xlim=(0.9 * min(table["low"].min(), 1), 1.15 * table["high"].max()), ylim=(-0.7, len(table) - 0.3))
    figure.supxlabel("speed-up of a step, with its 95% interval; grey where no gain is shown", fontsize=11)
    axes.grid(visible=False, axis="y")
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    figure.suptitle(f"Unchanged programs under a plan: {result['environment']}")
    figure.savefig(RESULT.with_suffix(".png"), dpi=150)


def main(folder: str = "", pairs: str = "4") -> None:
    if folder:
        RESULT.write_text(json.dumps(measure(Path(folder), int(pairs)), indent=1) + "\n")
    draw(json.loads(RESULT.read_text()))


if __name__ == "__main__":
    main(*sys.argv[1:])
