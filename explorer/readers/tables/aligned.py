"""Tables whose columns are set apart by spaces, as pandas and benchmarks print them."""

import re
from collections.abc import Iterator

from explorer.readers.tables.header import is_header
from explorer.readers.tables.numbers import is_number

Word = re.Match[str]

# A quoted text is one word, and so are `time (ms)` and `(8, 16, 32)`.
_WORD = re.compile(r'"([^"]*)"|(?:[(\[][^()\[\]]*[)\]]|[^ ]|(?<=[A-Za-z]) (?=[(\[]\D))+')


def split_lines(text: str) -> Iterator[list[str]]:
    titles: list[Word] = []
    for line in text.split("\n"):
        words = list(_WORD.finditer(line))
        cells = [word[0] if word[1] is None else word[1] for word in words]
        if not any(cell[:1].isdigit() for cell in cells[1:4]) and is_header(cells):
            titles = words if "  " in line.strip() else []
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
