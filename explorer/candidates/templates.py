"""From a template and a problem's constants to a kernel's source."""

import hashlib
import math
from collections.abc import Mapping
from functools import cache
from importlib import resources

from explorer.model.dtypes import COMPUTES, DTYPES, DType
from explorer.model.problem import GEMM_APIS, GRADIENTS, MAX_ALIGNMENT, Matrix, Problem
from explorer.model.steps import KernelSource

MAX_SHARED_BYTES = 64 << 10  # what every GPU from Turing on gives a block

GEMM_PARAMETERS = "const void *a, const void *b, const void *c, const void *bias, void *d, Scalars scalars"

_IS_NOT_SM_90A = "!defined(__CUDA_ARCH_FEAT_SM90_ALL)"

# In common.cuh.
ELEMENTS = {
    "f32": "Plain<float>",
    "f64": "Plain<double>",
    "c64": "Complex<float>",
    "c128": "Complex<double>",
    "f16": "Half",
    "bf16": "BFloat",
}


def element(dtype: DType) -> str:
    return ELEMENTS[dtype.name]


def unsupported(problem: Problem) -> str:
    """Return why no generated kernel multiplies the problem's types, or nothing."""
    wider_output = problem.dtype in ("f16", "bf16") and problem.out_dtype == "f32"
    is_uniform = problem.dtype_b == problem.dtype and (problem.out_dtype == problem.dtype or wider_output)
    if problem.dtype not in ELEMENTS or not is_uniform:
        return f"its types are not one of {', '.join(ELEMENTS)} throughout"
    compute, is_double = COMPUTES[problem.compute], problem.matrices[0].dtype.compute == "f64"
    if compute.is_pedantic or compute.scale == "i32" or (compute.scale == "f64") != is_double:
        return f"its compute type is {problem.compute}"
    return "" if problem.api in GEMM_APIS else "it is no plain GEMM"


def factors(problem: Problem) -> str:
    """Return the type that reads a call's alpha and beta."""
    return f"explorer_kernels::Factors<{element(problem.scale_type)}, {_literal(problem.beta != 0)}>"


def epilogue(problem: Problem) -> str:
    """Return the type that adds the bias and applies the activation."""
    activation = 1 if "relu" in problem.epilogue else 2 if "gelu" in problem.epilogue else 0
    return f"explorer_kernels::Epilogue<{element(problem.bias_type) if problem.has_bias else 'void'}, {activation}>"


def output_members(problem: Problem) -> dict[str, int | str]:
    """Return the template members that `result` of common.cuh needs."""
    return {"Out": element(problem.matrices[2].dtype), "Factors": factors(problem), "Epilogue": epilogue(problem)}


def strides(problem: Problem) -> dict[str, int | str]:
    """Return the strides as template members. Without a batch they are 0, so the kernel is the same for any n."""
    steps = (matrix.stride if problem.batch > 1 else 0 for matrix in problem.matrices)
    return {"is_batched": problem.batch > 1, **dict(zip(("stride_a", "stride_b", "stride_d"), steps, strict=True))}


def column_alignment(problem: Problem, matrix: Matrix) -> int:
    """Return the bytes, up to 16, that divide the address and the length of each of the matrix's columns."""
    steps = (matrix.rows, matrix.ld, matrix.stride if problem.batch > 1 else 0)
    start = matrix.dtype.size if problem.is_indirect else problem.align
    return math.gcd(MAX_ALIGNMENT, start, *(step * matrix.dtype.size for step in steps))


def sum_type(problem: Problem) -> DType:
    """Return the type in which generated kernels accumulate."""
    dtype = DTYPES[problem.dtype]
    return DTYPES["f32"] if dtype.size <= 2 else dtype


def has_plain_epilogue(problem: Problem) -> bool:
    """Return whether a generated kernel can apply the epilogue: to real sums, with a bias of their precision."""
    bias, out = problem.bias_type, problem.matrices[2].dtype
    is_real = not (out.is_complex or bias.is_complex)
    is_plain = is_real and problem.epilogue not in GRADIENTS
    return problem.epilogue == "none" or (is_plain and bias.name in ELEMENTS and bias.compute == out.compute)


def can_generate(problem: Problem) -> bool:
    """Return whether the templates with an epilogue take its types and options."""
    return not unsupported(problem) and has_plain_epilogue(problem)


def kernel_source(
    stem: str,
    template: str,
    members: Mapping[str, int | str],
    bounds: tuple[int, int],
    parameters: str,
    function: str = "run",
    is_architecture_specific: bool = False,
    headers: tuple[str, ...] = (),
    min_architecture: int = 0,
) -> KernelSource:
    """Return a kernel that calls `function` of the template's namespace, which is named as its file.

    `members` become a struct: a text is a type, and all else a constant. Only numbers and words of fixed tables go in.
    `bounds` are the threads of a block, and the least blocks on an SM. `headers` go before the template.
    """
    lines = [
        f"    using {name} = {value};"
        if isinstance(value, str)
        else f"    static constexpr {_type_of(value)} {name} = {_literal(value)};"
        for name, value in members.items()
    ]
    body, space = "\n".join(lines), template.rpartition("/")[2].removesuffix(".cuh")
    texts = (template_text("common.cuh"), *headers, template_text(template))
    digest = hashlib.sha256(f"{_digest(texts)} {function} {bounds} {parameters} {body}".encode()).hexdigest()
    name = f"explorer_{stem}_h{digest[:12]}"
    arguments = ", ".join(each.rpartition(" ")[2].lstrip("*") for each in parameters.split(", "))
    signature = f"{name}({parameters.replace('Scalars', 'explorer_kernels::Scalars')})"
    definition = (
        f"namespace explorer_kernels::{space} {{\nstruct {name}_problem {{\n{body}\n}};\n}}\n\n"
        f"EXPLORER_KERNEL void __launch_bounds__({bounds[0]}, {bounds[1]})\n"
        f"{signature} {{\n"
        f"    using namespace explorer_kernels::{space};\n"
        f"    {function}<{name}_problem>({arguments});\n}}\n"
    )
    if is_architecture_specific or min_architecture:
        # An exported header is compiled for whatever its user names. The runtime passes over a kernel of one thread.
        is_other = _IS_NOT_SM_90A if is_architecture_specific else f"__CUDA_ARCH__ < {10 * min_architecture}"
        stub = f"EXPLORER_KERNEL void __launch_bounds__(1) {signature} {{}}"
        definition = f"#if defined(__CUDA_ARCH__) && {is_other}\n{stub}\n#else\n{definition}#endif\n"
    return KernelSource(name, texts, definition, is_architecture_specific)


def _type_of(value: int) -> str:
    return "bool" if isinstance(value, bool) else "int" if abs(value) < 2**31 else "long long"


def _literal(value: int) -> str:
    return str(value).lower()


@cache
def template_text(name: str) -> str:
    return resources.files("explorer.candidates").joinpath(name).read_text(encoding="utf-8")


@cache
def _digest(texts: tuple[str, ...]) -> str:
    return hashlib.sha256("".join(texts).encode()).hexdigest()
