"""Which settings of the pipelined kernel to time: the best by a model of its waves, and then those near the leaders."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Literal, TypeVar

from explorer.candidates.pipelined.source import (
    HOPPER,
    MAX_COLUMNS,
    MAX_STAGES,
    ROWS_A_CONSUMER,
    Pipelined,
    converts,
    fits,
    image_bytes,
    registers,
    shared_bytes,
    sides,
    stages_output,
    tile_of,
    tiles_in,
)
from explorer.candidates.pruner import Pruner
from explorer.model.environment import Target
from explorer.model.problem import Problem

T = TypeVar("T", bound=Pipelined)

A_ROUND = 14  # they are compiled side by side
HOPELESS = 1.5  # of the leader's time, by the model or as measured
CLOCKS_A_US, BYTES_A_US, L2_BYTES_A_US = 1700, 4e6, 7e6  # of an H200; they only rank settings
KERNEL_US, FURTHER_KERNEL_US = 3.5, 2
# The waves that a split of k may fill, each with the fewest chunks that this may leave to a block.
WAVES = {1: 4, 2: 4, 3: 4, 8: 64}
MAX_STAGED_BYTES = 2048  # along k. Beside more, a 32-bit output's stores hardly count
OPERANDS: tuple[Literal["A", "B"], ...] = ("A", "B")


def search(pruner: Pruner, settings: type[T]) -> None:
    problem, target = pruner.problem, pruner.target
    costs = {each: estimate_us(target, problem, each) for each in choices(target, problem, settings)}
    ranked = sorted(costs, key=costs.__getitem__)
    if not ranked or costs[ranked[0]] > HOPELESS * pruner.leader_us:
        return
    pruner.measure(spread(ranked, A_ROUND))
    leaders = pruner.ranked(settings)[:2]
    if leaders and pruner.times[leaders[0]] <= HOPELESS * pruner.leader_us:
        alike = [x for x in ranked if x not in pruner.times and _family(x) in map(_family, leaders)]
        finest = replace(leaders[0], splits=_splits(target, problem, replace(leaders[0], splits=1))[-1])
        pruner.measure([*alike[: A_ROUND // 2], finest])


def _family(setting: Pipelined) -> tuple[object, ...]:
    return setting.x, setting.consumers, setting.packs, setting.blocks, setting.stages_output


def spread(ranked: list[T], count: int) -> list[T]:
    """Choose settings of several families, since the model tells those apart the worst."""
    seen: dict[tuple[object, ...], int] = {}
    places = {}
    for place, each in enumerate(ranked):
        seen[_family(each)] = seen.get(_family(each), 0) + 1
        places[each] = (place + 1) * seen[_family(each)]
    return sorted(ranked, key=places.__getitem__)[:count]


def choices(target: Target, problem: Problem, settings: type[T]) -> Iterator[T]:
    """Yield the settings that fit, each with as many stages as the shared memory holds."""
    dtype = problem.matrices[0].dtype
    for x, consumers, blocks, packs in product(OPERANDS, (1, 2, 3, 4), (1, 2), (False, True)):
        first = settings(x, consumers, 8, 2, 1, packs, blocks)
        of_x, of_y = sides(problem, first)
        is_oversized = ROWS_A_CONSUMER * (consumers - 1) >= of_x.size
        if is_oversized or (packs and target.architecture < HOPPER):
            continue
        for columns in _widths(of_y.size * (1 + dtype.is_complex)):
            whole = replace(first, columns=columns)
            if not registers(problem, whole, can_resize=target.architecture == HOPPER):
                break
            for splits, is_staged in product(_splits(target, problem, whole), (False, True)):
                if is_staged and (splits > 1 or dtype.size == 2 or problem.k * dtype.size > MAX_STAGED_BYTES):
                    continue
                setting = replace(whole, splits=splits, stages_output=is_staged)
                two, three = (shared_bytes(problem, replace(setting, stages=stages)) for stages in (2, 3))
                room = (target.shared_bytes + 1024) // blocks - 1024
                setting = replace(setting, stages=min(2 + (room - two) // (three - two), MAX_STAGES))
                if fits(problem, setting):
                    yield setting


def _widths(columns: int) -> list[int]:
    """Return the narrowest tile for each number of tiles. A wide Y gets none below 64 columns."""
    widths = {8 * math.ceil(columns / math.ceil(columns / most) / 8) for most in range(16, MAX_COLUMNS + 1, 16)}
    return sorted(each for each in widths if each >= min(64, columns / 4))


def _splits(target: Target, problem: Problem, setting: Pipelined) -> list[int]:
    """Return no split, and those that fill whole waves."""
    chunks = problem.k // tile_of(problem, setting)[2]
    at_once, tiles = target.sm_count * setting.blocks, tiles_in(problem, setting)
    return sorted({1, *(max(min(waves * at_once // tiles, chunks // least), 1) for waves, least in WAVES.items())})


def estimate_us(target: Target, problem: Problem, setting: Pipelined) -> float:
    (rows, columns, depth), (x, y) = tile_of(problem, setting), sides(problem, setting)
    size, width, consumers = x.matrix.dtype.size, setting.columns, setting.consumers
    image, tiles = image_bytes(y, width), tiles_in(problem, setting)

    # A chunk takes the clocks of the busiest part: the tensor cores, shared memory, a consumer or the producer.
    multiply = max(width, 32) * (2 if size == 2 else 6)
    narrow = 0 if setting.packs else 16 // y.align - 1
    memory = consumers * (multiply / 2 + (200 if x.align < 4 else 130)) + image / 128 + narrow * width / 2
    consumer = multiply + (220 if size == 2 else 330 + width)
    producer = 100 + 60 * consumers + (0 if setting.packs else width * ((5 if converts(y) else 1) + narrow / 2))
    chunk = max(setting.blocks * max(consumers * multiply, memory), consumer, producer)
    # Whatever the producer loads gets in the others' way, and two stages hide little of it.
    chunk = (0.9 * chunk + 0.35 * producer + 30 * consumers) * (1.15 if setting.stages == 2 else 1)
    epilogue = 600 + (4 if stages_output(problem, setting) else 7) * width * consumers
    chunks = math.ceil(math.ceil(problem.k / depth) / setting.splits)
    waves = math.ceil(tiles / (target.sm_count * setting.blocks))
    busy_us = waves * (chunks * chunk + epilogue) / CLOCKS_A_US

    through_l2 = tiles * chunks * (128 * min(rows, x.size) + (image if setting.packs else 128 * columns))
    filled = min(tiles / (waves * target.sm_count * setting.blocks) * 1.3, 1)
    moving_us = max(problem.bytes / BYTES_A_US, through_l2 / L2_BYTES_A_US) / filled
    us = KERNEL_US + max(busy_us, moving_us) + 0.2 * min(busy_us, moving_us)
    if setting.packs:
        us += FURTHER_KERNEL_US + y.matrix.elements * size * 2.5 / BYTES_A_US
    if setting.splits > 1:
        us += FURTHER_KERNEL_US + problem.matrices[2].elements * max(size, 4) * setting.splits * 2 / L2_BYTES_A_US
    return us
