"""Whether the same inputs give the same output bits on both sides of a switch."""

import cupy

from explorer.gpu.context import Context, described
from explorer.gpu.operands import Arena, Fill
from explorer.model.measurements import SKIPPED, Bits
from explorer.model.problem import SIZES
from explorer.model.trial import Trial


def compare_bits(context: Context, arena: Arena, one: Trial, other: Trial) -> Bits:
    if one.problem.api == "dot-host":
        return Bits(status=SKIPPED, reason="its result is not on the GPU")
    shared = [min(getattr(one.problem, name), getattr(other.problem, name)) for name in SIZES]
    return Bits(output_digest(context, arena, one, *shared) != output_digest(context, arena, other, *shared))


def output_digest(context: Context, arena: Arena, trial: Trial, m: int, n: int, k: int, batch: int) -> int:
    """Return a digest of m×n outputs of `batch` entries. Inputs depend on their place, and A is 0 from `k` on."""
    problem = trial.problem
    operands, (a, b, c) = arena.blank(problem), problem.matrices
    arena.fill(operands.data[0], a, Fill.UNIFORM, "a", k_axis=int(problem.layout[0] == "N"), k_stop=k)
    arena.fill(operands.data[1], b, Fill.UNIFORM, "b")
    arena.fill(operands.data[2], c, Fill.UNIFORM, "c")
    with context.prepared(trial, operands.extras) as call:
        call(*operands.sets[0])
    digest = cupy.zeros(1, cupy.uint64)
    context.run("digest", *described(operands.data[2], c._replace(rows=m, cols=n, batch=batch)), digest)
    return int(digest.get()[0])
