"""A run as one HTML page that works offline."""

from pathlib import Path

from explorer.cliffs.analysis import Analysis
from explorer.report.page.document import render, save
from explorer.report.page.run import run_page

__all__ = ["write_page"]


def write_page(analysis: Analysis, folder: Path) -> Path:
    """Write report.html into a folder that exists, and return its path."""
    return save(render(run_page(analysis)), folder / "report.html")
