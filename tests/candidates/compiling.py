"""Compiling candidates' kernels without a GPU."""

import pytest

from explorer.candidates.kinds import program_of
from explorer.model.steps import KernelSource
from tests.fakes.worker import TARGET

CAPABILITIES = ["7.5", "8.0", "9.0", "10.0"]


def as_one_source(trials):
    """A template is then parsed once."""
    kernels = {step.kernel.name: step.kernel for trial in trials for step in program_of(TARGET, *trial).launches}
    templates = tuple(dict.fromkeys(text for kernel in kernels.values() for text in kernel.templates))
    return KernelSource("all", templates, "".join(kernel.definition for kernel in kernels.values())), list(kernels)


def assert_compile(trials, capability):
    compiler = pytest.importorskip("explorer.gpu.compiler")
    source, names = as_one_source(trials)
    text = "".join([compiler.PREAMBLE, *source.templates, source.definition])
    image = compiler.compile_source(text.encode(), "all.cu", f"sm_{capability.replace('.', '')}")
    assert names
    assert [name for name in names if name.encode() not in image] == []
