"""A plan as JSON. docs/formats.md describes it."""

import json
import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import msgspec

from explorer.candidates.kinds import fits, kind_named
from explorer.model.errors import NONSENSE, ExplorerError, InputError, cause_of
from explorer.model.files import replace_file
from explorer.model.measurements import FAILED, LOST, REFUSED, SKIPPED, WRONG
from explorer.model.problem import MAX_SIZE, Problem, stored_problem
from explorer.model.span import Span
from explorer.model.spec import CACHES
from explorer.model.version import __version__
from explorer.plans.migrations import MIGRATIONS, Json
from explorer.plans.values import FASTER, KEEP_DEFAULT, NOT_TUNED, ONE_ALGO, Amount, Entry, Pick, StoredPlan, Time

FORMAT = 4
MAX_BYTES = 256 << 20
_VERDICTS = (FASTER, KEEP_DEFAULT, ONE_ALGO, NOT_TUNED, REFUSED, SKIPPED, FAILED, LOST, WRONG)
_PICKS = ("best", "best_cublas")
_ANY_PROBLEM = Problem(1, 1, 1)  # a problem checks its own fields


def read_plan(path: Path) -> StoredPlan:
    with InputError.on_os_error(f"cannot read {path}"):
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} {'is not a plan file' if path.exists() else 'does not exist'}")
        text = path.read_bytes()
    try:
        data = json.loads(text)
        if (stored := msgspec.convert(data["plan_format"], Annotated[int, msgspec.Meta(ge=1)])) <= FORMAT:
            for number in range(stored, FORMAT):
                data = MIGRATIONS[number](data)
            return _plan(data)
    except NONSENSE as error:
        raise InputError(f"{path} is damaged, or is no plan: {cause_of(error)}") from error
    raise InputError(
        f"{path} has plan format {data['plan_format']}, and this release reads up to {FORMAT}: upgrade explorer"
    )


def write_plan(plan: StoredPlan, path: Path) -> None:
    """Write the plan whole or not at all."""
    head = {"plan_format": FORMAT, "explorer": __version__, "environment": asdict(plan.environment)}
    data = head | {"rules": asdict(plan.rules), "notes": plan.notes}
    # An entry a line, so that two plans can be compared with diff.
    entries = ",\n".join(f"  {json.dumps(entry_json(entry), allow_nan=False)}" for entry in plan.entries)
    write_atomically(path, f'{json.dumps(data, indent=1)[:-2]},\n "entries": [\n{entries}\n ]\n}}\n')


def write_atomically(path: Path, text: str) -> None:
    try:
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, text.encode(), durable=True)
    except OSError as error:
        raise ExplorerError(f"cannot write {path}: {error.strerror}. What it held before is kept") from error


def entry_json(entry: Entry) -> Json:
    data = {name: None if value != value else value for name, value in vars(entry).items()}
    data |= {"span": asdict(entry.span)} if entry.span else {}
    data = {name: value for name, value in data.items() if entry.span or name not in ("span", "times", "ranged")}
    data = {name: value for name, value in data.items() if value or name not in ("calls", "advice")}
    return data | {"problem": entry.problem.as_dict()} | {name: _pick_json(getattr(entry, name)) for name in _PICKS}


def _pick_json(pick: Pick | None) -> Json | None:
    if pick is None:
        return None
    rest = {name: value for name, value in vars(pick).items() if name != "candidate"}
    return {"kind": pick.kind.name, "settings": msgspec.to_builtins(pick.candidate)} | rest


def _plan(data: Json) -> StoredPlan:
    plan = msgspec.convert(data | {"entries": ()}, StoredPlan)
    if plan.rules.cache not in CACHES:
        raise ValueError(f"the cache state {plan.rules.cache!r} is unknown")
    if not 0 <= plan.rules.min_gain < math.inf:
        raise ValueError("min_gain is no number from 0 on")
    if not 0 <= plan.environment.sm_count <= MAX_SIZE:
        raise ValueError(f"sm_count is {plan.environment.sm_count}")
    entries = []
    for number, entry in enumerate(msgspec.convert(data["entries"], list), 1):
        try:
            entries.append(entry_from(entry))
        except NONSENSE as error:
            raise ValueError(f"entry {number}: {cause_of(error)}") from error
    return replace(plan, entries=tuple(entries))


def entry_from(data: Json) -> Entry:
    # A floor may round to 0, but the default's time is divided by.
    times = {"default_us": Time, "floor_us": Amount}
    apart: Json = {name: _time(name, data[name], kind) for name, kind in times.items()}
    apart |= {name: None if data[name] is None else _pick(data[name]) for name in _PICKS}
    problem = stored_problem(**data["problem"])
    plain = {name: value for name, value in data.items() if name not in apart} | {"problem": _ANY_PROBLEM}
    entry = replace(msgspec.convert(plain, Entry), problem=problem, **apart)
    _check(entry)
    return entry


def _time(name: str, value: Any, kind: Any) -> float:
    try:
        return math.nan if value is None else float(msgspec.convert(value, kind))
    except msgspec.ValidationError:
        raise ValueError(f"{name} is no time") from None


def _pick(data: Json) -> Pick:
    candidate = msgspec.convert(data["settings"], kind_named(data["kind"]).settings)
    pick = msgspec.convert(data | {"candidate": candidate}, Pick)
    if not 0 < len(pick.samples_us) == len(pick.default_samples_us):
        raise ValueError("a pick's samples are not one for each round")
    return pick


def _check(entry: Entry) -> None:
    problem = entry.problem
    if entry.verdict not in _VERDICTS:
        raise ValueError(f"the verdict {entry.verdict!r} is unknown")
    if entry.verdict in (FASTER, ONE_ALGO) and not entry.best:
        raise ValueError(f"the verdict is {entry.verdict}, but there is no pick")
    if entry.best_cublas and not entry.best_cublas.algo:
        raise ValueError("best_cublas is no algo")
    if not all(fits(problem, pick.candidate) for pick in (entry.best, entry.best_cublas) if pick):
        raise ValueError("a pick's settings do not fit its problem")
    if entry.span:
        _check_range(entry, entry.span)
    elif entry.ranged:
        raise ValueError("it is ranged, but has no span")


def _check_range(entry: Entry, span: Span) -> None:
    sizes = [each.size for each in entry.times]
    last = 1 if (span.axis, entry.problem.api) == ("batch", "gemm") else MAX_SIZE
    size = span.size_of(entry.problem)
    is_valid = 1 <= span.first <= span.last <= (1 << 62 if "stride" in span.axis else last) and span.step >= 1
    if not (is_valid and size in span.sizes and span.last in span.sizes and span.has(entry.problem, entry.problem)):
        raise ValueError("its range does not hold its problem")
    if not all(count > 0 for _, count in entry.calls):
        raise ValueError("a size of its range has no calls")
    if entry.ranged and (entry.best_cublas or entry.verdict == ONE_ALGO):
        raise ValueError("a range has one pick at most")
    if not (entry.ranged or (entry.best and entry.best.kind.serves_batch_ranges and span.axis == "batch")):
        raise ValueError("its pick is of a kind that has no range of batch counts")
    if sizes != sorted(set(sizes)) or (entry.ranged and entry.pick and not sizes):
        raise ValueError("the times of its range are missing or out of order")
