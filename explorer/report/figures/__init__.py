"""A run's figures, as PNG and SVG."""

from pathlib import Path

from explorer.cliffs.analysis import Analysis
from explorer.report.figures.canvas import theme
from explorer.report.figures.kernels import draw_kernels
from explorer.report.figures.saving import save
from explorer.report.figures.slowdown import draw_slowdown
from explorer.report.figures.times import draw_times

__all__ = ["draw_all"]

FIGURES = {"kernels": draw_kernels, "slowdown": draw_slowdown, "time": draw_times}


def draw_all(analysis: Analysis, folder: Path) -> list[Path]:
    """Write every figure into a folder that exists, and return the paths."""
    with theme():
        return [path for name, draw in FIGURES.items() for path in save(draw(analysis), folder / name)]
