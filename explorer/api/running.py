"""Any program under a plan, with no change to its code."""

import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from explorer.api.child import own_environment, run_child, words_of
from explorer.api.shared_output import R, SharedOutput
from explorer.api.stats import StatsFile, StatsRow, stats_row
from explorer.apply.loading import Loadable, loadable
from explorer.apply.outcome import CallStats, call_statistics
from explorer.apply.strict import staleness_for
from explorer.gpu.driver import has_driver
from explorer.gpu.visible import visible_gpus
from explorer.model.cache import cache_folder
from explorer.model.errors import ExplorerError, InputError
from explorer.model.files import replace_file
from explorer.model.workload import Use
from explorer.native.collector import Collector
from explorer.native.library import library_file
from explorer.native.preload import (
    OBSERVE,
    PLAN,
    SERVE_WITHOUT_WORKSPACE,
    SITES,
    plan_file,
    preloading,
    without_interposer,
)
from explorer.plans.file import read_plan
from explorer.plans.values import StoredPlan
from explorer.readers.counts import with_problems


@dataclass(frozen=True)
class PlannedRun:
    status: int  # the program's, or minus the signal that ended it
    problems: list[CallStats] | None  # None if the program ran without the plan
    notes: list[str]
    was_stale: bool = False
    is_complete: bool = True  # whether `problems` has all of the program's calls

    @property
    def stats(self) -> list[StatsRow]:
        """A row for each problem met."""
        return [stats_row(each) for each in self.problems or ()]


def run_with_plan(
    plan: str | PathLike[str],
    command: Sequence[str | PathLike[str]],
    *,
    stats: str | PathLike[str] | None = None,
    misses: str | PathLike[str] | None = None,
    overwrite: bool = False,
    strict: bool = False,
    serve_without_workspace: bool = False,
    tell: Callable[[str], None] | None = None,
) -> PlannedRun:
    """Run a program, without a shell, so that it and its children get the plan's picks.

    `stats` is a JSON file to write, and `misses` a folder for a recording of the calls that missed. They replace only
    an earlier output of their own kind, unless `overwrite` is set. With `strict`, a plan that does not hold here is an
    error. A call that gives cuBLAS no workspace keeps the default's bits, unless `serve_without_workspace` is set.
    What is known before the program starts goes to `tell`, if that is given, and else into the notes.
    """
    began, notes = time.time(), list[str]()
    words, stored = words_of(command, "run --plan plan.json"), read_plan(Path(plan))
    if stats is not None and Path(stats).exists() and Path(stats).samefile(plan):
        raise InputError(f"{stats} is the plan itself: give --stats another name")
    with ExitStack() as late, ExitStack() as stack:
        stats_file = None if stats is None else stack.enter_context(StatsFile(Path(stats), overwrite, began).joined())
        if misses is not None:
            from explorer.api.recordings import SHAPES, MissesFile  # imports pandas, which would delay other programs

            misses_file = stack.enter_context(MissesFile(Path(misses, SHAPES), overwrite, began).joined())
        collector = stack.enter_context(Collector(temporary_folder(stack)))
        loaded = _load(stored, words[0], strict, tell or notes.append)
        variables: dict[str, str | None] = {PLAN: None, OBSERVE: None}
        if loaded:
            variables |= preloading(library_file(), own_environment())
            variables[PLAN] = stored_for_children(plan_file(loaded.serialized), stack)
            variables |= {} if stats is None and misses is None else {SITES: "1"}
            variables |= {SERVE_WITHOUT_WORKSPACE: "1"} if serve_without_workspace else {}
        status, survivors, _ = run_child(words, variables, collector if loaded else None, late)
        notes += survivors
        done = _outcome(status, stored, loaded, collector, notes) if loaded else PlannedRun(status, None, notes)
        if stats_file:
            _add(stats_file, done.stats, notes)
        if misses is not None and done.problems is not None:
            tunable = (x for x in done.problems if x.missed and x.can_be_tuned)
            _add(misses_file, [Use(x.problem, x.missed, ", ".join(x.sites)) for x in tunable if x.problem], notes)
    if strict and done.was_stale and not status:
        raise InputError("the plan did not hold on the GPU or the cuBLAS that the program used, and --strict is given")
    return done


def temporary_folder(stack: ExitStack) -> Path | None:
    with suppress(OSError):  # the counts then lie in memory
        return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="explorer-", ignore_cleanup_errors=True)))
    return None


def _load(plan: StoredPlan, program: str, strict: bool, tell: Callable[[str], None]) -> Loadable | None:
    """Return the plan as the runtime gets it, or None if the program is to run without it."""
    try:
        if not has_driver():
            raise ExplorerError("there is no NVIDIA driver")
        preloading(library_file(), environment := own_environment())
        if strict and (stale := staleness_for(plan.environment, program, without_interposer(environment))):
            raise ExplorerError(f"the plan was tuned elsewhere (this is {stale})")
        loaded = loadable(plan)
        if strict and loaded.notes:
            raise ExplorerError(loaded.notes[0])
    except ExplorerError as error:
        if strict:
            raise InputError(f"{error}, so under --strict the program is not started") from error
        tell(f"{error}, so the program runs on its defaults")
        return None
    for note in loaded.notes:
        tell(note)
    return loaded


def stored_for_children(data: bytes, stack: ExitStack) -> str:
    """Keep the plan in the cache and never remove it: a server may start new workers long after `run` has ended."""
    try:
        cache_folder("plans").mkdir(parents=True, exist_ok=True)
        return str(replace_file(cache_folder("plans") / hashlib.sha256(data).hexdigest()[:32], data))
    except OSError:  # then in memory, for as long as this command runs
        try:
            file = stack.enter_context(os.fdopen(os.memfd_create("plan"), "wb", buffering=0))
            file.write(data)
        except OSError as error:
            raise ExplorerError(
                f"there is no room for the compiled plan in {cache_folder('plans')}, nor in memory"
            ) from error
        return f"/proc/{os.getpid()}/fd/{file.fileno()}"


def _outcome(status: int, plan: StoredPlan, loaded: Loadable, collector: Collector, notes: list[str]) -> PlannedRun:
    problems = call_statistics(with_problems(collector.rows(nested=False)), loaded.served, plan.entries)
    missing = collector.notes()
    if nested := sum(row.calls for row in collector.rows(nested=True)):
        missing.append(f"GEMM calls that ran under another explorer command, and not under this plan: {nested:,}.")
    notes += missing
    if not (problems or missing or visible_gpus()):
        notes.insert(0, "No GPU is visible, so the program ran on its defaults.")
        return PlannedRun(status, None, notes)
    return PlannedRun(status, problems, notes, collector.plan_was_unusable, is_complete=not missing)


def _add(file: SharedOutput[R], rows: list[R], notes: list[str]) -> None:
    """Add rows to an output. A failure becomes a note, so that the program's own status is not lost."""
    try:
        if not rows and file.holds_data():
            notes.append(f"There is nothing to write, so {file.path} is left as it was.")
        file.add(rows)
    except ExplorerError as error:
        notes.append(f"explorer could not write {file.what}: {error}.")
