"""The sweeps."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from explorer.api.devices import PathArg, open_device
from explorer.api.reports import check_out, write_figures
from explorer.cliffs.analysis import Analysis, check_threshold
from explorer.gpu.live import TIMEOUT_S
from explorer.model.axis import AxisLike
from explorer.model.errors import InputError, unknown
from explorer.model.grid import Grid
from explorer.model.spec import Spec
from explorer.runs.writer import check_destination, default_folder, writing
from explorer.sweep.loop import Progress, Sweep
from explorer.sweep.options import PROBLEM_OPTIONS, check_convention
from explorer.sweep.specs import batched_grids

DEFAULT_BUDGET_S = 30.0


@dataclass(frozen=True)
class Settings:
    """The keywords of every sweep that are not problem options. docs/api.md describes them."""

    out: PathArg | None = None
    cache: str = "cold"
    budget: float | None = None
    convention: str = "blas"
    threshold: float = 10.0
    figures: bool = True
    replay: PathArg | None = None
    cublas: PathArg | None = None
    timeout: float = TIMEOUT_S
    progress: Progress | None = None

    def __post_init__(self) -> None:
        check_convention(self.convention)
        check_threshold(self.threshold)
        check_out(self.out)
        if self.budget is not None and not self.budget >= 0:
            raise InputError(f"the budget is {self.budget:g} s, but must be 0 or more")

    @classmethod
    def split(cls, keywords: dict[str, Any]) -> tuple["Settings", dict[str, Any]]:
        """The settings, and the problem options."""
        names = [field.name for field in fields(cls)]
        for name in keywords.keys() - {*names, *PROBLEM_OPTIONS}:
            raise unknown("option", name, [*names, *PROBLEM_OPTIONS])
        settings = cls(**{name: value for name, value in keywords.items() if name in names and value is not None})
        return settings, {name: value for name, value in keywords.items() if name not in names}


def sweep_batched(dim: AxisLike, batch: AxisLike | None = None, **keywords: Any) -> Analysis:
    """Map square dim×dim×dim products along the batch count: by default every count up to 65,535, then a grid to 10⁶.

    Keywords are the command's flags: problem options such as `dtype="f32,f64"`, and settings such as `out`.
    """
    settings, options = Settings.split(keywords)
    return run_sweep("batched", batched_grids(dim, batch, options, settings.convention), settings)


def run_sweep(kind: str, grids: Sequence[Grid], settings: Settings) -> Analysis:
    spec = Spec(kind, tuple(grids), settings.cache, settings.convention)
    if settings.out is not None:
        check_destination(Path(settings.out), spec)
    with open_device(grids, settings.replay, settings.cublas, settings.timeout) as device:
        place = (spec, device.environment, device.replayed)
        folder = default_folder(*place) if settings.out is None else Path(settings.out)
        with writing(folder, *place) as writer:
            Sweep(
                device, writer, DEFAULT_BUDGET_S if settings.budget is None else settings.budget, settings.progress
            ).run()
    analysis = Analysis(writer.run, folder, settings.threshold)
    if settings.figures:
        write_figures(analysis, folder, settings.progress)
    return analysis
