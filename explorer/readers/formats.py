"""Tells a file's kind from its content, and hands it to its reader."""

import re
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from explorer.model.run import Run
from explorer.model.workload import Kernels, ReadOptions, Shapes
from explorer.readers.logs import reader as cublas_log
from explorer.readers.source import Source
from explorer.readers.tables.sheets import is_workbook


class Format(NamedTuple):
    module: str  # has recognises(source), and whichever of read_shapes, read_kernels and read_run it can serve
    name: str


# The first that recognises a file reads it, so the least particular comes last.
FORMATS = (
    Format("nsys.reader", "an nsys profile"),
    Format("torch.reader", "a PyTorch trace"),
    Format("torch.printed", "a table of torch.profiler"),
    Format("logs.reader", "a cuBLAS log"),
    Format("nsys.nvprof", "an nvprof trace"),
    Format("nsys.ncu", "an Nsight Compute CSV"),
    Format("models.reader", "a model's config"),  # after those three, which may begin with a program's own JSON
    Format("nsys.stats", "an nsys stats report"),
    Format("torch.tunableop", "a TunableOp file"),
    Format("tables.reader", "a table of shapes"),
)
_PLAN = re.compile(r'\s*\{\s*"plan_format"')
_UNREAD = {
    r"(?:hipblaslt|rocblas)-bench.* -m \d": "it holds hipblaslt-bench or rocblas-bench commands, which are not read: "
    "give the table that they print, or one with the columns m, n and k",
    r"==PROF==|Section: GPU Speed Of Light|^NVR\0": "it is from Nsight Compute, but does not begin with its CSV: "
    "add --csv --log-file FILE to ncu, with --import for a saved report",
    r"GPU activities: +[\d.]+%": "it has rows of nvprof's summary, but not the header above them: include that line",
    "mimetypeapplication/vnd.oasis.opendocument.spreadsheet|^\ufffd\ufffd\x11\u0871\x1a": "it is an ods or xls "
    "workbook, or has a password: save it as plain xlsx or CSV",
}
_NOT_UTF8 = "Some names are not UTF-8 and show \ufffd in place of a letter: save the file as UTF-8."
_LACKS = {
    "read_shapes": "names kernels but no GEMM's sizes: try explorer kernels, or get the shapes with explorer record",
    "read_kernels": "names no kernel that ran: try explorer shapes",
    "read_run": "is neither a run folder nor an nsys profile",
}


def read_shapes(path: Path, options: ReadOptions) -> Shapes:
    shapes: Shapes = _read("read_shapes", Source(path), options)
    if any("\ufffd" in use.name + use.kernel for use in shapes.uses):
        shapes.notes.append(_NOT_UTF8)
    return shapes


def read_all_shapes(paths: Sequence[Path], options: ReadOptions) -> Iterator[tuple[str, Shapes]]:
    """Yield each file's name and shapes. Logs are read as one, since a classic call is in both libraries' logs."""
    logs = []
    for source in map(Source, paths):
        if _format(source, bool(options.columns)).module == "logs.reader":
            logs.append(source)
        else:
            yield source.path.name, read_shapes(source.path, options)
    if len(logs) == 1:
        yield logs[0].path.name, read_shapes(logs[0].path, options)
    elif logs:
        yield f"{len(logs)} logs", cublas_log.read_several(logs)


def read_kernels(path: Path) -> Kernels:
    if is_workbook(source := Source(path)):
        raise source.error("it is a workbook, from which only shapes are read: save a profiler's report as CSV")
    kernels: Kernels = _read("read_kernels", source)
    if any("\ufffd" in total.range + total.kernel for total in kernels.totals):
        kernels.notes.append(_NOT_UTF8)
    return kernels


def read_run(path: Path) -> Run:
    run: Run = _read("read_run", Source(path))
    return run


def _read(function: str, source: Source, *arguments: ReadOptions) -> Any:
    format = _format(source, any(options.columns for options in arguments))
    reader = import_module(f"explorer.readers.{format.module}")
    if not hasattr(reader, function):
        raise source.error(f"it is {format.name}, which {_LACKS[function]}")
    return getattr(reader, function)(source, *arguments)


def _format(source: Source, has_columns: bool) -> Format:
    if not source.head_text.strip():
        raise source.error("it is empty")
    if _PLAN.match(source.head_text):
        raise source.error("it is a plan: explorer check verifies it, and explorer export --to csv lists its problems")
    for format in FORMATS:
        if import_module(f"explorer.readers.{format.module}").recognises(source):
            return format
    for mark, cause in _UNREAD.items():
        if re.search(mark, source.head_text):
            raise source.error(cause)
    if has_columns:
        return FORMATS[-1]
    kinds = ", ".join(each.name for each in FORMATS)
    raise source.error(f"it is none of the kinds that explorer reads: {kinds} (whose sizes --column can name)")
