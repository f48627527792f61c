"""Numbers and users' text as they are shown. Sizes have no separators, so they can be pasted into an AXIS."""

import math
import os
import re
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Spell out control characters, so that a name cannot drive the terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def shell_line(words: Sequence[str]) -> str:
    """Return a command to paste into a shell. A word with a control character, such as a script, is written $'so'."""

    def escaped(word: str) -> str:
        return "$'" + os.fsencode(word).decode("latin-1").encode("unicode_escape").decode().replace("'", r"\'") + "'"

    return " ".join(escaped(word) if _CONTROL.search(word) else shlex.quote(word) for word in words)


def say(console: "Console", text: str, style: str = "") -> None:
    whole = console.render_str(printable(text), style=style, markup=False, highlight=False, emoji=False)
    for line in wrapped(console, whole, console.width):
        console.print(line, soft_wrap=True)


def wrapped(console: "Console", text: "Text", width: int) -> list["Text"]:
    """Wrap a text, without the space that rich leaves at each break."""
    if text.cell_len <= width:
        return [text]
    lines = list(text.wrap(console, width))
    for line in lines:
        line.rstrip()
    return lines


def number(value: float) -> str:
    """Format three significant digits, and never with an exponent above 1."""
    if not math.isfinite(value):
        return "–"
    return f"{value:.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def durations(*us: float) -> str:
    """Format one time, or one that becomes another, in the unit that suits the first."""
    unit, size = ("s", 1e6) if us[0] >= 1e7 else ("ms", 1e3) if us[0] >= 1e4 else ("µs", 1)
    return f"{' → '.join(number(each / size) for each in us)} {unit}"


def multiple(value: float) -> str:
    return f"{value:.0f}×" if value >= 9.95 else f"{value:.1f}×" if value >= 1.95 else f"{value:.2f}×"


def slow_over_fast(ratio: float) -> str:
    """Format a ratio of two times as the slower over the faster, or as nothing if it is not known."""
    return "" if math.isnan(ratio) else multiple(max(ratio, 1 / ratio))


def shortened(text: str, most: int) -> str:
    """Return the end of a long name, which tells more than its beginning."""
    return text if len(text) <= most else "…" + text[1 - most :]


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(words: Sequence[str], most: int = 4) -> str:
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
