"""What the columns of a table of shapes are called."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from explorer.model.errors import InputError
from explorer.model.problem import FIELDS, LATER_FIELDS

# Compared in lower case, without spaces and punctuation.
_ALIASES = dict.fromkeys(FIELDS, "") | {
    **{size: f"dim{size} {size}dim size{size} {size}size gemm{size}" for size in "mnk"},
    "batch": "b bs batchsize batchcount batches numbatches",
    "dtype": "datatype precision dtypea adtype atype typea indtype inputdtype inputtype",
    "dtype_b": "bdtype btype typeb",
    "out_dtype": "outputdtype outputtype outtype dtypec cdtype ctype typec",
    "compute": "computetype",
    "layout": "trans transpose transposes transab",
    **{f"trans_{x}": f"t{x} op{x} {x}t {x}trans {x}transpose {x}transposed transpose{x}" for x in "ab"},
    "count": "counts calls ncalls numcalls callcount occurrences frequency freq instances invocations",
    "bias": "hasbias usebias",
    "shape": "mnk mxnxk shapes",
    "name": "",
    "kernel": "kernelname",
    "algo": "",
}
# These may mean something else, so they give way to a column with a plainer title, and to each other in this order.
_WEAK = {
    **dict.fromkeys(("label", "layer", "layername", "op", "operation", "source"), "name"),
    **dict.fromkeys(("mxkxn", "mkn", "size", "problemsize"), "shape"),
    "type": "dtype",
}
_MEANINGS = {word: name for name, aliases in _ALIASES.items() for word in (name.replace("_", ""), *aliases.split())}


@dataclass(frozen=True)
class Header:
    titles: Sequence[str]
    columns: dict[str, int]  # the position of each that is understood

    @cached_property
    def sizes(self) -> list[int]:
        return sorted(self.columns[name] for name in ("m", "n", "k", "shape") if name in self.columns)

    @cached_property
    def is_ours(self) -> bool:
        """Written by explorer itself."""
        return set(FIELDS) <= {*self.titles, *LATER_FIELDS}

    @cached_property
    def shape_order(self) -> str:
        title = self.titles[self.columns["shape"]].lower()
        order = re.search(r"([mnk])[\Wx_]*([mnk])[\Wx_]*([mnk])", title)
        return "".join(order.groups()) if order and len(set(order.groups())) == 3 else "mnk"

    @property
    def unused(self) -> list[str]:
        return [title for at, title in enumerate(self.titles) if title and at not in self.columns.values()]


def meanings(titles: Sequence[str]) -> set[str]:
    return {_MEANINGS.get(key) or _WEAK.get(key, "") for key in map(_key, titles)} - {""}


def is_header(titles: Sequence[str]) -> bool:
    """Other tables have a size too, so that word alone makes none."""
    named = meanings([title for title in titles if _key(title) != "size"])
    return "shape" in named or named >= set("mnk")


def read_header(titles: Sequence[str]) -> Header:
    keys = [_key(title) for title in titles]
    columns: dict[str, int] = {}
    for at, key in enumerate(keys):
        name = None if key == "b" and "a" in keys else _MEANINGS.get(key)  # beside A, B is an operand
        if name and (first := columns.setdefault(name, at)) != at:
            both = f"columns {first + 1} ({titles[first]}) and {at + 1} ({titles[at]})"
            raise InputError(f"{both} both give {name}: remove or rename one")
    for key, name in _WEAK.items():
        if key in keys:
            columns.setdefault(name, keys.index(key))
    for name in ("shape",) if columns.keys() >= set("mnk") else "mnk":
        columns.pop(name, None)
    return Header(titles, columns)


def _key(title: str) -> str:
    """Without a remark in brackets, as in `M (rows)`."""
    bare = re.sub(r"(?<=\w)\s*[(\[].*", "", title[:80])
    return re.sub(r"[\W_]", "", bare.lower().replace("×", "x"))
