"""Faults of the library that NVIDIA has published. No algo that meets one is ever launched."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from explorer.model.algo import CLUSTERS, Algo
from explorer.model.dtypes import COMPUTES
from explorer.model.environment import Environment
from explorer.model.problem import MAX_SIZE, Problem

Version = tuple[int, ...]

NVJET = 66
_NEVER: Version = (999,)


@dataclass(frozen=True)
class Fault:
    what: str
    applies: Callable[[Problem, Algo, Environment], bool]
    gpus: tuple[str, ...] = ("",)  # how the compute capabilities begin that have it
    algo: int | None = NVJET  # None for every one
    since: Version = (0,)
    fixed: tuple[Version, ...] = (_NEVER,)  # the first good patch of each line that has one; the last holds onward

    def is_in(self, environment: Environment) -> bool:
        version = tuple(int(part) for part in environment.cublaslt_version.split(".") if part.isdigit())
        is_patched = any(fix[:2] == version[:2] and fix <= version for fix in self.fixed)
        is_on_gpu = not environment.compute_capability or environment.compute_capability.startswith(self.gpus)
        return is_on_gpu and self.since <= version < self.fixed[-1] and not is_patched


def _drops_tail_of_k(problem: Problem, algo: Algo, _: Environment) -> bool:
    # A stage is 128 bytes deep or more, so multiples of 32 elements cover every type.
    return algo.splitk > 1 and problem.k % algo.splitk != 0 and problem.k // algo.splitk % 32 == 0


def _huge_leading_dimension(problem: Problem, *_: object) -> bool:
    return any(matrix.ld * matrix.dtype.size > MAX_SIZE for matrix in problem.matrices)


def _large_cluster_under_mps(_: Problem, algo: Algo, environment: Environment) -> bool:
    across, down = CLUSTERS.get(algo.cluster, (4, 4))
    return environment.mps and across * down >= 4


def _shares_a_small_input(problem: Problem, *_: object) -> bool:
    one = [(matrix, matrix._replace(batch=1).extent) for matrix in problem.matrices[:2]]
    return problem.batch > 1 and any(matrix.stride * matrix.dtype.size < span <= 1 << 20 for matrix, span in one)


def _is_narrow_under_fast_f32(problem: Problem, *_: object) -> bool:
    return COMPUTES[problem.compute].ceiling is not None and problem.out_dtype == "f32" and problem.dtype != "f32"


def _is_large_transposed_gemv_with_beta(problem: Problem, *_: object) -> bool:
    is_gemv, outputs = 1 in (problem.m, problem.n), problem.m * problem.n * problem.batch
    return is_gemv and problem.layout != "NN" and outputs > 3_145_680 and problem.beta != 0


_WITH_NVJET, _MARCH_2026 = ("9.", "10.", "11."), ((12, 8, 5), (12, 9, 2), (13, 1, 1), (13, 2, 2))

# With NVIDIA's numbers for them. Where no fixed version is published, a fault is steered around in every later one.
# CUB-9627, a hang of FP8 with a C scale of 0, needs a scale that is never set here.
FAULTS = (
    Fault(  # 6580689
        "split-K can give wrong results where the split count does not divide k",
        _drops_tail_of_k,
        _WITH_NVJET,
        since=(12, 6, 3),
        fixed=((13, 8, 0),),
    ),
    Fault(  # CUB-9572
        "results can be wrong where a leading dimension exceeds 2 GiB",
        _huge_leading_dimension,
        _WITH_NVJET,
        fixed=_MARCH_2026,
    ),
    Fault("clusters of 4 or more blocks can give wrong results under MPS", _large_cluster_under_mps, ("9.",)),
    Fault(  # 5807900
        "results can be wrong while another kernel uses tensor memory",
        lambda *_: True,
        ("10.", "11."),
        since=(12, 8),
        fixed=_MARCH_2026,
    ),
    Fault(  # 6040940
        "a batch that shares a small input can read out of bounds", _shares_a_small_input, ("12.",), None, (13, 1)
    ),
    Fault(  # CUB-9942
        "inputs that are not f32 are read as f32 under this compute type",
        _is_narrow_under_fast_f32,
        algo=None,
        fixed=((13, 6, 0),),
    ),
    Fault(  # CUB-10066
        "INT8 with an epilogue gives wrong results",
        lambda problem, *_: problem.dtype == "i8" and problem.epilogue != "none",
        ("10.",),
        None,
        fixed=((13, 6, 0),),
    ),
    Fault(  # CUB-10445
        "a large transposed matrix-vector product can be wrong where beta is not 0",
        _is_large_transposed_gemv_with_beta,
        ("12.",),
        None,
        since=(13, 6, 0),
    ),
)

# CUB-10409. A problem does not tell where its scalars lie, so the runtime steers around this one, call by call.
EARLY_SCALARS = Fault(
    "alpha and beta on the device can be read before a kernel overlapped by programmatic dependent launch wrote them",
    lambda *_: True,
    ("10.", "12."),
    None,
    since=(13, 1, 0),
)


def known_fault(problem: Problem, algo: Algo | None, environment: Environment) -> str:
    """Return the known fault that the call meets, or "". Without an algo, only faults of every algo count."""
    own = (each for each in _faults_in(environment) if each.algo is None or (algo and algo.id == each.algo))
    return next((fault.what for fault in own if fault.applies(problem, algo or Algo(0), environment)), "")


@lru_cache(maxsize=8)
def _faults_in(environment: Environment) -> list[Fault]:
    return [fault for fault in FAULTS if fault.is_in(environment)]
