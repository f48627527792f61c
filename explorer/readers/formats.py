"""Tells a file's kind from its content, and hands it to its reader."""

from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from explorer.model.run import Run
from explorer.model.workload import Kernels, ReadOptions, Shapes
from explorer.readers.source import Source


class Format(NamedTuple):
    module: str  # has recognises(source), and whichever of read_shapes, read_kernels and read_run it can serve
    name: str


# The first that recognises a file reads it, so the least particular comes last.
FORMATS = (
    Format("nsys", "an nsys profile"),
    Format("torch_trace", "a PyTorch trace"),
    Format("model_config", "a model's config"),
    Format("cublas_log", "a cuBLAS log"),
    Format("nvprof", "an nvprof trace"),
    Format("nsys_stats", "an nsys stats report"),
    Format("tunableop", "a TunableOp file"),
    Format("table", "a table of shapes"),
)
_LACKS = {
    "read_shapes": "names kernels but no GEMM's sizes: try explorer kernels, or get the shapes with explorer record",
    "read_kernels": "names no kernel that ran: try explorer shapes",
    "read_run": "is neither a run folder nor an nsys profile",
}


def read_shapes(path: Path, options: ReadOptions) -> Shapes:
    shapes: Shapes = _read("read_shapes", path, options)
    return shapes


def read_kernels(path: Path) -> Kernels:
    kernels: Kernels = _read("read_kernels", path)
    return kernels


def read_run(path: Path) -> Run:
    run: Run = _read("read_run", path)
    return run


def _read(function: str, path: Path, *arguments: Any) -> Any:
    source = Source(path)
    if not source.head_text.strip():
        raise source.error("it is empty")
    for format in FORMATS:
        reader = import_module(f"explorer.readers.{format.module}")
        if reader.recognises(source):
            if not hasattr(reader, function):
                raise source.error(f"it is {format.name}, which {_LACKS[function]}")
            return getattr(reader, function)(source, *arguments)
    raise source.error(f"it is none of the kinds that explorer reads: {', '.join(each.name for each in FORMATS)}")
