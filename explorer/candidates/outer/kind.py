"""Which problems outer.cuh takes, and with which settings."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from explorer.candidates import templates
from explorer.candidates.kind import GENERATED, Kind
from explorer.candidates.pruner import Pruner
from explorer.candidates.rounding import round_up
from explorer.model.environment import Target
from explorer.model.problem import MAX_SIZE, Problem
from explorer.model.steps import BIAS, A, Arguments, B, C, Count, D, Given, LaunchStep, Program

MAX_K, MAX_REGISTERS, MAX_STATIC_BYTES = 32, 112, 48 << 10  # the registers are those for op(A)
MIN_M, MIN_N, MIN_RESULT = 16, 16, 1 << 18
MAX_TRIED = 16
_SIZES = ("m", "n", "lda", "ldb", "ldd", "stride_a", "stride_b", "stride_d")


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
        is_large = problem.m >= MIN_M and problem.n >= MIN_N and problem.matrices[2].elements >= MIN_RESULT
        if is_large and problem.k <= MAX_K and not pruner.is_at_ideal(1.1):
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
        if min(vars(candidate).values()) < 1 or problem.is_indirect or not templates.can_generate(problem):
            return False
        size = templates.sum_type(problem).size
        return (
            candidate.down * candidate.across <= 256
            and candidate.runs * _run(problem) * problem.k * size <= 4 * MAX_REGISTERS
            and candidate.columns * round_up(problem.k * size, 16) <= MAX_STATIC_BYTES
            and max(problem.m, problem.n, _blocks(problem, candidate).value) <= MAX_SIZE // 2
        )

    def program(self, target: Target, problem: Problem, candidate: Outer) -> Program:
        (a, b, d), (op_a, op_b), run = problem.matrices, tuple(problem.layout), _run(problem)
        members = templates.output_members(problem) | vars(candidate)
        members |= {"In": templates.element(a.dtype), "k": problem.k, "run": run}
        members |= {"a_is_along_k": op_a != "N", "a_conjugates": op_a == "C"}
        members |= {"b_is_along_k": op_b == "N", "b_conjugates": op_b == "C"}
        members["a_has_runs"] = op_a == "N" and templates.column_alignment(problem, a) >= run * a.dtype.size
        threads = candidate.down * candidate.across
        kernel = templates.kernel_source(
            f"outer_{problem.dtype}_k{problem.k}",
            "outer/outer.cuh",
            members,
            (threads, 1),
            ", ".join([templates.GEMM_PARAMETERS, *(f"long long {name}" for name in _SIZES)]),
        )
        sizes = (problem.m, problem.n, a.ld, b.ld, d.ld, a.stride, b.stride, d.stride)
        arguments: Arguments = (A, B, C, BIAS, D, Given.SCALARS, *map(Count, sizes))
        return Program((LaunchStep(kernel, (_blocks(problem, candidate),), threads, 0, arguments),))

    def label(self, problem: Problem, candidate: Outer) -> str:
        return f"outer-product kernel {_rows(problem, candidate)}×{candidate.columns}"


def _run(problem: Problem) -> int:
    d = problem.matrices[2]
    return templates.column_alignment(problem, d) // d.dtype.size


def _rows(problem: Problem, setting: Outer) -> int:
    return setting.down * setting.runs * _run(problem)


def _blocks(problem: Problem, setting: Outer) -> Count:
    return Count(problem.n, setting.columns, math.ceil(problem.m / _rows(problem, setting)) * problem.batch)


def _cost(target: Target, problem: Problem, setting: Outer) -> float:
    """Rate a setting by its idle lanes, its loads for each result, and whether its blocks fill the GPU."""
    blocks, threads = _blocks(problem, setting).value, setting.down * setting.across
    covered = blocks * _rows(problem, setting) * setting.columns * round_up(threads, 32) / threads
    loads = problem.k * setting.across / setting.columns + 1 / (setting.runs * _run(problem))
    starved = max(8 * target.sm_count * 128 / (blocks * threads), 1)
    return float(covered / problem.matrices[2].elements * (1 + loads / 4) * starved**0.5)
