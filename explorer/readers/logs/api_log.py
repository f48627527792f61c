"""The cuBLAS API log (CUBLAS_LOGINFO_DBG): a record of many lines for each call, and handles whose state carries on."""

import re
from collections import Counter
from functools import lru_cache
from string import hexdigits

from explorer.model.dtypes import COMPUTES
from explorer.model.errors import InputError
from explorer.model.problem import DEFAULT_WORKSPACE
from explorer.readers.logs import enums
from explorer.readers.logs.call import CACHED_RECORDS, DAMAGED, Call, alignment, decoder, problem_of
from explorer.readers.remarks import Remarks

START = "I! cuBLAS (v"
LONGEST_RECORD = 1 << 16

_FUNCTION = re.compile(r"[^\n(]{0,80}? (cublas\w+)\(")
_GEMM = re.compile(r"cublas(?:([SDCZH])g|G)em(?:m(?:3m)?|v)(StridedBatched|Batched)?(?:Ex)?(?:_v2)?(?:_64)?")
_HOUSEKEEPING = re.compile(r"cublas(?:Get|Set|Create|Logger|Init|Shutdown|Alloc|Free|Xerbla)")
_STATEFUL = re.compile(r"cublas(?:SetWorkspace|SetSmCountTarget|SetStream|Destroy)")
_ARGUMENT = re.compile(r"i! +(\w+): type=[^;\n]*; val=(?!POINTER)(.*)")
_MARK = "POINTER (IN HEX:)"  # stands where an address was
_OPERAND = re.compile(r"i! +[ABCxy]: type=[^;\n]*; val=$")
_ADDRESS = re.compile(r"POINTER \(IN HEX:([^)\n]*)\)")
_FOOTER = re.compile(r"i! ?Process=(\d+);[^\n]*?Handle=POINTER \(IN HEX:([^;\s]*)(?:.*MathMode=(.*)|.*)\n")
_LETTERS = {"S": "f32", "D": "f64", "C": "c64", "Z": "c128", "H": "f16"}
_APIS = {None: "gemm", "StridedBatched": "strided", "Batched": "pointer-array"}
_MATH_MODES = {"CUBLAS_TF32_TENSOR_OP_MATH": "tf32", "CUBLAS_TENSOR_OP_MATH": "fast-f16"}

Handle = tuple[str, str]  # its process and its address


class ApiLog:
    def __init__(self, remarks: Remarks) -> None:
        self.calls: Counter[Call] = Counter()
        self._remarks = remarks
        self._workspaces: dict[Handle, str] = {}
        self._sm_counts: dict[Handle, str] = {}
        self._open: str | None = None  # the last record, which may go on in the next block

    def feed(self, text: str) -> None:
        rest, *records = text.split(START)
        if self._open is not None:
            records.insert(0, self._open + rest[:LONGEST_RECORD])
        if records:
            self._open = records.pop()[:LONGEST_RECORD]
        for record in records:
            self._read(record)

    def end_file(self) -> bool:
        """Finish a file, and return whether its last record was whole."""
        record, self._open = self._open, None
        if record is not None:
            if not _FOOTER.search(record):
                return False
            self._read(record)
        return True

    def _read(self, record: str) -> None:
        function = match[1] if (match := _FUNCTION.match(record)) else ""
        if _STATEFUL.match(function):
            self._set_state(function, record)
        elif _GEMM.fullmatch(function):
            self._count(self._gemm(function, record))
        elif "Grouped" in function:
            self._count(f"{function} is logged without its sizes")
        elif not _HOUSEKEEPING.match(function):
            self._count(f"{function} is no GEMM" if function else DAMAGED)

    def _count(self, call: Call | str) -> None:
        if isinstance(call, str):
            self._remarks.left_out[call] += 1
        else:
            self.calls[call] += 1

    def _set_state(self, function: str, record: str) -> None:
        if not (footer := _FOOTER.search(record)):
            self._count(DAMAGED)
            return
        handle = footer[1], footer[2]
        if function.startswith(("cublasSetStream", "cublasDestroy")):  # a new stream resets the workspace
            self._workspaces.pop(handle, None)
            if function.startswith("cublasDestroy"):
                self._sm_counts.pop(handle, None)
        elif argument := _ARGUMENT.search(record):
            (self._workspaces if "Workspace" in function else self._sm_counts)[handle] = argument[2]

    def _gemm(self, function: str, record: str) -> Call | str:
        if not (footer := _FOOTER.search(record)):
            return DAMAGED
        handle = footer[1], footer[2]
        # Without its time and addresses a record repeats, and is parsed once.
        parts = _ADDRESS.split(record[: record.find("i! Time", 0, footer.start())])
        text = _MARK.join(parts[::2])
        return _decode(
            function,
            text,
            _alignment(*[parts[2 * place + 1][-1:] for place in _operand_places(text)]),
            footer[3] or "",
            self._workspaces.get(handle),
            self._sm_counts.get(handle),
        )


@lru_cache(CACHED_RECORDS)
def _operand_places(text: str) -> list[int]:
    """Return which of a record's addresses are those of A, B and C."""
    return [place for place, before in enumerate(text.split(_MARK)[:-1]) if _OPERAND.search(before)]


@lru_cache(CACHED_RECORDS)
def _alignment(*last_digits: str) -> int:
    a, b, c, *_ = *(int(digit, 16) for digit in last_digits if digit in list(hexdigits)), 0, 0, 0
    return alignment(a, b, c)


@decoder
def _decode(function: str, text: str, align: int, math_mode: str, workspace: str | None, sm_count: str | None) -> Call:
    arguments = _ARGUMENT.findall(text)
    given = {name.lower(): value.strip() for name, value in arguments}
    if len(given) < len(arguments):
        raise ValueError("the lines of two records are mixed")
    letter, batching = _GEMM.findall(function)[0]
    given = _with_one_column(given) if "gemv" in function else given
    api = _APIS[batching or None]
    a, b, c = (enums.dtype(given[f"{x}type"]) if "Ex" in function else _LETTERS[letter] for x in "abc")
    compute, assumed = _compute(letter, given, a, math_mode)
    problem = problem_of(
        align,
        **{name: int(given[name]) for name in ("m", "n", "k", "lda", "ldb", "ldc")},
        **{f"stride_{x}": int(given[f"stride{x}"]) for x in "abc" if api == "strided"},
        batch=1 if api == "gemm" else int(given.get("batchcount") or given["batchsize"]),
        dtype=a,
        dtype_b=b,
        out_dtype=c,
        compute=compute,
        layout="".join(given[name].removeprefix("CUBLAS_OP_")[:1] for name in ("transa", "transb")),
        api=api,
        workspace=DEFAULT_WORKSPACE if workspace is None else int(workspace),
        sm_count=int(sm_count or 0),
    )
    return Call(problem, assumed=(assumed,) if assumed else ())


def _with_one_column(gemv: dict[str, str]) -> dict[str, str]:
    """Return a gemv's arguments as a GEMM's. A strided x is a row, which is a transposed column."""
    if int(gemv["incy"]) != 1 or int(gemv["incx"]) < 1:
        raise InputError("a gemv whose result is not packed, or that runs backwards, is no GEMM")
    m, k = (gemv["m"], gemv["n"]) if "OP_N" in gemv["trans"] else (gemv["n"], gemv["m"])
    of_x = {"transb": "N", "ldb": k} if int(gemv["incx"]) == 1 else {"transb": "T", "ldb": gemv["incx"]}
    strides = {f"stride{ours}": gemv.get(f"stride{theirs}", "") for ours, theirs in ("bx", "cy")}
    return gemv | {"m": m, "n": "1", "k": k, "transa": gemv["trans"], "ldc": m} | of_x | strides


def _compute(letter: str, given: dict[str, str], dtype: str, math_mode: str) -> tuple[str, str]:
    """Return the compute type and what was assumed. The handle's math mode lowers only 32-bit data's precision."""
    if letter:
        compute, assumed = {"H": "f16", "D": "f64", "Z": "f64"}.get(letter, "f32"), ""
    else:
        compute, assumed = enums.compute(given["computetype"])
    if "CUBLAS_PEDANTIC_MATH" in math_mode and f"{compute}-pedantic" in COMPUTES:
        compute = f"{compute}-pedantic"
    if compute == "f32" and not assumed and dtype in ("f32", "c64"):
        compute = next((_MATH_MODES[mode] for mode in re.findall(r"\w+", math_mode) if mode in _MATH_MODES), compute)
    return compute, assumed
