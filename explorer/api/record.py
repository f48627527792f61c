"""The GEMMs of a program that is not changed: counted by the interposer, or else read from the libraries' logs."""

import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from explorer.api.child import own_environment, run_child, shell_status, words_of
from explorer.api.devices import PathArg
from explorer.api.recordings import SHAPES, UNREAD, RecordingFile, numbered_folder
from explorer.api.shared_output import remove_if_empty
from explorer.bench.window import Window, window_of
from explorer.cliffs.workload import shapes_table
from explorer.model.errors import ExplorerError, InputError
from explorer.model.workload import Use
from explorer.native.collector import Collector
from explorer.native.counters import chunk_files
from explorer.native.library import library_file
from explorer.native.preload import LOGS, OBSERVE, PLAN, QUIET_LOGS, SITES, Observation, preloading
from explorer.readers.counts import read_counts

GRAPHS_NOTE = "Calls replayed from a CUDA graph are counted once, when they were captured."
_NO_GEMM = (
    "No GEMM was seen. Check that the program reached its GPU work; that its GEMMs go to cuBLAS 11 or later, and not "
    "to kernels of Triton, CUTLASS or TensorRT; and that its environment variables reach it, which "
    "a container, sudo, ssh or a job scheduler can prevent."
)
_FOLDER_GONE = (
    "No GEMM was counted. The folder for cuBLAS's logs was removed while the program ran, so if the program links "
    "cuBLAS statically its calls were lost: give an --out that it leaves alone."
)


@dataclass(frozen=True)
class Recording:
    status: int  # the program's; 128 + n if signal n ended it
    path: Path  # of shapes.csv
    shapes: pd.DataFrame
    notes: list[str]
    uses: list[Use]  # the rows of `shapes`
    window: Window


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
    return record_with(words_of(command, "record"), out, overwrite, keep_logs, began)


def record_with(
    words: Sequence[str],
    out: PathArg | None,
    overwrite: bool,
    keep_logs: bool = False,
    began: float | None = None,
    observation: Observation = Observation.HOST,
    log: Path | None = None,
) -> Recording:
    """Record a program. Its own output goes to `log`, if that is given."""
    if "%i" in str(Path(out or "").resolve()):
        raise InputError("the folder's path holds %i, which cuBLAS would replace by a process id: give another --out")
    file = RecordingFile((numbered_folder() if out is None else Path(out)) / SHAPES, overwrite, began or time.time())
    with ExitStack() as late, ExitStack() as stack:
        if out is None:
            stack.callback(remove_if_empty, file.path.parent)
        stack.enter_context(file.joined())
        logs = file.counts_folder()
        collector = stack.enter_context(Collector(logs))
        try:
            variables, notes = _variables(logs, keep_logs)
            status, survivors, ended_ns = run_child(
                words, variables | {OBSERVE: f"{observation:d}"}, collector, late, log
            )
        except InputError:
            shutil.rmtree(logs)
            raise
        rows = [*collector.rows(False), *collector.rows(True)]
        shapes = read_counts(rows, collector.processes(), [logs])
        notes += [*survivors, *collector.notes(), *shapes.notes]
        if any(use.captured for use in shapes.uses) or (shapes.uses and not rows):
            notes.append(GRAPHS_NOTE)
        elif not (shapes.uses or collector.notes() or shapes.notes):
            notes.append(_NO_GEMM if logs.exists() else _FOLDER_GONE)
        if not shapes.uses and file.holds_data():
            notes.append(f"{file.path} is left as it was.")
        path, uses = _write(file, shapes.uses, notes) if shapes.uses or not status else (file.path, [])
        _clear(logs, keep_logs, notes)
    return Recording(shell_status(status), path, shapes_table(uses), notes, uses, window_of(rows, ended_ns))


def _write(file: RecordingFile, own: list[Use], notes: list[str]) -> tuple[Path, list[Use]]:
    """Write the calls, to a temporary file if their own cannot be written. Return the path and all that it holds."""
    try:
        uses = file.add(own)
    except ExplorerError as error:
        try:
            with tempfile.NamedTemporaryFile(prefix="shapes-", suffix=".csv", delete=False) as spare:
                spare.write(file.encode(own))
        except OSError:
            raise ExplorerError(
                f"{error}. Counts that fitted on the disk are read from {file.path.parent}; the rest are lost"
            ) from error
        notes.append(f"explorer {error}, so the recording is in {spare.name}.")
        return Path(spare.name), own
    if sum(use.count for use in uses) > sum(use.count for use in own):
        notes.append("These are merged with the calls of the other recordings that ran into this folder meanwhile.")
    return file.path, uses


def _clear(logs: Path, keep_logs: bool, notes: list[str]) -> None:
    """Remove the counts and logs. The mark goes first, or counts that are in shapes.csv could be read again."""
    with suppress(OSError):
        (logs / UNREAD).unlink()
    if keep_logs and logs.exists():
        notes.append(f"The logs are in {logs}.")
        for path in chunk_files(logs):
            path.unlink()
    else:
        shutil.rmtree(logs, ignore_errors=True)


def _variables(logs: Path, keep_logs: bool) -> tuple[dict[str, str | None], list[str]]:
    """Switch on both logs: only Lt's has direct Lt calls and algos, and only cuBLAS's has a handle's workspace."""
    environment: dict[str, str | None] = {
        **dict.fromkeys((PLAN, QUIET_LOGS, "CUBLASLT_LOG_MASK")),
        "CUBLAS_LOGINFO_DBG": "1",
        "CUBLAS_LOGDEST_DBG": str(logs / "cublas_%i.log"),
        "CUBLASLT_LOG_LEVEL": "2",
        "CUBLASLT_LOG_FILE": str(logs / "cublaslt_%i.log"),
    }
    try:
        environment |= preloading(library_file(), own_environment())
    except ExplorerError as error:
        return environment, [f"Only the logs were read: {error}."]
    return environment | {LOGS: str(logs), SITES: "1"} | ({} if keep_logs else {QUIET_LOGS: "1"}), []
