"""Whether this machine can measure, found by measuring one small problem."""

import platform
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import pandas as pd

from explorer.api.devices import PathArg
from explorer.gpu.cublas.libraries import find_pair
from explorer.gpu.driver import has_driver
from explorer.gpu.worker.live import LiveDevice
from explorer.model.device import Device
from explorer.model.errors import ExplorerError
from explorer.model.grid import Grid
from explorer.model.kernels import signature_labels
from explorer.model.measurements import OK, SKIPPED, Answer
from explorer.model.trial import Trial
from explorer.model.version import __version__
from explorer.runs.folder import BUNDLED, read_header

WARNING, PROBLEM = "warning", "problem"
PACKAGES = ("cupy-cuda13x", "cupy-cuda12x", "cuda-bindings", "nvmath-python", "cupti-python", "nvtx")

Row = tuple[str, str, str]


def doctor(*, cublas: PathArg | None = None) -> pd.DataFrame:
    """Return a row for each check, with the columns check, status (ok, warning or problem) and detail."""
    if cublas is not None:
        find_pair(Path(cublas))
    rows = [("explorer", OK, f"{__version__} on Python {platform.python_version()}"), _packages()]
    if not has_driver():
        recorded = read_header(BUNDLED).environment
        rows.append(("driver", WARNING, f"no NVIDIA driver; sweeps replay the bundled recording ({recorded})"))
    else:
        try:
            with LiveDevice(None if cublas is None else Path(cublas)) as device:
                rows += examine(device)
        except ExplorerError as error:
            rows.append(("GPU", PROBLEM, str(error)))
    return pd.DataFrame(rows, columns=["check", "status", "detail"])


def examine(device: Device) -> Iterator[Row]:
    found = device.environment
    yield "driver", OK, f"{found.driver}, CUDA {found.cuda_version}"
    yield "GPU", OK, f"{found.gpu}, {found.sm_count} SMs, {found.memory_bytes / 2**30:.0f} GiB, {found.max_sm_mhz} MHz"
    yield "cuBLAS", OK, f"{found.cublas_version} from {found.cublas_file}"
    yield "cuBLASLt", OK, f"{found.cublaslt_version} from {found.cublaslt_file}"
    if found.mixed_libraries:
        yield "pair", PROBLEM, "cuBLAS and cuBLASLt come from different installs; --cublas DIR loads both from one"
    if found.mps or found.mig:
        yield "sharing", WARNING, f"{'MPS' if found.mps else 'MIG'} is on: picks and times hold for this share only"
    yield from _trial_run(device)


def _trial_run(device: Device) -> Iterator[Row]:
    grid = Grid({"m": 10, "n": 10, "k": 10, "batch": 1000})
    trials = [Trial(grid.first)]
    selection = next(device.probe(grid, 0, 1))[0][1]
    label = signature_labels([selection.signature])[selection.signature]
    yield _row("probe", selection, f"10×10×10 f32 at batch 1000 gets {label}")
    timing = next(device.time(trials, "cold"))
    yield _row("time", timing, f"{timing.us:.2f} µs ± {timing.noise:.1%} at {timing.sm_mhz} MHz")
    if timing.throttle:
        yield "clocks", WARNING, f"held down by {timing.throttle}"
    if timing.other_processes:
        yield "other users", WARNING, f"{timing.other_processes} other process(es) hold this GPU; times may be too long"
    yield _row("verify", next(device.verify(trials)), "the result is right")
    trace = next(device.trace(trials))
    if trace.status == OK and not trace.agrees:
        yield "trace", PROBLEM, "CUPTI does not see the kernels that the probe names"
    else:
        yield _row("trace", trace, "CUPTI agrees with the probe")


def _row(check: str, answer: Answer, detail: str) -> Row:
    status = {OK: OK, SKIPPED: WARNING}.get(answer.status, PROBLEM)
    return check, status, detail if status == OK else answer.reason


def _packages() -> Row:
    found = []
    for name in PACKAGES:
        with suppress(PackageNotFoundError):
            found.append(f"{name} {version(name)}")
    return "CUDA packages", OK, ", ".join(found) or "none; the extras cu12 and cu13 bring them"
