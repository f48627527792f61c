"""Which problems columns.cuh takes, and with which settings."""

import math
from dataclasses import dataclass
from itertools import product

from explorer.candidates import templates
from explorer.candidates.kind import GENERATED, Kind
from explorer.candidates.pruner import Pruner
from explorer.model.environment import Target
from explorer.model.problem import CHUNK, MAX_ALIGNMENT, Problem
from explorer.model.steps import BIAS, A, B, C, Count, D, Given, LaunchStep, Program

MAX_N, MAX_COLUMNS, MAX_SUM_BYTES, MIN_LINE_BYTES = 64, 16, 256, 512
MAX_TRIED = 16


@dataclass(frozen=True)
class Columns:
    rows: int  # of one block
    threads: int
    on_tensor_cores: bool = False
    columns: int = MAX_COLUMNS  # the most of one block

    @property
    def text(self) -> str:
        return f"columns {self.rows}x{self.columns}/{self.threads}/{'mma' if self.on_tensor_cores else 'fma'}"


class ColumnsKind(Kind[Columns]):
    name, category, settings = "columns", GENERATED, Columns

    def search(self, pruner: Pruner) -> None:
        problem, sm_count = pruner.problem, pruner.target.sm_count
        line = problem.k * problem.matrices[0].dtype.size
        if line < MIN_LINE_BYTES or pruner.is_at_ideal():
            return
        by_warps = [Columns(rows, threads, True) for rows, threads in product((8, 16), (128, 256, 512, 1024))]
        # Several blocks read the same rows only where the result is too small to fill the GPU otherwise.
        is_small = problem.m * problem.n * problem.batch <= 128 * sm_count
        if problem.n > MAX_COLUMNS and not is_small:
            return
        widths = [MAX_COLUMNS, *(width for width in (2, 4, 8) if is_small and width < problem.n)]
        by_threads = [
            Columns(rows, threads, False, width)
            for rows, threads, width in product((1, 2, 4, 8), (32, 64, 128, 256, 512), widths)
        ]

        def cost(each: Columns) -> float:
            """Rate a setting. A thread should have about six loads, and every SM a block."""
            groups = math.ceil(problem.n / each.columns)
            loads, blocks = each.rows * line / (16 * each.threads), problem.m * problem.batch / each.rows * groups
            rereads = 0 if each.on_tensor_cores else problem.n / each.rows + groups - 1
            return abs(math.log2(loads / 6)) + 2 * max(math.log2(0.9 * sm_count / blocks), 0) + rereads / 2

        useful = (each for each in (*by_warps, *by_threads) if each.on_tensor_cores or 16 * each.threads <= 1.5 * line)
        pruner.measure(sorted((each for each in useful if self.fits(problem, each)), key=cost)[:MAX_TRIED])

    def fits(self, problem: Problem, candidate: Columns) -> bool:
        if (
            not _takes(problem)
            or candidate.threads not in range(32, 1025, 32)
            or not 1 <= candidate.columns <= MAX_COLUMNS
        ):
            return False
        if candidate.on_tensor_cores:
            return problem.matrices[0].dtype.size == 2 and candidate.rows in (8, 16)
        sum_bytes = candidate.rows * min(problem.n, candidate.columns) * templates.sum_type(problem).size
        return 1 <= candidate.rows <= 8 and sum_bytes <= MAX_SUM_BYTES and candidate.threads <= 512

    def program(self, target: Target, problem: Problem, candidate: Columns) -> Program:
        (a, b, d), width = problem.matrices, min(problem.n, candidate.columns)
        members = templates.output_members(problem)
        members |= {"In": templates.element(a.dtype), "conjugates": problem.layout[0] == "C"}
        members |= {"m": problem.m, "k": problem.k, "is_whole": problem.n <= candidate.columns}
        members |= {"lda": a.ld, "ldb": b.ld, "ldd": d.ld}
        members |= templates.strides(problem) | vars(candidate) | {"columns": width}
        kernel = templates.kernel_source(
            f"columns_{problem.dtype}_n{width}_r{candidate.rows}",
            "columns/columns.cuh",
            members,
            (candidate.threads, 1),
            f"{templates.GEMM_PARAMETERS}, long long n",
        )
        grid = (Count(problem.m, candidate.rows), Count(problem.batch), Count(problem.n, candidate.columns))
        shared_bytes = candidate.threads // 32 * candidate.rows * width * templates.sum_type(problem).size
        arguments = (A, B, C, BIAS, D, Given.SCALARS, Count(problem.n))
        return Program((LaunchStep(kernel, grid, candidate.threads, shared_bytes, arguments),), cuts_k=True)

    def label(self, problem: Problem, candidate: Columns) -> str:
        return f"few-column kernel, {candidate.rows} row{'s' if candidate.rows > 1 else ''} a block"


def _takes(problem: Problem) -> bool:
    """Return whether the kernel takes the problem: each row of op(A) and column of B must be aligned words."""
    a, b, _ = problem.matrices
    if not templates.can_generate(problem) or problem.api == "pointer-array":
        return False
    steps = [problem.k, a.ld, b.ld if problem.n > 1 else 0, *((a.stride, b.stride) if problem.batch > 1 else ())]
    is_aligned = math.gcd(problem.align, *(step * a.dtype.size for step in steps)) % MAX_ALIGNMENT == 0
    is_along_k = problem.layout[0] != "N" and problem.layout[1] == "N"
    return is_aligned and is_along_k and problem.n <= MAX_N and problem.batch <= CHUNK
