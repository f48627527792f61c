"""Measures what a program gains from a plan, and checks the picks on the program's own data."""

import statistics
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from explorer.api.child import words_of
from explorer.api.devices import PathArg
from explorer.api.trials import Metric, Program, ProgramFailed, Trial, start_of_run_s
from explorer.apply.loading import Loadable, loadable
from explorer.bench.in_place import InPlace, Look, look_at
from explorer.bench.interval import MIN_PAIRS
from explorer.bench.result import Benchmark, Times
from explorer.gpu.driver import has_driver
from explorer.gpu.observe import observe_kernel
from explorer.model.errors import ExplorerError, InputError
from explorer.native.preload import Observation
from explorer.plans.file import read_plan, write_plan
from explorer.plans.lock import locked
from explorer.plans.values import KEEP_DEFAULT, SLOWER_IN_PROGRAM, WRONG_IN_PROGRAM, StoredPlan
from explorer.sweep.loop import Progress
from explorer.tune.remembered import Remembered

MAX_RUNS = 10_000
DEFAULT_RUNS, DEFAULT_RUNS_S = 10, 150.0  # without --runs, the timed runs end at whichever comes first
MIN_WINDOW_S = 1e-6  # of a program that ends within its first GEMM

Tell = Callable[[str], None]


def bench_plan(
    plan: PathArg,
    command: Sequence[PathArg],
    *,
    runs: int | None = None,
    metric: str | None = None,
    serve_without_workspace: bool = False,
    progress: Progress | None = None,
    tell: Tell | None = None,
) -> Benchmark:
    """Run a program with and without a plan, in turns, until the verdict is clear or each side has had `runs`.

    Without `runs`, each side gets as many as fit in 150 s, from 3 to 10.
    A further run compares each pick with the default call. One that is wrong there is taken out of the plan's file.
    `metric` is a regular expression whose first group is the program's own figure of time.
    """
    words, stored, pattern = words_of(command, "bench --plan plan.json"), read_plan(Path(plan)), checked(runs, metric)
    with InputError.on_os_error("cannot make a folder for the logs"):
        logs = Path(tempfile.mkdtemp(prefix="explorer-bench-"))
    if tell:
        tell(f"The program will run up to {2 * (runs or DEFAULT_RUNS) + 1} times, and its output goes to {logs}.")
    return measure(Path(plan), stored, Program(words, logs, pattern, serve_without_workspace), runs, progress)


def checked(runs: int | None, metric: str | None) -> Metric | None:
    """Raise an error unless the flags are valid and there is a GPU, and return the metric."""
    pattern = None if metric is None else Metric(metric)
    if runs is not None and not 2 <= runs <= MAX_RUNS:
        raise InputError(f"--runs is {runs}, but an interval takes from 2 to {MAX_RUNS:,} runs on each side")
    if not has_driver():
        raise ExplorerError("there is no NVIDIA driver, so nothing can be measured")
    return pattern


def measure(
    path: Path,
    plan: StoredPlan,
    program: Program,
    runs: int | None,
    progress: Progress | None,
    drops_losers: bool = False,
) -> Benchmark:
    progress = progress or (lambda *_: None)
    progress("check", 0, 1)
    look, notes = _look(plan, program)
    removed = [each for each in look.picks if each.wrong or (drops_losers and each.loses)]
    if removed:
        plan = _without(plan, removed)
        notes += _store(path, removed)
    loaded, pairs = loadable(plan), list[tuple[Trial, Trial]]()
    # The program's own figure needs no events on its streams.
    observation = Observation.HOST if program.metric else Observation.GPU

    def run(number: int, under: Loadable | None) -> Trial:
        return program.run(f"{number + 1}-{'with' if under else 'without'}-plan", under, observation)._replace(rows=[])

    def times(measure: Callable[[Trial], float]) -> Times:
        return Times(tuple((measure(without), measure(planned)) for without, planned in pairs))

    def spans() -> Times:
        whole = times(lambda x: max(x.window.seconds, MIN_WINDOW_S))
        if look.picks:
            return whole
        # Loading kernels that serve nothing is start-up. But it also readies the library, which the first call would.
        return Times(whole.pairs, times(lambda x: max(x.window.seconds - x.window.loading_s, MIN_WINDOW_S)).pairs)

    def most_pairs() -> int:
        if runs or not pairs:
            return runs or DEFAULT_RUNS
        pair_s = statistics.fmean(without.seconds + planned.seconds for without, planned in pairs)
        return min(max(int(DEFAULT_RUNS_S / pair_s), MIN_PAIRS), DEFAULT_RUNS)

    while len(pairs) < most_pairs() and not (times(lambda x: x.metric) if program.metric else spans()).is_clear:
        progress("bench", number := len(pairs), most_pairs())
        order = (None, loaded) if number % 2 == 0 else (loaded, None)
        first, second = (run(number, under) for under in order)
        pairs.append((first, second) if order[0] is None else (second, first))
    notes += [note for pair in pairs for trial in pair for note in trial.notes]
    metric = times(lambda x: x.metric) if program.metric else None
    start_s = start_of_run_s(path)
    process = Times(tuple((without.seconds, planned.seconds + (start_s or 0)) for without, planned in pairs))
    return Benchmark(process, spans(), metric, look, removed, program.logs, [*dict.fromkeys(notes)], start_s)


def _look(plan: StoredPlan, program: Program) -> tuple[Look, list[str]]:
    """Make the run in which calls are compared and timed. It also warms the caches of the runs that follow."""
    loaded = loadable(plan, also=observe_kernel())
    try:
        trial = program.run("check", loaded, Observation.EACH)
    except ProgramFailed as failed:
        program.run("without-plan", None, Observation.HOST)
        raise ProgramFailed(failed.status, failed.log, " under the plan, and with status 0 without it") from None
    return look_at(trial.rows, loaded.served), [*loaded.notes, *trial.notes]


def _without(plan: StoredPlan, picks: list[InPlace]) -> StoredPlan:
    reasons = {each.entry.key: WRONG_IN_PROGRAM if each.wrong else SLOWER_IN_PROGRAM for each in picks}
    entries = (
        replace(each.untuned(), verdict=KEEP_DEFAULT, reason=reasons[each.key]) if each.key in reasons else each
        for each in plan.entries
    )
    return replace(plan, entries=tuple(entries))


def _store(path: Path, picks: list[InPlace]) -> list[str]:
    """Take the picks out of the plan's file, and the wrong ones out of the cache. Return a note if that fails."""
    try:
        with locked(path):
            write_plan(plan := _without(read_plan(path), picks), path)
    except ExplorerError as error:
        return [f"The picks could not be taken out of {path}, so do not use that plan: {error}."]
    remembered = Remembered(plan.environment, plan.rules)
    for entry in (each for each in plan.entries if each.reason == WRONG_IN_PROGRAM):
        remembered.keep([entry])
    return []
