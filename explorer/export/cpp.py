"""A plan as one C++ header. Its fixed part is header.hpp.in."""

import hashlib
from collections.abc import Iterator
from importlib import resources
from string import Template

from explorer.candidates.small.source import instance, template
from explorer.model.algo import Generated
from explorer.model.dtypes import COMPUTES, DTYPES
from explorer.model.problem import MOST_ALIGNMENT, Problem
from explorer.plans.values import Entry, Pick, StoredPlan

_TYPES = {name: f"CUDA_{dtype.cuda_name}" for name, dtype in DTYPES.items()}


def header(plan: StoredPlan) -> str:
    tuned = plan.environment
    # Of two picks for one problem, that for the better aligned pointers is tried first.
    entries = sorted(plan.entries, key=lambda entry: -entry.problem.align)
    machine = (_literal(tuned.gpu), f"{tuned.sm_count:d}", _literal(tuned.cublaslt_version), str(tuned.mps).lower())
    parts = {
        "kernels": _kernels(entries),
        "machine": f"{{{', '.join(machine)}}}",
        "picks": "".join(row for entry in entries for row in _rows(entry, plan.rules.min_gain)),
    }
    # With one guard for all plans, a second plan's header would be skipped without a word.
    digest = hashlib.sha256("".join(parts.values()).encode()).hexdigest()[:8].upper()
    fixed = resources.files("explorer.export").joinpath("header.hpp.in").read_text(encoding="utf-8")
    return Template(fixed).substitute(parts, guard=f"EXPLORER_PLAN_{digest}")


def notes(plan: StoredPlan) -> list[str]:
    generated = sum(1 for entry in plan.entries if entry.pick and isinstance(entry.pick.way, Generated))
    without = sum(not (entry.pick or entry.cublas_pick(plan.rules.min_gain)) for entry in plan.entries)
    found = {
        "Problems without a pick, which run on cuBLASLt's heuristic": without,
        "Picks that are generated kernels, and are used only where nvcc compiles the header": generated,
    }
    return [f"{text}: {count} of {len(plan.entries)}." for text, count in found.items() if count]


def _kernels(entries: list[Entry]) -> str:
    definitions = dict.fromkeys(
        instance(entry.problem, entry.pick.way, linkage="static").definition
        for entry in entries
        if entry.pick and isinstance(entry.pick.way, Generated)
    )
    return "\n".join(["\n#ifdef __CUDACC__", template(), *definitions]) + "#endif\n" if definitions else ""


def _rows(entry: Entry, min_gain: float) -> Iterator[str]:
    one_batch = (entry.problem.batch, entry.problem.batch)
    if (pick := entry.pick) and isinstance(way := pick.way, Generated):
        made = instance(entry.problem, way, linkage="static")
        launch = f"{{}}, {{{made.name}, {way.matrices}, {way.threads}, {made.shared_bytes}}}"
        yield f"#ifdef __CUDACC__\n{_row(entry, pick, entry.batches or one_batch, launch)}#endif\n"
    if (pick := entry.cublas_pick(min_gain)) and not isinstance(pick.way, Generated):
        yield _row(entry, pick, one_batch, f"{{{', '.join(map(str, pick.way))}}}, {{}}")


def _row(entry: Entry, pick: Pick, batches: tuple[int, int], way: str) -> str:
    return (
        f"    {{{_literal(entry.name)}, {_literal(pick.kernel)},\n"
        f"     {_problem(entry.problem)},\n"
        f"     {batches[0]}, {batches[1]}, {min(entry.problem.align, MOST_ALIGNMENT)}, {way}}},\n"
    )


def _problem(problem: Problem) -> str:
    """An expression that sets it up as a caller would, since C++17 has no designated initialisers."""
    plain = _fields(Problem(1, 1, 1, dtype=problem.dtype))
    changes = "".join(f"p.{name} = {value}; " for name, value in _fields(problem).items() if value != plain[name])
    return f"[] {{ Problem p({problem.m}, {problem.n}, {problem.k}, {_TYPES[problem.dtype]}); {changes}return p; }}()"


def _fields(problem: Problem) -> dict[str, object]:
    epilogue = "default" if problem.epilogue == "none" else problem.epilogue
    own = ("batch", "lda", "ldb", "ldc", "stride_a", "stride_b", "stride_c", "alpha", "beta", "sm_count")
    return {name: getattr(problem, name) for name in own} | {
        "type_b": _TYPES[problem.dtype_b],
        "type_c": _TYPES[problem.out_dtype],
        "compute": f"CUBLAS_COMPUTE_{COMPUTES[problem.compute].cuda_name}",
        "transa": f"CUBLAS_OP_{problem.layout[0]}",
        "transb": f"CUBLAS_OP_{problem.layout[1]}",
        "epilogue": f"CUBLASLT_EPILOGUE_{epilogue.upper().replace('-', '_')}",
        "scaling": f"Scaling::{problem.scaling}",
        "fast_accum": "true" if problem.fast_accum else "false",
        "pointer_array_alignment": problem.align if problem.api == "pointer-array" else 0,
        "workspace_limit": problem.workspace,
    }


def _literal(text: str) -> str:
    """Octal escapes end after three digits, unlike hexadecimal ones. Question marks could form a trigraph."""
    data = text.encode(errors="replace")
    return '"' + "".join(chr(x) if 32 <= x < 127 and x not in b'"\\?' else f"\\{x:03o}" for x in data) + '"'
