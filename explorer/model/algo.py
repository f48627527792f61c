"""A cuBLASLt configuration, and what an algo ID offers."""

from typing import NamedTuple

# cublasLtClusterShape_t, as far as Hopper's kernels go.
CLUSTERS = {2: (1, 1), 3: (2, 1), 5: (1, 2), 4: (4, 1), 6: (2, 2), 8: (1, 4), 7: (4, 2), 9: (2, 4), 10: (4, 4)}


class Algo(NamedTuple):
    """The nine configuration fields in the order of cublasLtMatmulAlgoConfigAttributes_t, and one that it leaves out.

    The library's own 64-byte struct is valid for one cuBLAS version only, so it is never stored.
    """

    id: int
    tile: int = 0
    splitk: int = 1
    reduction: int = 0
    swizzle: int = 0
    custom: int = 0
    stages: int = 0
    inner: int = 0
    cluster: int = 0
    scheduling: int = 0  # the library's logs call it SCHEDULING_MODE. No header names it, but it is attribute 10

    @property
    def numbers(self) -> tuple[int, ...]:
        """The fields as they are written, with the tenth only if it is set."""
        return tuple(self if self.scheduling else self[:-1])

    @property
    def text(self) -> str:
        return "/".join(map(str, self.numbers))


class Family(NamedTuple):
    """What one algo ID says it can do."""

    id: int
    tiles: tuple[tuple[int, tuple[int, int] | None], ...] = ()  # each tile's number, and its shape if that is known
    stages: tuple[int, ...] = ()
    custom_options: int = 1
    swizzles: int = 1
    split_k: bool = False
    reductions: int = 0  # a mask
