"""One problem and its settings as an instance of small_gemm.cuh."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from explorer.candidates.rounding import round_up
from explorer.candidates.templates import MAX_SHARED_BYTES, element, factors, kernel_source, unsupported
from explorer.model.environment import Target
from explorer.model.problem import MAX_ALIGNMENT, Matrix, Problem
from explorer.model.steps import A, B, C, Count, D, Given, LaunchStep

MAX_SIZE, MAX_VOLUME = 64, 48**3  # beyond these arithmetic binds, and cuBLAS's tiles are full
MAX_PREFETCH_KIB = 1 << 16
LINE = 128  # of the caches, in bytes
SPREADS = 8  # of the lanes on the tensor cores
_REGISTERS_AN_SM, _MAX_BLOCKS_AN_SM = 65_536, 16


@dataclass(frozen=True)
class Small:
    """The settings of a kernel that is compiled for one problem's sizes."""

    matrices: int  # that one block multiplies
    threads: int
    tile: tuple[int, int] | None  # of C, for one thread; None where one or more warps take a matrix on the tensor cores
    spread: int = 0  # of the lanes on the tensor cores
    width: int = LINE  # of a load in bytes, where the operand allows it; 128 for 16-byte loads that follow the lines
    pad: int = 16  # bytes between two columns in shared memory, where they would meet in a few banks
    prefetch: int = 0  # how far ahead a block has operands brought into the L2, in KiB of each

    @property
    def tiling(self) -> str:
        return f"{self.tile[0]}x{self.tile[1]}" if self.tile else f"mma{self.spread}"

    @property
    def text(self) -> str:
        return f"small {self.matrices}/{self.threads}/{self.tiling}/{self.width}/{self.pad}/{self.prefetch}"


class Staging(NamedTuple):
    """How one operand goes through shared memory."""

    width: int  # of a copy, in bytes
    pitch: int  # elements from one column to the next
    offset: int
    end: int
    line: int = 0  # if set, the group keeps its place within a line of so many bytes, and moves in 16-byte words


def declines(problem: Problem) -> str:
    """Return why no kernel is generated for the problem, or nothing."""
    if reason := unsupported(problem):
        return reason
    if problem.epilogue != "none":
        return "it is no plain GEMM"
    if max(problem.m, problem.n, problem.k) > MAX_SIZE or problem.m * problem.n * problem.k > MAX_VOLUME:
        return "its matrices are too large"
    if stagings(problem, 1, MAX_ALIGNMENT)[-1].end > MAX_SHARED_BYTES:
        return "its matrices do not fit shared memory"
    return ""


def fits(problem: Problem, setting: Small) -> bool:
    if declines(problem) or setting.threads % 32 or not 32 <= setting.threads <= 1024:
        return False
    if setting.width not in (2, 4, 8, 16, LINE) or setting.pad not in (0, 16, 32):
        return False
    sizes = zip(setting.tile or (1, 1), (problem.m, problem.n), strict=True)
    return (
        all(1 <= length <= min(size, 16) for length, size in sizes)
        and 0 <= setting.spread < SPREADS
        and 0 <= setting.prefetch <= MAX_PREFETCH_KIB
        and setting.matrices >= 1
        and stagings(problem, setting.matrices, setting.width, setting.pad)[-1].end <= MAX_SHARED_BYTES
    )


def stagings(problem: Problem, group: int, width: int, pad: int = MAX_ALIGNMENT) -> list[Staging]:
    found, offset = [], 0
    for matrix in problem.matrices:
        size = matrix.dtype.size
        # Columns a multiple of 64 bytes apart would meet in a few of the 32 banks.
        pitch = matrix.rows + (pad // size if matrix.rows * size % 64 == 0 and matrix.cols > 1 else 0)
        aligned = max(_width(problem, matrix, group, width), size)
        dense = pitch == matrix.ld == matrix.rows and matrix.stride == pitch * matrix.cols
        line = width if dense and problem.api != "pointer-array" and width > max(aligned, MAX_ALIGNMENT) else 0
        end = offset + (group if matrix.stride else 1) * matrix.cols * pitch * size
        if line:
            end = round_up(end, MAX_ALIGNMENT) + line
        found.append(Staging(min(aligned, MAX_ALIGNMENT), pitch, offset, end, line))
        offset = round_up(end, max(width, MAX_ALIGNMENT))
    return found


def _width(problem: Problem, matrix: Matrix, group: int, width: int) -> int:
    """Return the widest word that is aligned, and never spans a gap between columns or matrices."""
    if problem.api == "pointer-array":
        return 0  # nothing is known of the pointers
    whole = matrix.rows * matrix.cols
    if matrix.ld != matrix.rows:
        lengths = [matrix.rows, matrix.ld, matrix.stride]
    else:
        lengths = [group * whole] if matrix.stride == whole else [whole, matrix.stride]
    return math.gcd(width, problem.align, *(length * matrix.dtype.size for length in lengths))


def launch(target: Target, problem: Problem, setting: Small) -> LaunchStep:
    """Return the kernel's launch. One kernel serves every batch count."""
    staged = stagings(problem, setting.matrices, setting.width, setting.pad)
    indirect = str(problem.api == "pointer-array").lower()
    members: dict[str, int | str] = {
        letter: f"Operand<{element(x.dtype)}, '{operation}', {x.rows}, {x.cols}, {x.ld}, {x.stride}, {indirect}, "
        f"{each.width}, {each.pitch}, {each.offset}, {each.line}>"
        for letter, operation, x, each in zip("ABC", f"{problem.layout}N", problem.matrices, staged, strict=True)
    }
    largest = max(matrix.rows * matrix.cols * matrix.dtype.size for matrix in problem.matrices[:2])
    tile_m, tile_n = setting.tile or (1, 1)
    members |= {"Factors": factors(problem), "m": problem.m, "n": problem.n, "k": problem.k}
    members |= {"group": setting.matrices, "threads": setting.threads, "tile_m": tile_m, "tile_n": tile_n}
    members |= {"on_tensor_cores": setting.tile is None, "spread": setting.spread}
    members["ahead"] = math.ceil(1024 * setting.prefetch / largest / setting.matrices) * setting.matrices
    kernel = kernel_source(
        f"small_{problem.dtype}_m{problem.m}n{problem.n}k{problem.k}_t{setting.tiling}_g{setting.matrices}",
        "small/small_gemm.cuh",
        members,
        (setting.threads, _least_blocks(target, problem, setting, staged[-1].end)),
        "const void *a, const void *b, const void *c, void *d, long long batch, Scalars scalars",
    )
    arguments = (A, B, C, D, Count(problem.batch), Given.SCALARS)
    return LaunchStep(kernel, (Count(problem.batch, setting.matrices),), setting.threads, staged[-1].end, arguments)


def _least_blocks(target: Target, problem: Problem, setting: Small, shared_bytes: int) -> int:
    """Return the blocks an SM for __launch_bounds__. Without it, the compiler takes too many registers."""
    if setting.tile:
        sums = math.prod(setting.tile) * max(problem.matrices[0].dtype.size // 4, 1)
    else:
        sums = sum_registers(problem) // warps_a_matrix(setting)
    by_registers = _REGISTERS_AN_SM // (max(64, 32 + 3 * sums // 2) * setting.threads)
    return max(min(by_registers, (target.shared_bytes + 1024) // (shared_bytes + 1024), _MAX_BLOCKS_AN_SM), 1)


def warps_a_matrix(setting: Small) -> int:
    """Return how many warps share one matrix on the tensor cores."""
    return max(setting.threads // 32 // setting.matrices, 1)


def sum_registers(problem: Problem) -> int:
    """Return the accumulator registers of each lane, if one warp has a whole matrix on the tensor cores."""
    dtype = problem.matrices[0].dtype
    fragments = math.ceil(problem.m / (8 if dtype.is_complex else 16)) * math.ceil(problem.n / 8)
    return fragments * (4 if dtype.size == 2 else 8)
