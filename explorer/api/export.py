"""A plan in a form that another program takes."""

import io
import sys
from pathlib import Path

from explorer.api.devices import PathArg
from explorer.apply.loading import loadable, verified
from explorer.apply.plan import Plan
from explorer.export import cpp, preload
from explorer.model.errors import InputError, unknown
from explorer.model.files import check_replaceable
from explorer.plans.file import read_plan, write_atomically
from explorer.plans.guards import served_by
from explorer.plans.table import plan_table
from explorer.plans.values import StoredPlan
from explorer.report.tables import write_csv
from explorer.report.text import printable

TARGETS = ("cpp", "csv", "preload")


def export_plan(plan: Plan | PathArg, to: str, out: PathArg | None = None, *, overwrite: bool = False) -> str:
    """Return the plan as `cpp` or `csv` text, also written to `out` if given. Notes go to standard error.

    `preload` writes the folder `out`, and gives the variables that serve it.
    """
    if to not in TARGETS:
        raise unknown("export format", to, TARGETS)
    stored, source = (plan.stored, plan.path) if isinstance(plan, Plan) else (read_plan(Path(plan)), Path(plan))
    if to == "preload":
        text, notes = _preload(stored, source, out, overwrite)
    else:
        if out is not None:
            _check_target(Path(out), source, overwrite)
        text, notes = _render(stored, to)
        if out is not None:
            write_atomically(Path(out).resolve(), text)
    for note in notes:
        print(printable(note), file=sys.stderr)
    return text


def _preload(plan: StoredPlan, source: Path, out: PathArg | None, overwrite: bool) -> tuple[str, list[str]]:
    if out is None or (Path(out).exists() and not Path(out).is_dir()):
        raise InputError("--to preload writes a folder: give its name as --out")
    for name in preload.FILES:
        _check_target(Path(out, name), source, overwrite)
    words, _, notes = loadable(plan)
    return preload.write_folder(Path(out), words, plan.environment), [f"{note}." for note in notes]


def _check_target(out: Path, source: Path, overwrite: bool) -> None:
    if out.exists() and source.exists() and out.samefile(source):
        raise InputError(f"{out} is the plan itself: give --out another name")
    check_replaceable(out, "the export", lambda _: False, overwrite)


def _render(plan: StoredPlan, to: str) -> tuple[str, list[str]]:
    if to == "cpp":
        served, left_out = verified(plan, list(served_by(plan)))
        text, notes = cpp.header(plan, served)
        return text, [*(f"{note}." for note in left_out), *notes]
    file = io.StringIO()
    write_csv(plan_table(plan), file)
    return file.getvalue(), []
