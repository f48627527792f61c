"""Reading a run folder: run.json says what was asked and where, and records.jsonl holds what was measured."""

import json
from pathlib import Path
from typing import Any

from explorer.model.environment import Environment
from explorer.model.errors import NONSENSE, InputError, cause_of
from explorer.model.run import Run
from explorer.model.spec import Spec
from explorer.runs import records

FORMAT = 1
HEADER, RECORDS = "run.json", "records.jsonl"
BUNDLED = Path(__file__).with_name("bundled")


def read_run(folder: Path) -> Run:
    """Read a run. A last record that was cut off is left out; damage anywhere else is an error."""
    return read_whole_records(folder)[0]


def read_whole_records(folder: Path) -> tuple[Run, int]:
    """Return the run, and how many bytes of its records file hold it."""
    run, path, whole = read_header(folder), folder / RECORDS, 0
    with InputError.on_os_error(f"cannot read {path}"), path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    records.apply(run, json.loads(line))
            except NONSENSE as error:
                if isinstance(error, json.JSONDecodeError | UnicodeDecodeError) and not lines.read().strip():
                    break
                raise InputError(f"{path}, line {number}, is damaged: {cause_of(error)}") from error
            whole += len(line)
    return run, whole


def read_header(folder: Path) -> Run:
    """Return the run as it was before its first measurement."""
    path = folder / HEADER
    with InputError.on_os_error(f"cannot read {path}"):
        if not path.is_file():
            lack = (
                f"it has no {HEADER}" if folder.is_dir() else "it is a file" if folder.exists() else "it does not exist"
            )
            raise InputError(f"{folder} is not a run folder: {lack}")
        text = path.read_bytes()
    try:
        header: dict[str, Any] = json.loads(text)
        if header["format"] <= FORMAT:
            return Run(Spec.from_json(header["spec"]), Environment(**header["environment"]), header["replayed"])
    except NONSENSE as error:
        raise InputError(f"{path} is damaged: {cause_of(error)}") from error
    raise InputError(
        f"{folder} has run format {header['format']}, and this release reads up to {FORMAT}: upgrade explorer"
    )
