"""One row of a table of shapes as a problem."""

import re
from collections.abc import Mapping
from typing import Any

from explorer.model.algo import Algo
from explorer.model.convention import to_blas
from explorer.model.errors import InputError
from explorer.model.problem import SIZES, Problem, layout_name
from explorer.model.workload import Use
from explorer.readers.tables.header import Header
from explorer.readers.tables.numbers import Numbers, is_number
from explorer.readers.tables.operands import storage, types

MAX_CALLS = 10**13  # so that the sum over a whole table fits 64 bits

_WHOLE = (*SIZES, "lda", "ldb", "ldc", "stride_a", "stride_b", "stride_c", "align", "workspace", "sm_count")
_WORDS = ("api", "epilogue", "scaling", "scaling_b", "groups")
NUMERIC = (*_WHOLE, "alpha", "beta", "count", "bias")
_YES_NO = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), True) | dict.fromkeys(
    ("0", "0.0", "false", "f", "no", "n", "none"), False
)
_NOTHING = ("", "-", "–")
_UNKNOWN = ("na", "n/a", "nan", "null", "none")  # a mistake, except in the columns that may well have no value
_OPTIONAL = ("bias", "bias_dtype", "epilogue", "kernel", "lda", "ldb", "ldc", "stride_a", "stride_b", "stride_c")
_ESCAPED = re.compile(r"^'(?='*[=+\-@\t\r])")  # as write_csv keeps text from being a formula
_ALGO = re.compile(r"-?\d{1,10}(/-?\d{1,10}){8,9}")


def read_use(header: Header, cells: list[str], numbers: Numbers, convention: str) -> Use:
    texts = {name: _ESCAPED.sub("", cells[at]) for name, at in header.columns.items() if at < len(cells)}
    given = {name: text for name, text in texts.items() if not _is_blank(name, text)}
    if "shape" in given:
        given |= _sizes(given["shape"], header.shape_order)
    for name in ("shape", "m", "n", "k"):
        if name in header.columns and name not in given:
            raise InputError(f"{name} is missing")
    count = numbers.whole("count", given.get("count", "1"))
    if not 0 <= count <= MAX_CALLS:
        raise InputError(f"count is {count}, but must be from 0 to {MAX_CALLS:,}")
    layout, convention = storage(given) or (given.get("layout", ""), convention)
    problem = Problem(**to_blas(_fields(given, numbers) | {"layout": _layout(layout, given)}, convention))
    algo = Algo(*map(int, given["algo"].split("/"))) if _ALGO.fullmatch(given.get("algo", "")) else None
    kernel = (texts if header.is_ours else given).get("kernel", "")
    return Use(problem, count, texts.get("name", ""), kernel, algo, _yes("lends_algo", given.get("lends_algo", "no")))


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


def _sizes(text: str, order: list[str]) -> dict[str, str]:
    bare = text.strip("()[] ")
    sizes = re.split(r"[xX×*]" if re.search(r"[xX×*]", bare) else r"[,;\s]+", bare)
    if len(sizes) != len(order):
        raise InputError(f"the shape is {text[:40]!r}, but must be the {len(order)} sizes {' x '.join(order)}")
    return {name: size.strip() for name, size in zip(order, sizes, strict=True)}


def _layout(stated: str, given: Mapping[str, str]) -> str:
    layout = layout_name(stated or "NN")
    flags = "".join(_transpose(x, given.get(f"trans_{x}", letter)) for x, letter in zip("ab", layout, strict=True))
    if stated and flags != layout:
        raise InputError(f"the layout is {layout}, but the transposes say {flags}")
    return flags


def _transpose(operand: str, text: str) -> str:
    word = text.lower().removeprefix("cublas_op_")
    if word in ("n", "t", "c"):
        return word.upper()
    if word == "none" or word not in _YES_NO:
        raise InputError(f"the transpose of {operand.upper()} is {text[:40]!r}, but must be N, T or C, or yes or no")
    return "NT"[_YES_NO[word]]


def _has_bias(text: str, numbers: Numbers) -> bool:
    """Read a cell of the bias column, in which some tables give the bias's length."""
    return numbers.whole("bias", text) > 0 if is_number(text) else _yes("bias", text)


def _yes(name: str, text: str) -> bool:
    if text.lower() not in _YES_NO:
        raise InputError(f"{name} is {text[:40]!r}, but must be yes or no")
    return _YES_NO[text.lower()]
