"""Any program under a plan, with no change to its code."""

import hashlib
import json
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from explorer.api.child import own_environment, run_child, survivors_note, words_of
from explorer.apply.loading import Loadable, loadable
from explorer.apply.outcome import Met, problems_met
from explorer.gpu.driver import has_driver
from explorer.gpu.visible import visible_gpus
from explorer.model.cache import cache_folder
from explorer.model.errors import ExplorerError, InputError
from explorer.model.files import replace_file
from explorer.model.problem import FIELDS
from explorer.model.workload import Use
from explorer.native.library import library_file
from explorer.native.preload import (
    PLAN,
    SAID,
    SERVE_WITHOUT_WORKSPACE,
    SITES,
    TALLY,
    plan_file,
    preloading,
    without_interposer,
)
from explorer.plans.file import read_plan, write_atomically
from explorer.plans.values import StoredPlan
from explorer.readers.tallies import rows_in, with_problems

KEPT_S = 7 * 24 * 3600  # for which a compiled plan stays in the cache after its last use


@dataclass(frozen=True)
class PlannedRun:
    status: int  # the program's, or minus the signal that ended it
    met: list[Met] | None  # None if the program ran without the plan
    notes: list[str]
    was_stale: bool = False

    @property
    def stats(self) -> list[dict[str, Any]]:
        """A row for each problem met."""
        return [_row(each) for each in self.met or ()]


def run_with_plan(
    plan: str | PathLike[str],
    command: Sequence[str | PathLike[str]],
    *,
    stats: str | PathLike[str] | None = None,
    misses: str | PathLike[str] | None = None,
    serve_without_workspace: bool = False,
    tell: Callable[[str], None] | None = None,
) -> PlannedRun:
    """Run a program, without a shell, so that it and its children get the plan's picks.

    `stats` is a JSON file to write, and `misses` a folder for a recording of the calls that missed. What is known
    before the program starts goes to `tell`, if that is given, and else into the notes. A call that gives cuBLAS no
    workspace keeps the default's bits, unless `serve_without_workspace` says that the program does not count on them.
    """
    began, words, stored, notes = (
        time.time(),
        words_of(command, "run --plan plan.json"),
        read_plan(Path(plan)),
        list[str](),
    )
    if stats is not None:
        _check_stats_file(Path(stats), Path(plan))
    with ExitStack() as stack:
        if misses is not None:
            from explorer.api.recordings import joined  # imports pandas, which would delay every other program

            folder = stack.enter_context(joined(Path(misses), True, began))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="explorer-", ignore_cleanup_errors=True)))
        environment = without_interposer(own_environment())
        loaded, variables = _prepare(stored, environment, scratch, tell or notes.append)
        if loaded and (stats is not None or misses is not None):
            variables[SITES] = "1"
        if loaded and serve_without_workspace:
            variables[SERVE_WITHOUT_WORKSPACE] = "1"
        status = run_child(words, environment | variables)
        met = None
        if loaded:
            notes += survivors_note(str(scratch))
            met = problems_met(with_problems(rows_in(scratch)), loaded.served)
            if not met and not visible_gpus():
                met, notes = None, ["No GPU is visible, so the program ran on its defaults.", *notes]
        done = PlannedRun(status, met, notes, (scratch / SAID).exists())
        try:  # the program's status must not be lost to a file of explorer's
            if stats is not None:
                write_atomically(Path(stats), json.dumps(done.stats, indent=1) + "\n")
            if misses is not None and met is not None:
                tunable = (x for x in met if x.missed and x.can_be_tuned)
                folder.add([Use(x.problem, x.missed, ", ".join(x.sites)) for x in tunable if x.problem])
        except ExplorerError as error:
            notes.append(f"explorer {error}.")
    return done


def _check_stats_file(stats: Path, plan: Path) -> None:
    if stats.exists() and not stats.is_file():
        raise InputError(f"{stats} is not a regular file: give --stats a file's name")
    if stats.exists() and stats.samefile(plan):
        raise InputError(f"{stats} is the plan itself: give --stats another name")
    nearest = next(folder for folder in stats.absolute().parents if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"cannot write {stats}: {nearest} is no folder that can be written to")


def _prepare(
    plan: StoredPlan, environment: dict[str, str], scratch: Path, tell: Callable[[str], None]
) -> tuple[Loadable | None, dict[str, str]]:
    """The plan as the runtime gets it, and the variables to set; or nothing, if the program is to run without it."""
    try:
        if not has_driver():
            raise ExplorerError("there is no NVIDIA driver")
        variables = preloading(library_file(), environment)
    except ExplorerError as error:
        tell(f"{error}, so the program runs on its defaults")
        return None, {}
    loaded = loadable(plan)
    for note in loaded.notes:
        tell(note)
    return loaded, variables | {PLAN: str(_stored(plan_file(loaded.words), scratch)), TALLY: str(scratch)}


def _stored(data: bytes, scratch: Path) -> Path:
    """In the cache, where a child that outlives the program still finds it."""
    try:
        cache_folder("plans").mkdir(parents=True, exist_ok=True)
        for old in cache_folder("plans").iterdir():
            with suppress(OSError):
                if old.stat().st_mtime < time.time() - KEPT_S:
                    old.unlink()
        return replace_file(cache_folder("plans") / hashlib.sha256(data).hexdigest()[:32], data)
    except OSError:
        return replace_file(scratch / "plan", data)


def _row(met: Met) -> dict[str, Any]:
    return (met.problem.as_dict() if met.problem else dict.fromkeys(FIELDS)) | {
        "calls": met.calls,
        "served": met.served,
        "saved_us": round(met.saved_us, 3) if met.weighed or not met.served else None,
        "reason": met.reason,
        "sites": list(met.sites),
    }
