"""A model of tiles and waves. It only has to put the tiles that are worth measuring near the front."""

import math
from typing import NamedTuple

from explorer.model.problem import Problem

SPLITS = (2, 3, 4, 6, 8, 12, 16, 32)
MIN_K_A_SPLIT = 128

# In clocks of one SM. Rough figures for Hopper's tensor cores; only their ratios matter.
_MULTIPLY_ADDS_A_CLOCK = {1: 4096, 2: 2048}  # by the size of an element; others run on the FMA units
_BYTES_A_CLOCK = 40  # from the L2 to one SM
_CLOCKS_A_WAVE = 300
_CLOCKS_TO_REDUCE = 2500  # a split's second kernel


class Tiling(NamedTuple):
    tiles: int  # blocks of work, splits included
    waves: int
    tile_efficiency: float  # the share of the tiles' area that lies inside C
    wave_efficiency: float  # the share of the waves' places that hold a tile


def tiling(problem: Problem, tile: tuple[int, int], sm_count: int, split: int = 1) -> Tiling:
    """Count the tiles and waves of a GEMM, with one block on each SM."""
    across, down = math.ceil(problem.m / tile[0]), math.ceil(problem.n / tile[1])
    tiles = across * down * problem.batch * split
    waves = math.ceil(tiles / sm_count)
    return Tiling(tiles, waves, problem.m * problem.n / (across * tile[0] * down * tile[1]), tiles / (waves * sm_count))


def cost(problem: Problem, tile: tuple[int, int], sm_count: int, split: int = 1) -> float:
    """Estimate the clocks until the last wave ends."""
    size, (rows, cols) = problem.matrices[0].dtype.size, tile
    arithmetic = rows * cols / _MULTIPLY_ADDS_A_CLOCK.get(size, 128)
    loads = (min(rows, problem.m) + min(cols, problem.n)) * size / _BYTES_A_CLOCK
    main_loop = (max(arithmetic, loads) + 0.2 * min(arithmetic, loads)) * problem.k / split
    store = rows * cols * size / _BYTES_A_CLOCK
    waves = tiling(problem, tile, sm_count, split).waves
    return waves * (main_loop + store + _CLOCKS_A_WAVE) + _CLOCKS_TO_REDUCE * (split > 1)


def useful_splits(problem: Problem, tile: tuple[int, int], sm_count: int) -> list[int]:
    """Return the splits of k that put idle SMs to work without making more than a few waves."""
    tiles = tiling(problem, tile, sm_count).tiles
    return [split for split in SPLITS if tiles * split <= 4 * sm_count and problem.k >= MIN_K_A_SPLIT * split]
