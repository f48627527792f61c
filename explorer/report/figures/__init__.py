"""A run's figures, as PNG and SVG."""

from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

from explorer.cliffs.analysis import Analysis
from explorer.report.figures.canvas import theme
from explorer.report.figures.charts import charts
from explorer.report.figures.kernels import draw_kernels
from explorer.report.figures.saving import save
from explorer.report.figures.slowdown import draw_slowdown
from explorer.report.figures.times import draw_times

__all__ = ["draw_all"]


def draw_all(analysis: Analysis, folder: Path, overwrite: bool = False) -> list[Path]:
    """Write every figure into a folder that exists, and return the paths."""
    with theme():
        return [path for name, figure in _figures(analysis) for path in save(figure, folder / name, overwrite)]


def _figures(analysis: Analysis) -> Iterator[tuple[str, Figure]]:
    spec = analysis.run.spec
    axes = [] if spec.pivot or spec.cap or spec.kind == "dot" else [len(grid.axes) for grid in spec.grids]
    if any(axes):
        yield from (("kernels", draw_kernels(analysis)), ("slowdown", draw_slowdown(analysis)))
    if any(count <= 1 for count in axes):
        yield "time", draw_times(analysis)
    yield from charts(analysis).items()
