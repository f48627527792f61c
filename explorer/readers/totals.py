"""Adds up a profile's launches as they are read, so that a long trace needs no more memory than a short one."""

from collections.abc import Sequence

from explorer.model.names import kernel_name
from explorer.model.problem import CHUNK
from explorer.model.workload import KernelTotal


class Totals:
    def __init__(self) -> None:
        self._sums: dict[tuple[str, str], tuple[int, float, int]] = {}
        self._transfers = 0

    def add(self, range: str, raw_name: str, us: float, launches: int = 1, grid: Sequence[object] = ()) -> None:
        key = (range, kernel_name(raw_name))
        before, total, chunks = self._sums.get(key, (0, 0.0, 0))
        self._sums[key] = (before + launches, total + us, chunks + launches * (CHUNK in grid))

    def skip_transfer(self) -> None:
        self._transfers += 1

    @property
    def totals(self) -> list[KernelTotal]:
        return [KernelTotal(range, kernel, *sums) for (range, kernel), sums in self._sums.items()]

    @property
    def notes(self) -> list[str]:
        left_out = f"Rows left out that are no kernels (copies, memsets and the like): {self._transfers:,}."
        return [left_out] if self._transfers else []
