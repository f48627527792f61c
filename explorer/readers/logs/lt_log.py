"""The cuBLASLt log (CUBLASLT_LOG_LEVEL or _MASK): one line a record.

Trace lines are the calls. Api lines show a call's descriptors as addresses only, but spell out those of a query for
the heuristic. A name with type letters, such as cublasLtTSTMatmul, is cuBLAS serving a classic call.
"""

import re
from collections import Counter

from explorer.readers.logs.call import DAMAGED, Call, alignment
from explorer.readers.logs.chunks import Chunks, Pointers
from explorer.readers.logs.lt_record import decode
from explorer.readers.remarks import Remarks

START = "[cublasLt]["

_LINE = re.compile(r"\[cublasLt\]\[(\w+)\]\[(\w+)\]\[(\w+)\](.*)")
_POINTER = r"=(?:0[Xx])?([0-9A-Fa-f]+) +"
_TRACE = re.compile(
    rf" *A{_POINTER}(Adesc=\[[^\]]*\] )B{_POINTER}(Bdesc=\[[^\]]*\] )C{_POINTER}(Cdesc=\[[^\]]*\] )D{_POINTER}"
    r"(Ddesc=\[[^\]]*\] computeDesc=\[(?:[^\[\]]++|\[[^\]]*\])*+\]"
    r"(?: algo=\[[^\]]*\])?)[^\[]*?workSpaceSizeInBytes=(\d+)([^\[]*)"
)
_OPERANDS = re.compile(rf" *A{_POINTER}\S+ B{_POINTER}\S+ C=\S+ \S+ D{_POINTER}")
_ADDRESS = re.compile(r"Pointer=\w+")
_BETA = re.compile(r"beta=(\S+)")
_LIMIT = re.compile(r"maxWorkspaceSize[iI]nBytes=(\d+)")
_SM_COUNT = re.compile(r"multiProcessorCount=(\d{1,6})")
_DIRECT = "cublasLtMatmul"


class LtLog:
    def __init__(self, remarks: Remarks) -> None:
        self.direct: Counter[Call] = Counter()
        self.classic = Chunks()
        self.direct_queries: Counter[Call] = Counter()
        self.classic_queries = Chunks()
        self.unspelled: Counter[str] = Counter()  # the reasons why queries gave no problem
        self.gpu_sizes: set[int] = set()
        self.traced = False
        self.errors = 0
        self.direct_api_lines = 0
        self._remarks = remarks
        self._limits: dict[str, str | None] = {}  # by thread: the workspace limit of the classic call under way
        self._asked: dict[str, str] = {}  # by thread: a classic query whose call has not come yet

    def feed(self, text: str) -> None:
        for thread, level, function, rest in _LINE.findall(text):
            if level == "Trace":
                self._trace(thread, function, rest)
            elif level == "Api":
                self._api(thread, function, rest)
            elif level == "Error":
                self.errors += 1
            elif match := _SM_COUNT.search(rest):
                self.gpu_sizes.add(int(match[1]))

    def end_file(self) -> None:
        for thread in list(self._asked):
            self._answer(thread, ())
        self.classic.end_file()
        self.classic_queries.end_file()
        self._limits.clear()

    def _trace(self, thread: str, function: str, text: str) -> None:
        if not function.endswith("Matmul"):
            self._remarks.left_out[f"{function} is no GEMM"] += 1
            return
        self.traced = True
        if not (match := _TRACE.match(text)) or START in text:
            self._remarks.left_out[DAMAGED] += 1
            return
        a, a_desc, b, b_desc, _, c_desc, d, rest, workspace, tail = match.groups()
        direct, pointers = function == _DIRECT, (int(a, 16), int(b, 16), int(d, 16))
        call = decode(
            a_desc + b_desc + c_desc + _ADDRESS.sub("", rest),
            direct,
            # A classic call shows the workspace that its algo takes, mostly 0, and not the handle's limit.
            workspace if direct else self._limits.pop(thread, None),
            beta[1] if (beta := _BETA.search(tail)) else "0",
            _alignment(a_desc, pointers),
        )
        if isinstance(call, str):
            self._remarks.left_out[call] += 1
        elif direct:
            self.direct[call] += 1
        else:
            self.classic.add(thread, call, pointers)

    def _api(self, thread: str, function: str, text: str) -> None:
        if function == _DIRECT:
            self.direct_api_lines += 1
        elif function == f"{_DIRECT}AlgoGetHeuristic":
            if call := self._query(text, True, ()):
                self.direct_queries[call] += 1
        elif function.endswith("MatmulAlgoGetHeuristic"):
            self._answer(thread, ())
            self._asked[thread], self._limits[thread] = text, _limit(text)
        elif function.endswith("Matmul"):
            match = _OPERANDS.match(text)
            self._answer(thread, tuple(int(digits, 16) for digits in match.groups()) if match else ())

    def _answer(self, thread: str, pointers: Pointers) -> None:
        """Join these pointers to the thread's last query, since cuBLAS asks just before each classic call."""
        if (text := self._asked.pop(thread, None)) and (call := self._query(text, False, pointers)):
            self.classic_queries.add(thread, call, pointers)

    def _query(self, text: str, direct: bool, pointers: Pointers) -> Call | None:
        call = decode(_ADDRESS.sub("", text), direct, _limit(text), "0", _alignment(text, pointers or (0, 0, 0)))
        if isinstance(call, str):
            self.unspelled[call] += 1
            return None
        return call


def _limit(query: str) -> str | None:
    return match[1] if (match := _LIMIT.search(query)) else "0" if "preference=[" in query else None


def _alignment(descriptors: str, pointers: Pointers) -> int:
    """Return a call's alignment. An array of pointers says nothing of where the matrices lie."""
    return alignment(0, 0, 0) if "POINTER_ARRAY" in descriptors else alignment(*pointers)
