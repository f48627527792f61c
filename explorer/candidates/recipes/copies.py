"""The step that copies matrices into scratch or out of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from explorer.candidates.templates import kernel_source
from explorer.model.problem import Matrix
from explorer.model.steps import A, Count, LaunchStep, Place

THREADS, MOST_COPIES = 256, 4
MOST_WORDS = 1 << 31  # of one copy, which the kernel counts in 32 bits
LARGE_WORDS = 1 << 20  # from here on a thread takes four; below, more blocks end sooner


class Copy(NamedTuple):
    """Where the target has more rows or columns than the source, it gets zeros."""

    source: Place
    stored: Matrix
    target: Place
    wanted: Matrix

    @property
    def words_a_column(self) -> int:
        """That a column can touch, wherever in a word it begins."""
        size = self.wanted.dtype.size
        return math.ceil((self.wanted.rows * size + 16 - size) / 16)

    @property
    def words(self) -> int:
        return self.words_a_column * self.wanted.cols * self.wanted.batch


@dataclass(frozen=True)
class CopyStep(LaunchStep):
    copies: tuple[Copy, ...]


def copy_step(copies: Sequence[Copy]) -> CopyStep:
    each = 4 if sum(copy.words for copy in copies) >= LARGE_WORDS else 2
    blocks = [math.ceil(copy.words / (THREADS * each)) for copy in copies]
    members: dict[str, int | str] = {f"Copy{number}": "None" for number in range(MOST_COPIES)}
    for number, (copy, count) in enumerate(zip(copies, blocks, strict=True)):
        shapes, size = f"{_shape(copy.stored)}, {_shape(copy.wanted)}", copy.wanted.dtype.size
        members[f"Copy{number}"] = f"Copy<{size}, {shapes}, {copy.words_a_column}, {copy.wanted.batch}, {count}>"
    parameters = ", ".join(f"const void *from{number}, void *to{number}" for number in range(MOST_COPIES))
    members |= {"threads": THREADS, "each": each}
    kernel = kernel_source(f"copy_{len(copies)}", "recipes/copy_matrices.cuh", members, (THREADS, 4), parameters)
    places = [place for copy in copies for place in (copy.source, copy.target)]
    arguments = (*places, *[A] * (2 * MOST_COPIES - len(places)))
    return CopyStep(kernel, (Count(sum(blocks)),), THREADS, 0, arguments, tuple(copies))


def _shape(matrix: Matrix) -> str:
    size = matrix.dtype.size
    return f"Shape<{matrix.rows * size}, {matrix.cols}, {matrix.ld * size}, {matrix.stride * size}>"
