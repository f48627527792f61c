"""The problem that a range's name states as `name=value` pairs."""

import re
from typing import Any, NamedTuple

from explorer.model.axis import parse_axis
from explorer.model.errors import InputError
from explorer.model.grid import NUMERIC_FIELDS, SIZE_AXES
from explorer.model.problem import FIELDS, Problem

# A comma ends a value unless it groups thousands.
_PAIR = re.compile(r"(?<!\w)([A-Za-z_]\w{0,40})\s?=\s?((?:[^\s,;|=(){}\[\]]|(?<=\d),(?=\d{3}\b))+)")
_ALIASES = dict.fromkeys(("b", "bs", "batch_size", "batchsize", "batch_count", "batchcount"), "batch")
_WHOLE = (*NUMERIC_FIELDS, "stride_a", "stride_b", "stride_c")
_FLAGS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


class Pairs(NamedTuple):
    fields: dict[str, str]  # of a problem, as written; dim stands as m, n and k
    words: str  # the rest of the name, which tells one series from another
    ignored: tuple[str, ...]  # other names that have numbers, such as a step's

    @property
    def has_sizes(self) -> bool:
        return not self.fields.keys().isdisjoint(SIZE_AXES)

    def within(self, outer: "Pairs") -> "Pairs":
        words = " ".join(dict.fromkeys(filter(None, [outer.words, self.words])))
        return Pairs(outer.fields | self.fields, words, (*outer.ignored, *self.ignored))

    def problem(self) -> Problem:
        """Make a Problem. A size that is not stated is 1, and any other field has its default."""
        stated = {name: _value(name, text) for name, text in self.fields.items()}
        return Problem(**dict.fromkeys("mnk", 1) | stated)  # type: ignore[arg-type]


def parse_pairs(name: str) -> Pairs:
    fields, ignored = {}, []
    words = re.findall(r"\b[^\W\d][\w.-]*", _PAIR.sub(" ", name))
    for written, value in _PAIR.findall(name):
        key, value = _ALIASES.get(written.lower(), written.lower()), value.strip("'\":")
        if key in FIELDS or key == "dim":
            fields[key] = value
        elif re.fullmatch(r"[-+]?[\d.,]+", value):
            ignored.append(written)
        else:
            words.append(f"{written}={value}")
    if "dim" in fields:
        fields = dict.fromkeys("mnk", fields.pop("dim")) | fields
    return Pairs(fields, " ".join(words), tuple(ignored))


def _value(name: str, text: str) -> Any:
    if name == "fast_accum":
        if text.lower() not in _FLAGS:
            raise InputError(f"fast_accum must be true or false, not {text!r}")
        return _FLAGS[text.lower()]
    if name not in _WHOLE:
        return text
    if text.isascii() and text.isdigit() and len(text) < 20:
        return int(text)
    if ":" in text:
        raise InputError(f"{name} must be one number, not {text!r}")
    return parse_axis(text.replace(",", ""), name, least=0, units=name == "workspace")[0]
