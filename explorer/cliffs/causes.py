"""Why time jumps between two points, where the launches and the sizes show it."""

import math

from explorer.cliffs.launches import differ_beyond_size, launches_at
from explorer.model.kernels import kernels_of
from explorer.model.measurements import Selection
from explorer.model.problem import Problem
from explorer.model.run import Key, Run

ALIGNMENT, LAUNCHES, LAUNCH, WAVE, L2 = "alignment", "more launches", "launch", "new wave", "leaves L2"


def cause(run: Run, before: Key, after: Key, slower_after: bool) -> str:
    """Return the cause of a jump as one of the constants above, or an empty string."""
    keys = (after, before) if slower_after else (before, after)
    slow, fast = (run.trial(key).problem for key in keys)
    slow_call, fast_call = (run.selection(key) or Selection() for key in keys)
    if slow.alignment < fast.alignment and _alignment_shows(slow_call, fast_call, slow):
        return ALIGNMENT
    if slow_call.signature != fast_call.signature:
        return ""
    if slow_call.launches > fast_call.launches:
        return LAUNCHES
    if differ_beyond_size(launches_at(run, keys[0]), launches_at(run, keys[1]), (slow.batch, fast.batch)):
        return LAUNCH
    l2 = run.environment.l2_bytes
    # Hopper's L2 is two halves that can each hold a copy of a line, so a hot problem outgrows it from half its size.
    if run.spec.cache == "hot" and slow.bytes > max(fast.bytes, l2 / 2) and fast.bytes <= l2:
        return L2
    return WAVE if _waves(run, slow, slow_call) > _waves(run, fast, fast_call) else ""


def _alignment_shows(slow: Selection, fast: Selection, problem: Problem) -> bool:
    """Return whether the slow side's kernel is for less aligned operands. A name that states none wants 16."""
    size = problem.matrices[0].dtype.size
    slow_bytes, fast_bytes = (
        16 if kernel.alignment is None else kernel.alignment * (size if kernel.alignment_unit == "elements" else 1)
        for kernel in (kernels_of(call.signature)[0] for call in (slow, fast))
    )
    return slow_bytes < fast_bytes


def _waves(run: Run, problem: Problem, call: Selection) -> int:
    """Count waves at one block an SM, which holds for the large tiles whose waves are long enough to show."""
    tile, sm_count = kernels_of(call.signature)[0].tile, problem.sm_count or run.environment.sm_count
    if not tile or not sm_count:
        return 0
    return math.ceil(math.ceil(problem.m / tile[0]) * math.ceil(problem.n / tile[1]) * problem.batch / sm_count)
