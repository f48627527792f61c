"""A plan as one C++ header: the runtime, the classes that a program uses, the serialized plan and its kernels."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import Template

from explorer.model.environment import Environment
from explorer.model.steps import KernelSource
from explorer.native.encoding import encode, kernels_of
from explorer.plans.guards import Served
from explorer.plans.values import StoredPlan

FOLDER = Path(__file__).parent
WORDS_A_LINE = 32
_OWN_INCLUDE = re.compile(r'^#include "(.+)"\n', re.MULTILINE)


def header(plan: StoredPlan, verified: list[Served]) -> tuple[str, list[str]]:
    """Give the text of a header that serves the verified picks, and notes on it."""
    served = [each for each in verified if not each.entry.problem.groups]
    return _text(plan.environment, served), _notes(plan, served)


def _text(tuned: Environment, served: list[Served]) -> str:
    guarded = [each.guarded for each in served]
    kernels, words = kernels_of(guarded), encode(guarded, tuned, {})
    lines = (words[at : at + WORDS_A_LINE] for at in range(0, len(words), WORDS_A_LINE))
    parts = {
        "kernels": _kernels(kernels),
        "words": "".join(f"    {','.join(map(str, line))},\n" for line in lines),
        "labels": "".join(map(_label, served)),
        "functions": "".join(f"    reinterpret_cast<const void *>({each.name}),\n" for each in kernels),
    }
    # With one guard for all plans, a second plan's header would be skipped without a word.
    digest = hashlib.sha256("".join(parts.values()).encode()).hexdigest()[:8].upper()
    fixed = Template((FOLDER / "header.hpp.in").read_text(encoding="utf-8"))
    return fixed.substitute(
        parts, guard=f"EXPLORER_PLAN_{digest}", interface="".join(_inlined(FOLDER / "gemm.hpp", set()))
    )


def _notes(plan: StoredPlan, served: list[Served]) -> list[str]:
    generated = list({id(each.pick): each for each in served if each.guarded.program.launches}.values())
    found = {
        "Problems without a pick, which run on cuBLASLt's heuristic": sum(
            not (entry.picks_in_use(plan.rules.min_gain) or entry.problem.groups) for entry in plan.entries
        ),
        "Grouped calls, which the header does not make": sum(bool(entry.problem.groups) for entry in plan.entries),
        "Picks that are used only if the header is compiled with nvcc -arch=sm_90a": sum(
            any(step.kernel.is_architecture_specific for step in each.guarded.program.launches) for each in generated
        ),
        "Picks that are generated kernels, and are used only where nvcc compiles the header": len(generated),
    }
    return [f"{text}: {count} of {len(plan.entries)}." for text, count in found.items() if count]


def _inlined(path: Path, seen: set[Path]) -> Iterator[str]:
    """Yield a file, after those of the project that it includes."""
    if path not in seen:
        seen.add(path)
        text = path.read_text(encoding="utf-8").replace("#pragma once\n", "")
        for name in _OWN_INCLUDE.findall(text):
            yield from _inlined((path.parent / name).resolve(), seen)
        yield _OWN_INCLUDE.sub("", text) + "\n"


def _kernels(kernels: Sequence[KernelSource]) -> str:
    templates = dict.fromkeys(text for kernel in kernels for text in kernel.templates)
    texts = [
        "#ifdef __CUDACC__",
        "#define EXPLORER_KERNEL static __global__",
        *templates,
        *(x.definition for x in kernels),
    ]
    return "\n".join(["", *texts, "#undef EXPLORER_KERNEL", "#endif", ""]) if kernels else ""


def _label(served: Served) -> str:
    kernel = served.pick.kernel if served.pick else served.entry.default_kernel
    return f"    {{{_literal(served.entry.name)}, {_literal(kernel)}}},\n"


def _literal(text: str) -> str:
    """Return a C string literal. Octal escapes end after three digits, and question marks could form trigraphs."""
    data = text.encode(errors="replace")
    return '"' + "".join(chr(x) if 32 <= x < 127 and x not in b'"\\?' else f"\\{x:03o}" for x in data) + '"'
