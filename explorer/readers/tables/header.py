"""Which column of a table gives which field, by the columns' titles and values."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from explorer.model.errors import InputError
from explorer.readers.tables.operands import LAYOUT, TRANSPOSE, TYPE
from explorer.readers.tables.titles import Chosen, Claim, Rank, Title, claims, order_of, title_of

_OURS = {"api", "dtype_b", "out_dtype", "stride_c", "fast_accum", "sm_count", "workspace"}
_LABELS = ("label", "layer", "layername", "op", "operation", "source")  # the first of these stands in for a name
_HIPBLASLT = {"ldd": "ldc", "strided": "stride_c", "activationtype": "epilogue"}  # whose output is D
# The words that tell what a column of types or transposes is about. The first entry that fits holds.
_ROLES = {
    "other": "scale scales sf alpha aux epilogue kv cache index",
    "bias": "bias",
    "compute": "compute acc accum accumulator accumulate accumulation math",
    "a": "a lhs left x in input inputs act activation mat1",
    "b": "b rhs right w weight weights mat2",
    "d": "d out output result y",
    "c": "c",
}
_TYPE_FIELDS = {"bias": "bias_dtype", "compute": "compute", "b": "dtype_b", "c": "out_dtype", "d": "out_dtype"}
_KIND = re.compile("d(ata)?type|type|precision|trans(posed?)?|layout")
# An unused column could be one of these fields if its title has such a word, unless all its values match the second
# pattern: those would give the default anyway, or cannot be that field.
_DOUBTS = {
    "count": ("counts?|cnt|n?calls|launches|occurrences|repeat|weight|layers|times|uses|x", r"1(\.0)?|.*[^\d ,.×].*"),
    "batch": ("batch|batches|batchsize|bs|l|g|groups", r"[01](\.0)?|.*[^\d ,.].*"),
    "dtype": ("dtypes?|datatype", "(?i)(fp?|float)32"),
    "layout": ("layouts?|trans|transposed?|transposes", "(?i)n|nn|0|no|false"),
    "bias": ("bias", "(?i)n|0|no|false|none|.*\\..*"),
}
_FACTORS = {"thousands": 10**3, "1000s": 10**3, "x1000": 10**3, "x1e3": 10**3, "millions": 10**6, "x1e6": 10**6}
_FACTORS |= {"x1024": 1 << 10, "ki": 1 << 10}
_BYTES = {"": 1, "b": 1, "byte": 1, "bytes": 1, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}


@dataclass(frozen=True)
class Header:
    titles: Sequence[str]
    columns: dict[str, int]  # the position of each field
    factors: dict[str, int]  # what a title's unit multiplies a field by
    orders: dict[int, tuple[str, ...]]  # the sizes in each column of shapes
    inferred: list[str]  # the fields whose titles do not plainly name them

    def cell(self, cells: Sequence[str], name: str) -> str:
        return cells[at] if (at := self.columns.get(name, len(cells))) < len(cells) else ""

    def sizes(self, cells: Sequence[str]) -> list[str]:
        return [self.cell(cells, name) for name in "mnk"]

    @cached_property
    def is_ours(self) -> bool:
        """Whether explorer itself wrote the table."""
        return set(self.titles) >= _OURS

    @property
    def unused(self) -> list[str]:
        return [title for at, title in enumerate(self.titles) if title and at not in self.columns.values()]


def read_header(texts: Sequence[str], chosen: Chosen, rows: Sequence[Sequence[str]] = ()) -> Header:
    """Match the columns with fields. Without the rows, only the titles count, and nothing is in doubt."""
    titles, is_ours = list(map(title_of, texts)), set(texts) >= _OURS
    chosen, rows = ({}, ()) if is_ours else (chosen, rows)
    cells = [[row[at] if at < len(row) else "" for row in rows] for at in range(len(titles))]
    values = [[x for x in dict.fromkeys(column) if x.strip("-–")] for column in cells]
    named = [x for x in claims(texts, chosen) if _factor(titles[x.at], x.field)]
    found = [x for at in range(len(titles)) for x in _weighed(at, titles, values[at], named)]
    best: dict[str, Claim] = {}
    for claim in sorted(x for x in found if chosen.get(x.field) != ""):
        first = best.setdefault(claim.field, claim)
        one, other = titles[first.at], titles[claim.at]
        is_rival = first.rank == claim.rank and {*one.order} == {*other.order} and claim.field not in ("name", "kernel")
        if is_rival and cells[first.at] != cells[claim.at]:
            both = f"columns {first.at + 1} ({one.text}) and {claim.at + 1} ({other.text})"
            raise InputError(f"{both} both give {claim.field}: choose one, as in {_flag(claim.field, other)}")
    if (only := best.get("dtype_b") or best.get("out_dtype")) and "dtype" not in chosen:
        best.setdefault("dtype", Claim(Rank.LOOSE, only.at, "dtype"))
    columns = {name: claim.at for name, claim in best.items()}
    _check_doubts(titles, values, columns, chosen)
    orders = {at: _order(titles[at], chosen) for at in map(columns.get, "mnk") if at is not None}
    orders = {at: order for at, order in orders.items() if order or [*map(columns.get, "mnk")].count(at) == 3}
    factors = {name: _factor(titles[at], name) for name, at in columns.items()}
    inferred = [name for name, claim in best.items() if claim.rank >= Rank.LOOSE and name != "name"]
    return Header(texts, columns, factors, orders, inferred)


def _order(title: Title, chosen: Chosen) -> tuple[str, ...]:
    if fields := title.chosen_for(chosen):
        return max(map(order_of, fields), key=len) or (tuple(fields) if fields[1:] else ())
    return title.order


def _weighed(at: int, titles: list[Title], values: list[str], named: list[Claim]) -> Iterator[Claim]:
    """Yield a column's claims: those of its title, and those of its values if they are types or transposes."""
    title, own, keys = titles[at], [x for x in named if x.at == at], {each.key for each in titles}
    words = {*title.words, *_KIND.sub(" ", " ".join(title.words)).split()}  # so `Atype` has the word a
    role = next((name for name, text in _ROLES.items() if words & {*text.split()}), "")
    if title.key == "dtype" and "atype" in keys and any(x.rank != Rank.CHOSEN for x in own):
        own, role = [], "d"
    elif title.key in _HIPBLASLT and ("hipblasltgflops" in keys or {"atype", "btype"} <= keys) and not own:
        own = [Claim(Rank.FIRST, at, _HIPBLASLT[title.key])]
    if _mostly(LAYOUT, values):
        own = [x for x in own if not x.field.startswith("trans")] or [Claim(Rank.LOOSE, at, "layout")]
    yield from own
    if any(x.rank == Rank.CHOSEN or x.field not in ("name", "kernel") for x in own) or role == "other":
        return
    rank = Rank.LOOSE if not role else Rank.WORDS - (role == "d") / 2
    is_named = role and re.fullmatch(r"[a-d]?(d?type)[a-d]?|(in|out)(put)?d?type", title.key)
    if (is_type := _mostly(TYPE, values)) or (is_named and values):
        is_compute = "_compute_" in values[0].lower()
        yield Claim(rank, at, "compute" if is_compute else _TYPE_FIELDS.get(role, "dtype"))
    has_layout = _mostly(TRANSPOSE, values) or (is_type and ":" in values[0].replace("::", ""))
    if role in ("a", "b", "c", "d") and has_layout:
        yield Claim(rank, at, f"trans_{role.replace('d', 'c')}")
    elif title.key in _LABELS and not is_type:
        yield Claim(Rank.LOOSE + _LABELS.index(title.key) / 10, at, "name")


def _mostly(pattern: re.Pattern[str], values: list[str]) -> bool:
    """Return whether half of the values fit, so that a misspelt one is refused in its row."""
    fits = [bool(pattern.fullmatch(value)) for value in islice(values, 200)]
    return any(fits) and 2 * sum(fits) >= len(fits)


def _check_doubts(titles: list[Title], values: list[list[str]], columns: dict[str, int], chosen: Chosen) -> None:
    """Take two nameless columns of transposes in their order. Raise if another could be a field that has no column."""
    spare = [at for at, title in enumerate(titles) if at not in columns.values() and not title.is_other]
    flags = [at for at in spare if values[at] and all(map(TRANSPOSE.fullmatch, values[at]))]
    settled = {"layout" if name.startswith("trans_") else name for name in (*columns, *chosen)}
    settled |= {"bias"} if "epilogue" in settled else set()
    if "layout" not in settled and len(flags) == 2:
        columns |= {"trans_a": flags[0], "trans_b": flags[1]}
        spare, settled = [at for at in spare if at not in flags], settled | {"layout"}
    for name, (word, harmless) in _DOUBTS.items():
        for at in spare if name not in settled else ():
            is_like = any(re.fullmatch(word, x) for x in titles[at].words) or (name == "layout" and at in flags)
            if is_like and not all(re.fullmatch(harmless, value) for value in values[at]):
                field = "trans_a" if at in flags else name
                raise InputError(
                    f"column {at + 1} ({titles[at].text}) could be the {name}: "
                    f"give {_flag(field, titles[at])} if it is, or --column {name}= if no column is"
                )


def _flag(name: str, title: Title) -> str:
    return f"--column {shlex.quote(name + '=' + ' '.join(title.text.split()))}"


def _factor(title: Title, name: str) -> int:
    """Return the factor of a title's unit, or 0 if the unit shows that the column is about something else."""
    unit = "" if title.unit == name else title.unit
    if (name == "workspace" and unit in ("kb", "mb", "gb", "k", "m")) or (name in ("m", "n", "batch") and unit == "k"):
        raise InputError(f"the unit of {name}, {unit.upper()}, may count in 1000s or 1024s: write MiB or x1000")
    if name in ("workspace", "align"):
        return _BYTES.get(unit, 0)
    factors = _FACTORS | ({"k": 10**3, "m": 10**6} if name == "count" else {})
    return factors.get(unit, 0 if unit and title.key.startswith("freq") else 1)
