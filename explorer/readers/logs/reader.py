"""cuBLAS API logs and cuBLASLt logs, alone or mixed with each other and with a program's own output."""

import re
from collections.abc import Iterable, Sequence

from explorer.model.errors import InputError
from explorer.model.workload import ReadOptions, Shapes
from explorer.readers.logs.api_log import ApiLog
from explorer.readers.logs.join import joined
from explorer.readers.logs.lt_log import LtLog
from explorer.readers.remarks import Remarks
from explorer.readers.source import GIB, HEAD_BYTES, MIB, Source

LIMIT = 64 * GIB
KIND = "a cuBLAS log"
BLOCK = MIB
SEARCHED = 32 * MIB  # a program may print much before its first call

_MARKS = (re.compile(rb"I! cuBLAS \(v\d"), re.compile(rb"\[cublasLt\]\[\w+\]\["))
_WHOLE_LINE = re.compile(r".*(?: stream=\w+|COMPILED WITH: .*\)|AlgoGetHeuristic\].* computeDesc=\[[^\]]*\])\s*")
_BEGUN_LINE = re.compile(r"^\[[\d: -]*$|^\[[\d: -]{19}\]|^[Ii](?:!|$)|\[cublasLt\]")
_WRAPPED = (
    re.compile(r"\[cublasLt\]\[.*+(?:\n(?!.*\[cublasLt\]).*){1,3}?(?:[A-D]desc=\[|computeDesc=\[|stream=0[Xx])"),
    re.compile(r"I! cuBLAS \(v(?!.*called:).*+(?:\n(?![Ii]!).*){1,6}?called:"),
)
_WRAPS = "Records are wrapped over several lines, so calls are lost or misread: give the log as the library wrote it."
_NO_LT = "The API log lacks calls made straight to cuBLASLt, such as those with a bias: explorer record gets both."
_HOW = "CUBLASLT_LOG_LEVEL=2 or CUBLAS_LOGINFO_DBG=1 logs them, and explorer record sets both"


def recognises(source: Source) -> bool:
    beginning = source.head
    if len(beginning) == HEAD_BYTES and b"\0" not in beginning and not _is_marked(beginning):
        with source.open(LIMIT, "any file") as file:
            beginning = file.read(SEARCHED)
    return _is_marked(beginning)


def _is_marked(data: bytes) -> bool:
    data = data.replace("\xa0".encode(), b" ")
    return any(mark.search(data) for mark in _MARKS)


def read_shapes(source: Source, options: ReadOptions) -> Shapes:
    shapes = read_logs([source])
    if not shapes.uses:
        raise source.error(_why_empty(f"it is {KIND} without a GEMM to read", shapes))
    return shapes


def read_several(sources: Sequence[Source]) -> Shapes:
    """Read several logs. Some may hold no GEMM, as when a process only made a handle, but not all."""
    shapes = read_logs(sources)
    if not shapes.uses:
        raise InputError(_why_empty(f"none of the {len(sources)} logs has a GEMM to read", shapes))
    shapes.notes.append("They are taken for one run: a call in both a cuBLAS and a cuBLASLt log counts once.")
    return shapes


def _why_empty(fact: str, shapes: Shapes) -> str:
    return " ".join([f"{fact}." if _WRAPS in shapes.notes else f"{fact}: {_HOW}.", *shapes.notes])


def read_logs(sources: Iterable[Source]) -> Shapes:
    """Read the logs of one run of a program. A call that is in two of them counts once."""
    remarks = Remarks("call")
    api, lt = ApiLog(remarks), LtLog(remarks)
    scans = [_scan(source, api, lt) for source in sources]
    cut = sum(not is_whole for is_whole, _ in scans)
    uses = joined(api.calls, lt, remarks)
    notes = remarks.notes()
    if any(is_wrapped for _, is_wrapped in scans):
        notes.insert(0, _WRAPS)
    if cut:
        which = "The log is" if cut == 1 else f"{cut} logs are"
        notes.insert(0, f"{which} cut off in the last record; all before it was read.")
    if api.calls and not (lt.traced or lt.direct_queries or lt.classic_queries.calls):
        notes.append(_NO_LT)
    if lt.errors:
        notes.append(f"cuBLASLt logged errors ({lt.errors:,}), so some of these calls may not have run.")
    return Shapes(uses, notes)


def _scan(source: Source, api: ApiLog, lt: LtLog) -> tuple[bool, bool]:
    """Read one log. Return whether it ends with a whole record, and whether its first records are wrapped."""
    tail, wrapped = "", None
    with source.open_text(LIMIT, KIND) as text:
        while block := text.read(BLOCK):
            block = block.replace("\xa0", " ")  # a log that was copied from a web page
            lines, end, tail = (tail[-BLOCK:] + block).rpartition("\n")
            if wrapped is None and _is_marked(lines.encode()):
                wrapped = any(mark.search(lines + end + tail) for mark in _WRAPPED)
            api.feed(lines + end)
            lt.feed(lines)
    whole = bool(_WHOLE_LINE.fullmatch(tail[-4096:])) or not _BEGUN_LINE.search(tail)
    if whole:
        lt.feed(tail)
    lt.end_file()
    return api.end_file() and whole, bool(wrapped)
