"""What a column's title says that the column holds."""

import re
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

from explorer.model.errors import unknown
from explorer.model.problem import FIELDS

Chosen = Mapping[str, str]  # the titles that --column gives, by field


class Rank(IntEnum):
    """How plainly a column gives a field. Of several columns, the plainest is read."""

    CHOSEN = 0
    FIRST = 1  # it takes the place of a plain column, as `ldd` does of `ldc`
    PLAIN = 2  # `count`
    WORDS = 3  # `total calls`
    LOOSE = 4  # `size`, or a title that says nothing of its values


class Claim(NamedTuple):
    rank: float
    at: int  # the column's position
    field: str


# Patterns for a title in lower case, without its spaces, punctuation, brackets and "per step".
_NAMES = {name: name.replace("_", "") for name in (*FIELDS, "algo", "lends_algo", "captured")} | {
    "batch": "bs|batch(es|count)?",
    "dtype": "d(ata)?type|precision",
    "compute": "compute(type)?",
    "layout": "layout|trans(poses?|ab)?",
    "count": "(name|op|kernel|call|launch|shape)?(counts?|cnt)|n?calls|occurrences|freq(uency)?|instances|invocations",
    "bias": "bias(vector)?",
    "name": "name",
    "kernel": "kernel(name)?",
    **{f"trans_{x}": f"(t|op|trans(posed?)?){x}|{x}(t|trans(posed?)?)" for x in "ab"},
}
_FILLERS = "(?:dim|size|gemm|matmul|matrix|problem|num(?:ber)?|of|has|use|with|is|total|values?)*"
_WORDED = {name: re.compile(f"{_FILLERS}({core}){_FILLERS}") for name, core in _NAMES.items()}
_WORDED["groups"] = re.compile("(groups)")  # which lists the members of a grouped call, unlike `num_groups`
_SHAPE = re.compile("(gemm|matmul|matrix|problem)?(shapes?|size|dim(ension)?s)|problem")
# Words that show a column to be about a kernel's configuration or a measurement.
_OTHER = re.compile(
    "(thread)?block|tile|cta|warp|wave|thread|stage|cluster|inst|w?g?mma|split|swizzle|stride|grid|sm|cu|top|best|pad"
    "|padded|time|latency|[nuμm]s|[gt]?flop|[kmg]i?b|byte|speedup|error|id|index|idx"
)
_LETTERS = re.compile(r"(?<![a-wyz])(?:(?:batch|[bmnkl])[\Wx_]*){2,}(?![a-z])")
_TITLE = re.compile(
    r"(?:\[\d+\]:?)?(.*?)(?:(?<=\w)\s*[(\[]\s*(?:in )?([^)\]]*).*|(?<=workspace)[\W_]*(?:in )?([kmg]i?b|bytes)"
    r"|(?<=\w\w)(?:\s*/|[ _]per[ _])(.*))?",
    re.DOTALL,
)
_MEASURE = re.compile(r"[kmg]?hz|[kmg]i?b|bytes?|bits?|[nuμm]?s|[num]?sec(ond)?s?|cycles|.*%.*|.*(/|per)(s|sec(ond)?)")


class Title(NamedTuple):
    text: str
    words: tuple[str, ...]  # all of them, those in brackets too
    key: str  # the words before any brackets, joined
    unit: str  # what stands in brackets or after "per": a unit, or a mere remark as in `M (rows)`
    order: tuple[str, ...]  # the sizes that it names, as `[M,K]×[K,N]` does

    @property
    def is_measure(self) -> bool:
        return bool(_MEASURE.fullmatch(self.unit))

    @property
    def is_other(self) -> bool:
        return self.is_measure or any(_OTHER.fullmatch(word.removesuffix("s")) for word in self.words)

    def chosen_for(self, chosen: Chosen) -> list[str]:
        return [name for name, text in chosen.items() if text and text.lower().split() == self.text.lower().split()]


@lru_cache(4096)
def title_of(text: str) -> Title:
    spaced = re.sub("(?<=[a-wyz])(?=[A-Z])", " ", normalize("NFKC", text[:80])).lower()
    parts = _TITLE.fullmatch(spaced.replace("×", "x"))
    assert parts
    unit = re.sub(r"[\s,.']", "", parts[2] or parts[3] or parts[4] or "").replace("*", "x")
    words = tuple(re.findall(r"[^\W_]+", spaced))
    return Title(text, words, re.sub(r"[\W_]", "", parts[1]), unit, order_of(spaced) if len(words) < 10 else ())


def order_of(text: str) -> tuple[str, ...]:
    """Return the sizes that a text names in a row. A letter that opens a bracket names a matrix, as in B[K,N]."""
    runs = _LETTERS.findall(re.sub(r"\b[a-d]\s*(?=[(\[])", "", text))
    order = tuple("batch" if x[0] in "bl" else x for x in re.findall("batch|[bmnkl]", max(runs, key=len, default="")))
    return order if len(set(order) - {"batch"}) > 1 else ()


def claims(texts: Sequence[str], chosen: Chosen) -> Iterator[Claim]:
    """Yield each field that a title names. A column of shapes names several."""
    titles = list(map(title_of, texts))
    sizes = {x: [each.words for each in titles if {*each.words} & {*"mnk"} == {x} and not each.is_other] for x in "mnk"}
    plain = {x for x in "mnk" for each in titles if _WORDED[x].fullmatch(each.key)}
    are_loose = not plain and all(sizes.values())  # as are `param: M`, `param: N` and `param: K`
    prefix = "".join(x for x in sizes["m"][0] if x in sizes["n"][0] and x in sizes["k"][0]) if are_loose else ""
    for at, title in enumerate(titles):
        if fields := title.chosen_for(chosen):
            yield from (Claim(Rank.CHOSEN, at, x) for name in fields for x in order_of(name) or [name])
            continue
        key = title.key.removeprefix(prefix)
        key = "batch" if key == "b" and not any(each.key == "a" for each in titles) else key
        key += title.unit if key in ("op", "trans", "transpose") and title.unit in ("a", "b") else ""
        for name, pattern in _WORDED.items():
            if (found := pattern.fullmatch(key)) and (name in ("workspace", "align") or not title.is_measure):
                yield Claim(Rank.PLAIN if found[1] == key else Rank.WORDS, at, name)
        if title.is_other:
            continue
        if len(plain) < 3 and (title.order or _SHAPE.fullmatch(key)):
            is_whole = set(title.order) >= set("mnk") or ("shape" in key and not any(each.order for each in titles))
            yield from (Claim(Rank.FIRST if is_whole else Rank.LOOSE, at, x) for x in {*(title.order or "mnk")})
        elif are_loose:
            yield from (Claim(Rank.WORDS, at, name) for name in "mnk" if title.words in sizes[name])


def meanings(texts: Sequence[str], chosen: Chosen) -> set[str]:
    """Return the fields that titles name. Other tables have a size too, so that word alone names none."""
    return {x.field for x in claims(texts, chosen) if x.rank < Rank.LOOSE or title_of(texts[x.at]).key != "size"}


def is_header(texts: Sequence[str], chosen: Chosen) -> bool:
    return meanings(texts, chosen) >= set("mnk")


def checked(chosen: Chosen) -> dict[str, str]:
    """Return what --column gives, with the fields as explorer spells them."""
    found = {name.strip().lower().replace("-", "_"): title.strip() for name, title in chosen.items()}
    for name in found:
        if name not in _NAMES and not (re.fullmatch("[bmnk]+", name) and order_of(name)):
            raise unknown("--column field", name, [*_NAMES, "mnk", "mkn"])
    return found
