"""Problem options as people give them, each a list, turned into fields of Problem."""

from collections.abc import Iterable, Mapping
from typing import Any

from explorer.model.axis import parse_axis
from explorer.model.dtypes import dtype_name
from explorer.model.errors import InputError, unknown
from explorer.model.grid import OPTION_AXES
from explorer.model.groups import groups_name
from explorer.model.problem import layout_name
from explorer.model.spec import CONVENTIONS

Choices = dict[str, tuple[Any, ...]]

_TYPES = ("dtype", "dtype_b", "out_dtype", "bias_dtype")
_WORDS = ("api", "compute", "epilogue", "scaling", "scaling_b", "groups")
_STRIDES = ("stride_a", "stride_b", "stride_c")
PROBLEM_OPTIONS = (*_TYPES, "layout", *_WORDS, "alpha", "beta", "shared", "fast_accum", *_STRIDES, *OPTION_AXES)

_YES_NO = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}


def parse_options(options: Mapping[str, Any]) -> Choices:
    """Return each option's distinct values. An option that is None is left out."""
    choices = {}
    for name, given in options.items():
        if name not in PROBLEM_OPTIONS:
            raise unknown("option", name, PROBLEM_OPTIONS)
        if given is not None:
            choices[name] = _values(name, given)
    for letter in "ab":
        if letter in choices.get("shared", ()) and f"stride_{letter}" in choices:
            raise InputError(f"--shared {letter} is a stride of 0, so it cannot go with --stride-{letter}")
    return {name: choices[name] for name in PROBLEM_OPTIONS if name in choices}


def check_convention(convention: str) -> None:
    if convention not in CONVENTIONS:
        raise unknown("convention", convention, CONVENTIONS)


def _values(name: str, given: Any) -> tuple[Any, ...]:
    if name in OPTION_AXES or name in _STRIDES:
        least = 0 if name in ("workspace", "sm_count", *_STRIDES) else 1
        return parse_axis(given, f"--{name.replace('_', '-')}", least=least, units=name == "workspace")
    items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    words = [word.strip() for item in items for word in str(item).split(",")]
    if not words or "" in words:
        raise InputError(f"--{name.replace('_', '-')} has an empty value")
    return tuple(dict.fromkeys(_value(name, word) for word in words))


def _value(name: str, word: str) -> Any:
    if name in _TYPES:
        return dtype_name(word)
    if name == "groups":
        return groups_name(word)
    if name in ("alpha", "beta"):
        try:
            return float(word)
        except ValueError:
            raise InputError(f"--{name} must be a number, not {word!r}") from None
    if name == "fast_accum":
        if word.lower() not in _YES_NO:
            raise unknown("value of --fast-accum", word, ("yes", "no"))
        return _YES_NO[word.lower()]
    if name == "shared" and word.lower() not in ("a", "b", "none"):
        raise unknown("shared operand", word, ("a", "b", "none"))
    return layout_name(word) if name == "layout" else word.lower().replace("_", "-")
