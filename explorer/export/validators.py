"""The Validator rows of a TunableOp file. They describe the PyTorch that will read it, which a plan does not know."""

import re
import subprocess
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from explorer.model.environment import Environment
from explorer.model.errors import InputError

FIRST_TORCH = (2, 14)
ASK = "import torch; [print('Validator', *row, sep=',') for row in torch.cuda.tunable.get_validators()]"
TIMEOUT_S = 120
_MOST_BYTES = 1 << 20  # the rows come first
_ROW = re.compile(r"^Validator,(\w+),([ -~]*)\r?$", re.MULTILINE)


def find_validators(file: Path | None, tuned: Environment) -> tuple[dict[str, str], list[str]]:
    """From `file`, or else from the installed PyTorch; and notes on them. None are guessed."""
    rows = _from_file(file) if file else _from_torch()
    if not rows:
        return {}, [
            "The file has no Validator rows, and PyTorch rejects it without them: no PyTorch here could give them. "
            f'Where it is to be used, run python -c "{ASK}" > validators.csv, and export with --validators '
            "validators.csv."
        ]
    source = f"The Validator rows come from {file or 'the installed PyTorch'}; the file is valid only where they hold."
    return rows, [source, *_doubts(rows, tuned)]


def _from_file(path: Path) -> dict[str, str]:
    try:
        with path.open("rb") as file:
            rows = dict(_ROW.findall(file.read(_MOST_BYTES).decode("utf-8-sig", errors="replace")))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if "PT_VERSION" not in rows:
        raise InputError(f"{path} has no row Validator,PT_VERSION: give a results file that TunableOp wrote")
    return rows


def _from_torch() -> dict[str, str]:
    """In a process of its own, since asking may open the GPU."""
    if not find_spec("torch"):
        return {}
    try:
        done = subprocess.run([sys.executable, "-P", "-c", ASK], capture_output=True, timeout=TIMEOUT_S, check=True)
    except (OSError, subprocess.SubprocessError):
        return {}
    return dict(_ROW.findall(done.stdout.decode(errors="replace")))


def _doubts(rows: Mapping[str, str], tuned: Environment) -> list[str]:
    doubts, version = [], rows.get("PT_VERSION", "")
    if _numbers(version)[:2] < FIRST_TORCH:
        doubts.append(f"PyTorch {version} loads no cuBLASLt picks: that takes 2.14 or later.")
    parts = _numbers(tuned.cublaslt_version)
    spellings = {tuned.cublaslt_version, "".join(f"{part:02d}" for part in parts)}
    if (theirs := rows.get("CUBLASLT_VERSION")) and theirs not in spellings:
        doubts.append(f"That PyTorch has cuBLASLt {theirs}, not the plan's {tuned.cublaslt_version}: tune again there.")
    else:
        doubts.append(f"The picks were checked on {tuned.gpu} with cuBLASLt {tuned.cublaslt_version}, and only there.")
    return doubts


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", version)))
