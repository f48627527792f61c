"""Draws results/small_matrices.csv. Needs no GPU."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns

RESULTS = Path(__file__).with_name("results")
WAYS = {
    "default_us": "cuBLAS default",
    "torch_bmm_us": "torch.bmm",
    "best_algo_us": "best cuBLASLt algo",
    "triton_us": "Triton, best setting",
    "plan_us": "explorer's plan",
}
COLOURS = ["#d55e00", "#e69f00", "#cc79a7", "#56b4e9", "#004c80"]
DASHES = ["", (2, 2), (4, 1.5), "", ""]

facts = json.loads((RESULTS / "small_matrices.json").read_text())
table = pd.read_csv(RESULTS / "small_matrices.csv")[1:]
long = table.melt(["dim", "dtype", "floor_us"], list(WAYS), "way", "us")
long = long.assign(way=long["way"].map(WAYS), x_floor=long["us"] / long["floor_us"])

sns.set_theme(style="whitegrid")
lines = {"hue": "way", "style": "way", "palette": COLOURS, "dashes": DASHES, "linewidth": 2}
panels = {
    "col": "dtype",
    "col_wrap": 3,
    "col_order": ["f32", "f64", "f16", "bf16", "c64", "c128"],
    "height": 2.7,
    "aspect": 1.45,
}
grid = sns.relplot(long, x="dim", y="x_floor", kind="line", **lines, **panels)
ticks = [1, 2, 5, 10, 30, 100, 300]
grid.set(yscale="log", xticks=[2, 8, 16, 24, 32]).set(yticks=ticks, yticklabels=[f"{tick}×" for tick in ticks])
grid.set_titles("{col_name}").set_axis_labels("matrix size", "time / floor")
sns.move_legend(grid, "lower center", ncol=len(WAYS), title=None)
floor = f"The floor is the bytes at {facts['copy_tb_s']:.2f} TB/s"
grid.figure.suptitle(f"Batched square products, cold. {facts['environment']}. {floor}.")
grid.figure.tight_layout(rect=(0, 0.06, 1, 1))
plt.savefig(RESULTS / "small_matrices.png", dpi=110)
