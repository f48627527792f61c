"""A plan, an explanation and a check on the terminal."""

import math
from typing import Any

import pandas as pd
from rich.console import Console

from explorer.cliffs.points import OPTIONS
from explorer.model.groups import groups_label
from explorer.model.kernels import kernels_of, signature_labels
from explorer.model.measurements import LAUNCH_US
from explorer.model.problem import SIZES, Problem
from explorer.plans.values import AT_IDEAL, CUT_SHORT, KEEP_DEFAULT, LITTLE_GAIN, NOT_TUNED, WORDING, StoredPlan
from explorer.report.axes import axis_sentences, with_axes_folded
from explorer.report.commands import options
from explorer.report.summary import explained
from explorer.report.tables import print_table, without_blank_columns
from explorer.report.text import counted, durations, listed, multiple, number, say, shortened

MAX_ROWS, MAX_REMARKS, MAX_NAME = 20, 5, 16
MIN_SHARE = 0.01  # of the costliest row's time, for a row of a long table
STYLES = {"faster": "green", "holds": "green", "slower": "bold red", "wrong": "bold red", "not tuned": "dim"}


def print_plan(console: Console, plan: StoredPlan, table: pd.DataFrame) -> None:
    say(console, str(plan.environment), "bold")
    top = table
    if len(table) > MAX_ROWS:
        table = with_axes_folded(plan, table)
        us = table["count"] * table["default_us"]
        top = table[~(us < MIN_SHARE * us.max())].head(MAX_ROWS)
    shown = _problem_columns(top) | {
        "step": [str(step) if step > 1 else "" for step in top["step"].fillna(1)],
        "count": top["count"],
        "default µs": top["default_us"],
        "speedup": _speedups(top["speedup"]),
        "× ideal": [multiple(x) if x == x else "–" for x in top["best_us"] / (top["floor_us"] + LAUNCH_US)],
        "runs": top["label"].str.partition(", then ")[0].where(top["candidate"] != "default", top["verdict"]),
        "name": [shortened(name.split(", ")[0], MAX_NAME) for name in top["name"]],
    }
    print_table(console, without_blank_columns(pd.DataFrame(shown)), STYLES)
    if len(table) > len(top):
        say(console, f"And {counted(len(table) - len(top), 'cheaper problem')}; --format csv gives all.", "dim")


def print_remarks(console: Console, plan: StoredPlan, was_stopped: bool = False) -> None:
    """Say what was done along the axes, what was not done, and what the user could do."""
    for text in axis_sentences(plan):
        say(console, text)
    entries = sorted(plan.entries, key=lambda x: -x.count * x.default_us if x.default_us > 0 else 0)
    if any(entry.verdict == KEEP_DEFAULT for entry in entries):
        least = f"{plan.rules.min_gain:.1%}"
        say(console, f"The default is kept where nothing gained more than {least} and the noise.", "dim")
    if little := [entry for entry in entries if entry.reason == LITTLE_GAIN]:
        rest = counted(len(little), "problem")
        say(console, f"The search stopped before {rest} that could gain too little; --stop-at 0 goes on.", "dim")
    if failed := sum(entry.verdict == NOT_TUNED and not entry.awaits_budget for entry in entries):
        say(console, f"The search failed for {counted(failed, 'problem')}; the same command tries again.", "yellow")
    if waiting := plan.unfinished:
        cause, remedy = (
            ("Tuning was stopped", "the same command") if was_stopped else ("The budget ran out", "a larger --budget")
        )
        say(console, f"{cause} before the end of {counted(waiting, 'problem')}; {remedy} resumes.", "yellow")
    unusual = [x for x in entries if x.reason not in ("", AT_IDEAL, CUT_SHORT, LITTLE_GAIN)]
    reasons = (f"{entry.title}: {WORDING.get(entry.reason, entry.reason)}." for entry in unusual)
    advice = (f"{entry.problem.title}: {entry.advice}." for entry in entries if entry.advice)
    for text in (text for some in (reasons, advice) for text in list(dict.fromkeys(some))[:MAX_REMARKS]):
        say(console, text, "yellow")


def print_saving(console: Console, plan: StoredPlan, table: pd.DataFrame) -> None:
    before, saved = (table["count"] * table["default_us"]).sum(), table["saved_us"].sum()
    if before:
        problems = {entry.line or entry.problem for entry in plan.entries}
        served = {entry.line or entry.problem for entry in plan.entries if entry.pick}
        picks = f"Picks for {len(served):,} of {counted(len(problems), 'problem')}"
        change = f"{durations(before, before - saved)} ({-saved / before:+z.1%})"
        say(console, f"{picks}. Predicted GEMM time, weighted by count, {plan.rules.cache}: {change}.", "bold")
        say(console, "A program gains less than its GEMMs do; explorer bench measures how much.", "dim")


def print_check(console: Console, table: pd.DataFrame) -> None:
    if table.empty:
        say(console, "The plan has no pick.")
        return
    shown = _problem_columns(table) | {
        **({"candidate": table["candidate"]} if (table["candidate"] != "algo").any() else {}),
        "default µs": table["default_us"],
        "pick µs": table["best_us"],
        "planned": _speedups(table["planned_speedup"]),
        "now": _speedups(table["speedup"]),
        "verdict": table["verdict"],
        "reason": table["reason"],
    }
    print_table(console, without_blank_columns(pd.DataFrame(shown)), STYLES)
    counts = [
        f"{count:,} {'hold' if verdict == 'holds' and count > 1 else verdict}"
        for verdict, count in table["verdict"].value_counts().items()
    ]
    say(console, f"{counted(len(table), 'pick')}: {listed(counts, 8)}.")


def print_explanation(console: Console, found: Any) -> None:
    """Print an api.explaining.Explanation."""
    problem: Problem = found.problem
    extras = [
        f"{name.replace('_', '-')} {groups_label(x) if name == 'groups' else x}"
        for name, x in options(problem).items()
        if name not in ("dtype", "layout")
    ]
    title = [f"{problem.shape} {problem.dtype} {problem.layout}", f"batch {problem.batch}", *extras]
    say(console, f"{', '.join(title)} (blas convention) on {found.environment}", "bold")
    with explained(console):
        _print_findings(console, found)


def _print_findings(console: Console, found: Any) -> None:
    problem, table, default = found.problem, found.table, found.table.iloc[0]
    labels = signature_labels([*table["kernel"], *found.switches["kernel"]])
    if default["kernel"]:
        say(console, f"Kernel: {default['kernel']}")
        say(console, f"  {_decoded(default['kernel'])}", "dim")
    if found.tiles:
        fit = f"{found.tile_efficiency:.0%} of their area is used, and {found.wave_efficiency:.0%} of the waves' places"
        say(console, f"{counted(found.tiles, 'tile')} in {counted(found.waves, 'wave')} of one to an SM: {fit}.")
    ideal = found.floor_us + LAUNCH_US
    against = "" if math.isnan(ideal) else f", {multiple(default['us'] / ideal)} the ideal of {number(ideal)} µs"
    say(console, f"It takes {number(default['us'])} µs{against}.")
    near = [f"{row.axis} {row.at} ({labels[row.kernel]})" for row in found.switches.itertuples()]
    if not problem.groups:
        text = f"Another kernel runs at {listed(near, 8)}." if near else "No other kernel runs at any size nearby."
        say(console, text)
    console.print()
    pays = table[(table["speedup"] > 1.02) | (table.index == 0) | bool(problem.groups)]
    shown = {"option": pays["option"], "µs": pays["us"], "speedup": _speedups(pays["speedup"])}
    print_table(console, pd.DataFrame(shown | {"kernel": pays["kernel"].map(labels), "what it asks": pays["asks"]}))
    for by, who in (("plan", "A plan, with no change to the program,"), ("user", "A change that only you can make")):
        best = pays[(pays["by"] == by) & (pays["speedup"] > 1.02)].head(1)
        gain = "".join(f"gives {multiple(row['speedup'])}: {row['option']}" for row in best.to_dict("records"))
        say(console, f"{who} {gain or 'gives no gain'}.")
    if rest := [f"{row.option} ({row.speedup:.2f}×)" for row in table.drop(pays.index).itertuples()]:
        say(console, f"No gain from {listed(rest, 12)}.", "dim")


def _decoded(signature: str) -> str:
    kernel = kernels_of(signature)[0]
    parts = {
        "family": kernel.family,
        "tile": kernel.tile and "×".join(map(str, filter(None, (*kernel.tile, kernel.tile_k)))),
        "stages": kernel.stages,
        "cluster": kernel.cluster and "×".join(map(str, kernel.cluster)),
        "split-K": kernel.split_k and "yes",
        "alignment": kernel.alignment and f"{kernel.alignment} ({kernel.alignment_unit})",
    }
    return ", ".join(f"{name} {value}" for name, value in parts.items() if value)


def _problem_columns(table: pd.DataFrame) -> dict[str, Any]:
    m, n, k, batches = (_sizes(table, name) for name in SIZES)
    types = (table["dtype"] + " " + table["layout"]).mask(
        table["api"] == "pointer-array", lambda x: x + " pointer-array"
    )
    # Only what tells rows apart that would otherwise look alike, since the table is wide as it is.
    shown, differing = pd.concat([m, n, k, batches, types], axis=1, ignore_index=True), {}
    for name in sorted(OPTIONS, key=lambda each: each in ("api", "workspace")):
        if (wider := shown.assign(**{name: table[name]})).duplicated().sum() < shown.duplicated().sum():
            shown, differing[name] = wider, table[name]
    batch = {"batch": batches} if (batches != "1").any() else {}
    return {"m×n×k": m + "×" + n + "×" + k, **batch, "type": types} | differing


def _sizes(table: pd.DataFrame, name: str) -> "pd.Series[Any]":
    """Format sizes, and a range by its two ends."""
    sizes = table[name].astype(str)
    if "ranged" not in table:
        return sizes
    first, last = table[f"{name}_from"], table[f"{name}_to"]
    ranges = "(" + first.astype(str) + "–" + last.astype(str) + ")"
    return sizes.mask(table["ranged"] & (first < last).fillna(False), ranges)


def _speedups(values: "pd.Series[float]") -> list[str]:
    return ["–" if math.isnan(x) else multiple(x) if x >= 1.95 else f"{x:.3f}×" for x in values]
