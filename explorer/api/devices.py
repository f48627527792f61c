"""Opens the device that a command is to use."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from explorer.gpu.cublas.libraries import find_pair
from explorer.gpu.driver import has_driver as has_driver
from explorer.gpu.worker.live import LiveDevice as LiveDevice
from explorer.model.device import Device
from explorer.model.errors import ExplorerError, InputError
from explorer.model.grid import Grid
from explorer.runs.folder import BUNDLED, read_run
from explorer.runs.replay import ReplayDevice

PathArg = str | PathLike[str]


def open_gpu(cublas: PathArg | None, timeout: float, plan: bytes = b"") -> LiveDevice:
    check_timeout(timeout)
    if not has_driver():
        raise ExplorerError("this needs a GPU, and there is no NVIDIA driver")
    return LiveDevice(None if cublas is None else Path(cublas), timeout, plan=plan)


def check_timeout(timeout: float) -> None:
    if not 0 < timeout < math.inf:
        raise InputError(f"the timeout is {timeout:g} s, but must be above 0")


@contextmanager
def open_device(
    grids: Sequence[Grid], replay: PathArg | None, cublas: PathArg | None, timeout: float, plan: bytes = b""
) -> Iterator[Device]:
    """Open the GPU, or a recording if one is named or there is no driver. A GPU that fails is never replayed."""
    check_timeout(timeout)
    if replay is None and has_driver():
        with open_gpu(cublas, timeout, plan) as live:
            yield live
    else:
        yield open_replay(grids, replay, cublas)


def open_replay(grids: Sequence[Grid], replay: PathArg | None, cublas: PathArg | None) -> ReplayDevice:
    if cublas is not None:
        find_pair(Path(cublas))
        raise InputError(
            "--cublas needs a GPU to measure on, and " + ("this is a replay" if replay else "there is no NVIDIA driver")
        )
    recorded = read_run(BUNDLED if replay in (None, "bundled") else Path(replay))
    if recorded.spec.plan:
        raise InputError(f"{replay} was measured under a plan, so it cannot stand for the library")
    device = ReplayDevice(recorded)
    if grids and not any(device.holds_any(grid) for grid in grids):
        if replay is None:
            raise ExplorerError(
                "there is no NVIDIA driver, and these points are not recorded: "
                "the bundled recording holds explorer sweep batched --dim 5,10,20"
            )
        raise ExplorerError(f"these points are not recorded in {replay}")
    return device
