"""Which problems outer.cuh takes, and with which settings."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from explorer.candidates import templates
from explorer.candidates.kind import GENERATED, Kind
from explorer.candidates.outer.launch import MAX_STATIC_BYTES, blocks_of, can_launch, is_large, launch
from explorer.candidates.pruner import Pruner
from explorer.candidates.rounding import round_up
from explorer.model.environment import Target
from explorer.model.problem import Problem
from explorer.model.steps import Count, Program

MAX_K, MAX_REGISTERS = 32, 112  # the registers are those for op(A)
MAX_TRIED = 16


@dataclass(frozen=True)
class Outer:
    down: int  # threads along m
    across: int  # threads along n
    runs: int  # of rows that a thread has. Each is an aligned word of D
    columns: int  # of one block

    @property
    def text(self) -> str:
        return f"outer {self.down}x{self.across}/{self.runs}/{self.columns}"


class OuterKind(Kind[Outer]):
    name, category, settings = "outer", GENERATED, Outer

    def search(self, pruner: Pruner) -> None:
        problem = pruner.problem
        if is_large(problem) and problem.k <= MAX_K and not pruner.is_at_ideal(1.1):
            fitting = (each for each in self.choices(problem) if self.fits(problem, each))
            pruner.measure(sorted(dict.fromkeys(fitting), key=lambda x: _cost(pruner.target, problem, x))[:MAX_TRIED])

    def choices(self, problem: Problem) -> Iterator[Outer]:
        for runs, most, threads, steps in product((1, 2, 4), (32, 64, 128, 256), (128, 256), (16, 32, 64)):
            needed = math.ceil(problem.m / _run(problem) / runs)
            down = math.ceil(needed / math.ceil(needed / most))
            down = down if down == needed else round_up(down, 8)
            across = max(threads // down, 1)
            yield Outer(down, across, runs, min(steps * across, round_up(problem.n, across)))

    def fits(self, problem: Problem, candidate: Outer) -> bool:
        if min(vars(candidate).values()) < 1 or not can_launch(problem, _blocks(problem, candidate)):
            return False
        size = templates.sum_type(problem).size
        return (
            candidate.down * candidate.across <= 256
            and candidate.runs * _run(problem) * problem.k * size <= 4 * MAX_REGISTERS
            and candidate.columns * round_up(problem.k * size, 16) <= MAX_STATIC_BYTES
        )

    def program(self, target: Target, problem: Problem, candidate: Outer) -> Program:
        a, run = problem.matrices[0], _run(problem)
        has_runs = problem.layout[0] == "N" and templates.column_alignment(problem, a) >= run * a.dtype.size
        members = vars(candidate) | {"run": run, "a_has_runs": has_runs}
        return launch(problem, "outer", members, candidate.down * candidate.across, _blocks(problem, candidate))

    def label(self, problem: Problem, candidate: Outer) -> str:
        return f"outer-product kernel {_rows(problem, candidate)}×{candidate.columns}"


def _run(problem: Problem) -> int:
    d = problem.matrices[2]
    return templates.column_alignment(problem, d) // d.dtype.size


def _rows(problem: Problem, setting: Outer) -> int:
    return setting.down * setting.runs * _run(problem)


def _blocks(problem: Problem, setting: Outer) -> Count:
    return blocks_of(problem, _rows(problem, setting), setting.columns)


def _cost(target: Target, problem: Problem, setting: Outer) -> float:
    """Rate a setting by its idle lanes, its loads for each result, and whether its blocks fill the GPU."""
    blocks, threads = _blocks(problem, setting).value, setting.down * setting.across
    covered = blocks * _rows(problem, setting) * setting.columns * round_up(threads, 32) / threads
    loads = problem.k * setting.across / setting.columns + 1 / (setting.runs * _run(problem))
    starved = max(8 * target.sm_count * 128 / (blocks * threads), 1)
    return float(covered / problem.matrices[2].elements * (1 + loads / 4) * starved**0.5)
