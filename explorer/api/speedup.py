"""From a program to a measured gain: record, tune and bench, in one folder that the same command resumes."""

import json
import math
import shlex
from collections.abc import Sequence
from pathlib import Path

import msgspec

from explorer.api.benchmark import DEFAULT_RUNS, Tell, checked, measure
from explorer.api.child import words_of
from explorer.api.devices import PathArg
from explorer.api.record import GRAPHS_NOTE, record_with
from explorer.api.recordings import SHAPES
from explorer.api.trials import Program, require_success
from explorer.api.tuning import tune_plan
from explorer.bench.result import Prospect, Speedup
from explorer.bench.window import Window
from explorer.model.errors import NONSENSE, InputError, cause_of
from explorer.native.preload import Observation
from explorer.plans.file import write_atomically
from explorer.plans.lock import locked
from explorer.plans.values import StoredPlan
from explorer.report.text import counted
from explorer.sweep.loop import Progress
from explorer.tune.budget import most_gain_us

DEFAULT_BUDGET_S = 120.0
WORTH_TUNING, LITTLE = 0.02, 0.1
STATE, STATE_FORMAT = "speedup.json", 1


class _State(msgspec.Struct):
    """How far the command has come. docs/formats.md describes it."""

    format: int
    command: list[str]
    window: Window | None = None  # once the recording is whole


def speed_up(
    command: Sequence[PathArg],
    *,
    out: PathArg = "speedup",
    budget: float = DEFAULT_BUDGET_S,
    runs: int | None = None,
    metric: str | None = None,
    serve_without_workspace: bool = False,
    progress: Progress | None = None,
    tell: Tell | None = None,
) -> Speedup:
    """Record a program, tune its GEMMs, and measure the gain as `bench_plan` does. `out` gets shapes.csv and plan.json.

    It stops after the recording if under 2% of the time can be gained. Picks that lose inside the program are dropped.
    """
    words, folder, tell = words_of(command, "speedup"), Path(out), tell or (lambda _: None)
    if not budget >= 0:
        raise InputError(f"the budget is {budget:g} s, but must be 0 or more")
    program, plan = (
        Program(words, folder / "logs", checked(runs, metric), serve_without_workspace),
        folder / "plan.json",
    )
    under_plan = [
        "explorer",
        "run",
        "--plan",
        str(plan),
        *["--serve-without-workspace"] * serve_without_workspace,
        "--",
    ]
    with locked(folder / STATE):
        state = _state_in(folder, words)
        tell(
            f"The program will run up to {2 * (runs or DEFAULT_RUNS) + 2} times, and its output goes to {program.logs}."
        )
        if state.window is None:
            state.window = _record(program, folder, progress, tell)
            _save(state, folder)
        timed = tune_plan(folder / SHAPES, out=plan, budget=0, no_cache=True, progress=progress).stored
        prospect = _prospect(timed, state.window)
        tell(_sentence(prospect))
        # A program's own figure may cover only the part in which the GEMMs are.
        if prospect and prospect.most_gain < WORTH_TUNING and not metric:
            tell("That is too little to be worth tuning. If only a part matters, --metric takes that part's time.")
            return Speedup(folder, prospect, None, words)
        tuned = tune_plan(folder / SHAPES, out=plan, budget=budget, progress=progress).stored
        if waiting := tuned.unfinished:
            tell(f"The budget ran out before the end of {counted(waiting, 'problem')}; a larger --budget resumes.")
        if not any(entry.pick for entry in tuned.entries):
            tell("The plan has nothing faster than the default calls.")
            return Speedup(folder, prospect, None, words)
        benchmark = measure(plan, tuned, program, runs, progress, drops_losers=True)
    is_used = len(benchmark.removed) < len(benchmark.look.picks)
    return Speedup(folder, prospect, benchmark, [*under_plan, *words] if is_used else words)


def _state_in(folder: Path, words: list[str]) -> _State:
    """Return the state of an earlier start, or begin one."""
    with InputError.on_os_error(f"cannot use {folder}"):
        if not (folder / STATE).exists():
            if taken := [name for name in (SHAPES, "plan.json", "logs") if (folder / name).exists()]:
                raise InputError(f"{folder / taken[0]} is not of an earlier speedup: give another --out")
            _save(_State(STATE_FORMAT, words), folder)
        (folder / "logs").mkdir(exist_ok=True)
        try:
            state = msgspec.convert(json.loads((folder / STATE).read_bytes()), _State)
        except NONSENSE as error:
            raise InputError(f"{folder / STATE} is damaged ({cause_of(error)}): give another --out") from error
    if state.format > STATE_FORMAT:
        raise InputError(f"{folder} is of a later release of explorer: upgrade, or give another --out")
    if state.window is None:  # nothing is kept of a command that failed or was mistyped
        return _State(STATE_FORMAT, words)
    if state.command != words:
        raise InputError(f"{folder} is of another command ({shlex.join(state.command)}): give another --out")
    return state


def _save(state: _State, folder: Path) -> None:
    write_atomically(folder / STATE, json.dumps(msgspec.to_builtins(state)) + "\n")


def _record(program: Program, folder: Path, progress: Progress | None, tell: Tell) -> Window:
    if progress:
        progress("record", 0, 1)
    log = program.logs / "record.log"
    recording = record_with(program.words, folder, overwrite=True, observation=Observation.GPU, log=log)
    require_success(recording.status, log)
    if not recording.uses:
        raise InputError(" ".join(recording.notes))
    if program.metric:
        program.metric.read(log)
    for note in (each for each in recording.notes if each != GRAPHS_NOTE):
        tell(note)
    return recording.window


def _prospect(plan: StoredPlan, window: Window) -> Prospect | None:
    if window.has_graphs or not window.seconds:
        return None
    entries, whole_us = [entry for entry in plan.entries if entry.default_us > 0], 1e6 * window.seconds
    gemm_us = math.fsum(entry.count * entry.default_us for entry in entries)
    gain_us = math.fsum(most_gain_us(entry, plan.rules, plan.environment.target) for entry in entries)
    return Prospect(gemm_us / max(whole_us, gemm_us), gain_us / max(whole_us, gemm_us))


def _sentence(prospect: Prospect | None) -> str:
    if prospect is None:
        return (
            "How much can be gained is not known beforehand, since some calls are not seen, such as a graph's replays."
        )
    share = f"GEMMs take {prospect.gemm_share:.1%} of the time from the first to the last"
    little = " That is little." if prospect.most_gain < LITTLE else ""
    return f"{share}, and a plan can save at most {prospect.most_gain:.1%} of that time.{little}"
