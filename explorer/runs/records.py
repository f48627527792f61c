"""The lines of records.jsonl. docs/formats.md describes them."""

import math
import operator
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import msgspec
import numpy as np

from explorer.model.algo import Algo
from explorer.model.measurements import Answer, Bits, Candidates, Check, HostCost, Peak, Selection, Timing, Trace
from explorer.model.run import Key, Run

Record = dict[str, Any]

# The records that are about one point: their name, and the attribute of Run that holds them.
POINT_RECORDS: dict[type[Answer], tuple[str, str]] = {
    Timing: ("time", "timings"),
    Trace: ("trace", "traces"),
    Check: ("check", "checks"),
    Candidates: ("candidates", "candidates"),
    HostCost: ("host", "host_costs"),
    Bits: ("bits", "bits"),
}
_BY_NAME = {name: (answer, attribute) for answer, (name, attribute) in POINT_RECORDS.items()}


def encode(answer: Answer) -> Record:
    """Return an answer's fields, less those that have their default value."""
    values = ((field, getattr(answer, field.name)) for field in fields(answer))
    return {field.name: value for field, value in values if value != field.default}


def point_record(key: Key, answer: Answer) -> Record:
    algo = key.algo and key.algo.numbers
    record = {"record": POINT_RECORDS[type(answer)][0], "grid": key.grid, "point": key.point, "algo": algo}
    record |= encode(answer) | ({} if key.before is None else {"before": key.before})
    if isinstance(answer, Candidates) and answer.found:
        record["found"] = [(each.algo.numbers, *each[1:]) for each in answer.found]
    if isinstance(answer, Trace) and answer.probed == answer.traced:
        record["probed"] = "same"
    return record


def apply(run: Run, record: Mapping[str, Any]) -> None:
    """Add one record to the run. Raises ValueError, KeyError, IndexError or TypeError if it makes no sense."""
    values = dict(record)
    kind = values.pop("record")
    run.finished = kind == "end"
    if kind == "end":
        run.out_of_budget = values["out_of_budget"]
        run.timed_at_end = operator.index(values.get("timed", 0))
    elif kind == "selection":
        run.selections.append(_decode(Selection, values))
    elif kind == "probe":
        _apply_probe(run, **values)
    elif kind == "peak":
        run.peaks[values["name"]] = _decode(Peak, values)
    else:
        answer, attribute = _BY_NAME[kind]
        grid, point, algo = values.pop("grid"), values.pop("point"), values.pop("algo")
        if grid < 0 or not 0 <= operator.index(point) < len(run.maps[grid]):
            raise IndexError("the point is outside the sweep")
        key = Key(grid, point, Algo(*algo) if algo else None, values.pop("before", None))
        getattr(run, attribute)[key] = _decode(answer, values)


def _apply_probe(run: Run, grid: int, start: int, lengths: list[int], selections: list[int]) -> None:
    if not 0 <= min(selections) <= max(selections) < len(run.selections) or min(grid, start) < 0:
        raise IndexError("it names an unknown selection")
    if start + sum(lengths) > len(run.maps[grid]):
        raise IndexError("its points are outside the sweep")
    run.maps[grid][start : start + sum(lengths)] = np.repeat(selections, lengths)


def _decode(answer: type[Any], values: dict[str, Any]) -> Any:
    if values.get("probed") == "same":
        values["probed"] = values.get("traced", ())
    if unknown := values.keys() - answer.__dataclass_fields__.keys():
        raise KeyError(min(unknown))
    decoded = msgspec.convert(values, answer)
    if not all(0 < sample < math.inf for sample in getattr(decoded, "samples_us", ())):
        raise ValueError("a time is not a positive number")
    return decoded
