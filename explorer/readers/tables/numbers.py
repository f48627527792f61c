"""Numbers as spreadsheets spell them: 4096.0, 4 096, 1.234.567, 0,5."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal

from explorer.model.errors import InputError

_EXPONENT = r"(?:[eE][+-]?\d{1,3})?"
_SPELLINGS = {
    decimal: re.compile(
        rf"[+-]?(?:\d+|[1-9]\d{{0,2}}(?:[{group}\s_'\u2019]\d{{3}})+|(?=[{decimal}]\d))(?:[{decimal}]\d*)?{_EXPONENT}"
    )
    for decimal, group in (".,", ",.")
}
_SCIENTIFIC = re.compile(r"[.,](\d+)[eE]\+?(\d+)")
_NEITHER = re.compile(r"[\s_'\u2019]")


class Numbers:
    """Reads 4,096 or 4.096 only where the other numbers in use show which mark is the decimal one."""

    def __init__(self, cells: Iterable[str], separator: str, factors: Mapping[str, int]) -> None:
        self._mark, self._commas_separate, self._factors = decimal_mark(cells), separator == ",", factors

    def real(self, name: str, text: str) -> float:
        return float(self._exact(name, text))

    def whole(self, name: str, text: str) -> int:
        number = self._exact(name, text) * self._factors.get(name, 1)
        if number != number.to_integral_value():
            raise InputError(f"{name} is {text!r}, which is not a whole number")
        if abs(number) > 1 << 62:
            raise InputError(f"{name} is {text!r}, which is too large")
        return int(number)

    def _exact(self, name: str, text: str) -> Decimal:
        found = readings(text)
        if len(set(found.values())) == 1:
            return next(iter(found.values()))
        if not found:
            cause = "a formula with no saved value" if text.startswith("=") else "not a number"
            raise InputError(f"{name} is {text[:40]!r}, which is {cause}")
        if mark := "." if self._commas_separate and "." in text and not self._mark else self._mark:
            return found[mark]
        small, large = sorted(found.values())
        raise InputError(f"{name} is {text!r}, which may be {large} or {small}: write it without a thousands separator")


def is_number(text: str) -> bool:
    return bool(readings(text))


def may_be_rounded(text: str) -> bool:
    """Return whether a number may be rounded, as 1.31E+05 is, which a spreadsheet saves for 131072."""
    return bool((short := _SCIENTIFIC.search(text)) and len(short[1]) < int(short[2]))


def decimal_mark(cells: Iterable[str]) -> str:
    """Return the decimal mark, or an empty string if no cell shows it or they disagree."""
    shown = {next(iter(found)) for cell in set(cells) if len(found := readings(cell)) == 1}
    return shown.pop() if len(shown) == 1 else ""


def readings(text: str) -> dict[str, Decimal]:
    """Return a text's value under each decimal mark with which it is a number."""
    text = text.removeprefix("'").replace("\u2212", "-")
    return {
        mark: Decimal(_NEITHER.sub("", text).replace("," if mark == "." else ".", "").replace(",", "."))
        for mark, spelling in _SPELLINGS.items()
        if len(text) < 64 and spelling.fullmatch(text)
    }
