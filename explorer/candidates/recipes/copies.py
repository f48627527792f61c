"""The step that copies matrices into scratch or out of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from explorer.candidates.templates import kernel_source
from explorer.model.problem import Matrix
from explorer.model.steps import Count, LaunchStep, Place, Slot

THREADS = 256
MAX_WORDS = 1 << 31  # of one copy, which the kernel counts in 32 bits
LARGE_WORDS = 1 << 20  # from here on a thread takes four; below, more blocks end sooner

_PARAMETERS = (
    "const void *from",
    "void *to",
    *(f"long long {x}" for x in ("cols", "batch", "from_stride", "to_stride")),
)


class Copy(NamedTuple):
    """A copy of a matrix. Where the target has more rows or columns than the source, it gets zeros."""

    source: Place
    stored: Matrix
    target: Place
    wanted: Matrix

    @property
    def words_a_column(self) -> int:
        """The number of words that a column can touch, wherever in a word it begins."""
        size = self.wanted.dtype.size
        return math.ceil((self.wanted.rows * size + 16 - size) / 16)

    @property
    def words(self) -> int:
        return self.words_a_column * self.wanted.cols * self.wanted.batch


@dataclass(frozen=True)
class CopyStep(LaunchStep):
    copies: tuple[Copy, ...]


def copy_step(copies: Sequence[Copy]) -> CopyStep:
    """Return one launch that makes up to four copies."""
    words = sum(copy.words for copy in copies)
    each = 4 if words >= LARGE_WORDS else 2
    members: dict[str, int | str] = {f"Copy{number}": _type(copy) for number, copy in enumerate(copies)}
    members |= {"threads": THREADS, "each": each, "is_followed": copies[0].target.slot == Slot.SCRATCH}
    parameters = ", ".join(f"{name}{number}" for number in range(len(copies)) for name in _PARAMETERS)
    kernel = kernel_source(f"copy_{len(copies)}", "recipes/copy_matrices.cuh", members, (THREADS, 4), parameters)
    blocks = Count(words + (len(copies) - 1) * THREADS * each, THREADS * each)  # each copy begins a block of its own
    arguments = tuple(argument for copy in copies for argument in _arguments(copy))
    return CopyStep(kernel, (blocks,), THREADS, 0, arguments, tuple(copies), allows_pdl=True)


def _type(copy: Copy) -> str:
    size = copy.wanted.dtype.size
    stored, wanted = (f"Columns<{x.rows * size}, {x.ld * size}>" for x in (copy.stored, copy.wanted))
    more, is_batched = copy.wanted.cols - copy.stored.cols, str(copy.wanted.batch > 1).lower()
    return f"Copy<{size}, {stored}, {wanted}, {more}, {copy.words_a_column}, {is_batched}>"


def _arguments(copy: Copy) -> tuple[Place | Count, ...]:
    strides = (matrix.stride * matrix.dtype.size for matrix in (copy.stored, copy.wanted))
    return copy.source, copy.target, *map(Count, (copy.wanted.cols, copy.wanted.batch, *strides))
