"""Large maps, kept in the cache: a library selects the same kernels on the same GPU every time."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, groupby
from pathlib import Path

import msgspec
import numpy as np

from explorer.model.cache import cache_folder, keep_in_cache
from explorer.model.device import Device, Stretch
from explorer.model.environment import NO_VARIABLES, Environment
from explorer.model.grid import Grid
from explorer.model.measurements import OK, REFUSED, Selection
from explorer.model.version import __version__

MIN_POINTS = 16_384  # a smaller grid is probed in a moment
CHECKS, REACH = 8, 2  # so many places are probed again, so far to either side


class RememberedMaps:
    def __init__(self, device: Device) -> None:
        self._device = device
        self.points = 0  # that were not probed, but taken from the cache

    def probe(self, grid: Grid, start: int, stop: int) -> Iterator[list[Stretch]]:
        """Probe as the device does, from the cache where that still holds."""
        is_whole = stop - start == grid.size >= MIN_POINTS
        file = _file_of(grid, self._device.environment) if is_whole and not self._device.replayed else None
        if file and (known := _read(file)) and self._still_holds(grid, known):
            self.points += grid.size
            yield known
            return
        found: list[Stretch] = []
        for stretches in self._device.probe(grid, start, stop):
            found += stretches
            start += sum(length for length, _ in stretches)
            if file and start == stop and all(selection.status in (OK, REFUSED) for _, selection in found):
                keep_in_cache(file, msgspec.json.encode(found))
            yield stretches

    def _still_holds(self, grid: Grid, known: list[Stretch]) -> bool:
        """Check a remembered map at both ends of the grid, and around switches from all over it."""
        if min(length for length, _ in known) < 1 or sum(length for length, _ in known) != grid.size:
            return False
        selections = _each_point(known)
        regions = groupby(known, key=lambda stretch: stretch[1])
        places = [0, *accumulate(sum(length for length, _ in stretches) for _, stretches in regions)]
        for index in np.unique(np.linspace(0, len(places) - 1, CHECKS).round().astype(int)):
            start, stop = max(places[index] - REACH, 0), min(places[index] + REACH, grid.size)
            again = [stretch for stretches in self._device.probe(grid, start, stop) for stretch in stretches]
            if _each_point(again) != selections[start:stop]:
                return False
        return True


def _each_point(stretches: list[Stretch]) -> list[Selection]:
    return [selection for length, selection in stretches for _ in range(length)]


def _read(file: Path) -> list[Stretch]:
    try:
        return msgspec.json.decode(file.read_bytes(), type=list[Stretch])
    except (OSError, msgspec.MsgspecError):
        return []


def _file_of(grid: Grid, environment: Environment) -> Path | None:
    """Return a map's cache file, or None if unseen things may change it: a table's contents, or a GPU's share."""
    if environment.variables != NO_VARIABLES or environment.mps or environment.mig:
        return None
    try:
        libraries = [Path(file).stat() for file in (environment.cublas_file, environment.cublaslt_file)]
    except OSError:
        return None
    variables = sorted(pair for pair in os.environ.items() if pair[0].startswith("CUBLAS"))
    builds = [(each.st_size, each.st_mtime_ns) for each in libraries]
    key = repr((__version__, replace(environment, date=""), builds, variables, grid.as_json()))
    return cache_folder("maps") / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
