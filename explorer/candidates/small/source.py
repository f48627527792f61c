"""One problem and its settings as an instance of small_gemm.cuh."""

import hashlib
import math
from functools import cache
from importlib import resources
from typing import NamedTuple

from explorer.model.algo import Generated
from explorer.model.problem import GEMM_APIS, MOST_ALIGNMENT, Matrix, Problem

MOST_SIZE, MOST_VOLUME = 64, 48**3  # beyond these arithmetic binds, and cuBLAS's tiles are full
MOST_SHARED_BYTES = 64 << 10  # what every GPU from Turing on gives a block
LINE = 128  # of the caches, in bytes
SPREADS = 8  # of the lanes on the tensor cores
_REGISTERS_AN_SM, _SHARED_BYTES_AN_SM, _MOST_BLOCKS_AN_SM = 65_536, 228 << 10, 16

ELEMENTS = {
    "f32": "Plain<float>",
    "f64": "Plain<double>",
    "c64": "Complex<float>",
    "c128": "Complex<double>",
    "f16": "Half",
    "bf16": "BFloat",
}


class Staging(NamedTuple):
    """How one operand goes through shared memory."""

    width: int  # of a copy, in bytes
    pitch: int  # elements from one column to the next
    offset: int
    end: int
    line: int = 0  # if set, the group keeps its place within a line of so many bytes, and moves in 16-byte words


class Instance(NamedTuple):
    name: str  # of the kernel, whose arguments are A, B, C and the batch count as a long long
    definition: str  # to follow the template
    shared_bytes: int


def declines(problem: Problem) -> str:
    """Why no kernel is generated for the problem, or nothing."""
    wider_output = problem.dtype in ("f16", "bf16") and problem.out_dtype == "f32"
    if (
        problem.dtype not in ELEMENTS
        or problem.dtype_b != problem.dtype
        or not (problem.out_dtype == problem.dtype or wider_output)
    ):
        return f"its types are not one of {', '.join(ELEMENTS)} throughout"
    if problem.epilogue != "none" or problem.api not in GEMM_APIS:
        return "it is no plain product"
    if max(problem.m, problem.n, problem.k) > MOST_SIZE or problem.m * problem.n * problem.k > MOST_VOLUME:
        return "its matrices are too large"
    if stagings(problem, 1, MOST_ALIGNMENT)[-1].end > MOST_SHARED_BYTES:
        return "its matrices do not fit shared memory"
    return ""


def fits(problem: Problem, way: Generated) -> bool:
    """Whether these settings make a valid kernel. A plan's are checked too, since a file can be edited."""
    if declines(problem) or way.threads % 32 or not 32 <= way.threads <= 1024:
        return False
    if way.width not in (2, 4, 8, 16, LINE) or way.pad not in (0, 16, 32):
        return False
    on_tensor_cores = way.tile_m == 0 and 0 <= way.tile_n < SPREADS
    tiled = 1 <= way.tile_m <= min(problem.m, 16) and 1 <= way.tile_n <= min(problem.n, 16)
    return (
        (on_tensor_cores or tiled)
        and way.matrices >= 1
        and stagings(problem, way.matrices, way.width, way.pad)[-1].end <= MOST_SHARED_BYTES
    )


def stagings(problem: Problem, group: int, width: int, pad: int = MOST_ALIGNMENT) -> list[Staging]:
    found, offset = [], 0
    for matrix in problem.matrices:
        size = matrix.dtype.size
        # Columns a multiple of 64 bytes apart would meet in a few of the 32 banks.
        pitch = matrix.rows + (pad // size if matrix.rows * size % 64 == 0 and matrix.cols > 1 else 0)
        aligned = max(_width(problem, matrix, group, width), size)
        dense = pitch == matrix.ld == matrix.rows and matrix.stride == pitch * matrix.cols
        line = width if dense and problem.api != "pointer-array" and width > max(aligned, MOST_ALIGNMENT) else 0
        end = offset + (group if matrix.stride else 1) * matrix.cols * pitch * size
        if line:
            end += line + -end % MOST_ALIGNMENT
        found.append(Staging(min(aligned, MOST_ALIGNMENT), pitch, offset, end, line))
        offset = end + -end % max(width, MOST_ALIGNMENT)
    return found


def _width(problem: Problem, matrix: Matrix, group: int, width: int) -> int:
    """The widest word that is aligned, and never spans a gap between columns or matrices."""
    if problem.api == "pointer-array":
        return 0  # nothing is known of the pointers
    whole = matrix.rows * matrix.cols
    if matrix.ld != matrix.rows:
        lengths = [matrix.rows, matrix.ld, matrix.stride]
    else:
        lengths = [group * whole] if matrix.stride == whole else [whole, matrix.stride]
    return math.gcd(width, problem.align, *(length * matrix.dtype.size for length in lengths))


def instance(problem: Problem, way: Generated, linkage: str = 'extern "C"') -> Instance:
    """The same for every batch count. Only numbers and words of fixed tables go into it."""
    if not fits(problem, way):
        raise ValueError(f"{way.text} does not fit this problem")
    staged = stagings(problem, way.matrices, way.width, way.pad)
    indirect = str(problem.api == "pointer-array").lower()
    lines = [
        f"    using {letter} = small_gemm::Operand<small_gemm::{ELEMENTS[x.dtype.name]}, '{operation}', "
        f"{x.rows}, {x.cols}, {x.ld}, {x.stride}, {indirect}, {each.width}, {each.pitch}, {each.offset}"
        + (f", {each.line}>;" if each.line else ">;")
        for letter, operation, x, each in zip("ABC", f"{problem.layout}N", problem.matrices, staged, strict=True)
    ]
    largest = max(matrix.rows * matrix.cols * matrix.dtype.size for matrix in problem.matrices[:2])
    ahead = math.ceil(1024 * way.prefetch / largest / way.matrices) * way.matrices
    lines += [
        f"    static constexpr int m = {problem.m}, n = {problem.n}, k = {problem.k};",
        f"    static constexpr double alpha = {problem.alpha!r}, beta = {problem.beta!r};",
        f"    static constexpr int group = {way.matrices}, threads = {way.threads};",
        f"    static constexpr long long ahead = {ahead};",
        f"    static constexpr int tile_m = {way.tile_m}, tile_n = {way.tile_n};",
    ]
    body = "\n".join(lines)
    tile = f"{way.tile_m}x{way.tile_n}" if way.tile_m else f"mma{way.tile_n}"
    digest = hashlib.sha256(body.encode()).hexdigest()[:8]
    name = f"explorer_small_{problem.dtype}_m{problem.m}n{problem.n}k{problem.k}_t{tile}_g{way.matrices}_h{digest}"
    definition = (
        f"struct {name}_problem {{\n{body}\n}};\n\n"
        f"{linkage} __global__ void __launch_bounds__({way.threads}, {_least_blocks(problem, way, staged[-1].end)})\n"
        f"{name}(const void *a, const void *b, void *c, long long batch) {{\n"
        f"    small_gemm::run<{name}_problem>(a, b, c, batch);\n}}\n"
    )
    return Instance(name, definition, staged[-1].end)


def _least_blocks(problem: Problem, way: Generated, shared_bytes: int) -> int:
    """Left alone, the compiler takes so many registers to hoist loads that too few blocks share an SM."""
    on_tensor_cores = sum_registers(problem) // warps_a_matrix(way)
    sums = way.tile_m * way.tile_n * max(problem.matrices[0].dtype.size // 4, 1) or on_tensor_cores
    by_registers = _REGISTERS_AN_SM // (max(64, 32 + 3 * sums // 2) * way.threads)
    return max(min(by_registers, _SHARED_BYTES_AN_SM // (shared_bytes + 1024), _MOST_BLOCKS_AN_SM), 1)


def warps_a_matrix(way: Generated) -> int:
    """On the tensor cores."""
    return max(way.threads // 32 // way.matrices, 1)


def sum_registers(problem: Problem) -> int:
    """Of each lane, if one warp has a whole matrix on the tensor cores."""
    dtype = problem.matrices[0].dtype
    fragments = math.ceil(problem.m / (8 if dtype.is_complex else 16)) * math.ceil(problem.n / 8)
    return fragments * (4 if dtype.size == 2 else 8)


@cache
def template() -> str:
    return resources.files("explorer.candidates.small").joinpath("small_gemm.cuh").read_text(encoding="utf-8")
