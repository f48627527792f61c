"""Writing a comparison's heatmap and page."""

from pathlib import Path

from explorer.cliffs.compare.comparison import Comparison
from explorer.report.changes.figure import draw_ratio
from explorer.report.changes.page import comparison_page
from explorer.report.figures import saving
from explorer.report.figures.canvas import theme
from explorer.report.page import document


def write_comparison(comparison: Comparison, folder: Path) -> list[Path]:
    """Write ratio.png, ratio.svg and compare.html into a folder that exists, and return their paths."""
    with theme():
        png, svg = saving.save(draw_ratio(comparison), folder / "ratio")
    html = document.render(comparison_page(comparison, png.read_bytes()))
    return [png, svg, document.save(html, folder / "compare.html")]
