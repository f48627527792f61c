"""Writing a comparison's figures and page."""

from pathlib import Path

from explorer.cliffs.compare.comparison import Comparison
from explorer.report.changes.curves import draw_curves, line_pairs
from explorer.report.changes.figure import draw_ratio
from explorer.report.changes.page import comparison_page
from explorer.report.figures import saving
from explorer.report.figures.canvas import theme
from explorer.report.page import document


def write_comparison(comparison: Comparison, folder: Path, overwrite: bool) -> list[Path]:
    """Write the figures and compare.html into a folder that exists, and return their paths."""
    document.check_page(folder / "compare.html", overwrite)
    with theme():
        ratio = saving.save(draw_ratio(comparison), folder / "ratio", overwrite)
        has_lines = line_pairs(comparison)
        curves = saving.save(draw_curves(comparison), folder / "before-after", overwrite) if has_lines else []
    html = document.render(comparison_page(comparison, *(paths[0].read_bytes() for paths in (ratio, curves) if paths)))
    return [*ratio, *curves, document.save(html, folder / "compare.html")]
