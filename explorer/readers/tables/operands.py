"""Types and layouts as CUTLASS's profiler (`f16:row`) and hipBLASLt (`bf16_r`) spell them."""

import re
from collections.abc import Mapping

from explorer.model.errors import InputError

OPERANDS = tuple(f"operand_{letter}" for letter in "abcd")
OPERAND = re.compile(r"[a-z]\w*:[a-z]\w*|(?:b?fp?|tf|b?float|int|[is])(?:8|16|32|64)", re.IGNORECASE)

_AFFIXES = re.compile(r"^c_(?=[a-z])|^f(?=e\dm\d)|(?:_fnuz)?_r$|fnuz$")
_FAST = re.compile(r"_tensorop_[sc][\dx]+(tf32|b?f16)gemm")  # CUTLASS's kernels that round 32-bit operands
_TYPES = {"s8": "i8", "s32": "i32", "f8": "e4m3", "bf8": "e5m2", "xf32": "tf32"}
_TYPES |= {"cf32": "c64", "f32_c": "c64", "cf64": "c128", "f64_c": "c128"}
_COMPUTES = {"c64": "f32", "c128": "f64", "fp16": "f16", "fp32": "f32", "fp64": "f64"}
_COMPUTES |= {f"f32_{fast}{name}": f"fast-{name}" for fast in ("", "fast_") for name in ("f16", "bf16")}


def types(given: Mapping[str, str]) -> dict[str, str]:
    """Return the fields that are types, under explorer's names."""
    operands = zip(OPERANDS, ("dtype", "dtype_b", "out_dtype", "out_dtype"), strict=True)
    found = {name: given[column].partition(":")[0] for column, name in operands if column in given}
    found |= {name: given[name] for name in ("dtype", "dtype_b", "out_dtype", "bias_dtype", "compute") if name in given}
    found = {name: _TYPES.get(word := _AFFIXES.sub("", text.lower()), word) for name, text in found.items()}
    if "compute" in found:
        found["compute"] = _COMPUTES.get(found["compute"], found["compute"])
    if found.get("dtype") == "tf32" and found.get("compute", "f32") == "f32":
        found["compute"] = "tf32"
    if "operand_a" in given and found["dtype"] in ("f32", "c64") and (fast := _FAST.search(given.get("name", ""))):
        found["compute"] = fast[1] if fast[1] == "tf32" else f"fast-{fast[1]}"
    return {name: "f32" if word == "tf32" and name != "compute" else word for name, word in found.items()}


def storage(given: Mapping[str, str]) -> tuple[str, str] | None:
    """Return the layout and convention, if the operands state them. A row-major output is torch's convention."""
    a, b, c, d = orders = [given.get(column, "").lower().partition(":")[2] for column in OPERANDS]
    if not any(orders):
        return None
    rows = {"row": True, "t": True, "column": False, "col": False, "n": False}
    for letter, order in zip("ABD" if d else "ABC", (a, b, output := d or c or "column"), strict=True):
        if order not in rows:
            raise InputError(f"the layout of {letter} is {order[:40]!r}, but must be row or column")
    return "".join("NT"[rows[order] != rows[output]] for order in (a, b)), "torch" if rows[output] else "blas"
