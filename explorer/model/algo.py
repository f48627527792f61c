"""A cuBLASLt configuration, and a problem together with the way to run it."""

from typing import NamedTuple

from explorer.model.problem import Problem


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


class Trial(NamedTuple):
    problem: Problem
    algo: Algo | None = None  # None is the default call
