"""The settings of a generated kernel that are worth compiling, by a model of shared memory and arithmetic."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import product

from explorer.codegen.source import MOST_ALIGNMENT, fits, stagings
from explorer.model.algo import Generated
from explorer.model.problem import Problem

BLOCK_BYTES = 18 << 10  # about a dozen such blocks share an SM
TILES_TRIED = 10
PREFETCH_KIB = (0, 1024, 4096)
MOST_SUM_BYTES = 256  # of a thread's registers
LEAST_THREADS, MOST_THREADS = 64, 256
_BANKS = 32


def first_settings(problem: Problem) -> list[Generated]:
    """The likeliest tiles, each with blocks of a middling size."""
    sum_bytes = max(problem.matrices[0].dtype.size, 4)
    tiles = [
        (rows, cols)
        for rows, cols in product(_lengths(problem.m), _lengths(problem.n))
        if rows * cols * sum_bytes <= MOST_SUM_BYTES
    ]
    ranked = sorted(tiles, key=lambda tile: _clocks(problem, tile))[:TILES_TRIED]
    if problem.dtype in ("f16", "bf16") and problem.m * problem.n >= 36:
        ranked = [(0, 0), (0, 1), (0, 3), *ranked[: TILES_TRIED - 3]]
    return _fitting(problem, (_sized(problem, tile, BLOCK_BYTES) for tile in ranked))


def other_blocks(problem: Problem, way: Generated) -> list[Generated]:
    """The same tile with fewer or more matrices a block."""
    sizes = (BLOCK_BYTES // 4, BLOCK_BYTES // 2, 2 * BLOCK_BYTES)
    sized = [_sized(problem, (way.tile_m, way.tile_n), size) for size in sizes]
    return _fitting(problem, [each._replace(pad=way.pad, prefetch=way.prefetch) for each in sized])


def other_staging(problem: Problem, way: Generated) -> list[Generated]:
    """The same block with its operands prefetched, or padded otherwise."""
    is_padded = any(
        x.pitch != matrix.rows for x, matrix in zip(stagings(problem, 1, way.width), problem.matrices, strict=True)
    )
    pads = (0, 16, 32) if is_padded else (way.pad,)
    return _fitting(problem, [way._replace(pad=pad, prefetch=kib) for pad in pads for kib in PREFETCH_KIB])


def other_threads(problem: Problem, way: Generated) -> list[Generated]:
    """The same block with fewer or more threads, or narrower loads, which also let it hold half the matrices."""
    half = way._replace(threads=math.ceil(way.threads / 64) * 32)
    narrow = way._replace(matrices=math.ceil(way.matrices / 2), width=8)
    return _fitting(problem, [half, way._replace(threads=min(2 * way.threads, 512)), narrow])


def _fitting(problem: Problem, ways: Iterable[Generated]) -> list[Generated]:
    return [way for way in dict.fromkeys(ways) if fits(problem, way)]


def _lengths(size: int) -> list[int]:
    """The least tile for each number of tiles."""
    return sorted({length for count in range(1, size + 1) if (length := math.ceil(size / count)) <= 8})


def _threads_a_matrix(problem: Problem, tile: tuple[int, int]) -> int:
    return math.ceil(problem.m / tile[0]) * math.ceil(problem.n / tile[1]) if tile[0] else 32


def _sized(problem: Problem, tile: tuple[int, int], block_bytes: int) -> Generated:
    """The group near that size which allows wide loads and leaves the fewest lanes idle."""
    each, lanes = stagings(problem, 1, MOST_ALIGNMENT)[-1].end, _threads_a_matrix(problem, tile)
    unit = MOST_ALIGNMENT // math.gcd(MOST_ALIGNMENT, *(x.rows * x.cols * x.dtype.size for x in problem.matrices))
    while unit > 1 and unit * each > 1.5 * block_bytes:
        unit //= 2
    units = block_bytes / each / unit
    groups = [unit * count for count in range(max(round(0.75 * units), 1), max(round(1.25 * units), 1) + 1)]
    group = min(
        groups,
        key=lambda x: (round(math.ceil(x * lanes / 32) * 32 / (x * lanes), 1), x % 32 > 0, abs(x - units * unit)),
    )
    warps = math.ceil(group * lanes / 32)
    rounds = math.ceil(warps * 32 / MOST_THREADS)
    return Generated(group, *tile, max(math.ceil(warps / rounds) * 32, LEAST_THREADS), MOST_ALIGNMENT)


def _clocks(problem: Problem, tile: tuple[int, int]) -> float:
    """Of one SM for one matrix, bank conflicts included."""
    dtype, lanes = problem.matrices[0].dtype, _threads_a_matrix(problem, tile)
    down = math.ceil(problem.m / tile[0])
    places = [(lane // lanes, lane % down, lane % lanes // down) for lane in range(32)]  # matrix, row, column
    passes = []
    for number, (matrix, staging) in enumerate(
        zip(problem.matrices, stagings(problem, 1, MOST_ALIGNMENT), strict=True)
    ):
        row_step, col_step = (1, staging.pitch) if f"{problem.layout}N"[number] == "N" else (staging.pitch, 1)
        whole = matrix.cols * staging.pitch * (matrix.stride > 0)
        elements = (
            x * whole + row * row_step * (number != 1) + col * col_step * (number != 0) for x, row, col in places
        )
        passes.append(_passes(elements, matrix.dtype.size))
    shared = problem.k * (tile[0] * passes[0] + tile[1] * passes[1]) + tile[0] * tile[1] * passes[2]
    multiplies = problem.k * tile[0] * tile[1] * (4 if dtype.is_complex else 1)
    issue = (
        multiplies * (2 if dtype.precision > 24 else 1) + problem.k * sum(tile) * (2 if dtype.size == 2 else 1)
    ) / 4
    # A block with few warps cannot hide the wait for its own shared memory.
    latency = 1 + 0.3 * min(stagings(problem, 1, MOST_ALIGNMENT)[-1].end / lanes / 400, 3)
    return lanes / 32 * (max(shared, issue) + 0.3 * min(shared, issue)) * latency


def _passes(elements: Iterable[int], size: int) -> int:
    """That a warp needs to read these elements: the most distinct words in any one bank."""
    words = {word for element in elements for word in range(element * size // 4, (element * size + size - 1) // 4 + 1)}
    return max(max(Counter(word % _BANKS for word in words).values()), size // 8)
