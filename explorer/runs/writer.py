"""Writing a run folder: every measurement is appended as it is made, so a killed run loses a moment's work."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from io import FileIO
from itertools import count
from pathlib import Path

from explorer.model.device import Stretch
from explorer.model.environment import IDENTITY, NO_VARIABLES, Environment
from explorer.model.errors import ExplorerError, InputError
from explorer.model.measurements import Answer, Peak
from explorer.model.run import Key, Run
from explorer.model.spec import Spec
from explorer.model.version import __version__
from explorer.runs import records
from explorer.runs.folder import FORMAT, HEADER, RECORDS, read_header, read_run, read_whole_records

DEFAULT_PARENT = Path("runs")
_NEW_HEADER = f"{HEADER}.new"


class Writer:
    """Keeps `run` equal to what reading the folder would give."""

    def __init__(self, run: Run, file: FileIO) -> None:
        self.run, self._file = run, file
        self._selections = {selection: index for index, selection in enumerate(run.selections)}

    def add_probe(self, grid: int, start: int, stretches: list[Stretch]) -> None:
        for _, selection in stretches:
            if selection not in self._selections:
                self._selections[selection] = len(self.run.selections)
                self._append({"record": "selection", **records.encode(selection)})
        lengths = [length for length, _ in stretches]
        selections = [self._selections[selection] for _, selection in stretches]
        self._append({"record": "probe", "grid": grid, "start": start, "lengths": lengths, "selections": selections})

    def add(self, key: Key, answer: Answer) -> None:
        self._append(records.point_record(key, answer))

    def add_peak(self, peak: Peak) -> None:
        self._append({"record": "peak", **records.encode(peak)})

    def finish(self, out_of_budget: bool) -> None:
        if not self.run.finished or self.run.out_of_budget != out_of_budget:
            self._append({"record": "end", "out_of_budget": out_of_budget, "timed": len(self.run.timings)})

    def _append(self, record: records.Record) -> None:
        line = json.dumps(record, separators=(",", ":")).encode() + b"\n"
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            raise ExplorerError(
                f"cannot write {self._file.name}: {error.strerror}. What was measured is kept; the same command resumes"
            ) from error
        records.apply(self.run, record)


def check_destination(folder: Path, spec: Spec) -> None:
    """Raise InputError unless the sweep can be begun or resumed there. Quick, so it comes before opening the GPU."""
    with InputError.on_os_error(f"cannot write a run to {folder}"):
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"cannot write a run to {folder}: {nearest} is a file")
        if (folder / HEADER).exists():
            if read_header(folder).spec != spec:
                raise InputError(
                    f"{folder} holds another sweep: repeat its command to resume it, or give another --out"
                )
        elif nearest == folder and any(_is_in_the_way(path) for path in folder.iterdir()):
            raise InputError(f"{folder} is not empty and is not a run folder: give another --out")


def _is_in_the_way(path: Path) -> bool:
    """Return whether a file is in a new run's way, as all is but what a killed start leaves behind."""
    return path.name != _NEW_HEADER and (path.name != RECORDS or path.stat().st_size > 0)


def default_folder(spec: Spec, environment: Environment, replayed: bool) -> Path:
    """Name a folder after the sweep, so the same command resumes an unfinished run. A finished one is kept."""
    # Without variables the name is what it was before they were recorded.
    machine = [value for name in IDENTITY if (value := getattr(environment, name)) != NO_VARIABLES]
    identity = [spec.as_json(), machine, replayed]
    stem = f"{spec.name or spec.kind}-{hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:6]}"
    folders = (DEFAULT_PARENT / (stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(folder for folder in folders if not (folder / HEADER).exists() or not read_run(folder).finished)


@contextmanager
def writing(folder: Path, spec: Spec, environment: Environment, replayed: bool) -> Iterator[Writer]:
    """Begin the run, or resume it."""
    check_destination(folder, spec)
    with InputError.on_os_error(f"cannot write a run to {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        file = (folder / RECORDS).open("a+b", buffering=0)
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another process is writing {folder}") from None
        if not (folder / HEADER).exists():
            _write_header(folder, spec, environment, replayed)
        run, whole = read_whole_records(folder)
        if differences := run.environment.differences(environment):
            raise InputError(f"{folder} was measured elsewhere (this is {'; '.join(differences)}): give another --out")
        if run.replayed != replayed:
            raise InputError(
                f"{folder} is {'a replay' if run.replayed else 'a live run'}, and this is not: give another --out"
            )
        file.truncate(whole)
        if whole and os.pread(file.fileno(), 1, whole - 1) != b"\n":
            file.write(b"\n")
        yield Writer(run, file)


def _write_header(folder: Path, spec: Spec, environment: Environment, replayed: bool) -> None:
    header = {
        "format": FORMAT,
        "explorer": __version__,
        "replayed": replayed,
        "environment": asdict(environment),
        "spec": spec.as_json(),
    }
    with ExplorerError.on_os_error(f"cannot write {folder / HEADER}"):
        (folder / _NEW_HEADER).write_text(json.dumps(header, indent=1) + "\n", encoding="utf-8")
        (folder / _NEW_HEADER).replace(folder / HEADER)
