"""The descriptors of one line of the cuBLASLt log, as a call. The log leaves out whatever has its default value."""

import re
from typing import Any, NamedTuple

from explorer.model.dtypes import DTYPES
from explorer.model.errors import InputError
from explorer.model.problem import DEFAULT_WORKSPACE, EPILOGUES
from explorer.model.scales import SCALE_MODES
from explorer.readers.logs import enums
from explorer.readers.logs.call import Call, decoder, problem_of

_GROUP = re.compile(r"(\w+)=\[([^\]]*)\]")
_PAIR = re.compile(r"(\w+)=([^\s\]]+)")
_NESTED = re.compile(r" ?emulationDesc=\[[^\]]*\]")
_SCALINGS = {mode.logged: name for name, mode in SCALE_MODES.items()}
_GROUPED = "a grouped call keeps its sizes on the GPU, where the log does not show them"
_SOME_BETA = "the log says only that beta is not 0, or lies on the GPU: 1 is assumed"
_NEW_ALGO = "the algo has a field that explorer does not know, and is not kept"


class _Operand(NamedTuple):
    dtype: str
    rows: int
    cols: int
    ld: int
    stride: int
    row_major: bool
    operation: str


@decoder
def decode(descriptors: str, direct: bool, workspace: str | None, beta: str, align: int) -> Call:
    groups = {name: dict(_PAIR.findall(text)) for name, text in _GROUP.findall(_NESTED.sub("", descriptors))}
    how, output = groups["computeDesc"], groups.get("Ddesc") or groups["Cdesc"]
    compute, nearest = enums.compute(how["computeType"])
    geometry = _geometry(
        _operand(groups["Adesc"], how.get("transa", "N")),
        _operand(groups["Bdesc"], how.get("transb", "N")),
        _operand(output, "N"),
    )
    scalings = [_scaling(how, name) if DTYPES[geometry["dtype"]].is_fp8 else "none" for name in "ab"]
    scaling, scaling_b = reversed(scalings) if _operand(output, "N").row_major else scalings
    epilogue, batch = _epilogue(how), int(output.get("batchCount", 1))
    pointers = "POINTER_ARRAY" in output.get("batchMode", "") and (epilogue, scaling) == ("none", "none")
    has_vector = "bias" in epilogue or "bgrad" in epilogue
    problem = problem_of(
        align,
        **geometry,
        batch=batch,
        api="pointer-array" if pointers else "lt" if direct else "strided" if batch > 1 else "gemm",
        compute=compute,
        beta=1.0 if beta == "?" else float(beta),
        epilogue=epilogue,
        bias_dtype=enums.dtype(how["biasDataType"]) if "biasDataType" in how and has_vector else None,
        scaling=scaling,
        scaling_b=scaling_b,
        fast_accum=scaling != "none" and how.get("fastAccumulationFlag", "0") != "0",
        workspace=DEFAULT_WORKSPACE if workspace is None else int(workspace),
        sm_count=int(how.get("smCountTarget", 0)),
    )
    algo = enums.algo(groups.get("algo", {}))
    assumed = (nearest, _SOME_BETA if beta == "?" else "", _NEW_ALGO if algo is None and groups.get("algo") else "")
    return Call(problem, algo, tuple(filter(None, assumed)))


def _operand(layout: dict[str, str], operation: str) -> _Operand:
    order = layout.get("order", "COL").rpartition("ORDER_")[2]
    if order not in ("COL", "ROW", "0", "1"):
        raise InputError(f"explorer has no matrix order {order}")
    if layout.get("rows", "0") == layout.get("cols", "0") == "0" or "GROUPED" in layout.get("batchMode", ""):
        raise InputError(_GROUPED)
    rows, cols, ld = (int(layout[name]) for name in ("rows", "cols", "ld"))
    stride = int(layout.get("stridedBatchOffset", 0)) if "POINTER" not in layout.get("batchMode", "") else ld * cols
    return _Operand(enums.dtype(layout["type"]), rows, cols, ld, stride, order in ("ROW", "1"), operation[-1])


def _geometry(a: _Operand, b: _Operand, d: _Operand) -> dict[str, Any]:
    """Return sizes and layout. A row-major D is the column-major transpose, so A and B change places."""
    (m, k), (inner, n) = ((x.rows, x.cols) if x.operation == "N" else (x.cols, x.rows) for x in (a, b))
    if (m, n, k) != (d.rows, d.cols, inner):
        raise InputError("the sizes of A, B and D do not fit together")
    if d.row_major:
        a, b, m, n = b, a, n, m
    return {
        **{"m": m, "n": n, "k": k, "layout": _letter(a, d) + _letter(b, d)},
        **{"dtype": a.dtype, "dtype_b": b.dtype, "out_dtype": d.dtype},
        **{"lda": a.ld, "ldb": b.ld, "ldc": d.ld, "stride_a": a.stride, "stride_b": b.stride, "stride_c": d.stride},
    }


def _letter(operand: _Operand, d: _Operand) -> str:
    transposed = (operand.operation != "N") ^ operand.row_major ^ d.row_major
    if operand.operation != "C" or not DTYPES[operand.dtype].is_complex:
        return "T" if transposed else "N"
    if not transposed:
        raise InputError("explorer has no layout that conjugates without transposing")
    return "C"


def _epilogue(how: dict[str, str]) -> str:
    name = how.get("epilogue", "DEFAULT").removeprefix("EPILOGUE_")
    word = "none" if name == "DEFAULT" else name.lower().replace("_", "-")
    if word not in EPILOGUES:
        raise InputError(f"explorer has no epilogue {name}")
    return word


def _scaling(how: dict[str, str], operand: str) -> str:
    if (mode := how.get(f"{operand}ScaleMode", "SCALAR_32F")) not in _SCALINGS:
        raise InputError(f"explorer has no scale mode {mode}")
    return _SCALINGS[mode]
