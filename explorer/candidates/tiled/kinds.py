"""Tall, deep and medium problems, and the settings that may suit each."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TypeVar

from explorer.candidates.kind import GENERATED, Kind
from explorer.candidates.pruner import Pruner
from explorer.candidates.rounding import round_up
from explorer.candidates.templates import can_generate
from explorer.candidates.tiled.search import search
from explorer.candidates.tiled.source import Tiled, fits, program
from explorer.model.environment import Target
from explorer.model.problem import Problem
from explorer.model.steps import Program

T = TypeVar("T", bound=Tiled)

MAX_SMALL_SIDE, MIN_LONG_SIDE, FEW = 128, 8192, 16
MIN_TALL = 64  # of each matrix in a batch
MIN_DEPTH, MIN_DEPTH_IN_F32 = 2048, 512
MIN_MEDIUM, MAX_MEDIUM, MAX_MEDIUM_DEPTH, MIN_MEDIUM_BATCH = 33, 160, 2048, 32


@dataclass(frozen=True)
class Tall(Tiled):
    pass


@dataclass(frozen=True)
class Deep(Tiled):
    pass


@dataclass(frozen=True)
class Medium(Tiled):
    pass


class _TiledKind(Kind[T]):
    category = GENERATED

    @abstractmethod
    def choices(self, problem: Problem, sm_count: int) -> Iterator[T]:
        """Yield settings to consider, which need not fit. A problem of another kind gets none."""

    def is_favourite(self, problem: Problem, setting: Tiled) -> bool:
        """Return whether it is measured first, whatever the model says."""
        return False

    def search(self, pruner: Pruner) -> None:
        if can_generate(problem := pruner.problem):
            choices = self.choices(problem, pruner.target.sm_count)
            search(pruner, choices, partial(self.is_favourite, problem))

    def fits(self, problem: Problem, candidate: T) -> bool:
        return fits(problem, candidate)

    def program(self, target: Target, problem: Problem, candidate: T) -> Program:
        return program(target, problem, candidate)

    def label(self, problem: Problem, candidate: T) -> str:
        parts = f", k in {candidate.splits} parts" if candidate.splits > 1 else ""
        return f"{self.name} kernel {candidate.tile[0]}×{candidate.tile[1]}{parts}"


class TallKind(_TiledKind[Tall]):
    """Very many rows or columns, in one matrix or a batch, times a small one. A block takes some, and all of k."""

    name, settings = "tall", Tall

    def choices(self, problem: Problem, sm_count: int) -> Iterator[Tall]:
        short, long = sorted((problem.m, problem.n))
        if long < MIN_TALL or long * problem.batch < MIN_LONG_SIDE or max(short, problem.k) > MAX_SMALL_SIDE:
            return
        a_line = (short + problem.k) * problem.matrices[0].dtype.size
        on_threads = product((128, 256), (1, 2, 4, 8), (1, 2, 4, 8, 16), [False])
        on_warps = product((2, 4, 8), (1, 2, 4), (8, 16, 32, 64, 128), [True])
        for workers, parts, each, on_tensor_cores in (*on_threads, *on_warps):
            along = workers // parts
            if not along or parts > math.ceil(short / (16 if on_tensor_cores else 2)) or along * each >= 2 * long:
                continue
            length = _even_share(long, along * each) if problem.batch > 1 else along * each
            if 4 << 10 <= length * a_line <= 96 << 10:
                if problem.n == long:
                    yield Tall((short, length, problem.k), (parts, along, 1), on_tensor_cores)
                else:
                    yield Tall((length, short, problem.k), (along, parts, 1), on_tensor_cores)


class DeepKind(_TiledKind[Deep]):
    """A small result from a long k, which all the blocks share. A second kernel adds their sums in a fixed order."""

    name, settings = "deep", Deep

    def choices(self, problem: Problem, sm_count: int) -> Iterator[Deep]:
        short, long = sorted((problem.m, problem.n))
        tiles: list[tuple[int, int]] = []
        if problem.k >= MIN_DEPTH and (long <= MAX_SMALL_SIDE or (short <= FEW and problem.layout != "TN")):
            tiles = [(MAX_SMALL_SIDE, MAX_SMALL_SIDE)]
        elif problem.k >= MIN_DEPTH_IN_F32 and problem.ceiling == "f32" and problem.batch == 1:
            # The library leaves the f64 tensor cores idle, and often SMs too.
            tiles = [(32, 64), (64, 64), (128, 64)]
        for m, n in tiles:
            yield from self._with_tile(problem, min(m, problem.m), min(n, problem.n), sm_count)

    def _with_tile(self, problem: Problem, m: int, n: int, sm_count: int) -> Iterator[Deep]:
        tiles = math.ceil(problem.m / m) * math.ceil(problem.n / n) * problem.batch
        if tiles > 2 * sm_count:
            return
        a_step = (m + n) * problem.matrices[0].dtype.size
        on_threads = product([256], _counts(m, (4, 8)), _counts(n, (4, 8)), [False])
        on_warps = product((4, 8), _counts(m, (16, 32, 64)), _counts(n, (16, 32, 64)), [True])
        rings = ((8 << 10, 4, 4), (16 << 10, 3, 2), (16 << 10, 3, 4), (24 << 10, 4, 2), (32 << 10, 3, 1))
        for (workers, down, across, on_tensor_cores), (chunk_bytes, stages, per_sm) in product(
            (*on_threads, *on_warps), rings
        ):
            if lanes := workers // (down * across):
                unit = math.lcm(lanes * (8 if on_tensor_cores else 1), 8)
                wanted = min(chunk_bytes / a_step, problem.k * tiles / (per_sm * sm_count))
                depth = min(max(round(wanted / unit), 1) * unit, problem.k)
                splits = min(max(per_sm * sm_count // tiles, 1), math.ceil(problem.k / depth))
                yield Deep((m, n, depth), (down, across, lanes), on_tensor_cores, stages, splits)


class MediumKind(_TiledKind[Medium]):
    """A batch of matrices too large to lie whole in shared memory, several at a time. A block takes one, or half."""

    name, settings = "medium", Medium

    def is_favourite(self, problem: Problem, setting: Tiled) -> bool:
        """Favour a few warps that have all of k. In 16 bits the instruction count binds, and they issue the fewest."""
        max_warps = 4 if setting.tile[1] == problem.n else 2
        return problem.matrices[0].dtype.size == 2 and setting.stages == 1 and setting.threads <= 32 * max_warps

    def choices(self, problem: Problem, sm_count: int) -> Iterator[Medium]:
        sizes = (problem.m, problem.n, problem.k)
        is_medium = max(sizes) >= MIN_MEDIUM or problem.epilogue != "none"
        if problem.batch < MIN_MEDIUM_BATCH or not is_medium or max(problem.m, problem.n) > MAX_MEDIUM:
            return
        if problem.k > MAX_MEDIUM:
            yield from self._long(problem) if problem.k <= MAX_MEDIUM_DEPTH else ()
            return
        m, size = problem.m, problem.matrices[0].dtype.size
        rings = [
            (problem.k, 1),
            *(
                (depth, stages)
                for depth, stages in ((64 // size, 4), (128 // size, 3), (128 // size, 2))
                if depth < problem.k
            ),
        ]
        for n, (depth, stages) in product({problem.n, min(8 * math.ceil(problem.n / 16), problem.n)}, rings):
            for down, across in product(_counts(m, (16, 32, 48, 64, 128)), _counts(n, (16, 24, 32, 40, 56, 64))):
                if min(2, math.ceil(m * n / 1024)) <= down * across <= 16:
                    yield Medium((m, n, depth), (down, across, 1), True, stages)
            for down, across in product(_counts(m, (4, 6, 8)), _counts(n, (4, 6, 8))) if size == 4 else ():
                yield Medium((m, n, depth), (down, across, 1), False, stages)

    def _long(self, problem: Problem) -> Iterator[Medium]:
        """Yield settings for a longer k, which several warps may share."""
        m, n, size = problem.m, problem.n, problem.matrices[0].dtype.size
        rings = [(problem.k, 1), *((line // size, 3) for line in (128, 256, 512) if line // size < problem.k)]
        for down, across, lanes, (depth, stages) in product(
            _counts(m, (16, 32, 64)), _counts(n, (16, 32, 64)), (1, 2, 4, 8), rings
        ):
            if 2 <= down * across * lanes <= 16:
                yield Medium((m, n, depth), (down, across, lanes), True, stages)


def _even_share(side: int, most: int) -> int:
    """Return the length of equal tiles, in whole words, that cover a side with as few as tiles of `most` would."""
    return min(round_up(math.ceil(side / math.ceil(side / most)), 8), side)


def _counts(side: int, shares: tuple[int, ...]) -> list[int]:
    """Return the counts of workers along a side that give each at most one of these shares of it."""
    return sorted({math.ceil(side / share) for share in shares})
