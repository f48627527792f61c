"""A program's measured gain on the terminal."""

import math

import pandas as pd
from rich.console import Console

from explorer.bench.in_place import InPlace
from explorer.bench.interval import FASTER, SAME, SLOWER, UNCLEAR
from explorer.bench.result import Benchmark, Times
from explorer.report.tables import print_table
from explorer.report.text import counted, number, say

MAX_ROWS = 10
_VERDICTS = {
    FASTER: ("The program is faster under the plan", "bold green"),
    SAME: ("The program takes the same time under the plan", "bold"),
    SLOWER: ("The program is slower under the plan", "bold red"),
    UNCLEAR: ("It is unclear whether the plan helps", "bold yellow"),
}


def print_benchmark(console: Console, found: Benchmark) -> None:
    _print_picks(console, found.look.picks)
    for note in found.notes:
        say(console, note, "yellow")
    for pick in found.removed:
        if pick.wrong:
            why = f"{counted(pick.wrong, 'output')} lay beyond the rounding bound on the program's own data"
        else:
            why = f"in the program it takes {1 / pick.speedup:.2f} times as long as the default"
        say(
            console,
            f"The pick for {pick.entry.title} is taken out of the plan: {why}.",
            "bold red" if pick.wrong else "yellow",
        )
    say(console, _results(found))
    say(console, _share(found))
    start = "without" if found.start_s is None else f"with {number(found.start_s)} s for"
    say(console, f"The whole process: {_change(found.process, ' s')}, {start} the start of explorer run.")
    if found.metric:
        say(console, f"The program's own figure: {_change(found.metric, '')}.")
    else:
        end = "its end" if found.look.captured else "the last"
        say(console, f"From the first GEMM to {end}: {_change(found.gemms, ' s')}.")
        if found.gemms.at_best:
            loading = number(found.gemms.planned - Times(found.gemms.at_best).planned)
            say(console, f"Of that, {loading} s load the plan's kernels; the interval also covers the time without.")
    text, style = _VERDICTS[found.verdict]
    more = " More --runs, or a --metric, may tell." if found.verdict == UNCLEAR and found.look.picks else ""
    say(console, f"{text}: {found.speedup:.2f}×, over {found.runs} runs on each side.{more}", style)


def _print_picks(console: Console, picks: list[InPlace]) -> None:
    rows = [
        {
            "pick for": each.entry.title,
            "calls": each.calls,
            "default µs": each.default_us / each.timed if each.timed else math.nan,
            "predicted": _times(each.entry.default_us / each.entry.best_us),
            "measured": _times(each.speedup),
            "difference": f"{each.difference:.1e}" if each.checked else "–",
        }
        for each in picks[:MAX_ROWS]
    ]
    if rows:
        print_table(console, pd.DataFrame(rows))
    if len(picks) > MAX_ROWS:
        say(console, f"And {counted(len(picks) - MAX_ROWS, 'more pick')}; --format json gives all.", "dim")


def _results(found: Benchmark) -> str:
    picks = found.look.picks
    if not picks:
        return "The plan served none of the program's calls; explorer run tells why."
    unchecked = sum(not each.checked for each in picks)
    why = "calls in graphs are left out, and so are those with scales, gradients or groups"
    rest = f" {unchecked:,} of {counted(len(picks), 'pick')} could not be compared: {why}." if unchecked else ""
    if found.worst_error is None:
        return rest.strip()
    if not (found.worst_error or found.wrong):
        return f"The results that were compared equal the default's.{rest}"
    bound = "" if found.wrong else ", within the rounding bound"
    return (
        f"Results differ from the default's by at most {found.worst_error:.1e} of a call's largest output{bound}.{rest}"
    )


def _share(found: Benchmark) -> str:
    look = found.look
    missing = [
        *[f"{counted(look.captured, 'call')} in graphs, with their replays"] * bool(look.captured),
        *[f"{counted(look.untimed, 'call')} at sizes that came too seldom"] * bool(look.untimed),
    ]
    rest = f" Not timed: {'; '.join(missing)}." if missing else ""
    if not look.gemm_us:
        return f"The GEMMs' share of the time is not known.{rest}"
    return f"GEMMs take {'at least ' * bool(missing)}{found.gemm_share:.1%} of the time from the first on.{rest}"


def _change(times: Times, unit: str) -> str:
    speedup, low, high = times.interval
    return f"{number(times.without)} → {number(times.planned)}{unit}, {speedup:.2f}× (95%: {low:.2f} to {high:.2f})"


def _times(ratio: float) -> str:
    return "–" if math.isnan(ratio) else f"{ratio:.2f}×"
