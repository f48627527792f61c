"""A run as one HTML page that works offline."""

from pathlib import Path

from explorer.cliffs.analysis import Analysis
from explorer.report.page.document import check_page, render, save
from explorer.report.page.run import run_page

__all__ = ["PAGE", "check_page", "write_page"]

PAGE = "report.html"


def write_page(analysis: Analysis, folder: Path) -> Path:
    """Write report.html into a folder that exists, and return its path."""
    return save(render(run_page(analysis)), folder / PAGE)
