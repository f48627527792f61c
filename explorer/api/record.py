"""The GEMMs of a program that is not changed, from the libraries' own logs."""

import itertools
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from explorer.api.child import run_child
from explorer.api.devices import PathArg
from explorer.cliffs.workload import shapes_table
from explorer.model.errors import ExplorerError, InputError
from explorer.model.workload import Shapes
from explorer.readers.logs.reader import read_logs
from explorer.readers.source import Source
from explorer.report.tables import write_csv

SHAPES = "shapes.csv"
_GRAPHS = "Calls replayed from a CUDA graph are counted once, when they were captured."
_NO_GEMM = (
    "No GEMM was seen. Check that the program reached its GPU work; that its GEMMs go to cuBLAS 11 or later, and not "
    "to kernels of Triton, CUTLASS or TensorRT; and that the CUBLAS_LOG* and CUBLASLT_LOG* variables reach it, which "
    "a container, sudo, ssh or a job scheduler can prevent."
)


@dataclass(frozen=True)
class Recording:
    status: int  # the program's; 128 + n if signal n ended it
    path: Path  # of shapes.csv
    shapes: pd.DataFrame
    notes: list[str]


def record(
    command: Sequence[PathArg], out: PathArg | None = None, *, overwrite: bool = False, keep_logs: bool = False
) -> Recording:
    """Run a program, without a shell, and write its distinct GEMMs to shapes.csv in `out` or a new runs/record-N."""
    if isinstance(command, str) or not command:
        raise InputError("give the program and its arguments as separate words, as in: record -- python train.py")
    folder, logs, is_new = _folders(out, overwrite)
    try:
        status = run_child([os.fspath(word) for word in command], _environment(logs))
    except InputError:
        logs.rmdir()
        if is_new:
            folder.rmdir()
        raise
    shapes = _read(logs)
    table = shapes_table(shapes.uses)
    _write(table, logs, folder / SHAPES)
    notes = [*shapes.notes, _GRAPHS if shapes.uses else _NO_GEMM]
    if keep_logs:
        notes.append(f"The logs are in {logs}.")
    else:
        shutil.rmtree(logs, ignore_errors=True)
    return Recording(status, folder / SHAPES, table, notes)


def _folders(out: PathArg | None, overwrite: bool) -> tuple[Path, Path, bool]:
    """The recording's, a fresh one in it for the logs, and whether the first was made here."""
    if "%i" in str(Path(out or "").resolve()):
        raise InputError("the folder's path holds %i, which cuBLAS would replace by a process id: give another --out")
    try:
        is_new = out is None or not Path(out).exists()
        folder = _numbered_folder() if out is None else Path(out)
        if (folder / SHAPES).exists() and not overwrite:
            raise InputError(f"{folder} already holds a recording: give another --out, or --overwrite")
        folder.mkdir(parents=True, exist_ok=True)
        return folder, Path(tempfile.mkdtemp(prefix="logs-", dir=folder)).resolve(), is_new
    except OSError as error:
        raise InputError(f"cannot write to {out or 'runs'}: {error.strerror}") from error


def _numbered_folder() -> Path:
    Path("runs").mkdir(exist_ok=True)
    numbers = itertools.count(1)
    while True:
        folder = Path("runs", f"record-{next(numbers)}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder


def _environment(logs: Path) -> dict[str, str]:
    """Both logs: only Lt's has direct Lt calls and the algos, and only the other has a handle's workspace limit."""
    inherited = {name: value for name, value in os.environ.items() if name != "CUBLASLT_LOG_MASK"}
    return inherited | {
        "CUBLAS_LOGINFO_DBG": "1",
        "CUBLAS_LOGDEST_DBG": str(logs / "cublas_%i.log"),
        "CUBLASLT_LOG_LEVEL": "2",
        "CUBLASLT_LOG_FILE": str(logs / "cublaslt_%i.log"),
    }


def _read(logs: Path) -> Shapes:
    return read_logs(Source(path) for path in sorted(logs.glob("*.log")))


def _write(table: pd.DataFrame, logs: Path, path: Path) -> None:
    """An earlier recording gives way only to a whole new one."""
    try:
        logs.mkdir(parents=True, exist_ok=True)  # the program may have cleared its output folder
        with (logs / SHAPES).open("w", encoding="utf-8") as file:
            write_csv(table, file)
        (logs / SHAPES).replace(path)
    except OSError as error:
        raise ExplorerError(f"cannot write {path}: {error.strerror}; the logs are still in {logs}") from error
