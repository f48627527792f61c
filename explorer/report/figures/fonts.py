"""Characters that the figures' font lacks: an installed font draws them, or else they are spelled out."""

from functools import lru_cache
from itertools import groupby
from typing import Any

from matplotlib import font_manager

OWN = "DejaVu Sans"  # matplotlib ships it, so widths are known


def style(text: str, bold: bool) -> dict[str, Any]:
    """Return the font families for a text. Another font's bold face may lack what its regular one has."""
    others = set() if text.isascii() else {_family_with(character) for character in text} - {OWN, ""}
    return {"family": ["sans-serif", *sorted(others)], "weight": "bold" if bold and not others else "normal"}


def spelled(text: str) -> str:
    """Return the text with the code point in place of each character that no font has."""
    if text.isascii():
        return text
    runs = groupby(text, lambda character: bool(_family_with(character)))
    return "".join("".join(run) if drawn else f"[U+{' '.join(f'{ord(x):04X}' for x in run)}]" for drawn, run in runs)


def note(text: str) -> str:
    return "The PNG spells out characters that no installed font has; the SVG has them." * (spelled(text) != text)


@lru_cache(maxsize=1 << 12)
def _family_with(character: str) -> str:
    if character.isascii() or _has(_regular(OWN), character):
        return OWN
    # Last Resort has every character, as a box. Emoji fonts are bitmaps that matplotlib cannot scale.
    fonts = (x for x in font_manager.fontManager.ttflist if "Last Resort" not in x.name and "Emoji" not in x.name)
    names = (font.name for font in fonts if _has(font.fname, character))
    return next((name for name in names if _has(_regular(name), character)), "")


def _regular(family: str) -> str:
    return font_manager.findfont(font_manager.FontProperties(family=[family]))


def _has(path: str, character: str) -> bool:
    try:
        return font_manager.get_font(path).get_char_index(ord(character)) != 0
    except (OSError, RuntimeError):  # matplotlib's list of fonts can outlive their files
        return False
