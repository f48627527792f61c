"""Types and transposes as tables spell them: `bf16→fp32`, `CUDA_R_16BF`, CUTLASS's `f16:row`, hipBLASLt's `bf16_r`."""

import re
from collections.abc import Mapping

from explorer.model.dtypes import COMPUTES, DTYPES
from explorer.model.errors import InputError
from explorer.model.problem import layout_name

_ONE_TYPE = (
    r"(?:[\w.]*\.|\w+::k?|c_)?(?:(?:[bctx]?fp?|b?float|complex|u?int|[ius])(?:4|8|16|32|64|128)|f?e\dm\d|half|float"
    r"|double|single|(?:cuda|hip)_[rc]_\d+[a-z]+|(?:cu|hip)blas_compute)(?:_\w+|fn|fnuz)?"
)
_ARROW, _TIMES = re.compile(r"\s*(?:→|[-=]+>| to )\s*"), re.compile(r"\b\s*[×*@]\s*\b| x ")
TYPE = re.compile(rf"(?i){_ONE_TYPE}(?::\w+|(?:(?:\W+| to | x ){_ONE_TYPE})+\W*|\s*\(.*)?")
LAYOUT = re.compile(r"(?i)[nt]\W*[nt]|[rc]{3}")
TRANSPOSE = re.compile(r"(?i)(?:\w+blas_op(?:eration)?_)?[nt]|\w+blas_op_c|(?:\w+::)*(row|col)(?:umn)?(?:[\W_]?major)?")
YES_NO = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), True)
YES_NO |= dict.fromkeys(("0", "0.0", "false", "f", "no", "n", "none"), False)

_AFFIXES = re.compile(r"^\w+::k?|^c_(?=[a-z])|^f(?=e\dm\d)|^(cuda|hip|cublas|hipblas)_|(?:_fnuz)?_r$|fnuz$")
_FAST = re.compile(r"_tensorop_[sc][\dx]+(tf32|b?f16)gemm")  # CUTLASS's kernels that round 32-bit operands
_TYPES = {"s8": "i8", "s32": "i32", "f8": "e4m3", "fp8": "e4m3", "bf8": "e5m2", "xf32": "tf32"}
_TYPES |= {"cf32": "c64", "f32_c": "c64", "cf64": "c128", "f64_c": "c128"}
_TYPES |= {x: name for name, each in DTYPES.items() for x in (each.cuda_name.lower(), *each.aliases)}
_COMPUTES = {"c64": "f32", "c128": "f64"} | {f"compute_{x.cuda_name.lower()}": name for name, x in COMPUTES.items()}
_COMPUTES |= {f"f32_{fast}{name}": f"fast-{name}" for fast in ("", "fast_") for name in ("f16", "bf16")}


def types(given: Mapping[str, str]) -> dict[str, str]:
    """Return the fields that are types, under explorer's names. The cell of `dtype` may be `A × B → C`."""
    inputs, *output = _ARROW.split(given.get("dtype", ""), 1)
    found = dict(zip(("dtype", "dtype_b"), _TIMES.split(inputs, 1) if inputs else (), strict=False))
    found |= {"out_dtype": output[0]} if output else {}
    found |= {name: given[name] for name in ("dtype_b", "out_dtype", "bias_dtype", "compute") if name in given}
    words = {name: _AFFIXES.sub("", x.lower().removeprefix("torch.")).partition(":")[0] for name, x in found.items()}
    found = {name: _TYPES.get(word, word) for name, word in words.items()}
    if "compute" in found:
        found["compute"] = _COMPUTES.get(found["compute"], found["compute"])
    if found.get("dtype") == "tf32" and found.get("compute", "f32") == "f32":
        found["compute"] = "tf32"
    if found.get("dtype") in ("f32", "c64") and (fast := _FAST.search(given.get("name", ""))):
        found["compute"] = fast[1] if fast[1] == "tf32" else f"fast-{fast[1]}"
    return {name: "f32" if word == "tf32" and name != "compute" else word for name, word in found.items()}


def storage(given: Mapping[str, str], convention: str) -> tuple[str, str]:
    """Return the layout and the convention. Where the table says how the output is stored, row-major is torch's."""
    cells = {x: given[f"trans_{x}"] for x in "abc" if f"trans_{x}" in given}
    stated = re.sub(r"\W", "", given.get("layout", ""))
    if re.fullmatch("(?i)[rc]{3}", stated):
        cells, stated = {x: "row" if y in "rR" else "col" for x, y in zip("abc", stated, strict=True)}, ""
    if "c" in cells or ":" in cells.get("a", "").replace("::", ""):
        convention = "torch" if _transpose("c", cells.get("c", "n"), "blas") == "T" else "blas"
    layout = layout_name(stated or "NN")
    flags = "".join(_transpose(x, cells.get(x, letter), convention) for x, letter in zip("ab", layout, strict=True))
    if stated and flags != layout:
        raise InputError(f"the layout is {layout}, but the transposes say {flags}")
    return flags, convention


def _transpose(operand: str, text: str, convention: str) -> str:
    word = text.rpartition(":")[2].lower()
    if ":" in text:  # CUTLASS's letters are those of column-major operands
        word = {"n": "col", "t": "row"}.get(word, word)
    if found := TRANSPOSE.fullmatch(word):
        return "NT"[(found[1] == "row") != (convention == "torch")] if found[1] else word[-1].upper()
    if word == "none" or word not in (*YES_NO, "c"):
        raise InputError(f"the layout of {operand.upper()} is {word[:40]!r}, but must be N, T, C, row or column")
    return "C" if word == "c" else "NT"[YES_NO[word]]
