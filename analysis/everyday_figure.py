"""Draws results/everyday.csv. Needs no GPU."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns

RESULTS = Path(__file__).with_name("results")
WAYS = {
    "pytorch_us": "PyTorch",
    "nvmath_us": "nvmath autotune",
    "max_autotune_us": "torch.compile max-autotune",
    "explorer_us": "explorer's plan",
}
COLOURS, MARKERS = ["#d55e00", "#e69f00", "#56b4e9", "#004c80"], ["s", "x", "D", "o"]

facts = json.loads((RESULTS / "everyday.json").read_text())
table = pd.read_csv(RESULTS / "everyday.csv").sort_values("kind", kind="stable")
rows = table["kind"] + ":  " + table["problem"]

sns.set_theme(style="whitegrid")
figure, axes = plt.subplots(figsize=(10, 1.6 + 0.32 * len(table)), layout="constrained")
for (column, name), colour, marker in zip(WAYS.items(), COLOURS, MARKERS, strict=True):
    axes.scatter(table[column] / table["ideal_us"], rows, color=colour, marker=marker, s=55, label=name, zorder=3)
ticks = [1, 1.5, 2, 3, 5, 10, 20, 40]
axes.set(xscale="log", xlabel="time / ideal (the floor and 2 µs)")
axes.set_xticks(ticks, [f"{tick}×" for tick in ticks])
axes.minorticks_off()
axes.invert_yaxis()
figure.legend(loc="outside lower center", ncol=len(WAYS), frameon=False)
figure.suptitle(f"Everyday products, cold. {facts['environment']}.")
figure.savefig(RESULTS / "everyday.png", dpi=110)
