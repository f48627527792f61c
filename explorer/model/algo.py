"""A cuBLASLt configuration, and a problem together with the way to run it."""

from dataclasses import dataclass
from typing import NamedTuple

from explorer.model.problem import Problem

# cublasLtClusterShape_t, as far as Hopper's kernels go.
CLUSTERS = {2: (1, 1), 3: (2, 1), 5: (1, 2), 4: (4, 1), 6: (2, 2), 8: (1, 4), 7: (4, 2), 9: (2, 4), 10: (4, 4)}


class Algo(NamedTuple):
    """The nine configuration fields, in the order of cublasLtMatmulAlgoConfigAttributes_t.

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

    @property
    def text(self) -> str:
        return "/".join(map(str, self))


class Generated(NamedTuple):
    """The settings of a kernel that is compiled for one problem's sizes."""

    matrices: int  # that one block multiplies
    tile_m: int  # of C, for one thread; 0 for the tensor cores, on which one or more warps take a matrix
    tile_n: int  # on the tensor cores, how the lanes are spread
    threads: int
    width: int  # of a load in bytes, where the operand allows it; 128 for 16-byte loads that follow the cache lines
    pad: int = 16  # bytes between two columns in shared memory, where they would meet in a few banks
    prefetch: int = 0  # how far ahead a block has operands brought into the L2, in KiB of each

    @property
    def text(self) -> str:
        return "generated " + "/".join(map(str, self))


@dataclass(frozen=True)
class Unfused:
    """The default call without its epilogue, and then an elementwise kernel."""

    text = "unfused"


Way = Algo | Generated | Unfused


class Family(NamedTuple):
    """What one algo ID says it can do."""

    id: int
    tiles: tuple[tuple[int, tuple[int, int] | None], ...] = ()  # each tile's number, and its shape if that is known
    stages: tuple[int, ...] = ()
    custom_options: int = 1
    swizzles: int = 1
    split_k: bool = False
    reductions: int = 0  # a mask


class Trial(NamedTuple):
    problem: Problem
    algo: Way | None = None  # None is the default call
