"""Tables whose columns are set apart by spaces, as pandas and benchmarks print them."""

import re
from collections.abc import Iterator

from explorer.readers.tables.numbers import is_number
from explorer.readers.tables.titles import Chosen, is_header

Word = re.Match[str]

# A quoted text is one word, and so are `time (ms)` and `(8, 16, 32)`.
_WORD = re.compile(r'"([^"]*)"|(?:[(\[][^()\[\]]*[)\]]|[^ ]|(?<=[A-Za-z]) (?=[(\[]\D))+')
_GAPPED = re.compile(r'"([^"]*)"|\S+(?: \S+)*')


def words_in(line: str, pattern: re.Pattern[str] = _WORD) -> list[str]:
    return [word[0] if word[1] is None else word[1] for word in pattern.finditer(line)]


def split_lines(text: str, chosen: Chosen) -> Iterator[list[str]]:
    """Yield each line's cells. They end at single spaces, unless only wider gaps give a row as many as its header."""
    titles: list[Word] = []
    pattern, lines = _WORD, text.split("\n")
    for number, line in enumerate(lines):
        words, cells = list(pattern.finditer(line)), words_in(line, pattern)
        patterns = () if any(x[:1].isdigit() for x in cells[1:4]) else (_WORD, _GAPPED)[: 1 + ("  " in line.strip())]
        if able := [x for x in patterns if is_header(words_in(line, x), chosen)]:
            below = next((x for x in lines[number + 1 : number + 4] if re.search(r"\d", x)), "")
            below = re.sub(r"^\d+ ", "", below) if line.startswith("  ") else below
            pattern = min(able, key=lambda x: len(words_in(line, x)) != len(words_in(below, x)))
            titles, cells = list(pattern.finditer(line)) if "  " in line.strip() else [], words_in(line, pattern)
        elif titles and words:
            has_index = cells[0].isdecimal() and words[0].end() < titles[0].start()  # pandas gives it no title
            if has_index or len(words) != len(titles):
                cells = _by_position(titles, words[has_index:]) or cells[has_index:]
        yield cells


def _by_position(titles: list[Word], words: list[Word]) -> list[str] | None:
    """Return cells by position, or None unless each number stands alone under a title, flush with one end."""
    cells: list[list[str]] = [[] for _ in titles]
    at = 0
    for word in words:
        flush = [i for i, title in enumerate(titles) if word.start() == title.start() or word.end() == title.end()]
        at = flush[-1] if flush else at  # else it goes on a name
        cells[at].append(word[0])
        if is_number(word[0]) and (not flush or cells[at][1:]):
            return None
    return [" ".join(cell) for cell in cells]
