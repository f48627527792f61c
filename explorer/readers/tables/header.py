"""What the columns of a table of shapes are called."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from unicodedata import normalize

from explorer.model.errors import InputError
from explorer.model.problem import FIELDS
from explorer.readers.tables.operands import OPERANDS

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
    "bias": "hasbias usebias biasvector",
    "shape": "mnk mxnxk bmnk bxmxnxk shapes",
    "name": "",
    "kernel": "kernelname",
    "algo": "",
    "lends_algo": "",
}
# These may mean something else, so they give way to a column with a plainer title, and to each other in this order.
_WEAK = {
    **dict.fromkeys(("label", "layer", "layername", "op", "operation", "source"), "name"),
    **dict.fromkeys(("mxkxn", "mkn", "size", "problemsize"), "shape"),
    "type": "dtype",
}
# These count only in hipBLASLt's tables, or beside A. The output D takes the place of C.
_HIPBLASLT = {"ldd": "ldc", "strided": "stride_c", "activationtype": "epilogue", "biastype": "bias_dtype"}
_CUTLASS = dict(zip("abcd", OPERANDS, strict=True)) | {"accum": "compute"}
_MEANINGS = {word: name for name, aliases in _ALIASES.items() for word in (name.replace("_", ""), *aliases.split())}
_TITLE = re.compile(
    r"(?:\[\d+\]:?)?(.*?)(?:(?<=\w)\s*[(\[]\s*(?:in )?([^)\]]*).*|(?<=workspace)[\W_]*(?:in )?([kmg]i?b|bytes))?",
    re.DOTALL,
)
_FACTORS = {"thousands": 10**3, "1000s": 10**3, "x1000": 10**3, "x1e3": 10**3, "millions": 10**6, "x1e6": 10**6}
_FACTORS |= {"x1024": 1 << 10, "ki": 1 << 10}
_BYTES = {"": 1, "b": 1, "byte": 1, "bytes": 1, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}
_MEASURE = re.compile(r"[kmg]?hz|[kmg]i?b|bytes?|bits?|[nuµμm]s|[num]?sec(ond)?s?|cycles|.*%.*|.*(/|per)(s|sec(ond)?)")


@dataclass(frozen=True)
class Header:
    titles: Sequence[str]
    columns: dict[str, int]  # the position of each that is understood
    factors: dict[str, int]  # what a title's unit multiplies its column by

    def cell(self, cells: Sequence[str], name: str) -> str:
        return cells[at] if (at := self.columns.get(name, len(cells))) < len(cells) else ""

    def sizes(self, cells: Sequence[str]) -> list[str]:
        return [self.cell(cells, name) for name in ("m", "n", "k", "shape") if name in self.columns]

    @cached_property
    def is_ours(self) -> bool:
        """Whether explorer itself wrote the table."""
        return {"api", "dtype_b", "out_dtype", "stride_c", "fast_accum", "sm_count", "workspace"} <= set(self.titles)

    @cached_property
    def shape_order(self) -> list[str]:
        title = self.titles[self.columns["shape"]].lower()
        order = re.search(r"(\bb(?:atch)?[\Wx_]*)?([mnk])[\Wx_]*(?!\2)([mnk])[\Wx_]*(?!\2|\3)([mnk])", title)
        return [*(["batch"] if order[1] else []), *order.groups()[1:]] if order else list("mnk")

    @property
    def unused(self) -> list[str]:
        return [title for at, title in enumerate(self.titles) if title and at not in self.columns.values()]


def meanings(titles: Sequence[str]) -> set[str]:
    keys = (key for key, unit in map(_key_and_unit, titles) if not _MEASURE.fullmatch(unit))
    return {_MEANINGS.get(key) or _WEAK.get(key, "") for key in keys} - {""}


def is_header(titles: Sequence[str]) -> bool:
    """Return whether titles are a header. Other tables have a size too, so that word alone makes none."""
    named = meanings([title for title in titles if _key_and_unit(title)[0] != "size"])
    return "shape" in named or named >= set("mnk")


def read_header(titles: Sequence[str]) -> Header:
    keys, units = zip(*map(_key_and_unit, titles), strict=True)
    known = _MEANINGS | (_CUTLASS if "a" in keys else {})  # so beside A, B is no batch
    special = _HIPBLASLT if "hipblasltgflops" in keys else {}  # its older versions have d_type alone
    special = _HIPBLASLT | {"dtype": "out_dtype"} if {"atype", "btype"} <= {*keys} else special
    columns: dict[str, int] = {}
    for at, key in enumerate(keys):
        name = None if key in special else known.get(key)
        if name and _factor(key, name, units[at]) and (first := columns.setdefault(name, at)) != at:
            both = f"columns {first + 1} ({titles[first]}) and {at + 1} ({titles[at]})"
            raise InputError(f"{both} both give {name}: remove or rename one")
    columns |= {name: keys.index(key) for key, name in special.items() if key in keys}
    for key, name in _WEAK.items():
        if key in keys and _factor(key, name, units[keys.index(key)]):
            columns.setdefault(name, keys.index(key))
    for name in ("shape",) if columns.keys() >= set("mnk") else "mnk":
        columns.pop(name, None)
    factors = {name: _factor(keys[at], name, units[at]) for name, at in columns.items()}
    return Header(titles, columns, dict.fromkeys("mnk", factors.get("shape", 1)) | factors)


def _key_and_unit(title: str) -> tuple[str, str]:
    """Split a title into its key and what stands in brackets: a unit, or a mere remark as in `M (rows)`."""
    parts = _TITLE.fullmatch(normalize("NFKC", title[:80]).lower().replace("×", "x"))
    assert parts
    return re.sub(r"[\W_]", "", parts[1]), re.sub(r"[\s,.']", "", parts[2] or parts[3] or "").replace("*", "x")


def _factor(key: str, name: str, unit: str) -> int:
    """Return a unit's factor, or 0 if the unit shows that the column is about something else."""
    if (name == "workspace" and unit in ("kb", "mb", "gb", "k", "m")) or (name in ("m", "n", "batch") and unit == "k"):
        raise InputError(
            f"the unit of {name}, {unit.upper()}, may count in 1000s or 1024s: write MiB, x1000 or the like"
        )
    if name in ("workspace", "align"):
        return _BYTES.get(unit, 0)
    factors = _FACTORS | ({"k": 10**3, "m": 10**6} if name == "count" else {})
    is_doubtful = key.startswith("freq") or name in OPERANDS
    return factors.get(unit, 0 if _MEASURE.fullmatch(unit) or (unit and is_doubtful) else 1)
