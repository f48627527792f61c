"""Row-major sizes and options in cuBLAS's column-major terms."""

from collections.abc import Mapping
from typing import Any

# A row-major GEMM is the column-major one of the swapped operands.
_TORCH_SWAPS = (("m", "n"), ("lda", "ldb"), ("stride_a", "stride_b"))


def to_blas(values: Mapping[str, Any], convention: str) -> dict[str, Any]:
    """Turn one value for each size and option, in the given convention, into fields of Problem."""
    fields = dict(values)
    if (shared := fields.pop("shared", "none")) != "none":
        fields[f"stride_{shared}"] = 0
    if convention == "blas":
        return fields
    fields = {blas_name(name, convention): value for name, value in fields.items()}
    if "layout" in fields:
        fields["layout"] = fields["layout"][::-1]
    if "epilogue" in fields:
        fields["epilogue"] = {"bgrada": "bgradb", "bgradb": "bgrada"}.get(fields["epilogue"], fields["epilogue"])
    if "dtype_b" in fields:
        fields["dtype"], fields["dtype_b"] = fields["dtype_b"], fields.get("dtype", "f32")
    if "scaling_b" in fields:
        fields["scaling"], fields["scaling_b"] = fields["scaling_b"], fields.get("scaling", "tensor")
    return fields


def blas_name(name: str, convention: str) -> str:
    swaps = {one: other for pair in _TORCH_SWAPS for one, other in (pair, pair[::-1])}
    return swaps.get(name, name) if convention == "torch" else name
