"""Bank conflicts in shared memory."""

from collections import Counter
from collections.abc import Iterable

_BANKS = 32


def passes_for(elements: Iterable[int], size: int) -> int:
    """Return the shared-memory passes that a warp needs for these elements: the most words in any one bank."""
    words = {word for element in elements for word in range(element * size // 4, (element * size + size - 1) // 4 + 1)}
    return max(max(Counter(word % _BANKS for word in words).values()), size // 8)
