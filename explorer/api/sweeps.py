"""The sweeps. What needs pandas or seaborn takes seconds to import, so that is done while the GPU's worker works."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from explorer.api.devices import PathArg, open_device
from explorer.api.pools import open_pool
from explorer.api.settings import Settings
from explorer.model.axis import AxisLike
from explorer.model.environment import Environment
from explorer.model.errors import InputError
from explorer.model.grid import Grid
from explorer.model.run import Run
from explorer.model.spec import Points, Spec
from explorer.runs.writer import check_destination, default_folder, writing
from explorer.sweep.specfile import read_spec, ready_specs
from explorer.sweep.specs import grids_of

if TYPE_CHECKING:
    import pandas as pd

    from explorer.cliffs.analysis import Analysis
    from explorer.sweep.loop import Sweep

DEFAULT_BUDGET_S = 30.0
BUDGETS_S = {"algos": 120.0, "workload": 120.0}


def sweep_batched(dim: AxisLike, batch: AxisLike | None = None, **keywords: Any) -> Analysis:
    """Map square dim×dim×dim GEMMs along the batch count: by default every count up to 65,535, then a grid to 10⁶.

    Keywords are the command's flags: problem options such as `dtype="f32,f64"`, and settings such as `out`.
    """
    return _sweep("batched", {"dim": dim, "batch": batch}, keywords)


def sweep_shape(
    m: AxisLike | None = None,
    n: AxisLike | None = None,
    k: AxisLike | None = None,
    batch: AxisLike | None = None,
    *,
    dim: AxisLike | None = None,
    **keywords: Any,
) -> Analysis:
    """Map the switches along every size, and every numeric option, that has more than one value."""
    return _sweep("shape", {"m": m, "n": n, "k": k, "dim": dim, "batch": batch}, keywords)


def sweep_algos(shape: str | Iterable[int], batch: AxisLike | None = None, **keywords: Any) -> Analysis:
    """Time and verify the heuristic's algos, and up to `cap` of each algo ID. See `.algos` and `.picks`."""
    return _sweep("algos", {"shape": shape, "batch": batch}, keywords)


def sweep_dot(n: AxisLike, **keywords: Any) -> Analysis:
    """Time the dot product of vectors of length `n`, with its result on the device and on the host."""
    return _sweep("dot", {"n": n}, keywords)


def sweep_spec(spec: PathArg, **keywords: Any) -> Analysis:
    """Run a TOML spec, or a ready one by its name. Keywords override its settings."""
    file = read_spec(Path(spec), keywords.get("convention"))
    given = {name: value for name, value in keywords.items() if value is not None}
    settings, options = Settings.split(file.settings | given)
    if options:
        raise InputError(f"{next(iter(options))} belongs in the spec file")
    return run_sweep(file.kind, file.grids, settings, file.name)


def list_specs() -> pd.DataFrame:
    """Return the ready specs, and the question that each answers."""
    import pandas as pd

    rows = [(name, path.read_text("utf-8").partition("\n")[0].lstrip("# ")) for name, path in ready_specs().items()]
    return pd.DataFrame(rows, columns=["name", "question"])


def measure_peaks(**keywords: Any) -> Analysis:
    """Measure the GPU's ceilings. See `.peaks` and `.curves`."""
    settings, options = Settings.split(keywords)
    if options:
        raise InputError(f"the ceilings take no problem option such as {next(iter(options))}")
    return run_sweep("peaks", [], settings)


def _sweep(kind: str, sizes: dict[str, Any], keywords: dict[str, Any]) -> Analysis:
    settings, options = Settings.split(keywords)
    return run_sweep(kind, grids_of(kind, sizes | options, settings.convention), settings)


def run_sweep(
    kind: str, grids: Sequence[Grid], settings: Settings, name: str = "", points: Points | None = None
) -> Analysis:
    under = None
    if settings.plan is not None:
        from explorer.api.under import read_under  # imports every kind of candidate

        under = read_under(Path(settings.plan), kind, settings)
    spec = Spec(
        kind,
        tuple(grids),
        settings.cache,
        settings.convention,
        name,
        pivot=settings.pivot,
        cap=settings.cap if kind == "algos" else 0,
        host=settings.host or kind == "dot",
        bits=settings.bits,
        trace=settings.trace,
        points=points,
        plan=under.name if under else "",
    )
    if spec.pivot and spec.option_axes:
        raise InputError(f"a pivot compares sizes, so give each value of {min(spec.option_axes)} an entry of options")
    budget = BUDGETS_S.get(kind, DEFAULT_BUDGET_S) if settings.budget is None else settings.budget
    if settings.out is not None:
        check_destination(Path(settings.out), spec)
    words = under.serialized if under else b""
    notes = list(under.notes if under else ())
    with _drawing(settings, notes) as draw, _open(grids, settings, words) as (environment, replayed, sweep):
        if under:
            under.check(environment)
        place = (spec, environment, replayed)
        folder = default_folder(*place) if settings.out is None else Path(settings.out)
        with writing(folder, *place) as writer:
            earlier = dict(writer.run.timings) if writer.run.finished else None
            loop = sweep(writer, budget, settings.progress)
            loop.run(partial(draw, writer.run, folder))
    analysis = _analysis(writer.run, folder, settings)
    analysis.notes += notes
    if earlier == writer.run.timings and not replayed:
        analysis.notes.append(
            f"{folder} already held this sweep, so nothing was timed. It was begun on {writer.run.environment.date}."
        )
    if points_kept := loop.remembered.points:
        analysis.notes.append(
            f"The kernels at {points_kept:,} points are remembered from an earlier sweep with this GPU and library; "
            "a sample was probed again and agreed."
        )
    return analysis


def _analysis(run: Run, folder: Path, settings: Settings) -> Analysis:
    from explorer.cliffs.analysis import Analysis

    return Analysis(run, folder, settings.threshold)


@contextmanager
def _drawing(settings: Settings, notes: list[str]) -> Iterator[Callable[[Run, Path], None]]:
    """Draw the figures while the kernels are traced, since no figure shows a trace."""
    begun: list[Future[list[Path]]] = []

    def draw(run: Run, folder: Path) -> None:
        from explorer.api.reports import write_figures

        if settings.figures:
            measured = copy(run)
            measured.traces, measured.finished = {}, True
            begun.append(background.submit(write_figures, _analysis(measured, folder, settings), folder))

    with ThreadPoolExecutor(1) as background:
        background.submit(import_module, "explorer.api.reports")
        if settings.figures:
            background.submit(import_module, "explorer.report.figures")
        yield draw
        for figures in begun:
            if settings.progress:
                settings.progress("draw", 0, 1)
            try:
                figures.result()
            except InputError as error:  # the measurements are stored, and must still be shown
                notes.append(f"Not all figures were written, which explorer report can do: {error}.")


@contextmanager
def _open(
    grids: Sequence[Grid], settings: Settings, plan: bytes
) -> Iterator[tuple[Environment, bool, Callable[..., Sweep]]]:
    """Yield the environment, whether it is replayed, and the loop that measures there."""
    if settings.gpus is None and settings.cluster is None:
        with open_device(grids, settings.replay, settings.cublas, settings.timeout, plan) as device:
            from explorer.sweep.loop import Sweep

            yield device.environment, device.replayed, partial(Sweep, device)
        return
    with open_pool(
        settings.gpus, settings.cluster, settings.cublas, settings.timeout, grids, settings.replay, plan
    ) as pool:
        from explorer.cluster.sweep import PooledSweep  # imports Dask

        yield pool.environment, pool.replayed, partial(PooledSweep, pool)
