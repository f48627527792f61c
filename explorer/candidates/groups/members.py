"""A group's members as calls on arrays of pointers."""

from dataclasses import replace

from explorer.model.problem import MAX_ALIGNMENT, Problem

POINTER_BYTES = 8
MAY_LIE_ANYWHERE = "a group is served only in f16 or bf16, with k and every leading dimension a multiple of 8"


def is_aligned(group: Problem) -> bool:
    """Return whether the members are 16-byte aligned. The host cannot see that, but cuBLAS demands it here."""
    return group.dtype in ("f16", "bf16") and group.k % 8 == 0 and group.alignment == MAX_ALIGNMENT


def members_call(group: Problem, n: int, count: int) -> Problem:
    return replace(
        group, groups=None, api="pointer-array", n=n, batch=count, align=MAX_ALIGNMENT, stride_b=None, stride_c=None
    )
