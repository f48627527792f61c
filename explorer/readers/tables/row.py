"""One row of a table of shapes as a problem."""

import re
from collections.abc import Mapping
from typing import Any

from explorer.model.algo import Algo
from explorer.model.convention import to_blas
from explorer.model.errors import InputError
from explorer.model.problem import SIZES, Problem
from explorer.model.workload import Use
from explorer.readers.tables.header import Header
from explorer.readers.tables.numbers import Numbers, is_number
from explorer.readers.tables.operands import YES_NO, storage, types
from explorer.readers.tables.shape_cell import read_shape

MAX_CALLS = 10**13  # so that the sum over a whole table fits 64 bits

_WHOLE = (*SIZES, "lda", "ldb", "ldc", "stride_a", "stride_b", "stride_c", "align", "workspace", "sm_count")
_WORDS = ("api", "epilogue", "scaling", "scaling_b", "groups")
NUMERIC = (*_WHOLE, "alpha", "beta", "count", "bias")
_NOTHING = ("", "-", "–")
_UNKNOWN = ("na", "n/a", "nan", "null", "none")  # a mistake, except in the columns that may well have no value
_OPTIONAL = ("bias", "bias_dtype", "epilogue", "kernel", "lda", "ldb", "ldc", "stride_a", "stride_b", "stride_c")
_ESCAPED = re.compile(r"^'(?='*[=+\-@\t\r])")  # as write_csv keeps text from being a formula
_ALGO = re.compile(r"-?\d{1,10}(/-?\d{1,10}){8,9}")


def read_use(header: Header, cells: list[str], numbers: Numbers, convention: str) -> Use:
    texts = {name: _ESCAPED.sub("", cells[at]) for name, at in header.columns.items() if at < len(cells)}
    given = {name: text for name, text in texts.items() if not _is_blank(name, text)}
    if missing := [name for name in "mnk" if name not in given]:
        raise InputError(f"{missing[0]} is missing")
    shaped: dict[str, str] = {}
    has_flags = not given.keys().isdisjoint(("trans_a", "trans_b"))
    for at, order in header.orders.items():
        for name, text in read_shape(cells[at], order).items():
            if name in SIZES and shaped.setdefault(name, text) != text:
                raise InputError(f"the shapes give {name} as both {shaped[name]} and {text}")
            if header.columns.get(name, at) == at and not (name == "layout" and has_flags):
                given[name] = text
    count = numbers.whole("count", given.get("count", "1").strip("x× "))
    if not 0 <= count <= MAX_CALLS:
        raise InputError(f"count is {count}, but must be from 0 to {MAX_CALLS:,}")
    layout, convention = storage(given, convention)
    problem = Problem(**to_blas(_fields(given, numbers) | {"layout": layout}, convention))
    algo = Algo(*map(int, given["algo"].split("/"))) if _ALGO.fullmatch(given.get("algo", "")) else None
    kernel = (texts if header.is_ours else given).get("kernel", "")
    is_recorded = "lends_algo" in header.columns  # in another table, a column "captured" may hold anything
    captured = min(max(numbers.whole("captured", given.get("captured", "0")), 0), count) if is_recorded else 0
    lends_algo = _yes("lends_algo", given.get("lends_algo", "no"))
    return Use(problem, count, texts.get("name", ""), kernel, algo, lends_algo, captured)


def _is_blank(name: str, text: str) -> bool:
    return text in _NOTHING or (name in _OPTIONAL and text.lower() in _UNKNOWN)


def _fields(given: Mapping[str, str], numbers: Numbers) -> dict[str, Any]:
    fields: dict[str, Any] = {name: given[name] for name in _WORDS if name in given}
    fields |= {name: numbers.whole(name, given[name]) for name in _WHOLE if name in given}
    fields |= {name: numbers.real(name, given[name]) for name in ("alpha", "beta") if name in given}
    for name in "mnk":  # before the convention renames them
        if fields[name] < 1:
            raise InputError(f"{name} is {fields[name]}, but must be at least 1")
    fields["fast_accum"] = _yes("fast_accum", given.get("fast_accum", "no"))
    epilogue = given.get("epilogue", "none").lower()
    if _has_bias(given.get("bias", "no"), numbers) and "bias" not in epilogue:
        fields["epilogue"] = "bias" if epilogue == "none" else f"{epilogue}-bias"
    fields |= types(given)
    if fields.get("epilogue", "none") in ("none", "relu", "gelu"):
        fields.pop("bias_dtype", None)  # hipBLASLt fills it all the same
    return fields


def _has_bias(text: str, numbers: Numbers) -> bool:
    """Read a cell of the bias column, in which some tables give the bias's length."""
    return numbers.whole("bias", text) > 0 if is_number(text) else _yes("bias", text)


def _yes(name: str, text: str) -> bool:
    if text.lower() not in YES_NO:
        raise InputError(f"{name} is {text[:40]!r}, but must be yes or no")
    return YES_NO[text.lower()]
