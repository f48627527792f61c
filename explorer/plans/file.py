"""A plan as JSON. docs/formats.md describes it."""

import json
import math
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from explorer.candidates.small.source import fits
from explorer.model.algo import Algo, Generated
from explorer.model.environment import Environment
from explorer.model.errors import NONSENSE, ExplorerError, InputError, cause_of
from explorer.model.files import replace_file
from explorer.model.measurements import FAILED, LOST, REFUSED, SKIPPED, WRONG
from explorer.model.problem import MAX_SIZE, Problem
from explorer.model.rules import Rules
from explorer.model.spec import CACHES
from explorer.model.version import __version__
from explorer.plans.values import FASTER, KEEP_DEFAULT, NOT_TUNED, ONE_ALGO, Entry, Pick, StoredPlan

T = TypeVar("T")

FORMAT = 1
MOST_BYTES = 256 << 20
_VERDICTS = (FASTER, KEEP_DEFAULT, ONE_ALGO, NOT_TUNED, REFUSED, SKIPPED, FAILED, LOST, WRONG)
_WAYS: dict[str, Any] = {"algo": Algo, "generated": Generated}


def read_plan(path: Path) -> StoredPlan:
    try:
        if not path.is_file() or path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} {'is not a plan file' if path.exists() else 'does not exist'}")
        text = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    try:
        data = json.loads(text)
        if _natural(data["plan_format"], least=1) <= FORMAT:
            return _plan(data)
    except NONSENSE as error:
        raise InputError(f"{path} is damaged, or is no plan: {cause_of(error)}") from error
    raise InputError(
        f"{path} has plan format {data['plan_format']}, and this release reads up to {FORMAT}: upgrade explorer"
    )


def write_plan(plan: StoredPlan, path: Path) -> None:
    """Whole or not at all."""
    head = {"plan_format": FORMAT, "explorer": __version__, "environment": asdict(plan.environment)}
    data = head | {"rules": asdict(plan.rules), "notes": plan.notes}
    # An entry a line, so that two plans can be compared with diff.
    entries = ",\n".join(f"  {json.dumps(_entry_json(entry), allow_nan=False)}" for entry in plan.entries)
    write_atomically(path, f'{json.dumps(data, indent=1)[:-2]},\n "entries": [\n{entries}\n ]\n}}\n')


def write_atomically(path: Path, text: str) -> None:
    target = Path(os.path.realpath(path))  # a link stays a link
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_file(target, text.encode(), durable=True)
    except OSError as error:
        raise ExplorerError(f"cannot write {path}: {error.strerror}. What it held before is kept") from error


def _entry_json(entry: Entry) -> dict[str, Any]:
    data = {name: None if value != value else value for name, value in vars(entry).items()}
    return (
        data | {"problem": entry.problem.as_dict()} | {name: _pick_json(data[name]) for name in ("best", "best_cublas")}
    )


def _pick_json(pick: Pick | None) -> dict[str, Any] | None:
    if pick is None:
        return None
    kind = next(name for name, way in _WAYS.items() if isinstance(pick.way, way))
    return {kind: pick.way._asdict()} | {name: value for name, value in vars(pick).items() if name != "way"}


def _plan(data: dict[str, Any]) -> StoredPlan:
    if not (isinstance(data["entries"], list) and isinstance(data["notes"], list)):
        raise TypeError("its entries and its notes must be lists")
    rules = _typed(Rules(**data["rules"]))
    if math.isnan(rules.min_gain):
        raise ValueError("min_gain is no number")
    if rules.cache not in CACHES:
        raise ValueError(f"the cache state {rules.cache!r} is unknown")
    entries = []
    for number, entry in enumerate(data["entries"], 1):
        try:
            entries.append(_entry(entry))
        except NONSENSE as error:
            raise ValueError(f"entry {number}: {cause_of(error)}") from error
    return StoredPlan(_typed(Environment(**data["environment"])), rules, tuple(entries), tuple(map(str, data["notes"])))


def _entry(data: dict[str, Any]) -> Entry:
    read: dict[str, Any] = {"problem": Problem(**data["problem"]), "verdict": data["verdict"]}
    read["batches"] = None if data["batches"] is None else tuple(map(_natural, data["batches"]))
    read |= {name: _time(name, data[name]) for name in ("default_us", "floor_us")}
    read |= {name: None if data[name] is None else _pick(data[name]) for name in ("best", "best_cublas")}
    entry = _typed(Entry(**data | read))
    _check(entry)
    return entry


def _check(entry: Entry) -> None:
    problem, batches = entry.problem, entry.batches
    if entry.verdict not in _VERDICTS:
        raise ValueError(f"the verdict {entry.verdict!r} is unknown")
    if entry.verdict in (FASTER, ONE_ALGO) and not entry.best:
        raise ValueError(f"the verdict is {entry.verdict}, but there is no pick")
    if entry.best_cublas and not isinstance(entry.best_cublas.way, Algo):
        raise ValueError("best_cublas is no algo")
    generated = entry.best.way if entry.best and isinstance(entry.best.way, Generated) else None
    if generated and not fits(problem, generated):
        raise ValueError("a generated kernel's settings do not fit its problem")
    if batches is not None:
        if not generated:
            raise ValueError("only a generated kernel has a range of batch counts")
        most = 1 if problem.api == "gemm" else MAX_SIZE
        if not (len(batches) == 2 and 1 <= batches[0] <= problem.batch <= batches[1] <= most):
            raise ValueError("a range of batch counts does not fit its problem")


def _time(name: str, value: Any) -> float:
    """A floor may round to 0, but the default's time is divided by."""
    if value is not None and (type(value) not in (int, float) or (name == "default_us" and value == 0)):
        raise ValueError(f"{name} is no time")
    return math.nan if value is None else float(value)


def _pick(data: dict[str, Any]) -> Pick:
    kind = "generated" if "generated" in data else "algo"
    way = _WAYS[kind](*(_natural(data[kind][name]) for name in _WAYS[kind]._fields))
    samples: dict[str, Any] = {name: tuple(map(float, data[name])) for name in ("samples_us", "default_samples_us")}
    ours, theirs = samples.values()
    if not 0 < len(ours) == len(theirs) or not all(0 < sample < math.inf for sample in (*ours, *theirs)):
        raise ValueError("a pick's samples are not positive times, one for each round")
    return _typed(Pick(way, **{name: value for name, value in data.items() if name != kind} | samples))


def _natural(value: Any, least: int = 0) -> int:
    if type(value) is not int or not least <= value <= MAX_SIZE:
        raise ValueError(f"{value!r} is not a whole number from {least} to {MAX_SIZE}")
    return value


def _typed(value: T) -> T:
    """Its plain fields are checked, since some end up in generated code."""
    for name, kind in type(value).__annotations__.items():
        field = getattr(value, name)
        if kind in (str, int, float, bool) and type(field) not in ((int, float) if kind is float else (kind,)):
            raise TypeError(f"{name} has the wrong type")
        if kind in (int, float) and (field < 0 or field == math.inf):
            raise ValueError(f"{name} is {field}")
    return value
