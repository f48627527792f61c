"""The AXIS grammar: `64`, `5,10,20`, `1:4096`, `8:4096:8`, `1:1e6:x10`, and any of these joined by commas."""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Real

from explorer.model.errors import InputError

MAX_POINTS = 5_000_000

AxisLike = str | int | Iterable[int | str]

_NUMBER = re.compile(r"((?:0|[1-9][0-9_]{0,24})(?:\.[0-9]{1,24})?(?:e\+?[0-9]{1,2})?)\s*([a-z]*)")
_UNITS = {"": 1, "b": 1, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}
_GRAMMAR = "write 64, 5,10,20, 1:4096, 8:4096:8 or 1:1e6:x10"


def parse_axis(axis: AxisLike, name: str = "axis", *, least: int = 1, units: bool = False) -> tuple[int, ...]:
    """Return the axis's values, ascending and distinct. With `units`, numbers may end in KiB, MiB or GiB."""
    try:
        parts = [_part(text.strip().lower(), units) for text in _texts(axis)]
        if not parts:
            raise ValueError("it is empty")
        count = sum(len(part) for part in parts)
        if count > MAX_POINTS:
            raise ValueError(f"it has {count:,} values, and the limit is {MAX_POINTS:,} points a sweep")
        values = sorted(set().union(*parts))
        if values[0] < least:
            raise ValueError(f"values start at {least}")
    except ValueError as error:
        shown = f" {axis!r}" if isinstance(axis, str | Real) else ""
        raise InputError(f"bad {name}{shown}: {error}") from None
    return tuple(values)


def parse_shape(shape: str | Iterable[int]) -> tuple[int, int, int]:
    """Read `MxNxK`, or three numbers."""
    parts = (
        re.split(r"[x×*]", shape.lower()) if isinstance(shape, str) else shape if isinstance(shape, Iterable) else ()
    )
    try:
        m, n, k = (_integer(str(part).strip(), units=False) for part in parts)
    except ValueError:
        raise InputError(f"bad shape {shape!r}: write three sizes as MxNxK, as in 4096x16x4096") from None
    return m, n, k


def format_axis(values: Sequence[int]) -> str:
    """Return a short text that `parse_axis` reads back as `values`."""
    parts, start = [], 0
    while start < len(values):
        stop = start + 1
        step = values[stop] - values[start] if stop < len(values) else 1
        while stop < len(values) and values[stop] - values[stop - 1] == step:
            stop += 1
        if stop - start < 4:
            parts.append(str(values[start]))
            start += 1
        else:
            parts.append(f"{values[start]}:{values[stop - 1]}" + (f":{step}" if step > 1 else ""))
            start = stop
    return ",".join(parts)


def _texts(axis: AxisLike) -> list[str]:
    items = [axis] if isinstance(axis, str) or not isinstance(axis, Iterable) else axis
    if isinstance(items, range) and items.step > 0 and items:
        return [f"{items[0]}:{items[-1]}:{items.step}"]
    return [text for item in items for text in str(item).split(",")]


def _part(text: str, units: bool) -> Sequence[int]:
    ends = [end.strip() for end in text.split(":")]
    if len(ends) > 3:
        raise ValueError(f"a range is FIRST:LAST or FIRST:LAST:STEP, not {text!r}")
    first, last = _integer(ends[0], units), _integer(ends[min(1, len(ends) - 1)], units)
    if last < first:
        raise ValueError(f"the range {text} runs backwards")
    if len(ends) == 3 and ends[2].startswith(("x", "×", "*")):
        return _geometric(first, last, float(_number(ends[2][1:].strip(), units=False)))
    step = _integer(ends[2], units) if len(ends) == 3 else 1
    if step < 1:
        raise ValueError("the step must be at least 1")
    return range(first, last + 1, step)


def _geometric(first: int, last: int, factor: float) -> list[int]:
    if factor < 1.001 or first < 1:
        raise ValueError("a range with a factor starts at 1 or more, and its factor is at least 1.001")
    steps = range(int(math.log(last / first, factor)) + 2)
    return [value for step in steps if (value := round(first * factor**step)) <= last]


def _integer(text: str, units: bool) -> int:
    number = _number(text, units)
    if number != int(number):
        raise ValueError(f"{text} is not a whole number")
    if number > 1 << 62:
        raise ValueError(f"{text} is too large")
    return int(number)


def _number(text: str, units: bool) -> Decimal:
    if re.fullmatch(r"0[0-9]+", text):
        raise ValueError(f"{text!r} has a leading zero; commas separate values, so write 10000 and not 10,000")
    match = _NUMBER.fullmatch(text)
    if not match or (match[2] and not units):
        raise ValueError(f"{text!r} is not a size; {_GRAMMAR}")
    if match[2] not in _UNITS:
        raise ValueError(f"the unit of {text!r} is ambiguous or unknown; write bytes, KiB, MiB or GiB")
    return Decimal(match[1].replace("_", "")) * _UNITS[match[2]]
