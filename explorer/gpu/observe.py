"""The source of the kernel in observe.cu, with the tables that it takes from Python's."""

import hashlib
from functools import cache
from importlib import resources

import numpy as np

from explorer.model.dtypes import COMPUTES, DTYPES, Compute, DType
from explorer.model.steps import KernelSource
from explorer.native.calls import Shape

# Half a unit in the last place, as a share of the value; that of the inputs; and the least and the greatest value.
_FACTS = "struct Facts { long long size; bool is_complex; double unit, input_unit, least, most; };\n"


def helper_kernels() -> str:
    """Return kernels.cu, after the numbers of the types."""
    types = ", ".join(f"{name.upper()} = {dtype.cuda}" for name, dtype in DTYPES.items())
    return f"enum {{ {types} }};\n{_text('kernels.cu')}"


@cache
def observe_kernel() -> KernelSource:
    shape = f"struct Shape {{ long long {', '.join(Shape._fields)}; }};\n"
    types = _table("type_facts", {dtype.cuda: _of_type(dtype) for dtype in DTYPES.values()})
    computes = _table("compute_facts", {compute.cuda: _of_compute(compute) for compute in COMPUTES.values()})
    before, own = helper_kernels() + shape + _FACTS + types + computes, _text("observe.cu")
    name = f"explorer_observe_h{hashlib.sha256((before + own).encode()).hexdigest()[:12]}"
    return KernelSource(name, (before,), f"#define OBSERVE {name}\n{own}")


def _of_type(dtype: DType) -> str:
    limits = np.finfo(np.float16 if dtype.name == "f16" else np.float64 if dtype.precision > 31 else np.float32)
    unit, least = (0, 0) if dtype.is_integer else (2.0**-dtype.precision, float(limits.smallest_subnormal))
    least *= 2**16 if dtype.name == "bf16" else 1
    return f"{dtype.size}, {dtype.is_complex:d}, {unit}, 0, {least}, {float(limits.max) * (1 - unit)}"


def _of_compute(compute: Compute) -> str:
    sums = DTYPES[compute.scale]
    units = (0, 0) if sums.is_integer else (2.0**-compute.sum_precision, 2.0**-compute.input_precision)
    return f"0, 0, {units[0]}, {units[1]}, 0, {_of_type(sums).rpartition(' ')[2]}"


def _table(name: str, rows: dict[int, str]) -> str:
    cases = "".join(f"    case {number}: return {{{row}}};\n" for number, row in rows.items())
    return (
        f"__device__ Facts {name}(long long number) {{\n    switch (number) {{\n{cases}    }}\n    return {{}};\n}}\n"
    )


def _text(name: str) -> str:
    return resources.files("explorer.gpu").joinpath(name).read_text(encoding="utf-8")
