"""Faults of the library that NVIDIA has published. No algo that meets one is ever launched."""

from collections.abc import Callable
from dataclasses import dataclass

from explorer.model.algo import CLUSTERS, Algo
from explorer.model.environment import Environment
from explorer.model.problem import MAX_SIZE, Problem

Version = tuple[int, ...]

NVJET = 66
_NEVER: Version = (999,)


@dataclass(frozen=True)
class Fault:
    what: str
    applies: Callable[[Problem, Algo, Environment], bool]
    since: Version = (0,)
    fixed: tuple[Version, ...] = (_NEVER,)  # the first good patch of each line that has one; the last holds onward

    def is_in(self, version: Version) -> bool:
        return self.since <= version < self.fixed[-1] and not any(
            fix[:2] == version[:2] and fix <= version for fix in self.fixed
        )


def _drops_tail_of_k(problem: Problem, algo: Algo, _: Environment) -> bool:
    # A stage is 128 bytes deep or more, so multiples of 32 elements cover every type.
    return algo.splitk > 1 and problem.k % algo.splitk != 0 and problem.k // algo.splitk % 32 == 0


def _huge_leading_dimension(problem: Problem, *_: object) -> bool:
    return any(matrix.ld * matrix.dtype.size > MAX_SIZE for matrix in problem.matrices)


def _large_cluster_under_mps(_: Problem, algo: Algo, environment: Environment) -> bool:
    across, down = CLUSTERS.get(algo.cluster, (4, 4))
    return environment.mps and across * down >= 4


# All of algo 66. Two were mended in a CUDA release whose cuBLAS version is not published with the fix, so they are
# steered around in every version. A fourth, a hang of FP8 with a C scale of 0, needs a scale that is never set here.
FAULTS = (
    Fault("split-K can give wrong results where the split count does not divide k", _drops_tail_of_k, since=(12, 6, 3)),
    Fault(
        "results can be wrong where a leading dimension exceeds 2 GiB",
        _huge_leading_dimension,
        fixed=((12, 8, 5), (12, 9, 2), (13, 1, 1), (13, 2, 2)),
    ),
    Fault("clusters of 4 or more blocks can give wrong results under MPS", _large_cluster_under_mps),
)


def known_fault(problem: Problem, algo: Algo, environment: Environment) -> str:
    """What is known to go wrong, or nothing."""
    if algo.id != NVJET:
        return ""
    version = tuple(int(part) for part in environment.cublaslt_version.split(".") if part.isdigit())
    return next(
        (fault.what for fault in FAULTS if fault.is_in(version) and fault.applies(problem, algo, environment)), ""
    )
