"""Shapes, kernels and a ranked workload on the terminal."""

from collections.abc import Sequence

import pandas as pd
from rich.console import Console

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.points import LEADING, x_ideal
from explorer.model.families import families
from explorer.model.kernels import short_label, signature_labels
from explorer.model.measurements import LAUNCH_US, OK
from explorer.model.problem import FIELDS, Problem
from explorer.model.workload import Use, rough_us
from explorer.report.commands import options
from explorer.report.tables import print_table, without_blank_columns
from explorer.report.text import counted, durations, multiple, say, shortened

MAX_ROWS, MAX_NAME = 20, 28


def print_shapes(console: Console, shapes: pd.DataFrame) -> None:
    shown = shapes[[*LEADING, "count"]].assign(options=_options(shapes), name=shapes["name"])
    print_table(console, without_blank_columns(shown))
    calls = counted(int(shapes["count"].sum()), "call")
    say(console, f"{counted(len(shapes), 'distinct problem')} in {calls}, shown in the blas convention.", "dim")


def print_recording(console: Console, uses: Sequence[Use]) -> None:
    """Print the GEMMs that seem to cost the most, each size that varies as one row."""
    found = families(uses)
    folded = {use.problem for family in found for use in family.uses}
    groups = [(x.span.title(x.uses[0].problem), x.uses) for x in found]
    groups += [(use.problem.title, [use]) for use in uses if use.problem not in folded]
    costs = [sum(use.count * rough_us(use.problem) for use in own) for _, own in groups]
    rows = [
        {
            "GEMM": title + " pointer-array" * (own[0].problem.api == "pointer-array"),
            "sizes": len(own) if len(own) > 1 else "",
            "calls": sum(use.count for use in own),
            "rough share": f"{cost / (sum(costs) or 1):.1%}",
            "options": _options_of(own[0].problem, also=("workspace",)),
            "name": shortened(own[0].name.split(", ")[0], MAX_NAME),
        }
        for cost, (title, own) in sorted(zip(costs, groups, strict=True), key=lambda each: -each[0])[:MAX_ROWS]
    ]
    print_table(console, without_blank_columns(pd.DataFrame(rows)))
    calls = counted(sum(use.count for use in uses), "call")
    rest = f" {counted(len(groups) - len(rows), 'cheaper row')} are not shown." if len(groups) > len(rows) else ""
    say(console, f"{counted(len(uses), 'distinct problem')} in {calls}, shown in the blas convention.{rest}", "dim")


def print_kernels(console: Console, kernels: pd.DataFrame) -> None:
    shown = kernels.assign(kernel=kernels["kernel"].map(signature_labels(kernels["kernel"])))
    columns = ["range", "kernel", "launches", "total_us", "mean_us", "flag"]
    if not shown.empty:
        print_table(console, without_blank_columns(shown[columns]))
    launches, distinct = counted(int(kernels["launches"].sum()), "launch", "launches"), kernels["kernel"].nunique()
    say(console, f"{launches} of {counted(distinct, 'kernel')}; --format csv has their names.", "dim")


def print_workload(console: Console, analysis: Analysis) -> None:
    ranked = analysis.workload
    _print_ranking(console, ranked)
    _print_totals(console, ranked)
    if untimed := len(analysis.run.spec.grids) - int(ranked["us"].notna().sum()):
        were = "was" if untimed == 1 else "were"
        say(console, f"{counted(untimed, 'problem')} {were} not timed, and no share or total includes that time.")


def _print_ranking(console: Console, ranked: pd.DataFrame) -> None:
    top = ranked.head(MAX_ROWS)
    table = {
        "m×n×k": [f"{m}×{n}×{k}" for m, n, k in top[["m", "n", "k"]].to_numpy()],
        "batch": top["batch"],
        "type": top["dtype"] + " " + top["layout"],
        "count": top["count"],
        "µs": top["us"],
        "share": [_share(share, status) for share, status in top[["share", "status"]].to_numpy()],
        "× ideal": [multiple(each) if each == each else "–" for each in x_ideal(top)],
        "kernel": top["kernel"].map(short_label),
        "as in file": top["same_kernel"].map({True: "yes", False: "NO"}).fillna(""),
        "name": top["label"],
    }
    print_table(console, without_blank_columns(pd.DataFrame(table)))


def _share(share: float, status: str) -> str:
    return status if pd.isna(share) else f"{share:.1%}" + (f" {status}" if status != OK else "")


def _print_totals(console: Console, ranked: pd.DataFrame) -> None:
    hidden = ranked["share"].iloc[MAX_ROWS:]
    rest = "" if hidden.empty else f" The {len(hidden):,} not shown take {hidden.sum():.1%}."
    ideals = (ranked["count"] * (ranked["floor_us"] + LAUNCH_US))[ranked["us"].notna()]
    ideal = "" if ideals.isna().any() else f", and their ideals {durations(ideals.sum())}"
    say(console, f"Together they take {durations(ranked['total_us'].sum())}{ideal}.{rest}")
    if ranked["same_kernel"].notna().any():
        same = ranked["share"][ranked["same_kernel"].fillna(False)].sum()
        known = ranked["share"][ranked["same_kernel"].notna()].sum()
        say(console, f"The files name the kernel for {known:.1%} of that time; ours is the same for {same:.1%}.")


def _options(shapes: pd.DataFrame) -> list[str]:
    """Describe every option that is not at its default, but for the kind of call."""
    rows = shapes[list(FIELDS)].astype(object).where(shapes.notna(), None).to_dict("records")
    return [_options_of(Problem(**{str(name): x for name, x in row.items()})) for row in rows]


def _options_of(problem: Problem, also: tuple[str, ...] = ()) -> str:
    left_out = ("dtype", "layout", "api", *also)
    return " ".join(f"{name}={x}" for name, x in options(problem).items() if name not in left_out)
