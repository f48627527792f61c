"""The cuBLAS problem that one recorded PyTorch operator issues."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from explorer.model.errors import InputError
from explorer.model.kernels import Kernel
from explorer.model.problem import Problem
from explorer.readers.torch.layout import Tensor, call_fields

LT_WORKSPACE = 1 << 20  # the least that PyTorch gives its direct cuBLASLt calls by default; some releases give 32 MiB

_TYPES = {
    "float": "f32",
    "double": "f64",
    "c10::Half": "f16",
    "c10::BFloat16": "bf16",
    "c10::complex<float>": "c64",
    "c10::complex<double>": "c128",
    "c10::Float8_e4m3fn": "e4m3",
    "c10::Float8_e5m2": "e5m2",
    "signed char": "i8",
    "int": "i32",
}
_SCALAR_TYPES = {"5": "f16", "6": "f32", "15": "bf16", "23": "e5m2", "24": "e4m3"}  # c10::ScalarType
_NO_TENSOR = ("", "Scalar", "ScalarList")
_LAYOUT_IN_NAME = re.compile(r"_([ntch]{2})(?=_|$)")
_SUMS_IN_F16 = re.compile(r"nvjet_(?:sm\d+_)?hhh|f16f16_f16f16_f16_|_h(?:884|1688|16816|161616)gemm")
_RECIPES = ("tensor", "vector", "nvfp4", "mx", "vec128", "block128")  # torch.nn.functional.ScalingType
_NO_STRIDES = (
    "have no recorded strides, so operands are taken as packed, transposed as the kernel or aten::linear shows"
)
_NO_SCALARS = "have no recorded values, so alpha and beta are taken as 1 and the other options as their defaults"
_NO_CONJUGATE = "are complex, and neither the trace nor the kernel shows conjugation, so none is assumed"

Fields = dict[str, Any]


class Unconverted(Exception):
    """An operator cannot be read as a problem. The text completes "calls are left out because"."""


class Op:
    """An operator's recorded inputs, and the cuBLAS kernels that it launched."""

    def __init__(self, name: str, args: dict[str, Any], kernels: Sequence[Kernel], in_linear: bool) -> None:
        self.name, self.kernels, self._in_linear = name, kernels, in_linear
        self.dims, self.types = args.get("input dims") or [], args.get("input type") or []
        self._strides, self._values = args.get("input strides"), args.get("concrete inputs")
        self.assumed: list[str] = []  # each completes "calls"

    def problem(self) -> Problem:
        if "grouped_mm" in self.name:
            raise Unconverted("a grouped GEMM keeps its members' sizes on the GPU")
        if self.name not in CONVERTERS:
            raise Unconverted("explorer does not convert this operator")
        if not self.dims:
            raise Unconverted("their shapes were not recorded")
        try:
            return Problem(**self._as_the_kernel_shows(CONVERTERS[self.name](self)))
        except InputError as error:
            raise Unconverted(str(error)) from None
        except (AttributeError, IndexError, KeyError, TypeError, ValueError):
            raise Unconverted("their recorded inputs are not those of this operator") from None

    def tensor(self, index: int) -> Tensor:
        sizes = tuple(self.dims[index])
        if 0 in sizes:
            raise Unconverted("an operand is empty")
        return Tensor(sizes, tuple(self._strides[index])) if self._strides else Tensor.contiguous(sizes)

    def dtype(self, index: int) -> str:
        if self.types[index] not in _TYPES:
            raise Unconverted(f"explorer has no type {self.types[index]}")
        return _TYPES[self.types[index]]

    def value(self, index: int, default: str) -> str:
        if not self._values:
            self.assumed.append(_NO_SCALARS)
        return str(self._values[index] or default) if self._values else default

    def number(self, index: int) -> float:
        text = self.value(index, "1")
        try:
            return float({"True": "1", "False": "0"}.get(text, text))
        except ValueError:
            raise Unconverted("alpha or beta is not a real number") from None

    def out(self, first: int) -> int | None:
        """Return the result's index among the inputs: 0 in place, last with out=. `first` is past the others."""
        if self.name.endswith("_"):
            return 0
        last = len(self.types) - 1
        given = last >= first and self.types[last] not in _NO_TENSOR
        return last if given and 0 not in self.dims[last] else None  # an empty one is allocated like any result

    def product(self, first: int, past: int) -> Fields:
        left, right, out = self.tensor(first), self.tensor(first + 1), self.out(past)
        if not self._strides:
            self.assumed.append(_NO_STRIDES)
            layout = self._named_layout() or ("tn" if self._in_linear else "nn")
            right, left = (_packed(each, letter != "n") for each, letter in zip((right, left), layout, strict=True))
        result = None if out is None else self.tensor(out)
        return call_fields(left, right, result, (self.dtype(first), self.dtype(first + 1)))

    def _named_layout(self) -> str:
        return next((match[1] for kernel in self.kernels if (match := _LAYOUT_IN_NAME.search(kernel.name))), "")

    def _as_the_kernel_shows(self, fields: Fields) -> Fields:
        """Take TF32, f16 accumulation and conjugation from the kernel, since the trace records none of them."""
        reduced = any(kernel.uses_tensor_cores and "9xbf16" not in kernel.name for kernel in self.kernels)
        if fields["dtype"] in ("f32", "c64") and reduced:
            fields["compute"] = "tf32"
        if fields["dtype"] == "f16" and any(_SUMS_IN_F16.search(kernel.name) for kernel in self.kernels):
            fields["compute"] = "f16"
        if fields["dtype"].startswith("c") and "T" in fields["layout"]:
            if not (named := self._named_layout()):
                self.assumed.append(_NO_CONJUGATE)
            pairs = zip(fields["layout"], named or "nn", strict=True)
            fields["layout"] = "".join("C" if ours == "T" and theirs in "ch" else ours for ours, theirs in pairs)
        return fields


def _packed(tensor: Tensor, transposed: bool) -> Tensor:
    return Tensor.contiguous(tensor.transposed.sizes).transposed if transposed else tensor


def _mm(op: Op) -> Fields:
    fields = op.product(0, 2)
    return fields | ({"out_dtype": _SCALAR_TYPES[op.value(2, "6")]} if op.types[2:3] == ["Scalar"] else {})


def _baddbmm(op: Op) -> Fields:
    """Read baddbmm, which first copies what is added into the result."""
    typed = op.name != "_addmm_activation" and op.types.count("Scalar") == 3  # out_dtype comes before beta
    fields = op.product(1, 3) | {"beta": op.number(3 + typed), "alpha": op.number(4 + typed)}
    return fields | ({"out_dtype": _SCALAR_TYPES[op.value(3, "6")]} if typed else {})


def _addmm(op: Op) -> Fields:
    """Read addmm. Where cuBLASLt cannot add the bias, the activation is a kernel of PyTorch's own."""
    fields = _baddbmm(op)
    if not _fuses_bias(op, fields):
        return fields
    activation = "" if op.name != "_addmm_activation" else "gelu-" if op.value(5, "False") == "True" else "relu-"
    return fields | {"api": "lt", "beta": 0, "epilogue": f"{activation}bias", "workspace": LT_WORKSPACE}


def _fuses_bias(op: Op, fields: Fields) -> bool:
    bias, (k, n), out = op.tensor(0), op.dims[2], op.out(3)
    # Only later versions also fuse a bias of 1 × n.
    shown = any("_bias_" in kernel.name or kernel.family == "epilogue" for kernel in op.kernels)
    is_row = bias.sizes == (n,) or (bias.sizes == (1, n) and shown)
    packed = bias.is_contiguous and (out is None or op.tensor(out).is_contiguous)
    plain = fields["dtype"] in ("f16", "bf16", "f32", "f64") and fields.get("out_dtype") in (None, fields["dtype"])
    return bool(is_row and packed and plain and out != 0 and fields["beta"] == 1 and k > 1 and n > 1)


def _addmv(op: Op) -> Fields:
    """Read addmv. In 16 bits PyTorch makes it a GEMM with one row, and else a gemv."""
    first = 0 if op.name == "mv" else 1
    matrix, step, dtype = op.tensor(first), op.tensor(first + 1).strides[0], op.dtype(first)
    (m, k), by_columns = matrix.sizes, matrix.is_column_major
    ld = matrix.strides[1] if by_columns else matrix.strides[0] if matrix.transposed.is_column_major else k
    step = step if step > 0 and k > 1 else 1
    fields: Fields = {"k": k, "dtype": dtype, "api": "gemm"}
    fields |= {"beta": op.number(3), "alpha": op.number(4)} if first else {}
    if dtype in ("f16", "bf16"):
        return fields | {"m": 1, "n": m, "layout": "NT" if by_columns else "NN", "lda": step, "ldb": ld}
    layout = ("N" if by_columns else "T") + ("N" if step == 1 else "T")
    return fields | {"m": m, "n": 1, "layout": layout, "lda": ld, "ldb": k if step == 1 else step}


def _int_mm(op: Op) -> Fields:
    return op.product(0, 2) | {"api": "lt", "workspace": 0}


def _scaled_mm(op: Op) -> Fields:
    # Up to PyTorch 2.4 the bias and the output's type came before the scales.
    scale_a, scale_b, bias, out_type = (2, 3, 4, 6) if op.types[3] not in _NO_TENSOR else (4, 5, 2, 3)
    (m, k), n = op.dims[0], op.dims[1][1]
    scalings = _scaling(op, scale_a, m, k), _scaling(op, scale_b, n, k)
    if "vector" in scalings and {m, n} & {1}:  # one line has one scale either way
        scalings = "vector", "vector"
    return _scaled(op, scalings, bias, out_type, fast=7, past=8)


def _scaling(op: Op, index: int, lines: int, k: int) -> str:
    """Tell an operand's scaling by the type and the number of its scales."""
    count, blocks = math.prod(op.dims[index]), math.ceil(k / 128)
    if "e8m0" in op.types[index]:
        return "mx"
    by_count = {math.ceil(lines / 128) * blocks: "block128", lines * blocks: "vec128", lines: "vector", 1: "tensor"}
    if op.types[index] not in ("float", "") or count not in by_count:
        raise Unconverted("their scales are of a kind that explorer does not know")
    return by_count[count]


def _scaled_mm_v2(op: Op) -> Fields:
    left, right = (_RECIPES[int(re.findall(r"\d+", op.value(index, ""))[0])] for index in (3, 6))
    return _scaled(op, (left, right), bias=8, out_type=9, fast=11, past=12)


def _scaled(op: Op, scalings: tuple[str, str], bias: int, out_type: int, fast: int, past: int) -> Fields:
    """Read _scaled_mm. Its result is row-major, so cuBLAS's A is the right operand."""
    code = op.value(out_type, "15" if op.types[out_type] else "")
    return op.product(0, past) | {
        "api": "lt",
        "out_dtype": _SCALAR_TYPES[code] if code else op.dtype(0),
        "scaling": scalings[1],
        "scaling_b": scalings[0],
        "epilogue": "bias" if op.types[bias] else "none",
        "fast_accum": len(op.types) > fast and op.value(fast, "False") == "True",
        "workspace": LT_WORKSPACE,
    }


CONVERTERS: dict[str, Callable[[Op], Fields]] = {
    **dict.fromkeys(("mm", "bmm"), _mm),
    **dict.fromkeys(("addmm", "addmm_", "_addmm_activation"), _addmm),
    **dict.fromkeys(("baddbmm", "baddbmm_"), _baddbmm),
    **dict.fromkeys(("mv", "addmv", "addmv_"), _addmv),
    "_int_mm": _int_mm,
    "_scaled_mm": _scaled_mm,
    "_scaled_mm_v2": _scaled_mm_v2,
}
