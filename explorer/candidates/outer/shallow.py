"""Which problems shallow.cuh takes, and with which settings."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from explorer.candidates.kind import GENERATED, Kind
from explorer.candidates.outer.launch import MAX_STATIC_BYTES, blocks_of, can_launch, is_large, launch
from explorer.candidates.pruner import Pruner
from explorer.candidates.rounding import round_up
from explorer.model.environment import Target
from explorer.model.problem import Problem
from explorer.model.steps import Count, Program

MIN_K, MAX_K, MAX_REGISTERS = 12, 64, 128  # the registers are those for op(A)
MAX_WARPS, MAX_TRIED = 8, 16
ROWS = (8, 16, 32, 64)  # one mma has 16 real rows, or 8 complex ones
AMPERE = 80


@dataclass(frozen=True)
class Shallow:
    down: int  # warps along m
    across: int  # warps along n
    rows: int  # of one warp
    columns: int  # of one block

    @property
    def text(self) -> str:
        return f"shallow {self.down}x{self.across}/{self.rows}/{self.columns}"


class ShallowKind(Kind[Shallow]):
    name, category, settings = "shallow", GENERATED, Shallow

    def runs_on(self, target: Target) -> bool:
        return target.architecture >= AMPERE

    def search(self, pruner: Pruner) -> None:
        problem = pruner.problem
        if is_large(problem) and MIN_K <= problem.k <= MAX_K and not pruner.is_at_ideal(1.1):
            fitting = (each for each in self.choices(problem) if self.fits(problem, each))
            pruner.measure(sorted(dict.fromkeys(fitting), key=lambda x: _cost(pruner.target, problem, x))[:MAX_TRIED])

    def choices(self, problem: Problem) -> Iterator[Shallow]:
        for rows, most, warps, share in product(ROWS, (2, 4, 8), (4, 8), (1, 2)):
            needed = math.ceil(problem.m / rows)
            down = math.ceil(needed / math.ceil(needed / most))
            across = max(warps // down, 1)
            empty, one = (_shared_bytes(problem, Shallow(down, across, rows, columns)) for columns in (0, 8 * across))
            steps = min((MAX_STATIC_BYTES - empty) // (one - empty) // share, 32, math.ceil(problem.n / 8 / across))
            yield Shallow(down, across, rows, 8 * across * steps)

    def fits(self, problem: Problem, candidate: Shallow) -> bool:
        dtype = problem.matrices[0].dtype
        if min(vars(candidate).values()) < 1 or dtype.size < 4 or not can_launch(problem, _blocks(problem, candidate)):
            return False
        return (
            candidate.down * candidate.across <= MAX_WARPS
            and candidate.rows in (ROWS if dtype.is_complex else ROWS[1:])
            and candidate.columns % 8 == 0
            and _registers(problem, candidate) <= MAX_REGISTERS
            and _shared_bytes(problem, candidate) <= MAX_STATIC_BYTES
        )

    def program(self, target: Target, problem: Problem, candidate: Shallow) -> Program:
        threads = 32 * candidate.down * candidate.across
        return launch(problem, "shallow", vars(candidate), threads, _blocks(problem, candidate), AMPERE)

    def label(self, problem: Problem, candidate: Shallow) -> str:
        return f"shallow kernel {candidate.down * candidate.rows}×{candidate.columns}"


def _blocks(problem: Problem, setting: Shallow) -> Count:
    return blocks_of(problem, setting.down * setting.rows, setting.columns)


def _registers(problem: Problem, setting: Shallow) -> int:
    return setting.rows // 8 * math.ceil(problem.k / 4) * (4 if problem.matrices[0].dtype.is_complex else 2)


def _shared_bytes(problem: Problem, setting: Shallow) -> int:
    of_b = setting.columns * 4 * (round_up(problem.k, 4) // 4 | 1)
    return (of_b + setting.down * setting.across * 8 * (setting.rows + 2)) * problem.matrices[0].dtype.size


def _cost(target: Target, problem: Problem, setting: Shallow) -> float:
    """Rate a setting by its idle lanes, its loads for each result, and whether its blocks fill the GPU."""
    blocks, rows, warps = _blocks(problem, setting).value, setting.down * setting.rows, setting.down * setting.across
    loads = problem.k * (setting.across / setting.columns + 1 / rows + 0.5 / setting.rows)
    starved = max(16 * target.sm_count / (blocks * warps), 1)
    return float(blocks * rows * setting.columns / problem.matrices[2].elements * (1 + loads / 4) * starved**0.5)
