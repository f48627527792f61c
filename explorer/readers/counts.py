"""The interposer's counts, as problems."""

import math
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from explorer.model.dtypes import DTYPES
from explorer.model.errors import InputError
from explorer.model.problem import FULL_ALIGNMENT, MAX_ALIGNMENT, OPERATIONS, Problem
from explorer.model.workload import Shapes, Use, merged
from explorer.native.calls import COMPUTE_NAMES, EPILOGUE_NAMES, FORMS, TYPE_NAMES, USUAL_TYPE, Beta, Trait, scalings_in
from explorer.native.counters import Row
from explorer.readers.logs.reader import read_logs
from explorer.readers.remarks import Remarks
from explorer.readers.source import Source

_DEFAULT_BITS = "the program rules out split-K or brings its own algo, so any plan leaves them to the default"
_NO_WORKSPACE = "the program gives no workspace, so a plan serves them only under run --serve-without-workspace"
_ON_DEVICE = "alpha and beta lie on the GPU: 1 and 1 are recorded, whose pick serves any values"


def read_counts(rows: Iterable[Row], counted: Container[str], log_folders: Iterable[Path]) -> Shapes:
    """Join the rows with the libraries' logs. Of a process whose id is in `counted`, the logs add only the algos."""
    files = {x: x.stem.rpartition("_")[2] in counted for folder in log_folders for x in sorted(folder.glob("*.log"))}
    logged = read_logs(Source(path) for path, is_counted in files.items() if not is_counted)
    beside = read_logs(Source(path) for path, is_counted in files.items() if is_counted and "cublaslt" in path.name)
    algos = {_as_logged(use.problem): use.algo for use in beside.uses}
    shapes = shapes_of(rows)
    uses = [replace(use, algo=algos.get(_as_logged(use.problem))) for use in shapes.uses] if algos else shapes.uses
    return Shapes(merged([*uses, *logged.uses]), [*shapes.notes, *logged.notes])


def _as_logged(problem: Problem) -> tuple[object, ...]:
    return problem.apart_from("api", "alpha", "beta", "workspace", "sm_count"), problem.beta == 0


def shapes_of(rows: Iterable[Row]) -> Shapes:
    """Turn rows into problems, each named after its call sites."""
    remarks, uses, rows = Remarks("call"), [], list(rows)
    borrowed = {row.algo for row in rows if row.query.forbidden & Trait.REPLACES_ALGO}
    for row, problem in with_problems(rows):
        if isinstance(problem, str):
            remarks.left_out[problem] += row.calls
            continue
        if row.is_unsupported:
            remarks.assumed[f"{row.miss.text}, so no plan can serve it: the nearest problem is recorded"] += row.calls
        elif row.query.needs_default_bits:
            lacks_only_workspace = not row.query.forbidden & (Trait.SPLITS_K | Trait.REPLACES_ALGO)
            remarks.assumed[_NO_WORKSPACE if lacks_only_workspace else _DEFAULT_BITS] += row.calls
        elif row.query.beta == Beta.ON_DEVICE:
            remarks.assumed[_ON_DEVICE] += row.calls
        lends_algo = row.algo in borrowed and not row.query.forbidden & Trait.REPLACES_ALGO
        uses.append(
            Use(problem, row.calls, ", ".join(row.site_names), lends_algo=lends_algo, captured=row.observed.captured)
        )
    return Shapes(merged(uses), remarks.notes())


def with_problems(rows: Iterable[Row]) -> Iterator[tuple[Row, Problem | str]]:
    """Yield each row with its Problem, or why it has none. Calls that differ only in scalars get the first's."""
    first: dict[Problem, Problem] = {}
    for row in rows:
        try:
            problem = _problem(row)
            yield row, first.setdefault(replace(problem, alpha=1, beta=float(problem.beta != 0)), problem)
        except InputError as error:
            yield row, row.miss.text if row.is_unsupported else str(error)


def _problem(row: Row) -> Problem:
    query, x = row.query, row.query.shape
    types = [_named("data type", TYPE_NAMES, number) for number in (x.type_a, x.type_b, x.type_d)]
    layout = "".join(_named("transpose", dict(enumerate(OPERATIONS)), number) for number in (x.op_a, x.op_b))
    # Nothing is known of the pointers in an array, and cuBLAS takes them for aligned.
    is_aligned = x.indirect or query.alignment == MAX_ALIGNMENT
    is_strided = x.batch > 1 and not x.indirect
    scaling, scaling_b = scalings_in(x.scaling)
    return Problem(
        x.m,
        x.n,
        x.k,
        x.batch,
        dtype=types[0],
        layout=layout if DTYPES[types[0]].is_complex else layout.replace("C", "T"),
        api=FORMS[query.form],
        dtype_b=types[1],
        out_dtype=types[2],
        compute=_named("compute type", COMPUTE_NAMES, x.compute),
        lda=x.lda,
        ldb=x.ldb,
        ldc=x.ldd,
        stride_a=x.stride_a if is_strided else None,
        stride_b=x.stride_b if is_strided else None,
        stride_c=x.stride_d if is_strided else None,
        align=FULL_ALIGNMENT if is_aligned else max(query.alignment, *(DTYPES[name].size for name in types)),
        alpha=_scalar(row.alpha),
        beta=0 if query.beta == Beta.ZERO else _scalar(row.beta),
        epilogue=_named("epilogue", EPILOGUE_NAMES, x.epilogue),
        scaling=scaling,
        scaling_b=scaling_b,
        fast_accum=bool(x.fast_accum),
        workspace=query.workspace,
        sm_count=x.sm_count,
        bias_dtype=None if x.bias_type == USUAL_TYPE else _named("data type", TYPE_NAMES, x.bias_type),
        groups=row.groups.decode(errors="replace") or None,
    )


def _named(what: str, names: dict[int, str], number: int) -> str:
    if number not in names:
        raise InputError(f"explorer has no {what} {number}")
    return names[number]


def _scalar(value: float) -> float:
    """Round a scalar as it was written, so the float nearest to 0.1 is 0.1. Zero and NaN become 1."""
    return float(f"{value:.7g}") if value and math.isfinite(value) else 1.0
