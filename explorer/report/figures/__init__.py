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

FIGURES = {"kernels": draw_kernels, "slowdown": draw_slowdown, "time": draw_times}


def draw_all(analysis: Analysis, folder: Path, overwrite: bool = False) -> list[Path]:
    """Write every figure into a folder that exists, and return the paths."""
    with theme():
        return [path for name, figure in _figures(analysis) for path in save(figure, folder / name, overwrite)]


def _figures(analysis: Analysis) -> Iterator[tuple[str, Figure]]:
    for name in _names(analysis):
        yield name, FIGURES[name](analysis)
    yield from charts(analysis).items()


def _names(analysis: Analysis) -> list[str]:
    spec = analysis.run.spec
    if spec.pivot or spec.cap or spec.kind == "dot":
        return []
    axes = [len(grid.axes) for grid in spec.grids]
    return ["kernels", "slowdown"] * any(axes) + ["time"] * any(count <= 1 for count in axes)
