"""The settings of a generated kernel that are worth compiling, by a model of shared memory and arithmetic."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import product

from explorer.candidates.banks import passes_for
from explorer.candidates.small.source import SPREADS, Small, fits, stagings, sum_registers, warps_a_matrix
from explorer.model.problem import MAX_ALIGNMENT, Problem

BLOCK_BYTES = 12 << 10  # 16 such blocks share an SM
TILES_TRIED, TILES_BESIDE_WARPS = 10, 6
MIN_AREA_FOR_WARPS = 36
PREFETCH_KIB = (0, 1024, 4096)
MAX_SUM_BYTES = 256  # of a thread's registers
MAX_SUM_REGISTERS = 48  # of a lane on the tensor cores
MIN_THREADS, MAX_THREADS = 64, 256


def first_settings(problem: Problem) -> list[Small]:
    """Return the likeliest tiles and the tensor cores, each with blocks of a middling size."""
    sum_bytes = max(problem.matrices[0].dtype.size, 4)
    tiles = [
        (rows, cols)
        for rows, cols in product(_lengths(problem.m), _lengths(problem.n))
        if rows * cols * sum_bytes <= MAX_SUM_BYTES
    ]
    tiled = [
        _sized(problem, Small(1, 0, tile), _threads_a_matrix(problem, tile), BLOCK_BYTES)
        for tile in sorted(tiles, key=lambda tile: _clocks(problem, tile))[:TILES_TRIED]
    ]
    if problem.m * problem.n < MIN_AREA_FOR_WARPS:
        return _fitting(problem, tiled)
    by_warps = [
        _sized(problem, Small(1, 0, None, spread, pad=32), 32 * parts, BLOCK_BYTES)
        for parts in _splits(problem)
        for spread in (0, 1, 3)
    ]
    return _fitting(problem, [*by_warps, *tiled[:TILES_BESIDE_WARPS]])


def other_blocks(problem: Problem, setting: Small) -> list[Small]:
    """Return the same tile with fewer or more matrices a block."""
    lanes = _threads_a_matrix(problem, setting.tile) if setting.tile else 32 * warps_a_matrix(setting)
    sizes = (BLOCK_BYTES // 2, 3 * BLOCK_BYTES // 2, 2 * BLOCK_BYTES, 3 * BLOCK_BYTES)
    return _fitting(problem, (_sized(problem, setting, lanes, size) for size in sizes))


def other_banks(problem: Problem, setting: Small) -> list[Small]:
    """Return the same block padded otherwise, or with its lanes spread otherwise over the tensor cores."""
    is_padded = any(
        x.pitch != matrix.rows for x, matrix in zip(stagings(problem, 1, setting.width), problem.matrices, strict=True)
    )
    pads = (0, 16, 32) if is_padded else (setting.pad,)
    spreads = (0,) if setting.tile else (0, 1, 5, 7) if is_padded else range(SPREADS)
    return _fitting(problem, (replace(setting, pad=pad, spread=spread) for pad, spread in product(pads, spreads)))


def other_loads(problem: Problem, setting: Small) -> list[Small]:
    """Return the same block with its operands prefetched, packed regardless of lines, or with other threads."""
    threads = (math.ceil(setting.threads / 64) * 32, min(2 * setting.threads, 512))
    settings = [replace(setting, prefetch=kib) for kib in PREFETCH_KIB] + [
        replace(setting, threads=count) for count in threads
    ]
    return _fitting(problem, [*settings, replace(setting, width=MAX_ALIGNMENT)])


def _fitting(problem: Problem, settings: Iterable[Small]) -> list[Small]:
    return [setting for setting in dict.fromkeys(settings) if fits(problem, setting)]


def _lengths(size: int) -> list[int]:
    """Return the smallest tile length for each number of tiles along a side."""
    return sorted({length for count in range(1, size + 1) if (length := math.ceil(size / count)) <= 8})


def _threads_a_matrix(problem: Problem, tile: tuple[int, int]) -> int:
    return math.ceil(problem.m / tile[0]) * math.ceil(problem.n / tile[1])


def _splits(problem: Problem) -> list[int]:
    """Return the two smallest counts of warps that share a matrix evenly and have registers for its sums."""
    across = math.ceil(problem.n / 8)
    counts = [count for count in (1, 2, 3) if across % count == 0 or across > 4] + [4, 6, 8] * (problem.m > 16)
    return [count for count in counts if sum_registers(problem) <= count * MAX_SUM_REGISTERS][:2]


def _sized(problem: Problem, setting: Small, lanes: int, block_bytes: int) -> Small:
    """Return the setting with the group near that size which idles the fewest lanes, at `lanes` a matrix."""
    wanted = block_bytes / stagings(problem, 1, MAX_ALIGNMENT)[-1].end
    group = min(
        range(max(round(0.75 * wanted), 1), max(round(1.25 * wanted), 1) + 1),
        key=lambda x: (round(-x * lanes % 32 / (x * lanes), 1), x % 32 > 0, x % 4 > 0, abs(x - wanted)),
    )
    warps = math.ceil(group * lanes / 32)
    if setting.tile or lanes == 32:
        warps = math.ceil(warps / math.ceil(warps * 32 / MAX_THREADS))
    return replace(setting, matrices=group, threads=max(32 * warps, MIN_THREADS if setting.tile else 32))


def _clocks(problem: Problem, tile: tuple[int, int]) -> float:
    """Estimate the clocks that one SM needs for one matrix, bank conflicts included."""
    dtype, lanes = problem.matrices[0].dtype, _threads_a_matrix(problem, tile)
    down = math.ceil(problem.m / tile[0])
    places = [(lane // lanes, lane % down, lane % lanes // down) for lane in range(32)]  # matrix, row, column
    passes = []
    for number, (matrix, staging) in enumerate(zip(problem.matrices, stagings(problem, 1, MAX_ALIGNMENT), strict=True)):
        row_step, col_step = (1, staging.pitch) if f"{problem.layout}N"[number] == "N" else (staging.pitch, 1)
        whole = matrix.cols * staging.pitch * (matrix.stride > 0)
        elements = (
            x * whole + row * row_step * (number != 1) + col * col_step * (number != 0) for x, row, col in places
        )
        passes.append(passes_for(elements, matrix.dtype.size))
    shared = problem.k * (tile[0] * passes[0] + tile[1] * passes[1]) + tile[0] * tile[1] * passes[2]
    multiplies = problem.k * tile[0] * tile[1] * (4 if dtype.is_complex else 1)
    issue = (
        multiplies * (2 if dtype.precision > 24 else 1) + problem.k * sum(tile) * (2 if dtype.size == 2 else 1)
    ) / 4
    # A block with few warps cannot hide the wait for its own shared memory.
    latency = 1 + 0.3 * min(stagings(problem, 1, MAX_ALIGNMENT)[-1].end / lanes / 400, 3)
    return lanes / 32 * (max(shared, issue) + 0.3 * min(shared, issue)) * latency
