"""A plan as JSON. docs/formats.md describes it."""

import json
import math
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from explorer.codegen.source import fits
from explorer.model.algo import Algo, Generated
from explorer.model.environment import Environment
from explorer.model.errors import ExplorerError, InputError
from explorer.model.plan import Entry, Pick, Rules, StoredPlan
from explorer.model.problem import MAX_SIZE, Problem
from explorer.model.version import __version__
from explorer.runs.folder import NONSENSE, cause_of

T = TypeVar("T")

FORMAT = 1
MOST_BYTES = 256 << 20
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
        if data["plan_format"] <= FORMAT:
            entries = tuple(_entry(entry) for entry in data["entries"])
            environment = _typed(Environment(**data["environment"]))
            return StoredPlan(environment, _typed(Rules(**data["rules"])), entries, tuple(map(str, data["notes"])))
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
    new = path.with_name(f".{path.name}.{os.getpid()}.new")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with new.open("w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            new.replace(path)
        finally:
            new.unlink(missing_ok=True)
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


def _entry(data: dict[str, Any]) -> Entry:
    problem = Problem(**data["problem"])
    batches = data["batches"] and tuple(map(_natural, data["batches"]))
    if batches is not None and not (len(batches) == 2 and 1 <= batches[0] <= problem.batch <= batches[1]):
        raise ValueError("a range of batch counts does not hold its problem")
    times: dict[str, Any] = {
        name: math.nan if data[name] is None else data[name] for name in ("default_us", "floor_us")
    }
    picks: dict[str, Any] = {name: data[name] and _pick(data[name]) for name in ("best", "best_cublas")}
    if any(pick and isinstance(pick.way, Generated) and not fits(problem, pick.way) for pick in picks.values()):
        raise ValueError("a generated kernel's settings do not fit its problem")
    if batches and not (picks["best"] and isinstance(picks["best"].way, Generated)):
        raise ValueError("only a generated kernel has a range of batch counts")
    return _typed(Entry(**{**data, **times, **picks, "problem": problem, "batches": batches}))


def _pick(data: dict[str, Any]) -> Pick:
    kind = "generated" if "generated" in data else "algo"
    way = _WAYS[kind](*(_natural(data[kind][name]) for name in _WAYS[kind]._fields))
    samples: dict[str, Any] = {name: tuple(map(float, data[name])) for name in ("samples_us", "default_samples_us")}
    ours, theirs = samples.values()
    if not 0 < len(ours) == len(theirs) or not all(0 < sample < math.inf for sample in (*ours, *theirs)):
        raise ValueError("a pick's samples are not positive times, one for each round")
    return _typed(Pick(way, **{name: value for name, value in data.items() if name != kind} | samples))


def _natural(value: Any) -> int:
    if type(value) is not int or not 0 <= value <= MAX_SIZE:
        raise ValueError(f"{value!r} is not a whole number from 0 to {MAX_SIZE}")
    return value


def _typed(value: T) -> T:
    """Its plain fields are checked, since some end up in generated code."""
    for name, kind in type(value).__annotations__.items():
        if kind in (str, int, float, bool) and not isinstance(
            getattr(value, name), (int, float) if kind is float else kind
        ):
            raise TypeError(f"{name} has the wrong type")
    return value
