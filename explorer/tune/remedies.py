"""Changes to a problem that its user could make. They are only proposed here; explain.py measures them."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from explorer.candidates.recipes.unfuse import Unfuse, UnfuseKind
from explorer.model.problem import DEFAULT_WORKSPACE, MAX_ALIGNMENT, MAX_SIZE, Problem
from explorer.model.trial import Trial

PARTS = (2, 3, 4, 8)
NO_COPY = "Copying into that form is not counted."


class Remedy(NamedTuple):
    option: str
    calls: tuple[tuple[int, Trial], ...]  # how many of which; their times are added
    asks: str  # of the user
    kind: str = ""  # of several remedies of one kind only the best is told


def single(option: str, problem: Problem, asks: str, kind: str = "") -> Remedy:
    return Remedy(option, ((1, Trial(problem)),), asks, kind)


def remedies(problem: Problem) -> Iterator[Remedy]:
    for propose in (_ungrouped,) if problem.groups else (_padded, _folded, _split, _layouts, _workspace, _unfused):
        yield from propose(problem)


def resized(problem: Problem, **sizes: int) -> Problem:
    """Return the problem with these sizes, packed. An operand that was shared still is."""
    shared: dict[str, Any] = {name: 0 if getattr(problem, name) == 0 else None for name in ("stride_a", "stride_b")}
    fields: dict[str, Any] = {"lda": None, "ldb": None, "ldc": None, "stride_c": None, **shared, **sizes}
    return replace(problem, **fields)


def grown(problem: Problem, name: str, size: int) -> Problem:
    """Grow one size. Padded leading dimensions stay, and a longer batch leaves each matrix as it lies."""
    if name == "batch":
        return replace(problem, batch=size)
    padded = {field: ld for field in ("lda", "ldb", "ldc") if (ld := getattr(problem, field))}
    return resized(problem, **padded, **{name: size})


def room_along(problem: Problem, name: str) -> int:
    """Return the largest size that the call and its storage have room for."""
    if name == "batch":
        return bisect_left(range(1, MAX_SIZE + 1), True, key=lambda batch: not problem.takes_batch(batch))
    limits = (getattr(problem, ld) for ld, size in problem.leading_sizes.items() if size == name)
    return min(filter(None, limits), default=MAX_SIZE)


def _ungrouped(problem: Problem) -> Iterator[Remedy]:
    sizes = Counter(n for n in problem.members if n)
    plain = replace(problem, groups=None, api="gemm")
    calls = tuple((count, Trial(replace(plain, n=n))) for n, count in sizes.items())
    asks = "Make a call for each member. No data moves; their times under a graph are added, so the host's is left out."
    yield Remedy(f"a loop of {sizes.total()} calls", calls, asks)
    padded = replace(plain, n=max(sizes), batch=sizes.total(), api="strided", stride_b=None, stride_c=None)
    yield single(f"a batch, padded to n {padded.n}", padded, f"Give every member the largest one's n. {NO_COPY}")


def _padded(problem: Problem) -> Iterator[Remedy]:
    unit = max(MAX_ALIGNMENT // min(matrix.dtype.size for matrix in problem.matrices), 1)
    up = {name: math.ceil(size / unit) * unit for name in "mnk" if (size := getattr(problem, name)) % unit}
    contiguous = problem.leading_sizes.values()
    for names in dict.fromkeys((tuple(name for name in up if name in contiguous), tuple(up))):
        if names and max(up.values()) <= MAX_SIZE:
            sizes = {name: up[name] for name in names}
            words = ", ".join(f"{name} to {size}" for name, size in sizes.items())
            zeros = ", with zeros along k" if "k" in names else ""
            yield single(f"pad {words}", resized(problem, **sizes), f"Keep the operands padded{zeros}. {NO_COPY}")
    leading = {
        f"ld{x}": math.ceil(m.ld / unit) * unit for x, m in zip("abc", problem.matrices, strict=True) if m.ld % unit
    }
    if leading and max(leading.values()) <= MAX_SIZE:
        kept = {f"ld{x}": matrix.ld for x, matrix in zip("abc", problem.matrices, strict=True)}
        words = ", ".join(f"{name} to {size}" for name, size in leading.items())
        yield single(f"pad {words}", resized(problem, **kept | leading), f"Allocate wider and use a view. {NO_COPY}")
    if problem.align < MAX_ALIGNMENT:
        yield single(
            "align the pointers", replace(problem, align=MAX_ALIGNMENT), f"Start each operand on 16 bytes. {NO_COPY}"
        )


def _folded(problem: Problem) -> Iterator[Remedy]:
    m, n, batch = problem.m, problem.n, problem.batch
    whole = replace(
        resized(problem, batch=1), stride_a=None, stride_b=None, api="lt" if problem.api == "lt" else "gemm"
    )
    if batch == 1 and problem.api in ("strided", "pointer-array"):
        yield single("the unbatched call", replace(problem, api="gemm"), "Call cublasGemmEx. No data moves.")
    if batch > 1 and problem.stride_a == 0 and problem.stride_b != 0 and n * batch <= MAX_SIZE:
        _, b, c = problem.matrices
        in_place = (
            problem.layout[1] == "N" and (b.stride, c.stride) == (b.ld * n, c.ld * n) and problem.api != "pointer-array"
        )
        ldb, ldc = (problem.ldb, problem.ldc) if in_place else (None, None)
        folded = replace(whole, n=n * batch, lda=problem.lda, ldb=ldb, ldc=ldc)
        asks = "No data moves." if in_place else f"The Bs and the Cs must lie side by side. {NO_COPY}"
        yield single("fold the batch into n", folded, f"Make one {folded.shape} call. {asks}")
    if batch > 1 and problem.stride_b == 0 and problem.stride_a != 0 and m * batch <= MAX_SIZE:
        folded = replace(whole, m=m * batch, ldb=problem.ldb)
        bias = ", and the bias repeated" if problem.has_bias else ""
        asks = f"Make one {folded.shape} call, with the As and the Cs stacked{bias}. {NO_COPY}"
        yield single("fold the batch into m", folded, asks)


def _split(problem: Problem) -> Iterator[Remedy]:
    for parts in PARTS:
        size, longer = divmod(problem.batch, parts)
        if size:
            counts = ((longer, size + 1), (parts - longer, size))
            calls = tuple((count, Trial(replace(problem, batch=batch))) for count, batch in counts if count)
            asks = f"Make {parts} calls of about {size}. No data moves; the calls' times are added."
            yield Remedy(f"split the batch in {parts}", calls, asks, "split")


def _layouts(problem: Problem) -> Iterator[Remedy]:
    for layout in ("NN", "NT", "TN", "TT") if "C" not in problem.layout else ():
        if turned := [name for name, old, new in zip("AB", problem.layout, layout, strict=True) if old != new]:
            asks = f"Store {' and '.join(turned)} transposed. {NO_COPY}"
            packed = resized(problem)
            moved = {name: getattr(packed, name) for x in turned for name in (f"ld{x.lower()}", f"stride_{x.lower()}")}
            yield single(f"layout {layout}", replace(problem, layout=layout, **moved), asks, "layout")


def _workspace(problem: Problem) -> Iterator[Remedy]:
    for size in (DEFAULT_WORKSPACE, 8 * DEFAULT_WORKSPACE):
        if size > problem.workspace:
            asks = "Pass it to cublasSetWorkspace or cublasLtMatmul."
            yield single(f"workspace {size >> 20}MiB", replace(problem, workspace=size), asks, "workspace")


def _unfused(problem: Problem) -> Iterator[Remedy]:
    if UnfuseKind().fits(problem, Unfuse()):
        asks = "Run the GEMM and then an elementwise kernel. Both are counted."
        yield Remedy("epilogue unfused", ((1, Trial(problem, Unfuse())),), asks)
