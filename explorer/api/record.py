"""The GEMMs of a program that is not changed: counted by the interposer, or else read from the libraries' logs."""

import shutil
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from explorer.api.child import own_environment, run_child, shell_status, survivors_note, words_of
from explorer.api.devices import PathArg
from explorer.api.recordings import SHAPES, joined
from explorer.cliffs.workload import shapes_table
from explorer.model.errors import ExplorerError, InputError
from explorer.model.problem import Problem
from explorer.model.workload import Shapes, merged
from explorer.native.library import library_file
from explorer.native.preload import QUIET_LOGS, SITES, TALLY, preloading, without_interposer
from explorer.readers import tallies
from explorer.readers.logs.reader import read_logs
from explorer.readers.source import Source

_GRAPHS = "Calls replayed from a CUDA graph are counted once, when they were captured."
_NO_GEMM = (
    "No GEMM was seen. Check that the program reached its GPU work; that its GEMMs go to cuBLAS 11 or later, and not "
    "to kernels of Triton, CUTLASS or TensorRT; and that its environment variables reach it, which "
    "a container, sudo, ssh or a job scheduler can prevent."
)


@dataclass(frozen=True)
class Recording:
    status: int  # the program's; 128 + n if signal n ended it
    path: Path  # of shapes.csv
    shapes: pd.DataFrame
    notes: list[str]


def record(
    command: Sequence[PathArg],
    out: PathArg | None = None,
    *,
    overwrite: bool = False,
    keep_logs: bool = False,
    began: float | None = None,
) -> Recording:
    """Run a program, without a shell, and write its distinct GEMMs to shapes.csv in `out` or a new runs/record-N.

    Recordings into one folder that overlap in time are merged; this one counts from `began`, by time.time(), or now.
    """
    words = words_of(command, "record")
    if "%i" in str(Path(out or "").resolve()):
        raise InputError("the folder's path holds %i, which cuBLAS would replace by a process id: give another --out")
    with joined(None if out is None else Path(out), overwrite, began or time.time()) as folder:
        try:
            logs = Path(tempfile.mkdtemp(prefix="logs-", dir=folder.path)).resolve()
        except OSError as error:
            raise InputError(f"cannot write to {folder.path}: {error.strerror}") from error
        try:
            environment, notes = _environment(logs, keep_logs)
            status = shell_status(run_child(words, environment))
        except InputError:
            logs.rmdir()
            raise
        notes += survivors_note(str(logs))
        shapes = _read(logs)
        notes += [*shapes.notes, _GRAPHS if shapes.uses else _NO_GEMM]
        try:
            uses = folder.add(shapes.uses) if shapes.uses or not status else []
        except ExplorerError as error:
            raise ExplorerError(f"{error}; what was seen is still in {logs}") from error
        if sum(use.count for use in uses) > sum(use.count for use in shapes.uses):
            notes.append("These are merged with the calls of the other recordings that ran into this folder meanwhile.")
        if keep_logs:
            notes.append(f"The logs are in {logs}.")
            for path in tallies.tally_files(logs):
                path.unlink()
        else:
            shutil.rmtree(logs, ignore_errors=True)
    return Recording(status, folder.path / SHAPES, shapes_table(uses), notes)


def _environment(logs: Path, keep_logs: bool) -> tuple[dict[str, str], list[str]]:
    """Both logs: only Lt's has direct Lt calls and the algos, and only the other has a handle's workspace limit."""
    environment = {name: x for name, x in without_interposer(own_environment()).items() if name != "CUBLASLT_LOG_MASK"}
    environment |= {
        "CUBLAS_LOGINFO_DBG": "1",
        "CUBLAS_LOGDEST_DBG": str(logs / "cublas_%i.log"),
        "CUBLASLT_LOG_LEVEL": "2",
        "CUBLASLT_LOG_FILE": str(logs / "cublaslt_%i.log"),
    }
    try:
        environment |= preloading(library_file(), environment)
    except ExplorerError as error:
        return environment, [f"Only the logs were read: {error}."]
    return environment | {TALLY: str(logs), SITES: "1"} | ({} if keep_logs else {QUIET_LOGS: "1"}), []


def _read(logs: Path) -> Shapes:
    """Of a process that was counted, the logs add only the algos."""
    counted = set(tallies.tally_files(logs).values())
    files = {path: path.stem.rpartition("_")[2] in counted for path in sorted(logs.glob("*.log"))}
    logged = read_logs(Source(path) for path, is_counted in files.items() if not is_counted)
    beside = read_logs(Source(path) for path, is_counted in files.items() if is_counted and "cublaslt" in path.name)
    algos = {_as_logged(use.problem): use.algo for use in beside.uses}
    shapes = tallies.shapes_of(tallies.rows_in(logs))
    uses = [replace(use, algo=algos.get(_as_logged(use.problem))) for use in shapes.uses]
    return Shapes(merged([*uses, *logged.uses]), [*shapes.notes, *logged.notes])


def _as_logged(problem: Problem) -> tuple[object, ...]:
    return problem.apart_from("api", "alpha", "beta", "workspace", "sm_count"), problem.beta == 0
