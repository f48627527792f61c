"""Command lines for the user to paste."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from explorer.cliffs.analysis import Analysis
from explorer.cliffs.jumps import THRESHOLD
from explorer.model.grid import SIZE_AXES
from explorer.model.problem import DOT_APIS, Problem
from explorer.model.run import Key, Run
from explorer.runs.folder import BUNDLED


def remeasure(analysis: Analysis, row: Mapping[str, Any]) -> str:
    """Return the command that measures both sides of a switch again."""
    run = analysis.run
    grid = run.spec.grids[row["grid"]]
    problem, both = grid.problem(row["point_after"]), f"{row['before']},{row['after']}"
    if problem.api in DOT_APIS:
        words = ["dot", "--n", both, "--dtype", problem.dtype]
    else:
        # A leading dimension or stride that was given holds on both sides, though it may be the packed one on either.
        given = dict(grid.fields) | grid.coordinates(row["point_after"])
        fixed = {name: value for name, value in given.items() if name.startswith(("ld", "stride"))}
        values = {name: getattr(problem, name) for name in SIZE_AXES[1:]} | options(problem) | fixed
        if row["axis"] == "dim":
            values = {name: value for name, value in values.items() if name not in ("m", "n", "k")}
        if values["batch"] == 1:
            del values["batch"]
        words = ["shape", *flags(values | {row["axis"]: both})]
    if plan := run.spec.plan.rpartition(" (")[0]:  # a run keeps the plan's name and digest, but not its folder
        beside = analysis.folder.parent / plan
        words += ["--plan", _argument(beside if beside.is_file() else Path(plan))]
    return shlex.join(["explorer", "sweep", *words, *_cache(run)])


def cure_commands(run: Run, folder: Path) -> list[str]:
    """Return the commands that tune the run's sizes, map them again under the plan, and draw both."""
    name = _argument(folder)
    tuned = f"{folder.absolute() if folder.name in ('', '..') else name}-tuned"
    commands = (
        ["tune", name, *_cache(run), "--out", f"{tuned}.json"],
        ["sweep", "again", name, "--plan", f"{tuned}.json", "--out", tuned],
        ["compare", name, tuned, "--out", tuned],
    )
    return [shlex.join(["explorer", *words]) for words in commands]


def cliffs_command(analysis: Analysis, *more: str) -> str:
    threshold = [] if analysis.threshold == 100 * THRESHOLD else ["--threshold", f"{analysis.threshold:g}"]
    return shlex.join(["explorer", "cliffs", _argument(analysis.opened_from), *threshold, *more])


def explain_command(run: Run, key: Key) -> str:
    problem = run.trial(key).problem
    values = {"batch": problem.batch if problem.batch > 1 else None} | options(problem)
    return shlex.join(["explorer", "explain", f"{problem.m}x{problem.n}x{problem.k}", *flags(values), *_cache(run)])


def _argument(path: Path) -> str:
    return "bundled" if path == BUNDLED else f"./{path}" if str(path).startswith("-") else str(path)


def _cache(run: Run) -> list[str]:
    return ["--cache", "hot"] if run.spec.cache == "hot" else []


def options(problem: Problem) -> dict[str, Any]:
    """Return the options, other than sizes, that must be given to get this problem."""
    plain = Problem(1, 1, 1, dtype=problem.dtype).as_dict() | {"dtype": "f32"}
    return {name: value for name, value in problem.as_dict().items() if name not in SIZE_AXES and value != plain[name]}


def flags(values: Mapping[str, Any]) -> list[str]:
    words = {name: "yes" if value is True else str(value) for name, value in values.items() if value is not None}
    return [word for name, value in words.items() for word in (f"--{name.replace('_', '-')}", value)]
