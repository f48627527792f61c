"""PyTorch's TunableOp files: the untuned list, and the results. Their sizes are already cuBLAS's."""

import re
from typing import Any

from explorer.model.algo import Algo
from explorer.model.errors import InputError
from explorer.model.problem import Problem
from explorer.model.workload import ReadOptions, Shapes, Use
from explorer.readers.remarks import Remarks
from explorer.readers.source import MIB, Source

LIMIT = 64 * MIB
KIND = "a TunableOp file"

_MARK = re.compile(r"""^["' \t]*(?:\w+TunableOp_|Validator["' ]*[,;\t])""", re.MULTILINE | re.IGNORECASE)
_SEPARATOR = re.compile(r"""["'\s]*[,;\t|]["'\s]*""")
_OP = re.compile(r"(gemm|gemmandbias|gemmstridedbatched|scaledgemm)tunableop_(.+)_[ntc]{2}")
_PARAMETERS = re.compile(
    r"(?P<layout>[ntc]{2})_(?P<m>#)_(?P<n>#)_(?P<k>#)(?:_b_(?P<batch>#))?"
    r"(?:_ld_(?P<lda>#)_(?P<ldb>#)_(?P<ldc>#)(?P<more>_\w+)?)?".replace("#", r"\d{1,18}")
)
_TYPE = re.compile(r"float[48]_[^_]+(?:_x2)?|[^_]+")
_SPELLINGS = {"c10::complex<float>": "c64", "c10::complex<double>": "c128", "tf32": "f32"}
_SOLUTION = re.compile(
    "gemm_cublaslt_id_(?P<id>#)_tile_(?P<tile>#)_stages_(?P<stages>#)_splitk_(?P<splitk>#)_red_(?P<reduction>#)"
    "_swizzle_(?P<swizzle>#)_custom_(?P<custom>#)_inner_(?P<inner>#)_cluster_(?P<cluster>#)".replace("#", r"\d{1,10}")
)
_BLAS_FIELD = re.compile(r"\b(stride_[abc]|alpha|beta): (-?\d{1,18}(?:\.\d+)?)[,\s]")
_ACTIVATION = re.compile(r"\bactivation: (relu|gelu)")
_NO_COUNTS = "TunableOp lists each problem once and has no call counts: every count is 1."
_NO_STRIDES = "the file has no batch strides: packed ones are assumed"
_NO_ACTIVATION = "the file does not say whether an activation follows the bias: none is assumed"


def recognises(source: Source) -> bool:
    return bool(_MARK.search(source.head_text.replace("\r", "\n")))


def read_shapes(source: Source, options: ReadOptions) -> Shapes:
    remarks, rows = Remarks("row"), _Rows()
    with source.open_text(LIMIT, KIND) as text:
        for number, line in enumerate(text, 1):
            rows.add(number, line.lower())
    for cause, numbers in rows.refused.items():
        remarks.left_out[f"{cause} ({'first in ' if len(numbers) > 1 else ''}line {numbers[0]})"] = len(numbers)
    remarks.assumed.update(rows.assumed)
    notes = [*rows.warnings, *remarks.notes()]
    if not rows.uses:
        raise source.error(" ".join([f"it is {KIND} without a GEMM to read.", *notes]))
    return Shapes(list(rows.uses.values()), [_NO_COUNTS, *notes])


class _Rows:
    def __init__(self) -> None:
        self.uses: dict[Problem, Use] = {}
        self.refused: dict[str, list[int]] = {}
        self.assumed: list[str] = []
        self.warnings: list[str] = []
        self._has_ld = False

    def add(self, number: int, line: str) -> None:
        op, parameters, solution, *_ = [*_SEPARATOR.split(line.strip().strip("\"'"), 3), "", "", ""]
        if op == "validator" or not (op or parameters):
            return
        unended = not line.endswith("\n") and not solution
        try:
            if unended and self._has_ld and "_ld_" not in parameters:  # it would pass for a row of an older PyTorch
                raise InputError("its sizes are incomplete")
            self._keep(_problem(op, parameters, line), _algo(solution), line)
        except InputError as error:
            cause = "the file is cut off in its last row" if unended else str(error)
            self.refused.setdefault(cause, []).append(number)
            return
        self._has_ld |= "_ld_" in parameters
        if unended:
            self.warnings.append(f"Line {number} has no line end: check that the file is not cut off there.")

    def _keep(self, problem: Problem, algo: Algo | None, line: str) -> None:
        """Keep a problem once. A file that several runs appended to repeats rows, which says nothing of counts."""
        if algo or problem not in self.uses:
            self.uses[problem] = Use(problem, algo=algo)
        if problem.batch > 1 and "stride_a" not in line:
            self.assumed.append(_NO_STRIDES)
        if "gemmandbias" in line and "activation" not in line:
            self.assumed.append(_NO_ACTIVATION)


def _problem(op: str, parameters: str, line: str) -> Problem:
    if not (named := _OP.fullmatch(op)):
        raise InputError("it names no GEMM operation")
    kind, types = named.groups()
    sizes = _PARAMETERS.fullmatch(parameters)
    if not sizes or (kind == "gemmstridedbatched") != bool(sizes["batch"]):
        raise InputError("its sizes are not written as in tn_1024_48_256_ld_256_256_1024")
    given = sizes.groupdict()
    layout, more = given.pop("layout"), given.pop("more") or ""
    fields: dict[str, Any] = {name: int(digits) for name, digits in given.items() if digits}
    fields |= _types(types) | _call(kind, more) | _blas_signature(kind, line)
    return Problem(layout=layout, **fields)


def _types(text: str) -> dict[str, Any]:
    """Read one type; the inputs' and the output's; or those of A, B and the output."""
    names = [_SPELLINGS.get(name, name) for name in _TYPE.findall(text)]
    if not 1 <= len(names) <= 3:
        raise InputError("its data types are unreadable")
    return {
        "dtype": names[0],
        "dtype_b": names[len(names) == 3],
        "out_dtype": names[-1] if len(names) > 1 else "",
        "compute": "tf32" if text == "tf32" else "",
    }


def _call(kind: str, more: str) -> dict[str, Any]:
    if kind == "scaledgemm":
        return {
            "api": "lt",
            "scaling": "vector" if "_rw_1" in more else "tensor",
            "epilogue": "bias" if re.search("_bias_(?!none)", more) else "none",
        }
    if kind == "gemmandbias":
        return {"api": "lt", "epilogue": "bias"}
    return {"api": "gemm" if kind == "gemm" else "strided"}


def _blas_signature(kind: str, line: str) -> dict[str, Any]:
    """Read what PYTORCH_TUNABLEOP_BLAS_LOG=1 adds to a row."""
    given = dict(_BLAS_FIELD.findall(line))
    fields: dict[str, Any] = {name: float(given[name]) for name in ("alpha", "beta") if name in given}
    if kind == "gemmstridedbatched":
        fields |= {name: int(x.partition(".")[0]) for name, x in given.items() if name.startswith("stride")}
    if activation := _ACTIVATION.search(line):
        fields["epilogue"] = f"{activation[1]}-bias"
    return fields


def _algo(solution: str) -> Algo | None:
    match = _SOLUTION.fullmatch(solution)
    return Algo(**{name: int(digits) for name, digits in match.groupdict().items()}) if match else None
