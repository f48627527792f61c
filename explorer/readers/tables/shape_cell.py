"""A cell that holds several sizes: `8×16×32`, `(8, 16, 32)`, `8×32 @ 32×16`, `64³` or `M=8 N=16 K=32`."""

import re

from explorer.model.errors import InputError
from explorer.readers.tables.operands import LAYOUT, TYPE

_TIMES = re.compile(r"(?<=[\d)\]])\s*[xX×✕*]\s*(?=[\d(\[])")
_LABELLED = re.compile(r"(?i)(?<![a-wyz])(batch|[bmnkl])\s*[=:]?\s*(\d+(?:[,.]\d{3})*)(?![\d.])")
_CUBE = re.compile(r"(\d[\d,.]*)(?:³|\^3|\*\*3)(?!\d)")
_WORD = re.compile(r"(?<![\w.])[^\W\d][\w.]*")
_OPERAND = re.compile(r"[^()\[\]@]+")
_NUMBER = re.compile(r"-?\.?\d(?:.*\w)?")
_PAIRS: dict[object, tuple[str, ...]] = {(2, 2): tuple("mkkn"), (3, 3): ("batch", *"mk", "batch", *"kn")}


def read_shape(text: str, order: tuple[str, ...]) -> dict[str, str]:
    """Return the fields in a cell, as text. `order` is that of the title, which may name a size twice, or none."""
    kinds = {"dtype": TYPE, "layout": LAYOUT}
    fields = {name: word for word in _WORD.findall(text) for name, kind in kinds.items() if kind.fullmatch(word)}
    labelled = {"batch" if name[0] in "bBlL" else name.lower(): size for name, size in _LABELLED.findall(text)}
    if labelled.keys() >= set(order or "mnk"):
        return fields | labelled
    parts = _OPERAND.findall(_WORD.sub("", _TIMES.sub("×", _CUBE.sub(r"\1×\1×\1", text))))
    split = [re.split("×" if "×" in part.strip("× ") else r"[×,;/_\s]|(?<=\d)-", part) for part in parts]
    operands = [sizes for part in split if (sizes := [found[0] for x in part if (found := _NUMBER.search(x))])]
    sizes, distinct = [x for operand in operands for x in operand], tuple(dict.fromkeys(order or "mnk"))
    names = order if len(sizes) == len(order) else distinct
    names = names if order else _PAIRS.get(tuple(map(len, operands)), names)
    if len(sizes) != len(names):
        raise InputError(f"the shape is {text[:40]!r}, but must be the {len(names)} sizes {' x '.join(names)}")
    for name, size in zip(names, sizes, strict=True):
        if fields.setdefault(name, size) != size:
            raise InputError(f"the shape {text[:40]!r} gives {name} as both {fields[name]} and {size}")
    if len(stored := "".join(order)) == 4 and stored[:2] in ("mk", "km") and stored[2:] in ("kn", "nk"):
        fields.setdefault("layout", "NT"[stored[0] == "k"] + "NT"[stored[2] == "n"])  # as `[M,K]×[N,K]` says
    return fields
