"""The small tables that some sweeps print beside, or in place of, their findings."""

import pandas as pd
from rich.console import Console

from explorer.cliffs.algos import ALGO_COLUMNS, ALGO_LEGEND, algo_texts
from explorer.cliffs.analysis import Analysis
from explorer.model.kernels import short_label, signature_labels
from explorer.model.measurements import OK
from explorer.report.tables import print_table
from explorer.report.text import counted, listed, multiple, number, say

MAX_ROWS = 24


def print_pivot(console: Console, analysis: Analysis) -> None:
    pivot = analysis.pivot
    say(console, "TFLOP/s (Top/s for integers):", "bold")
    # As many sizes to a table as the terminal has room for.
    room = console.width - max(len(str(series)) for series in pivot.index) - 2
    widths = pd.Series([max(len(size), 6) + 2 for size in pivot.columns], pivot.columns)
    for _, sizes in widths.groupby(widths.cumsum() // max(room - widths.max(), 1)):
        print_table(console, pivot[sizes.index].rename_axis("").reset_index())
    missing = analysis.points[analysis.points["status"] != OK]
    for (status, reason), rows in missing.groupby(["status", "reason"], sort=False):
        say(console, f"{listed(list(rows['series'].unique()), 8)}: {status}, {reason}.", "yellow")


def print_picks(console: Console, analysis: Analysis) -> None:
    picks, run = analysis.picks, analysis.run
    rows = picks.nlargest(MAX_ROWS, "loss").sort_index() if len(picks) > MAX_ROWS else picks
    labels = signature_labels([*rows["default_kernel"], *rows["best_kernel"].dropna()])
    table = pd.DataFrame(
        {
            **({"": rows["label"]} if any(rows["label"]) else {}),
            "batch": rows["batch"],
            "cuBLAS's choice": rows["default_kernel"].map(labels),
            "µs": rows["default_us"],
            "best": rows["best_kernel"].map(labels),
            "its µs": rows["best_us"],
            "loss": [multiple(loss) if loss == loss else "–" for loss in rows["loss"]],
            "algo": algo_texts(rows),
        }
    )
    print_table(console, table)
    if len(picks) > MAX_ROWS:
        say(console, f"These lose the most of {len(picks):,} points.", "dim")
    capped = [str(algo_id) for algo_id in sorted({x for each in run.candidates.values() for x in each.capped})]
    algos = analysis.algos[list(ALGO_COLUMNS)].dropna().drop_duplicates()
    ids = counted(algos["algo_id"].nunique(), "ID")
    text = f"Timed {counted(len(algos), 'algo')} of {ids}, at most {run.spec.cap} an ID (--cap)"
    say(console, f"{text}; " + (f"ID {listed(capped, 8)} had more." if capped else "none had more."), "dim")
    say(console, ALGO_LEGEND, "dim")


def print_dot(console: Console, analysis: Analysis) -> None:
    for dtype, points in analysis.points.groupby("dtype", sort=False):
        device, host = (points[points["api"] == api].set_index("k") for api in ("dot", "dot-host"))
        table = pd.DataFrame(
            {
                "kernels": device["kernel"].map(short_label),
                "µs": device["us"],
                "GB/s": device["gbps"],
                "eager µs": device["eager_us"],
                "host result µs": host["us"],
                "its GB/s": host["gbps"],
            }
        )
        shown = table.iloc[:: -(-len(table) // MAX_ROWS)]
        print_table(console, shown.rename_axis(f"{dtype} length").reset_index())
    say(console, "µs is a device result by graph replay. Eager and host-result times are of one call, awaited.", "dim")


def print_host_costs(console: Console, analysis: Analysis) -> None:
    points = analysis.points[analysis.points["eager_us"].notna() & (analysis.points["source"] == "graph")]
    if not points.empty:
        first, extra = points["first_call_us"], (points["eager_us"] - points["us"]).median()
        say(
            console,
            f"What graph replay hides, at the median of {counted(len(points), 'point')}: set-up takes "
            f"{number(points['setup_us'].median())} µs, an eager call {number(extra)} µs more than its kernels, and "
            f"the first call {number(first.median())} µs ({number(first.max() / 1000)} ms at most).",
        )


def print_bits(console: Console, analysis: Analysis) -> None:
    checked = analysis.switches[analysis.switches["bits_changed"].notna()]
    changed = checked[checked["bits_changed"]]
    places = list(dict.fromkeys(f"{row.axis} {row.after}" for row in changed.itertuples()))
    text = f"The output's bits change at {len(changed):,} of the {counted(len(checked), 'switch', 'switches')} checked"
    say(console, f"{text}: {listed(places, 10)}." if places else f"{text}.")


def print_peaks(console: Console, analysis: Analysis) -> None:
    peaks = analysis.peaks
    share = [f"{each:.1%}" if each == each else "–" for each in peaks["share"]]
    shown = peaks.assign(share=share, method=peaks["method"].where(peaks["status"] == OK, peaks["status"]))
    print_table(console, shown.drop(columns="status"))
    for (name, clocks), curve in analysis.curves.groupby(["name", "clocks"], sort=False):
        shown = curve.iloc[[0, len(curve) // 2, -1]]
        ends = (
            f"{share:.0%} in {number(us)} µs" for share, us in zip(shown["share_of_peak"], shown["run_us"], strict=True)
        )
        say(console, f"One {name} run on {clocks} clocks reaches {', '.join(ends)}.", "dim")
